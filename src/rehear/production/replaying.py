"""What a new policy or new code would have made of the decisions in a log."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

from rehear.archive.decisions import DecisionLog, Deployment, Logged, Status
from rehear.archive.outputs import output_file
from rehear.cases.case import recipe_input
from rehear.cases.selection import input_problem
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError, describe_error
from rehear.jsonio import Record, dumps, loads
from rehear.models.connection import StopSignal
from rehear.models.exchange import OUTSIDE
from rehear.models.protocols import wire_for
from rehear.models.wire import Wire
from rehear.phrasing import did_you_mean, some
from rehear.policy import OTHERS, Policy
from rehear.recipes.context import Threshold
from rehear.recipes.decided import DecidedPaths
from rehear.recipes.gating import gated
from rehear.recipes.loading import RecipeSource, Recorded, Subject, load_located, load_subject
from rehear.running.case_runner import CaseRunner, Rules, decide_under, result_difference, threshold_for
from rehear.running.engine import on_one_loop, run_blocking, work_through
from rehear.running.recording import HUNG, RecipeRun, Recording
from rehear.running.settings import CallSettings, PathLike, model_difference, policy_of, taking
from rehear.running.unrecorded import Unrecorded

MOST_LISTED = 1000
_SIDE_BY_SIDE = 32
_OPENING = '{"decisionId":'

Replayed = Literal["ready", "review", "failed", "needs-call", "unrepeatable"]


@dataclass(frozen=True)
class LogReplaySettings:
    log: PathLike
    _: KW_ONLY
    policy: Policy | PathLike | None = None
    """By default, each decision's own."""
    min_confidence: float | Mapping[str, float] | None = None
    """As for `replay`. Gates that are not named keep the thresholds of the log's latest policy."""
    recipe: RecipeSource | None = None
    """By default the one that logged last, if it is in the catalog or in this project."""
    allow_changed_recipe: bool = False
    out: PathLike | None = None
    """A file for every `Change`, as JSON lines."""


class Change(Record):
    """A decision that would not be as it was, or of which a replay cannot tell."""

    decision_id: str
    time: float
    before: Status
    after: Replayed
    """`needs-call` if the log lacks an answer. `unrepeatable` if it differs even under its own code and policy."""
    labels_before: dict[str, Any]
    labels_after: dict[str, Any] | None
    detail: str


class Move(Record):
    before: Status
    after: Replayed
    decisions: int


class LogReplay(Record):
    recipe: str
    decisions: int
    """Those of this recipe that were logged with their text. The next four add up to it."""
    unchanged: int
    changed: int
    need_call: int
    unrepeatable: int
    moves: list[Move]
    """How many changes there are of each kind. From a status to the same one, the result is another."""
    changes: list[Change]
    """The first thousand."""
    left_out: dict[str, int]
    """By the reason."""
    unlogged: int


@taking(LogReplaySettings)
@on_one_loop()
def replay_log(settings: LogReplaySettings) -> LogReplay:
    """Run the real recipe again on the responses in a log of decisions, offline, and tell what would change."""
    log = DecisionLog(settings.log)
    latest = log.parts[-1].deployment
    subject = load_subject(settings.recipe or load_located(latest.recipe_location, log.path, latest.recipe_settings))
    replay = _Replay(log, subject, settings)
    with nullcontext() if settings.out is None else output_file(settings.out, _OPENING) as file:
        return replay.run(lambda change: file and file.write(dumps(change).decode() + "\n"))


class _Answers(NamedTuple):
    """What holds for all the responses of one deployment."""

    wire: Wire
    is_same_code: bool
    """What the user says has changed may be beyond the fingerprint, as a variable of the environment is."""
    has_stale_calls: bool


class _Replay:
    def __init__(self, log: DecisionLog, subject: Subject, settings: LogReplaySettings) -> None:
        self._log = log
        self._subject = subject
        frozen = log.parts[-1].deployment.policy.selected_on
        self._labels = DecidedPaths(subject.recipe.scorer, only=(frozen and frozen.paths) or ())
        self._redactor = Redactor(environment())
        subject.share_secrets(self._redactor)
        self._gates_named = set(settings.min_confidence if isinstance(settings.min_confidence, Mapping) else ())
        self._gates_reached = {OTHERS}
        self._policy = self._new_policy(settings)
        deployments = {id(part.deployment): part.deployment for part in log.parts}
        is_named = any(each.recipe == subject.recipe.name for each in deployments.values())
        self._recipe = subject.recipe.name if is_named else log.parts[-1].deployment.recipe
        self._answers = {
            key: self._answers_of(each, allow_changes=settings.allow_changed_recipe)
            for key, each in deployments.items()
            if each.has_text and each.recipe == self._recipe
        }
        if not self._answers:
            raise RehearError(f"{log.path} was written with log_text=False, so it holds no responses to replay.")
        timeout = max(each.timeout for each in deployments.values())
        wire = next(iter(self._answers.values())).wire
        self._runner = CaseRunner(subject._replace(black_box=None), wire, Rules(Policy(), timeout))

    def _new_policy(self, settings: LogReplaySettings) -> Policy | None:
        recipe = self._subject.recipe
        if settings.policy is None and settings.min_confidence is None:
            return None
        if settings.min_confidence is None:
            policy = policy_of(CallSettings(recipe, policy=settings.policy))
        elif settings.policy is None:
            policy = self._log.parts[-1].deployment.policy.with_thresholds(settings.min_confidence)
        else:
            raise RehearError("Give --policy or --min-confidence, not both.")
        if policy.min_confidence is not None and recipe.min_confidence is None:
            raise RehearError(f"The recipe {recipe.name} has no threshold to choose.")
        if policy.selected_on and (changes := self._changes_since(policy.selected_on)):
            raise RehearError(
                f"This policy was not frozen on the recipe {recipe.name} as it is now ({some(changes, 3)}), "
                "so a Decider would refuse it. Freeze a new policy on a development run."
            )
        return policy

    def _changes_since(self, recorded: Recorded) -> list[str]:
        """A black box is not run again: its answers are in the log, as a model's are."""
        is_black_box = self._subject.recipe is gated and recorded.model_settings.vendor == "black-box"
        return [] if is_black_box else self._subject.changes(recorded)

    def _answers_of(self, deployment: Deployment, *, allow_changes: bool) -> _Answers:
        subject, changes = self._subject, self._changes_since(deployment)
        if allow_changes and subject.recipe is gated:
            raise RehearError("The log holds an application's answers. Only a live run can show its new ones.")
        if changes and not allow_changes:
            raise RehearError(
                f"The recipe {subject.recipe.name} has changed since some of these decisions ({some(changes, 3)}). "
                "To see what the new code decides on the same responses, add --allow-changed-recipe."
            )
        self._redactor.spare(deployment.model_settings.name)
        stale = bool(changes and subject.call_changes(deployment))
        return _Answers(wire_for(deployment.model_settings), not allow_changes, stale)

    def run(self, keep: Callable[[Change], object]) -> LogReplay:
        moves, left_out, changes, unchanged = Counter[tuple[Status, Replayed]](), Counter[str](), list[Change](), 0

        async def take(logged: Logged) -> None:
            nonlocal unchanged
            if logged.deployment.recipe != self._recipe:
                left_out[f"made by the recipe {logged.deployment.recipe}"] += 1
            elif not logged.deployment.has_text:
                left_out["logged without text"] += 1
            elif change := await self._change(logged):
                keep(change)
                moves[change.before, change.after] += 1
                changes.extend([change][: MOST_LISTED - len(changes)])
            else:
                unchanged += 1

        run_blocking(work_through(self._log.fetch(), take, _SIDE_BY_SIDE, StopSignal()), self._runner)
        for gate in sorted(self._gates_named - self._gates_reached):
            raise RehearError(f"No decision reached a gate named {gate!r}{did_you_mean(gate, self._gates_reached)}.")
        need_call, unrepeatable = (
            sum(count for (_, after), count in moves.items() if after == kind)
            for kind in ("needs-call", "unrepeatable")
        )
        return LogReplay(
            recipe=self._subject.recipe.name,
            decisions=unchanged + moves.total(),
            unchanged=unchanged,
            changed=moves.total() - need_call - unrepeatable,
            need_call=need_call,
            unrepeatable=unrepeatable,
            moves=[Move(before, after, count) for (before, after), count in moves.most_common()],
            changes=sorted(changes, key=lambda change: change.time),
            left_out=dict(left_out),
            unlogged=self._log.unlogged,
        )

    async def _change(self, logged: Logged) -> Change | None:
        decision, own = logged.decision, logged.deployment.policy
        policy = self._policy or own
        was_cut_short = decision.code in ("cancelled", HUNG) or any(call.abandoned for call in logged.row.calls)
        if was_cut_short or (decision.code == "unmeasured" and policy == own):
            return None  # Neither the threshold nor the code was the cause.
        if policy != own and (reason := _other_model(logged, policy)):
            return _change(logged, "needs-call", reason)
        change = await self._decided_again(logged, policy)
        can_be_checked = self._answers[id(logged.deployment)].is_same_code and decision.code != "unmeasured"
        if change and can_be_checked and (again := change if policy == own else await self._decided_again(logged, own)):
            return _change(logged, "unrepeatable", again.detail)
        return change

    async def _decided_again(self, logged: Logged, policy: Policy) -> Change | None:
        answers, recipe, row = self._answers[id(logged.deployment)], self._subject.recipe, logged.row
        given = logged.checkpoint.case.input | ((policy.selected_on and policy.selected_on.shared_inputs) or {})
        if problem := input_problem(given, recipe)[1]:
            return None if row.status == "failed" else _change(logged, "failed", self._redactor.text(problem))
        if row.code == "invalid-input" and answers.is_same_code:
            return None
        usable = (made for made in logged.checkpoint.exchanges if made.target != OUTSIDE or not answers.has_stale_calls)
        recording = Recording((row.id, 0), self._redactor, usable)
        run_under = partial(self._run, answers.wire, recipe_input(given), recording)
        run = await decide_under(policy, await run_under(threshold_for(recipe, given, policy)), recipe, run_under)
        if isinstance(run.interruption, Unrecorded):
            return _change(logged, "needs-call", run.interruption.finding)
        if run.interruption:
            raise run.interruption
        if run.error:
            failure = self._redactor.text(describe_error(run.error))
            return None if row.status == "failed" else _change(logged, "failed", failure)
        scorer, result = self._labels.key, loads(self._redactor.data(dumps(run.result)))
        status: Status = "ready" if scorer.mark(result, {}).ready else "review"
        difference = result_difference(scorer.shape.strip(row.result), scorer.shape.strip(result))
        if status == row.status and not difference:
            return None
        detail = f"It {difference}." if difference and row.error is None else ""
        return _change(logged, status, detail, self._labels.of(result))

    async def _run(self, wire: Wire, given: bytes, recording: Recording, threshold: Threshold) -> RecipeRun:
        is_users = not self._subject.is_built_in
        run = RecipeRun(wire, recording, threshold, None, self._subject.code.watch if is_users else None)
        await run.run(self._subject.recipe, given, self._runner.watchdog if is_users else None)
        self._gates_reached.update(threshold.bounds)
        return run


def _change(logged: Logged, after: Replayed, detail: str, labels: dict[str, Any] | None = None) -> Change:
    decision = logged.decision
    return Change(decision.id, decision.time, decision.status, after, decision.labels, labels, detail)


def _other_model(logged: Logged, policy: Policy) -> str | None:
    """A frozen policy speaks only of the model that it measured, which has yet to see this input."""
    if not (frozen := policy.selected_on):
        return None
    if unmeasured := [model for model in logged.decision.models if model not in frozen.returned_models]:
        return f"The answer came from {unmeasured[0]}, which the policy did not measure."
    was, now = logged.deployment.model_settings, frozen.model_settings
    difference = None if was.vendor == now.vendor == "local" else model_difference(was, now)
    return difference and f"The policy is for another model: {difference}."
