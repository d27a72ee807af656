"""A comparison of strategies, as data. A rate is None when its denominator is 0."""

from typing import Any, Literal

from rehear.jsonio import Record
from rehear.reports.numbers import Interval
from rehear.reports.report import Basis, Group, Latency

Ending = Literal["correct-ready", "wrong-ready", "correct-review", "review", "failed"]


class TokensUsed(Record):
    input_tokens: int
    output_tokens: int


class StrategyFigures(Group, kw_only=True):
    """One strategy on some cases. `ready + review + failed` and `correct + wrong + unresolved` both make `cases`.

    A case has failed if the recipe raised, or sent it to review after a call had failed.
    """

    review: int
    correct_ready: int
    wrong_ready: int
    correct_review: int
    """Must-review cases that were sent to review, with no failure."""
    wrong: int
    unresolved: int
    coverage: float | None
    required_review_cases: int
    inappropriate_routing: int
    """Must-review cases that were let through."""
    calls: int
    failed_calls: int
    """Those that the strategy recovered from included."""
    fallback_calls: int
    """Calls to another model than the run's."""
    fallback_failures: int
    latency_ms: Latency
    usage: TokensUsed | None
    """None if any call's tokens are unknown."""
    cost: float | None
    """In dollars, as if this strategy had run alone."""
    cost_unknown: str | None
    models: list[str]


class Decision(Record, omit_defaults=True, gc=False):
    ending: Ending
    actual: dict[str, Any] | None = None
    error: str | None = None


class ChangedDecision(Record, gc=False):
    id: str
    expected: dict[str, Any]
    before: Decision
    after: Decision


class Shift(Record):
    """The change in a share of all cases, paired by case, with the family as the unit."""

    difference: float
    interval95: Interval | None


class Step(Record, kw_only=True):
    """A strategy against the one before it."""

    before: str
    after: str
    correct: Shift
    wrong: Shift
    """A mistake that became a failure still counts as one."""
    newly_failed: int
    """Cases that failed under this strategy and not under the one before."""
    changed: list[ChangedDecision]
    """Cases that ended otherwise, or that went through with another answer."""


class SharedBasis(Basis, kw_only=True):
    min_confidence: dict[str, float | None]
    """By strategy."""


class StrategiesReport(Record, kw_only=True):
    evidence: SharedBasis
    cases: int
    strategies: dict[str, StrategyFigures]
    groups: dict[str, dict[str, StrategyFigures]]
    """By each case's `metadata.group`, then by strategy."""
    steps: list[Step]
    limitations: list[str]
    passed: bool
    """False if a case failed under any strategy, or if a model changed between the splits."""
