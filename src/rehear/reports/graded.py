"""The graded figures of a run's lists, and paired tests of them against other lists for the same cases."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from rehear import stats
from rehear.archive.records import Row
from rehear.reports.columns import Families
from rehear.reports.found_comparison import SIGNIFICANCE, holm_adjusted
from rehear.reports.numbers import rounded, rounded_interval
from rehear.reports.report import Graded, GradedTest
from rehear.scoring.list_grades import Grader

_FIGURES = ("hits", "recall", "ndcg", "known", "exist")
_STEPS = 100_000
"""The intervals take counts, so a score from 0 to 1 is counted in so many steps."""
_MAX_BASELINES = 10

Counts = dict[str, Any]
"""For each figure, a row of numerators and a row of denominators, with a column for each case."""


def names_in(row: Row, contract: dict[str, Any]) -> list[str]:
    names = (item.get(contract["identity"]) for item in (row.actual or {}).get("items", ()))
    return [name if isinstance(name, str) else "" for name in names]


class Cases:
    """Numbers the cases alike for all the lists that are to be paired."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._families = Families()
        self._family_of_case = array("i")

    def number(self, row: Row) -> int:
        if row.id not in self._numbers:
            self._numbers[row.id] = len(self._numbers)
            self._family_of_case.append(self._families.number(row.family))
        return self._numbers[row.id]

    def counts(self, entries: "array[int]") -> Counts:
        """Each entry is a case's number, and then a numerator and a denominator for each figure."""
        cases, *columns = np.asarray(entries).reshape(-1, 1 + 2 * len(_FIGURES)).T
        sums = np.array([np.bincount(cases, column, len(self._numbers)) for column in columns])
        return dict(zip(_FIGURES, np.split(sums, len(_FIGURES)), strict=True))

    def by_family(self, counts: Any) -> list[Any]:
        return [np.bincount(np.asarray(self._family_of_case), row).astype(np.int64) for row in counts]

    def count_families(self, counts: Any) -> int:
        return int(np.count_nonzero(self.by_family(counts)[1]))

    def tests(self, before: Counts, after: Counts) -> dict[str, GradedTest]:
        tests: dict[str, GradedTest] = {}
        p_values: dict[str, float] = {}
        for name in _FIGURES:
            # Or a run could be rid of its worst lists by crashing on them.
            if not (in_both := (before[name][1] > 0) & (after[name][1] > 0)).any():
                continue
            was, now = before[name] * in_both, after[name] * in_both
            gains = now[0] * was[1] - was[0] * now[1]
            tests[name] = test = GradedTest(
                baseline=rounded(_share(was), 6),
                candidate=rounded(_share(now), 6),
                difference=rounded(_share(now) - _share(was), 6),
                cases=int(in_both.sum()),
                higher=int((gains > 0).sum()),
                lower=int((gains < 0).sum()),
            )
            if self.count_families(was) > 1 and (
                difference := stats.paired_difference(*self.by_family(was), *self.by_family(now))
            ):
                test.interval95 = rounded_interval((difference.low, difference.high))
                p_values[name] = difference.p_value
        for name, p_value in p_values.items():
            test, adjusted = tests[name], holm_adjusted(p_value, sorted(p_values.values()))
            test.p_value, test.adjusted_p_value = rounded(p_value, 6), rounded(adjusted, 6)
            is_gain = (test.difference > 0) != (name == "known")
            test.verdict = "not-distinguishable" if adjusted >= SIGNIFICANCE else "better" if is_gain else "worse"
        return tests


class GradedLists:
    """One run's lists, and its cases' baselines. `contract` is as an archive keeps it."""

    def __init__(self, contract: dict[str, Any], cases: Cases | None = None, k: int | None = None) -> None:
        self._contract, self._cases = contract, cases or Cases()
        self.k = contract["count"][1] if k is None else k
        self.checked_against: str | None = None
        self._unchecked = 0
        self._own = array("q")
        self._baselines: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))

    def add(self, row: Row) -> None:
        grader, case = Grader(row.expected, self._contract["examples"], self.k), self._cases.number(row)
        names = names_in(row, self._contract)
        found = sum(row.metrics.get(name, 0) for name in ("foundCount", "aliasCount", "ambiguousCount"))
        answered = found + row.metrics.get("notFoundCount", 0)
        self._unchecked += max(len({name for name in names if name.strip()}) - answered, 0)
        if "foundCount" in row.metrics:
            self.checked_against = self._contract.get("catalogue", "the recipe's own lookups")
        self._own.extend([case, *self._graded(grader, names), found, answered])
        for name, listed in grader.wanted.baselines.items():
            if name in self._baselines or len(self._baselines) < _MAX_BASELINES:
                self._baselines[name].extend([case, *self._graded(grader, listed), 0, 0])

    def _graded(self, grader: Grader, names: Sequence[str]) -> list[int]:
        grade = grader.grade(names)
        places, steps = (self.k, _STEPS) if grader.labels else (0, 0)
        recall, ndcg = round(grade.recall * steps), round(grade.ndcg * steps)
        return [grade.hits, places, recall, steps, ndcg, steps, grade.known, grade.listed]

    def counts(self) -> Counts:
        counts = self._cases.counts(self._own)
        if self._unchecked:  # The names that got no answer may be the very ones that do not exist.
            counts["exist"][:] = 0
        return counts

    def figures(self) -> Graded:
        cases, own = self._cases, self.counts()
        shares = {name: _share(counts) for name, counts in own.items() if counts[1].any()}
        scales = {name: self.k if name == "hits" else 1 for name in shares}
        values = {name: rounded(share * scales[name], 4) for name, share in shares.items()}
        return Graded(
            k=self.k,
            lists=int(np.count_nonzero(own["ndcg"][1])),
            families=cases.count_families(own["ndcg"]),
            **dict.fromkeys(_FIGURES) | values,
            checked_against=self.checked_against,
            unchecked=self._unchecked,
            intervals95={
                name: (rounded(bounds[0] * scale, 4), rounded(bounds[1] * scale, 4))
                for name, scale in scales.items()
                if cases.count_families(own[name]) > 1 and (bounds := stats.rate_interval(*cases.by_family(own[name])))
            },
            baselines={
                name: tests
                for name, entries in sorted(self._baselines.items())
                if "ndcg" in (tests := cases.tests(cases.counts(entries), own))
            },
        )


def _share(counts: Any) -> float:
    return float(counts[0].sum() / counts[1].sum())
