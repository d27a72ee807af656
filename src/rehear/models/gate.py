"""How many calls may be in flight."""

import asyncio
from collections import deque

_RECOVERY_PER_SUCCESS = 0.05
"""At a server's limit, about one call in twenty probes it."""


class Gate:
    """A semaphore that loses a place for each throttled call and wins places back with successes."""

    def __init__(self, width: int) -> None:
        self._widest = width
        self._width = float(width)
        self._inside = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def enter(self) -> None:
        if self._inside < int(self._width) and not self._waiting:
            self._inside += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # It was admitted in the same moment.
                self.leave()
            raise

    def leave(self) -> None:
        self._inside -= 1
        self._admit()

    def narrow(self) -> None:
        self._width = max(1.0, self._width - 1)

    def widen(self) -> None:
        if self._width < self._widest:
            self._width = min(self._widest, self._width + _RECOVERY_PER_SUCCESS)

    def _admit(self) -> None:
        while self._waiting and self._inside < int(self._width):
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self._inside += 1
                turn.set_result(None)
