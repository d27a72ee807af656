"""The criteria that a dataset declares, and whether a held-out run met them."""

from fractions import Fraction

import msgspec

from rehear import stats
from rehear.evidence.config import Count, Share
from rehear.jsonio import Record
from rehear.phrasing import plural
from rehear.reports.found import finds_nothing
from rehear.reports.report import Report
from rehear.reports.run import Run


class Criteria(Record, forbid_unknown_fields=True, kw_only=True):
    min_confidence: Share | None = None
    """The threshold at which both splits run. Left out, it is the recipe's own."""
    minimum_held_out_ready_cases: Count
    minimum_ready_accuracy: Share
    minimum_ready_accuracy_lower_bound: Share = 0.0
    """For the lower end of the 95% interval."""
    maximum_provider_failures: Count = 0


class Acceptance(Criteria, kw_only=True):
    met: bool
    unmet: list[str]
    """Each reason why not."""

    @property
    def criteria(self) -> Criteria:
        return msgspec.convert(self, Criteria, from_attributes=True)


def exact(share: float) -> Fraction:
    """A share as it was written. In floating point, 0.90 - 0.85 is above 0.05 and 0.95 - 0.90 is below it."""
    return Fraction(str(share))


def unmet(report: Report, shortfalls: list[str], *, failures_allowed: int = 0) -> list[str]:
    """Why a run is not accepted. Whatever figures it must reach, it must be fit to count as evidence of them."""
    held_out, seen = report.held_out, report.held_out.seen_cases if report.held_out else 0
    reasons = {
        "its cases are not held out": held_out is None,
        "the responses are fixtures": report.evidence.source_mode != "live",
        "the run cannot be repeated from its recording": report.unrepeatable,
        "its answers find nothing": finds_nothing(report.fields),
        "the model changed between splits": held_out and held_out.model_changed,
        f"{plural(report.failed, 'case')} failed (at most {failures_allowed})": report.failed > failures_allowed,
        f"{plural(seen, 'case')} seen in an earlier look did not count": seen and shortfalls,
    }
    return [reason for reason, applies in reasons.items() if applies] + shortfalls


def judge(run: Run) -> Acceptance | None:
    """Against the criteria that the run itself archived."""
    if run.report.held_out is None or run.info.acceptance is None:
        return None
    criteria = msgspec.convert(run.info.acceptance, Criteria)
    reasons = unmet(run.report, _shortfalls(run, criteria), failures_allowed=criteria.maximum_provider_failures)
    if criteria.min_confidence not in (None, run.info.min_confidence):
        reasons.insert(0, f"the threshold was {run.info.min_confidence}, not {criteria.min_confidence}")
    return Acceptance(**msgspec.structs.asdict(criteria), met=not reasons, unmet=reasons)


def _shortfalls(run: Run, criteria: Criteria) -> list[str]:
    correct, families = [], []
    for row in run.rows():
        if row.ready and not row.seen and not row.repeat:
            correct.append(row.correct)
            families.append(row.family)
    ready, least = len(correct), max(1, criteria.minimum_held_out_ready_cases)
    found = [f"{plural(ready, 'ready case')} (needs {least:,})"] if ready < least else []
    if not ready:
        return found
    if Fraction(sum(correct), ready) < exact(criteria.minimum_ready_accuracy):
        found.append(f"{sum(correct):,} of {ready:,} ready cases right (needs {criteria.minimum_ready_accuracy:.1%})")
    bound, needed = stats.accuracy_interval(correct, families)[0], criteria.minimum_ready_accuracy_lower_bound
    if bound < needed:
        found.append(f"a lower bound of {bound:.1%} on ready accuracy (needs {needed:.1%})")
    return found
