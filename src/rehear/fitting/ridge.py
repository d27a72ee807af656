"""Kernel ridge regression, in time that is linear in the examples and with its settings chosen by cross-validation.

The kernel is approximated through landmarks (Nyström's method; Williams and Seeger, 2001). Each side of the normal
equations is then no larger than the number of features, however many examples there are.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from rehear.models import features
from rehear.models.embedder import Vectors
from rehear.models.features import BUCKETS, WORD_COLUMNS, Reading
from rehear.models.fitted import Regression, RegressionCard

FOLDS = 5
NEVER_HELD_OUT = -1
_LANDMARKS = 2048
_ENOUGH_HELD_OUT = 1500
_ROWS_AT_ONCE = 2048
_JITTER = 1e-3
_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_WORD_WEIGHTS = (0.01, 0.25, 0.5, 1.0, 2.0)
_FIRST_TRY = (2, 2)

Rows = NDArray[np.intp]
Loss = Callable[[Rows, Vectors], float]
"""Of the scores that some rows got while they were held out."""


class Table(NamedTuple):
    """One row for each example."""

    reading: Reading
    texts: Sequence[tuple[str, ...]]
    vectors: Vectors
    """By row, then by text."""
    targets: Any
    """Sparse: a 1 in the column of each right answer."""
    folds: Rows


class Fit(NamedTuple):
    regression: Regression
    held_out: Rows
    scores: Vectors
    """Of those rows, each from a regression that had not seen it."""


def fit_ridge(table: Table, sharpness: float, loss: Loss) -> Fit:
    space = _Space(table, sharpness)
    system = _ByExample(space) if len(table.texts) <= space.width else _ByFeature(space)

    @cache
    def tried(place: tuple[int, int]) -> tuple[float, Vectors]:
        try:
            scores = system.held_out_scores(_PENALTIES[place[0]], _WORD_WEIGHTS[place[1]])
        except linalg.LinAlgError:  # Too small a penalty for single precision.
            return math.inf, np.empty(0, np.float32)
        return loss(system.held_out, scores), scores

    best = _FIRST_TRY
    for axis, choices in enumerate((_PENALTIES, _WORD_WEIGHTS)):  # Downhill along each setting in turn.
        for step in (1, -1):
            while 0 <= best[axis] + step < len(choices):
                place = (best[0] + step, best[1]) if axis == 0 else (best[0], best[1] + step)
                if tried(best)[0] < math.inf and tried(place)[0] >= tried(best)[0]:
                    break
                best = place
    card = RegressionCard(table.reading, sharpness, _PENALTIES[best[0]], _WORD_WEIGHTS[best[1]])
    weights = space.unwhitened(system.weights(card.penalty, card.word_weight))
    return Fit(Regression(card, space.landmarks, space.rarity, weights.T.copy()), system.held_out, tried(best)[1])


class _Space:
    """The features of a table's rows, whitened so that their products approximate the kernel."""

    def __init__(self, table: Table, sharpness: float) -> None:
        self.table = table
        self._sharpness = sharpness
        self._buckets = [features.buckets_of(texts).astype(np.uint16) for texts in table.texts]
        counts = np.bincount(np.concatenate(self._buckets), minlength=BUCKETS)
        self.rarity = _halved((np.log((len(table.texts) + 1) / (counts + 1)) + 1) * (counts > 1))
        self.landmarks = _halved(_landmarks(table))
        among = features.nearness(self.landmarks @ self.landmarks.T, sharpness)
        among.flat[:: len(among) + 1] += _JITTER * (1 + sharpness)  # Rounding moves a sharper kernel more.
        self._root = linalg.cholesky(among, overwrite_a=True, check_finite=False)
        self.width = self.of(np.arange(1)).shape[1]

    def of(self, rows: Rows, *, whitened: bool = True) -> Vectors:
        vectors = self.table.vectors[rows]
        near = features.nearness(self.table.reading.joined(vectors) @ self.landmarks.T, self._sharpness)
        if whitened:
            near = linalg.solve_triangular(self._root, near.T, trans="T", overwrite_b=True, check_finite=False).T
        words = features.word_features([self._buckets[row] for row in rows], self.rarity)
        return np.hstack([near, features.agreements(vectors), words])

    def unwhitened(self, weights: Vectors) -> Vectors:
        count = len(self.landmarks)
        return np.vstack([linalg.solve_triangular(self._root, weights[:count], check_finite=False), weights[count:]])


def _halved(values: NDArray[Any]) -> Vectors:
    return values.astype(np.float16).astype(np.float32)


def _in_chunks(rows: Rows) -> Iterator[Rows]:
    return (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))


def _landmarks(table: Table) -> Vectors:
    """The examples themselves if they are few, and otherwise centres from two rounds of spherical k-means."""
    count, joined = len(table.texts), table.reading.joined
    if count <= _LANDMARKS:
        return joined(table.vectors)
    centres = joined(table.vectors[np.random.default_rng(0).choice(count, _LANDMARKS, replace=False)])
    for _ in range(2):
        sums = centres * np.float32(1e-3)  # A centre that nothing is nearest to stays where it is.
        for rows in _in_chunks(np.arange(count)):
            points = joined(table.vectors[rows])
            sums += ones_at((points @ centres.T).argmax(axis=1), np.arange(len(rows)), (_LANDMARKS, len(rows))) @ points
        centres = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return centres


def ones_at(rows: Any, columns: Any, shape: tuple[int, int]) -> Any:
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _solved(matrix: Vectors, penalties: Any, right: Vectors) -> Vectors:
    """Overwrites the matrix, of which it reads the upper triangle."""
    matrix[np.diag_indices_from(matrix)] += penalties
    factor = linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.cho_solve(factor, right, check_finite=False))


class _ByExample:
    """The dual form, for fewer examples than features."""

    def __init__(self, space: _Space) -> None:
        folds = space.table.folds
        everything = space.of(np.arange(len(folds)))
        self._meaning, self._words = everything[:, :-WORD_COLUMNS], everything[:, -WORD_COLUMNS:]
        self._kernels = self._meaning @ self._meaning.T, self._words @ self._words.T
        self._targets = space.table.targets.toarray()
        used = min(FOLDS, math.ceil(_ENOUGH_HELD_OUT * FOLDS / len(folds)))
        self._folds = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(used)]
        self.held_out = np.concatenate([held for _, held in self._folds])

    def _kernel(self, word_weight: float) -> Vectors:
        return np.asarray(self._kernels[0] + np.float32(word_weight**2) * self._kernels[1])

    def held_out_scores(self, penalty: float, word_weight: float) -> Vectors:
        kernel = self._kernel(word_weight)
        return np.vstack(
            [
                kernel[held][:, kept] @ _solved(kernel[kept][:, kept].T, penalty, self._targets[kept])
                for kept, held in self._folds
            ]
        )

    def weights(self, penalty: float, word_weight: float) -> Vectors:
        dual = _solved(self._kernel(word_weight).T, penalty, self._targets)
        return np.vstack([self._meaning.T @ dual, np.float32(word_weight**2) * (self._words.T @ dual)])


class _ByFeature:
    """The primal form, summed a chunk of examples at a time. With so many, one fold is enough to choose by."""

    def __init__(self, space: _Space) -> None:
        self._space = space
        self._gram = np.zeros((space.width, space.width), np.float32, order="F")
        self._moments = np.zeros((space.width, space.table.targets.shape[1]), np.float32)
        in_fold = space.table.folds == 0
        for rows in _in_chunks(np.flatnonzero(~in_fold)):
            self._add(rows, space.of(rows))
        self.held_out = np.flatnonzero(in_fold)

    def _add(self, rows: Rows, block: Vectors) -> None:
        self._gram = linalg.blas.ssyrk(1, block.T, beta=1, c=self._gram, overwrite_c=True)
        self._moments += self._space.table.targets[rows].T.dot(block).T

    def _solved(self, penalty: float, word_weight: float) -> Vectors:
        penalties = np.full(len(self._gram), penalty, np.float32)
        penalties[-WORD_COLUMNS:] /= word_weight**2
        return _solved(self._gram.copy(order="F"), penalties, self._moments)

    def held_out_scores(self, penalty: float, word_weight: float) -> Vectors:
        weights = self._space.unwhitened(self._solved(penalty, word_weight))
        return np.vstack([self._space.of(rows, whitened=False) @ weights for rows in _in_chunks(self.held_out)])

    def weights(self, penalty: float, word_weight: float) -> Vectors:
        """It can be asked only once, and last."""
        for rows in _in_chunks(self.held_out):
            self._add(rows, self._space.of(rows))
        return self._solved(penalty, word_weight)
