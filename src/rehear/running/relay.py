"""Bringing a wrapped client's call to the run's event loop, from whichever thread or loop makes it."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from rehear.errors import RehearError
from rehear.models.connection import HOLDS_UP_THE_LOOP
from rehear.models.exchange import Exchange
from rehear.models.wire import Wire

NO_RAY = "A wrapped client holds a key, which no Ray worker is given. Leave out --executor ray."
_PATIENCE_SECONDS = 10
_BLOCKED = (
    "A thread's call to a wrapped client cannot go ahead while an `async def` blocks the event loop, as it does by "
    "waiting for that thread. Use `await asyncio.to_thread(...)`, or make it a plain function."
)
_HELD_UP: set[asyncio.AbstractEventLoop] = set()
"""The loops that a sync client's call blocks just now. That comes to an end."""


class LoopRelay:
    __slots__ = ("_exchange", "_loop", "refuse")

    def __init__(
        self,
        exchange: Callable[[Wire, bytes, bool], Coroutine[Any, Any, Exchange]],
        refuse: Callable[[str], RehearError],
    ) -> None:
        """`exchange` is also told whether the call has the loop's turns to wait for."""
        self._exchange = exchange
        self.refuse = refuse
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
            return self._from_thread(call)
        # A sync client inside `async def` holds the run's loop up, so the call needs one of its own meanwhile.
        context = contextvars.copy_context()
        context.run(HOLDS_UP_THE_LOOP.set, True)
        with ThreadPoolExecutor(1) as beside:
            _HELD_UP.add(self._loop)
            try:
                return beside.submit(context.run, asyncio.run, call).result()
            finally:
                _HELD_UP.discard(self._loop)

    def _from_thread(self, call: Coroutine[Any, Any, Exchange]) -> Exchange:
        """An `async def` that waits for this thread blocks the loop, which would then never take the call."""
        outcome = asyncio.run_coroutine_threadsafe(call, self._loop)
        waited = 0
        while not wait([outcome], 1).done and inspect.getcoroutinestate(call) == inspect.CORO_CREATED:
            waited = 0 if self._loop in _HELD_UP else waited + 1
            if waited >= _PATIENCE_SECONDS:
                outcome.cancel()
                raise self.refuse(_BLOCKED)
        return outcome.result()


class NoRelay:
    """For code that runs where its calls could not be recorded."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    async def send(self, wire: Wire, request: bytes) -> Exchange:
        return self.send_blocking(wire, request)

    def send_blocking(self, wire: Wire, request: bytes) -> Exchange:
        raise self.refuse(self._reason)

    def refuse(self, reason: str) -> RehearError:
        return RehearError(reason)
