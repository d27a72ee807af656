"""The most permissive threshold whose ready accuracy meets a target with 95% confidence.

docs/statistics.md states the guarantee and its proof.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rehear.stats.arguments import Flags, Floats
from rehear.stats.boundary import binomial_p_value, calibrated_boundary
from rehear.stats.curve import ready_sums
from rehear.stats.grid import RISK, THRESHOLDS, Outcome
from rehear.stats.intervals import RateSums
from rehear.stats.outcomes import Sample, Tally, ThresholdOutcomes, gate_outcomes
from rehear.stats.planning import more_cases_needed

Reason = Literal["certified", "too-few-cases", "not-accurate-enough"]


@dataclass(frozen=True)
class Certificate:
    """A threshold that is safe for traffic drawn like the cases, or the reason why there is none."""

    min_confidence: float | None
    """The certified threshold. Of several that treat every case alike, the plainest high one."""
    target: float
    ready: int
    """Cases ready at `min_confidence`; 0 when there is none."""
    ready_correct: int
    families: int
    observed_min_confidence: float | None
    """The lowest threshold that met the target on these cases. Exploratory: it often misses on new ones."""
    reason: Reason
    more_cases: int | None
    """With too few cases, about how many more like these would give a good chance of a certificate."""


def certify_threshold(
    confidence: ArrayLike,
    correct: ArrayLike,
    *,
    target: float = 0.95,
    families: Iterable[Hashable] | None = None,
    risk: float = RISK,
) -> Certificate:
    """Certify a threshold for the standard gate, under which a case is ready when confidence >= threshold.

    `families` names each case's family; None, for one case or for all, means a family of its own. `risk` is the
    chance of a threshold that is under the target.
    """
    return certify_outcomes(gate_outcomes(confidence, correct, families), target=target, risk=risk)


def certify_outcomes(outcomes: ThresholdOutcomes, *, target: float = 0.95, risk: float = RISK) -> Certificate:
    """Certify a threshold from a recipe's own outcomes, by exact binomial tests that hold at all thresholds at once."""
    if not 0 < target < 1:
        raise ValueError(f"target must be above 0 and below 1, not {target}")
    if not 0 < risk <= RISK:
        raise ValueError(f"risk must be above 0 and at most {RISK}, not {risk}")
    target, sample, table = float(target), outcomes.sample, outcomes.table_thresholds()
    thresholds = np.union1d(outcomes.distinct_thresholds(), table)
    tally, sums = Tally(outcomes.start, outcomes.is_first, thresholds), ready_sums(outcomes, thresholds)
    ready = np.array([point.total for point in sums])
    accuracy = np.array([point.successes for point in sums]) / np.maximum(ready, 1)
    known = tally(outcomes.outcome == Outcome.UNKNOWN) == 0
    observed = known & (accuracy >= target)

    certified = observed & _representatives_pass(outcomes, tally, np.isin(thresholds, THRESHOLDS), target, risk)
    effective = ready.astype(np.float64)
    if sample.families < sample.cases:
        # Representatives weigh every family alike, but in traffic a large family weighs more.
        effective /= _design_effects_at_target(sample, sums, accuracy, target)
        errors = effective * (1 - accuracy)
        levels = calibrated_boundary(sample.families, target, risk).level_at(errors)
        certified &= binomial_p_value(effective * accuracy, errors, target) <= levels

    listed = known & np.isin(thresholds, table)  # The best of every threshold would flatter the model.
    lowest_observed = next(iter(thresholds[observed & listed].tolist()), None)
    if certified.any():
        threshold, point = outcomes.plainest(thresholds[certified.argmax()]), sums[certified.argmax()]
        counts = point.total, point.successes, sample.families
        lowest_observed = threshold if lowest_observed is None else min(lowest_observed, threshold)
        return Certificate(threshold, target, *counts, lowest_observed, "certified", None)

    ready_representatives = tally(outcomes.is_ready & sample.representatives[outcomes.case])
    # Where no representative is ready yet, one in a family's worth of the ready cases will be.
    expected_representatives = np.maximum(ready_representatives, ready * sample.families / max(sample.cases, 1))
    evidence = np.minimum(effective, expected_representatives)
    more = more_cases_needed(accuracy[listed], evidence[listed], sample.cases, target, risk)
    reason: Reason = "not-accurate-enough" if more is None else "too-few-cases"
    return Certificate(None, target, 0, 0, sample.families, lowest_observed, reason, more)


def rate_p_value(sample: Sample, successes: Flags, counted: Flags, target: float) -> float:
    """For "the rate is at most the target", on one set of cases that was fixed beforehand."""
    own = counted & sample.representatives
    misses, hits = np.bincount(successes[own], minlength=2)
    p_value = binomial_p_value(hits, misses, target)
    if sample.families < sample.cases and own.any():
        of_families = (sample.family_of_case[cases] for cases in (successes & counted, counted))
        sums = RateSums.of_families(*(np.bincount(family, minlength=sample.families) for family in of_families))
        rate = np.array([sums.successes / sums.total])
        effective = sums.total / _design_effects_at_target(sample, [sums], rate, target)
        p_value = max(p_value, binomial_p_value(effective * rate, effective * (1 - rate), target)[0])
    return float(p_value)


def _representatives_pass(
    outcomes: ThresholdOutcomes, tally: Tally, is_fixed: Flags, target: float, risk: float
) -> Flags:
    """The thresholds that one case per family proves. Two tests share the risk, and passing either is enough."""
    boundary = calibrated_boundary(outcomes.sample.families, target, risk)
    own = outcomes.sample.representatives[outcomes.case]
    correct, wrong = outcomes.outcome == Outcome.READY_CORRECT, outcomes.outcome == Outcome.READY_WRONG

    # The boundary needs counts that only grow as the threshold falls. So an error stays an error at every lower
    # threshold, and a case is correct only if it stays so. For the standard gate this changes nothing.
    unknown = outcomes.outcome == Outcome.UNKNOWN
    ever_wrong = _here_or_higher(outcomes, wrong | (unknown & _here_or_higher(outcomes, ~unknown)))
    stays_correct = ~_here_or_lower(outcomes, ~correct) & ~ever_wrong
    on_the_walk = boundary.passes(tally(own & stays_correct), tally(own & ever_wrong))

    # Bonferroni's correction needs no such shape, and serves recipes whose answers change with the threshold.
    p_values = binomial_p_value(tally(own & correct)[is_fixed], tally(own & wrong)[is_fixed], target)
    on_the_walk[is_fixed] |= p_values <= (risk - boundary.risk) / len(THRESHOLDS)
    return on_the_walk


def _design_effects_at_target(sample: Sample, sums: list[RateSums], accuracy: Floats, target: float) -> Floats:
    """The design effect at each threshold, supposing that its true accuracy is only the target.

    The sample then missed some errors. The likeliest way to miss many is that they come as whole, large families.
    """
    sizes = np.sort(np.bincount(sample.family_of_case)).astype(np.float64)
    large_family = (sizes**3).sum() / (sizes**2).sum()
    share_seen = np.minimum((1 - accuracy) / (1 - target), 1)
    effects: Floats = share_seen * np.array([point.design_effect() for point in sums]) + (1 - share_seen) * large_family
    return effects


def _here_or_higher(outcomes: ThresholdOutcomes, steps: Flags) -> Flags:
    next_case = np.minimum.accumulate(np.where(steps, outcomes.case, outcomes.sample.cases)[::-1])[::-1]
    return np.asarray(next_case == outcomes.case)


def _here_or_lower(outcomes: ThresholdOutcomes, steps: Flags) -> Flags:
    return np.asarray(np.maximum.accumulate(np.where(steps, outcomes.case, -1)) == outcomes.case)
