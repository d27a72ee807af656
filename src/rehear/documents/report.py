"""A document recipe's figures, as data. A rate is None when its denominator is 0."""

from rehear.cases.case import Split
from rehear.jsonio import Record
from rehear.reports.numbers import Interval


class Label(Record):
    """A figure that is undefined counts as 0, so that a label with no cases lowers the macro-F1."""

    label: str
    cases: int
    precision: float
    recall: float
    f1: float
    baseline_f1: float


class Check(Record):
    requirement: str
    measured: float | None
    met: bool


class Acceptance(Record):
    met: bool
    """Every check is met, on held-out cases and a real model."""
    checks: list[Check]
    label: str


class DocumentReport(Record, kw_only=True):
    recipe: str
    model: str
    split: Split
    cases: int
    document_count: int
    accuracy: float | None
    baseline: str
    baseline_accuracy: float | None
    baseline_improvement: float
    """The model's accuracy less the rules'."""
    baseline_improvement_interval95: Interval | None
    per_label: list[Label]
    unsupported_labels: list[str]
    """Those with no case. The run says nothing about them."""
    macro_f1: float
    """Over every label but `unclear`, unsupported ones included."""
    supported_macro_f1: float | None
    ready_coverage: float | None
    accepted_decisions: int
    """Ready ones. For boundaries only joins count, since a join is what changes the text."""
    accepted_documents: int
    accepted_precision: float | None
    accepted_precision_interval95: Interval | None
    accepted_continuation_recall: float | None
    interval_method: str = "Score intervals with the document as the unit: Wilson's for a rate, Tango's for a change."
    acceptance: Acceptance | None = None
    cautions: list[str]
