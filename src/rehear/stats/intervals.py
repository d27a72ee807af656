"""95% intervals for a rate: Wilson's, on an effective number of cases where cases come in families."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rehear.stats.arguments import Counts, as_flags, as_rate_counts, number_families

Z_95 = 1.959963984540054


@dataclass(frozen=True)
class RateSums:
    """All that an interval needs from per-family counts. Integers, so the order of families cannot matter."""

    successes: int
    total: int
    squared_successes: int
    squared_totals: int
    successes_by_totals: int
    families_with_success: int
    families_with_miss: int

    @classmethod
    def of_families(cls, successes: Counts, totals: Counts) -> Self:
        return cls(
            successes=int(successes.sum()),
            total=int(totals.sum()),
            squared_successes=int(successes @ successes),
            squared_totals=int(totals @ totals),
            successes_by_totals=int(successes @ totals),
            families_with_success=int(np.count_nonzero(successes)),
            families_with_miss=int(np.count_nonzero(successes < totals)),
        )

    @classmethod
    def of_independent_cases(cls, successes: int, total: int) -> Self:
        return cls(successes, total, successes, total, successes, successes, total - successes)

    def effective_cases(self) -> float:
        """How many independent cases would say as much: the total over a design effect, after Korn and Graubard.

        Their design effect is the sandwich variance over the binomial one, enlarged by (t / z)^2. It is too
        small when the sample happens to lack the families that fail together, so here it is averaged with the
        design effect of families that stand or fall as one, which counts as much as one observed family.
        """
        if self.squared_totals == self.total:
            return float(self.total)
        family_size = self.squared_totals / self.total
        families = self.total / family_size  # Kish's effective number, which discounts unequal sizes.
        informative = min(self.families_with_success, self.families_with_miss)
        if informative == 0 or families == 1:
            return families
        observed = self._observed_design_effect()
        unbiased = observed * families / (families - 1)
        shrunk = (informative * max(unbiased, 1) + family_size) / (informative + 1)
        enlarged = shrunk * (t_quantile(families - 1) / Z_95) ** 2
        # Only a sample whose large families differ from its small ones can be worse than standing as one.
        return self.total / min(enlarged, max(family_size, observed))

    def interval(self) -> tuple[float, float] | None:
        return wilson_interval(self.successes / self.total, self.effective_cases()) if self.total else None

    def _observed_design_effect(self) -> float:
        scaled_residuals = (
            self.total**2 * self.squared_successes
            - 2 * self.successes * self.total * self.successes_by_totals
            + self.successes**2 * self.squared_totals
        )
        return scaled_residuals / (self.total * self.successes * (self.total - self.successes))


def accuracy_interval(correct: ArrayLike, families: Iterable[Hashable] | None = None) -> tuple[float, float]:
    """A 95% interval for the share of correct cases.

    `families` names each case's family; None, for one case or for all, means a family of its own.
    """
    flags = as_flags(correct, "correct")
    family_of_case = number_families(families, len(flags))
    totals = np.bincount(family_of_case)
    interval = rate_interval(np.bincount(family_of_case[flags], minlength=len(totals)), totals)
    if interval is None:
        raise ValueError("correct is empty, and no cases have no accuracy")
    return interval


def rate_interval(successes: ArrayLike, totals: ArrayLike) -> tuple[float, float] | None:
    """A 95% interval for sum(successes) / sum(totals), from one count of each per family.

    Exactly Wilson's when no family has more than one case. None when nothing is counted.
    """
    return RateSums.of_families(*as_rate_counts(successes, totals)).interval()


def wilson_interval(rate: float, cases: float) -> tuple[float, float]:
    """Wilson's score interval, without continuity correction."""
    pull = Z_95**2 / cases
    centre = (rate + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return (0.0 if rate == 0 else centre - reach, 1.0 if rate == 1 else centre + reach)


def t_quantile(degrees_of_freedom: float) -> float:
    """Student's counterpart of Z_95. Below one degree of freedom it would only overflow."""
    return float(special.stdtrit(max(degrees_of_freedom, 1), 0.975))
