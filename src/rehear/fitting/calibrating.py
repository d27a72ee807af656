"""From scores to probabilities that mean what they say: a conditional logit, fitted to held-out examples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize

from rehear.models.embedder import Vectors
from rehear.models.fitted import NO_COLUMN, STRAY_COLUMN, Calibration, logarithm

NOT_OFFERED = -1
# The mean and the deviation of each Gaussian prior. They decide where there are only a few examples.
_SLOPE, _POWER, _LIKENESS, _STRAY_BIAS = (1, 2), (2, 1), (0, 5), (-1, 2)


class HeldOut(NamedTuple):
    """One row for each example. The options of each are padded to the same number."""

    columns: NDArray[np.intp]
    cosines: Vectors
    """By row, option and text."""
    answers: NDArray[np.intp]
    """A position among the options, or -1 for none of them."""
    weights: NDArray[np.float64]


class Calibrated(NamedTuple):
    calibration: Calibration
    loss: float
    """Brier's, which a few wrong labels sway less than they do the likelihood."""
    chosen: NDArray[np.intp]
    """The most probable answer of each row, as in `HeldOut.answers`."""


def calibrate(held: HeldOut, scores: Vectors) -> Calibrated:
    """`scores` has a row for each of `held`, and a column for each of the head's."""
    rows, width, texts = np.arange(len(scores)), scores.shape[1], held.cosines.shape[2]
    columns = np.hstack([np.maximum(held.columns, NO_COLUMN), np.full((len(rows), 1), STRAY_COLUMN)])
    absent = np.where(np.pad(held.columns, ((0, 0), (0, 1))) == NOT_OFFERED, -np.inf, 0).astype(np.float32)
    right = np.zeros_like(absent)
    right[rows, held.answers] = 1
    # What each weight multiplies: an option's score, the stray score, the logarithm of either, and the cosines.
    terms = np.zeros((3 + texts, *columns.shape), np.float32)
    own = np.take_along_axis(scores, columns, axis=1)
    terms[0, :, :-1], terms[1, :, -1], terms[2] = own[:, :-1], own[:, -1], logarithm(own)
    terms[3:, :, :-1] = held.cosines.transpose(2, 0, 1)
    # Among many options, each is too seldom held out to tell its own bias from noise.
    biases = [_STRAY_BIAS if column == STRAY_COLUMN else (0, width**-0.5) for column in range(width)]
    usual, spreads = np.array([_SLOPE, _SLOPE, _POWER, *[_LIKENESS] * texts, *biases]).T

    def errors_for(standardised: NDArray[np.float64]) -> tuple[Vectors, float]:
        """Each probability less what it should be, and the negative log-likelihood."""
        values = (usual + spreads * standardised).astype(np.float32)
        logits = np.einsum("t,tro->ro", values[: len(terms)], terms) + values[len(terms) :][columns] + absent
        logits -= logits.max(axis=1, keepdims=True)
        totals = (errors := np.exp(logits)).sum(axis=1)
        errors /= totals[:, None]
        return errors - right, held.weights @ (np.log(totals) - logits[rows, held.answers])

    def surprise_and_slope(standardised: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        errors, surprise = errors_for(standardised)
        errors *= held.weights[:, None]
        slope = np.append(np.einsum("tro,ro->t", terms, errors), np.bincount(columns.ravel(), errors.ravel(), width))
        return float(surprise + standardised @ standardised / 2), slope * spreads + standardised

    # With few examples, holding one out can seem to show that a higher score means a less likely answer.
    bounds = Bounds(np.where(np.arange(len(usual)) < 3, -usual / spreads, -np.inf))
    best = minimize(surprise_and_slope, np.zeros(len(usual)), jac=True, bounds=bounds, options={"ftol": 1e-5}).x
    slope, stray_slope, power, *rest = (usual + spreads * best).round(4).tolist()
    errors = errors_for(best)[0]
    chosen = (errors + right).argmax(axis=1)
    chosen[chosen == columns.shape[1] - 1] = -1
    loss = float(held.weights @ np.square(errors).sum(axis=1))
    return Calibrated(Calibration(slope, power, rest[:texts], rest[texts:], stray_slope), loss, chosen)
