"""Making several calls at once."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

T = TypeVar("T")


async def all_settled(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Every result, or the first call's error once all have ended: the same error live and in replay."""
    first, *others = calls
    if not others:
        return [await first]
    results: list[T] = []
    for result in await asyncio.gather(first, *others, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
