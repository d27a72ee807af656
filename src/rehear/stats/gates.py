"""Thresholds for several gates at once: one part of the cases proposes policies, and the rest test them.

This is Pareto Testing (Laufer-Goldshtein et al., 2023). docs/statistics.md states the guarantee.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rehear.stats.arguments import Flags, Floats
from rehear.stats.boundary import binomial_p_value
from rehear.stats.certificate import Reason, rate_p_value
from rehear.stats.grid import Outcome
from rehear.stats.outcomes import Sample, ThresholdOutcomes, plainest_between, scramble
from rehear.stats.planning import more_cases_needed

_READY = Outcome.READY_CORRECT, Outcome.READY_WRONG
_NEARLY_EQUAL = 0.005
"""A policy may automate this much less of the traffic than the best, if it is cheaper."""
_SEARCH_SHARE = 0.3
_MOST_POLICIES = 2**16
_MOST_FOR_A_GATE = 128
_RUNGS = 30
_SUREST = math.log(1e-12)
_TARGET_STEPS = 1000


@dataclass(frozen=True, eq=False)
class Branches:
    """Each way through a recipe that a case can take. Under any policy, a case takes exactly one."""

    sample: Sample
    case: NDArray[np.integer[Any]]
    low: Floats
    """With `high`, for each branch and gate: the thresholds under which it is taken, both included."""
    high: Floats
    outcome: NDArray[np.uint8]
    cost: Floats
    label: NDArray[np.integer[Any]]
    """Which of the labels that have targets of their own it gives, counting from 1. Any other answer has 0."""

    def only(self, cases: Flags) -> "Branches":
        kept = cases[self.case]
        case = (np.cumsum(cases) - 1)[self.case[kept]]
        columns = self.low, self.high, self.outcome, self.cost, self.label
        return Branches(self.sample.only(cases), case, *(column[kept] for column in columns))

    @property
    def is_standard_gate(self) -> bool:
        """Whether there is one threshold, and all that it does is to send a case to review."""
        later = self.outcome[self.low[:, 0] > 0]
        return self.low.shape[1] == 1 and not np.isin(later, (*_READY, Outcome.UNKNOWN)).any()

    def giving(self, label: int) -> "Branches":
        """With every other answer sent to review."""
        is_other = (self.label != label) & np.isin(self.outcome, _READY)
        return replace(self, outcome=np.where(is_other, np.uint8(Outcome.REVIEW_WRONG), self.outcome))

    def through(self, thresholds: Floats, floors: Sequence[float] = (0.0,)) -> NDArray[np.intp]:
        """The branches that go through, if the confidences that passed must also reach their label's floor."""
        taken = self.taken(thresholds)
        is_high = self.high[taken].min(axis=1) >= np.take(floors, self.label[taken], mode="clip")
        return np.asarray(taken[np.isin(self.outcome[taken], _READY) & is_high])

    def as_gate(self, thresholds: Floats) -> ThresholdOutcomes:
        """The cases that these thresholds let through, behind one more gate on the lowest confidence that passed."""
        through = self.through(thresholds)
        correct = self.outcome[through] == Outcome.READY_CORRECT
        cases = np.isin(np.arange(self.sample.cases), self.case[through])
        return ThresholdOutcomes.of_gate(self.sample.only(cases), self.high[through].min(axis=1), correct)

    def taken(self, thresholds: Floats) -> NDArray[np.intp]:
        """The branch of each case."""
        branches = np.flatnonzero(((self.low <= thresholds) & (thresholds <= self.high)).all(axis=1))
        return branches[np.argsort(self.case[branches], kind="stable")]

    @cached_property
    def is_tested(self) -> Flags:
        """The cases that take no part in the search. A hash of its representative's key decides for a family."""
        sample, draws = self.sample, np.empty(self.sample.families)
        draws[sample.family_of_case[sample.representatives]] = scramble(sample.keys[sample.representatives]) / 2**64
        return np.asarray(draws[sample.family_of_case] >= _SEARCH_SHARE)


class _Survey(NamedTuple):
    """Policies on a grid, with their figures on the cases of the search."""

    thresholds: Floats
    ready: Floats
    right: Floats
    cost: Floats
    cases: int


def _survey(branches: Branches) -> _Survey:
    """A branch covers a box of the grid, so its corners are marked and then summed along each gate."""
    gates = branches.low.shape[1]
    count = min(round(_MOST_POLICIES ** (1 / gates)), _MOST_FOR_A_GATE)
    axes = [_spaced(branches.low[:, gate], count) for gate in range(gates)]
    edges = [
        (np.searchsorted(axis, branches.low[:, gate]), np.searchsorted(axis, branches.high[:, gate], "right"))
        for gate, axis in enumerate(axes)
    ]
    outcome = branches.outcome
    values = [
        outcome <= Outcome.READY_WRONG,
        outcome == Outcome.READY_CORRECT,
        branches.cost,
        outcome == Outcome.UNKNOWN,
    ]
    of_branch, sums = np.column_stack(values), np.zeros([len(axis) + 1 for axis in axes] + [len(values)])
    for corner in product((0, 1), repeat=gates):
        np.add.at(
            sums, tuple(edge[side] for edge, side in zip(edges, corner, strict=True)), (-1) ** sum(corner) * of_branch
        )
    for gate in range(gates):
        sums = sums.cumsum(axis=gate)
    ready, right, cost, unknown = sums[(slice(-1),) * gates].reshape(-1, len(values)).T
    thresholds = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, gates)
    usable = (unknown == 0) & (ready > 0)
    return _Survey(thresholds[usable], ready[usable], right[usable], cost[usable], branches.sample.cases)


def _spaced(low: Floats, count: int) -> Floats:
    """Thresholds at evenly spaced ranks of a gate's confidences, whatever their scale."""
    ends = np.union1d(np.nextafter(low[low > 0], 0), [1.0])
    ranks = np.unique(np.linspace(0, len(ends) - 1, count).round().astype(int))
    return np.array([plainest_between(ends[rank - 1] if rank else -1.0, ends[rank]) for rank in ranks])


def _preferred(ready: Floats, cost: Floats, leeway: float) -> int:
    """The most automation, and among near-equals the least cost."""
    near = np.flatnonzero(ready >= ready.max() - leeway)
    return int(near[np.lexsort((-ready[near], cost[near].round(12)))[0]])


class GatesCertificate(NamedTuple):
    thresholds: Floats | None
    reason: Reason
    more_cases: int | None = None
    policies: int = 1
    """How many were lined up for the test, and so might have been chosen."""


def certify_gates(branches: Branches, target: float, risk: float) -> GatesCertificate:
    """Policies are tested from the surest to the boldest until one fails, so each gets the whole of the risk."""
    found, tested = _survey(branches.only(~branches.is_tested)), branches.only(branches.is_tested)
    line = found.thresholds[_lined_up(found, tested.sample.cases, target)]

    def passes(thresholds: Floats) -> bool:
        outcome = tested.outcome[tested.taken(thresholds)]
        counted = np.isin(outcome, (*_READY, Outcome.UNKNOWN))  # What was not recorded may be a mistake.
        return rate_p_value(tested.sample, outcome == Outcome.READY_CORRECT, counted, target) <= risk

    # Any that passed is safe, so all the cases may help to choose among them.
    passed = [(each, branches.taken(each)) for each in takewhile(passes, line)]
    passed = [(each, taken) for each, taken in passed if Outcome.UNKNOWN not in branches.outcome[taken]]
    if passed:
        ready = np.array([np.isin(branches.outcome[taken], _READY).sum() for _, taken in passed])
        cost = np.array([branches.cost[taken].sum() for _, taken in passed])
        best = _preferred(ready, cost, _NEARLY_EQUAL / 2 * branches.sample.cases)
        return GatesCertificate(passed[best][0], "certified", policies=len(line))
    whole = _survey(branches)
    evidence = whole.ready * tested.sample.families / max(whole.cases, 1)
    more = more_cases_needed(whole.right / whole.ready, evidence, whole.cases, target, risk)
    return GatesCertificate(None, "not-accurate-enough" if more is None else "too-few-cases", more)


def _lined_up(found: _Survey, tested: int, target: float) -> list[int]:
    """For each of some falling chances to pass the test, the policy that is preferred among those that have it."""
    if not len(found.ready):
        return []
    scale = tested / found.cases
    errors = np.minimum(found.ready - found.right + 1, found.ready) * scale  # The best of many had some luck.
    surprise = np.log(np.maximum(binomial_p_value(found.ready * scale - errors, errors, target), math.exp(2 * _SUREST)))
    line = []
    for level in np.linspace(max(0.8 * surprise.min(), _SUREST), math.log(0.9), _RUNGS):
        among = np.flatnonzero(surprise <= max(level, surprise.min()))
        line.append(int(among[_preferred(found.ready[among], found.cost[among], _NEARLY_EQUAL * found.cases)]))
    return list(dict.fromkeys(line))


def certify_within(branches: Branches, most_review: float, risk: float) -> tuple[Floats, float] | None:
    """The strictest thresholds that are shown to keep within a review rate, and the accuracy shown for them.

    Each of the two promises takes half of the risk. A case that fails needs a person too, and so counts as a review.
    """
    tested = branches if branches.is_standard_gate else branches.only(branches.is_tested)
    sample, everyone = tested.sample, np.ones(tested.sample.cases, np.bool_)

    def keeps_within(thresholds: Floats) -> bool:
        is_ready = np.isin(tested.outcome[tested.taken(thresholds)], _READY)
        return rate_p_value(sample, is_ready, everyone, 1 - most_review) <= risk / 2

    if branches.is_standard_gate:
        ends = np.union1d(branches.high[:, 0], [1.0])
        count = bisect_left(ends, True, key=lambda end: not keeps_within(np.array([end])))
        line = [np.array([plainest_between(ends[count - 2] if count > 1 else -1.0, ends[count - 1])])] if count else []
    else:
        line = list(takewhile(keeps_within, _by_review_rate(_survey(branches.only(~branches.is_tested)), most_review)))
    line = [each for each in line if Outcome.UNKNOWN not in branches.outcome[branches.taken(each)]]
    if not line:
        return None
    outcome = tested.outcome[tested.taken(line[-1])]
    counts = sample, outcome == Outcome.READY_CORRECT, np.isin(outcome, _READY)
    targets = np.arange(1, _TARGET_STEPS) / _TARGET_STEPS
    shown = bisect_left(targets, True, key=lambda target: rate_p_value(*counts, target) > risk / 2)
    return (line[-1], float(targets[shown - 1])) if shown else None


def _by_review_rate(found: _Survey, most_review: float) -> Floats:
    """For each of some rising review rates, the most accurate policy within it, or a cheaper one nearly as good."""
    line = []
    for rate in np.linspace(0, 1.2 * most_review, _RUNGS):
        if len(among := np.flatnonzero(found.ready >= (1 - rate) * found.cases)):
            accuracy = found.right[among] / found.ready[among]
            line.append(int(among[_preferred(accuracy, found.cost[among], _NEARLY_EQUAL / 2)]))
    return found.thresholds[list(dict.fromkeys(line))]
