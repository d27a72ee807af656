"""A run as a table: one flat row for each case, for a spreadsheet or a data frame."""

import csv
import re
from collections.abc import Iterator
from typing import Any, TextIO

from rehear.archive.folder import Folder
from rehear.archive.records import Checkpoint, Row
from rehear.jsonio import dumps, same
from rehear.reports.text.layout import inert

OPENING = "\ufeffid,repeat,family,status,correct,"
"""Without the byte order mark, Excel reads UTF-8 in a legacy code page."""

_GROUPS = ("input", "expected", "actual", "metrics", "metadata")
_EXACT_IN_FLOAT = 2**53
_EXACT_IN_SPREADSHEET = 10**15
# What a spreadsheet would run as a formula, strip of its zeros or round.
_NOT_KEPT_AS_TEXT = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|'|0\d+$|\d{16,}$")


def flat_rows(run: Folder) -> Iterator[dict[str, Any]]:
    """Rows that all have the same keys, and in each column one type or None.

    A column that holds nested values, mixed types or integers too large for a float is given as text.
    """
    columns = _columns(run)
    for cells in _cells(run):
        yield {name: _as(kind, cells.get(name)) for name, kind in columns.items()}


def write_csv(run: Folder, file: TextIO) -> None:
    file.write("\ufeff")
    columns, writer = _columns(run), csv.writer(file)
    writer.writerow(map(_for_spreadsheet, columns))
    writer.writerows([_for_spreadsheet(cells.get(name)) for name in columns] for cells in _cells(run))


def _cells(run: Folder) -> Iterator[dict[str, Any]]:
    return map(_flatten, run.rows(), run.checkpoints())


def _flatten(row: Row, checkpoint: Checkpoint) -> dict[str, Any]:
    known = all(call.known for call in row.calls)
    cells = {
        "id": row.id,
        "repeat": row.repeat,
        "family": row.family,
        "status": row.status,
        "correct": row.correct,
        "ready": row.ready,
        "confidence": row.confidence,
        "contested": row.contested,
        "adversarial": row.adversarial,
        "issues": " ".join(dict.fromkeys(issue.code for issue in row.issues)) or None,
        "issueDetails": "\n".join(f"{issue.code}: {issue.detail}" for issue in row.issues) or None,
        "code": row.code,
        "error": row.error,
        "durationMs": row.duration_ms,
        "requests": sum(not call.abandoned for call in row.calls),
        "inputTokens": sum(call.input_tokens or 0 for call in row.calls) if known else None,
        "outputTokens": sum(call.output_tokens or 0 for call in row.calls) if known else None,
    }
    groups = (checkpoint.case.input, row.expected, row.actual or {}, row.metrics, row.metadata)
    for group, values in zip(_GROUPS, groups, strict=True):
        for name, value in values.items():
            cells[f"{group}.{name}"] = value
    return cells


def _columns(run: Folder) -> dict[str, type]:
    """Each column and its type. A nested input that is the same in every case, such as a route table, is left out."""
    kinds: dict[str, set[type]] = {}
    constants: dict[str, Any] = {}
    count = 0
    for count, cells in enumerate(_cells(run), 1):
        if count == 1:
            constants = {name: cells[name] for name in cells if name.startswith("input.") and _is_nested(cells[name])}
        constants = {name: value for name, value in constants.items() if same(value, cells.get(name))}
        for name, value in cells.items():
            too_large = type(value) is int and abs(value) > _EXACT_IN_FLOAT
            kinds.setdefault(name, set()).add(str if too_large else type(value))
    fixed = [name for name in kinds if "." not in name]
    grouped = [name for group in _GROUPS for name in sorted(kinds) if name.startswith(f"{group}.")]
    after = fixed.index("confidence") + 1
    names = [*fixed[:after], *grouped, *fixed[after:]]
    return {name: _common(kinds[name] - {type(None)}) for name in names if count == 1 or name not in constants}


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list)


def _common(kinds: set[type]) -> type:
    if kinds in ({bool}, {int}):
        return next(iter(kinds))
    return float if kinds <= {int, float} else str


def _as(kind: type, value: Any) -> Any:
    if value is None:
        return None
    if kind is not str:
        return kind(value)
    # Arrow holds text as UTF-8, in which a lone surrogate has no place.
    return (value.encode("utf-8", "backslashreplace") if isinstance(value, str) else dumps(value)).decode()


def _for_spreadsheet(value: Any) -> Any:
    if type(value) is int and abs(value) >= _EXACT_IN_SPREADSHEET:
        return f"'{value}"
    if isinstance(value, bool) or _is_nested(value):
        value = dumps(value).decode()
    if not isinstance(value, str):
        return value
    return "'" * bool(_NOT_KEPT_AS_TEXT.match(value)) + inert(value)
