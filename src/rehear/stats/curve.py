"""The risk-coverage curve: how many cases are ready at each threshold, and how many of those are right."""

from dataclasses import dataclass

import numpy as np

from rehear.stats.grid import THRESHOLDS, Outcome
from rehear.stats.intervals import RateSums
from rehear.stats.outcomes import ThresholdOutcomes, count_at_thresholds


@dataclass(frozen=True)
class ThresholdPoint:
    """Counts at one threshold. `ready`, `review`, `failed` and `unknown` add up to all the cases."""

    min_confidence: float
    ready: int
    ready_correct: int
    review: int
    failed: int
    unknown: int
    interval: tuple[float, float] | None
    """95% for ready accuracy, family-aware. It does not allow for picking the best-looking threshold."""


def threshold_curve(outcomes: ThresholdOutcomes) -> list[ThresholdPoint]:
    """One point for each of `THRESHOLDS`."""
    cases = outcomes.cases_per_pattern()
    failed = count_at_thresholds(cases, outcomes.patterns == Outcome.FAILED).tolist()
    unknown = count_at_thresholds(cases, outcomes.patterns == Outcome.UNKNOWN).tolist()
    return [
        ThresholdPoint(
            min_confidence=THRESHOLDS[index],
            ready=sums.total,
            ready_correct=sums.successes,
            review=outcomes.cases - sums.total - failed[index] - unknown[index],
            failed=failed[index],
            unknown=unknown[index],
            interval=sums.interval(),
        )
        for index, sums in enumerate(ready_sums(outcomes))
    ]


def ready_sums(outcomes: ThresholdOutcomes) -> list[RateSums]:
    """The sums behind ready accuracy at each threshold."""
    correct = outcomes.patterns == Outcome.READY_CORRECT
    ready = correct | (outcomes.patterns == Outcome.READY_WRONG)
    if outcomes.families == outcomes.cases:
        cases = outcomes.cases_per_pattern()
        successes, totals = count_at_thresholds(cases, correct), count_at_thresholds(cases, ready)
        return list(map(RateSums.of_independent_cases, successes.tolist(), totals.tolist()))

    # A families-by-thresholds table could take gigabytes, so one column is kept and updated with what changes.
    correct_steps, ready_steps = (np.diff(table.T.astype(np.int8), axis=0, prepend=0) for table in (correct, ready))
    successes, totals = np.zeros((2, outcomes.families), np.int64)
    sums = []
    for correct_step, ready_step in zip(correct_steps, ready_steps, strict=True):
        changed = np.flatnonzero(((correct_step != 0) | (ready_step != 0)).take(outcomes.pattern_of_case))
        families, patterns = outcomes.family_of_case[changed], outcomes.pattern_of_case[changed]
        np.add.at(successes, families, correct_step[patterns])
        np.add.at(totals, families, ready_step[patterns])
        sums.append(RateSums.of_families(successes, totals))
    return sums
