"""Whether a run is worse than its baseline, and in which cases."""

from fractions import Fraction
from typing import Any, Literal

from rehear.evidence.acceptance import exact
from rehear.evidence.config import Tolerance
from rehear.jsonio import Record
from rehear.reports.compare import compare
from rehear.reports.comparison import Change, Comparison
from rehear.reports.report import Report
from rehear.reports.run import Run
from rehear.reports.wording import percent

LIVE_TOLERANCE = 0.05
"""A live model's answers vary from run to run. Recorded ones do not, so offline any loss is real."""


class Checked(Record, kw_only=True):
    """The check of one dataset."""

    name: str
    status: Literal["passed", "regressed", "needs-responses"]
    problems: list[str] = []
    worse: list[Change] = []
    """The cases that got worse, even if the rates stayed within their tolerances."""
    notes: list[str] = []
    comparison: Comparison | None = None

    @property
    def passed(self) -> bool:
        return self.status == "passed"


def judge_change(name: str, baseline: Run, candidate: Run, tolerance: Tolerance | None) -> Checked:
    comparison = compare(baseline, candidate)
    default = 0 if candidate.info.mode == "replay" else LIVE_TOLERANCE
    problems = _regressions(baseline.report, candidate.report, tolerance or Tolerance(), default)
    return Checked(
        name=name,
        status="regressed" if problems else "passed",
        problems=problems,
        worse=sorted(
            (change for change in comparison.changed if change.is_worse), key=lambda change: change.worst_first
        ),
        comparison=comparison,
    )


def _regressions(before: Report, after: Report, tolerance: Tolerance, default: float) -> list[str]:
    def share(part: int, whole: int, empty: int) -> Fraction:
        return Fraction(part, whole) if whole else Fraction(empty)

    # With no ready case, nothing wrong got through: a candidate that lets mistakes through is worse than that.
    rates: list[tuple[str, float | None, Any]] = [
        ("Accuracy fell", tolerance.accuracy, lambda report: share(report.correct, report.cases, 1)),
        ("Ready accuracy fell", tolerance.ready_accuracy, lambda report: share(report.ready_correct, report.ready, 1)),
        ("The review rate rose", tolerance.review_rate, lambda report: -share(report.review, report.completed, 0)),
    ]
    found = []
    for what, given, goodness in rates:
        allowed, was, now = default if given is None else given, goodness(before), goodness(after)
        if was - now > exact(allowed):
            limit = f", by more than {allowed * 100:g} points" if allowed else ""
            found.append(f"{what} from {percent(abs(float(was)))} to {percent(abs(float(now)))}{limit}.")
    if after.failed - before.failed > (tolerance.failures or 0):
        found.append(f"Failed cases rose from {before.failed:,} to {after.failed:,}.")
    return found
