"""How often `stats.monitor` is wrong, and how soon it is right: `PYTHONPATH=benchmarks python -m simulations.alarms`"""

from collections.abc import Iterator

import numpy as np

from rehear.stats import monitor

TARGET = 0.95
HEALTHY = 0.965


def _runs(samples: int, *stretches: tuple[int, float]) -> Iterator[np.ndarray]:
    """Each stretch is a number of labels, and their accuracy."""
    rng = np.random.default_rng(0)
    for _ in range(samples):
        yield np.concatenate([rng.random(labels) < accuracy for labels, accuracy in stretches])


def false_alarms(*, labels: int, samples: int, target: float = TARGET) -> float:
    """At exactly the target, with a look after every label."""
    return float(np.mean([monitor(run, target).status == "broken" for run in _runs(samples, (labels, target))]))


def labels_to_alarm(accuracy: float, *, after: int, samples: int) -> float:
    """The median, from a fall that follows `after` healthy labels."""
    alarms = (monitor(run, TARGET).alarm_at for run in _runs(samples, (after, HEALTHY), (3_000, accuracy)))
    return float(np.median([(alarm or np.inf) - after for alarm in alarms]))


def error_of_since(accuracy: float, *, after: int, samples: int) -> float:
    """The median distance from the first label after the fall to the one that is named."""
    named = (monitor(run, TARGET).broken_since for run in _runs(samples, (after, HEALTHY), (3_000, accuracy)))
    return float(np.median([abs(since - after - 1) for since in named if since]))


def labels_until(holding: bool, accuracy: float, *, after: tuple[int, float] = (0, 1), samples: int) -> float:
    """The median until the promise is first said to hold, or first not to, with a look at every tenth label."""

    def first(run: np.ndarray) -> float:
        looks = (count for count in range(10, 5_001, 10) if _is_holding(run[: after[0] + count]) == holding)
        return next(looks, np.inf)

    return float(np.median([first(run) for run in _runs(samples, after, (5_000, accuracy))]))


def false_holdings(*, labels: int, samples: int) -> float:
    """At exactly the target. The evidence peaks just before a mistake, so only those looks are needed."""
    runs = _runs(samples, (labels, TARGET))
    return float(np.mean([any(_is_holding(run[:at]) for at in [*np.flatnonzero(~run), labels]) for run in runs]))


def _is_holding(run: np.ndarray) -> bool:
    return monitor(run, TARGET).status == "holding"


def print_alarms(samples: int) -> None:
    fewer = max(samples // 10, 1)  # These take a call for each look.
    print(f"\nAt exactly {TARGET:.0%}:")
    print(f"an alarm within 10,000 labels {false_alarms(labels=10_000, samples=samples):.1%}")
    print(f'"holding" at any of 2,000 labels {false_holdings(labels=2_000, samples=samples):.1%}')
    print("\n| Falls to | Alarm, from the start | After 2,000 | Error of since | Holding ends, after 2,000 at 99% |")
    for accuracy in (0.93, 0.9, 0.85, 0.75):
        figures = (
            labels_to_alarm(accuracy, after=0, samples=samples),
            labels_to_alarm(accuracy, after=2_000, samples=samples),
            error_of_since(accuracy, after=2_000, samples=samples),
            labels_until(False, accuracy, after=(2_000, 0.99), samples=fewer),
        )
        print(f"| {accuracy:.0%} |", " | ".join(f"{figure:,.0f}" for figure in figures), "|")
    for accuracy in (1, 0.99, 0.98, 0.97):
        later = np.mean([_is_holding(run) for run in _runs(samples, (5_000, accuracy))])
        print(f'At {accuracy:.0%}, "holding" comes after {labels_until(True, accuracy, samples=fewer):,.0f}', end=" ")
        print(f"labels, and is said at the 5,000th in {later:.0%} of runs")


if __name__ == "__main__":
    print_alarms(2_000)
