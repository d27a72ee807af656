"""How often the winner among several certified runs misses its target, with and without allowing for the choice."""

from dataclasses import dataclass

import numpy as np

from rehear.stats import THRESHOLDS, ThresholdOutcomes, certify_outcomes
from simulations.populations import Population


@dataclass(frozen=True)
class WinnerFigures:
    miss_rate: float
    """The share of all samples whose winner's true ready accuracy is under the target."""
    automation: float
    """The winner's true automation, as a mean. No winner automates nothing."""


def measure_winners(
    population: Population, *, runs: int, cases: int, target: float = 0.95, samples: int, seed: int = 0
) -> tuple[WinnerFigures, WinnerFigures]:
    """As `compare` chooses, and as one would who certified each run alone.

    The runs are equally good and err independently, which gives luck the most chances.
    """
    rng = np.random.default_rng([seed, runs, cases])
    ready_share, accuracy = population.truth()
    chosen: dict[float, list[int]] = {0.05 / runs: [], 0.05: []}
    for _ in range(samples):
        drawn = [population.sample(rng, cases) for _ in range(runs)]
        for risk, thresholds in chosen.items():
            thresholds += _winners_threshold(drawn, target, risk)
    corrected, uncorrected = (
        WinnerFigures(float(np.sum(accuracy[at] < target) / samples), float(ready_share[at].sum() / samples))
        for at in chosen.values()
    )
    return corrected, uncorrected


def _winners_threshold(runs: list[ThresholdOutcomes], target: float, risk: float) -> list[int]:
    """Its position in the grid, if any run is certified."""
    best = max(
        ((certify_outcomes(run, target=target, risk=risk), run.sample.cases) for run in runs),
        key=lambda found: found[0].ready / found[1],
    )[0]
    return [] if best.min_confidence is None else [THRESHOLDS.index(best.min_confidence)]
