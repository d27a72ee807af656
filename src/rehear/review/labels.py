"""The review page of a decision: what it shows, and what it sends back."""

from fnmatch import fnmatchcase
from typing import Any, Literal

import msgspec

from rehear.archive.judgements import LabelFinding
from rehear.errors import RehearError
from rehear.jsonio import Record, loads
from rehear.reports.case_list import ListedCase
from rehear.reports.html.cases import MAX_BLOCK
from rehear.reports.html.text import answer, label, shown
from rehear.review.session import Review

_MAX_CHOICES = 1_000


class LabelForm(Record, forbid_unknown_fields=True):
    action: Literal["confirm", "accept", "correct", "doubt", "withdraw", "note"]
    values: list[str] = []
    """For a correction, what was typed for each expected path."""
    note: str = ""


def label_view(review: Review, entry: ListedCase) -> dict[str, Any]:
    row = entry.row
    finding = _own_finding(review, row.id)
    own = review.own.get((row.id, None))
    return {
        "expected": shown(answer(row.expected), MAX_BLOCK),
        "answer": shown(row.error or answer(row.actual or {}), MAX_BLOCK),
        "canAccept": bool(row.actual) and not row.correct,
        "fields": [
            {"path": shown(path, 200), "value": label(value), "choices": _choices(review, entry, path)}
            for path, value in (finding.expected or row.expected).items()
        ],
        "verdict": finding.verdict,
        "correction": finding.expected and shown(answer(finding.expected), MAX_BLOCK),
        "note": own.note if own else "",
    }


def submit_label(review: Review, entry: ListedCase, body: bytes) -> None:
    form, row = loads(body, LabelForm), entry.row
    match form.action:
        case "confirm":
            review.confirm(row.id, form.note)
        case "doubt":
            review.doubt(row.id, form.note)
        case "accept" if row.actual:
            review.correct(row.id, row.actual, form.note)
        case "correct" if len(form.values) == len(row.expected):
            typed = zip(row.expected.items(), form.values, strict=True)
            review.correct(row.id, {path: read_label(text, old) for (path, old), text in typed}, form.note)
        case "withdraw":
            review.record(row.id, LabelFinding(), form.note)
        case "note":
            review.record(row.id, _own_finding(review, row.id), form.note)
        case _:
            raise RehearError("That gives no label for this case.")


def read_label(text: str, old: Any) -> Any:
    """The reverse of `label`, except that a number typed in place of a string, such as a code, stays a string."""
    if not (text := text.strip()):
        raise RehearError('The label is blank. For no value, type null; for an empty string, "".')
    try:
        value = loads(text.encode("utf-8", "backslashreplace"))
    except msgspec.DecodeError:
        return text
    return text if isinstance(old, str) and type(value) in (int, float) else value


def _own_finding(review: Review, case_id: str) -> LabelFinding:
    own = review.own.get((case_id, None))
    return own.finding if own and isinstance(own.finding, LabelFinding) else LabelFinding()


def _choices(review: Review, entry: ListedCase, path: str) -> list[str]:
    """The options of the input among which the label stands, and the run's labels and answers at this path."""
    current = entry.row.expected[path]
    tables = (value for value in entry.checkpoint.case.input.values() if isinstance(value, dict | list))
    offered = [option for table in tables if current in list(table) for option in table]
    # A report pools the positions of a list as `*`.
    fields = (field for pooled, field in review.run.report.fields.items() if fnmatchcase(path, pooled))
    names = dict.fromkeys(map(label, offered + [row.label for field in fields for row in field.labels[:_MAX_CHOICES]]))
    return [name for name in names if len(name) <= 200][:_MAX_CHOICES]
