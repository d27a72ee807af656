"""Descriptive scores: calibration, and precision, recall and F1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rehear.stats.arguments import as_confidences, as_counts, as_flags, require_same_length

_BINS = 10


@dataclass(frozen=True)
class CalibrationBin:
    """The cases with low <= confidence < high. The last bin includes 1."""

    low: float
    high: float
    cases: int
    mean_confidence: float | None
    accuracy: float | None


@dataclass(frozen=True)
class Calibration:
    """How closely confidence matches the chance of being right."""

    bins: tuple[CalibrationBin, ...]
    ece: float
    """Expected calibration error: the bins' gaps between confidence and accuracy, weighted by their cases."""
    brier: float
    """Brier score: the mean squared gap between a case's confidence and its being right (1) or wrong (0)."""


def calibration(confidence: ArrayLike, correct: ArrayLike) -> Calibration:
    """A reliability table of ten equal-width bins, with its expected calibration error and the Brier score."""
    confidences, flags = as_confidences(confidence), as_flags(correct, "correct")
    require_same_length(confidence=confidences, correct=flags)
    if not len(flags):
        raise ValueError("confidence is empty, but calibration needs at least one case")

    # Sorted, so that rounding does not depend on the order of the cases.
    everyone, right, wrong = np.sort(confidences), np.sort(confidences[flags]), np.sort(confidences[~flags])
    inner_edges = np.arange(1, _BINS) / _BINS
    members = np.split(everyone, np.searchsorted(everyone, inner_edges))
    hits = np.diff(np.searchsorted(right, inner_edges), prepend=0, append=len(right)).tolist()
    bins = tuple(
        CalibrationBin(
            low=index / _BINS,
            high=(index + 1) / _BINS,
            cases=len(values),
            mean_confidence=float(values.mean()) if len(values) else None,
            accuracy=hits[index] / len(values) if len(values) else None,
        )
        for index, values in enumerate(members)
    )
    gaps = sum(abs(float(values.sum()) - hit) for values, hit in zip(members, hits, strict=True))
    squared_gaps = float(((1 - right) ** 2).sum() + (wrong**2).sum())
    return Calibration(bins, ece=gaps / len(flags), brier=squared_gaps / len(flags))


def precision_recall_f1(
    true_positives: int, predicted: int, actual: int
) -> tuple[float | None, float | None, float | None]:
    """For one label. Precision is None if it was never predicted, recall if it never occurred, F1 if neither."""
    hits, claimed, present = as_counts(
        [true_positives, predicted, actual], "(true_positives, predicted, actual)"
    ).tolist()
    if hits > min(claimed, present):
        raise ValueError(f"true_positives ({hits}) cannot exceed predicted ({claimed}) or actual ({present})")
    return (
        hits / claimed if claimed else None,
        hits / present if present else None,
        2 * hits / (claimed + present) if claimed + present else None,
    )
