"""The parts of a report that are about which answers were given: confusion, fields, labels and failures."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from rehear import stats
from rehear.archive.records import Row
from rehear.jsonio import canonical, dumps, loads
from rehear.reports.contract import codes_of, issues_of
from rehear.reports.numbers import rate, rounded
from rehear.reports.report import Confusion, Failure, FieldFigures, LabelFigures, Majority

MAX_LISTED = 10_000
"""The most failures, confusion entries or labels that a report lists, so that its size is bounded."""

_LIST_POSITION = re.compile(r"(?<=\.)\d+(?=\.|$)")


def field_of(path: str) -> str:
    """The positions of a list are pooled."""
    return _LIST_POSITION.sub("*", path)


def answer_of(row: Row) -> dict[str, Any] | None:
    """What counts as a case's answer. Generated lists differ every time, so theirs is the checks that they fail."""
    return {"codes": codes_of(row)} if row.metrics else row.actual


def answer_text(row: Row) -> str:
    return dumps(answer_of(row)).decode() if row.error is None else f"error: {row.error}"


@dataclass(slots=True)
class _Label:
    cases: int = 0
    completed: int = 0
    review: int = 0
    predicted: int = 0
    correct: int = 0


class _Field:
    def __init__(self) -> None:
        self.items = self.correct = self.absent = 0
        self.labels: defaultdict[bytes, _Label] | None = defaultdict(_Label)

    def add(self, row: Row, path: str, count: int) -> None:
        actual = row.actual
        correct = actual is not None and path not in row.wrong
        self.items += count
        self.correct += count * correct
        self.absent += count * (actual is not None and path not in actual)
        if self.labels is None:
            return
        label = self.labels[canonical(row.expected[path])]
        label.cases += count
        label.correct += count * correct
        if actual is not None:
            label.completed += count
            label.review += count * (not row.ready)
            if path in actual:
                (label if correct else self.labels[canonical(actual[path])]).predicted += count
        if len(self.labels) > MAX_LISTED:  # These are free text or numbers, not labels.
            self.labels = None

    def figures(self) -> FieldFigures:
        labels, scores = [], []
        for name, label in sorted((self.labels or {}).items()):
            precision, recall, f1 = stats.precision_recall_f1(label.correct, label.predicted, label.cases)
            scores += [f1 or 0.0] if label.cases else []
            labels.append(
                LabelFigures(
                    label=loads(name),
                    cases=label.cases,
                    predicted=label.predicted,
                    correct=label.correct,
                    precision=rounded(precision),
                    recall=rounded(recall),
                    f1=rounded(f1),
                    review_rate=rate(label.review, label.completed),
                )
            )
        return FieldFigures(
            items=self.items,
            correct=self.correct,
            accuracy=rate(self.correct, self.items),
            absent=self.absent,
            macro_f1=rounded(sum(scores) / len(scores)) if scores else None,
            labels=labels,
        )


class Answers:
    """Rows that gave the same answer to the same answer key are counted first, and analysed once."""

    def __init__(self, *, labelled: bool = True) -> None:
        self._labelled = labelled
        self.errors: Counter[str] = Counter()
        self.incorrect = self.unlisted_confusions = 0
        self._alike: dict[tuple[Any, ...], list[Any]] = {}
        self._failures: list[Failure] = []
        self._confusion: dict[str, Confusion] = {}
        self._answer_keys: Counter[bytes] = Counter()
        self._fields: defaultdict[str, _Field] = defaultdict(_Field)

    def add(self, row: Row) -> None:
        if self._labelled:
            key = (dumps((row.expected, row.actual, row.wrong)), row.error, row.ready)
            if key not in self._alike:
                self._alike[key] = [replace(row, result=None), 0]
            self._alike[key][1] += 1
        if len(self._alike) > MAX_LISTED:
            self._analyse()
        if not row.correct:
            self.incorrect += 1
            self._failures.append(
                Failure(
                    row.id,
                    row.expected,
                    answer_of(row),
                    row.error,
                    row.confidence,
                    row.ready,
                    row.contested,
                    row.adversarial,
                    [] if self._labelled else issues_of(row),
                )
            )
            if len(self._failures) > 2 * MAX_LISTED:
                self._keep_worst_failures()
            if row.code:
                self.errors[row.code] += 1

    def _analyse(self) -> None:
        for row, count in self._alike.values():
            for path in row.expected:
                self._fields[field_of(path)].add(row, path, count)
            key = dumps(row.expected).decode()
            if key not in self._confusion and len(self._confusion) >= MAX_LISTED:
                self.unlisted_confusions += count
                continue
            self._answer_keys[canonical(row.expected)] += count
            entry = self._confusion.setdefault(key, Confusion())
            entry.total += count
            if row.correct:
                entry.correct += count
            elif (miss := answer_text(row)) in entry.misses or len(entry.misses) < 1000:
                entry.misses[miss] = entry.misses.get(miss, 0) + count
            else:
                self.unlisted_confusions += count
        self._alike.clear()

    def _keep_worst_failures(self) -> None:
        self._failures.sort(key=lambda failure: (not failure.ready, -(failure.confidence or 0), failure.id))
        del self._failures[MAX_LISTED:]

    def failures(self) -> list[Failure]:
        self._keep_worst_failures()
        for failure in self._failures:
            failure.confidence = rounded(failure.confidence)
        return self._failures

    def confusion(self) -> dict[str, Confusion]:
        self._analyse()
        for entry in self._confusion.values():
            entry.misses = dict(sorted(entry.misses.items(), key=lambda miss: (-miss[1], miss[0])))
        return dict(sorted(self._confusion.items()))

    def fields(self) -> dict[str, FieldFigures]:
        self._analyse()
        return {path: field.figures() for path, field in sorted(self._fields.items())}

    def majority(self, cases: int) -> Majority:
        if not self._labelled:
            return Majority({}, None)
        self._analyse()
        commonest = min(self._answer_keys, key=lambda key: (-self._answer_keys[key], key))
        return Majority(loads(commonest), rate(self._answer_keys[commonest], cases))
