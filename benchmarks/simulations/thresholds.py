"""How often a certified threshold misses its target, how much it automates, and how good the advice is."""

from dataclasses import dataclass

import numpy as np

from rehear.stats import THRESHOLDS, certify_outcomes
from simulations.populations import Population, resampled


@dataclass(frozen=True)
class ThresholdFigures:
    miss_rate: float
    """The share of all samples that gave a threshold whose true ready accuracy is under the target."""
    share_of_best: float | None
    """Mean automation over that of the best threshold in hindsight, if any. No certificate automates nothing."""
    certified_rate: float
    naive_miss_rate: float
    """The miss rate of the lowest threshold observed at the target."""


@dataclass(frozen=True)
class AdviceFigures:
    advised_rate: float
    """The share of samples that were told to add cases."""
    median_more_cases: float | None
    success_rate: float | None
    """How often a fresh sample of the advised size was certified."""


def measure_resampled(
    confidence: np.ndarray, correct: np.ndarray, *, cases: int, target: float, samples: int = 500, seed: int = 0
) -> ThresholdFigures:
    """Treat real outcomes as all of the traffic, and certify samples drawn from it."""
    return measure_thresholds(resampled(confidence, correct), cases=cases, target=target, samples=samples, seed=seed)


def measure_thresholds(
    population: Population, *, cases: int, target: float = 0.95, samples: int, seed: int = 0
) -> ThresholdFigures:
    rng = np.random.default_rng([seed, cases])
    ready_share, accuracy = population.truth()
    certificates = [certify_outcomes(population.sample(rng, cases), target=target) for _ in range(samples)]
    certified = _indices([certificate.min_confidence for certificate in certificates])
    naive = _indices([certificate.observed_min_confidence for certificate in certificates])
    best = ready_share[accuracy >= target].max(initial=0)
    return ThresholdFigures(
        miss_rate=float(np.sum(accuracy[certified] < target) / samples),
        share_of_best=float(ready_share[certified].sum() / samples / best) if best else None,
        certified_rate=len(certified) / samples,
        naive_miss_rate=float(np.sum(accuracy[naive] < target) / samples),
    )


def measure_advice(
    population: Population, *, cases: int, target: float = 0.95, samples: int, seed: int = 0
) -> AdviceFigures:
    rng = np.random.default_rng([seed, cases])
    certificates = [certify_outcomes(population.sample(rng, cases), target=target) for _ in range(samples)]
    advice = [certificate.more_cases for certificate in certificates if certificate.more_cases is not None]
    if not advice:
        return AdviceFigures(0.0, None, None)
    # Larger samples only take longer, and stopping short can only understate the success rate.
    sizes = [min(cases + more, 20_000) for more in advice]
    succeeded = [certify_outcomes(population.sample(rng, size), target=target).reason == "certified" for size in sizes]
    return AdviceFigures(len(advice) / samples, float(np.median(advice)), float(np.mean(succeeded)))


def _indices(thresholds: list[float | None]) -> np.ndarray:
    return np.array([THRESHOLDS.index(threshold) for threshold in thresholds if threshold is not None], int)
