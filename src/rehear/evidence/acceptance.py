"""The criteria that a dataset declares, and whether a held-out run met them."""

from fractions import Fraction

import msgspec

from rehear import stats
from rehear.evidence.config import Count, Share
from rehear.jsonio import Record
from rehear.phrasing import plural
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


def judge(run: Run) -> Acceptance | None:
    """Against the criteria that the run itself archived, counting only the cases that were fresh."""
    held_out = run.report.held_out
    if held_out is None or run.info.acceptance is None:
        return None
    criteria = msgspec.convert(run.info.acceptance, Criteria)
    unmet = []
    if run.info.source_mode != "live":
        unmet.append("the responses are fixtures")
    if run.report.unrepeatable:
        unmet.append("the run cannot be repeated from its recording")
    if held_out.model_changed:
        unmet.append("the model changed between splits")
    if criteria.min_confidence not in (None, run.info.min_confidence):
        unmet.append(f"the threshold was {run.info.min_confidence}, not {criteria.min_confidence}")
    if run.report.failed > criteria.maximum_provider_failures:
        unmet.append(f"{plural(run.report.failed, 'case')} failed (at most {criteria.maximum_provider_failures})")
    if shortfalls := _shortfalls(run, criteria):
        if held_out.seen_cases:
            unmet.append(f"{plural(held_out.seen_cases, 'case')} seen in an earlier look did not count")
        unmet += shortfalls
    return Acceptance(**msgspec.structs.asdict(criteria), met=not unmet, unmet=unmet)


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
