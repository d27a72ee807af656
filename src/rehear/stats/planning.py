"""When nothing is certified: would more cases help, and about how many? Advice, with no guarantee."""

import math

import numpy as np
from scipy import special

from rehear.stats.arguments import Floats
from rehear.stats.boundary import binomial_p_value
from rehear.stats.grid import RISK

_DOUBT = 2.0
"""Each threshold is judged as if it had this many more cases of the model's overall accuracy."""
_LUCK = 0.05
"""If a model is clearly under the target overall, a threshold must be better than the whole at this test level."""
_TYPICAL_LEVEL = 0.01
"""About the level at which the boundary tests a sample of some hundreds or thousands of cases."""
_POWER = 0.7


def more_cases_needed(accuracy: Floats, evidence: Floats, cases: int, target: float, risk: float) -> int | None:
    """A sample size by the arcsine approximation to the binomial test, or None if no threshold looks good enough.

    `accuracy` is the ready accuracy at each threshold, and `evidence` the number of independent cases behind it.
    """
    if cases == 0:
        return math.ceil(math.log(risk) / math.log(target))
    if not evidence.any():
        return None
    # The best of many thresholds flatters the model, most of all where few cases are ready.
    widest = evidence.argmax()
    overall = accuracy[widest]
    error_rate = (evidence * (1 - accuracy) + _DOUBT * (1 - overall)) / (evidence + _DOUBT)
    promising = (accuracy >= target) & (error_rate < 0.99 * (1 - target))  # Any closer takes millions of cases.
    clearly_under = binomial_p_value(evidence * (1 - accuracy), evidence * accuracy, 1 - target) <= _LUCK / 2
    if clearly_under[widest]:
        promising &= binomial_p_value(evidence * accuracy, evidence * (1 - accuracy), overall) <= _LUCK
    if not promising.any():
        return None
    evidence = evidence[promising]
    # A short run without errors does not show that there are none.
    error_rate = np.maximum(error_rate[promising], np.minimum(0.5 / evidence, (1 - target) / 5))
    effect = 2 * (np.arcsin(math.sqrt(1 - target)) - np.arcsin(np.sqrt(error_rate)))
    needed = ((special.ndtri(1 - _TYPICAL_LEVEL * risk / RISK) + special.ndtri(_POWER)) / effect) ** 2
    # The sample at hand did fail, whatever the approximation says of it.
    growth = max(float((needed / evidence).min()), 1.25)
    return round_up(cases * (growth - 1))


def round_up(count: float) -> int:
    """To two significant digits, since the estimate has no more."""
    unit: int = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return math.ceil(count / unit) * unit
