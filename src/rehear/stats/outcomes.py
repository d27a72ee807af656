"""Every case's outcome at every threshold, as the steps at which it changes."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rehear.stats.arguments import Counts, Flags, Floats, as_confidences, as_flags, number_families, require_same_length
from rehear.stats.grid import THRESHOLDS, Outcome

_MOST_TRIED = 20_000
"""Of more distinct thresholds than this, evenly spaced ranks are tried."""
_CROWDED = 20
"""The table parts its neighbouring thresholds further where more than one in this many steps lie between them."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Cases, as far as their independence goes."""

    family_of_case: NDArray[np.integer[Any]]
    """Family numbers from 0, without gaps."""
    keys: NDArray[np.uint64]
    """A hash of each case's id and input. The lowest represents its family, so outcomes must not affect it."""

    def __post_init__(self) -> None:
        require_same_length(family_of_case=self.family_of_case, keys=self.keys)
        if self.cases and (self.family_of_case.min() < 0 or not np.bincount(self.family_of_case).all()):
            raise ValueError("family_of_case must number the families from 0 without gaps")

    @property
    def cases(self) -> int:
        return len(self.family_of_case)

    @cached_property
    def families(self) -> int:
        return int(self.family_of_case.max()) + 1 if self.cases else 0

    @cached_property
    def representatives(self) -> Flags:
        """The case with the lowest key in each family."""
        if self.families == self.cases:
            return np.ones(self.cases, np.bool_)
        by_key = np.argsort(self.keys, kind="stable")
        chosen = np.zeros(self.cases, np.bool_)
        chosen[by_key[np.unique(self.family_of_case[by_key], return_index=True)[1]]] = True
        return chosen

    def only(self, cases: Flags) -> "Sample":
        return Sample(np.unique(self.family_of_case[cases], return_inverse=True)[1], self.keys[cases])


@dataclass(frozen=True, eq=False)
class ThresholdOutcomes:
    """Outcomes as the recipe produced them: ready sets need not be nested, and correctness may vary."""

    sample: Sample
    start: Floats
    """The threshold from which each step holds: those of one case after another, each case's rising from 0."""
    outcome: NDArray[np.uint8]
    on_grid: bool = False
    """Whether the outcomes are known only at `THRESHOLDS`."""

    def __post_init__(self) -> None:
        require_same_length(start=self.start, outcome=self.outcome)
        if np.count_nonzero(self.is_first) != self.sample.cases:
            raise ValueError(f"start must hold a 0 for each of the {self.sample.cases} cases")
        if self.outcome.max(initial=0) >= len(Outcome):
            raise ValueError(f"outcome must hold integers from 0 to {len(Outcome) - 1}")

    @classmethod
    def of_gate(cls, sample: Sample, confidence: Floats, correct: Flags) -> Self:
        """Those of the standard gate: ready when confidence >= threshold."""
        start = np.stack([np.zeros(sample.cases), np.nextafter(confidence, 2)], axis=1).ravel()
        outcome = np.add.outer(~correct, [Outcome.READY_CORRECT, Outcome.REVIEW_CORRECT]).ravel()
        return cls(sample, start[start <= 1], outcome[start <= 1].astype(np.uint8))

    @cached_property
    def is_first(self) -> Flags:
        return np.asarray(self.start == 0)

    @cached_property
    def case(self) -> NDArray[np.int32]:
        """Of each step."""
        return np.cumsum(self.is_first, dtype=np.int32) - 1

    @property
    def is_ready(self) -> Flags:
        return self.outcome <= Outcome.READY_WRONG

    def only(self, cases: Flags) -> "ThresholdOutcomes":
        steps = cases[self.case]
        return ThresholdOutcomes(self.sample.only(cases), self.start[steps], self.outcome[steps], self.on_grid)

    @cached_property
    def _ends(self) -> Floats:
        """For each change of an outcome, the highest threshold before it, in order."""
        return np.sort(np.nextafter(self.start[~self.is_first], 0))

    def distinct_thresholds(self) -> Floats:
        """One for each way to treat the cases. They follow the ranking, and so serve confidences of any scale."""
        if self.on_grid:
            return np.array(THRESHOLDS)
        ends = np.unique(self._ends)
        return np.union1d(ends[:: len(ends) // _MOST_TRIED + 1], THRESHOLDS)

    def table_thresholds(self) -> Floats:
        """`THRESHOLDS`, and more where the confidences crowd between two of them."""
        ends = self._ends[:0] if self.on_grid else self._ends[~np.isin(self._ends, THRESHOLDS)]
        gap = np.searchsorted(THRESHOLDS, ends)
        crowded = ends[np.bincount(gap)[gap] > max(len(self._ends) / _CROWDED, _CROWDED)]
        spaced = np.unique(crowded[:: len(self._ends) // 100 + 1])
        return np.union1d([self.plainest(end) for end in spaced.tolist()], THRESHOLDS)

    def plainest(self, threshold: float) -> float:
        """The one to name of the thresholds that treat every case as this one does."""
        position = int(np.searchsorted(self._ends, threshold))
        above = float(self._ends[position - 1]) if position else -1.0
        return plainest_between(above, float(self._ends[position]) if position < len(self._ends) else 1.0)


def plainest_between(above: float, up_to: float) -> float:
    """The highest of `THRESHOLDS` there, so that untested confidences go to review, or else the shortest."""
    if (on_grid := THRESHOLDS[int(np.searchsorted(THRESHOLDS, up_to, "right")) - 1]) > above:
        return on_grid
    digits = np.format_float_positional(up_to)
    return next(cut for length in range(3, len(digits) + 1) if (cut := float(digits[:length])) > above)


class Tally:
    """Sums, at each of some rising thresholds, a value that is given for every step."""

    def __init__(self, start: Floats, is_first: Flags, thresholds: Floats) -> None:
        self._column, self._is_first, self._width = np.searchsorted(thresholds, start), is_first, len(thresholds)

    def __call__(self, values: NDArray[Any]) -> Counts:
        changes = changes_of(values, self._is_first)
        return np.bincount(self._column, changes, self._width + 1)[:-1].cumsum().astype(np.int64)


def changes_of(values: NDArray[Any], is_first: Flags) -> Floats:
    """What each step adds to the one before it. A first step starts from nothing."""
    changes = values.astype(np.float64)
    changes[1:] -= values[:-1] * ~is_first[1:]
    return changes


def gate_outcomes(
    confidence: ArrayLike, correct: ArrayLike, families: Iterable[Hashable] | None = None
) -> ThresholdOutcomes:
    confidences, flags = as_confidences(confidence), as_flags(correct, "correct")
    require_same_length(confidence=confidences, correct=flags)
    family_of_case = number_families(families, len(flags))
    content = 2 * np.unique(confidences, return_inverse=True)[1] + flags
    return ThresholdOutcomes.of_gate(Sample(family_of_case, _draw_keys(content, family_of_case)), confidences, flags)


def _draw_keys(content: Counts, family_of_case: Counts) -> NDArray[np.uint64]:
    """Pseudo-random keys for cases that have no ids.

    They are dealt in an order that only the content decides, so shuffling the cases or renaming the families
    changes nothing, yet each case is as likely as its siblings to get the lowest.
    """
    cases = len(content)
    family_digest = np.zeros(family_of_case.max(initial=-1) + 1, np.uint64)
    if len(family_digest) == cases:
        return family_digest  # Nobody has a sibling, so any keys will do.
    np.add.at(family_digest, family_of_case, scramble(content.astype(np.uint64)))
    order = np.lexsort((content, family_of_case, family_digest[family_of_case]))
    keys = np.empty(cases, np.uint64)
    keys[order] = scramble(np.arange(cases, dtype=np.uint64) + scramble(family_digest).sum())
    return keys


def scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64. Unlike numpy's generators, it cannot change with a numpy release."""
    mixed: NDArray[np.uint64] = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed
