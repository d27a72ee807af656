"""What, other than the model's mistakes, lowers a run's figures or keeps it from a certificate."""

import dataclasses
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from rehear import stats
from rehear.archive.records import Row
from rehear.jsonio import dumps, loads, preview, same
from rehear.recipes.gating import is_confidence
from rehear.reports.answers import MAX_LISTED
from rehear.reports.columns import CaseArrays
from rehear.reports.found import is_seldom_found
from rehear.reports.report import Cause, CauseCode, CauseExample, Certification, FieldFigures
from rehear.reports.thresholds import Search
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import EXACT, Matcher, field_of
from rehear.scoring.near_misses import mending_rule, near_miss_under
from rehear.stats.grid import RISK, Outcome

_NO_FAMILY = frozenset(
    spelling
    for word in ("", "NaN", "<NA>", "NA", "N/A", "#N/A", "NaT", "None", "null")
    for spelling in (word, word.lower(), word.upper())
)
_LARGE_FAMILY = 10
"""It has at least this many cases, and one in this many of all."""
_CONFIDENCE = re.compile(r"conf|score|prob|certain|likel|similar", re.IGNORECASE)
_ANSWER_LENGTH = 160

_Key = tuple[CauseCode, str | None]


class Causes:
    """A right answer with a confidence costs a few comparisons. Wrong answers that are alike are looked at once."""

    def __init__(self, key: AnswerKey | None, *, of_black_box: bool) -> None:
        self._matcher = key.matcher if key else lambda path: EXACT
        self._of_black_box = of_black_box
        self._counts: defaultdict[_Key, int] = defaultdict(int)
        self._examples: dict[_Key, tuple[Row, str]] = {}
        self._seen: dict[bytes, tuple[dict[_Key, str], CauseCode | None]] = {}
        self._excused: defaultdict[CauseCode, array[int]] = defaultdict(lambda: array("i"))
        """The positions of the wrong cases that might be right but for a cause."""

    def add(self, position: int, row: Row) -> None:
        if row.family in _NO_FAMILY:
            self._count(("missing-family", None), row)
        if row.error is not None:
            self._count(("failed", None), row)
            return
        if row.confidence is None and self._of_black_box:
            self._count(("no-confidence", None), row)
        if row.correct:
            return
        if (answer := dumps((row.expected, row.actual, row.wrong))) not in self._seen:
            if len(self._seen) > MAX_LISTED:
                self._seen.clear()
            self._seen[answer] = _differences(row, self._matcher)
        differences, excuse = self._seen[answer]
        for key, path in differences.items():
            if key in self._counts or len(self._counts) < MAX_LISTED:
                self._count(key, row, path)
        if row.unjudged:
            self._count((excuse := "unjudged", None), row, row.unjudged[0])
        if row.swallowed:
            self._count((excuse := "swallowed", None), row)
        if excuse and not row.issues:
            self._excused[excuse].append(position)

    def _count(self, key: _Key, row: Row, path: str = "") -> None:
        self._counts[key] += 1
        if key not in self._examples or row.id < self._examples[key][0].id:  # In whatever order the cases finished.
            self._examples[key] = row, path

    def figures(self, columns: CaseArrays, fields: dict[str, FieldFigures], search: Search) -> list[Cause]:
        never_there = {path for path, field in fields.items() if field.is_never_there}
        counts = dict(self._counts)
        for path in [path for code, path in counts if code == "joined"]:  # There, a list of one is no wrapping.
            counts["joined", path] += counts.pop(("wrapping", path), 0)
        causes = [
            self._cause(code, path, cases)
            for (code, path), cases in counts.items()
            if (code != "missing-path" or path in never_there) and (code != "missing-family" or cases > 1)
        ]
        causes += [
            Cause(code="seldom-found", cases=field.items - field.correct, path=path)
            for path, field in fields.items()
            if is_seldom_found(field)
        ]
        causes += _large_family(columns)
        causes += [Cause(code="learnt", cases=learnt)] if (learnt := int(columns.learnt.sum())) else []
        if search.table and not any(point.ready_cases for point in search.table):
            held = max(point.review_cases for point in search.table) - self._counts.get(("no-confidence", None), 0)
            causes += [Cause(code="never-ready", cases=held)] if held > 0 else []
        return sorted(causes, key=lambda cause: (-cause.cases, cause.code, cause.path or ""))

    def _cause(self, code: CauseCode, field: str | None, cases: int) -> Cause:
        row, path = self._examples[code, field]
        cause = Cause(code=code, cases=cases, path=field, example=_example(code, row, path))
        if row.actual and path in row.actual:
            cause.rule = mending_rule(self._matcher(path), code, row.expected[path], row.actual[path])
        return cause

    def explain(self, columns: CaseArrays, causes: list[Cause], search: Search) -> Certification | None:
        """The statistics know only of right and wrong. Their reason stands if it would with each cause mended."""
        stated = search.certification
        if stated is None or stated.status == "certified" or not stated.is_about_one_target:
            return stated
        outcomes, target = columns.threshold_outcomes(), stated.target_accuracy
        widest = max(search.table, key=lambda point: point.ready_cases)
        # Not even a flawless record of so few would be certified.
        evidence = min(widest.ready_cases, columns.without_learnt(outcomes).sample.families)
        is_sparse = evidence < math.log(RISK) / math.log(target)

        def because(code: Literal["too-few-cases", CauseCode]) -> Certification:
            return replace(stated, status=code, more_cases=None)

        def commonest(*codes: CauseCode) -> Cause | None:
            return next((cause for cause in causes if cause.code in codes), None)

        def would_help(mended: stats.ThresholdOutcomes) -> bool:
            reason = stats.certify_outcomes(
                columns.without_learnt(mended), target=target, risk=RISK / stated.among
            ).reason
            return reason not in (stated.status, "not-accurate-enough")

        held_back = commonest("failed", "no-confidence", "never-ready", "learnt")
        if held_back and (not widest.ready_cases or (is_sparse and 2 * held_back.cases > outcomes.sample.cases)):
            return because(held_back.code)
        if excuse := commonest(*self._excused):
            codes = [code for code in self._excused if code != "missing-path" or commonest(code)]
            outcomes = _as_right(outcomes, np.concatenate([self._excused[code] for code in codes]))
            if would_help(outcomes):
                return because(excuse.code)
        if (sample := outcomes.sample).families < sample.cases:
            unrelated = dataclasses.replace(outcomes, sample=stats.Sample(np.arange(sample.cases), sample.keys))
            if would_help(unrelated):
                if family := commonest("missing-family", "large-family"):
                    return because(family.code)
                return stated if stated.status == "too-few-cases" else because("too-few-cases")
            outcomes = unrelated if commonest("missing-family") else outcomes
        if stated.status == "not-accurate-enough" and is_sparse and _may_reach(outcomes, target):
            return because("too-few-cases")
        return stated


def _differences(row: Row, matcher: Callable[[str], Matcher]) -> tuple[dict[_Key, str], CauseCode | None]:
    """Each cause of a wrong answer with a path that shows it, and the one to blame if no mistake is left."""
    actual = row.actual or {}
    codes: dict[str, CauseCode | None] = {
        path: near_miss_under(matcher(path), row.expected[path], actual[path]) if path in actual else "missing-path"
        for path in row.wrong
        if path in row.expected  # A scorer of the user's own may name others.
    }
    found: dict[_Key, str] = {(code, field_of(path)): path for path, code in codes.items() if code}
    if not found or None in codes.values():
        return found, None
    return found, "missing-path" if "missing-path" in codes.values() else next(iter(found))[0]


def _as_right(outcomes: stats.ThresholdOutcomes, positions: Any) -> stats.ThresholdOutcomes:
    mended = outcomes.outcome.copy()
    mended[(mended == Outcome.READY_WRONG) & np.isin(outcomes.case, positions)] = Outcome.READY_CORRECT
    return dataclasses.replace(outcomes, outcome=mended)


def _may_reach(outcomes: stats.ThresholdOutcomes, target: float) -> bool:
    """Whether the target lies within the interval of the threshold that lets most through."""
    interval = max(stats.threshold_curve(outcomes), key=lambda point: point.ready).interval
    return interval is None or interval[1] >= target


def _large_family(columns: CaseArrays) -> list[Cause]:
    """One that outweighs all the others together, as intervals weigh them."""
    sizes = np.bincount(columns.family).astype(np.float64)
    size = int(sizes.max(initial=0))
    if size < _LARGE_FAMILY or size * _LARGE_FAMILY < sizes.sum() or 2 * size**2 <= (sizes**2).sum():
        return []
    name = columns.families.name(int(sizes.argmax()))
    return [] if name in _NO_FAMILY else [Cause(code="large-family", cases=size, example=CauseExample(found=name))]


def _example(code: CauseCode, row: Row, path: str) -> CauseExample:
    if code in ("failed", "swallowed"):
        return CauseExample(row.id, found=row.error if code == "failed" else row.swallowed[0])
    if code == "missing-family":
        return CauseExample(row.id, found=row.family)
    if code not in ("no-confidence", "missing-path"):
        return CauseExample(row.id, preview(row.expected[path]), preview((row.actual or {})[path]))
    result = loads(dumps(row.result))
    if code == "missing-path":
        found = next((at for at, value in _leaves(result) if same(value, row.expected[path])), None)
        return CauseExample(row.id, preview(row.expected[path]), preview(result, _ANSWER_LENGTH), found)
    named = [at for at, value in _leaves(result) if is_confidence(value) and _CONFIDENCE.search(at)]
    beside = tuple(path.rpartition(".")[0] + "." for path in row.expected)
    found = min(named, key=lambda at: (not at.startswith(beside), at.count("."), "conf" not in at), default=None)
    return CauseExample(row.id, answer=preview(result, _ANSWER_LENGTH), found=found)


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(part, f"{path}.{key}" if path else str(key))
    else:
        yield path, value
