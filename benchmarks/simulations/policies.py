"""How often a policy with gates, stricter labels, a review rate or chosen labels breaks any of its promises."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rehear.stats import Outcome, Sample, certify_threshold
from rehear.stats.gates import Branches, certify_within
from rehear.stats.grid import RISK
from rehear.stats.pool import Pool
from rehear.stats.promises import certify_policy

TARGET, STRICT_TARGET, MOST_REVIEW = 0.95, 0.98, 0.2
FAMILY_SIZES = {"1": [1], "5": [5], "1 to 8": [1] * 6 + [3] * 3 + [8]}


class Figures(NamedTuple):
    miss_rate: float
    automated: float
    """The mean share of traffic. No certificate automates nothing."""


@dataclass(frozen=True)
class Traffic:
    """All the cases there are. Each column is for one model of a cascade, the last one being the largest."""

    confidence: np.ndarray
    correct: np.ndarray
    is_strict: np.ndarray
    """Whether the answer is the label with the stricter target."""
    family: np.ndarray
    """In rising order."""

    @classmethod
    def of(cls, confidence: np.ndarray, correct: np.ndarray) -> "Traffic":
        return cls(confidence, correct, np.zeros(len(correct), bool), np.arange(len(correct)))

    def sample(self, rng: np.random.Generator, cases: int) -> "Traffic":
        sizes = np.bincount(self.family)
        drawn = rng.integers(len(sizes), size=round(cases / sizes.mean()))
        family = np.repeat(np.arange(len(drawn)), sizes[drawn])
        within = np.arange(len(family)) - np.searchsorted(family, family)
        case = (np.cumsum(sizes) - sizes)[drawn][family] + within
        return Traffic(self.confidence[case], self.correct[case], self.is_strict[case], family)

    def keyed(self, rng: np.random.Generator) -> Sample:
        return Sample(self.family, rng.integers(2**64, size=len(self.family), dtype=np.uint64))

    def branches(self, rng: np.random.Generator, gates: int, *, labels: bool) -> Branches:
        """Of a cascade of the last so many models. The first costs a twentieth of the second."""
        cases, confidence, correct = len(self.family), self.confidence[:, -gates:], self.correct[:, -gates:]
        low, high = np.zeros((gates + 1, cases, gates)), np.ones((gates + 1, cases, gates))
        for gate in range(gates):
            high[gate, :, gate], low[gate + 1 :, :, gate] = confidence[:, gate], np.nextafter(confidence[:, gate], 2)
        outcome = np.append(~correct.T, np.full(cases, Outcome.REVIEW_WRONG)).astype(np.uint8)
        cost = np.repeat([0.05, 1.05, 1.05][-gates - 1 :], cases)
        case, label = np.tile(np.arange(cases), gates + 1), np.tile(self.is_strict * labels, gates + 1).astype(int)
        columns = case, low.reshape(-1, gates), high.reshape(-1, gates), outcome, cost, label
        return Branches(self.keyed(rng), *columns)

    def decided(self, thresholds: np.ndarray, floors: tuple[float, ...] = (0.0,)) -> tuple[np.ndarray, np.ndarray]:
        """Which cases go through, and which are right, worked out apart from the code under test."""
        confidence, correct = self.confidence[:, -len(thresholds) :], self.correct[:, -len(thresholds) :]
        passes = confidence >= thresholds
        first = np.arange(len(passes)), passes.argmax(axis=1)
        return passes[first] & (confidence[first] >= np.where(self.is_strict, floors[-1], floors[0])), correct[first]


def synthetic(model: str, sizes: str, *, labels: bool, cases: int = 100_000) -> Traffic:
    """`flat` is just under each target at every threshold, so that any certificate misses. Errors run in families."""
    rng = np.random.default_rng(0)
    family = np.repeat(np.arange(cases), rng.choice(FAMILY_SIZES[sizes], cases))[:cases]
    confidence, is_strict = rng.random((cases, 2)), (rng.random(cases) < 0.4)[family]
    allowed = np.where(is_strict & labels, 1 - STRICT_TARGET, 1 - TARGET)[:, None]
    error = allowed * 1.05 * np.ones(2) if model == "flat" else allowed * (1 - confidence) ** 2 * [12, 5]
    luck = np.where(rng.random((cases, 1)) < 0.7, rng.random((cases, 2))[family], rng.random((cases, 2)))
    return Traffic(confidence, luck >= error, is_strict, family)


def _is_under(through: np.ndarray, correct: np.ndarray, target: float) -> bool:
    return bool(through.any() and correct[through].mean() < target)


Trial = Callable[[Traffic, Traffic, np.random.Generator], tuple[bool, float] | None]
"""From all the traffic and a sample: whether a promise is broken, and the share automated. None if not certified."""


def promises(gates: int, *, labels: bool) -> Trial:
    def trial(traffic: Traffic, sample: Traffic, rng: np.random.Generator) -> tuple[bool, float] | None:
        found = certify_policy(sample.branches(rng, gates, labels=labels), [TARGET, STRICT_TARGET][: 1 + labels], RISK)
        if found.gates is None:
            return None
        through, correct = traffic.decided(found.gates, tuple(found.floors))
        misses_label = labels and _is_under(through & traffic.is_strict, correct, STRICT_TARGET)
        return misses_label or _is_under(through, correct, TARGET), through.mean()

    return trial


def review_rate(gates: int) -> Trial:
    def trial(traffic: Traffic, sample: Traffic, rng: np.random.Generator) -> tuple[bool, float] | None:
        if not (found := certify_within(sample.branches(rng, gates, labels=False), MOST_REVIEW, RISK)):
            return None
        through, correct = traffic.decided(found[0])
        return through.mean() < 1 - MOST_REVIEW or _is_under(through, correct, found[1]), through.mean()

    return trial


def _at_threshold(traffic: Traffic, threshold: float | None) -> tuple[bool, float] | None:
    if threshold is None:
        return None
    through, correct = traffic.decided(np.array([threshold]))
    return _is_under(through, correct, TARGET), through.mean()


def one_threshold(traffic: Traffic, sample: Traffic, rng: np.random.Generator) -> tuple[bool, float] | None:
    found = certify_threshold(sample.confidence[:, -1], sample.correct[:, -1], families=sample.family)
    return _at_threshold(traffic, found.min_confidence)


class _Reviewer(dict[int, bool]):
    """Labels whichever case is asked about, so many times. The certificate is looked at after every one."""

    def __init__(self, correct: np.ndarray, labels: int) -> None:
        self._correct, self._labels = correct, labels

    def __contains__(self, case: object) -> bool:
        if len(self) < self._labels:
            self[case] = bool(self._correct[case])
        return super().__contains__(case)


def chosen_labels(labels: int) -> Trial:
    def trial(traffic: Traffic, sample: Traffic, rng: np.random.Generator) -> tuple[bool, float] | None:
        found = Pool(sample.keyed(rng), sample.confidence[:, -1]).certify(_Reviewer(sample.correct[:, -1], labels))
        return _at_threshold(traffic, found.min_confidence)

    return trial


TRIALS = {
    "one threshold": one_threshold,
    "a stricter label": promises(1, labels=True),
    "two gates": promises(2, labels=False),
    "two gates and a stricter label": promises(2, labels=True),
    "a review rate": review_rate(1),
    "two gates and a review rate": review_rate(2),
    "600 chosen labels": chosen_labels(600),
}


def measure(trial: Trial, traffic: Traffic, *, cases: int, samples: int, seed: int = 0) -> Figures:
    rng = np.random.default_rng([seed, cases])
    found = [trial(traffic, traffic.sample(rng, cases), rng) or (False, 0.0) for _ in range(samples)]
    return Figures(*np.mean(found, axis=0).tolist())
