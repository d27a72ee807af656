"""The ways through a recipe's gates that each case can take, as numbers for the statistics."""

import math
from array import array
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from rehear import stats
from rehear.archive.records import Row, RunInfo
from rehear.jsonio import dumps, loads
from rehear.policy import label_key
from rehear.recipes.context import UNNAMED
from rehear.scoring.answer_key import value_at

if TYPE_CHECKING:
    from rehear.stats.gates import Branches


class BranchArrays:
    """Most rows store no branches, since their outcomes say all. Theirs are worked out only if they are needed."""

    def __init__(self, info: RunInfo) -> None:
        self._prices, self._path = info.all_prices, info.goal.label_path
        self._numbers = {label_key(label): number for number, label in enumerate(info.goal.labels, 1)}
        self._case, self._outcome, self._label = array("i"), array("B"), array("i")
        self._dollars, self._calls = array("d"), array("d")
        self._bounds: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        """By gate: the number of a branch, and its lowest and highest threshold, and so on."""
        self._label_of_case = array("i")

    def add(self, position: int, row: Row) -> None:
        if self._numbers:
            self._label_of_case.append(self._number(value_at(loads(dumps(row.result)), self._path)))
        if not row.branches:
            return
        costs = [price.cost(call) if (price := self._prices.of(call.model)) else None for call in row.calls]
        for branch in row.branches:
            for gate, bounds in branch.gates.items():
                self._bounds[gate].extend((len(self._case), *bounds))
            self._case.append(position)
            self._outcome.append(branch.outcome)
            self._label.append(self._number(branch.answer.get(self._path)) if self._numbers else 0)
            self._dollars.append(sum(math.nan if (cost := costs[call]) is None else cost for call in branch.calls))
            self._calls.append(len(branch.calls))

    def _number(self, answer: Any) -> int:
        return self._numbers.get(label_key(answer), 0)

    def _plain_steps(self, outcomes: stats.ThresholdOutcomes) -> Any:
        return ~np.isin(outcomes.case, self._case)

    def gates(self, outcomes: stats.ThresholdOutcomes) -> list[str]:
        if not self._bounds.keys() - {UNNAMED}:
            return [UNNAMED]
        asks_unnamed = (self._plain_steps(outcomes) & ~outcomes.is_first).any()
        return sorted(self._bounds.keys() | ({UNNAMED} if asks_unnamed else set()))

    def branches(self, outcomes: stats.ThresholdOutcomes, gates: list[str]) -> "Branches":
        """A gate that is not among `gates` shares the threshold of the first."""
        from rehear.stats.gates import Branches

        plain, stored = self._plain_steps(outcomes), len(self._case)
        case = np.concatenate([self._case, outcomes.case[plain]]).astype(np.int32)
        low, high = np.zeros((len(case), len(gates))), np.ones((len(case), len(gates)))
        for gate, flat in self._bounds.items():
            numbers, lowest, highest = np.reshape(flat, (-1, 3)).T
            at = numbers.astype(np.intp), gates.index(gate) if gate in gates else 0
            low[at], high[at] = np.maximum(low[at], lowest), np.minimum(high[at], highest)
        next_start = np.append(outcomes.start[1:], 0)[plain]
        low[stored:, 0] = outcomes.start[plain]
        high[stored:, 0] = np.where(next_start == 0, 1, np.nextafter(next_start, 0))

        # Without a price for every call, or where all are free, the fewest calls cost least.
        cost = np.zeros(len(case))
        cost[:stored] = self._dollars if np.sum(self._dollars) > 0 else self._calls
        label = np.zeros(len(case), np.int32)
        if self._numbers:
            label = np.concatenate([self._label, np.asarray(self._label_of_case)[case[stored:]]])
        outcome = np.concatenate([self._outcome, outcomes.outcome[plain]]).astype(np.uint8)
        return Branches(outcomes.sample, case, low, high, outcome, cost, label)
