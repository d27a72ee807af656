"""Any number of runs of the same cases, lined up case by case."""

from array import array
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rehear import stats
from rehear.archive.records import Row
from rehear.jsonio import canonical, loads, same
from rehear.reports.columns import CORRECT, FAILED, READY, Families, Mask, Numbering, flags_of


class Trials(NamedTuple):
    """For each case of one run, how many of its repeats ended in each way."""

    made: Any
    correct: Any
    ready: Any
    ready_correct: Any
    failed: Any
    outcomes: "array[int]"
    """What its first repeat decided."""


class Pairing:
    """Equal outcomes are stored once, so a case costs little more than its id."""

    def __init__(self, cases: int) -> None:
        self._cases = cases
        self._case_numbers: dict[str, int] = {}
        self._families = Families()
        self._family_of_case = array("i")
        self._outcome_numbers = Numbering()

    def add(self, rows: Iterable[tuple[Row, Any]]) -> Trials:
        """Take in a run: each row, with whatever JSON tells its outcome from another's."""
        cases, flags, outcomes = array("i"), array("B"), array("i", [0]) * self._cases
        for row, outcome in rows:
            case = self._case_numbers.setdefault(row.id, len(self._case_numbers))
            if case == len(self._family_of_case):
                self._family_of_case.append(self._families.number(row.family))
            cases.append(case)
            flags.append(flags_of(row))
            if row.repeat == 0:
                outcomes[case] = self._outcome_numbers[canonical(outcome)]

        def having(flag: int) -> Any:
            picked = np.asarray(cases)[np.asarray(flags) & flag == flag]
            return np.bincount(picked, minlength=self._cases).astype(np.int32)

        return Trials(having(0), having(CORRECT), having(READY), having(READY | CORRECT), having(FAILED), outcomes)

    def by_family(self, counts: Any) -> Any:
        return np.bincount(np.asarray(self._family_of_case), counts).astype(np.int64)

    def change_in_share(self, before: Any, after: Any) -> "stats.Difference":
        """Of all the cases, given whether each counts in one run and in the other."""
        sizes = self.by_family(None)
        difference = stats.paired_difference(self.by_family(before), sizes, self.by_family(after), sizes)
        assert difference, "a run has at least one case"
        return difference

    def ids(self, cases: Mask) -> list[str]:
        return sorted(case_id for case_id, picked in zip(self._case_numbers, cases.tolist(), strict=True) if picked)

    def changes(self, before: Trials, after: Trials, kind: Any) -> Iterator[tuple[str, Any, Any]]:
        """Each case whose outcome differs, in the order of their ids, with both outcomes as a `kind`."""
        encoded: list[Any] = list(self._outcome_numbers)
        outcomes = [loads(outcome, kind) for outcome in encoded]
        cases = zip(self._case_numbers, before.outcomes, after.outcomes, strict=True)
        for case_id, was, now in sorted(case for case in cases if case[1] != case[2]):
            if not same(loads(encoded[was]), loads(encoded[now])):
                yield case_id, outcomes[was], outcomes[now]
