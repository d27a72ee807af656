"""The risk-coverage curve: how many cases are ready at each threshold, and how many of those are right."""

from dataclasses import dataclass

import numpy as np

from rehear.stats.arguments import Flags, Floats
from rehear.stats.grid import Outcome
from rehear.stats.intervals import RateSums
from rehear.stats.outcomes import Tally, ThresholdOutcomes, changes_of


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


def threshold_curve(outcomes: ThresholdOutcomes, *also: float) -> list[ThresholdPoint]:
    """One point for each threshold of the table, and for any that is named."""
    thresholds = np.union1d(outcomes.table_thresholds(), also)
    tally = Tally(outcomes.start, outcomes.is_first, thresholds)
    failed, unknown = (tally(outcomes.outcome == kind).tolist() for kind in (Outcome.FAILED, Outcome.UNKNOWN))
    return [
        ThresholdPoint(
            min_confidence=float(thresholds[index]),
            ready=sums.total,
            ready_correct=sums.successes,
            review=outcomes.sample.cases - sums.total - failed[index] - unknown[index],
            failed=failed[index],
            unknown=unknown[index],
            interval=sums.interval(),
        )
        for index, sums in enumerate(ready_sums(outcomes, thresholds))
    ]


def ready_sums(outcomes: ThresholdOutcomes, thresholds: Floats) -> list[RateSums]:
    """The sums behind ready accuracy at each threshold."""
    counted = outcomes.outcome == Outcome.READY_CORRECT, outcomes.is_ready
    if outcomes.sample.families == outcomes.sample.cases:
        tally = Tally(outcomes.start, outcomes.is_first, thresholds)
        return list(map(RateSums.of_independent_cases, *(tally(steps).tolist() for steps in counted)))

    # The steps of a family's cases, taken in order, are the steps of that family's two counts.
    family = outcomes.sample.family_of_case[outcomes.case]
    order = np.lexsort((outcomes.start, family))
    is_first = np.diff(family[order], prepend=-1) != 0
    right, ready = (_running_sum(changes_of(steps, outcomes.is_first)[order], is_first) for steps in counted)
    tally = Tally(outcomes.start[order], is_first, thresholds)
    terms = right, ready, right * right, ready * ready, right * ready, ready > 0, right > 0, right < ready
    return list(map(RateSums, *(tally(term).tolist() for term in terms)))


def _running_sum(values: Floats, is_first: Flags) -> Floats:
    sums = values.cumsum()
    running: Floats = sums - (sums - values)[is_first][is_first.cumsum() - 1]
    return running
