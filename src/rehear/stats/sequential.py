"""Whether a promised accuracy still holds, by tests that may be looked at after every label, for ever.

Both tests bet on the labels. A bet on the error rate `q`, against the allowed rate `p`, is multiplied by `q / p` for a
wrong decision and by `(1 - q) / (1 - p)` for a right one. While the truth is on the other side of `p`, its expected
factor is at most 1. One unit of wealth is shared among several `q` and among all the labels at which a bet may start,
so the total is a nonnegative supermartingale, and by Ville's inequality it ever reaches `1 / risk` with a chance of at
most `risk`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rehear.stats.arguments import Flags, Floats, as_flags, require_same_length
from rehear.stats.grid import RISK

_WORSE = (1.5, 2.2, 3.3, 7.0)
_BETTER = (0.02, 0.35, 0.7)
"""The odds of a mistake that are bet on, as multiples of the odds that the target allows."""
_HALF_STAKED = 5_000
"""By this label, half is staked of what was not at once. The rest dwindles, but never runs out."""
_DOUBT = 20
"""Earlier labels do not vouch for a latest stretch that is this many times likelier after a fall than without one."""

Status = Literal["holding", "not-enough-evidence", "broken"]


@dataclass(frozen=True)
class Standing:
    status: Status
    alarm_at: int | None = None
    """The count of decisions at which the alarm came."""
    broken_since: int | None = None
    """The likeliest count at which accuracy fell. It is an estimate, with no guarantee."""


def monitor(
    correct: ArrayLike, target: float = 0.95, *, labelled: ArrayLike | None = None, risk: float = RISK
) -> Standing:
    """Test audited decisions, in an order that was fixed before their labels were known.

    If each is right with a chance of at least `target`, whatever came before, the chance of an alarm at any count is at
    most `risk`. If each is with a chance of at most `target`, so is the chance of ever being told "holding".

    A decision that is not `labelled` counts as right for the alarm and as wrong for "holding". Either wealth is then
    at most what the true labels would give, so it does not matter which were labelled first.
    """
    for name, share in (("target", target), ("risk", risk)):
        if not 0 < share < 1:
            raise ValueError(f"{name} is {share}, but must lie between 0 and 1")
    right = as_flags(correct, "correct")
    known = np.ones_like(right) if labelled is None else as_flags(labelled, "labelled")
    require_same_length(correct=right, labelled=known)
    wrong, stakes = known & ~right, _stakes(len(right), at_once=0.15)

    wealth = _shared(_WORSE, lambda odds: _restarted(_gains(wrong, target, odds), stakes))
    if (reached := np.flatnonzero(wealth >= -np.log(risk))).size:
        alarm_at = int(reached[0]) + 1
        return Standing("broken", alarm_at, alarm_at - int(_looking_back(wrong[:alarm_at], target, _WORSE).argmax()))
    return Standing("holding" if _is_holding(wrong | ~known, target, risk) else "not-enough-evidence")


def _is_holding(wrong: Flags, target: float, risk: float) -> bool:
    """Reading back from the newest label, the bets on a better accuracy win before any stretch raises doubt."""
    better, worse = _looking_back(wrong, target, _BETTER), _looking_back(wrong, target, _WORSE)
    stakes = _stakes(len(wrong), at_once=0.5)  # A certified policy is likelier to be good from the start than bad.
    won = np.flatnonzero(np.logaddexp.accumulate(better + stakes[::-1]) >= -np.log(risk))
    return bool(won.size and (worse - better)[: won[0] + 1].max() < np.log(_DOUBT))


# Stakes, gains and wealth are all logarithms.


def _stakes(labels: int, *, at_once: float) -> Floats:
    """What is first bet at each label. Over an endless run they add up to 1."""
    count = np.arange(labels, dtype=np.float64) + _HALF_STAKED
    stakes = (1 - at_once) * _HALF_STAKED / (count * (count + 1))
    stakes[:1] += at_once
    return np.log(stakes)


def _gains(wrong: Flags, target: float, odds: float) -> Floats:
    return np.log(np.where(wrong, odds, 1.0) / (target + odds * (1 - target)))


def _restarted(gains: Floats, stakes: Floats) -> Floats:
    """After each label, the worth of all the bets that have started."""
    total = gains.cumsum()
    worth: Floats = total + np.logaddexp.accumulate(stakes - (total - gains))
    return worth


def _looking_back(wrong: Flags, target: float, bets: Sequence[float]) -> Floats:
    """What the bets gain on the last label, on the last two, and so on."""
    return _shared(bets, lambda odds: _gains(wrong[::-1], target, odds).cumsum())


def _shared(bets: Sequence[float], worth: Callable[[float], Floats]) -> Floats:
    mean: Floats = reduce(np.logaddexp, map(worth, bets)) - np.log(len(bets))
    return mean
