"""A report's confusion entries, arranged as a matrix and as a list of the commonest mistakes."""

from collections import Counter
from typing import NamedTuple

from rehear.jsonio import loads
from rehear.reports.html.text import answer
from rehear.reports.report import Report

_MAX_ROWS, _MAX_COLUMNS = 16, 20
_FAILED = "(failed)"


class Confusions(NamedTuple):
    counts: Counter[tuple[str, str]]
    """By label and answer."""
    totals: Counter[str]
    columns: list[str]
    """Empty if a matrix would be too large to read."""
    mistakes: list[tuple[str, str, int]]


def confusions(report: Report) -> Confusions:
    counts: Counter[tuple[str, str]] = Counter()
    totals: Counter[str] = Counter()
    mistakes: Counter[tuple[str, str]] = Counter()
    for key, entry in report.confusion.items():
        expected = answer(loads(key.encode()))
        totals[expected] += entry.total
        counts[expected, expected] += entry.correct
        for miss, count in entry.misses.items():
            mistakes[expected, _FAILED if miss.startswith("error: ") else answer(loads(miss.encode()))] += count
    columns = list(dict.fromkeys([*totals, *sorted(given for _, given in mistakes)]))
    readable = len(totals) <= _MAX_ROWS and 1 < len(columns) <= _MAX_COLUMNS
    commonest = [(*pair, count) for pair, count in mistakes.most_common()]
    return Confusions(counts + mistakes, totals, columns if readable else [], commonest)
