"""Precision, recall and F1 as the rows of tables, and a mistake as two cells."""

from collections.abc import Sequence
from typing import Any

from rehear.archive.records import Row
from rehear.jsonio import preview
from rehear.reports.figures import figures_of, has_tags
from rehear.reports.mismatches import sides
from rehear.reports.report import Failure, FieldFigures, Mismatch, Report
from rehear.reports.text.layout import answer
from rehear.reports.wording import percent

FOUND_ALIGNMENT = "<>>>>"

_FIELDS = 20
_SIDE_LENGTH = 70


def measured_fields(report: Report) -> dict[str, FieldFigures]:
    """The weakest first. Where every label and answer is one value, all three figures would only repeat accuracy."""
    fields = [
        (path, field)
        for path, field in report.fields.items()
        if (found := field.found) and (has_tags(field) or not found.given == found.labelled == field.items)
    ]
    return dict(sorted(fields, key=lambda item: 1 if item[1].micro_f1 is None else item[1].micro_f1))


def found_rows(report: Report) -> list[tuple[str, ...]]:
    def cell(field: FieldFigures, name: str, attribute: str) -> str:
        if (bounds := field.intervals95.get(name)) is None:
            return "-"
        return f"{percent(getattr(field, attribute))} ({bounds[0] * 100:.1f} to {bounds[1] * 100:.1f})"

    rows: list[tuple[str, ...]] = []
    fields = measured_fields(report)
    for path, field in list(fields.items())[:_FIELDS]:
        cells = [cell(field, name, figure.attribute) for name, figure in figures_of(field).items()]
        found = f"{field.found.correct:,} of {field.found.labelled:,}" if field.found else ""
        rows.append((path[:40] + (", micro" if has_tags(field) else ""), found, *cells[:3]))
        rows += [(f"{path[:40]}, macro", "", *cells[3:])] if has_tags(field) else []
    rows += [(f"and {len(fields) - _FIELDS:,} more", "", "", "", "")] if len(fields) > _FIELDS else []
    return [("", "found", "precision (95%)", "recall (95%)", "F1 (95%)"), *rows] if rows else []


def label_rows(field: FieldFigures) -> list[tuple[Any, ...]]:
    return [
        (
            preview(row.label, 40),
            row.cases,
            *map(percent, (row.precision, row.recall, row.f1, row.review_rate)),
            f"{row.ready:,}" if row.ready else "-",
            ("under target: " if row.under_target else "") + percent(row.ready_accuracy),
        )
        for row in sorted(field.labels, key=lambda row: row.f1 or 0)
    ]


def mistake_sides(case: Row | Failure, differing: Sequence[Mismatch]) -> tuple[str, str]:
    """The label and the answer in short."""
    if not differing:
        return answer(case.expected, None), answer(case.actual, case.error)
    expected, got = (
        side if len(side) <= _SIDE_LENGTH else f"{side[: _SIDE_LENGTH - 3]}..." for side in sides(differing, preview)
    )
    return expected, got
