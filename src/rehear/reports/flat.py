"""A run as a table: one flat row for each case."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from rehear.archive.folder import Folder
from rehear.archive.records import Checkpoint, Row
from rehear.jsonio import dumps, same
from rehear.reports.mismatches import set_mismatch
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import EXACT
from rehear.scoring.stored import answer_key_of

_GROUPS = ("input", "expected", "actual", "match", "missing", "extra", "metrics", "metadata")
_EXACT_IN_FLOAT = 2**53


def flat_rows(run: Folder) -> Iterator[dict[str, Any]]:
    """Rows that all have the same keys, and in each column one type or None.

    A column that holds nested values, mixed types or integers too large for a float is given as text.
    """
    columns = flat_columns(run)
    for cells in flat_cells(run):
        yield {name: _as(kind, cells.get(name)) for name, kind in columns.items()}


def flat_cells(run: Folder) -> Iterator[dict[str, Any]]:
    info = run.info()
    cells = map(partial(_flatten, answer_key_of(info.scorer)), run.rows(), run.checkpoints())
    if info.converted:
        mode = info.converted.responses(info.source_mode)
        origin = f"{info.converted.name}: {mode} responses of {info.requested_model}, {info.evaluated_at[:10]}"
        return (each | {"origin": origin} for each in cells)
    return cells


def _flatten(key: AnswerKey | None, row: Row, checkpoint: Checkpoint) -> dict[str, Any]:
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
    groups = (checkpoint.case.input, row.expected, row.actual or {}, *_matched(row, key), row.metrics, row.metadata)
    for group, values in zip(_GROUPS, groups, strict=True):
        for name, value in values.items():
            cells[f"{group}.{name}"] = value
    return cells


def _matched(row: Row, key: AnswerKey | None) -> list[dict[str, Any]]:
    """The rule of each path that has one, and the tags that each set lacks and has in excess."""
    rules = {path: key.matcher(path) for path in row.expected} if key and key.matchers else {}
    sets = {
        path: set_mismatch(path, rule, row.expected[path], (row.actual or {}).get(path))
        for path, rule in rules.items()
        if rule.is_set
    }
    return [
        {path: str(rule) for path, rule in rules.items() if rule != EXACT},
        {path: each.missing for path, each in sets.items()},
        {path: each.extra for path, each in sets.items()},
    ]


def flat_columns(run: Folder) -> dict[str, type]:
    """Each column and its type. A nested input that is the same in every case, such as a route table, is left out."""
    kinds: dict[str, set[type]] = {}
    constants: dict[str, Any] = {}
    count = 0
    for count, cells in enumerate(flat_cells(run), 1):
        if count == 1:
            constants = {name: cells[name] for name in cells if name.startswith("input.") and is_nested(cells[name])}
        constants = {name: value for name, value in constants.items() if same(value, cells.get(name))}
        for name, value in cells.items():
            too_large = type(value) is int and abs(value) > _EXACT_IN_FLOAT
            kinds.setdefault(name, set()).add(str if too_large else type(value))
    fixed = [name for name in kinds if "." not in name]
    grouped = [name for group in _GROUPS for name in sorted(kinds) if name.startswith(f"{group}.")]
    after = fixed.index("confidence") + 1
    names = [*fixed[:after], *grouped, *fixed[after:]]
    return {name: _common(kinds[name] - {type(None)}) for name in names if count == 1 or name not in constants}


def is_nested(value: Any) -> bool:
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
