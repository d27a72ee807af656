"""Two runs' rows, lined up case by case."""

from array import array
from typing import Any, NamedTuple

import numpy as np

from rehear.jsonio import canonical, loads, same
from rehear.reports.columns import CORRECT, FAILED, READY, Families, Mask, Numbering, flags_of
from rehear.reports.comparison import CaseOutcome, Change, Metric
from rehear.reports.contract import codes_of, has_contract
from rehear.reports.run import Run


class Counts(NamedTuple):
    """A rate's numerator and denominator, in each case or in each family."""

    part: Any
    whole: Any


class _Side(NamedTuple):
    rates: dict[Metric, Counts]
    """By case, over all its repeats."""
    failure_rate: Any
    outcomes: "array[int]"
    """Of each case's first repeat."""


class Pairing:
    """Equal outcomes are stored once, so a case costs little more than its id."""

    def __init__(self, before: Run, after: Run) -> None:
        self._case_numbers: dict[str, int] = {}
        self._families = Families()
        self._family_of_case = array("i")
        self._outcome_numbers = Numbering()
        self._before, self._after = self._read(before), self._read(after)
        self.newly_failed: Mask = self._after.failure_rate > self._before.failure_rate
        self.mended: Mask = self._after.failure_rate < self._before.failure_rate

    def counts(self, metric: Metric) -> tuple[Counts, Counts]:
        """Each run's, by family.

        A failure is no right answer, so accuracy covers every case. The other rates leave a failure out, and so must
        leave its case out of the other run too: or a run that crashed on the hard cases would be rid of them.
        """
        cases = (metric == "accuracy") | ~(self.newly_failed | self.mended)
        return self._by_family(self._before, metric, cases), self._by_family(self._after, metric, cases)

    def ready_counts_with_mended(self) -> tuple[Counts, Counts] | None:
        """Ready accuracy with the candidate's mended cases put back, if any of them lets a mistake through."""
        right, ready = self._after.rates["ready-accuracy"]
        if not (right < ready)[self.mended].any():
            return None
        return self.counts("ready-accuracy")[0], self._by_family(self._after, "ready-accuracy", ~self.newly_failed)

    def ids(self, cases: Mask) -> list[str]:
        return sorted(case_id for case_id, picked in zip(self._case_numbers, cases.tolist(), strict=True) if picked)

    def changes(self) -> list[Change]:
        encoded: list[Any] = list(self._outcome_numbers)
        outcomes = [CaseOutcome(*loads(outcome)) for outcome in encoded]
        cases = zip(self._case_numbers, self._before.outcomes, self._after.outcomes, strict=True)
        changes = [
            Change(case_id, outcomes[before], outcomes[after])
            for case_id, before, after in cases
            if before != after and not same(loads(encoded[before]), loads(encoded[after]))
        ]
        return sorted(changes, key=lambda change: change.id)

    def _by_family(self, side: _Side, metric: Metric, cases: Mask) -> Counts:
        families = np.asarray(self._family_of_case)
        return Counts(*(np.bincount(families, count * cases).astype(np.int64) for count in side.rates[metric]))

    def _read(self, run: Run) -> _Side:
        cases, flags = array("i"), array("B")
        outcomes = array("i", [0]) * run.info.cases
        contract = has_contract(run.info)
        for row in run.folder.rows(skim=True):
            case = self._case_numbers.setdefault(row.id, len(self._case_numbers))
            if case == len(self._family_of_case):
                self._family_of_case.append(self._families.number(row.family))
            cases.append(case)
            flags.append(flags_of(row))
            if row.repeat == 0:
                # Generated lists differ every time, so only a change in their failure codes is a change.
                answer = (True, {"codes": codes_of(row)}, None) if contract else (row.ready, row.actual, row.error)
                outcomes[case] = self._outcome_numbers[canonical((row.correct, *answer))]
        correct, ready, failed = (np.asarray(flags) & flag != 0 for flag in (CORRECT, READY, FAILED))

        def by_case(mask: Any) -> Any:
            return np.bincount(np.asarray(cases)[mask], minlength=run.info.cases).astype(np.int32)

        decided = ~failed & (not contract)  # A list is neither ready nor reviewed, so it has only a pass rate.
        rates: dict[Metric, Counts] = {
            "accuracy": Counts(by_case(correct), by_case(slice(None))),
            "ready-accuracy": Counts(by_case(decided & ready & correct), by_case(decided & ready)),
            "review-rate": Counts(by_case(decided & ~ready), by_case(decided)),
        }
        return _Side(rates, by_case(failed) / run.info.repeats, outcomes)
