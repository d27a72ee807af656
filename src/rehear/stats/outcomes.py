"""Every case's outcome at every threshold, stored once per distinct pattern."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rehear.stats.arguments import Counts, Flags, as_confidences, as_flags, number_families, require_same_length
from rehear.stats.grid import THRESHOLDS, Outcome


@dataclass(frozen=True, eq=False)
class ThresholdOutcomes:
    """Outcomes as the recipe produced them: ready sets need not be nested, and correctness may vary."""

    patterns: NDArray[np.uint8]
    """`Outcome` values: a row per distinct pattern, a column per threshold."""
    pattern_of_case: NDArray[np.integer[Any]]
    family_of_case: NDArray[np.integer[Any]]
    """Family numbers from 0, without gaps."""
    keys: NDArray[np.uint64]
    """A hash of each case's id and repeat. The lowest represents its family, so outcomes must not affect it."""

    def __post_init__(self) -> None:
        if self.patterns.ndim != 2 or self.patterns.shape[1] != len(THRESHOLDS):
            raise ValueError(f"patterns must have {len(THRESHOLDS)} columns, but its shape is {self.patterns.shape}")
        require_same_length(pattern_of_case=self.pattern_of_case, family_of_case=self.family_of_case, keys=self.keys)
        for name, limit in (
            ("patterns", len(Outcome)),
            ("pattern_of_case", len(self.patterns)),
            ("family_of_case", self.cases),
        ):
            values = getattr(self, name)
            if values.dtype.kind not in "iu" or (values.size and not 0 <= values.min() <= values.max() < limit):
                raise ValueError(f"{name} must hold integers from 0 to {limit - 1}")
        if self.cases and not np.bincount(self.family_of_case).all():
            raise ValueError("family_of_case must number the families from 0 without gaps")

    @property
    def cases(self) -> int:
        return len(self.pattern_of_case)

    @property
    def families(self) -> int:
        return int(self.family_of_case.max()) + 1 if self.cases else 0

    def cases_per_pattern(self) -> Counts:
        return np.bincount(self.pattern_of_case, minlength=len(self.patterns))

    def representatives_per_pattern(self) -> Counts:
        """Like `cases_per_pattern`, counting only the case with the lowest key in each family."""
        if self.families == self.cases:
            return self.cases_per_pattern()
        lowest_key = np.full(self.families, self.keys.max())
        np.minimum.at(lowest_key, self.family_of_case, self.keys)
        candidates = np.flatnonzero(self.keys == lowest_key[self.family_of_case])
        # Equal keys are settled by the patterns' content, never by the order of the cases.
        by_content = np.lexsort(self.patterns.T[::-1])
        rank = np.argsort(by_content)
        chosen = np.zeros(self.families, np.int64)
        np.maximum.at(chosen, self.family_of_case[candidates], rank[self.pattern_of_case[candidates]])
        return np.bincount(by_content[chosen], minlength=len(self.patterns))


def count_at_thresholds(cases_per_pattern: Counts, selected: Flags) -> Counts:
    """The number of cases at each threshold, of those selected in a patterns-by-thresholds table."""
    counts: Counts = np.einsum("p,pt->t", cases_per_pattern, selected)  # Unlike @, makes no wide copy of the table.
    return counts


def gate_outcomes(
    confidence: ArrayLike, correct: ArrayLike, families: Iterable[Hashable] | None = None
) -> ThresholdOutcomes:
    """The outcomes of the standard gate: ready when confidence >= threshold."""
    confidences, flags = as_confidences(confidence), as_flags(correct, "correct")
    require_same_length(confidence=confidences, correct=flags)
    family_of_case = number_families(families, len(flags))

    ready = np.tri(len(THRESHOLDS), dtype=np.bool_)
    when_correct = np.where(ready, Outcome.READY_CORRECT, Outcome.REVIEW_CORRECT)
    when_wrong = np.where(ready, Outcome.READY_WRONG, Outcome.REVIEW_WRONG)
    highest_threshold_met = np.searchsorted(THRESHOLDS, confidences, side="right") - 1
    pattern_of_case = highest_threshold_met + len(THRESHOLDS) * ~flags
    patterns = np.concatenate([when_correct, when_wrong]).astype(np.uint8)
    return ThresholdOutcomes(patterns, pattern_of_case, family_of_case, _draw_keys(pattern_of_case, family_of_case))


def _draw_keys(pattern_of_case: Counts, family_of_case: Counts) -> NDArray[np.uint64]:
    """Pseudo-random keys for cases that have no ids.

    They are dealt in an order that only the content decides, so shuffling the cases or renaming the families
    changes nothing, yet each case is as likely as its siblings to get the lowest.
    """
    cases = len(pattern_of_case)
    family_digest = np.zeros(family_of_case.max(initial=-1) + 1, np.uint64)
    if len(family_digest) == cases:
        return family_digest  # Nobody has a sibling, so any keys will do.
    np.add.at(family_digest, family_of_case, _scramble(pattern_of_case.astype(np.uint64)))
    order = np.lexsort((pattern_of_case, family_of_case, family_digest[family_of_case]))
    keys = np.empty(cases, np.uint64)
    keys[order] = _scramble(np.arange(cases, dtype=np.uint64) + _scramble(family_digest).sum())
    return keys


def _scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64. Unlike numpy's generators, it cannot change with a numpy release."""
    mixed: NDArray[np.uint64] = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed
