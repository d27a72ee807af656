"""How often intervals hold the truth, and how often comparisons cry wolf, when cases come in families."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from rehear.stats import paired_difference, rate_interval
from rehear.stats.intervals import Z_95, RateSums, t_quantile

FAMILY_SIZES: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "1": lambda _, shape: np.ones(shape, int),
    "5": lambda _, shape: np.full(shape, 5),
    "20": lambda _, shape: np.full(shape, 20),
    "geometric, mean 5": lambda rng, shape: rng.geometric(1 / 5, shape),
    "1, a fifth 20": lambda rng, shape: np.where(rng.random(shape) < 0.2, 20, 1),
}


@dataclass(frozen=True)
class Design:
    families: int
    sizes: str
    correlation: float
    accuracy: float
    informative_sizes: bool = False
    """Whether families of more than 5 cases have three times the error rate of the others."""

    def draw(self, rng: np.random.Generator, samples: int) -> tuple[np.ndarray, np.ndarray]:
        """Each family's size and its chance of a correct case, as samples-by-families tables."""
        sizes = FAMILY_SIZES[self.sizes](rng, (samples, self.families))
        return sizes, self.draw_chances(rng, sizes)

    def draw_chances(self, rng: np.random.Generator, sizes: np.ndarray) -> np.ndarray:
        weight = np.where(self.informative_sizes & (sizes > 5), 3.0, 1.0)
        mean = 1 - (1 - self.accuracy) * weight / np.average(weight, weights=sizes)
        if self.correlation == 0:
            return mean
        concentration = 1 / self.correlation - 1  # The beta-binomial model.
        return rng.beta(mean * concentration, (1 - mean) * concentration)


@dataclass(frozen=True)
class IntervalFigures:
    coverage: float
    width: float


@dataclass(frozen=True)
class ComparisonFigures:
    called_different: float
    coverage: float
    mcnemar_called_different: float | None
    """By the exact McNemar test, which ignores families. It does not apply to ready accuracy."""


def measure_intervals(design: Design, *, samples: int, seed: int = 0) -> dict[str, IntervalFigures]:
    rng = np.random.default_rng(seed)
    sizes, chances = design.draw(rng, samples)
    successes = rng.binomial(sizes, chances)
    pooled = zip(successes.sum(1).tolist(), sizes.sum(1).tolist(), strict=True)
    intervals = {
        "rehear": np.array(list(map(rate_interval, successes, sizes))),
        "Korn-Graubard": _korn_graubard(successes, sizes),
        "Wilson": np.array([RateSums.of_independent_cases(*counts).interval() for counts in pooled]),
    }
    return {
        method: IntervalFigures(_coverage(bounds, design.accuracy), float(np.diff(bounds).mean()))
        for method, bounds in intervals.items()
    }


def measure_comparisons(
    design: Design,
    *,
    redrawn: float,
    gain: float = 0.0,
    ready_shares: tuple[float, float] = (1.0, 1.0),
    samples: int,
    seed: int = 0,
) -> ComparisonFigures:
    """Two systems that agree except on a `redrawn` share of families, which each answers independently.

    The candidate also fixes whole families, enough to be better by `gain`. Each system leaves some cases for review,
    at random, when its ready share is under 1.
    """
    rng = np.random.default_rng(seed)
    sizes, chances = design.draw(rng, samples)
    differs = rng.random(sizes.shape) < redrawn
    new_chances = design.draw_chances(rng, sizes)
    fixed = rng.random(sizes.shape) < gain / (1 - design.accuracy)

    shape = (*sizes.shape, sizes.max())
    base = rng.random(shape, np.float32) < chances[..., None]
    new = np.where(differs[..., None], rng.random(shape, np.float32) < new_chances[..., None], base) | fixed[..., None]
    present = np.arange(sizes.max()) < sizes[..., None]
    doubt = rng.random(shape, np.float32)
    base_ready, new_ready = (present & (doubt < share) for share in ready_shares)

    counts = (table.sum(2) for table in (base & base_ready, base_ready, new & new_ready, new_ready))
    differences = [difference for difference in map(paired_difference, *counts) if difference is not None]
    return ComparisonFigures(
        called_different=float(np.mean([difference.p_value < 0.05 for difference in differences])),
        coverage=_coverage(np.array([(difference.low, difference.high) for difference in differences]), gain),
        mcnemar_called_different=_mcnemar_rate(base & present, new & present) if ready_shares == (1, 1) else None,
    )


def _coverage(bounds: np.ndarray, truth: float) -> float:
    return float(np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])))


def _mcnemar_rate(base: np.ndarray, new: np.ndarray) -> float:
    better, worse = (new & ~base).sum((1, 2)), (base & ~new).sum((1, 2))
    return float(np.mean(special.bdtr(np.minimum(better, worse), better + worse, 0.5) < 0.025))


def _korn_graubard(successes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Clopper-Pearson on the effective sample size, taken as the number of families when nothing varies."""
    families, total = sizes.shape[1], sizes.sum(1)
    rate = successes.sum(1) / total
    variance = ((successes - rate[:, None] * sizes) ** 2).sum(1) / total**2 * families / (families - 1)
    effective = np.divide(rate * (1 - rate), variance, out=np.full(len(rate), float(families)), where=variance > 0)
    effective = np.minimum(effective * (Z_95 / t_quantile(families - 1)) ** 2, total)
    hits, misses = effective * rate, effective * (1 - rate)
    low = np.where(rate > 0, special.betaincinv(hits, misses + 1, 0.025), 0)
    high = np.where(rate < 1, special.betaincinv(hits + 1, misses, 0.975), 1)
    return np.column_stack([low, high])
