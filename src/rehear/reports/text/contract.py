"""A contract run's checks, counts and cohorts as tables."""

from collections.abc import Iterator

from rehear.reports.report import ContractFigures, ContractTotals, Report
from rehear.reports.text.graded import graded_text, run_tables
from rehear.reports.text.layout import paragraph, section, table
from rehear.reports.wording import CONTRACT_LIMITS, percent, span

_ROWS = 20
COUNTS = {
    "returnedCount": "returned",
    "validCount": "valid",
    "duplicateCount": "duplicates",
    "seedLeakCount": "leaks",
    "neighborHitCount": "neighbour hits",
}
_LOOKUPS = {
    "foundCount": "found",
    "aliasCount": "by alias",
    "ambiguousCount": "ambiguous",
    "notFoundCount": "not found",
    "lookupErrorCount": "lookup errors",
}


def contract_summary(report: Report, contract: ContractFigures) -> list[str]:
    passed = f"{report.correct:,} of {report.cases:,} ({percent(report.accuracy)})"
    lines = [("Passed", f"{passed}, 95% interval {span(report.accuracy_interval95)}"), *contract_lines(contract)]
    return [
        table("<<", lines),
        *graded_text(run_tables(contract.graded)),
        *cohort_table(contract),
        paragraph(CONTRACT_LIMITS),
    ]


def contract_lines(contract: ContractFigures) -> list[tuple[str, str]]:
    metrics = contract.totals.metrics
    lines = {
        "Failed checks": counted(contract.totals.codes),
        "Invalid fields": counted(contract.invalid_fields),
        "Rows": ", ".join(f"{name} {metrics[key]:,}" for key, name in COUNTS.items() if key in metrics),
        "Lookups": ", ".join(f"{name} {metrics[key]:,}" for key, name in _LOOKUPS.items() if key in metrics),
    }
    return [(name, text) for name, text in lines.items() if text]


def cohort_table(contract: ContractFigures) -> Iterator[str]:
    header, *rows = cohort_rows(contract)
    if rows:
        yield section("By cohort", "<>>>>>><", list(map(str, header)), rows, _ROWS)


def cohort_rows(contract: ContractFigures) -> list[tuple[object, ...]]:
    def line(name: str, totals: ContractTotals) -> tuple[object, ...]:
        counts = (totals.metrics[key] for key in COUNTS)
        return name[:40], f"{totals.passed:,} of {totals.cases:,}", *counts, counted(totals.codes)

    return [("", "passed", *COUNTS.values(), "failed checks"), *(line(*one) for one in contract.cohorts.items())]


def failed_checks(report: Report) -> Iterator[str]:
    if rows := [(case.id, issue.code, issue.detail[:100]) for case in report.failures for issue in case.issues]:
        yield section("Failed checks", "<<<", ("case", "code", ""), rows, 3 * _ROWS)


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
