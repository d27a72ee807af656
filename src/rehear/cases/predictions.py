"""Reading a log of predictions: what its cells mean, and what is wrong with it."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import compress, islice
from typing import Any, NamedTuple, Self

from rehear.cases.completing import label_key
from rehear.cases.files import layout_of
from rehear.cases.source import CaseFile, CaseSource
from rehear.cases.tables import TableRow, open_columns, place_of
from rehear.credentials import Redactor
from rehear.errors import RehearError
from rehear.jsonio import dumps, loads, preview
from rehear.phrasing import some
from rehear.recipes.gating import is_confidence
from rehear.scoring.spellings import as_labelled, spelt

_BATCH = 64
"""Few enough for the records that are made of them to stay in the processor's cache."""
_BLANKS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None", "null", "NULL", "\\N"})
"""What R, pandas, spreadsheets and databases write for no value."""


@dataclass(frozen=True)
class LogColumns:
    log: CaseSource
    """A file, a data frame or dicts. A `CaseFile` also says how to read one."""
    _: KW_ONLY
    label: str
    """The column of right answers."""
    prediction: str
    confidence: str
    """From 0 to 1: how sure the model was of its own prediction."""
    family: str | None = None
    """Rows that share a value here count as one unit of evidence."""
    id: str | None = None
    """Without it, a row is known by its position."""
    text: str | None = None
    """What the model saw, to show beside its mistakes."""
    probability_of: str | int | None = None
    """With two classes: the one whose probability the confidence column holds, whichever was predicted."""


class Batch(NamedTuple):
    """Some rows, by column. Whatever is missing is None."""

    positions: list[int]
    labels: list[Any]
    predictions: list[Any]
    confidences: list[float | None]
    families: list[str | None]
    ids: Sequence[str | None]
    texts: Sequence[str | None]


class Predictions:
    """The labelled rows of a log. What a cell means depends on its whole column, so they wait in a temporary file."""

    def __init__(self, columns: LogColumns, redactor: Redactor, *, needs_labels: bool = True) -> None:
        self._columns, self._needs_labels = columns, needs_labels
        self.file = columns.log if isinstance(columns.log, CaseFile) else CaseFile(columns.log)  # type: ignore[arg-type]
        self._blanks = _BLANKS if self.file.null is None else {self.file.null}
        self._labels: set[str] = set()
        self._predicted: set[str] = set()
        self._predicted_with_confidence: set[str] = set()
        self._ids: set[str] = set()
        self.rows = 0
        """Unlabelled ones included."""
        self.classes: set[Any] = set()
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - closed on leaving the `with` block
        try:
            self._read(redactor)
            self._meanings = self._settle_meanings()
            self._positive = self._positive_class()
        except BaseException:
            self._spool.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._spool.close()

    def _read(self, redactor: Redactor) -> None:
        columns = self._columns
        needed = [columns.label, columns.prediction, columns.confidence]
        if len({name.strip().casefold() for name in needed} - {""}) < len(needed):
            raise RehearError("--label, --prediction and --confidence must name three different columns.")
        optional = [columns.family, columns.id, columns.text]
        with open_columns(self.file, [*needed, *filter(None, optional)]) as table:
            while rows := list(islice(table.rows, _BATCH)):
                encoded = dumps(self._batch(rows, optional, is_text=table.is_text))
                if redactor.data(encoded) != encoded:
                    row = next((row for row in rows if redactor.data(cells := dumps(row[1])) != cells), rows[0])
                    raise self._fault(row[0], "holds a credential from the environment, which must not be archived")
                self._spool.write(encoded + b"\n")
        self._ids.clear()
        if not self.rows:
            raise RehearError(f"There are no rows in {self.file}.")

    def _batch(self, rows: list[TableRow], optional: list[str | None], *, is_text: bool) -> Batch:
        numbers, cells, problems = zip(*rows, strict=True)
        if any(problems):
            raise next(self._fault(number, problem) for number, _, problem in rows if problem)
        labels, predictions, stated, *others = zip(*cells, strict=True)
        as_text: Callable[[Sequence[Any]], list[str]] = list if is_text else _as_text
        families, ids, texts = (as_text(others.pop(0)) if name else None for name in optional)
        if ids:
            self._require_distinct(ids, numbers)
        absent: list[Any] = [None] * len(rows)
        batch = Batch(
            list(range(self.rows + 1, self.rows + len(rows) + 1)),
            as_text(labels),
            as_text(predictions),
            self._confidences(stated, numbers),
            [None if not name or name in self._blanks else name for name in families] if families else absent,
            ids or absent,
            texts or absent,
        )
        self.rows += len(rows)
        self._labels.update(batch.labels)
        self._predicted.update(batch.predictions)
        self._predicted_with_confidence.update(compress(batch.predictions, batch.confidences))
        return batch

    def _require_distinct(self, ids: list[str], numbers: Sequence[int]) -> None:
        for case_id, number in zip(ids, numbers, strict=True):
            if not case_id or case_id in self._ids:
                found = f"repeats the id {preview(case_id, 40)}" if case_id else "has no id"
                raise self._fault(number, f"{found}. To group related rows, name this column with --family, not --id")
            self._ids.add(case_id)

    def _confidences(self, cells: Sequence[Any], numbers: Sequence[int]) -> list[float | None]:
        try:  # Nearly every batch is of plain numbers in range, which need no look at each.
            plain: list[Any] = list(map(float, cells))
            if min(plain) >= 0 and max(plain) <= 1 and not math.isnan(sum(plain)) and type(cells[0]) is not bool:
                return plain
        except (TypeError, ValueError, OverflowError):
            pass
        return [self._confidence(text, number) for text, number in zip(_as_text(cells), numbers, strict=True)]

    def _confidence(self, text: str, number: int) -> float | None:
        if not text or text in _BLANKS or text in self._blanks:
            return None
        try:
            value = float(text.removesuffix("%").replace(",", "."))
        except ValueError:
            raise self._fault(number, f"the confidence {preview(text, 40)} is not a number") from None
        if math.isnan(value):
            return None
        if is_confidence(value) and not text.endswith("%"):
            return min(max(value, 0.0), 1.0)
        if text.endswith("%"):
            cause = "It is a percentage: divide the column by 100"
        elif value < 0:
            cause = "If the column holds logits, take their softmax or sigmoid; if log-probabilities, their exponential"
        else:
            cause = "If the column holds percentages, divide it by 100; if logits, take their softmax or sigmoid"
        raise self._fault(number, f"the confidence is {text[:40]}, but must be from 0 to 1. {cause}")

    def _fault(self, number: int, problem: str) -> RehearError:
        return RehearError(f"{place_of(self.file, layout_of(self.file), number)}: {problem}.")

    def _settle_meanings(self) -> dict[str, Any]:
        """The value of each spelling that does not stand for itself."""
        meanings: dict[str, Any] = {"": None}
        # The labels alone decide, so that two models' logs of the same rows have the same answer key.
        numbers = {text: _whole_number(text) for text in self._labels - self._blanks - {""}}
        if None not in numbers.values():  # Among other codes, as in 250.0 and 250.01, the spelling may matter.
            are_truths = {*numbers.values()} <= {0, 1} and any(text.isalpha() for text in numbers)
            meanings |= {text: _as_number(text, are_truths) for text in (*numbers, *self._predicted) if text}
            meanings |= dict.fromkeys(self._blanks)
        elif self.file.null is not None:
            meanings[self.file.null] = None
        elif unclear := sorted(self._labels & _BLANKS - self._predicted_with_confidence):
            raise RehearError(
                f"The label {unclear[0]!r} in {self.file} may be a class, or may mean that a row has no label. "
                f"Add --null {unclear[0]} to leave those rows out, or --null '' if it is a class."
            )
        sides = self._labels, self._predicted
        labels, predicted = ({meanings.get(text, text) for text in side} - {None} for side in sides)
        if self._needs_labels and not (labels and predicted):
            raise RehearError(f"No row of {self.file} has a {'prediction' if labels else 'label'}.")
        if labels and labels.isdisjoint(predicted):
            raise RehearError(f"No prediction in {self.file} is one of its labels. {_mismatch(labels, predicted)}")
        self.classes = labels | predicted
        return meanings

    def _positive_class(self) -> Any:
        if (given := self._columns.probability_of) is None:
            return None
        text = _as_text([given])[0]
        found = [each for each in self.classes if each in (text, _whole_number(text))]
        if len(self.classes) > 2 or not found:
            raise RehearError(
                f"--probability-of takes one of two classes, but is {text!r} and {self.file} has {_few(self.classes)}."
            )
        return found[0]

    def with_unlabelled(self) -> Iterator[Batch]:
        meaning, positive = self._meanings.get, self._positive
        self._spool.seek(0)
        for line in self._spool:
            batch = Batch(*loads(line))
            labels, predictions = (list(map(meaning, texts, texts)) for texts in (batch.labels, batch.predictions))
            confidences = batch.confidences
            if positive is not None or None in predictions:
                confidences = [_in_own(positive, *pair) for pair in zip(predictions, confidences, strict=True)]
            yield batch._replace(labels=labels, predictions=predictions, confidences=confidences)

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.with_unlabelled():
            if None in batch.labels:
                labelled = [label is not None for label in batch.labels]
                batch = Batch(*(list(compress(column, labelled)) for column in batch))  # type: ignore[arg-type]
            yield batch


def _as_text(cells: Sequence[Any]) -> list[str]:
    """As a CSV would hold them, so that every source is read by the same rules."""
    return [cell.strip() if isinstance(cell, str) else "" if cell is None else _spelling(cell) for cell in cells]


def _spelling(value: Any) -> str:
    return str(value.tolist() if hasattr(value, "tolist") else value)


def _whole_number(text: str) -> int | None:
    """Which true and false are too."""
    value = None if text.startswith(("[", "{")) else spelt(text)
    return int(value) if value is not None and value == int(value) else None


def _as_number(text: str, is_truth: bool) -> Any:
    """Text that spells none stays as it is."""
    if (whole := _whole_number(text)) is None or (is_truth and whole not in (0, 1)):
        return as_labelled(text, False if is_truth else 0)
    return bool(whole) if is_truth else whole


def _in_own(positive: Any, prediction: Any, stated: float | None) -> float | None:
    """The confidence in the prediction that was made."""
    if prediction is None or stated is None:
        return None
    return stated if positive in (None, prediction) else round(1 - stated, 12)  # 1 - 0.07 falls just short of 0.93.


def _mismatch(labels: set[Any], predicted: set[Any]) -> str:
    sentence = f"The labels are {_few(labels)}, and the predictions {_few(predicted)}."
    if {label_key(str(each)) for each in labels} & {label_key(str(each)) for each in predicted}:
        return f"{sentence} They differ only in letter case or spacing: spell both columns one way."
    return f"{sentence} Both columns must name the classes in the same way."


def _few(values: set[Any]) -> str:
    return some([preview(value, 40) for value in sorted(values, key=str)], 5)
