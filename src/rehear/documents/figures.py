"""A run of a document recipe, set against the frozen rules on the same cases."""

from statistics import fmean
from typing import Any, NoReturn

import msgspec
import numpy as np

from rehear.documents.acceptance import acceptance
from rehear.documents.baselines import boundary_rules, role_rules
from rehear.documents.blocks import ROLES
from rehear.documents.examples import BOUNDARY, ROLE
from rehear.documents.report import DocumentReport, Label
from rehear.errors import RehearError
from rehear.recipes.recipe import Recipe
from rehear.reports.columns import CORRECT, Columns, change_in_share
from rehear.reports.numbers import rate, rounded, rounded_interval
from rehear.reports.report import LabelFigures
from rehear.reports.run import Run, RunSource, read_run
from rehear.reports.wording import cautions
from rehear.running.evaluate import evaluate

_TASKS: dict[str, tuple[Recipe[Any, Any], tuple[str, ...]]] = {
    ROLE: (role_rules, ROLES),
    BOUNDARY: (boundary_rules, ("continue", "separate")),
}


def document_report(source: RunSource) -> DocumentReport:
    """Figures by label, and the improvement on the rules with the family, here a document, as the unit. Offline."""
    run = read_run(source)
    report = run.report
    if report.recipe not in _TASKS:
        raise RehearError(f"{run.path} is a run of {report.recipe}. Document figures are for {ROLE} and {BOUNDARY}.")
    rules, labels = _TASKS[report.recipe]
    baseline = _evaluate_rules(rules, run)
    missed_by_rules = {row.id for row in baseline.rows() if not row.correct}
    columns, marks = Columns(), []
    for row in run.rows():
        if not row.repeat:
            columns.add(row)
            counts = report.recipe == ROLE or row.actual == {"verdict": "continue"}
            marks.append((row.ready and counts, row.id not in missed_by_rules))
    (accepted, rules_correct), correct = np.array(marks).T, columns.having(CORRECT)
    gain = change_in_share(columns.family, rules_correct, correct)
    per_label = _per_label(labels, run, baseline)
    supported = [label.f1 for label in per_label if label.cases]
    continuations = sum(label.cases for label in per_label if label.label == "continue")
    accepted_right = int((accepted & correct).sum())
    figures = DocumentReport(
        recipe=report.recipe,
        model=report.model,
        split=run.info.split,
        cases=report.cases,
        document_count=report.families,
        accuracy=report.accuracy,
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
    figures.acceptance = acceptance(figures, report)
    return figures


def _evaluate_rules(rules: Recipe[Any, Any], run: Run) -> Run:
    # Frozen rules have no policy to choose, so scoring them spends no look at held-out cases.
    cases = (
        msgspec.structs.replace(saved.case, split="development") for saved in run.checkpoints() if not saved.repeat
    )
    return evaluate(rules, cases, client=_no_model, max_cases=run.info.cases)


def _no_model(request: object) -> NoReturn:
    raise AssertionError("the rules ask no model")


def _per_label(labels: tuple[str, ...], run: Run, baseline: Run) -> list[Label]:
    unseen = LabelFigures(label=None, cases=0, predicted=0, correct=0, precision=0, recall=0, f1=0, review_rate=None)
    model, rules = ({found.label: found for found in one.report.fields["verdict"].labels} for one in (run, baseline))
    return [
        Label(label, own.cases, own.precision or 0.0, own.recall or 0.0, own.f1 or 0.0, theirs.f1 or 0.0)
        for label in labels
        for own, theirs in [(model.get(label, unseen), rules.get(label, unseen))]
    ]
