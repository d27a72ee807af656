"""How often the intervals of precision, recall and F1 hold the truth, and how often their comparisons cry wolf."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from rehear.stats import ItemCounts
from simulations.rates import FAMILY_SIZES

FIGURES = list(product(("precision", "recall", "f1"), ("micro", "macro")))


@dataclass(frozen=True)
class Tagger:
    """Tags follow Zipf's law, and the rarer ones are found less often."""

    families: int
    sizes: str
    tags: int
    recall: float
    """Of the commonest tag."""
    correlation: float
    """The chance that a case is a copy of its family's first, in its labels and in its answer."""

    @property
    def chances(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each tag: that a case has it, that it is then found, and that it is given to a case without it."""
        present = 0.4 / np.arange(1, self.tags + 1) ** 0.7
        recall = self.recall * np.linspace(1, 0.8, self.tags)
        return present, recall, present * (1 - self.recall) / 2 / (1 - present)

    def truth(self, measure: str, average: str) -> float:
        present, recall, false_alarm = self.chances
        found = present * recall
        given = found + (1 - present) * false_alarm
        whole = {"precision": given, "recall": present, "f1": (given + present) / 2}[measure]
        return float(found.sum() / whole.sum() if average == "micro" else (found / whole).mean())

    def draw(self, rng: np.random.Generator, redrawn: float) -> tuple[ItemCounts, ItemCounts]:
        """Two runs that are equally good, and that answer a `redrawn` share of the families independently."""
        sizes = FAMILY_SIZES[self.sizes](rng, (1, self.families))[0]
        family = np.repeat(np.arange(self.families), sizes)
        first = np.repeat(np.cumsum(sizes) - sizes, sizes)
        source = np.where(rng.random(len(family)) < self.correlation, first, np.arange(len(family)))
        labels, luck, other_luck = rng.random((3, len(family), self.tags))[:, source]
        present, recall, false_alarm = self.chances
        labelled = labels < present

        def run(dice: np.ndarray) -> ItemCounts:
            given = dice < np.where(labelled, recall, false_alarm)
            case, tag = np.nonzero(given | labelled)
            return ItemCounts.of(
                family[case], tag, *(table[case, tag] for table in (given & labelled, given, labelled))
            )

        return run(luck), run(np.where((rng.random(self.families) < redrawn)[family, None], other_luck, luck))


def measure_found(tagger: Tagger, *, samples: int, seed: int = 0) -> dict[tuple[str, str], tuple[float, float]]:
    """For each figure: the coverage of its interval, and how often two equal runs are called different."""
    rng = np.random.default_rng(seed)
    covered, alarms = ({figure: [] for figure in FIGURES} for _ in range(2))
    for sample in range(samples):
        before, after = tagger.draw(rng, redrawn=(0.2, 1)[sample % 2])
        for figure in FIGURES:
            if estimate := before.estimate(*figure):
                covered[figure].append(estimate.low <= tagger.truth(*figure) <= estimate.high)
            if change := before.change_to(after, *figure):
                alarms[figure].append(change.p_value < 0.05)
    return {figure: (float(np.mean(covered[figure])), float(np.mean(alarms[figure]))) for figure in FIGURES}
