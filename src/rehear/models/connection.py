"""One logical call: its attempts, the waits between them, and the decision to give up."""

import asyncio
import random
import re
import time
from collections import Counter, deque
from typing import Protocol

import msgspec

from rehear.credentials import Redactor
from rehear.jsonio import dumps
from rehear.models.exchange import Exchange, Usage
from rehear.models.faults import Fault, Remedy
from rehear.models.transport import Transport
from rehear.models.wire import Wire

MAX_ERROR_LENGTH = 500
_MAX_ERROR_BODY_LENGTH = 65_536
_OUTAGE = 25
"""This many calls in a row that fail on every attempt mean that the server is down, not that the cases are hard."""
FAILED_ALIKE = 5
"""If this many calls or cases fail in the same words before any is answered, the fault lies in what they share."""


class StopSignal:
    """The reason why a run must stop, once there is one. Calls in flight finish, and no other starts."""

    def __init__(self) -> None:
        self.reason: str | None = None

    def set(self, reason: str) -> None:
        self.reason = self.reason or reason

    async def sleep(self, seconds: float) -> None:
        """It polls, since a blocking call waits on an event loop of its own."""
        until = time.monotonic() + seconds
        while self.reason is None and (left := until - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 0.05))


class Payer(Protocol):
    """Pays for attempts."""

    async def reserve(self, wire: Wire, request: bytes) -> int | None:
        """Hold the worst case of one attempt, or stop the run and return None."""

    def settle(self, hold: int, usage: Usage) -> None: ...

    def note_unpriced(self) -> None:
        """Count a call whose cost cannot be known."""


_RECOVERY_PER_SUCCESS = 0.05
"""At a server's limit, about one call in twenty probes it."""


class InFlight:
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


class Connection:
    def __init__(
        self, transport: Transport, redactor: Redactor, *, concurrency: int, retries: int, gate: InFlight | None = None
    ) -> None:
        self.transport = transport
        self._redactor = redactor
        self._retries = retries
        self._gate = gate or InFlight(max(concurrency, transport.batch_width))
        self._too_many_refusals = max(concurrency, 2) + 1
        self._refusals_in_a_row = 0
        self._failed_calls_in_a_row = 0
        self._first_refusals: Counter[str] | None = Counter()

    async def call(self, wire: Wire, request: bytes, exchange: Exchange, stop: StopSignal, payer: Payer | None) -> None:
        """Fill in `exchange` as the call goes, so that it is true even if the call is cancelled."""
        for retry in range(self._retries + 1):
            try:
                await self._attempt(wire, request, exchange, stop, payer)
                return
            except Fault as raised:
                fault = wire.diagnosed(request, raised)
                message = self._redactor.text(str(fault))[:MAX_ERROR_LENGTH]
                self._refusals_in_a_row = 0 if fault.billable else self._refusals_in_a_row + 1
                if fault.remedy in (Remedy.FAIL, Remedy.STOP) or retry == self._retries:
                    self._give_up(fault, message, exchange, stop)
                    return
                wait = fault.wait if fault.wait is not None else _backoff(retry)
                exchange.retry_after(message, wait)
                await stop.sleep(wait)

    async def _attempt(
        self, wire: Wire, request: bytes, exchange: Exchange, stop: StopSignal, payer: Payer | None
    ) -> None:
        await self._gate.enter()
        hold, billed = None, Usage()
        try:
            if payer is not None and stop.reason is None:
                hold = await payer.reserve(wire, request)
            if stop.reason is not None:
                exchange.abandon(stop.reason)
                billed = _nothing()
                return
            billed = await self._deliver(wire, request, exchange)
            self._refusals_in_a_row = self._failed_calls_in_a_row = 0
            self._first_refusals = None
            self._gate.widen()
        except Fault as fault:
            if fault.remedy is Remedy.SLOW_DOWN:
                self._gate.narrow()
            if not fault.billable:
                exchange.was_not_billed()
                billed = _nothing()
            raise
        finally:
            self._gate.leave()
            if payer is not None and hold is not None:
                payer.settle(hold, billed)

    async def _deliver(self, wire: Wire, request: bytes, exchange: Exchange) -> Usage:
        exchange.begin_attempt()
        started, seconds = time.perf_counter(), None
        try:
            body, seconds = await self.transport.send(request)
        finally:
            exchange.took(time.perf_counter() - started if seconds is None else seconds)
        try:
            response = wire.parsed(body)
            body = dumps(response)  # Written anew, the body is one line and each secret in it has one spelling.
            usage = wire.inspect(request, response)
            wire.vet(request, body, usage)
        except msgspec.DecodeError:
            text = body.decode("utf-8", "replace")
            raise Fault(f"The response is not JSON: {text}", Remedy.RETRY, code="malformed", body=text) from None
        except Fault as fault:
            fault.body = body.decode()
            raise
        exchange.answer(body, usage)
        return usage

    def _give_up(self, fault: Fault, message: str, exchange: Exchange, stop: StopSignal) -> None:
        exchange.fail(message, fault.code, fault.body and self._redactor.text(fault.body)[:_MAX_ERROR_BODY_LENGTH])
        if fault.remedy is Remedy.FAIL and not fault.billable and self._first_refusals is not None:
            self._first_refusals[words := re.sub(r"\d+", "", message)] += 1  # They may count the prompt's tokens.
            if self._first_refusals[words] >= FAILED_ALIKE:
                stop.set(f"Every call is refused. {message}")
                exchange.abandon(message)
                return
        if fault.remedy is Remedy.FAIL:
            self._refusals_in_a_row = 0
            return
        self._failed_calls_in_a_row += 1
        if fault.remedy is Remedy.STOP:
            stop.set(message)
        elif self._refusals_in_a_row >= self._too_many_refusals or self._failed_calls_in_a_row >= _OUTAGE:
            stop.set(f"Every call is failing. {message}")
        if stop.reason is not None:
            exchange.abandon(stop.reason)


def _backoff(retry: int) -> float:
    return min(0.5 * 2.0**retry, 5.0) * random.uniform(0.75, 1)


def _nothing() -> Usage:
    return Usage(input_tokens=0, output_tokens=0)
