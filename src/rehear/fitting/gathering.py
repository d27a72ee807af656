"""Running a recipe on each case, to find what it asks and what the answer should be."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import msgspec

from rehear.archive.decisions import DecisionLog, Logged
from rehear.archive.records import Row
from rehear.archive.samples import read_draws
from rehear.cases.case import Case, recipe_input
from rehear.cases.selection import SelectedCases
from rehear.cases.source import CaseSource
from rehear.errors import RehearError, Stopped
from rehear.fitting.examples import Answered, Examples
from rehear.fitting.probing import Prober, Unlearnable
from rehear.jsonio import Record, canonical
from rehear.models.connection import StopSignal
from rehear.models.exchange import OUTSIDE
from rehear.models.model import Model
from rehear.models.protocols import wire_for
from rehear.models.questions import Answer, Choice, Content, Question, Rating
from rehear.models.transport import Transport
from rehear.models.wire import Wire
from rehear.phrasing import plural
from rehear.policy import Policy
from rehear.production.labels import Judged, Labelling
from rehear.recipes.context import Threshold
from rehear.recipes.matching import Match, read_match
from rehear.reports.human_review import rulings
from rehear.reports.run import Run
from rehear.running.case_runner import CaseRunner, Rules, threshold_for
from rehear.running.engine import run_blocking, work_through
from rehear.running.recording import RecipeRun, Recording
from rehear.running.settings import Setup
from rehear.running.sources import Connections, Live


class LeftOut(Record):
    reason: str
    cases: int
    example: str
    """A case's id."""


class _Overheard(RecipeRun):
    """A replay that notes each answer. Where a question is put again, as to a fallback, the later one stands."""

    def __init__(self, wire: Wire, recording: Recording, threshold: Threshold) -> None:
        super().__init__(wire, recording, threshold)
        self.answers: dict[tuple[bytes, bytes], Answered] = {}

    async def ask(self, wire: Wire, state: Content, questions: Mapping[str, Question]) -> dict[str, Answer]:
        answers, about = await wire.ask(self, state, questions), canonical(state)
        for name, question in questions.items():
            self.answers.pop(asked := (canonical(question), about), None)
            self.answers[asked] = Answered(question, state, _position(question, answers[name]))
        return answers


def _position(question: Question, answer: Answer) -> int:
    if isinstance(answer, Choice):
        return list(question.described()).index(answer.choice)
    return answer.level if isinstance(answer, Rating) else int(not answer.yes)


_Task = tuple[Case, Callable[[], Awaitable[list[Answered]]]]


class Gathering:
    def __init__(self, setup: Setup, max_requests: int, match: Match | None) -> None:
        self._match, self._matchers = match, read_match(match)
        self.examples = Examples()
        self.left_out: dict[str, LeftOut] = {}
        self._passed_over: dict[str, LeftOut] = {}
        """Most of a log may well be of no use, without anything being wrong."""
        self.from_train_split = False
        self._setup = setup
        self._runner = CaseRunner(
            setup.subject, setup.wire, Rules(Policy(), setup.timeout_for(None), matchers=self._matchers)
        )
        self._watchdog = None if setup.subject.is_built_in else self._runner.watchdog
        self._prober = Prober(
            setup, Live(Connections(setup, Transport()), max_requests=max_requests), self._watchdog, self._runner.scorer
        )

    def take(self, cases: CaseSource | None, runs: Sequence[Run], logs: Sequence[DecisionLog]) -> None:
        with ExitStack() as resources:
            tasks = [self._of_run(run) for run in runs] + [self._of_log(log) for log in logs]
            if cases is not None:
                selection = SelectedCases(
                    cases, self._setup.recipe, "train", self._setup.redactor, matchers=self._matchers
                )
                tasks.append(self._of_cases(resources.enter_context(selection)))
                selection.require_labelled(self._match)
            try:
                every_task = (task for some in tasks for task in some)
                run_blocking(work_through(every_task, self._add, 1, StopSignal()), self._runner)
            except Stopped as error:
                raise RehearError(f"{error.message} No model was written.") from None
        skipped = sorted(self.left_out.values(), key=lambda each: -each.cases)
        if not self.examples.cases:
            skipped = skipped or sorted(self._passed_over.values(), key=lambda each: -each.cases)
        self.left_out |= self._passed_over
        if sum(each.cases for each in skipped) > self.examples.cases:
            raise RehearError(
                f"Most of the cases cannot be learnt from. For {plural(skipped[0].cases, 'case')}, such as "
                f"{skipped[0].example!r}, {skipped[0].reason}."
            )

    async def _add(self, task: _Task) -> None:
        case, answers = task
        try:
            reason = self.examples.add(await answers(), case.family)
        except Unlearnable as error:
            reason = self._setup.redactor.text(str(error))
        if reason:
            self.left_out.setdefault(reason.partition(":")[0], LeftOut(reason, 0, case.id)).cases += 1

    def _of_cases(self, selection: SelectedCases) -> Iterator[_Task]:
        if selection.counts["held-out"] and not selection.counts["train"]:
            raise RehearError(
                "The cases are split, but none is in the train split, and what is learnt from can be no evidence. "
                "Split them with --train 0.5."
            )
        self.from_train_split = bool(selection.counts["train"])
        for case in selection.cases() if self.from_train_split else selection.every_case():
            yield self._by_label(case, Recording((case.id, 0), self._setup.redactor))

    def _by_label(self, case: Case, recording: Recording) -> _Task:
        return case, lambda: self._prober.answers(case, recording)

    def _of_run(self, run: Run) -> Iterator[_Task]:
        reviewed, wire = rulings(run.judgement_log.read()[0]), wire_for(run.info.model_settings)
        for checkpoint, row in zip(run.checkpoints(), run.rows(), strict=True):
            if checkpoint.repeat:
                continue
            case, ruling = checkpoint.case, reviewed.get(checkpoint.case.id)
            recording = Recording((case.id, 0), self._setup.redactor, checkpoint.exchanges)
            if ruling and ruling.verdict != "unsure":
                yield self._by_label(
                    msgspec.structs.replace(case, expected=ruling.expected or case.expected), recording
                )
            else:
                yield case, partial(self._as_recorded, case, row, recording, wire, run.info.policy)

    def _of_log(self, log: DecisionLog) -> Iterator[_Task]:
        labelling = Labelling(log.path, draws := read_draws(log.path))
        drawn = {(each.id, each.time) for draw in draws for each in draw.decisions}  # An id may have been given twice.
        lost = {decision_id for draw in draws for decision_id in labelling.lost(draw)}
        for logged in log.fetch():
            decision, deployment, checkpoint, row = logged
            is_drawn = (decision.id, decision.time) in drawn
            judged = labelling.judge(decision, deployment) if is_drawn else Judged(None, {})
            case, recording = checkpoint.case, Recording((decision.id, 0), self._setup.redactor, checkpoint.exchanges)
            if reason := "its sample's labels are gone" if decision.id in lost else _why_not_learnt(logged, judged):
                self._passed_over.setdefault(reason, LeftOut(reason, 0, case.id)).cases += 1
            elif judged.expected:
                yield self._by_label(msgspec.structs.replace(case, expected=judged.expected), recording)
            else:
                wire = wire_for(deployment.model_settings)
                yield case, partial(self._as_recorded, case, row, recording, wire, deployment.policy)

    async def _as_recorded(
        self, case: Case, row: Row, recording: Recording, wire: Wire, policy: Policy
    ) -> list[Answered]:
        if row.error is not None:
            raise Unlearnable("it failed in the run")
        recipe = self._setup.recipe
        replay = _Overheard(wire, recording, threshold_for(recipe, case.input, policy))
        await replay.run(recipe, recipe_input(case.input), self._watchdog)
        if replay.interruption or replay.error or not replay.answers:
            # Another recipe, or a black box, made the run. What it decided can still be learnt, as a label.
            return await self._prober.answers(msgspec.structs.replace(case, expected=row.actual or {}), recording)
        return await self._prober.with_escapes(case, recording, list(replay.answers.values()))


def _why_not_learnt(logged: Logged, judged: Judged) -> str | None:
    if not logged.deployment.has_text:
        return "it was logged without its text"
    if judged.expected:
        return None
    if judged.correct is False:
        return "it was marked wrong, with no right answer"
    if logged.decision.status == "failed":
        return "it failed"
    asked = {made.target or logged.deployment.model_settings.name for made in logged.checkpoint.exchanges} - {OUTSIDE}
    if asked and all(Model(name).vendor == "local" for name in asked):
        return "it has no label, and a local model's own answer would only teach its mistakes"
    return None
