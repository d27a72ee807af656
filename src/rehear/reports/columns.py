"""The few bytes of each case that intervals and thresholds need."""

import math
import zlib
from array import array
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rehear import stats
from rehear.archive.records import Row
from rehear.reports.numbers import Interval, rate, rounded_interval
from rehear.reports.report import Group

Mask = NDArray[np.bool_]

CORRECT, READY, FAILED, CONTESTED, ADVERSARIAL, SEEN, LEARNT = (1 << bit for bit in range(7))


def flags_of(row: Row) -> int:
    return (
        row.correct * CORRECT
        | row.ready * READY
        | (row.error is not None) * FAILED
        | row.contested * CONTESTED
        | row.adversarial * ADVERSARIAL
        | row.seen * SEEN
        | row.learnt * LEARNT
    )


class Numbering(dict[Hashable, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = number = len(self)
        return number


class Families:
    """Numbers families from 0. A case without one is a family of its own, which takes no memory to remember."""

    def __init__(self) -> None:
        self.count = 0
        self._named: dict[str, int] = {}

    def number(self, family: str | None) -> int:
        number = self.count if family is None else self._named.setdefault(family, self.count)
        self.count += number == self.count
        return number

    def name(self, number: int) -> str | None:
        return next((name for name, own in self._named.items() if own == number), None)


class CaseArrays:
    def __init__(self, verdicts: dict[str, bool] | None = None, *, on_grid: bool = False) -> None:
        self._verdicts = verdicts or {}
        self.verdicts: dict[int, bool] = {}
        """Those of reviewers on a run without labels, by position."""
        self.families = Families()
        self.on_grid = on_grid
        self._family, self._key = array("i"), array("Q")
        self._start, self._outcome = array("d"), array("B")
        self._flags, self._confidence = array("B"), array("d")

    def add(self, row: Row) -> int:
        """Gives the number of its family."""
        if row.id in self._verdicts:
            self.verdicts[len(self._family)] = self._verdicts[row.id]
        self.add_outcomes(row.id, row.family, row.input_hash, row.outcomes)
        self.on_grid |= row.on_grid
        self._flags.append(flags_of(row))
        self._confidence.append(math.nan if row.confidence is None else row.confidence)
        return self._family[-1]

    def add_outcomes(
        self, case_id: str, family: str | None, input_hash: str, outcomes: Iterable[tuple[float, int]]
    ) -> None:
        """As much of a case as `threshold_outcomes` needs."""
        self._family.append(self.families.number(family))
        for start, outcome in outcomes:
            self._start.append(start)
            self._outcome.append(outcome)
        self._key.append(int(input_hash, 16) ^ zlib.crc32(case_id.encode("utf-8", "replace")))

    @property
    def is_swept(self) -> bool:
        return bool(self._start) or not self._family

    @cached_property
    def family(self) -> NDArray[np.int32]:
        return np.asarray(self._family)

    @cached_property
    def confidence(self) -> NDArray[np.float64]:
        return np.asarray(self._confidence)

    @cached_property
    def learnt(self) -> Mask:
        """The cases that a fitted model had learnt from, and their families."""
        return np.isin(self.family, self.family[self.having(LEARNT)])

    def having(self, flag: int, among: Any = slice(None)) -> Mask:
        return np.asarray(np.asarray(self._flags)[among] & flag != 0)

    def interval(self, successes: Mask, counted: Mask, among: Any = slice(None)) -> Interval | None:
        family = self.family[among]
        if len(family) < len(self.family):
            family = np.unique(family, return_inverse=True)[1]
        size = int(family.max(initial=0)) + 1
        per_family = (np.bincount(family[mask], minlength=size) for mask in (successes & counted, counted))
        return rounded_interval(stats.rate_interval(*per_family))

    def group(self, among: Any = slice(None)) -> Group:
        """The figures for the cases that a mask, or a list of positions, picks."""
        correct, ready, failed = (self.having(flag, among) for flag in (CORRECT, READY, FAILED))
        cases, ready_cases, ready_correct = len(correct), int(ready.sum()), int((ready & correct).sum())
        completed = cases - int(failed.sum())
        return Group(
            cases=cases,
            correct=int(correct.sum()),
            ready=ready_cases,
            ready_correct=ready_correct,
            failed=cases - completed,
            accuracy=rate(int(correct.sum()), cases),
            accuracy_interval95=self.interval(correct, np.ones_like(correct), among),
            ready_accuracy=rate(ready_correct, ready_cases),
            ready_accuracy_interval95=self.interval(correct, ready, among),
            review_rate=rate(completed - ready_cases, completed),
        )

    def threshold_outcomes(self) -> stats.ThresholdOutcomes:
        sample = stats.Sample(self.family, np.asarray(self._key))
        return stats.ThresholdOutcomes(sample, np.asarray(self._start), np.asarray(self._outcome), self.on_grid)

    def without_learnt(self, outcomes: stats.ThresholdOutcomes) -> stats.ThresholdOutcomes:
        """Of outcomes for all the cases, those that may count towards a certificate."""
        return outcomes.only(~self.learnt) if self.learnt.any() else outcomes
