"""Whether a run is worse than its baseline, and in which cases."""

from fractions import Fraction
from typing import Literal

from rehear.evidence.acceptance import exact
from rehear.evidence.config import Tolerance
from rehear.jsonio import Record
from rehear.phrasing import some
from rehear.reports.compare import compare
from rehear.reports.comparison import Change, Comparison, PairedTest
from rehear.reports.run import Run
from rehear.reports.text.comparison import failure_sentences
from rehear.reports.wording import percent, unrepeatable_sentence

LIVE_TOLERANCE = 0.05
"""A live model's answers vary from run to run. Recorded ones do not, so offline any loss is real."""


class Checked(Record, kw_only=True):
    """The check of one dataset."""

    name: str
    status: Literal["passed", "regressed", "needs-responses", "not-checked", "code-unchanged"]
    """The last is for a black box whose source is as it was, but which works with what cannot be seen offline."""
    problems: list[str] = []
    worse: list[Change] = []
    """The cases that got worse, even if the rates stayed within their tolerances."""
    notes: list[str] = []
    comparison: Comparison | None = None

    @property
    def passed(self) -> bool:
        return self.status in ("passed", "code-unchanged")


def judge_change(name: str, baseline: Run, candidate: Run, tolerance: Tolerance | None) -> Checked:
    comparison = compare(baseline, candidate)
    default = 0 if candidate.info.mode == "replay" else LIVE_TOLERANCE
    problems = _regressions(comparison, tolerance or Tolerance(), default)
    problems += filter(None, [unrepeatable_sentence(candidate.report)])
    failures = failure_sentences(comparison)
    return Checked(
        name=name,
        status="regressed" if problems else "passed",
        problems=problems,
        worse=sorted(
            (change for change in comparison.changed if change.is_worse), key=lambda change: change.worst_first
        ),
        notes=[" ".join(failures)] if failures else [],
        comparison=comparison,
    )


def _regressions(comparison: Comparison, tolerance: Tolerance, default: float) -> list[str]:
    def loss(what: str, test: PairedTest | None, given: float | None, *, rising: bool = False) -> str | None:
        if test is None:
            return None
        # With no ready case, nothing wrong got through: a candidate that lets mistakes through is worse than that.
        was, now = (
            Fraction(part, whole) if whole else Fraction(0 if rising else 1)
            for part, whole in (test.baseline_counts, test.candidate_counts)
        )
        allowed = default if given is None else given
        if (now - was if rising else was - now) <= exact(allowed):
            return None
        limit = f", by more than {allowed * 100:g} points" if allowed else ""
        return f"{what} from {percent(float(was))} to {percent(float(now))}{limit}."

    tests, with_mended = comparison.tests, comparison.ready_accuracy_with_mended
    found = [
        loss("Accuracy fell", tests.accuracy, tolerance.accuracy),
        loss("Ready accuracy fell", tests.ready_accuracy, tolerance.ready_accuracy)
        or loss("With the mended cases, ready accuracy fell", with_mended, tolerance.ready_accuracy),
        loss("The review rate rose", tests.review_rate, tolerance.review_rate, rising=True),
    ]
    if (failures := len(comparison.newly_failed)) > (tolerance.failures or 0):
        before, after = comparison.baseline.report.failed, comparison.candidate.report.failed
        found.append(
            f"Failed cases rose from {before:,} to {after:,}."
            if after - before == failures
            else f"Newly failed: {some([*map(repr, comparison.newly_failed)], 5)}."
        )
    return [problem for problem in found if problem]
