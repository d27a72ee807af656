"""What decisions show without labels: their number over time, and how the latest differ from earlier ones."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count
from typing import Any, NamedTuple

from rehear.archive.decisions import Decision
from rehear.jsonio import canonical, loads, preview
from rehear.phrasing import plural
from rehear.policy import Policy
from rehear.reports.monitoring import Period, Signal
from rehear.reports.numbers import rate, rounded_interval
from rehear.reports.run import Run
from rehear.stats.intervals import RateSums
from rehear.stats.shift import has_shifted

_MOST_PERIODS = 40
_DAY = 86_400
_WIDTHS = (5, 15, 60, 300, 900, 3_600, 10_800, 21_600, 43_200)
"""Each is a multiple of the one before, so periods can be joined."""
_WINDOW = 1_000
"""How many of the latest decisions are compared with earlier ones."""


class Clock(NamedTuple):
    """Words for a decision's `time`, which in a file of predictions is its row."""

    moment: Callable[[float], str]
    duration: Callable[[int], str]


class Timeline:
    """Counts of each status, and of `right` and `wrong` labels, in periods that widen so that there are never many."""

    def __init__(self) -> None:
        self.width = 1
        self._wider = chain(_WIDTHS, (_DAY * 2**power for power in count()))
        self._counts: dict[int, Counter[str]] = {}

    def add(self, time: float, what: str) -> None:
        if (counts := self._counts.get(int(time // self.width))) is None:
            self._counts[int(time // self.width)] = Counter()
            while max(self._counts) - min(self._counts) >= _MOST_PERIODS:
                self._widen()
            counts = self._counts[int(time // self.width)]
        counts[what] += 1

    def _widen(self) -> None:
        width, joined = next(self._wider), defaultdict[int, Counter[str]](Counter)
        for index, counts in self._counts.items():
            joined[index * self.width // width] += counts
        self.width, self._counts = width, joined

    def total(self) -> Counter[str]:
        return sum(self._counts.values(), Counter())

    def periods(self, clock: Clock) -> Iterator[Period]:
        for index in range(min(self._counts, default=0), max(self._counts, default=-1) + 1):
            counts = self._counts.get(index, Counter())
            labelled = counts["right"] + counts["wrong"]
            decisions = counts.total() - labelled
            interval = RateSums.of_independent_cases(counts["right"], labelled).interval()
            yield Period(
                start=clock.moment(index * self.width).removesuffix(" 00:00:00 UTC" if self.width >= _DAY else ""),
                decisions=decisions,
                review_rate=rate(decisions - counts["ready"], decisions),
                labelled=labelled,
                accuracy=rate(counts["right"], labelled),
                accuracy_interval95=rounded_interval(interval),
            )


class Traffic:
    """The decisions of one policy, given in order of time."""

    def __init__(self) -> None:
        self.timeline, self.size = Timeline(), 0
        self._first: list[Decision] = []
        self._latest: deque[Decision] = deque(maxlen=_WINDOW)
        self._models: dict[tuple[str, ...], float] = {}

    def add(self, decision: Decision) -> None:
        self.timeline.add(decision.time, decision.status)
        self.size += 1
        if self.size <= _WINDOW:
            self._first.append(decision)
        self._latest.append(decision)
        self._models.setdefault(decision.models, decision.time)

    def signals(self, policy: Policy, clock: Clock) -> list[Signal]:
        half, latest = min(self.size // 2, _WINDOW), list(self._latest)
        comparisons = [
            (_Mix(_development(policy)), "in the policy's development run", _Mix(latest)),
            (_Mix(self._first[:half]), f"in the first {half:,}", _Mix(latest[len(latest) - half :])),
        ]
        found: dict[str, Signal] = {signal.kind: signal for signal in _over_certified_rate(policy, latest)}
        for before, where, after in comparisons:
            for kind, what, was, now in after.shifts_from(before):
                detail = f"{what} is {now} in the last {plural(after.size, 'decision')}, and was {was} {where}."
                found.setdefault(kind, Signal(kind, detail))
        return [*self._new_models(policy, clock), *found.values()]

    def _new_models(self, policy: Policy, clock: Clock) -> Iterator[Signal]:
        known = set(policy.selected_on.returned_models if policy.selected_on else next(filter(None, self._models), ()))
        for models, time in self._models.items():
            for model in models:
                if model not in known:
                    known.add(model)
                    yield Signal("model", f"A new model, {model}, first answered at {clock.moment(time)}.")


def _over_certified_rate(policy: Policy, latest: list[Decision]) -> Iterator[Signal]:
    held = sum(decision.status != "ready" for decision in latest)
    certified = policy.selected_on.certified_review_rate if policy.selected_on else None
    interval = RateSums.of_independent_cases(held, len(latest)).interval()
    if isinstance(certified, float) and interval and interval[0] > certified:
        found = f"{held / len(latest):.1%} in the last {plural(len(latest), 'decision')}"
        yield Signal("review-rate", f"The review rate is {found}, and was certified to be at most {certified:.1%}.")


def _development(policy: Policy) -> Iterator[Decision]:
    """The cases on which a policy was frozen, if it was read from their run."""
    if policy.folder and policy.selected_on and (run := Run(policy.folder)).folder.row_log.exists():
        for row in run.folder.rows(skim=True) if run.run_id == policy.selected_on.run_id else ():
            if not (row.repeat or row.learnt):
                yield Decision(row.id, 0, row.status, row.confidence, row.actual or {})


class _Mix:
    """How some decisions are spread over statuses, bands of confidence and labels."""

    def __init__(self, decisions: Iterable[Decision]) -> None:
        self._statuses: Counter[str] = Counter()
        self._bands: Counter[int] = Counter()
        self._confidence = 0.0
        self._labels: defaultdict[str, Counter[bytes]] = defaultdict(Counter)
        for decision in decisions:
            self._statuses[decision.status] += 1
            if decision.confidence is not None:
                self._bands[int(decision.confidence * 20)] += 1
                self._confidence += decision.confidence
            for path, value in decision.labels.items():
                self._labels[path][canonical(value)] += 1
        self.size = self._statuses.total()

    def shifts_from(self, before: "_Mix") -> Iterator[tuple[Any, str, str, str]]:
        """The kind of each, what shifted, what it was and what it is."""
        both = before, self
        for kind, what, status in (
            ("review-rate", "The review rate", "review"),
            ("failures", "The failure rate", "failed"),
        ):
            if has_shifted(*(Counter({True: (n := mix._statuses[status]), False: mix.size - n}) for mix in both)):
                was, now = (f"{mix._statuses[status] / mix.size:.1%}" for mix in both)
                yield kind, what, was, now
        if has_shifted(before._bands, self._bands):
            was, now = (f"{mix._confidence / mix._bands.total():.3f}" for mix in both)
            yield "confidence", "Confidence is spread differently. Its mean", was, now
        for path, labels in self._labels.items():
            if has_shifted(earlier := before._labels.get(path, Counter()), labels):
                shares = {
                    label: (earlier[label] / earlier.total(), labels[label] / labels.total())
                    for label in earlier + labels
                }
                label, (then, since) = max(shares.items(), key=lambda item: abs(item[1][0] - item[1][1]))
                what = f"The mix of labels has changed. The share of {preview(loads(label), 60)}"
                yield "label-mix", what, f"{then:.1%}", f"{since:.1%}"
