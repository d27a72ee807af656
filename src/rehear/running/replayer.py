"""Writing the archive of a replay."""

import uuid
from pathlib import Path
from typing import Any, Literal

import msgspec

from rehear.archive.records import Amendment, Checkpoint, ProvenanceCount, Row, RunInfo, now
from rehear.archive.writer import Writer
from rehear.cases.case import Case
from rehear.cases.differences import explain_differences
from rehear.cases.reading import CaseSource
from rehear.cases.selection import Selection
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError
from rehear.jsonio import dumps, loads
from rehear.models.connection import Halt
from rehear.models.protocols import wire_for
from rehear.policy import Policy
from rehear.recipes.loading import locate
from rehear.recipes.recipe import Recipe
from rehear.reports.run import Run
from rehear.running.engine import run_blocking, work_through
from rehear.running.sealing import seal, temporary_folder
from rehear.running.settings import OnProgress, PathLike
from rehear.running.tape import Take, Tape
from rehear.running.trial import Trial


class Replayer:
    """A source run, with the recipe and the labels under which it is to be judged again."""

    def __init__(
        self, source: Run, recipe: Recipe[Any, Any], cases: CaseSource | None, progress: OnProgress | None
    ) -> None:
        self._source = source
        self._recipe = recipe
        self._redactor = Redactor(environment())
        self._progress = progress
        self._labels: dict[str, bytes] = {}
        self.info = msgspec.structs.replace(
            source.info,
            mode="replay",
            source_run=source.run_id,
            recipe=recipe.name,
            recipe_location=locate(recipe) or source.info.recipe_location,
            recipe_fingerprint=recipe.fingerprint,
            default_min_confidence=recipe.min_confidence,
            scorer=recipe.scorer.spec(),
        )
        changed = recipe.fingerprint != source.info.recipe_fingerprint
        if changed:
            self._amend("recipe", source.info.recipe_fingerprint, recipe.fingerprint)
        if changed or cases is not None:
            archived = (checkpoint.case for checkpoint in source.checkpoints() if not checkpoint.repeat)
            self._relabel(archived if cases is None else cases)

    def _amend(self, kind: Literal["recipe", "labels"], before: str, after: str) -> None:
        self.info.amendments = [*self.info.amendments, Amendment(kind, self._source.run_id, before, after)]

    def _relabel(self, cases: CaseSource) -> None:
        """Validate the cases against the recipe as it now is, and take in whatever labels are new."""
        info = self.info
        with Selection(cases, self._recipe, info.split, self._redactor) as selection:
            fingerprints = selection.fingerprints[info.split]
            if fingerprints.input != info.input_fingerprint:
                recorded = ((row.id, row.input_hash, None) for row in self._source.rows())
                given = ((case.id, input_hash, None) for case, _, input_hash in selection)
                raise RehearError(
                    f"--cases may correct labels, but not change the cases: "
                    f"{explain_differences(recorded, given, ('the run', 'the file'))}. "
                    "For new inputs use `rehear evaluate --reuse RUN`."
                )
            if fingerprints.dataset != info.dataset_fingerprint:
                self._amend("labels", info.dataset_fingerprint, fingerprints.dataset)
                info.dataset_fingerprint, info.answer_key_fingerprint = fingerprints.dataset, fingerprints.answer_key
                info.provenance = ProvenanceCount.each(selection.provenance)
                self._labels = {case.id: dumps(msgspec.structs.replace(case, input={})) for case, _, _ in selection}

    def run(self, policy: Policy, out: PathLike | None) -> Run:
        info = msgspec.structs.replace(self.info, run_id=str(uuid.uuid4()), created_at=now(), policy=policy)
        path, holder = temporary_folder() if out is None else (Path(out), None)
        with Writer(path, self._redactor) as writer:
            try:
                writer.begin(info)
                run_blocking(self._replay_all(info, writer))
                if not self._labels:
                    writer.checkpoint_log.copy_from(self._source.folder.checkpoint_log)
                seal(writer, info)
            except BaseException:
                writer.discard()
                raise
        return Run(path, recipe=self._recipe, holder=holder)

    async def _replay_all(self, info: RunInfo, writer: Writer) -> None:
        trial = Trial(
            self._recipe, wire_for(info.model_settings), info.policy.min_confidence, sweep=info.split == "development"
        )
        recording = info.recording
        # Under other conditions a recording may rightly go unused, as when a fallback is no longer needed.
        as_recorded = (recording.recipe_fingerprint, recording.min_confidence) == (
            info.recipe_fingerprint,
            info.policy.min_confidence,
        )

        async def replay_case(job: tuple[int, tuple[Checkpoint, Row]]) -> None:
            done, (checkpoint, earlier) = job
            case = checkpoint.case
            if self._labels:
                case = checkpoint.case = msgspec.structs.replace(loads(self._labels[case.id], Case), input=case.input)
                writer.add_checkpoint(checkpoint)
            take = Take(trial.wire, Tape((case.id, checkpoint.repeat), self._redactor, checkpoint.exchanges))
            row = await trial.judge(case, earlier.input_hash, take)
            if unused := set(map(id, take.tape.unused(take.used))):
                row.unused = [at for at, exchange in enumerate(checkpoint.exchanges) if id(exchange) in unused]
            if as_recorded and unused:
                raise RehearError(
                    f"Case {case.id!r} no longer makes a request that it made when it was recorded. "
                    "The recipe depends on something that does not go through its context."
                )
            row.duration_ms, row.seen = checkpoint.duration_ms, earlier.seen
            writer.add_row(row)
            if self._progress:
                self._progress(done, info.cases * info.repeats)

        # One worker keeps the rows in the order of the checkpoints.
        jobs = enumerate(zip(self._source.checkpoints(), self._source.rows(), strict=True), 1)
        await work_through(jobs, replay_case, 1, Halt())
