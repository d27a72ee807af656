"""Figures for fields in which things are found, such as tags and extracted values, and which fields those are."""

from array import array
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from rehear import stats
from rehear.archive.records import Row, RunInfo
from rehear.jsonio import canonical, loads
from rehear.reports.columns import Numbering
from rehear.reports.figures import figures_of
from rehear.reports.numbers import rate, rounded, rounded_interval
from rehear.reports.report import FieldFigures, Found, LabelFigures
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import EXACT

Kind = Literal["classes", "set", "extracted"]

_MAX_TAGS = 10_000
_FEW_VALUES = 10
"""So few that they may all be classes, even if none occurs twice."""


def is_seldom_found(field: FieldFigures) -> bool:
    """Most of what is there is missed, while most answers are right for being empty."""
    found = field.found
    return bool(found and 2 * found.correct < found.labelled and 2 * found.both_empty > field.items)


def finds_nothing(fields: Mapping[str, FieldFigures]) -> bool:
    idle = all(field.found and not field.found.correct for field in fields.values())
    return idle and any(map(is_seldom_found, fields.values()))


def kind_of(path: str, classes: FieldFigures, key: AnswerKey, info: RunInfo) -> Kind:
    """The rule and the declared type decide. The labels are looked at only where both leave it open."""
    matcher = key.matcher(path)
    if matcher.is_set:
        return "set"
    shape = (AnswerKey(info.signature.result) if info.signature else key).shape_at(path)
    if shape.is_closed and not matcher.outside:
        return "classes"
    labels = [row for row in classes.labels if row.cases and not _is_empty(row.label)]
    if matcher != EXACT or not classes.labels or any(isinstance(row.label, dict) for row in labels):
        return "extracted"
    offered = set(_texts(info.shared_inputs))
    is_offered = bool(labels) and all(isinstance(row.label, str) and row.label in offered for row in labels)
    if is_offered or path.rpartition(".")[2].startswith("suggested"):
        return "classes"
    if not shape.is_payload and (shape.holds(None) or shape.holds(0.5)):
        return "extracted"
    cases, once = sum(row.cases for row in labels), sum(row.cases == 1 for row in labels)
    return "extracted" if 2 * cases < classes.items or (once > _FEW_VALUES and 2 * once > cases) else "classes"


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, str):
        yield value
    for part in value if isinstance(value, list) else ():
        yield from _texts(part)


def _is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


class _Item(NamedTuple):
    form: str | bytes | None
    """What tells a tag or a key from others. None for a field's one value."""
    name: Any
    found: bool
    given: bool
    labelled: bool


def found_items(row: Row, path: str, key: AnswerKey) -> Iterator[_Item]:
    matcher, answer = key.matcher(path), (row.actual or {}).get(path)
    label = key.shape_at(path).strip(row.expected[path])
    is_right = row.actual is not None and path not in row.wrong
    if matcher.is_set:
        wanted = matcher.members(label)
        given = wanted if is_right else matcher.members(answer)
        for form, name in (given | wanted).items():
            yield _Item(form, name, form in given and form in wanted, form in given, form in wanted)
    elif not (matcher.is_any or matcher.outside) and all(isinstance(x, dict | None) for x in (label, answer)):
        for name in (label or {}) | (answer or {}):
            one, other = (label or {}).get(name), (answer or {}).get(name)
            if not (_is_empty(one) and _is_empty(other)):
                yield _Item(name, name, matcher.equal(one, other), not _is_empty(other), not _is_empty(one))
    else:
        is_given = not _is_empty(answer)
        is_labelled = is_given if is_right else not any(map(_is_empty, matcher.accepted(label)))
        if is_given or is_labelled:
            yield _Item(None, None, is_right, is_given, is_labelled)


class FoundItems:
    """One field's tags or values, at a few bytes for each."""

    def __init__(self, key: AnswerKey) -> None:
        self._key = key
        self._both_empty = self._unlabelled = 0
        self._tags = Numbering({None: 0})
        self._names: dict[int, tuple[bool, bytes]] = {}
        self._completed, self._review = Counter[int](), Counter[int]()
        self._families = array("i")
        self._entries = array("i")
        """Five numbers for each item of each distinct row: how many families share it, its tag and its counts."""

    def add(self, row: Row, path: str, families: "array[int]") -> None:
        """`families` has the family of each case that is like this row."""
        items, count = list(found_items(row, path, self._key)), len(families)
        self._both_empty += count * (not items and row.actual is not None and path not in row.wrong)
        self._unlabelled += count * (not any(item.labelled for item in items))
        for item in items:
            tag = self._tags[item.form] if len(self._tags) <= _MAX_TAGS else 0
            self._families += families
            self._entries.extend((count, tag, item.found, item.given, item.labelled))
            if tag:  # A label's spelling goes before an answer's, in whatever order the cases finished.
                name = (not item.labelled, canonical(item.name))
                self._names[tag] = min(self._names.get(tag, name), name)
                self._completed[tag] += count * (item.labelled and row.actual is not None)
                self._review[tag] += count * (item.labelled and row.status == "review")

    @cached_property
    def counts(self) -> "stats.ItemCounts":
        times, *columns = np.asarray(self._entries).reshape(-1, 5).T
        return stats.ItemCounts.of(np.asarray(self._families), *(np.repeat(column, times) for column in columns))

    def fill(self, classes: FieldFigures, kind: Kind) -> FieldFigures:
        """A field's figures, given those that it would have if its values were classes."""
        if kind == "classes" and 2 * self._unlabelled <= classes.items:
            return classes
        counts = self.counts
        correct, given, labelled = (int(column.sum()) for column in (counts.found, counts.given, counts.labelled))
        field = replace(classes, kind=kind, found=Found(correct, given, labelled, self._both_empty), intervals95={})
        if kind != "classes":
            field.labels, field.macro_f1 = self._rows() if counts.tag.all() else [], None
        for name, figure in figures_of(field).items():
            if (estimate := counts.estimate(*figure)) and (bounds := rounded_interval(estimate[1:])):
                setattr(field, figure.attribute, rounded(estimate.value))
                field.intervals95[name] = bounds
        return field

    def _rows(self) -> list[LabelFigures]:
        counts = self.counts
        found, given, labelled = (
            np.bincount(counts.tag, column).astype(int).tolist()
            for column in (counts.found, counts.given, counts.labelled)
        )
        return [
            label_figures(
                loads(name), found[tag], given[tag], labelled[tag], rate(self._review[tag], self._completed[tag])
            )
            for tag, (_, name) in sorted(self._names.items(), key=lambda item: item[1][1])
        ]


def label_figures(label: Any, correct: int, predicted: int, cases: int, review_rate: float | None) -> LabelFigures:
    precision, recall, f1 = map(rounded, stats.precision_recall_f1(correct, predicted, cases))
    return LabelFigures(
        label=label,
        cases=cases,
        predicted=predicted,
        correct=correct,
        precision=precision,
        recall=recall,
        f1=f1,
        review_rate=review_rate,
    )
