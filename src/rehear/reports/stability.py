"""What repeats show: how often the same case gets another answer."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from rehear import stats
from rehear.archive.records import Row
from rehear.reports.answers import MAX_LISTED, answer_text
from rehear.reports.columns import Families
from rehear.reports.numbers import rate, rounded_interval
from rehear.reports.report import Repeats, UnstableCase


@dataclass(slots=True)
class _Open:
    """A case whose repeats have not all been seen."""

    answers: Counter[str] = field(default_factory=Counter)
    correct: int = 0
    ready: int = 0


class Stability:
    def __init__(self, repeats: int) -> None:
        self._repeats = repeats
        self._open: dict[str, _Open] = {}
        self._families = Families()
        self._family_of_case: list[int] = []
        self._correct_of_case: list[int] = []
        self._correct_by_repeat = [0] * repeats
        self._failed = self._flips = self._ready_flips = 0
        self.unstable: list[UnstableCase] = []

    def add(self, row: Row) -> None:
        case = self._open.get(row.id) or self._open.setdefault(row.id, _Open())
        case.answers[answer_text(row) if row.error is None else f"error: {row.code}"] += 1
        case.correct += row.correct
        case.ready += row.ready
        self._correct_by_repeat[row.repeat] += row.correct
        self._failed += row.error is not None
        if case.answers.total() < self._repeats:
            return
        del self._open[row.id]
        self._family_of_case.append(self._families.number(row.family))
        self._correct_of_case.append(case.correct)
        flipped, ready_flipped = len(case.answers) > 1, 0 < case.ready < self._repeats
        self._flips += flipped
        self._ready_flips += ready_flipped
        if flipped or ready_flipped:
            self.unstable.append(UnstableCase(row.id, dict(sorted(case.answers.items())), case.ready))

    def figures(self) -> Repeats:
        cases = len(self._family_of_case)
        correct = np.bincount(self._family_of_case, self._correct_of_case).astype(np.int64)
        tried = np.bincount(self._family_of_case) * self._repeats
        self.unstable.sort(key=lambda case: (max(case.answers.values()), case.id))
        return Repeats(
            repeats=self._repeats,
            accuracy=rate(int(correct.sum()), cases * self._repeats),
            accuracy_interval95=rounded_interval(stats.rate_interval(correct, tried)),
            accuracy_by_repeat=[rate(count, cases) for count in self._correct_by_repeat],
            failed=self._failed,
            flip_rate=rate(self._flips, cases),
            ready_flip_rate=rate(self._ready_flips, cases),
            unstable_cases=self.unstable[:MAX_LISTED],
        )
