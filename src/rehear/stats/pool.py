"""Which case of an unlabelled pool to label next, with a certificate that holds however often one looks.

The cases stand in a random order. Those labelled are always all of its first few that reach some threshold. That set
grows downwards, to a lower threshold, or sideways, to more of the order. docs/statistics.md has the proof.
"""

import heapq
import math
from bisect import insort
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rehear.stats.arguments import Floats
from rehear.stats.grid import RISK
from rehear.stats.outcomes import Sample, plainest_between, scramble

_BETS = {0.2: 0.55, 0.45: 0.38, 0.75: 0.07}
"""The weight that is staked on each error rate, as a share of the rate that the target allows."""
_FIRST_WIDTH = 3.8
_MARGIN = 0.8
_PATIENCE = 4
"""It and the two before are in units of the fewest flawless labels that could show the target."""
_WORTHWHILE = 0.01
"""The gain in automation that is worth that patience."""

Advice = Literal["label", "little-to-gain", "not-accurate-enough", "pool-used-up"]


@dataclass(frozen=True)
class PoolCertificate:
    min_confidence: float | None
    labels: int
    """How many count so far. One that was given out of turn counts once its turn comes."""
    wrong: int
    next_case: int | None
    advice: Advice


class Pool:
    def __init__(self, sample: Sample, confidence: Floats, *, target: float = 0.95, risk: float = RISK) -> None:
        """A case that goes through at no threshold has a confidence below 0."""
        draws = scramble(sample.keys)
        order = np.argsort(draws, kind="stable")
        self._order, self._family = order[confidence[order] >= 0], sample.family_of_case
        self._confidence, self._ranked = confidence, np.sort(confidence)
        self._target, self._risk, self._fewest = target, risk, math.log(risk) / math.log(target)
        # The proof has the cases arrive at random times, so the first width is a time, and not a count.
        arrivals = np.cumsum(-np.log1p(-(scramble(draws[self._order]) >> np.uint64(11)).astype(np.float64) / 2**53))
        self._first_width = int(np.searchsorted(arrivals, _FIRST_WIDTH * self._fewest))

    def automated(self, threshold: float | None) -> int:
        return 0 if threshold is None else len(self._ranked) - int(np.searchsorted(self._ranked, threshold))

    def certify(self, correct: Mapping[int, bool]) -> PoolCertificate:
        """`correct` has the verdicts so far, by each case's position in the pool."""
        order, confidence, width = self._order, self._confidence, self._first_width
        below = sorted((-float(confidence[case]), int(case)) for case in order[:width])
        labelled: list[tuple[float, bool]] = []
        right_families: set[int] = set()
        threshold, certified, wrong, last_gain = math.inf, None, 0, (0, 0)
        while True:
            is_level = bool(below) and -below[0][0] == threshold  # Equal confidences pass a gate together.
            is_shown = not is_level and self._evidence(len(right_families), wrong) >= 1 / self._risk
            if is_shown:
                certified = plainest_between(-below[0][0] if below else -1.0, labelled[0][0])
                if self.automated(certified) >= last_gain[1] + _WORTHWHILE * len(confidence):
                    last_gain = len(labelled), self.automated(certified)
            goes_down = is_level or is_shown or self._margin_is_good(labelled)
            if goes_down and below:
                threshold, case = -below[0][0], heapq.heappop(below)[1]
            else:
                threshold = 0.0 if goes_down else threshold
                while width < len(order) and confidence[order[width]] < threshold:
                    heapq.heappush(below, (-float(confidence[order[width]]), int(order[width])))
                    width += 1
                if width == len(order):
                    return PoolCertificate(certified, len(labelled), wrong, None, "pool-used-up")
                case, width = int(order[width]), width + 1
            if case not in correct:
                advice = self._advice(certified, len(labelled), wrong, len(labelled) - last_gain[0])
                return PoolCertificate(certified, len(labelled), wrong, case, advice)
            insort(labelled, (float(confidence[case]), correct[case]))
            wrong += not correct[case]
            if correct[case]:  # Related cases tend to be right together, so a family is right only once.
                right_families.add(int(self._family[case]))

    def _evidence(self, right: int, wrong: int) -> float:
        """How much likelier these labels are from a model above the target than from one at it."""
        allowed = 1 - self._target
        return sum(
            weight * math.exp(min(right * math.log((1 - share * allowed) / self._target) + wrong * math.log(share), 99))
            for share, weight in _BETS.items()
        )

    def _margin_is_good(self, labelled: list[tuple[float, bool]]) -> bool:
        """While the least confident so far are right, a lower case adds as much evidence as any, and automates more."""
        count = max(round(_MARGIN * self._fewest), len(labelled) // 4)
        return sum(not is_right for _, is_right in labelled[:count]) <= max(1, 0.6 * (1 - self._target) * count)

    def _advice(self, certified: float | None, labels: int, wrong: int, without_gain: int) -> Advice:
        is_stalled = without_gain > _PATIENCE * self._fewest
        if certified is None:
            return (
                "not-accurate-enough" if is_stalled and wrong >= max(_BETS) * (1 - self._target) * labels else "label"
            )
        is_whole = self.automated(certified) + _WORTHWHILE * len(self._confidence) >= len(self._order)
        return "little-to-gain" if is_stalled or is_whole else "label"
