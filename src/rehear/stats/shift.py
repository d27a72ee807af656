"""Whether two sets of counts differ by more than chance, and by enough to matter."""

from collections import Counter
from typing import Any

import numpy as np

_CHANCE = 0.001
_LEAST_MOVED = 0.05
"""With enough counts any difference is beyond chance, so this share of them must also have moved."""
_LEAST_EXPECTED = 5


def has_shifted(before: Counter[Any], after: Counter[Any]) -> bool:
    """By Pearson's chi-squared test, in which the rare categories are pooled."""
    from scipy import special

    if not (before.total() and after.total()):
        return False
    counts = np.array([(before[key], after[key]) for key in before + after], dtype=np.float64)
    sides = counts.sum(axis=0) / counts.sum()
    is_rare = counts.sum(axis=1) * sides.min() < _LEAST_EXPECTED
    if is_rare.any():
        counts = np.vstack([counts[~is_rare], counts[is_rare].sum(axis=0)])
    expected = np.outer(counts.sum(axis=1), sides)
    moved = np.abs(np.diff(counts / counts.sum(axis=0))).sum() / 2
    return bool(
        moved >= _LEAST_MOVED and special.chdtrc(len(counts) - 1, ((counts - expected) ** 2 / expected).sum()) < _CHANCE
    )
