"""One case: run the recipe, score it, and find its outcome at every other threshold."""

import asyncio
import traceback
from bisect import bisect_right
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rehear.archive.records import Row
from rehear.cases.case import THRESHOLD_KEY, Case, recipe_input
from rehear.errors import ModelError, describe
from rehear.jsonio import dumps, loads
from rehear.models.connection import MAX_ERROR_LENGTH
from rehear.models.wire import Wire
from rehear.recipes.context import Context, Threshold
from rehear.recipes.recipe import Recipe
from rehear.running.tape import Source, Take, Tape
from rehear.running.turns import Turns
from rehear.stats.grid import THRESHOLDS, Outcome, outcome_of

_CALLS_OF_A_LARGE_CASE = 8


class Performance(msgspec.Struct, gc=False):
    """What one take of a recipe returned or raised."""

    returned: Any = None
    result: Any = None
    """`returned` as plain JSON values."""
    error: BaseException | None = None
    duration_ms: float = 0.0


async def perform(recipe: Recipe[Any, Any], given: Any, take: Take, threshold: Threshold) -> Performance:
    """`given` is the input's JSON, or a value that its own type has already validated."""
    performance = Performance()
    try:
        typed = loads(given, recipe.input_type) if isinstance(given, bytes) else given
        performance.returned = await recipe.function(typed, Context(take, threshold))
        performance.result = loads(dumps(performance.returned))
    except (Exception, SystemExit) as error:
        performance.error = error
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        performance.error = error  # The recipe awaited something that it had cancelled itself.
    performance.duration_ms = await take.close()
    return performance


def threshold_for(recipe: Recipe[Any, Any], given: dict[str, Any], policy_threshold: float | None) -> Threshold:
    if recipe.min_confidence is None:
        return Threshold(None)
    return Threshold(given.get(THRESHOLD_KEY, recipe.min_confidence) if policy_threshold is None else policy_threshold)


class Rules(NamedTuple):
    min_confidence: float | None
    sweep: bool
    """Whether to find each case's outcome at every other threshold too."""


class Trial:
    """Judges cases under one policy."""

    def __init__(self, recipe: Recipe[Any, Any], wire: Wire, rules: Rules) -> None:
        self.wire = wire
        self.rules = rules
        self._recipe = recipe
        self.sweeps = rules.sweep and recipe.min_confidence is not None
        self._turns = Turns()

    async def judge(self, case: Case, input_hash: str, tape: Tape, source: Source | None) -> Row:
        """Raises `Stopped` if the source gives up, and `Unrecorded` if there is none and the tape has no answer."""
        given = recipe_input(case.input)
        threshold = threshold_for(self._recipe, case.input, self.rules.min_confidence)
        take = Take(self.wire, tape, source)
        try:
            performance = await perform(self._recipe, given, take, threshold)
            if take.interruption:
                raise take.interruption
        except BaseException:
            take.save()
            raise
        row = Row.unscored(case, tape.case[1], input_hash, tape.exchanges, round(performance.duration_ms, 2))
        if len(take.used) < len(tape.exchanges):
            unused = set(map(id, tape.unused(take.used)))
            row.unused = [position for position, exchange in enumerate(tape.exchanges) if id(exchange) in unused]
        if performance.error:
            row.error, row.code = _failure(performance.error, self._recipe)
            row.error = tape.redactor.text(row.error)[:MAX_ERROR_LENGTH]
            if row.code != "recipe-error" and not any(made.error or made.rejected for made in take.used):
                # No one response was at fault, but together they were no answer, so `--reuse` must ask again.
                for exchange in take.used:
                    exchange.rejected = True
        else:
            row.score(performance.result, self._recipe.scorer.mark(performance.result, case.expected))
        if self.sweeps:
            try:
                async with self._turns.turn() if len(tape.exchanges) >= _CALLS_OF_A_LARGE_CASE else nullcontext():
                    row.outcomes = await self._outcomes(given, case.expected, tape, threshold, row.outcome)
            except BaseException:
                take.save()
                raise
        return row

    async def _outcomes(
        self, given: bytes, expected: dict[str, Any], tape: Tape, first: Threshold, first_outcome: Outcome
    ) -> tuple[tuple[float, int], ...]:
        """Re-run the real recipe once for each stretch of thresholds over which `ctx.confident` answers alike."""
        changes: list[tuple[float, int]] = []
        index = 0
        while index < len(THRESHOLDS):
            value = THRESHOLDS[index]
            if first.highest_failed < value <= first.lowest_passed:
                threshold, outcome = first, first_outcome
            else:
                threshold, take = Threshold(value), Take(self.wire, tape)
                performance = await perform(self._recipe, given, take, threshold)
                if take.interruption:
                    outcome = Outcome.UNKNOWN
                elif performance.error:
                    outcome = Outcome.FAILED
                else:
                    mark = self._recipe.scorer.mark(performance.result, expected)
                    outcome = outcome_of(mark.ready, mark.correct)
            if not changes or changes[-1][1] != outcome:
                changes.append((value, outcome))
            index = bisect_right(THRESHOLDS, threshold.lowest_passed)
        return tuple(changes)


def _failure(error: BaseException, recipe: Recipe[Any, Any]) -> tuple[str, str]:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ModelError):
        return str(error), error.code
    file = recipe.function.__code__.co_filename
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
    return describe(error) + (f" ({Path(file).name}, line {lines[-1]})" if lines else ""), "recipe-error"
