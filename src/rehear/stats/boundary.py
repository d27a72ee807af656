"""How many correct cases excuse a given number of errors, when every threshold gets a try.

Lowering the threshold adds cases one by one, so the counts of correct and wrong ready cases trace a walk. The
boundary is a series of exact binomial tests at strict levels, set so that the walk of a model exactly at the target
touches it anywhere with at most the allowed probability: a group-sequential design, computed exactly.
docs/statistics.md shows why no other model below the target touches it more often.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from rehear.stats.arguments import Counts, Flags, Floats
from rehear.stats.grid import RISK

_WALK_SHARE = 0.94
"""The boundary's part of the risk. What it leaves goes to a Bonferroni test, for outcomes that trace no walk."""
_MAX_ERRORS = 5_000
"""Where the staircase ends. With more errors than this, even a very strict test gives up little."""
_MAX_STEPS = 100
"""Bounds the time taken. With more possible errors than this, a step covers several error counts."""


@dataclass(frozen=True, eq=False)
class Boundary:
    """A staircase: up to `errors[i]` errors pass once there are at least `correct[i]` correct cases."""

    errors: Counts
    correct: Counts
    levels: Floats
    """The level of the binomial test at each step."""
    risk: float
    """The exact probability that a model at the target passes at some point."""

    def passes(self, correct: Counts, errors: Counts) -> Flags:
        needed = np.append(self.correct, np.iinfo(np.int64).max)
        return correct >= needed[np.searchsorted(self.errors, errors)]

    def level_at(self, errors: Floats) -> Floats:
        """The level for any number of errors, whole or not."""
        return np.interp(errors, self.errors, self.levels) if len(self.errors) else np.zeros(len(errors))


def binomial_p_value(correct: Counts | Floats, errors: Counts | Floats, target: float) -> Floats:
    """The exact one-sided binomial test of "accuracy is at most the target". Counts may be fractional."""
    return np.where(correct > 0, special.betainc(correct, errors + 1, target), 1.0)


@lru_cache(maxsize=256)
def calibrated_boundary(cases: int, target: float, risk: float = RISK) -> Boundary:
    """The boundary for a sample of this many independent cases. It depends on nothing else about the sample."""
    flawless, walk_risk = target**cases, risk * _WALK_SHARE
    if cases == 0 or flawless > risk:
        return Boundary(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), risk=0.0)
    if flawless > walk_risk:  # The smallest sample that could prove anything is allowed to.
        return Boundary(np.array([0]), np.array([cases]), np.array([risk]), risk=flawless)

    errors = _error_steps(min(math.ceil(cases * (1 - target)), _MAX_ERRORS))
    # `level` is that of the first step. The strictest worth having lets only a flawless sample pass.
    safe, unsafe = flawless * (1 + 1e-9), risk
    best = Boundary(np.array([0]), np.array([cases]), np.array([safe]), risk=flawless)
    level = walk_risk / 3 / (1 + math.log(len(errors)))
    while best.risk < 0.97 * walk_risk and unsafe > 1.005 * safe:
        if not safe < level < unsafe:
            level = (safe + unsafe) / 2
        boundary = _boundary_at(level, errors, cases, target)
        if boundary.risk <= walk_risk:
            best, safe = boundary, level
        else:
            unsafe = level
        level *= 0.985 * walk_risk / boundary.risk  # Risk is close to proportional to the level.
    return best


def crossing_probability(errors: Counts, correct: Counts, target: float) -> float:
    """The probability that independent cases, each right with probability `target`, ever pass the staircase."""
    most_errors = int(errors[-1])
    log_factorial = special.gammaln(np.arange(1, most_errors + 2))
    # waiting[i]: the probability of not having passed yet and having made `fewest + i` errors.
    waiting, fewest, reached, passed = np.ones(1), 0, 0, 0.0
    for allowed, needed in zip(errors.tolist(), correct.tolist(), strict=True):
        more_correct, room = needed - reached, most_errors + 1 - fewest
        if more_correct:
            waiting = np.convolve(waiting, _errors_on_the_way(more_correct, target, log_factorial[:room]))[:room]
        passed += float(waiting[: allowed + 1 - fewest].sum())
        waiting, fewest, reached = waiting[allowed + 1 - fewest :], allowed + 1, needed
        if not len(waiting):
            break
    return passed


def _errors_on_the_way(correct: int, target: float, log_factorial: Floats) -> Floats:
    """The negative binomial distribution of the errors made before this many more correct cases."""
    mean = correct * (1 - target) / target
    # Beyond this lies less than a rounding error's worth of probability.
    errors = np.arange(min(len(log_factorial), int(mean + (10 * math.sqrt(mean) + 30) / target)))
    constant = correct * math.log(target) - math.lgamma(correct)
    log_mass = special.gammaln(errors + correct) - log_factorial[: len(errors)] + errors * math.log1p(-target)
    mass: Floats = np.exp(log_mass + constant)
    return mass


def _error_steps(most_errors: int) -> Counts:
    if most_errors <= _MAX_STEPS:
        return np.arange(most_errors + 1)
    # Evenly spaced square roots make each step the same fraction of the count's standard deviation.
    return np.unique(np.round(np.linspace(0, math.sqrt(most_errors), _MAX_STEPS) ** 2).astype(np.int64))


def _boundary_at(level: float, errors: Counts, cases: int, target: float) -> Boundary:
    # The first steps are the easiest to pass by luck, so later ones get up to three times their level.
    levels = np.minimum(level * 3 * (errors + 1) / (errors + 3), RISK)
    correct = np.maximum.accumulate(np.ceil(special.btdtria(levels, errors + 1, target)).astype(np.int64))
    # A step matters only to walks with too many errors for the step before, and they may run out of cases.
    reachable = correct + np.append(0, errors[:-1] + 1) <= cases
    errors, correct = errors[reachable], correct[reachable]
    return Boundary(errors, correct, levels[reachable], crossing_probability(errors, correct, target))
