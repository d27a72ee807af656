"""When nothing is certified: would more cases help, and about how many? Advice, with no guarantee."""

import math

import numpy as np
from scipy import special

from rehear.stats.arguments import Floats
from rehear.stats.boundary import RISK

_DOUBT = 2.0
"""Each threshold is judged as if it had this many more cases of the model's overall accuracy."""
_TYPICAL_LEVEL = 0.01
_POWER = 0.7


def more_cases_needed(accuracy: Floats, evidence: Floats, cases: int, families: int, target: float) -> int | None:
    """A sample size by the arcsine approximation to the binomial test, or None if no threshold looks good enough.

    `accuracy` is the ready accuracy at each threshold, and `evidence` the number of independent cases behind it.
    """
    if cases == 0:
        return math.ceil(math.log(RISK) / math.log(target))
    if not evidence.any():
        return None
    # The best of many thresholds flatters the model, most of all where few cases are ready.
    overall = accuracy[evidence.argmax()]
    error_rate = (evidence * (1 - accuracy) + _DOUBT * (1 - overall)) / (evidence + _DOUBT)
    promising = (error_rate < 1 - target) & (accuracy >= target)
    if not promising.any():
        return None
    evidence = evidence[promising]
    # A short run without errors does not show that there are none.
    error_rate = np.maximum(error_rate[promising], np.minimum(0.5 / evidence, (1 - target) / 5))
    effect = 2 * (np.arcsin(math.sqrt(1 - target)) - np.arcsin(np.sqrt(error_rate)))
    needed = ((special.ndtri(1 - _TYPICAL_LEVEL) + special.ndtri(_POWER)) / effect) ** 2
    growth = max(float((needed / evidence).min()), 1.25)
    return _round_up(cases * (growth - 1))


def _round_up(count: float) -> int:
    """To two significant digits, since the estimate has no more."""
    unit: int = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return math.ceil(count / unit) * unit
