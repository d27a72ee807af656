"""How often the corrected accuracy's interval holds the truth, and how wide it is beside that of people alone."""

from dataclasses import dataclass

import numpy as np

from rehear.stats import accuracy_interval, corrected_accuracy
from simulations.rates import Design

CASES = 1_500

JUDGES = {
    # From the true accuracy, the chances that the judge accepts a right answer and a wrong one.
    "lenient on 15% of all cases": lambda accuracy: (1, min(0.15 / (1 - accuracy), 1)),
    "harsh on 15% of all cases": lambda accuracy: (1 - 0.15 / accuracy, 0),
    "accepts 15% of wrong answers": lambda _: (1, 0.15),
    "rejects 15% of right answers": lambda _: (0.85, 0),
    "never wrong": lambda _: (1, 0),
    "useless": lambda _: (0.7, 0.7),
}


@dataclass(frozen=True)
class CorrectionFigures:
    coverage: float
    width: float
    """The mean width, as a share of that from people's verdicts alone."""
    normal_coverage: float
    """Of the paper's normal interval, which is untuned and ignores families."""


def measure_correction(
    judge: str, accuracy: float, verdicts: int, sizes: str = "1", *, samples: int, seed: int = 0
) -> CorrectionFigures:
    """People take whole families until they have given `verdicts`.

    In a family, answers are correlated by 0.5. In half of the families, the judge has the same luck on every case.
    """
    rng = np.random.default_rng(seed)
    on_right, on_wrong = JUDGES[judge](accuracy)
    design = Design(CASES if sizes == "1" else CASES // 5, sizes, 0 if sizes == "1" else 0.5, accuracy)
    corrected, alone, normal = [], [], []
    for size, chance in zip(*design.draw(rng, samples), strict=True):
        family = np.repeat(np.arange(design.families), size)
        right = rng.random(len(family)) < chance[family]
        is_shared = (rng.random(design.families) < 0.5)[family]
        luck = np.where(is_shared, rng.random(design.families)[family], rng.random(len(family)))
        accepted = luck < np.where(right, on_right, on_wrong)
        count = int(np.searchsorted(family, family[verdicts - 1], side="right"))
        names = None if sizes == "1" else family.tolist()

        found = corrected_accuracy(accepted.tolist(), right[:count].tolist() + [None] * (len(family) - count), names)
        corrected.append((found.low, found.high))
        alone.append(accuracy_interval(right[:count], names and names[:count]))
        errors, rest = right[:count].astype(float) - accepted[:count], accepted[count:]
        spread = 1.96 * np.sqrt(errors.var() / count + rest.var() / len(rest))
        normal.append(abs(rest.mean() + errors.mean() - accuracy) <= spread)
    low, high = np.array(corrected).T
    coverage = np.mean((low <= accuracy) & (accuracy <= high))
    return CorrectionFigures(
        float(coverage), float((high - low).mean() / np.diff(alone).mean()), float(np.mean(normal))
    )
