"""The whole report: the summary, then calibration, labels, slices and the worst mistakes."""

from collections.abc import Iterator

from rehear.reports.report import Report
from rehear.reports.review_wording import review_findings, review_lines, review_sentence
from rehear.reports.text.contract import failed_checks
from rehear.reports.text.found import label_rows, mistake_sides
from rehear.reports.text.layout import paragraph, section, table
from rehear.reports.text.summary import summary
from rehear.reports.wording import percent, span

_ROWS = 20


def details(report: Report) -> str:
    parts = (_calibration, _labels, _slices, _unstable_cases, failed_checks if report.contract else _mistakes)
    return "\n\n".join([summary(report), *(block for part in parts for block in part(report)), *review_blocks(report)])


def _calibration(report: Report) -> Iterator[str]:
    if reliability := report.reliability:
        rows = [
            (f"{part.low:g}-{part.high:g}", part.cases, percent(part.mean_confidence), percent(part.accuracy))
            for part in reliability.bins
            if part.cases
        ]
        title = f"Calibration: ECE {reliability.ece:.3f}, Brier score {reliability.brier:.3f}"
        yield section(title, "<>>>", ("confidence", "cases", "mean", "accuracy"), rows, _ROWS)


def _labels(report: Report) -> Iterator[str]:
    for path, field in report.fields.items():
        if field.labels:
            header = ("weakest first", "cases", "precision", "recall", "F1", "review", "ready", "ready accuracy")
            title = f"{path}: {field.correct:,} of {field.items:,} correct, macro F1 {percent(field.macro_f1)}"
            yield section(title, "<>>>>>>>", header, label_rows(field), _ROWS)


def _slices(report: Report) -> Iterator[str]:
    for key, groups in report.slices.items():
        rows = [
            (
                name[:40],
                row.cases,
                percent(row.accuracy),
                span(row.accuracy_interval95),
                row.ready,
                percent(row.ready_accuracy),
            )
            for name, row in sorted(groups.items(), key=lambda item: -item[1].cases)
        ]
        header = ("", "cases", "accuracy", "95% interval", "ready", "ready accuracy")
        if not report.contract:
            yield section(f"By {key}", "<>>>>>", header, rows, _ROWS)
        elif key != "cohort" or not report.contract.cohorts:  # The summary has the cohorts.
            header_of_passes = ("", "cases", "passed", "95% interval")
            yield section(f"By {key}", "<>>>", header_of_passes, [row[:4] for row in rows], _ROWS)


def _unstable_cases(report: Report) -> Iterator[str]:
    if report.repeats and report.repeats.unstable_cases:
        rows = [
            (case.id, case.ready, ", ".join(f"{count} x {text}" for text, count in case.answers.items())[:120])
            for case in report.repeats.unstable_cases
        ]
        if report.contract:
            yield section("Unstable cases", "<<", ("case", "outcomes"), [row[::2] for row in rows], _ROWS)
        else:
            yield section("Unstable cases", "<><", ("case", "times ready", "answers"), rows, _ROWS)


def _mistakes(report: Report) -> Iterator[str]:
    rows = [
        (
            case.id,
            "ready" if case.ready else "",
            "" if case.confidence is None else f"{case.confidence:.3f}",
            *mistake_sides(case, case.mismatches),
        )
        for case in report.failures
    ]
    if rows:
        yield section(
            "Mistakes, the most confident first", "<<><<", ("case", "", "confidence", "expected", "got"), rows, _ROWS
        )


def review_blocks(report: Report, limit: int = 20) -> Iterator[str]:
    if not (review := report.human_review):
        return
    yield paragraph(f"Human review: {review_sentence(report, review)}")
    if rows := review_lines(review):
        yield table("<<", rows)
    for title, header, findings in review_findings(review):
        yield section(title, "<" * len(header), header, [[cell[:110] for cell in row] for row in findings], limit)
