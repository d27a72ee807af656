"""Accuracy from a judge's verdicts on all cases and people's on a random sample: prediction-powered inference."""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from rehear.stats.arguments import Counts, Flags, Floats, as_flags, number_families, require_same_length
from rehear.stats.found import Estimate
from rehear.stats.intervals import Z_95, RateSums, t_quantile


def corrected_accuracy(
    judge: Iterable[bool], people: Iterable[bool | None], families: Iterable[Hashable] | None = None
) -> Estimate:
    """Correct a judge's accuracy by people's verdicts on a random sample of the same cases, drawn by whole families.

    `people` has an entry for each case, which is None outside the sample. The estimate is that of PPI++, with its
    weight tuned on the sample. The interval is a score interval, and so does not collapse when nobody disagrees.
    """
    accepted, verdicts = as_flags(list(judge), "judge"), list(people)
    require_same_length(judge=accepted, people=verdicts)
    family = number_families(families, len(accepted))
    sampled = np.array([verdict is not None for verdict in verdicts], np.bool_)
    right = as_flags([False if verdict is None else verdict for verdict in verdicts], "people")
    if not sampled.any():
        raise ValueError("people has no verdict, but a correction needs at least one")
    if sampled.all():  # The judge has nothing to add.
        return Estimate(float(right.mean()), *_interval(right, family))

    # For verdicts of yes or no, the tuned estimate comes to people's rate among the cases that the judge accepts and
    # their rate among the others, each weighed by its share of all cases. Where nobody looked, it is the judge's word.
    share = float(accepted.mean())
    groups = sampled & accepted, sampled & ~accepted
    rates = [float(right[group].mean()) if group.any() else said for group, said in zip(groups, (1, 0), strict=True)]
    residuals: Floats = (right - np.where(accepted, *rates))[sampled]
    clustering = _design_effect(residuals, family[sampled])

    def lowest(right: Flags, rates: list[float]) -> float:
        effect = max(clustering, _effect_at_low_end(right[sampled], family[sampled]))
        towards_low = accepted if rates[0] >= rates[1] else ~accepted
        return _lowest(
            _Rate(share, len(accepted) / max(effect, _effect_at_low_end(towards_low, family))),
            *(_Rate(rate, int(group.sum()) / effect) for rate, group in zip(rates, groups, strict=True)),
        )

    estimate = share * rates[0] + (1 - share) * rates[1]
    low, high = lowest(right, rates), 1 - lowest(~right, [1 - rate for rate in rates])
    return Estimate(estimate, min(low, estimate), max(high, estimate))


class _Rate(NamedTuple):
    seen: float
    cases: float
    """As many independent cases as would tell as much."""

    def pulled(self, force: float) -> float:
        """The rate p that maximises the log-likelihood less `force` times p."""
        if not force:
            return self.seen
        if force < 0:
            return 1 - _Rate(1 - self.seen, self.cases).pulled(-force)
        if not (hits := self.seen * self.cases):
            return 0.0
        both = force + self.cases
        return min(2 * hits / (both + math.sqrt(max(both**2 - 4 * force * hits, 0))), 1)

    def surprise(self, rate: float) -> float:
        """Pearson's statistic, or the deviance if that is less: Pearson's is too sure that a rare thing is no rarer."""
        if not 0 < rate < 1:
            return 0.0
        sides = (self.seen, rate), (1 - self.seen, 1 - rate)
        deviance = 2 * sum(seen * math.log(seen / supposed) for seen, supposed in sides if seen)
        return self.cases * min((self.seen - rate) ** 2 / (rate * (1 - rate)), deviance)


def _lowest(share: _Rate, accepted: _Rate, rejected: _Rate) -> float:
    """Pull the three rates along their likeliest way to a lower accuracy, until the score test rejects them."""
    slopes = accepted.seen - rejected.seen, share.seen, 1 - share.seen
    parts = share, accepted, rejected
    plausible, implausible = -20.0, 25.0  # Logarithms of the force.
    for _ in range(30):
        middle = (plausible + implausible) / 2
        rates = [part.pulled(math.exp(middle) * slope) for part, slope in zip(parts, slopes, strict=True)]
        if sum(map(_Rate.surprise, parts, rates)) <= Z_95**2:
            plausible = middle
        else:
            implausible = middle
    return rates[0] * rates[1] + (1 - rates[0]) * rates[2]


def _interval(flags: Flags, family: Counts) -> tuple[float, float]:
    return RateSums.of_families(np.bincount(family, flags).astype(np.int64), np.bincount(family)).interval() or (0, 1)


def _effect_at_low_end(flags: Flags, family: Counts) -> float:
    """The design effect under which Wilson's interval would start where the wary one for families does."""
    rate, low = float(flags.mean()), _interval(flags, family)[0]
    return len(flags) * (rate - low) ** 2 / (Z_95**2 * low * (1 - low)) if rate else 1.0


def _design_effect(residuals: Floats, family: Counts) -> float:
    """A judge's mistakes may come in families even where the model's do not."""
    sizes = np.bincount(family)
    size = float(sizes @ sizes) / len(family)
    families = len(family) / size
    if size == 1 or families < 2 or not residuals.any():
        return size
    observed = float((np.bincount(family, residuals) ** 2).sum() / (residuals**2).sum())
    return min(observed * families / (families - 1) * (t_quantile(families - 1) / Z_95) ** 2, size)
