"""The difference between two runs' rates on the same families."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rehear.stats.arguments import Counts, Floats, as_rate_counts, require_same_length


@dataclass(frozen=True)
class Difference:
    """Candidate minus baseline, with a 95% interval."""

    estimate: float
    low: float
    high: float
    p_value: float
    """Two-sided. It is below 0.05 exactly when the interval leaves out 0."""


def paired_difference(
    base_successes: ArrayLike, base_totals: ArrayLike, new_successes: ArrayLike, new_totals: ArrayLike
) -> Difference | None:
    """Compare sum(successes) / sum(totals) between two runs, from one count of each per family.

    The method is Tango's score interval with a continuity correction, on the table of independent pairs that has
    the same difference and the same sandwich variance. With one case per family, the test is McNemar's.
    None if either run has no total.
    """
    base_hits, base_sizes = as_rate_counts(base_successes, base_totals, "base_")
    new_hits, new_sizes = as_rate_counts(new_successes, new_totals, "new_")
    require_same_length(base_totals=base_sizes, new_totals=new_sizes)
    if not base_sizes.any() or not new_sizes.any():
        return None
    pairs = _equivalent_pairs(base_hits, base_sizes, new_hits, new_sizes)
    critical = float(special.stdtrit(pairs.degrees_of_freedom, 0.975))

    def plausible(difference: float) -> bool:
        return pairs.score(difference) <= critical

    return Difference(
        estimate=pairs.difference,
        low=_last_plausible(plausible, pairs.difference, -1.0),
        high=_last_plausible(plausible, pairs.difference, 1.0),
        p_value=float(2 * special.stdtr(pairs.degrees_of_freedom, -pairs.score(0.0))),
    )


@dataclass(frozen=True)
class _Pairs:
    count: float
    difference: float
    discordant_share: float
    degrees_of_freedom: float
    continuity_correction: float

    def score(self, difference: float) -> float:
        """Tango's statistic: how many standard errors lie between the estimate and a supposed difference."""
        distance = abs(self.difference - difference) - self.continuity_correction
        if distance <= 0:
            return 0.0
        # The most likely share of pairs that got worse, given the supposed difference, solves a quadratic.
        linear = (2 - self.difference) * difference - self.discordant_share
        constant = (self.discordant_share - self.difference) / 2 * difference * (1 - difference)
        worse = (math.sqrt(max(linear**2 + 8 * constant, 0)) - linear) / 4
        variance = (2 * worse + difference * (1 - difference)) / self.count
        return distance / math.sqrt(variance) if variance > 0 else math.inf


def _equivalent_pairs(base_hits: Counts, base_sizes: Counts, new_hits: Counts, new_sizes: Counts) -> _Pairs:
    base_total, new_total = int(base_sizes.sum()), int(new_sizes.sum())
    base_rate, new_rate = int(base_hits.sum()) / base_total, int(new_hits.sum()) / new_total
    difference = new_rate - base_rate
    residuals = (new_hits - new_rate * new_sizes) / new_total - (base_hits - base_rate * base_sizes) / base_total
    variance = _sum(residuals**2)

    base_size, new_size = int(base_sizes @ base_sizes) / base_total, int(new_sizes @ new_sizes) / new_total
    family_size = max(base_size, new_size)
    families = min(base_total / base_size, new_total / new_size)  # Kish's effective number.
    if families == 1:  # A single family shows nothing of how families differ.
        return _Pairs(1, difference, discordant_share=1, degrees_of_freedom=1, continuity_correction=2)

    pooled_rate = (base_rate * base_total + new_rate * new_total) / (base_total + new_total)
    changes = np.abs(new_hits - base_hits - pooled_rate * (new_sizes - base_sizes))
    cases = min(base_total, new_total)
    count = cases / _cases_that_change_together(changes, family_size)
    smallest_change = max(float(changes[changes > 0].min(initial=family_size)), 1)

    # Families that change as a whole are independent pairs already. As far as they count for more than one pair
    # each, the variance is an estimate from few families, and Student's t applies.
    estimated_share = 1 - families / count
    degrees_of_freedom = max((families - 1) / estimated_share, 1) if estimated_share > 1e-9 else math.inf
    variance *= 1 + 1 / degrees_of_freedom
    discordant_share = max(count * variance + difference**2, abs(difference))
    return _Pairs(count, difference, discordant_share, degrees_of_freedom, smallest_change / cases)


def _cases_that_change_together(changes: Floats, family_size: float) -> float:
    """The typical size of a family's change, as if two more families had been seen to change as a whole."""
    total, squared = _sum(changes), _sum(changes**2)
    if squared == 0:
        return family_size
    changed_families = total**2 / squared
    return (changed_families * max(squared / total, 1) + 2 * family_size) / (changed_families + 2)


def _sum(values: Floats) -> float:
    return float(np.sort(values).sum())  # Sorted, so that rounding does not depend on the order of the families.


def _last_plausible(plausible: Callable[[float], bool], inside: float, outside: float) -> float:
    if plausible(outside):
        return outside
    for _ in range(50):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if plausible(middle) else (inside, middle)
    return inside
