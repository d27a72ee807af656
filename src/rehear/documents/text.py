"""A corpus and a document report in tables."""

from typing import get_args

from rehear.cases.case import Split
from rehear.documents.corpus import Corpus
from rehear.documents.examples import BOUNDARY
from rehear.documents.figures import DocumentReport
from rehear.phrasing import plural
from rehear.reports.text.layout import paragraph, table
from rehear.reports.wording import percent, points, span

_SPLITS: tuple[Split, ...] = get_args(Split)


def corpus_text(corpus: Corpus) -> str:
    used = [document.split for document in corpus.documents if document.cases]
    rows: list[tuple[object, ...]] = [("", "", *_SPLITS), ("documents", "", *map(used.count, _SPLITS))]
    for recipe, by_split in corpus.cases.items():
        labels = sorted({label for counts in by_split.values() for label in counts})
        rows += [(recipe, label, *(by_split.get(split, {}).get(label, 0) for split in _SPLITS)) for label in labels]
    notes = [f"No document fell in the {split} split. Add more documents." for split in _SPLITS if split not in used]
    if copies := sum(document.same_as is not None for document in corpus.documents):
        notes.append(f"Left out: {plural(copies, 'document')} with the same words as another.")
    if corpus.licence_sha256 is None:
        notes.append("No licence file was found. The cases quote the documents, so add --licence before sharing them.")
    return "\n\n".join([table("<<>>", rows), *notes])


def report_text(report: DocumentReport) -> str:
    accepted = "Accepted joins" if report.recipe == BOUNDARY else "Ready"
    headline = [
        ("Accuracy", f"{percent(report.accuracy)}, against {percent(report.baseline_accuracy)} for the rules"),
        ("Improvement", points(report.baseline_improvement, report.baseline_improvement_interval95)),
        (accepted, f"{report.accepted_decisions:,}, in {plural(report.accepted_documents, 'document')}"),
        ("  of which right", f"{percent(report.accepted_precision)} ({span(report.accepted_precision_interval95)})"),
        ("Macro-F1", f"{report.macro_f1:.3f}, or {report.supported_macro_f1 or 0:.3f} over the labels that have cases"),
    ]
    labels = [
        (label.label, label.cases, *(f"{x:.3f}" for x in (label.precision, label.recall, label.f1, label.baseline_f1)))
        for label in report.per_label
        if label.cases
    ]
    blocks = [
        f"{report.recipe} on {report.model}: {plural(report.cases, f'{report.split} case')} "
        f"from {plural(report.document_count, 'document')}\n{table('<<', headline)}",
        table("<>>>>>", [("label", "cases", "precision", "recall", "F1", "rules' F1"), *labels]),
    ]
    if report.unsupported_labels:
        blocks.append(f"No cases, and so no evidence, for: {', '.join(report.unsupported_labels)}.")
    if report.acceptance:
        checks = [
            ("met" if check.met else "NOT MET", check.requirement, "-" if check.measured is None else check.measured)
            for check in report.acceptance.checks
        ]
        blocks.append(f"{report.acceptance.label}\n{table('<<>', checks)}")
    return "\n\n".join(blocks + [paragraph(f"Caution: {caution}") for caution in report.cautions])
