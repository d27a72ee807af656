"""The parts of a report that are about which answers were given: confusion, fields, labels and failures."""

from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from rehear.archive.records import FIRST_FORMAT, Row, RunInfo
from rehear.jsonio import canonical, dumps, loads
from rehear.policy import Promise, label_key
from rehear.reports.contract import codes_of, issues_of
from rehear.reports.found import FoundItems, kind_of, label_figures
from rehear.reports.mismatches import mismatches
from rehear.reports.numbers import rate, rounded
from rehear.reports.report import Confusion, Failure, FieldFigures, Majority
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import EXACT, field_of
from rehear.scoring.stored import answer_key_of
from rehear.stats.grid import RISK
from rehear.stats.intervals import RateSums

MAX_LISTED = 10_000
"""The most failures, confusion entries or labels that a report lists, so that its size is bounded."""


def answer_of(row: Row) -> dict[str, Any] | None:
    """What counts as a case's answer. Generated lists differ every time, so theirs is the checks that they fail."""
    return {"codes": codes_of(row)} if row.metrics else row.actual


def answer_text(row: Row) -> str:
    return dumps(answer_of(row)).decode() if row.error is None else f"error: {row.error}"


def class_of(row: Row, path: str, key: AnswerKey | None) -> Any:
    """A class has one name, however it is labelled."""
    if key is None or (matcher := key.matcher(path)) == EXACT:
        return row.expected[path]
    return row.actual[path] if row.actual and path not in row.wrong else matcher.accepted(row.expected[path])[0]


@dataclass(slots=True)
class _Label:
    cases: int = 0
    completed: int = 0
    review: int = 0
    predicted: int = 0
    correct: int = 0


@dataclass(slots=True)
class _Through:
    """The family of each answer that gave one label, however spelt, and went through."""

    right: "array[int]" = field(default_factory=lambda: array("i"))
    wrong: "array[int]" = field(default_factory=lambda: array("i"))

    def is_under(self, target: float) -> bool:
        """By the 95% interval and, since that misleads for a few answers, by an exact test at its level too."""
        right, wrong = len(self.right), len(self.wrong)
        if right >= target * (right + wrong):
            return False
        family = np.unique(self.right + self.wrong, return_inverse=True)[1]
        totals = np.bincount(family)
        sums = RateSums.of_families(np.bincount(family[:right], minlength=len(totals)), totals)
        if (sums.interval() or (0, 1))[1] >= target:
            return False
        from rehear.stats.boundary import binomial_p_value  # scipy is slow to load.

        effect = sums.design_effect()
        return bool(binomial_p_value(np.array(wrong / effect), np.array(right / effect), 1 - target) <= RISK / 2)


class _Field:
    def __init__(self, key: AnswerKey | None) -> None:
        self._key = key
        self.path = ""
        """One of those that it pools."""
        self.found = FoundItems(key) if key else None
        self.items = self.correct = self.absent = 0
        self.labels: defaultdict[bytes, _Label] | None = defaultdict(_Label)
        self.through: defaultdict[str, _Through] = defaultdict(_Through)

    def add(self, row: Row, path: str, families: "array[int]") -> None:
        actual, count, wanted = row.actual, len(families), class_of(row, path, self._key)
        correct = actual is not None and path not in row.wrong
        self.path = min(self.path or path, path)
        if self.found:
            self.found.add(row, path, families)
        self.items += count
        self.correct += count * correct
        self.absent += count * (actual is not None and path not in actual)
        if self.labels is None:
            return
        label = self.labels[canonical(wanted)]
        label.cases += count
        label.correct += count * correct
        if actual is not None:
            label.completed += count
            label.review += count * (not row.ready)
            if path in actual:
                (label if correct else self.labels[canonical(actual[path])]).predicted += count
                if row.ready:
                    through = self.through[label_key(wanted if correct else actual[path])]
                    (through.right if correct else through.wrong).extend(families)
        if len(self.labels) > MAX_LISTED:  # These are free text or numbers, not labels.
            self.labels = None

    def figures(self, info: RunInfo) -> FieldFigures:
        figures = self._as_classes(info)
        if not (self._key and self.found) or info.format == FIRST_FORMAT:  # Format 1 took every value for a class.
            return figures
        return self.found.fill(figures, kind_of(self.path, figures, self._key, info))

    def _as_classes(self, info: RunInfo) -> FieldFigures:
        counted = sorted((self.labels or {}).items())
        labels = [
            label_figures(loads(name), label.correct, label.predicted, label.cases, rate(label.review, label.completed))
            for name, label in counted
        ]
        targets, left = _targets(info, self.path), dict(self.through)
        for figures in sorted(labels, key=lambda each: -each.cases):  # Of several spellings, that of the cases.
            if through := left.pop(key := label_key(figures.label), None):
                figures.ready = len(through.right) + len(through.wrong)
                figures.ready_accuracy = rate(len(through.right), figures.ready)
                figures.under_target = through.is_under(targets.get(key, targets[None]))
        scores = [2 * label.correct / (label.predicted + label.cases) for _, label in counted if label.cases]
        return FieldFigures(
            items=self.items,
            correct=self.correct,
            accuracy=rate(self.correct, self.items),
            absent=self.absent,
            macro_f1=rounded(sum(scores) / len(scores)) if scores else None,
            labels=labels,
        )


def _targets(info: RunInfo, path: str) -> dict[str | None, float]:
    """By label, and under None that of any other. A held-out run has those of its policy."""
    targets: dict[str | None, float] = {None: info.target_accuracy}
    if path == info.goal.label_path:
        targets |= {label_key(label): target for label, target in info.goal.labels.items()}
    for promise in info.policy.promises:
        if promise.label is None or promise.path == path:
            targets[promise.label and label_key(promise.label)] = promise.target
    return targets


class Answers:
    """Rows that gave the same answer to the same answer key are counted first, and analysed once."""

    def __init__(self, info: RunInfo, *, labelled: bool = True) -> None:
        self._info, self._labelled, self._key = info, labelled, answer_key_of(info.scorer)
        self.errors: Counter[str] = Counter()
        self.incorrect = self.unlisted_confusions = 0
        self._alike: dict[tuple[Any, ...], list[Any]] = {}
        self._failures: list[Failure] = []
        self._confusion: dict[str, Confusion] = {}
        self._answer_keys: Counter[bytes] = Counter()
        self._fields: defaultdict[str, _Field] = defaultdict(lambda: _Field(self._key))

    def add(self, row: Row, family: int) -> None:
        if self._labelled:
            key = (dumps((row.expected, row.actual, row.wrong)), row.error, row.ready)
            if key not in self._alike:
                self._alike[key] = [replace(row, result=None), array("i")]
            self._alike[key][1].append(family)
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
                    mismatches(row, self._key),
                )
            )
            if len(self._failures) > 2 * MAX_LISTED:
                self._keep_worst_failures()
            if row.code:
                self.errors[row.code] += 1

    def _analyse(self) -> None:
        for row, families in self._alike.values():
            count = len(families)
            for path in row.expected:
                self._fields[field_of(path)].add(row, path, families)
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
        return {path: each.figures(self._info) for path, each in sorted(self._fields.items())}

    def contradict(self, promise: Promise) -> bool:
        """Whether the answers that give the promise's label are shown to be under its target."""
        self._analyse()
        found = self._fields.get(promise.path)
        return found is not None and found.through[label_key(promise.label)].is_under(promise.target)

    def majority(self, cases: int) -> Majority:
        if not self._labelled:
            return Majority({}, None)
        self._analyse()
        commonest = min(self._answer_keys, key=lambda key: (-self._answer_keys[key], key))
        return Majority(loads(commonest), rate(self._answer_keys[commonest], cases))
