"""A report's confusion entries, path by path: as a matrix, and as a list of the commonest mistakes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from rehear.jsonio import loads
from rehear.reports.html.anonymous import Names
from rehear.reports.html.text import label
from rehear.reports.report import Report
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import EXACT, field_of

_MAX_ROWS, _MAX_COLUMNS = 16, 20
_FAILED = "(failed)"
_AS_THEY_ARE = Names()


class Pair(NamedTuple):
    field: str
    label: str
    answer: str
    """The same as the label if it is right."""


class Confusions(NamedTuple):
    counts: Counter[Pair]
    totals: Counter[tuple[str, str]]
    """By field and label."""
    columns: list[str]
    """Empty if there are several fields, or if a matrix would be too large to read."""
    mistakes: list[tuple[Pair, int]]


def pairs(
    expected: dict[str, Any],
    actual: dict[str, Any] | None,
    correct: bool,
    key: AnswerKey | None,
    names: Names = _AS_THEY_ARE,
) -> Iterator[Pair]:
    for path, wanted in expected.items():
        field, name = names.path(field_of(path)), label(names.label(wanted))
        matcher = key.matcher(path) if key else EXACT
        if correct or (actual and path in actual and not matcher.outside and matcher.accepts(wanted, actual[path])):
            yield Pair(field, name, name)
        elif actual is None:
            yield Pair(field, name, _FAILED)
        else:
            yield Pair(field, name, label(names.label(actual[path])) if path in actual else "(absent)")


def confusions(report: Report, key: AnswerKey | None, names: Names) -> Confusions:
    counts: Counter[Pair] = Counter()
    totals: Counter[tuple[str, str]] = Counter()
    for text, entry in report.confusion.items():
        expected = loads(text.encode())
        for pair in pairs(expected, expected, True, key, names):
            counts[pair] += entry.correct
            totals[pair.field, pair.label] += entry.total
        for miss, count in entry.misses.items():
            for pair in pairs(
                expected, None if miss.startswith("error: ") else loads(miss.encode()), False, key, names
            ):
                counts[pair] += count
    mistakes = [(pair, count) for pair, count in counts.most_common() if pair.answer != pair.label]
    columns = list(dict.fromkeys([*(name for _, name in totals), *sorted(pair.answer for pair, _ in mistakes)]))
    readable = len(report.fields) == 1 and len(totals) <= _MAX_ROWS and 1 < len(columns) <= _MAX_COLUMNS
    return Confusions(counts, totals, columns if readable else [], mistakes)
