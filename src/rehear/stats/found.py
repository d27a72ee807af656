"""Precision, recall and F1 of tags or extracted values, with intervals in which the family is the unit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from rehear.stats.arguments import Counts, Floats, as_counts, require_same_length
from rehear.stats.intervals import RateSums, t_quantile

if TYPE_CHECKING:
    from rehear.stats.paired import Difference

Measure = Literal["precision", "recall", "f1"]
Average = Literal["micro", "macro"]

_F1_BIAS = 3 - 2 * math.sqrt(2)
"""The most by which the F1 of one item is too low on average: the peak of 2J / (1 + J) - J. It falls as 1 / n."""
_UNSEEN_CHANGES = 2
"""A macro comparison allows for this many more families having changed, so that few changes give no false certainty."""


class Estimate(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ItemCounts:
    """For each tag in each family: how many items were given, how many were labelled, and how many were both."""

    family: Counts
    tag: Counts
    found: Counts
    given: Counts
    labelled: Counts

    @classmethod
    def of(cls, family: ArrayLike, tag: ArrayLike, found: ArrayLike, given: ArrayLike, labelled: ArrayLike) -> Self:
        """Families and tags are numbers from 0. Entries that share both are added up."""
        names = ("family", "tag", "found", "given", "labelled")
        columns = dict(zip(names, map(as_counts, (family, tag, found, given, labelled), names), strict=True))
        require_same_length(**columns)
        if (columns["found"] > np.minimum(columns["given"], columns["labelled"])).any():
            raise ValueError("found cannot exceed given or labelled")
        kept = columns["given"] + columns["labelled"] > 0
        families, tags, *counts = (column[kept] for column in columns.values())
        width = int(families.max(initial=0)) + 1
        cells, cell = np.unique(tags * width + families, return_inverse=True)
        return cls(cells % width, cells // width, *(_sums(cell, count) for count in counts))

    def ratio(self, measure: Measure) -> tuple[Counts, Counts]:
        if measure == "f1":
            return 2 * self.found, self.given + self.labelled
        return self.found, self.given if measure == "precision" else self.labelled

    def estimate(self, measure: Measure, average: Average = "micro") -> Estimate | None:
        """None if there is nothing to count. Macro averages are over every tag that was given or labelled.

        There, a tag that has no precision or no recall counts as 0, as it does in scikit-learn.
        """
        if average == "micro":
            return _rate(measure, *(_sums(self.family, counts) for counts in self.ratio(measure)))
        if not (tags := list(self._of_each_tag(measure))):
            return None
        # MOVER (Zou and Donner, 2008) adds up the tags' own intervals. Tags that err together widen it.
        known = [tag for tag in tags if tag]
        by_cell = self._influence(measure)
        apart = _sum(by_cell**2)
        together = max(1.0, _sum(np.bincount(self.family, by_cell) ** 2) / apart) if apart else 1.0
        value = math.fsum(tag.value for tag in known)
        # A tag with a flawless record, or none right, has no width on one side, yet might have come out otherwise.
        below, above = (
            math.sqrt(together * math.fsum(max(reach, (tag.high - tag.low) / 2) ** 2 for tag, reach in sides))
            for sides in ([(tag, tag.value - tag.low) for tag in known], [(tag, tag.high - tag.value) for tag in known])
        )
        # A bias is shared by the tags, so it does not average out.
        above += len(tags) - len(known)
        if measure == "f1":
            above += _F1_BIAS * _sum(self._shares() ** 2)
        return Estimate(value / len(tags), max(value - below, 0) / len(tags), min((value + above) / len(tags), 1))

    def change_to(self, new: "ItemCounts", measure: Measure, average: Average = "micro") -> "Difference | None":
        """The paired difference from this run to another on the same families. None if either lacks the figure."""
        from scipy import special  # It is slow to load, and a report has no need of it.

        from rehear.stats.paired import Difference, paired_difference

        runs, size = (self, new), int(max(self.family.max(initial=0), new.family.max(initial=0))) + 1
        if average == "micro":
            return paired_difference(
                *(_sums(run.family, counts, size) for run in runs for counts in run.ratio(measure))
            )
        if not ((before := self.estimate(measure, average)) and (after := new.estimate(measure, average))):
            return None
        was, now = (np.bincount(run.family, run._influence(measure), size) for run in runs)
        families = len(np.union1d(self.family, new.family))
        error = math.sqrt(_sum((now - was) ** 2) + _UNSEEN_CHANGES * max(run._weight_of_family() for run in runs))
        change, reach = after.value - before.value, error * t_quantile(families - 1)
        p_value = float(2 * special.stdtr(max(families - 1, 1), -abs(change) / error))
        return Difference(change, max(change - reach, -1), min(change + reach, 1), p_value)

    def _shares(self) -> Floats:
        """Each entry's share of its tag. Their squares add up to 1 / n, with Kish's effective n."""
        items = self.given + self.labelled
        return items / _sums(self.tag, items)[self.tag]

    def _weight_of_family(self) -> float:
        """The mean square of a family's share in the macro average."""
        shares = np.bincount(self.family, self._shares()) / len(np.unique(self.tag))
        return _sum(shares**2) / int(np.count_nonzero(shares))

    def _influence(self, measure: Measure) -> Floats:
        """How far the macro average would move without each entry, as the jackknife asks."""
        part, whole = self.ratio(measure)
        parts, wholes = (_sums(self.tag, counts)[self.tag] for counts in (part, whole))
        rest = np.divide(parts - part, wholes - whole, out=np.zeros(len(part)), where=wholes > whole)
        own = np.divide(parts, wholes, out=np.zeros(len(part)), where=wholes > 0)
        return np.asarray((rest - own) / len(np.unique(self.tag)))

    def _of_each_tag(self, measure: Measure) -> Iterator[Estimate | None]:
        starts = np.unique(self.tag, return_index=True)[1]
        parts, wholes = (np.split(counts, starts)[1:] for counts in self.ratio(measure))
        return (_rate(measure, part, whole) for part, whole in zip(parts, wholes, strict=True))


def _rate(measure: Measure, part: Counts, whole: Counts) -> Estimate | None:
    """F1 counts each find twice. So its interval is that of J, the finds among all items, since F1 = 2J / (1 + J)."""
    sums = RateSums.of_families(part // 2, whole - part // 2) if measure == "f1" else RateSums.of_families(part, whole)
    if (bounds := sums.interval()) is None:
        return None
    low, high = (2 * bound / (1 + bound) if measure == "f1" else bound for bound in bounds)
    return Estimate(int(part.sum()) / int(whole.sum()), low, high)


def _sums(group: Counts, counts: Counts, groups: int = 0) -> Counts:
    return np.bincount(group, counts, groups).astype(np.int64)


def _sum(values: Floats | Counts) -> float:
    return math.fsum(values.tolist())  # Exact, so that the order of the families cannot matter.
