"""One case: run the recipe, score it, make sure that it repeats, and find its outcome at every other threshold."""

import math
import traceback
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec

from rehear.archive.records import Row
from rehear.cases.case import THRESHOLD_KEY, Case, recipe_input, typed_input
from rehear.errors import ModelError, describe_error
from rehear.jsonio import differences, dumps, loads, preview
from rehear.models.connection import MAX_ERROR_LENGTH
from rehear.models.exchange import OUTSIDE, Exchange
from rehear.models.wire import Wire
from rehear.policy import Policy
from rehear.recipes import watching
from rehear.recipes.context import UNNAMED, Threshold
from rehear.recipes.gating import gated, unknown_shape
from rehear.recipes.judge import SettledJudge
from rehear.recipes.loading import Subject
from rehear.recipes.matching import scorer_for
from rehear.recipes.recipe import Recipe
from rehear.running.judging import Judging, judge_wire
from rehear.running.recording import HUNG, RecipeRun, Recording, Source
from rehear.running.sweep import Sweep, Way
from rehear.running.unrecorded import BypassedContext, Unrecorded
from rehear.running.watchdog import Watchdog
from rehear.scoring.answer_key import AnswerKey, is_ready
from rehear.scoring.matchers import MATCHER_ERROR, MatcherError, Matchers
from rehear.stats.grid import Outcome, outcome_of

FAILED_THROUGHOUT = ((0.0, int(Outcome.FAILED)),)
_NOT_HELD_BACK = (
    "The policy holds this answer back for its label, but the recipe is ready even when ctx.confident always says no."
)


def threshold_for(recipe: Recipe[Any, Any], given: dict[str, Any], policy: Policy) -> Threshold:
    if recipe.min_confidence is None:
        return Threshold(None)
    shared = policy.min_confidence
    return Threshold(given.get(THRESHOLD_KEY, recipe.min_confidence) if shared is None else shared, policy.gates)


async def decide_under(
    policy: Policy, first: RecipeRun, recipe: Recipe[Any, Any], run_again: Callable[[Threshold], Awaitable[RecipeRun]]
) -> RecipeRun:
    """An answer that misses its label's own threshold is decided again with every gate closed, by the real code."""
    if not policy.labels or first.error or not is_ready(recipe.scorer, first.result):
        return first
    if first.threshold.lowest_passed >= policy.threshold_of_label(first.result):
        return first
    held = await run_again(Threshold(math.inf))
    if not held.error and is_ready(recipe.scorer, held.result):
        held.error = ModelError(_NOT_HELD_BACK, "not-held-back")
    return held


class Rules(NamedTuple):
    policy: Policy
    timeout: float
    sweep: bool = False
    """Whether to find each case's outcome at every other threshold too."""
    verify: bool = False
    """Whether to run each case again on its recording, to see that the recording gives the same result."""
    matchers: Matchers | None = None
    judge: SettledJudge | None = None


class CaseRunner:
    """Judges cases under one policy."""

    def __init__(self, subject: Subject, wire: Wire, rules: Rules) -> None:
        self.subject = subject
        self.wire = wire
        self.rules = rules
        self.sweeps = rules.sweep and subject.recipe.min_confidence is not None
        self.watchdog = Watchdog(rules.timeout)
        self._recipe = subject.recipe
        self._is_catalogs = subject.is_built_in and self._recipe is not gated
        self.scorer = scorer_for(subject.recipe, rules.matchers)
        self.judge_wire = judge_wire(rules.judge) if rules.judge else None
        self._verifies = rules.verify and not subject.is_built_in
        runs_users_code = not subject.is_built_in or bool(subject.black_box and subject.black_box.function)
        self._watchdog = self.watchdog if runs_users_code else None
        self._watch = subject.code.watch if runs_users_code else None
        self._is_untried = runs_users_code
        if runs_users_code:
            watching.start()

    async def judge(self, case: Case, input_hash: str, recording: Recording, source: Source | None) -> Row:
        """Raises `Stopped` if the source gives up, and `Unrecorded` if there is none and a response is missing."""
        # A catalog recipe leaves its input as it is, so all its runs can share one.
        given = typed_input(case.input, self._recipe.input_type) if self._is_catalogs else recipe_input(case.input)
        policy, run_again = self.rules.policy, partial(self._with_source, given, recording, source)
        threshold = threshold_for(self._recipe, case.input, policy)
        first = RecipeRun(self.wire, recording, threshold, source, self._watch)
        try:
            if self._is_untried:
                self._is_untried = False
                with watching.closely():
                    await first.run(self._recipe, given, self._watchdog)
            else:
                await first.run(self._recipe, given, self._watchdog)
            if first.interruption:
                raise first.interruption
            judging = self._judging(case, recording, source)
            decided = await decide_under(policy, first, self._recipe, run_again) if policy.labels else first
            row = await self._row(case, input_hash, decided, judging, first.used)
            if row.code == HUNG:  # To run it again would only be to wait again.
                row.outcomes = FAILED_THROUGHOUT if self.sweeps else ()
                return row
            if self._verifies and row.code != MATCHER_ERROR:
                was_redacted = recording.redact()
                again = await self._again(given, recording, Threshold(threshold.value, threshold.gates))
                if departure := _departure(first, again):
                    cause = " A response holds the value of a secret, which is not stored." if was_redacted else ""
                    row.unrepeatable = recording.redactor.text(f"Run again on its recording, it {departure}.{cause}")
            if self.sweeps:
                if source and any(gate != UNNAMED for gate in threshold.bounds):
                    await run_again(Threshold(math.inf))  # No gate can be searched until what is behind it is recorded.
                known = [Way(first, row.outcome, row.actual)] if decided is first else []
                attempt = partial(self._way, given, case.expected, recording, judging)
                await Sweep(known, attempt, is_simple=self._is_catalogs).fill(row)
                # At other thresholds there may be other calls, the judge's among them.
                row.unused += range(len(row.calls), len(recording.exchanges))
                row.calls += [exchange.usage for exchange in recording.exchanges[len(row.calls) :]]
        except BaseException:
            first.save()
            raise
        return row

    def _judging(self, case: Case, recording: Recording, source: Source | None) -> Judging | None:
        if not (self.rules.judge and self.judge_wire and isinstance(self.scorer, AnswerKey)):
            return None
        return Judging(self.rules.judge, self.judge_wire, self.scorer, case, recording, source)

    async def _row(
        self, case: Case, input_hash: str, run: RecipeRun, judging: Judging | None, used_at_first: list[Exchange]
    ) -> Row:
        recording, mark, unjudged = run.recording, None, list[str]()
        if run.error is None and self._recipe is gated:
            run.error = unknown_shape(run.result, case.expected)
        if run.error is None:
            try:
                mark, unjudged = (
                    await judging.mark(run.result) if judging else (self.scorer.mark(run.result, case.expected), [])
                )
            except MatcherError as error:
                run.error = ModelError(error.message, MATCHER_ERROR)
        row = Row.unscored(case, recording.case[1], input_hash, recording.exchanges, round(run.duration_ms, 2))
        used = run.used + judging.used if judging else run.used
        if len(used) < len(recording.exchanges):
            unused = set(map(id, recording.unused(used + used_at_first)))
            row.unused = [position for position, exchange in enumerate(recording.exchanges) if id(exchange) in unused]
        if mark:
            row.score(run.result, mark)
            row.unjudged = unjudged
            if failures := [failure for exchange in run.used if (failure := exchange.failure)]:
                row.swallowed = sorted(failures)
            return row
        message, row.code = failure_of(cast(BaseException, run.error), self._recipe)
        row.error = recording.redactor.text(message)[:MAX_ERROR_LENGTH]
        if row.code not in ("recipe-error", "not-held-back", HUNG, MATCHER_ERROR) and not any(
            made.error or made.rejected for made in run.used
        ):
            # No one response was at fault, but together they were no answer, so `--reuse` must ask again.
            for exchange in (made for made in run.used if not made.usage.within):
                exchange.reject()
        return row

    async def _again(self, given: Any, recording: Recording, threshold: Threshold) -> RecipeRun:
        run = RecipeRun(self.wire, recording, threshold, None, self._watch)
        await run.run(self._recipe, given, self._watchdog)
        if isinstance(run.interruption, BypassedContext):
            raise run.interruption
        return run

    async def _with_source(
        self, given: Any, recording: Recording, source: Source | None, threshold: Threshold
    ) -> RecipeRun:
        run = RecipeRun(self.wire, recording, threshold, source, self._watch)
        try:
            await run.run(self._recipe, given, self._watchdog)
        finally:
            run.save()
        if run.interruption:
            raise run.interruption
        return run

    async def _way(
        self, given: Any, expected: dict[str, Any], recording: Recording, judging: Judging | None, threshold: Threshold
    ) -> Way:
        if (run := await self._again(given, recording, threshold)).interruption:
            return Way(run, Outcome.UNKNOWN)
        if run.error:
            return Way(run, Outcome.FAILED)
        try:
            mark = (await judging.mark(run.result))[0] if judging else self.scorer.mark(run.result, expected)
        except MatcherError:
            return Way(run, Outcome.FAILED)
        except Unrecorded:
            return Way(run, Outcome.UNKNOWN)
        return Way(run, outcome_of(mark.ready, mark.correct), mark.actual)


def _departure(first: RecipeRun, again: RecipeRun) -> str | None:
    """How the second run of a recipe over one recording is not the first."""
    if again.interruption:
        return "made a request that it had not made"
    if len(again.used) != len(first.used):
        spared = next((made for made in first.used if not any(made is other for other in again.used)), None)
        return f"left out {'a ctx.call' if spared and spared.target == OUTSIDE else 'a request'}, as a cache does"
    if first.error or again.error:
        if type(first.error) is type(again.error):
            return None
        return f"failed ({describe_error(again.error)})" if again.error else "did not fail"
    if first.result != again.result:
        stored = (loads(first.recording.redactor.data(dumps(run.result))) for run in (first, again))
        if difference := result_difference(*stored):
            return difference
    return None if first.threshold.bounds == again.threshold.bounds else "put another confidence to ctx.confident"


def result_difference(before: Any, after: Any) -> str | None:
    for path, *values in differences(before, after):
        was, now = ("nothing" if value is msgspec.UNSET else preview(value) for value in values)
        return f"gave {now} for {path or 'its result'}, not {was}"
    return None


def failure_of(error: BaseException, recipe: Recipe[Any, Any]) -> tuple[str, str]:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ModelError):
        return error.message, error.code
    file = recipe.function.__code__.co_filename
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
    return describe_error(error) + (f" ({Path(file).name}, line {lines[-1]})" if lines else ""), "recipe-error"
