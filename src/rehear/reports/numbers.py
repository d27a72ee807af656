"""How a report rounds."""

from decimal import ROUND_HALF_UP, Decimal
from typing import overload

Interval = tuple[float, float]


@overload
def rounded(value: float, places: int = 3) -> float: ...
@overload
def rounded(value: float | None, places: int = 3) -> float | None: ...
def rounded(value: float | None, places: int = 3) -> float | None:
    """Exact ties go up, so that 65/80 is 0.813. Python's own `round` gives 0.812."""
    if value is None or abs(value) >= 1e15:
        return value
    return float(Decimal(value).quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP))


def rate(part: int, whole: int) -> float | None:
    return rounded(part / whole) if whole else None


def rounded_interval(interval: Interval | None) -> Interval | None:
    return interval and (rounded(interval[0], 4), rounded(interval[1], 4))
