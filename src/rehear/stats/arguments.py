"""Turn what callers pass into checked arrays, or say what is wrong with it."""

from collections.abc import Hashable, Iterable, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Counts = NDArray[np.int64]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]


def as_flags(values: ArrayLike, name: str) -> Flags:
    array = _as_numbers(values, name)
    _require((array == 0) | (array == 1), array, name, "true or false (1 or 0)")
    return array.astype(np.bool_, copy=False)


def as_confidences(values: ArrayLike) -> Floats:
    array = _as_numbers(values, "confidence")
    _require((array >= 0) & (array <= 1), array, "confidence", "between 0 and 1")
    return array.astype(np.float64, copy=False)


def as_counts(values: ArrayLike, name: str) -> Counts:
    array = _as_numbers(values, name)
    valid = array >= 0
    if array.dtype.kind == "f":
        valid &= np.isfinite(array) & (array == np.floor(array))
    _require(valid, array, name, "a whole number, 0 or more")
    return array.astype(np.int64, copy=False)


def as_rate_counts(successes: ArrayLike, totals: ArrayLike, prefix: str = "") -> tuple[Counts, Counts]:
    """Per-family successes and totals. `prefix` completes the arguments' names in messages."""
    successes_name, totals_name = f"{prefix}successes", f"{prefix}totals"
    hits, sizes = as_counts(successes, successes_name), as_counts(totals, totals_name)
    require_same_length(**{successes_name: hits, totals_name: sizes})
    _require(hits <= sizes, hits, successes_name, "at most its total")
    return hits, sizes


def number_families(families: Iterable[Hashable] | None, cases: int) -> Counts:
    """Dense family numbers. A case whose family is None gets a family of its own."""
    if families is None:
        return np.arange(cases, dtype=np.int64)
    numbers: dict[Hashable, int] = {}
    numbered = np.fromiter(
        (-1 if family is None else numbers.setdefault(family, len(numbers)) for family in families), np.int64
    )
    # A data frame marks a missing family with NaN, which would be one family or many by object identity.
    if any(isinstance(family, float | np.floating) and np.isnan(family) for family in numbers):
        raise ValueError("families contains NaN; use None for a case that has no family")
    if len(numbered) != cases:
        raise ValueError(f"lengths differ: correct has {cases}, families has {len(numbered)}")
    alone = numbered < 0
    numbered[alone] = len(numbers) + np.arange(np.count_nonzero(alone))
    return numbered


def require_same_length(**arrays: Sized) -> None:
    if len({len(array) for array in arrays.values()}) > 1:
        raise ValueError("lengths differ: " + ", ".join(f"{name} has {len(array)}" for name, array in arrays.items()))


def _as_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind == "O" and array.ndim == 1:  # As from a data frame's column of Python objects.
        array = np.asarray(array.tolist())
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be a flat sequence of numbers or booleans, with none missing")
    return array


def _require(valid: Flags, array: NDArray[Any], name: str, rule: str) -> None:
    if not valid.all():
        position = int(np.argmin(valid))
        raise ValueError(f"{name}[{position}] is {array[position]}, but must be {rule}")
