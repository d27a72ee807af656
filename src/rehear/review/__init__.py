"""Human review of a run: recording judgements, the page to do it on, and exporting corrected cases."""

from rehear.review.export import export_cases, reviewed_cases
from rehear.review.server import ReviewServer
from rehear.review.session import Review

__all__ = ["Review", "ReviewServer", "export_cases", "reviewed_cases"]
