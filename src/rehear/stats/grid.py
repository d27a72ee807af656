"""The terms of every search: its risk, the table's thresholds, and what can happen at each. Imports no numpy."""

from enum import IntEnum

RISK = 0.05
"""The probability of certifying any policy that breaks a promise, or of a false alarm about one that does not."""
MOST_GATES = 8
"""More than these share one threshold."""

# Dividing two integers rounds once, so each value equals its decimal literal (0.07, not 7 * 0.01).
THRESHOLDS: tuple[float, ...] = (
    *(step / 100 for step in range(100)),
    *(step / 1_000 for step in range(991, 1_000)),
    *(step / 10_000 for step in range(9_991, 10_000)),
    1.0,
)
"""Ascending, and finer towards 1, where hosted models pile up. A case is ready when confidence >= threshold."""


class Outcome(IntEnum):
    """What became of one case at one threshold."""

    READY_CORRECT = 0
    READY_WRONG = 1
    REVIEW_CORRECT = 2
    REVIEW_WRONG = 3
    FAILED = 4
    UNKNOWN = 5
    """That threshold needs a model response that was never recorded."""


_DECIDED = ((Outcome.REVIEW_WRONG, Outcome.REVIEW_CORRECT), (Outcome.READY_WRONG, Outcome.READY_CORRECT))


def outcome_of(ready: bool, correct: bool) -> Outcome:
    return _DECIDED[ready][correct]
