"""Checking a case file without calling anything, and advising on what is allowed but weakens its evidence."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import msgspec

from rehear.cases.case import Case, CaseSplit, Split
from rehear.cases.completing import label_key
from rehear.cases.selection import SelectedCases
from rehear.cases.source import CaseSource
from rehear.credentials import Redactor, environment
from rehear.jsonio import Record, canonical, preview
from rehear.phrasing import plural, some
from rehear.policy import DEFAULT_TARGET_ACCURACY, check_target
from rehear.recipes.loading import RecipeSource, load_subject
from rehear.recipes.matching import Match, read_match
from rehear.scoring.near_misses import joins

RARE = 5
"""A label with fewer cases than this in a split is rare."""

_MAX_LABELS = 1000
"""A path with more values than this holds free text or measurements, not classes."""
_EXAMPLES = 3
_RISK = 0.05


class Advice(Record):
    code: Literal["duplicate-inputs", "conflicting-labels", "similar-labels", "rare-labels", "too-few-cases"]
    message: str
    items: list[str] = []
    """Every case id or label that it concerns."""


class Validation(Record):
    recipe: str
    development: int
    held_out: int
    advice: list[Advice] = []
    """What is allowed, but weakens the evidence."""
    unused_columns: list[str] = []
    train: int = 0


def validate(
    recipe: RecipeSource,
    cases: CaseSource,
    *,
    target_accuracy: float = DEFAULT_TARGET_ACCURACY,
    match: Match | None = None,
) -> Validation:
    """Count the cases of each split and advise on them, or raise `InvalidCases` with every problem that they have."""
    check_target(target_accuracy)
    subject, adviser = load_subject(recipe), Adviser()
    loaded = subject.recipe
    with SelectedCases(
        cases, loaded, "development", Redactor(environment()), subject.signature, read_match(match)
    ) as selection:
        selection.require_labelled(match)
        for case, content in zip(selection.every_case(), selection.contents.hashes, strict=True):
            adviser.add(msgspec.structs.replace(case, family=selection.families.get(case.id, case.family)), content)
        advice = adviser.advice(None if loaded.min_confidence is None else target_accuracy)
        counts = selection.counts
        return Validation(
            loaded.name,
            counts["development"],
            counts["held-out"],
            advice,
            selection.reading.unused_columns,
            counts["train"],
        )


_Seen = tuple[str, tuple[tuple[str, int], ...]]
"""A case's id, and the hash of its label at each path."""


class Adviser:
    def __init__(self) -> None:
        self._first: dict[int, _Seen] = {}
        self._twins: dict[int, list[_Seen]] = {}
        self._answers: dict[tuple[tuple[str, int], ...], tuple[tuple[str, int], ...]] = {}
        self._labels: dict[str, dict[str | int | None, Counter[CaseSplit]]] = defaultdict(dict)
        self._families: dict[CaseSplit, set[str]] = defaultdict(set)
        self._loners: Counter[CaseSplit] = Counter()

    def add(self, case: Case, content: int) -> None:
        answer = tuple((path, hash(canonical(value))) for path, value in case.expected.items())
        seen = (case.id, self._answers.setdefault(answer, answer))
        if (first := self._first.setdefault(content, seen)) is not seen:
            self._twins.setdefault(content, [first]).append(seen)
        for path, value in case.expected.items():
            if isinstance(value, str | bool | None) and len(labels := self._labels[path]) <= _MAX_LABELS:
                if value not in labels:
                    labels[value] = Counter()
                labels[value][case.split] += 1
        if case.family is None:
            self._loners[case.split] += 1
        else:
            self._families[case.split].add(case.family)

    def advice(self, target: float | None) -> list[Advice]:
        """`target` is the accuracy to be certified, if the recipe has a threshold."""
        units = {split: self._loners[split] + len(self._families[split]) for split in get_args(Split)}
        splits = [split for split, count in units.items() if count]
        return [*self._about_twins(), *self._about_labels(splits), *(_too_few(units, target) if target else ())]

    def _about_twins(self) -> Iterator[Advice]:
        conflicting, agreeing = [], []
        for twins in self._twins.values():
            ids, answers = zip(*twins, strict=True)
            labels = {label for answer in answers for label in answer}
            if len(labels) > len({path for path, _ in labels}):
                conflicting.append(ids)
            else:
                agreeing.append(ids)
        if conflicting:
            yield _about_groups("conflicting-labels", conflicting, "with different labels. Only one can be right")
        if agreeing:
            ending = "with one label. Each set is one family, and so one piece of evidence"
            yield _about_groups("duplicate-inputs", agreeing, ending)

    def _about_labels(self, splits: Sequence[Split]) -> Iterator[Advice]:
        for path, labels in self._labels.items():
            if len(labels) > _MAX_LABELS:
                continue
            spellings = defaultdict(list)
            for label in labels:
                if isinstance(label, str):
                    spellings[label_key(label)].append(label)
            if alike := [group for group in spellings.values() if len(group) > 1]:
                examples = _examples(alike)
                message = f"{path} has labels that look like one label spelt in several ways: {examples}."
                yield Advice("similar-labels", message, [label for group in alike for label in group])
            if joined := [label for label in labels if isinstance(label, str) and joins(label, labels)]:
                message = (
                    f"{path} has labels that join others, yet each counts as one class of its own: "
                    f"{some(list(map(repr, joined)), _EXAMPLES)}. Keep one label, or write a JSON list for a tagger."
                )
                yield Advice("similar-labels", message, joined)
            fewest = {preview(label): min(counts[split] for split in splits) for label, counts in labels.items()}
            if rare := sorted((label for label in fewest if fewest[label] < RARE), key=lambda x: (fewest[x], x)):
                message = (
                    f"{path} has {plural(len(rare), 'label')} with fewer than {RARE} cases in a split, too few to "
                    f"measure: {some([f'{label} ({fewest[label]})' for label in rare], _EXAMPLES)}."
                )
                yield Advice("rare-labels", message, rare)


def _about_groups(
    code: Literal["duplicate-inputs", "conflicting-labels"], groups: Sequence[Sequence[str]], ending: str
) -> Advice:
    examples = _examples(groups)
    verb = "is" if len(groups) == 1 else "are"
    message = f"{plural(len(groups), 'input')} {verb} repeated, letter case and spacing aside, {ending}: {examples}."
    return Advice(code, message, [case_id for ids in groups for case_id in ids])


def _examples(groups: Sequence[Sequence[str]]) -> str:
    return some([" and ".join(map(repr, group[:_EXAMPLES])) for group in groups], _EXAMPLES, "; ")


def _too_few(units: dict[Split, int], target: float) -> Iterator[Advice]:
    # The fewest successes in a row that an exact one-sided binomial test accepts.
    least = math.ceil(math.log(_RISK) / math.log(target))
    for split, count in units.items():
        if 0 < count < least:
            yield Advice(
                "too-few-cases",
                f"The {split} split has {plural(count, 'independent case')}. Showing {target * 100:g}% accuracy takes "
                f"at least {least:,} ready cases without a mistake, and several times as many with a few.",
            )
