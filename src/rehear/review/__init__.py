"""Human review of a run: recording judgements, the page to do it on, and exporting what was settled."""

from rehear.review.export import export_cases, reviewed_cases
from rehear.review.labels import SettledLabel, settled_labels
from rehear.review.server import ReviewServer
from rehear.review.session import Advice, Guide, Review

__all__ = [
    "Advice",
    "Guide",
    "Review",
    "ReviewServer",
    "SettledLabel",
    "export_cases",
    "reviewed_cases",
    "settled_labels",
]
