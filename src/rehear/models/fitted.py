"""A fitted model: what its folder holds, and how it gets from texts to probabilities."""

import hashlib
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rehear.errors import RehearError
from rehear.jsonio import FrozenRecord, digest, pretty, read_file
from rehear.models import features
from rehear.models.embedder import Vectors
from rehear.models.features import Reading
from rehear.models.questions import Question

FORMAT = "rehear-model/1"
CARD, ARRAYS = "model.json", "weights.npz"
NO_COLUMN, STRAY_COLUMN, FIRST_OPTION_COLUMN = range(3)
"""A regression's first two columns: always 0, for an option that it does not know; and for what fits no option."""


class Calibration(FrozenRecord, frozen=True):
    """From a regression's scores to the logits of the options, and of one more for fitting none of them."""

    slope: float
    power: float
    """The weight of a score's logarithm."""
    likeness: list[float]
    """For each text, the weight of its cosine with an option's description."""
    biases: list[float]
    """For each column."""
    stray_slope: float

    def logits(self, scores: Vectors, columns: NDArray[np.intp], cosines: Vectors) -> NDArray[np.float64]:
        """Of one example."""
        logits = self.power * logarithm(scores) + self.biases
        offered = (logits + self.slope * scores)[columns] + cosines @ self.likeness
        return np.append(offered, logits[STRAY_COLUMN] + self.stray_slope * scores[STRAY_COLUMN])


def logarithm(scores: Vectors) -> Vectors:
    """A ridge score is an estimate of a probability, though one that may fall below 0."""
    return np.log(np.maximum(scores, 0) + np.float32(0.03))


class Head(FrozenRecord, frozen=True):
    """How one question is answered."""

    regression: int
    offset: int
    """How many of the regression's columns, after the first two, are other heads'."""
    columns: dict[str, int]
    """By `option_keys`."""
    by_description: bool
    """Options are known by their descriptions, since their labels only give their places in a list."""
    escapes: list[str]
    """The keys of the options which the recipe sends to review however sure the answer is."""
    calibration: Calibration


def own_scores(scores: Vectors, offset: int, count: int) -> Vectors:
    """Those of one head, which has `count` columns of its own."""
    start = FIRST_OPTION_COLUMN + offset
    return np.concatenate([scores[..., :FIRST_OPTION_COLUMN], scores[..., start : start + count]], axis=-1)


def option_keys(labels: Sequence[str], texts: Sequence[str], *, by_description: bool) -> list[str]:
    """Digests, since an option may be a case's own text."""
    return [f"{features.mark_of(name):016x}" for name in (texts if by_description else labels)]


class RegressionCard(FrozenRecord, frozen=True):
    reading: Reading
    sharpness: float
    penalty: float
    word_weight: float


class Card(FrozenRecord, frozen=True, kw_only=True):
    """`model.json`."""

    format: str = FORMAT
    recipe: str
    encoder: str
    """Its name, which ends in a digest."""
    encoder_source: str | None
    """A hub name, or a folder from this one."""
    regressions: list[RegressionCard]
    heads: dict[str, Head | None]
    """By `question_key`, or by kind if worded anew for each case. None where no label told the answer."""
    arrays_sha256: str = ""


class Regression(NamedTuple):
    """Ridge regression on the nearness to landmarks, the agreement of the texts and their words."""

    card: RegressionCard
    landmarks: Vectors
    rarity: Vectors
    weights: Vectors
    """By column, then by feature."""

    def scores(self, texts: Sequence[str], vectors: Vectors) -> Vectors:
        # A matrix product would wake the BLAS library's threads, which then fight the encoder's for the cores.
        near = features.nearness(
            np.vecdot(self.landmarks, self.card.reading.joined(vectors[None])), self.card.sharpness
        )
        words = features.word_features([features.buckets_of(texts)], self.rarity)[0]
        return np.asarray(np.vecdot(self.weights, np.concatenate([near, features.agreements(vectors[None])[0], words])))


class Offer(NamedTuple):
    """A set of options, as one head sees it."""

    columns: NDArray[np.intp]
    stray_shares: NDArray[np.float64]
    """Where the chance of fitting none goes: to the recipe's way out or else evenly, which lowers the confidence."""

    @classmethod
    def of(cls, head: Head, labels: Sequence[str], texts: Sequence[str]) -> "Offer":
        keys = option_keys(labels, texts, by_description=head.by_description)
        escape = next((position for position, key in enumerate(keys) if key in head.escapes), None)
        shares = np.full(len(keys), 1 / len(keys)) if escape is None else np.eye(len(keys))[escape]
        return cls(np.array([head.columns.get(key, NO_COLUMN) for key in keys]), shares)

    def probabilities(self, head: Head, scores: Vectors, cosines: Vectors) -> NDArray[np.float64]:
        logits = head.calibration.logits(own_scores(scores, head.offset, len(head.columns)), self.columns, cosines)
        weights = np.exp(logits - logits.max())
        return np.asarray((weights[:-1] + weights[-1] * self.stray_shares) / weights.sum())


class FittedModel:
    def __init__(self, card: Card, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.card = card
        # Where its encoder lies is no part of what it is.
        self.name = f"fitted@{digest(msgspec.structs.replace(card, encoder_source=None))[:12]}"
        self._contents, self._families = arrays["contents"], arrays["families"]
        self.regressions = [
            Regression(each, *(arrays[f"{name}{number}"].astype(np.float32) for name in Regression._fields[1:]))
            for number, each in enumerate(card.regressions)
        ]

    def head_for(self, question: Question) -> Head | None:
        """Raises `KeyError` for a question that the recipe did not ask when it was fitted."""
        key = features.question_key(question)
        return self.card.heads[key if key in self.card.heads else features.kind_of(question)]

    def learnt_content(self, content: int) -> bool:
        return _holds(self._contents, content)

    def learnt_family(self, family: str) -> bool:
        return _holds(self._families, features.mark_of(family))


def _holds(marks: NDArray[np.uint64], mark: int) -> bool:
    position = marks.searchsorted(np.uint64(mark))
    return bool(position < len(marks) and int(marks[position]) == mark)


def is_fitted(folder: Path) -> bool:
    return (folder / CARD).is_file() or (folder / ARRAYS).is_file()


def encoder_source(card: Card, folder: Path) -> str | None:
    source = card.encoder_source
    return os.path.normpath(folder.resolve() / source) if source and source.startswith(".") else source


def read_fitted(folder: Path) -> FittedModel:
    if (written := read_file(folder / CARD, dict[str, Any], "fitted model").get("format")) != FORMAT:
        raise RehearError(f"{folder / CARD} has the format {written!r}, not {FORMAT}. A later rehear may read it.")
    card: Card = read_file(folder / CARD, Card, "fitted model")
    try:
        packed = (folder / ARRAYS).read_bytes()
    except OSError as error:
        raise RehearError(f"Cannot read {folder / ARRAYS}: {error.strerror}.") from None
    if hashlib.sha256(packed).hexdigest() != card.arrays_sha256:
        raise RehearError(f"The model in {folder} is damaged: its {ARRAYS} is not the one that {CARD} names.")
    try:
        return FittedModel(card, np.load(io.BytesIO(packed), allow_pickle=False))
    except (KeyError, ValueError) as error:
        raise RehearError(f"The model in {folder} is damaged: {error}.") from None


def fitted_files(
    card: Card, regressions: Sequence[Regression], contents: set[int], families: set[int]
) -> dict[str, bytes]:
    """A folder's files. Landmarks and rarities are already rounded to the half precision in which they are kept."""
    arrays: dict[str, Any] = {
        "contents": np.array(sorted(contents), np.uint64),
        "families": np.array(sorted(families), np.uint64),
    }
    for number, regression in enumerate(regressions):
        arrays[f"landmarks{number}"] = regression.landmarks.astype(np.float16)
        arrays[f"rarity{number}"] = regression.rarity.astype(np.float16)
        arrays[f"weights{number}"] = regression.weights
    np.savez(packed := io.BytesIO(), **arrays)
    sealed = msgspec.structs.replace(card, arrays_sha256=hashlib.sha256(packed.getvalue()).hexdigest())
    return {ARRAYS: packed.getvalue(), CARD: pretty(sealed)}
