"""Deciding again from an archive, with no network and no credentials."""

import uuid
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Literal, cast

import msgspec

from rehear.archive.records import FORMAT, Amendment, Checkpoint, EarlierRow, Goal, ProvenanceCount, Row, RunInfo, now
from rehear.archive.revisions import revision_of
from rehear.archive.writer import Writer, refuse_existing, temporary_folder
from rehear.cases.case import THRESHOLD_KEY, Case
from rehear.cases.differences import explain_differences
from rehear.cases.selection import SelectedCases
from rehear.cases.source import CaseSource
from rehear.credentials import Redactor, environment
from rehear.errors import NotCertified, RehearError
from rehear.jsonio import dumps, loads
from rehear.models.connection import StopSignal
from rehear.models.exchange import OUTSIDE
from rehear.models.model import BASE_URLS, Model
from rehear.models.protocols import wire_for
from rehear.phrasing import did_you_mean, some
from rehear.policy import OTHERS, Policy, Shares, by_name, check_target
from rehear.recipes.identity import application_changes
from rehear.recipes.loading import RecipeSource, Subject, load_located, load_subject, locate
from rehear.recipes.matching import Match, read_match, scorer_for
from rehear.reports.build import build_report
from rehear.reports.choosing import aimed
from rehear.reports.labels import settled_labels
from rehear.reports.run import Run, RunSource, read_run
from rehear.reports.thresholds import Search
from rehear.reports.wording import refusal_sentence, unrepeatable_sentence
from rehear.running.case_runner import FAILED_THROUGHOUT, CaseRunner, Rules
from rehear.running.engine import (
    Executor,
    executor_for,
    on_one_loop,
    run_blocking,
    seal,
    work_through,
)
from rehear.running.recording import HUNG, Recording
from rehear.running.settings import CallSettings, OnProgress, PathLike, Placement, Setup, taking
from rehear.running.sources import Connections, Live
from rehear.scoring.matchers import rules_phrase
from rehear.scoring.stored import spec_of
from rehear.version import VERSION

_SIDE_BY_SIDE = 32
"""For the rare recipe that waits even offline, as one does for a call that it timed out."""
_IMPURE = "The recipe depends on something that does not go through its context."


class ChangedCalls(RehearError):
    """The recorded answers of the user's own code say nothing about its new version."""


@dataclass(frozen=True)
class ReplaySettings(Placement):
    run: RunSource
    _: KW_ONLY
    min_confidence: Shares | None = None
    """A threshold, or one for each named gate, with `"*"` for the rest. By default the run's own policy applies."""
    target_accuracy: Shares | None = None
    """Use the policy that is certified for this ready accuracy. Raises `NotCertified` if there is none.

    Labels may have stricter targets, as in `{"*": 0.95, "lost_card": 0.99}`.
    """
    max_review_rate: float | None = None
    """Use the policy with the best accuracy that can be certified within this review rate."""
    among: int = 1
    """If the run was picked as the best of several: how many, so that the certificate allows for it."""
    out: PathLike | None = None
    """A new folder to keep the replay in, with its frozen policy."""
    recipe: RecipeSource | None = None
    """Needed only if the recipe is neither in the catalog nor where the archive says it is in this project."""
    allow_changed_recipe: bool = False
    """Replay changed code, which must still make the recorded requests."""
    cases: CaseSource | None = None
    """The same cases with corrected labels."""
    match: Match | None = None
    """Score these paths by other rules. The rest keep the run's own."""
    progress: OnProgress | None = None

    def __post_init__(self) -> None:
        self.check_placement()
        ways = {
            "--min-confidence": self.min_confidence,
            "--target-accuracy": self.target_accuracy,
            "--max-review-rate": self.max_review_rate,
        }
        if len(given := [flag for flag, value in ways.items() if value is not None]) > 1:
            raise RehearError(f"Give {given[0]} or {given[1]}, not both.")
        for target in by_name(self.target_accuracy).values():
            check_target(target)
        if self.max_review_rate is not None and not 0 < self.max_review_rate < 1:
            raise RehearError(f"--max-review-rate must lie between 0 and 1, as in 0.1, not {self.max_review_rate!r}.")
        if type(self.among) is not int or self.among < 1 or (self.among > 1 and not self.certifies):
            raise RehearError("--among is a number of runs, and goes with --target-accuracy or --max-review-rate.")

    @property
    def certifies(self) -> bool:
        return self.target_accuracy is not None or self.max_review_rate is not None


@taking(ReplaySettings)
@on_one_loop()
def replay(settings: ReplaySettings) -> Run:
    """Run the real recipe again on a run's recorded responses, under the same policy or another."""
    source = read_run(settings.run)
    if source.info.converted:
        raise RehearError(
            f"{source.path} was made by jev-recipes. A replay runs the recipe again, and rehear has neither that "
            "package's code nor its prompts. `rehear report` shows the outcome at other thresholds, `rehear certify` "
            "certifies one, and `jev-recipes replay FOLDER --min-confidence X` replays it."
        )
    if settings.out is not None:
        refuse_existing(Path(settings.out))
    choosing = settings.min_confidence is not None or settings.certifies
    amending = settings.allow_changed_recipe or settings.cases is not None
    if source.info.split == "held-out" and (choosing or amending):
        raise RehearError(
            "A held-out run replays only as it was run: its policy, recipe and labels are frozen. "
            "Make the change on a development run."
        )
    subject = _subject(source, settings)
    if choosing and subject.recipe.min_confidence is None:
        raise RehearError(f"The recipe {subject.recipe.name} has no threshold to choose.")
    replayer = Replayer(source, subject, settings, expects_the_same=not settings.allow_changed_recipe)
    policy = source.info.policy
    if settings.certifies:
        policy = replayer.certified_policy()
    elif settings.min_confidence is not None:
        policy = _with_thresholds(source, settings.min_confidence)
        if source.info.format != FORMAT:  # Nothing has yet shown that its recording gives its results.
            _require_repeatable(replayer.run(source.info.policy, None))
    return replayer.run(policy, settings.out)


def _with_thresholds(source: Run, thresholds: Shares) -> Policy:
    """Gates that are not named keep the run's thresholds, unless one is given for them all."""
    gates = by_name(thresholds).keys() - {OTHERS}
    rows = source.folder.rows(skim=True) if gates else ()
    known = {gate for row in rows for branch in row.branches for gate in branch.gates}
    for gate in sorted(gates - known):
        raise RehearError(f"No case of this run reached a gate named {gate!r}{did_you_mean(gate, known)}.")
    return source.info.policy.with_thresholds(thresholds)


def _subject(source: Run, settings: ReplaySettings) -> Subject:
    if settings.recipe is not None:
        return load_subject(settings.recipe)
    if source.recipe and not (settings.allow_changed_recipe and source.info.recipe_location):
        return load_subject(source.recipe)
    return load_subject(load_located(source.info.recipe_location, source.path, source.info.recipe_settings))


def _require_repeatable(run: Run) -> None:
    if sentence := unrepeatable_sentence(run.report):
        raise NotCertified(sentence)


class Replayer:
    """A source run, with the code and the labels under which it is to be judged again."""

    def __init__(self, source: Run, subject: Subject, settings: ReplaySettings, *, expects_the_same: bool) -> None:
        """If it `expects_the_same`, changed code is refused, and so is a case that is not decided as it was."""
        self._source = source
        self._subject = subject
        self._settings = settings
        self._redactor = Redactor(environment())
        subject.share_secrets(self._redactor)
        self._redactor.spare(source.info.requested_model)
        self._labels: dict[str, bytes] = {}
        self._search: Search | None = None
        self._families: dict[str, str] | None = None
        recipe, was = subject.recipe, source.info
        self._matchers = read_match(settings.match, was.match)
        self._matchers.require_functions()
        if self._matchers.judged and not was.judge:
            raise RehearError("A judge must be asked, which a replay cannot do. Use `rehear evaluate --reuse RUN`.")
        self._matchers.judged_by(was.judge.rule if was.judge else "")
        self._info = msgspec.structs.replace(
            was,
            format=FORMAT,
            judge=was.judge if self._matchers.judged else None,
            mode="replay",
            source_run=source.run_id,
            recipe=recipe.name,
            recipe_location=locate(recipe) or was.recipe_location,
            recipe_fingerprint=recipe.fingerprint,
            default_min_confidence=recipe.min_confidence,
            scorer=spec_of(scorer_for(recipe, self._matchers)),
        )
        self._of_application = was.model_settings.vendor == "black-box" and subject.is_built_in
        self._is_changed = False
        self._application: Setup | None = None
        """A changed application that is run again, on the recorded responses of the models that it called."""
        if self._of_application:
            self._check_application()
        elif changes := subject.changes(was):
            self._take_changed_recipe(changes)
        if not self._is_changed and was.format == FORMAT:
            _require_repeatable(source)
        if is_rescored := self._info.match != was.match:
            if was.split == "held-out":
                raise RehearError(f"A held-out run replays only under its policy's rules: {rules_phrase(was.match)}.")
            self._amend("match", rules_phrase(was.match), rules_phrase(self._info.match))
        if self._is_changed or settings.match or settings.cases is not None or was.format != FORMAT:
            archived = (checkpoint.case for checkpoint in source.checkpoints() if not checkpoint.repeat)
            self._relabel(archived if settings.cases is None else settings.cases)
        self._is_alike = not (self._is_changed or self._labels or is_rescored)
        if not self._is_alike:  # They were about other answers.
            self._info.goal = msgspec.structs.replace(was.goal, verdicts=None)
        self._is_settled = expects_the_same and self._is_alike and was.format == FORMAT
        """Whether the source's rows are known to hold for this replay too."""

    def _check_application(self) -> None:
        was = self._source.info
        changes = self._subject.changes(was) if self._subject.black_box else application_changes(was.identity)
        if changes and self._settings.allow_changed_recipe:
            self._take_changed_application(changes)
        elif changes and all(amendment.kind != "application" for amendment in was.amendments):
            self._amend("application", was.requested_model, some(changes, 3))

    def _take_changed_application(self, changes: list[str]) -> None:
        was, info = self._source.info, self._info
        if not (was.relays and self._subject.black_box):
            advice = (
                "so name it with --recipe to run it again"
                if was.relays
                else "and only a live run can show what it answers now"
            )
            raise ChangedCalls(
                f"The application has changed since its answers were recorded ({some(changes, 3)}), {advice}."
            )
        settings = CallSettings(
            cast(RecipeSource, self._subject),
            model=Model(confidence=was.model_settings.confidence),
            timeout=was.timeout,
        )
        self._application = Setup(settings, watched=True)
        # Nothing is forwarded, and a program must not reach a vendor past the recorder.
        self._application.variables = BASE_URLS | self._application.variables
        info.model_settings, info.signature = self._application.wire.model, self._subject.signature
        info.requested_model = info.endpoint = info.model_settings.name
        info.amendments = [amendment for amendment in was.amendments if amendment.kind != "application"]
        self._is_changed, info.unrepeatable = True, None
        self._amend("recipe", was.requested_model, info.requested_model)

    def _take_changed_recipe(self, changes: list[str]) -> None:
        was, recipe = self._source.info, self._subject.recipe
        if not self._settings.allow_changed_recipe:
            what = f"its fingerprint was {was.recipe_fingerprint[:12]} and is now {recipe.fingerprint[:12]}"
            advice = (
                "To see what the new code decides on the same responses, add --allow-changed-recipe."
                if was.split == "development"
                else "A held-out run replays only on the code that it measured."
            )
            what = what if recipe.fingerprint != was.recipe_fingerprint else f"{some(changes, 3)} is not as it was"
            raise RehearError(f"The recipe {recipe.name} has changed since this run: {what}. {advice}")
        if (behind := self._subject.call_changes(was)) and any(
            exchange.target == OUTSIDE for _, exchange in self._source.folder.exchanges()
        ):
            raise ChangedCalls(
                f"What runs behind ctx.call has changed since its answers were recorded ({some(behind, 3)}). That "
                "needs a live run. With `rehear evaluate --reuse RUN`, the model's own answers are not paid for again."
            )
        self._is_changed, self._info.unrepeatable = True, None
        self._amend("recipe", was.recipe_fingerprint, recipe.fingerprint)

    def _amend(self, kind: Literal["recipe", "labels", "application", "match"], before: str, after: str) -> None:
        self._info.amendments = [*self._info.amendments, Amendment(kind, self._source.run_id, before, after)]

    def _relabel(self, cases: CaseSource) -> None:
        """Validate the cases against the recipe as it now is, and take in whatever labels are new."""
        info, earlier = self._info, self._source.info.match
        labelled = info.labelled or self._settings.cases is not None
        rescored = {path: rule for path, rule in (self._settings.match or {}).items() if path not in earlier}
        with SelectedCases(
            cases, self._subject.recipe, info.split, self._redactor, info.signature, self._matchers, labelled=labelled
        ) as selection:
            selection.require_labelled(rescored)
            if info.sampled_from:
                selection.narrow({row.id for row in self._source.folder.rows(skim=True)})
            fingerprints = selection.fingerprints[info.split]
            if fingerprints.input != info.input_fingerprint:
                recorded = ((row.id, row.input_hash, None) for row in self._source.rows())
                given = ((case.id, input_hash, None) for case, input_hash in selection)
                raise RehearError(
                    f"--cases may correct labels, but not change the cases: "
                    f"{explain_differences(recorded, given, ('the run', 'the file'))}. "
                    "For new inputs use `rehear evaluate --reuse RUN`."
                )
            self._families = selection.families
            if self._source.info.format != FORMAT:
                info.shared_inputs = selection.contents.shared_inputs
            if fingerprints.dataset != info.dataset_fingerprint:
                self._amend("labels", info.dataset_fingerprint, fingerprints.dataset)
                info.dataset_fingerprint, info.answer_key_fingerprint = fingerprints.dataset, fingerprints.answer_key
                info.labelled = selection.labelled
                info.provenance = ProvenanceCount.each(selection.provenance)
                self._labels = {case.id: dumps(msgspec.structs.replace(case, input={})) for case in selection.cases()}

    def certified_policy(self) -> Policy:
        # The source's rows already hold every threshold's outcome, unless the code or the labels are new.
        measured = self._source if self._is_settled else self.run(self._source.info.policy, None)
        settings = self._settings
        goal = Goal(max_review_rate=settings.max_review_rate, among=settings.among)
        if not self._info.labelled:
            labels = settled_labels(self._source, measured)
            goal.verdicts = {case_id: label.is_surely_right for case_id, label in labels.items()}
        self._info = aimed(self._info, measured, settings.target_accuracy, goal)
        report = build_report(self._info, measured.folder.rows(skim=True))
        if report.certified_policy is None:
            raise NotCertified(refusal_sentence(report))
        self._search = Search.of(report)
        return report.certified_policy

    def run(self, policy: Policy, out: PathLike | None) -> Run:
        info = msgspec.structs.replace(self._info, run_id=str(uuid.uuid4()), created_at=now(), policy=policy)
        path, holder = temporary_folder() if out is None else (Path(out), None)
        # The same code and labels have the same table, so trying another of its thresholds need not sweep again.
        was = self._source.info.policy
        moved = policy.unfrozen != was.unfrozen and not (policy.labels or was.labels)
        keeps_table = moved and self._is_settled and info.labelled
        sweep = info.split == "development" and not keeps_table
        rules = Rules(policy, info.timeout, sweep, not self._is_settled, self._matchers, info.judge)
        code = self._subject.code
        if application := self._application:
            runner = CaseRunner(self._subject, application.wire, rules)
        else:
            runner = CaseRunner(self._subject._replace(black_box=None), wire_for(info.model_settings), rules)
        takes_identity = self._is_changed or not (self._of_application or info.identity)
        if takes_identity:
            code.inherit(info.identity)
            code.begin()
        with executor_for(self._settings, runner) as executor, Writer(path, self._redactor) as writer:
            try:
                writer.begin(info)
                run_blocking(self._replay_all(info, executor, writer), runner)
                if not (self._labels or application):
                    writer.checkpoint_log.copy_from(self._source.folder.checkpoint_log)
                info.identity = code.identity() if takes_identity else info.identity
                seal(writer, info, self._known_search() if keeps_table else None)
            except BaseException:
                writer.discard()
                raise
        return Run(writer.path, recipe=self._subject.recipe, holder=holder)

    def _known_search(self) -> Search | None:
        """The certificate follows from the outcomes and the goal alone, whichever policy is in force."""
        source = self._source
        if self._search or source.info.package_version != VERSION:
            return self._search
        return Search.of(source.report)

    async def _replay_all(self, info: RunInfo, executor: Executor, writer: Writer) -> None:
        early: dict[int, tuple[Checkpoint, Row]] = {}
        application = self._application
        live = Live(Connections(application, application.open(application.wire))) if application else None
        written = 0

        async def replay_case(job: tuple[int, tuple[Checkpoint, EarlierRow]]) -> None:
            nonlocal written
            position, (checkpoint, earlier) = job
            case = checkpoint.case
            if self._labels:
                case = checkpoint.case = msgspec.structs.replace(loads(self._labels[case.id], Case), input=case.input)
            if earlier.code == HUNG and not self._is_changed:
                row = Row.unscored(case, checkpoint.repeat, earlier.input_hash, checkpoint.exchanges, 0)
                row.error, row.code, row.outcomes = earlier.error, HUNG, FAILED_THROUGHOUT if earlier.outcomes else ()
            else:
                recorded = [made for made in checkpoint.exchanges if made.target or not live]
                recording = Recording((case.id, checkpoint.repeat), self._redactor, recorded)
                recording.is_closed = live is not None
                row = await executor.judge(case, earlier.input_hash, recording, live)
                checkpoint.exchanges = recording.exchanges
            if self._is_alike:
                self._hold_to_source(row, earlier, checkpoint, info)
            row.family = earlier.family if self._families is None else self._families.get(case.id, case.family)
            row.duration_ms, row.seen, row.learnt = checkpoint.duration_ms, earlier.seen, earlier.learnt
            early[position] = checkpoint, row
            while written in early:  # Rows stay in the order of the checkpoints.
                checkpoint, row = early.pop(written)
                if self._labels or live:
                    writer.add_checkpoint(checkpoint)
                writer.add_row(row)
                written += 1
            if self._settings.progress:
                self._settings.progress(written, info.cases * info.repeats)

        folder = self._source.folder
        jobs = enumerate(zip(folder.checkpoints(skim=True), folder.records(folder.row_log, EarlierRow), strict=True))
        try:
            async with executor:
                await work_through(jobs, replay_case, max(executor.width, _SIDE_BY_SIDE), StopSignal())
        finally:
            if live:
                await live.connections.close()

    def _hold_to_source(self, row: Row, earlier: EarlierRow, checkpoint: Checkpoint, info: RunInfo) -> None:
        """The same code on the same labels must decide a case as the source run says that it does."""
        was, policy, problem = self._source.info, info.policy, None
        if policy.unfrozen == was.policy.unfrozen:
            if row.unused != earlier.unused:
                problem = "no longer makes a request that it made when it was recorded"
            elif (row.ready, row.correct, row.error is None) != (earlier.ready, earlier.correct, earlier.error is None):
                problem = "is no longer decided as it was"
        if not (info.labelled or earlier.outcomes):  # A sample of a log was never swept.
            row.outcomes = ()
        if self._is_settled:
            if not row.outcomes:
                row.outcomes, row.branches, row.on_grid = earlier.outcomes, earlier.branches, earlier.on_grid
            default = checkpoint.case.input.get(THRESHOLD_KEY, info.default_min_confidence or 0)
            if row.outcomes != earlier.outcomes or (row.outcomes and not row.agrees_with_sweep(policy, default)):
                problem = problem or "is no longer decided as it was"
            if problem:
                raise RehearError(f"Case {row.id!r} {problem}. {_IMPURE}")
        elif problem and was.format != FORMAT and not revision_of(was, checkpoint):
            row.unrepeatable = f"It {problem}."
        elif problem and was.format == FORMAT and info.amendments == was.amendments:
            # What changed is beyond its identity, as a variable of the environment is.
            change = Amendment("recipe", was.run_id, was.recipe_fingerprint, was.recipe_fingerprint)
            info.amendments = [*was.amendments, change]
