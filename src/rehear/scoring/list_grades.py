"""How good a list is, where its contract says only whether it is allowed."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from rehear.scoring.expectations import Expectations


class Grade(NamedTuple):
    listed: int
    known: int
    """Names that the case excludes."""
    hits: int
    recall: float
    ndcg: float


class Grader:
    """Grades a list's first `k` names by one case's neighbours.

    A repeat uses a place and earns nothing. No denominator depends on the list, so no length can raise a figure.
    """

    def __init__(self, expected: dict[str, Any], examples: Sequence[str], k: int) -> None:
        self.wanted = wanted = msgspec.convert(expected, Expectations)
        self._k = k
        self._known = wanted.keys(wanted.exclude)
        self.labels = wanted.keys(wanted.neighbors) - self._known - wanted.keys(examples)

    def grade(self, names: Sequence[str]) -> Grade:
        keys = list(map(self.wanted.key, names[: self._k]))
        places = [keys.index(key) for key in self.labels.intersection(keys)]
        best = _gain(range(min(len(self.labels), self._k)))
        recall, ndcg = (len(places) / len(self.labels), _gain(places) / best) if places else (0, 0)
        return Grade(len(keys), sum(key in self._known for key in keys), len(places), recall, ndcg)


def _gain(places: Iterable[int]) -> float:
    """Discounted cumulative gain, with binary relevance and places that count from 0."""
    return math.fsum(1 / math.log2(place + 2) for place in places)
