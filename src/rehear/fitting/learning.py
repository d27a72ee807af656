"""From the examples of each question to the regressions and heads that answer it."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from rehear.errors import RehearError
from rehear.fitting.calibrating import NOT_OFFERED, Calibrated, HeldOut, calibrate
from rehear.fitting.examples import NO_OPTION, Example, Lesson, related_groups
from rehear.fitting.ridge import FOLDS, NEVER_HELD_OUT, Rows, Table, fit_ridge, ones_at
from rehear.jsonio import Record
from rehear.models.batching import Batcher
from rehear.models.embedder import Embedder, Vectors
from rehear.models.faults import Fault
from rehear.models.features import Reading, mark_of
from rehear.models.fitted import (
    FIRST_OPTION_COLUMN,
    NO_COLUMN,
    STRAY_COLUMN,
    Head,
    Regression,
    option_keys,
    own_scores,
)
from rehear.running.engine import run_blocking

_STRAY_SHARE = 0.03
"""Of traffic, for calibration."""
_SHARPNESS = 2.0
"""Of the kernel, for an encoder under which unrelated texts have a cosine of 0."""
_MOST_IN_A_FOLD = 4000
_TEXTS_AT_ONCE = 2048
_SAMPLE = 2000


class FittedQuestion(Record):
    question: str
    examples: int
    accuracy: float | None = None
    """On examples that cross-validation held out. It also chose the settings, so this is no evidence."""
    without_examples: list[str] = []
    """The options that were never the right answer."""


class Learnt(NamedTuple):
    regressions: list[Regression]
    heads: dict[str, Head | None]
    contents: set[int]
    questions: list[FittedQuestion]


class Encoding:
    """Each text's vector, worked out once."""

    def __init__(self, embedder: Embedder, progress: Callable[[int, int], None] | None) -> None:
        self._embedder, self._progress = embedder, progress
        self._vectors: dict[str, Vectors] = {}

    def of(self, texts: Sequence[str]) -> Vectors:
        self.prepare(texts)
        return np.array([self._vectors[text] for text in texts])

    def prepare(self, texts: Iterable[str]) -> None:
        # In a fixed order, so that each text has the same batch mates every time.
        if new := sorted({text for text in texts if text not in self._vectors}, key=lambda text: (len(text), text)):
            run_blocking(self._embed(new))

    async def _embed(self, texts: list[str]) -> None:
        batcher = Batcher(self._embedder)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            chunk = texts[start : start + _TEXTS_AT_ONCE]
            await asyncio.wait(submitted := list(map(batcher.submit, chunk)))  # Interrupted, it cancels none of them.
            try:
                embeddings = [each.result() for each in submitted]
            except Fault as fault:
                raise RehearError(str(fault)) from None
            self._vectors.update(zip(chunk, (embedding.vector for embedding in embeddings), strict=True))
            if self._progress and len(texts) > _TEXTS_AT_ONCE:
                self._progress(start + len(chunk), len(texts))


def learn(lessons: Mapping[str, Lesson], encoding: Encoding) -> Learnt:
    learnt = Learnt([], {}, set(), [])
    # Questions about the same texts, such as a message's tags, share all the heavy work.
    alike: dict[tuple[Reading, tuple[tuple[str, ...], ...]], dict[str, Lesson]] = defaultdict(dict)
    for key, lesson in lessons.items():
        if lesson.examples:
            alike[reading := lesson.reading(), tuple(lesson.texts(reading))][key] = lesson
        else:
            learnt.heads[key] = None
            learnt.questions.append(FittedQuestion(lesson.wording, 0))
    for (reading, texts), together in alike.items():
        _learn_together(together, reading, texts, encoding, learnt)
    return learnt


def _learn_together(
    lessons: Mapping[str, Lesson],
    reading: Reading,
    texts: Sequence[tuple[str, ...]],
    encoding: Encoding,
    learnt: Learnt,
) -> None:
    """The table has the examples, then texts that fit no option, and then each option's description as an example."""
    heads: dict[str, _Head] = {}
    width = 0
    for key, lesson in lessons.items():
        heads[key] = _Head(lesson, width, encoding)
        width += len(heads[key].columns)
    contents = list(map(reading.content, texts))
    strays, sharpness = _strays([each[0] for each in texts], encoding)
    ends = len(texts), len(texts) + len(strays)
    marks = [mark for head in heads.values() for mark in head.marks()] + [(row, STRAY_COLUMN) for row in range(*ends)]
    described = [pair for head in heads.values() for pair in head.descriptions()]
    marks += [(row, column) for row, (_, column) in enumerate(described, ends[1])]
    # A made-up row has a real example's lesser texts, or those alone would give it away.
    made_up = enumerate([*strays, *(text for text, _ in described)])
    rows = [*texts, *((text, *texts[number * 7919 % len(texts)][1:]) for number, text in made_up)]
    vectors = encoding.of([text for row in rows for text in row]).reshape(len(rows), len(reading.shares), -1)
    folds = _folds(contents, next(iter(lessons.values())).examples)
    folds += [number % FOLDS for number in range(len(strays))] + [NEVER_HELD_OUT] * len(described)
    targets = ones_at(
        [row for row, _ in marks], [column for _, column in marks], (len(rows), FIRST_OPTION_COLUMN + width)
    )

    def loss(held_out: Rows, scores: Vectors) -> float:
        return sum(head.calibrated(held_out, vectors, scores).loss for head in heads.values())

    fit = fit_ridge(Table(reading, rows, vectors, targets, np.array(folds)), sharpness, loss)
    for key, head in heads.items():
        calibrated = head.calibrated(fit.held_out, vectors, fit.scores)
        learnt.heads[key] = Head(
            len(learnt.regressions),
            head.offset,
            head.columns,
            head.by_description,
            head.escapes,
            calibrated.calibration,
        )
        learnt.questions.append(head.summary(fit.held_out, calibrated))
    learnt.regressions.append(fit.regression)
    learnt.contents.update(contents)


def _strays(texts: Sequence[str], encoding: Encoding) -> tuple[list[str], float]:
    """Stock texts that belong to nobody's labels, and the kernel's sharpness, which their spread gives its scale.

    One that is as near to an example as the examples are to each other may well have a label, and is left out.
    """
    strays = files(__package__).joinpath("strays.txt").read_text("utf-8").splitlines()
    examples, vectors = encoding.of(sorted(set(texts))), encoding.of(strays)
    sample = examples[:: 1 + len(examples) // _SAMPLE]
    among_examples, among_strays = (np.sort(some @ some.T, axis=1)[:, :-1] for some in (sample, vectors))
    too_near = max(np.quantile(among_examples.max(axis=1, initial=0), 0.25), np.quantile(among_strays[:, -1], 0.9))
    nearest = (vectors @ examples.T).max(axis=1)
    kept = [stray for stray, cosine in zip(strays, nearest, strict=True) if cosine < too_near]
    return kept, round(_SHARPNESS / max(1 - float(among_strays.mean()), 0.01), 2)


def _folds(contents: Sequence[int], examples: Sequence[Example]) -> list[int]:
    """Related examples stay together, and each answer is dealt evenly."""
    groups = list(related_groups(contents, [example.family for example in examples]))
    answers = {group: example.answer for group, example in zip(groups, examples, strict=True)}
    count = max(FOLDS, len(groups) // _MOST_IN_A_FOLD)
    dealt = sorted(answers, key=lambda group: (answers[group], mark_of(group)))
    folds = {group: number % count for number, group in enumerate(dealt)}
    return [folds[group] for group in groups]


class _Head:
    """One question's part in a table."""

    def __init__(self, lesson: Lesson, offset: int, encoding: Encoding) -> None:
        self.offset, self.by_description = offset, lesson.by_description()
        known = lesson.known_options(by_description=self.by_description)
        self.columns = {key: column for column, key in enumerate(known, FIRST_OPTION_COLUMN)}
        self.escapes = sorted(set(self._keys(*zip(*lesson.escapes, strict=True)) if lesson.escapes else ()))
        self._lesson, self._encoding = lesson, encoding
        self._offers = lesson.offers()
        self._columns = {
            id(offered): [self.columns.get(key, NO_COLUMN) for key in self._keys(offered.labels, offered.texts)]
            for offered in self._offers
        }
        self._held_out: HeldOut | None = None

    def _keys(self, labels: Sequence[str], texts: Sequence[str]) -> list[str]:
        return option_keys(labels, texts, by_description=self.by_description)

    def _column(self, example: Example) -> int:
        return STRAY_COLUMN if example.answer == NO_OPTION else self._columns[id(example.offered)][example.answer]

    def marks(self) -> Iterable[tuple[int, int]]:
        """The row and the table's column of each right answer."""
        for row, column in enumerate(map(self._column, self._lesson.examples)):
            if column != NO_COLUMN:
                yield row, column + self.offset * (column != STRAY_COLUMN)

    def _steady_options(self) -> dict[int, tuple[str, str]]:
        """By column, the label and description of each option that always has the same, and is no way out."""
        seen: dict[int, dict[str, str]] = defaultdict(dict)
        for offered in self._offers:
            for column, label, text in zip(self._columns[id(offered)], offered.labels, offered.texts, strict=True):
                seen[column][text] = text if self.by_description else label
        passed_over = {NO_COLUMN, *map(self.columns.get, self.escapes)}
        steady = sorted(column for column, texts in seen.items() if len(texts) == 1 and column not in passed_over)
        return {column: (label, text) for column in steady for text, label in seen[column].items()}

    def descriptions(self) -> list[tuple[str, int]]:
        """Each is an example of its option, and for an option that has no other it is the only one."""
        options = self._steady_options() if self._offers[0].kind == "choice" else {}
        return [(text, self.offset + column) for column, (_, text) in options.items()]

    def calibrated(self, rows: Rows, vectors: Vectors, scores: Vectors) -> Calibrated:
        self._held_out = self._held_out or self._gathered(rows, vectors)
        return calibrate(self._held_out, own_scores(scores, self.offset, len(self.columns)))

    def _gathered(self, rows: Rows, vectors: Vectors) -> HeldOut:
        examples = self._lesson.examples
        offers = [examples[row % len(examples)].offered for row in rows]  # A stray is offered some example's options.
        is_stray = rows >= len(examples)
        columns = np.full((len(rows), max(len(offered.labels) for offered in self._offers)), NOT_OFFERED)
        cosines = np.zeros((*columns.shape, vectors.shape[1]), np.float32)
        # Options that never change have their descriptions among the examples, and gain nothing from a second look.
        if options_vary := len(self._offers) > 1:
            self._encoding.prepare(text for offered in offers for text in offered.texts)
        for at, (row, offered) in enumerate(zip(rows, offers, strict=True)):
            columns[at, : len(offered.texts)] = self._columns[id(offered)]
            if options_vary:
                cosines[at, : len(offered.texts)] = self._encoding.of(offered.texts) @ vectors[row].T
        answers = np.array([examples[row].answer if row < len(examples) else NO_OPTION for row in rows], np.intp)
        stray_weight = _STRAY_SHARE * (~is_stray).sum() / max(1, is_stray.sum())
        return HeldOut(columns, cosines, answers, np.where(is_stray, stray_weight, 1))

    def summary(self, rows: Rows, calibrated: Calibrated) -> FittedQuestion:
        examples, ways_out = self._lesson.examples, {STRAY_COLUMN, *map(self.columns.get, self.escapes[:1])}
        right = [
            chosen == examples[row].answer or (chosen == NO_OPTION and self._column(examples[row]) in ways_out)
            for row, chosen in zip(rows.tolist(), calibrated.chosen.tolist(), strict=True)
            if row < len(examples)
        ]
        answered = Counter(map(self._column, examples))
        unseen = sorted(label for column, (label, _) in self._steady_options().items() if not answered[column])
        return FittedQuestion(self._lesson.wording, len(examples), round(sum(right) / len(right), 4), unseen)
