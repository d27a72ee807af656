"""Populations of cases whose true ready accuracy is known exactly at every threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rehear.stats import THRESHOLDS, Outcome, Sample, ThresholdOutcomes

GRID = np.array(THRESHOLDS)
_READY = np.tri(len(GRID), dtype=bool)
GATE_PATTERNS = np.concatenate(
    [
        np.where(_READY, Outcome.READY_CORRECT, Outcome.REVIEW_CORRECT),
        np.where(_READY, Outcome.READY_WRONG, Outcome.REVIEW_WRONG),
    ]
).astype(np.uint8)
"""The standard gate: a correct case at each confidence of the grid, then a wrong one at each."""


@dataclass(frozen=True)
class FamilyKind:
    """Families of one size, whose cases follow one distribution over the population's patterns."""

    share: float
    size: int
    chances: np.ndarray
    correlation: float = 0.0


@dataclass(frozen=True)
class Population:
    kinds: Sequence[FamilyKind]
    patterns: np.ndarray

    def sample(self, rng: np.random.Generator, cases: int) -> ThresholdOutcomes:
        """Independent families, as many as hold this many cases on average."""
        families = max(round(cases / sum(kind.share * kind.size for kind in self.kinds)), 1)
        counts = rng.multinomial(families, [kind.share for kind in self.kinds])
        drawn = []
        for kind, count in zip(self.kinds, counts, strict=True):
            members = rng.choice(len(self.patterns), size=(count, kind.size + 1), p=kind.chances)
            copies = rng.random((count, kind.size)) < np.sqrt(kind.correlation)
            drawn.append(np.where(copies, members[:, :1], members[:, 1:]).ravel())
        family_of_case = np.repeat(np.arange(families), np.repeat([kind.size for kind in self.kinds], counts))
        keys = rng.integers(2**64, size=len(family_of_case), dtype=np.uint64)
        return on_the_grid(self.patterns[np.concatenate(drawn)], Sample(family_of_case, keys))

    def truth(self) -> tuple[np.ndarray, np.ndarray]:
        """The ready share and the ready accuracy of all traffic, at each threshold."""
        mass = sum(kind.share * kind.size * kind.chances for kind in self.kinds)
        ready = mass @ (self.patterns <= Outcome.READY_WRONG)
        correct = mass @ (self.patterns == Outcome.READY_CORRECT)
        return ready / mass.sum(), np.divide(correct, ready, out=np.zeros(len(GRID)), where=ready > 0)


def on_the_grid(table: np.ndarray, sample: Sample) -> ThresholdOutcomes:
    """From each case's outcome at each threshold of the grid."""
    case, column = np.nonzero(np.diff(table, axis=1, prepend=len(Outcome)))
    return ThresholdOutcomes(sample, GRID[column], table[case, column], on_grid=True)


def resampled(confidence: np.ndarray, correct: np.ndarray) -> Population:
    """Real outcomes under the standard gate, drawn with replacement."""
    pattern = np.searchsorted(GRID, confidence, side="right") - 1 + len(GRID) * ~np.asarray(correct, bool)
    return _independent(np.bincount(pattern, minlength=len(GATE_PATTERNS)) / len(pattern))


def synthetic(target: float = 0.95) -> dict[str, Population]:
    """Models that a threshold should be found for, and models built to lure a search into a wrong one."""
    error = 1 - target
    spread = np.ones(len(GRID))
    votes = np.isin(GRID, [0.4, 0.6, 0.8, 1.0]) * GRID**3
    calibrated = _chances(spread, lambda confidence: 1 - 3 * error * (1 - confidence) / (0.3 + confidence))
    just_under = _chances(spread, lambda _: target - 0.0005)
    return {
        "accuracy rises with confidence": _independent(calibrated),
        "flat, just under the target": _independent(just_under),
        "flat, well under the target": _independent(_chances(spread, lambda _: 1 - 3 * error)),
        "flat, well over the target": _independent(_chances(spread, lambda _: 1 - error / 5)),
        "confidences all 0.95 to 1": _independent(_chances(GRID >= 0.95, lambda c: 1 - 100 * error * (1 - c))),
        "confidences all under 0.5": _independent(_chances(GRID < 0.5, lambda c: 1 - 20 * error * (0.5 - c) ** 2)),
        "ties: votes of 5": _independent(_chances(votes, lambda c: 1 - error * (0.2 + 8 * (1 - c)))),
        "ties: one value, just under": _independent(_chances(GRID == 0.9, lambda _: target - 0.0005)),
        "not monotone: wrong at the top": _independent(
            _chances(spread, lambda c: 1 - error * np.select([c > 0.9995, c > 0.4], [4, 0.1], 4))
        ),
        "not monotone: waves": _independent(_chances(spread, lambda c: target + error * np.sin(25 * c))),
        "families of 5, rising": Population([FamilyKind(1, 5, calibrated, 0.7)], GATE_PATTERNS),
        "families of 5, just under": Population([FamilyKind(1, 5, just_under, 0.7)], GATE_PATTERNS),
        "families of 1 to 8, rising": Population(
            [FamilyKind(share, size, calibrated, 0.3) for share, size in ((0.6, 1), (0.3, 3), (0.1, 8))], GATE_PATTERNS
        ),
        "large families are the wrong ones": _large_families_wrong(spread, error, share=0.2, size=10),
        "rare large families are the wrong ones": _large_families_wrong(spread, error, share=0.02, size=20),
        "fallback model, just under": _fallback(error * 1.01, error * 1.01),
        "fallback model, better": _fallback(error * 2, error / 10),
    }


def _chances(weights: np.ndarray, accuracy: Callable[[np.ndarray], np.ndarray | float]) -> np.ndarray:
    right = np.clip(accuracy(GRID), 0, 1)
    return np.concatenate([weights * right, weights * (1 - right)]) / weights.sum()


def _independent(chances: np.ndarray, patterns: np.ndarray = GATE_PATTERNS) -> Population:
    return Population([FamilyKind(1, 1, chances)], patterns)


def _large_families_wrong(weights: np.ndarray, error: float, share: float, size: int) -> Population:
    """Single cases are always right, and the large families put all traffic just under the target."""
    error_in_large = 1.05 * error * (1 - share + share * size) / (share * size)
    single = FamilyKind(1 - share, 1, _chances(weights, lambda _: 1.0))
    large = FamilyKind(share, size, _chances(weights, lambda _: 1 - error_in_large), correlation=0.7)
    return Population([single, large], GATE_PATTERNS)


def _fallback(first_error: float, second_error: float) -> Population:
    """Every case is ready, but below the threshold a second model answers, so correctness varies with it."""
    patterns, chances = [], []
    for first, first_chance in ((Outcome.READY_CORRECT, 1 - first_error), (Outcome.READY_WRONG, first_error)):
        for second, second_chance in ((Outcome.READY_CORRECT, 1 - second_error), (Outcome.READY_WRONG, second_error)):
            patterns.append(np.where(_READY, first, second))
            chances.append(np.full(len(GRID), first_chance * second_chance / len(GRID)))
    return _independent(np.concatenate(chances), np.concatenate(patterns).astype(np.uint8))
