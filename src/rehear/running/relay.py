"""Bringing a wrapped client's call to the run's event loop, from whichever thread or loop makes it."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rehear.errors import RehearError
from rehear.models.exchange import Exchange
from rehear.models.wire import Wire


class LoopRelay:
    __slots__ = ("_exchange", "_loop")

    def __init__(self, exchange: Callable[[Wire, bytes, bool], Coroutine[Any, Any, Exchange]]) -> None:
        """`exchange` is also told whether the call has the loop's turns to wait for."""
        self._exchange = exchange
        self._loop = asyncio.get_running_loop()

    async def send(self, wire: Wire, request: bytes) -> Exchange:
        if asyncio.get_running_loop() is self._loop:
            return await self._exchange(wire, request, True)
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(self._exchange(wire, request, False), self._loop)
        )

    def send_blocking(self, wire: Wire, request: bytes) -> Exchange:
        call = self._exchange(wire, request, False)
        if asyncio._get_running_loop() is not self._loop:
            return asyncio.run_coroutine_threadsafe(call, self._loop).result()
        # A sync client inside `async def` holds the run's loop up, so the call needs one of its own meanwhile.
        with ThreadPoolExecutor(1) as beside:
            return beside.submit(contextvars.copy_context().run, asyncio.run, call).result()


class NoRelay:
    """For code that runs where its calls could not be recorded."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    async def send(self, wire: Wire, request: bytes) -> Exchange:
        return self.send_blocking(wire, request)

    def send_blocking(self, wire: Wire, request: bytes) -> Exchange:
        raise RehearError(self._reason)
