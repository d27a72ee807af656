"""A case's outcome under every policy, by running the real recipe once for each way through its gates."""

import math
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from rehear.archive.records import Branch, Row
from rehear.recipes.context import UNNAMED, Threshold
from rehear.running.recording import RecipeRun
from rehear.scoring.answer_key import value_at
from rehear.stats.grid import THRESHOLDS, Outcome

_MOST_BRANCHES = 512
_NO_GATES: Mapping[str, float] = {}


class Way(NamedTuple):
    """A run of the recipe, and how it was judged."""

    run: RecipeRun
    outcome: Outcome
    actual: dict[str, Any] | None = None


class Sweep:
    def __init__(self, known: list[Way], attempt: Callable[[Threshold], Awaitable[Way]], *, is_simple: bool) -> None:
        """A recipe `is_simple` if a rising threshold never brings back readiness, or an earlier answer."""
        self._known, self._attempt, self._is_simple = known, attempt, is_simple
        self._ways: list[Way] = []

    async def fill(self, row: Row) -> None:
        await self._with_one_threshold(row)
        ways = self._ways
        if has_names := any(gate != UNNAMED for way in ways for gate in way.run.threshold.bounds):
            row.on_grid = row.on_grid or not await self._with_each_gate_apart()
        if not row.on_grid and (has_names or not _only_goes_to_review(ways, row)):
            row.branches = [_branch(way) for way in ways]
        ready = ways[0].run.result if ways[0].outcome <= Outcome.READY_WRONG else None
        if not (row.expected or row.ready) and isinstance(ready, dict) and isinstance(row.result, dict):
            row.if_ready = {key: value for key, value in ready.items() if row.result.get(key, ...) != value}

    async def _find(self, value: float, gates: Mapping[str, float]) -> Way:
        for way in self._known:
            if way.run.threshold.answers_as(value, gates):
                return way
        self._known.append(way := await self._attempt(Threshold(value, gates)))
        return way

    async def _take(self, value: float, gates: Mapping[str, float]) -> Way:
        way = await self._find(value, gates)
        if not any(way is taken for taken in self._ways):
            self._ways.append(way)
        return way

    async def _with_one_threshold(self, row: Row) -> None:
        changes: list[tuple[float, int]] = []
        value = 0.0
        while True:
            run, outcome, actual = await self._take(value, _NO_GATES)
            if not changes or changes[-1][1] != outcome:
                changes.append((value, outcome))
            if (top := run.threshold.lowest_passed) == 1:
                break
            if (
                self._is_simple
                and outcome > Outcome.READY_WRONG
                and (await self._find(1.0, _NO_GATES)).actual == actual
            ):
                run.threshold.bounds[UNNAMED][1] = 1.0  # Nothing changes from here up, which spares a batch many runs.
                break
            is_past_ready = not self._is_simple or outcome > Outcome.READY_WRONG
            row.on_grid |= run.threshold.asked > len(THRESHOLDS) and is_past_ready
            value = THRESHOLDS[bisect_right(THRESHOLDS, top)] if row.on_grid else math.nextafter(top, 1)
        row.outcomes = tuple(changes)

    async def _with_each_gate_apart(self) -> bool:
        """False if there are too many ways. A region is each gate's lowest and highest threshold: 0 and 1 if absent."""
        regions: list[dict[str, tuple[float, float]]] = [{}]
        while regions and len(self._ways) <= _MOST_BRANCHES:
            region = regions.pop()
            way = await self._take(0.0, {gate: low for gate, (low, _) in region.items()})
            for gate, (_, passed) in way.run.threshold.bounds.items():
                low, high = region.get(gate, (0.0, 1.0))
                if passed < high:
                    regions.append(region | {gate: (math.nextafter(passed, 1), high)})
                    region = region | {gate: (low, passed)}
        return not regions


def _only_goes_to_review(ways: list[Way], row: Row) -> bool:
    """Whether the row says all there is to say of them."""
    calls = len(ways[0].run.used)
    return all(way.outcome in (Outcome.REVIEW_CORRECT, Outcome.REVIEW_WRONG) for way in ways[1:]) and all(
        way.actual == row.actual and len(way.run.used) == calls for way in ways
    )


def _branch(way: Way) -> Branch:
    run, used = way.run, set(map(id, way.run.used))
    gates = {
        gate: (max(math.nextafter(failed, 1), 0.0), min(passed, 1.0))
        for gate, (failed, passed) in run.threshold.bounds.items()
    }
    calls = [position for position, exchange in enumerate(run.recording.exchanges) if id(exchange) in used]
    paths = way.actual or () if way.outcome <= Outcome.READY_WRONG else ()
    return Branch(gates, int(way.outcome), calls, {path: value_at(run.result, path) for path in paths})
