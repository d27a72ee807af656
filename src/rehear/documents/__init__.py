"""Cases for `text-block-role` and `paragraph-boundary` from Markdown, and a model's figures against simple rules."""

from rehear.documents.baselines import boundary_rules, role_rules
from rehear.documents.corpus import Corpus, build_cases
from rehear.documents.figures import DocumentReport, document_report

__all__ = ["Corpus", "DocumentReport", "boundary_rules", "build_cases", "document_report", "role_rules"]
