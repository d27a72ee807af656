"""Computing one thing at a time. Interleaved, large pieces of work push one another out of the processor's cache."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

_PATIENCE_SECONDS = 0.02
_SHORTEST_SLEEP_SECONDS = 0.002
_FREE_FOR_ALL_SECONDS = 1


class Turns:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._first_in_line = asyncio.Lock()
        self._free_until = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait for the others only while they compute. One that sleeps, as a recipe may, holds nobody up."""
        async with self._first_in_line:
            is_held = await self._acquire()
        try:
            yield
        finally:
            if is_held:
                self._turn.release()

    async def _acquire(self) -> bool:
        is_held = False
        while not is_held and (started := time.monotonic()) >= self._free_until:
            computed = time.thread_time()
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    is_held = await self._turn.acquire()
            waited = time.monotonic() - started
            if waited > _SHORTEST_SLEEP_SECONDS and time.thread_time() - computed < waited / 4:
                self._free_until = time.monotonic() + _FREE_FOR_ALL_SECONDS
        return is_held
