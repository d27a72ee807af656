"""The way from a figure to its cases. Both name the same group, in words that the address and the list show."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup

from rehear.archive.records import Row
from rehear.jsonio import digest, dumps
from rehear.reports.answers import class_of
from rehear.reports.contract import codes_of
from rehear.reports.found import found_items
from rehear.reports.html.cases import answer_alone
from rehear.reports.html.confusion import pairs
from rehear.reports.html.text import answer, label, shown
from rehear.reports.report import Report
from rehear.reports.slices import slice_names
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import field_of

_MAX_NAME = 160
_LONG_NAME = 20
"""Beyond this it may break at its joints, so as not to break within a word."""
_MAX_REMEMBERED = 10_000

GROUPS = {
    "labelled": "{}: labelled {}",
    "answered": "{}: answered {}",
    "pair": "{}: labelled {}, answered {}",
    "wrong": "{}: wrong",
    "answer": "answered {}",
    "slice": "{} is {}",
    "code": "failure {}",
    "confidence": "confidence {:g} to {:g}",
}


def group(kind: str, *values: Any) -> str:
    name = GROUPS[kind].format(*values)
    return shown(name, _MAX_NAME) + (f" {digest(name)[:6]}" if len(name) > _MAX_NAME else "")


class Links:
    def __init__(self, *, has_cases: bool) -> None:
        self._has_cases = has_cases
        self.groups: set[str] = set()
        """Those to which a link was made."""

    def __call__(self, figure: object, of: str = "", **state: str) -> Markup:
        """`state` is that of the list's controls: `kind`, `q` for a search, or `at` for a threshold."""
        text = f"{figure:,}" if type(figure) is int else figure
        if type(text) is str and len(text) > _LONG_NAME:
            text = Markup("<wbr>").join(re.split("(?<=[_/])", text))
        if not self._has_cases or figure in (0, "-", ""):
            return Markup("{}").format(text)
        self.groups.add(of)
        query = urlencode({name: value for name, value in {"of": of, **state}.items() if value})
        return Markup('<a href="#cases?{}">{}</a>').format(query, text)


class Membership:
    """Which of the linked groups a row is in. It counts a row where the report's figures do."""

    def __init__(self, report: Report, key: AnswerKey | None, linked: set[str]) -> None:
        self._report, self._key, self._linked = report, key, linked
        self._unstable = {case.id for case in report.repeats.unstable_cases} if report.repeats else set()
        self._by_answer: dict[bytes, list[str]] = {}
        self._tags: dict[str, dict[Any, Any]] = {}
        bins = report.reliability.bins if report.reliability else []
        self._bins = [(each.low, group("confidence", each.low, each.high)) for each in reversed(bins)]

    def of(self, row: Row) -> list[str]:
        if (alike := dumps((row.expected, row.actual, row.wrong, row.correct))) not in self._by_answer:
            if len(self._by_answer) > _MAX_REMEMBERED:
                self._by_answer.clear()
            self._by_answer[alike] = self._linked_among(self._of_answer(row))
        return self._by_answer[alike] + self._linked_among(self._of_case(row))

    def _linked_among(self, groups: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(groups) if name in self._linked]

    def _of_case(self, row: Row) -> Iterator[str]:
        flags = {
            "contested": row.contested,
            "adversarial": row.adversarial,
            "fresh": not (row.seen or row.learnt),
            "changed between repeats": row.id in self._unstable,
        }
        yield from (name for name, is_set in flags.items() if is_set)
        for key, value in row.metadata.items():
            yield from (group("slice", key, name) for name in slice_names(value) if key in self._report.slices)
        if row.error is not None or self._report.contract:
            yield from (group("code", code) for code in codes_of(row))
        if row.confidence is not None and 0 <= row.confidence <= 1 and self._bins:
            yield next(name for low, name in self._bins if low <= row.confidence)
        if not self._report.labelled and row.error is None:
            yield group("answer", answer(answer_alone(row, self._key)))

    def _of_answer(self, row: Row) -> Iterator[str]:
        if self._report.contract:
            return
        for pair in pairs(row.expected, row.actual, row.correct, self._key):
            yield group("pair", pair.field, pair.label, pair.answer)
        for path in row.expected:
            field = field_of(path)
            if row.actual is None or path in row.wrong:
                yield group("wrong", field)
            for side, value in self._labels(row, path):
                yield group(side, field, label(value))

    def _labels(self, row: Row, path: str) -> Iterator[tuple[str, Any]]:
        field = self._report.fields[field_of(path)]
        if field.kind == "classes" or self._key is None:
            yield "labelled", (wanted := class_of(row, path, self._key))
            if row.actual and path in row.actual:
                yield "answered", row.actual[path] if path in row.wrong else wanted
            return
        if path not in self._tags:  # A tag has one name in the report, however a case spells it.
            self._tags[path] = self._key.matcher(path).members([each.label for each in field.labels])
        for item in found_items(row, path, self._key):
            name = self._tags[path].get(item.form, item.name)
            yield from ((side, name) for side, has in (("labelled", item.labelled), ("answered", item.given)) if has)
