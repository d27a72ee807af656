"""Computing one thing at a time. Interleaved, large pieces of work push one another out of the processor's cache."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

_PATIENCE_SECONDS = 0.02


class Turns:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait for the others only while they compute. One that sleeps, as a recipe may, holds nobody up."""
        is_held = await self._acquire()
        try:
            yield
        finally:
            if is_held:
                self._lock.release()

    async def _acquire(self) -> bool:
        while True:
            computed = time.thread_time()
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    return await self._lock.acquire()
            if time.thread_time() - computed < _PATIENCE_SECONDS / 4:
                return False
