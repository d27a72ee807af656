"""Human review of a run: recording judgements, the page to do it on, and exporting what was settled."""

from rehear.reports.labels import SettledLabel, settled_labels
from rehear.review.export import export_cases, reviewed_cases
from rehear.review.server import ReviewServer
from rehear.review.session import Review

__all__ = [
    "Review",
    "ReviewServer",
    "SettledLabel",
    "export_cases",
    "reviewed_cases",
    "settled_labels",
]
