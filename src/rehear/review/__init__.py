"""Human review of a run: recording judgements, the page to do it on, and exporting corrected cases."""

from rehear.review.server import ReviewServer
from rehear.review.session import Review, export_cases, reviewed_cases

__all__ = ["Review", "ReviewServer", "export_cases", "reviewed_cases"]
