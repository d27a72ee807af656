"""What `monitor` finds, as data."""

from typing import Literal

from rehear.jsonio import Record
from rehear.reports.numbers import Interval
from rehear.stats.sequential import Status


class PromiseStanding(Record, kw_only=True):
    """The counts are of the sampled decisions that went through and fall under the promise."""

    label: str | None
    """None for the promise about every decision."""
    target_accuracy: float
    status: Status
    sampled: int
    wrong: int
    unlabelled: int
    accuracy: float | None
    """Among the labelled ones."""
    alarm_at: int | None = None
    """The count at which the alarm came."""
    since: str | None = None
    """About when accuracy fell."""
    accuracy_since: float | None = None


class Period(Record, kw_only=True):
    start: str
    decisions: int
    review_rate: float | None
    """The share that did not go through, failed ones included."""
    labelled: int
    """Sampled decisions that went through and have a label."""
    accuracy: float | None
    accuracy_interval95: Interval | None


class Signal(Record):
    """A reason to look. It says nothing of accuracy."""

    kind: Literal["review-rate", "failures", "confidence", "label-mix", "model"]
    detail: str


class Unsampled(Record):
    """Labels of decisions that were not drawn at random, or did not go through. No verdict rests on them."""

    ready: int = 0
    ready_wrong: int = 0
    review: int = 0
    unmatched: int = 0
    """Their ids are those of no decision in the log."""


class Monitoring(Record, kw_only=True):
    status: Status
    """Broken if any promise is, and holding if all are."""
    since: str | None
    promises: list[PromiseStanding]
    source: str
    policy: str
    """Its threshold and its run, in words."""
    decisions: int
    """Made under the policy."""
    ready: int
    failed: int
    audited_up_to: str | None
    """When the latest sampled decision with a label was made."""
    ready_since_sample: int
    """Decisions that went through after the last sample was drawn."""
    unlabelled: list[str]
    """The ids of sampled decisions that have no label yet."""
    unsampled: Unsampled
    signals: list[Signal]
    cautions: list[str]
    period: str
    """How long each of `periods` is."""
    periods: list[Period]
    exported: int | None = None
    """How many cases were written."""
