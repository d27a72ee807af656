"""Writing the archive of a replay."""

import uuid
from pathlib import Path
from typing import Any, Literal

import msgspec

from rehear.archive.records import Amendment, Checkpoint, ProvenanceCount, Row, RunInfo, now
from rehear.archive.skimming import CarriedOver
from rehear.archive.writer import Writer
from rehear.cases.case import Case
from rehear.cases.differences import explain_differences
from rehear.cases.selection import Selection
from rehear.cases.source import CaseSource
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError
from rehear.jsonio import dumps, loads
from rehear.models.connection import Halt
from rehear.models.protocols import wire_for
from rehear.policy import Policy
from rehear.recipes.loading import Subject, locate
from rehear.recipes.recipe import Recipe
from rehear.reports.run import Run
from rehear.reports.thresholds import Search
from rehear.running.engine import run_blocking, work_through
from rehear.running.executor import Executor
from rehear.running.placement import Placement, executor_for
from rehear.running.sealing import seal, temporary_folder
from rehear.running.settings import OnProgress, PathLike
from rehear.running.tape import Tape
from rehear.running.trial import Rules, Trial
from rehear.stats.grid import THRESHOLDS
from rehear.version import VERSION

_SIDE_BY_SIDE = 32
"""For the rare recipe that waits even offline, as one does for a call that it timed out."""
_IMPURE = "The recipe depends on something that does not go through its context."


class Replayer:
    """A source run, with the recipe and the labels under which it is to be judged again."""

    def __init__(
        self,
        source: Run,
        recipe: Recipe[Any, Any],
        cases: CaseSource | None,
        placement: Placement,
        progress: OnProgress | None,
    ) -> None:
        self._source = source
        self._recipe = recipe
        self._redactor = Redactor(environment())
        self._placement = placement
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
        # The same code and labels have the same table, so trying another of its thresholds need not sweep again.
        source = self._source.info
        moved = policy.min_confidence in THRESHOLDS and policy.min_confidence != source.policy.min_confidence
        keeps_table = moved and info.amendments == source.amendments
        rules = Rules(policy.min_confidence, sweep=info.split == "development" and not keeps_table)
        trial = Trial(self._recipe, wire_for(info.model_settings), rules)
        with (
            executor_for(self._placement, trial, Subject(self._recipe)) as executor,
            Writer(path, self._redactor) as writer,
        ):
            try:
                writer.begin(info)
                run_blocking(self._replay_all(info, executor, writer))
                if not self._labels:
                    writer.checkpoint_log.copy_from(self._source.folder.checkpoint_log)
                seal(writer, info, self._known_search(info) if keeps_table else None)
            except BaseException:
                writer.discard()
                raise
        return Run(writer.path, recipe=self._recipe, holder=holder)

    def _known_search(self, info: RunInfo) -> Search | None:
        """The certificate follows from the table and the target alone, whichever threshold is in force."""
        source = self._source
        alike = (source.info.target_accuracy, source.info.package_version) == (info.target_accuracy, VERSION)
        return Search.of(source.report) if alike else None

    async def _replay_all(self, info: RunInfo, executor: Executor, writer: Writer) -> None:
        recording = info.recording
        # Under other conditions a recording may rightly go unused, as when a fallback is no longer needed.
        same_code = recording.recipe_fingerprint == info.recipe_fingerprint
        as_recorded = same_code and recording.min_confidence == info.policy.min_confidence
        early: dict[int, Row] = {}
        written = 0

        async def replay_case(job: tuple[int, tuple[Checkpoint, CarriedOver]]) -> None:
            nonlocal written
            position, (checkpoint, earlier) = job
            case = checkpoint.case
            if self._labels:
                case = checkpoint.case = msgspec.structs.replace(loads(self._labels[case.id], Case), input=case.input)
                writer.add_checkpoint(checkpoint)
            tape = Tape((case.id, checkpoint.repeat), self._redactor, checkpoint.exchanges)
            row = early[position] = await executor.judge(case, earlier.input_hash, tape, None)
            if as_recorded and row.unused:
                raise RehearError(
                    f"Case {case.id!r} no longer makes a request that it made when it was recorded. {_IMPURE}"
                )
            if earlier.outcomes and not row.outcomes and (threshold := info.policy.min_confidence) is not None:
                row.outcomes = earlier.outcomes
                if row.outcome != row.outcome_at(threshold):
                    raise RehearError(f"Case {case.id!r} is no longer decided as it was. {_IMPURE}")
            row.duration_ms, row.seen = checkpoint.duration_ms, earlier.seen
            while written in early:  # Rows stay in the order of the checkpoints.
                writer.add_row(early.pop(written))
                written += 1
            if self._progress:
                self._progress(written, info.cases * info.repeats)

        folder = self._source.folder
        jobs = enumerate(zip(folder.checkpoints(skim=True), folder.records(folder.row_log, CarriedOver), strict=True))
        async with executor:
            await work_through(jobs, replay_case, max(executor.width, _SIDE_BY_SIDE), Halt())
