"""A run makes many short-lived objects and few cycles, so Python's default schedule mostly rescans live ones."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_PER_COLLECTION = 50_000


@contextmanager
def collected_rarely() -> Iterator[None]:
    """The caller's own setting comes back afterwards, and is left alone if it is rarer still."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _ALLOCATIONS_PER_COLLECTION:
        yield
        return
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
