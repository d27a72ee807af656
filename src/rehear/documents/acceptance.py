"""What a run must show before a document recipe counts as more than experimental."""

from rehear.documents.examples import ROLE
from rehear.documents.report import Acceptance, Check, DocumentReport
from rehear.reports.report import Report


def acceptance(figures: DocumentReport, report: Report) -> Acceptance:
    gain, _ = figures.baseline_improvement_interval95 or (None, None)
    least_precision, _ = figures.accepted_precision_interval95 or (None, None)
    if figures.recipe == ROLE:
        own = [
            _at_least("ready accuracy", figures.accepted_precision, 0.95),
            _at_least("lower bound of ready accuracy", least_precision, 0.9),
            _at_least("macro-F1", figures.macro_f1, 0.9),
            _at_least("coverage", figures.ready_coverage, 0.7),
            _at_least("cases of the rarest role", min(label.cases for label in figures.per_label), 30),
        ]
    else:
        review_rate = report.review_rate
        own = [
            _at_least("precision of joins", figures.accepted_precision, 0.98),
            _at_least("lower bound of that precision", least_precision, 0.95),
            _at_least("continuation recall", figures.accepted_continuation_recall, 0.8),
            Check("review rate at most 0.3", review_rate, review_rate is not None and review_rate <= 0.3),
            _at_least("accepted joins", figures.accepted_decisions, 200),
            _at_least("documents", figures.document_count, 100),
        ]
    checks = [
        Check("no failed case", report.failed, not report.failed),
        Check("lower bound of the improvement above 0", gain, gain is not None and gain > 0),
        *own,
    ]
    if not all(check.met for check in checks):
        return Acceptance(False, checks, "Experimental: the acceptance policy is not met.")
    if report.evidence.split != "held-out" or report.evidence.source_mode != "live" or not report.passed:
        return Acceptance(
            False, checks, "Experimental: only a live held-out run of an unchanged model can be accepted."
        )
    return Acceptance(True, checks, "The acceptance policy is met on these documents.")


def _at_least(what: str, measured: float | None, bar: float) -> Check:
    return Check(f"{what} at least {bar}", measured, measured is not None and measured >= bar)
