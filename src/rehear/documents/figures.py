"""A run of a document recipe, set against the frozen rules on the same cases."""

from statistics import fmean
from typing import Any, NoReturn

import msgspec
import numpy as np

from rehear.cases.case import Split
from rehear.documents.baselines import boundary_rules, role_rules
from rehear.documents.blocks import ROLES
from rehear.documents.examples import BOUNDARY, ROLE
from rehear.errors import RehearError
from rehear.evidence.acceptance import unmet
from rehear.jsonio import Record
from rehear.recipes.recipe import Recipe
from rehear.reports.columns import CORRECT, CaseArrays
from rehear.reports.numbers import Interval, rate, rounded, rounded_interval
from rehear.reports.pairing import Pairing
from rehear.reports.report import Group, LabelFigures, Report
from rehear.reports.run import Run, RunSource, read_run
from rehear.reports.wording import cautions
from rehear.running.evaluate import evaluate

_TASKS: dict[str, tuple[Recipe[Any, Any], tuple[str, ...]]] = {
    ROLE: (role_rules, ROLES),
    BOUNDARY: (boundary_rules, ("continue", "separate")),
}


class LabelScores(Record):
    """A figure that is undefined counts as 0, so that a label with no cases lowers the macro-F1."""

    label: str
    cases: int
    precision: float
    recall: float
    f1: float
    baseline_f1: float


class Requirement(Record):
    requirement: str
    measured: float | None
    met: bool


class Checklist(Record):
    met: bool
    """Every check is met, on held-out cases and a real model."""
    checks: list[Requirement]
    label: str


class DocumentReport(Group, kw_only=True):
    recipe: str
    model: str
    split: Split
    document_count: int
    baseline: str
    baseline_accuracy: float | None
    baseline_improvement: float
    """The model's accuracy less the rules'."""
    baseline_improvement_interval95: Interval | None
    per_label: list[LabelScores]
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
    acceptance: Checklist | None = None
    cautions: list[str]


def document_report(source: RunSource) -> DocumentReport:
    """Figures by label, and the improvement on the rules with the family, here a document, as the unit. Offline."""
    run = read_run(source)
    report = run.report
    if report.recipe not in _TASKS:
        raise RehearError(f"{run.path} is a run of {report.recipe}. Document figures are for {ROLE} and {BOUNDARY}.")
    rules, labels = _TASKS[report.recipe]
    baseline = _evaluate_rules(rules, run)
    pairing = Pairing(report.cases)
    by_rules, by_model = (pairing.add((row, None) for row in each.rows() if not row.repeat) for each in (baseline, run))
    gain = pairing.change_in_share(by_rules.correct, by_model.correct)
    columns, marks = CaseArrays(), []
    for row in run.rows():
        if not row.repeat:
            columns.add(row)
            counts = report.recipe == ROLE or row.actual == {"verdict": "continue"}
            marks.append(row.ready and counts)
    accepted, correct = np.array(marks), columns.having(CORRECT)
    per_label = _per_label(labels, run, baseline)
    supported = [label.f1 for label in per_label if label.cases]
    continuations = sum(label.cases for label in per_label if label.label == "continue")
    accepted_right = int((accepted & correct).sum())
    figures = DocumentReport(
        **report.figures(),
        recipe=report.recipe,
        model=report.model,
        split=run.info.split,
        document_count=report.families,
        baseline=rules.name,
        baseline_accuracy=baseline.report.accuracy,
        baseline_improvement=rounded(gain.estimate, 6),
        baseline_improvement_interval95=rounded_interval((gain.low, gain.high)),
        per_label=per_label,
        unsupported_labels=[label.label for label in per_label if not label.cases],
        macro_f1=rounded(fmean(label.f1 for label in per_label)),
        supported_macro_f1=rounded(fmean(supported)) if supported else None,
        ready_coverage=rate(report.ready, report.cases),
        accepted_decisions=int(accepted.sum()),
        accepted_documents=len(np.unique(columns.family[accepted])),
        accepted_precision=rate(accepted_right, int(accepted.sum())),
        accepted_precision_interval95=columns.interval(correct, accepted),
        accepted_continuation_recall=rate(accepted_right, continuations),
        cautions=cautions(report),
    )
    figures.acceptance = _acceptance(figures, report)
    return figures


def _evaluate_rules(rules: Recipe[Any, Any], run: Run) -> Run:
    # Frozen rules have no policy to choose, so scoring them spends no look at held-out cases.
    cases = (
        msgspec.structs.replace(saved.case, split="development") for saved in run.checkpoints() if not saved.repeat
    )
    return evaluate(rules, cases, client=_no_model, max_cases=run.info.cases)


def _no_model(request: object) -> NoReturn:
    raise AssertionError("the rules ask no model")


def _per_label(labels: tuple[str, ...], run: Run, baseline: Run) -> list[LabelScores]:
    unseen = LabelFigures(label=None, cases=0, predicted=0, correct=0, precision=0, recall=0, f1=0, review_rate=None)
    model, rules = ({found.label: found for found in one.report.fields["verdict"].labels} for one in (run, baseline))
    return [
        LabelScores(label, own.cases, own.precision or 0.0, own.recall or 0.0, own.f1 or 0.0, theirs.f1 or 0.0)
        for label in labels
        for own, theirs in [(model.get(label, unseen), rules.get(label, unseen))]
    ]


def _acceptance(figures: DocumentReport, report: Report) -> Checklist:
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
            Requirement("review rate at most 0.3", review_rate, review_rate is not None and review_rate <= 0.3),
            _at_least("accepted joins", figures.accepted_decisions, 200),
            _at_least("documents", figures.document_count, 100),
        ]
    checks = [
        Requirement("no failed case", report.failed, not report.failed),
        Requirement("lower bound of the improvement above 0", gain, gain is not None and gain > 0),
        *own,
    ]
    shortfalls = [] if all(check.met for check in checks) else ["the acceptance policy is not met"]
    if report.held_out and report.held_out.seen_cases:  # These figures are of all the cases.
        shortfalls.append("its cases are not all fresh")
    if reasons := unmet(report, shortfalls):
        return Checklist(False, checks, f"Experimental: {'; '.join(reasons)}.")
    return Checklist(True, checks, "The acceptance policy is met on these documents.")


def _at_least(what: str, measured: float | None, bar: float) -> Requirement:
    return Requirement(f"{what} at least {bar}", measured, measured is not None and measured >= bar)
