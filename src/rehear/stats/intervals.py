"""95% intervals for a rate: Wilson's score interval, with a design effect where cases come in families."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rehear.stats.arguments import Counts, as_flags, as_rate_counts, number_families

Z_95 = 1.959963984540054
_DOUBT = 3
"""How many observed families it takes to half dispel the suspicion that families stand or fall as one."""


@dataclass(frozen=True)
class RateSums:
    """All that an interval needs from per-family counts. Integers, so the order of families cannot matter."""

    successes: int
    total: int
    squared_successes: int
    squared_totals: int
    successes_by_totals: int
    families: int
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
            families=int(np.count_nonzero(totals)),
            families_with_success=int(np.count_nonzero(successes)),
            families_with_miss=int(np.count_nonzero(successes < totals)),
        )

    @classmethod
    def of_independent_cases(cls, successes: int, total: int) -> Self:
        return cls(successes, total, successes, total, successes, total, successes, total - successes)

    def design_effect(self) -> float:
        """How many times more the rate varies than with independent cases: sandwich over binomial variance."""
        if self.total == self.families:
            return 1.0
        if self.families == 1 or self.successes in (0, self.total):  # Nothing shows how families differ.
            return self._family_size
        scaled_residuals = (
            self.total**2 * self.squared_successes
            - 2 * self.successes * self.total * self.successes_by_totals
            + self.successes**2 * self.squared_totals
        )
        observed = scaled_residuals / (self.total * self.successes * (self.total - self.successes))
        unbiased = observed * self._effective_families / (self._effective_families - 1)
        # Only where large families differ from small ones can it be worse than if each stood or fell as one.
        return max(1.0, min(unbiased, max(self._family_size, observed)))

    def interval(self) -> tuple[float, float] | None:
        """Wilson's interval, with the design effect enlarged by (t / z)^2 as Korn and Graubard do.

        Their method falls short when the sample happens to lack the families that fail together. So the further
        a supposed rate is from the observed one, the more its variance rests on a second, warier design effect.
        """
        if self.total == 0:
            return None
        seen = unseen = self.design_effect()
        if seen < self._family_size:
            informative = min(self.families_with_success, self.families_with_miss)
            evidence = informative * self._effective_families / self.families
            seen = min(seen * (t_quantile(self._effective_families - 1) / Z_95) ** 2, self._family_size)
            unseen = (evidence * seen + _DOUBT * self._family_size) / (evidence + _DOUBT)
        rate = self.successes / self.total
        return _lowest_rate(rate, self.total, seen, unseen), 1 - _lowest_rate(1 - rate, self.total, seen, unseen)

    @property
    def _family_size(self) -> float:
        """The size of the average case's family: the design effect if each family stands or falls as one."""
        return self.squared_totals / self.total

    @property
    def _effective_families(self) -> float:
        """Kish's effective number, which discounts unequal sizes."""
        return self.total / self._family_size


def accuracy_interval(correct: ArrayLike, families: Iterable[Hashable] | None = None) -> tuple[float, float]:
    """A 95% interval for the share of correct cases.

    `families` names each case's family; None, for one case or for all, means a family of its own.
    """
    flags = as_flags(correct, "correct")
    family_of_case = number_families(families, len(flags))
    totals = np.bincount(family_of_case)
    interval = rate_interval(np.bincount(family_of_case[flags], minlength=len(totals)), totals)
    if interval is None:
        raise ValueError("correct is empty, but an accuracy needs at least one case")
    return interval


def rate_interval(successes: ArrayLike, totals: ArrayLike) -> tuple[float, float] | None:
    """A 95% interval for sum(successes) / sum(totals), from one count of each per family.

    Exactly Wilson's when no family has more than one case. None when nothing is counted.
    """
    return RateSums.of_families(*as_rate_counts(successes, totals)).interval()


def t_quantile(degrees_of_freedom: float) -> float:
    """Student's counterpart of Z_95. Below one degree of freedom it would only overflow."""
    from scipy import special  # It takes 0.1 s to load, and cases without families never need it here.

    return float(special.stdtrit(max(degrees_of_freedom, 1), 0.975))


def _lowest_rate(rate: float, cases: int, seen: float, unseen: float) -> float:
    """The lower root p of: cases (rate - p)^2 = z^2 p (seen (1 - rate) + unseen (rate - p)).

    The misses in the sample have the design effect `seen`, and the further ones that p implies have `unseen`.
    When both are 1 this is Wilson's equation.
    """
    successes, seen_term, unseen_term = cases * rate, Z_95**2 * seen * (1 - rate), Z_95**2 * unseen * rate
    # This form of the quadratic formula subtracts nothing, so it stays precise near 0 and 1.
    root = math.sqrt((seen_term + unseen_term) ** 2 + 4 * successes * seen_term)
    return 2 * successes * rate / (2 * successes + seen_term + unseen_term + root)
