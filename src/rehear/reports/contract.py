"""The figures of a run that a contract scored: which checks failed, and what the lists held."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from rehear.archive.records import Row, RunInfo
from rehear.reports.report import ContractFigures, ContractTotals
from rehear.reports.slices import MAX_VALUES
from rehear.scoring.list_contract import KIND, unread_metrics
from rehear.scoring.scorer import Issue

if TYPE_CHECKING:
    from rehear.reports.graded import GradedLists


def has_contract(info: RunInfo) -> bool:
    return bool(info.scorer["kind"] == KIND)


def issues_of(row: Row) -> list[Issue]:
    """Everything that failed a case, whether the model's call or a check."""
    return row.issues if row.error is None else [Issue(row.code or "provider-error", row.error)]


def codes_of(row: Row) -> list[str]:
    return sorted({issue.code for issue in issues_of(row)})


def metrics_of(row: Row) -> dict[str, Any]:
    return row.metrics or unread_metrics(row.expected)


class _Totals:
    def __init__(self) -> None:
        self._cases = self._passed = 0
        self._codes: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._neighbor_checks: Counter[str] = Counter()

    def add(self, row: Row) -> None:
        self._cases += 1
        self._passed += row.correct
        self._codes.update(codes_of(row))
        counts = dict(metrics_of(row))
        self._neighbor_checks[counts.pop("neighborCheck")] += 1
        self._counts.update(counts)

    def figures(self) -> ContractTotals:
        return ContractTotals(
            cases=self._cases,
            passed=self._passed,
            codes=_commonest_first(self._codes),
            metrics=dict(self._counts),
            neighbor_checks=_commonest_first(self._neighbor_checks),
        )


class ContractTally:
    def __init__(self, graded: "GradedLists | None" = None) -> None:
        self._graded = graded
        self._whole = _Totals()
        self._cohorts: defaultdict[str, _Totals] = defaultdict(_Totals)
        self._invalid_fields: Counter[str] = Counter()

    def add(self, row: Row) -> None:
        self._whole.add(row)
        if self._graded:
            self._graded.add(row)
        self._invalid_fields.update(issue.field or "(row)" for issue in row.issues if issue.code == "invalid-row")
        if isinstance(cohort := row.metadata.get("cohort"), str) and len(self._cohorts) <= MAX_VALUES:
            self._cohorts[cohort].add(row)

    def figures(self) -> ContractFigures:
        cohorts = sorted(self._cohorts.items()) if len(self._cohorts) <= MAX_VALUES else []
        return ContractFigures(
            totals=self._whole.figures(),
            cohorts={name: totals.figures() for name, totals in cohorts},
            invalid_fields=_commonest_first(self._invalid_fields),
            graded=self._graded.figures() if self._graded else None,
        )


def _commonest_first(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
