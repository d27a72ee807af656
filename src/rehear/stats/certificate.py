"""The most permissive threshold whose ready accuracy meets a target with 95% confidence.

docs/statistics.md states the guarantee and its proof.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rehear.stats.arguments import Counts, Flags, Floats
from rehear.stats.boundary import RISK, binomial_p_value, calibrated_boundary
from rehear.stats.curve import ready_sums
from rehear.stats.grid import THRESHOLDS, Outcome
from rehear.stats.intervals import RateSums
from rehear.stats.outcomes import ThresholdOutcomes, count_at_thresholds, gate_outcomes
from rehear.stats.planning import more_cases_needed


@dataclass(frozen=True)
class Certificate:
    """A threshold that is safe for traffic drawn like the cases, or the reason why there is none."""

    min_confidence: float | None
    """The certified threshold. Of several that treat every case alike, the highest."""
    target: float
    ready: int
    """Cases ready at `min_confidence`; 0 when there is none."""
    ready_correct: int
    families: int
    observed_min_confidence: float | None
    """The lowest threshold that met the target on these cases. Exploratory: it often misses on new ones."""
    reason: Literal["certified", "too-few-cases", "not-accurate-enough"]
    more_cases: int | None
    """With too few cases, about how many more like these would give a good chance of a certificate."""


def certify_threshold(
    confidence: ArrayLike, correct: ArrayLike, *, target: float = 0.95, families: Iterable[Hashable] | None = None
) -> Certificate:
    """Certify a threshold for the standard gate, under which a case is ready when confidence >= threshold.

    `families` names each case's family; None, for one case or for all, means a family of its own.
    """
    return certify_outcomes(gate_outcomes(confidence, correct, families), target=target)


def certify_outcomes(outcomes: ThresholdOutcomes, *, target: float = 0.95) -> Certificate:
    """Certify a threshold from a recipe's own outcomes, by exact binomial tests that hold at all thresholds at once."""
    if not 0 < target < 1:
        raise ValueError(f"target must be above 0 and below 1, not {target}")
    target = float(target)
    sums = ready_sums(outcomes)
    ready = np.array([point.total for point in sums])
    accuracy = np.array([point.successes for point in sums]) / np.maximum(ready, 1)
    known = count_at_thresholds(outcomes.cases_per_pattern(), outcomes.patterns == Outcome.UNKNOWN) == 0
    observed = known & (accuracy >= target)

    representatives = outcomes.representatives_per_pattern()
    certified = observed & _representatives_pass(outcomes.patterns, representatives, target)
    effective = ready.astype(np.float64)
    if outcomes.families < outcomes.cases:
        # Representatives weigh every family alike, but in traffic a large family weighs more.
        effective /= _design_effects_at_target(outcomes, sums, accuracy, target)
        errors = effective * (1 - accuracy)
        levels = calibrated_boundary(outcomes.families, target).level_at(errors)
        certified &= binomial_p_value(effective * accuracy, errors, target) <= levels

    observed_min_confidence = THRESHOLDS[observed.argmax()] if observed.any() else None
    if certified.any():
        index = _highest_alike(outcomes, int(certified.argmax()))
        counts = sums[index].total, sums[index].successes
        return Certificate(
            THRESHOLDS[index], target, *counts, outcomes.families, observed_min_confidence, "certified", None
        )

    ready_representatives = count_at_thresholds(representatives, outcomes.patterns <= Outcome.READY_WRONG)
    # Where no representative is ready yet, one in a family's worth of the ready cases will be.
    expected_representatives = np.maximum(ready_representatives, ready * outcomes.families / max(outcomes.cases, 1))
    evidence = np.minimum(effective, expected_representatives)
    more = more_cases_needed(accuracy[known], evidence[known], outcomes.cases, target)
    reason: Literal["too-few-cases", "not-accurate-enough"] = "not-accurate-enough" if more is None else "too-few-cases"
    return Certificate(None, target, 0, 0, outcomes.families, observed_min_confidence, reason, more)


def _representatives_pass(patterns: NDArray[np.uint8], representatives: Counts, target: float) -> Flags:
    """The thresholds that one case per family proves. Two tests share the risk, and passing either is enough."""
    boundary = calibrated_boundary(int(representatives.sum()), target)
    correct, wrong = patterns == Outcome.READY_CORRECT, patterns == Outcome.READY_WRONG

    # The boundary needs counts that only grow as the threshold falls. So an error stays an error at every lower
    # threshold, and a case is correct only if it stays so. For the standard gate this changes nothing.
    unknown = patterns == Outcome.UNKNOWN
    ever_wrong = _here_or_higher(wrong | (unknown & _here_or_higher(~unknown)))
    stays_correct = np.logical_and.accumulate(correct, axis=1) & ~ever_wrong
    on_the_walk = boundary.passes(
        count_at_thresholds(representatives, stays_correct), count_at_thresholds(representatives, ever_wrong)
    )

    # Bonferroni's correction needs no such shape, and serves recipes whose answers change with the threshold.
    p_values = binomial_p_value(
        count_at_thresholds(representatives, correct), count_at_thresholds(representatives, wrong), target
    )
    return on_the_walk | (p_values <= (RISK - boundary.risk) / len(THRESHOLDS))


def _design_effects_at_target(
    outcomes: ThresholdOutcomes, sums: list[RateSums], accuracy: Floats, target: float
) -> Floats:
    """The design effect at each threshold, supposing that its true accuracy is only the target.

    The sample then missed some errors. The likeliest way to miss many is that they come as whole, large families.
    """
    sizes = np.sort(np.bincount(outcomes.family_of_case)).astype(np.float64)
    large_family = (sizes**3).sum() / (sizes**2).sum()
    share_seen = np.minimum((1 - accuracy) / (1 - target), 1)
    effects: Floats = share_seen * np.array([point.design_effect() for point in sums]) + (1 - share_seen) * large_family
    return effects


def _here_or_higher(table: Flags) -> Flags:
    return np.logical_or.accumulate(table[:, ::-1], axis=1)[:, ::-1]


def _highest_alike(outcomes: ThresholdOutcomes, index: int) -> int:
    """Raise a threshold for as long as no case's outcome changes.

    That automates the same cases, and sends to review any confidence lower than the sample has vouched for.
    """
    patterns = outcomes.patterns[outcomes.cases_per_pattern() > 0]
    while index + 1 < len(THRESHOLDS) and np.array_equal(patterns[:, index], patterns[:, index + 1]):
        index += 1
    return index
