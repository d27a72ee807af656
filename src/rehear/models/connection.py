"""One logical call: its attempts, the waits between them, and the decision to give up."""

import asyncio
import contextlib
import random
import time
from typing import Protocol

import msgspec

from rehear.credentials import Redactor
from rehear.jsonio import dumps, loads
from rehear.models.exchange import Exchange, Usage
from rehear.models.faults import Fault, Remedy
from rehear.models.gate import Gate
from rehear.models.transport import Transport
from rehear.models.wire import Wire

MAX_ERROR_LENGTH = 500
_MAX_ERROR_BODY_LENGTH = 65_536
_OUTAGE = 25
"""This many calls in a row that fail on every attempt mean that the server is down, not that the cases are hard."""


class Halt:
    """The reason why a run must stop, once there is one. Calls in flight finish, and no other starts."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self._raised = asyncio.Event()

    def stop(self, reason: str) -> None:
        self.reason = self.reason or reason
        self._raised.set()

    async def sleep(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._raised.wait(), seconds)


class Purse(Protocol):
    """Pays for attempts."""

    async def reserve(self, wire: Wire, request: bytes) -> int | None:
        """Hold the worst case of one attempt, or halt the run and return None."""

    def settle(self, hold: int, usage: Usage) -> None: ...


class Connection:
    def __init__(
        self, transport: Transport, redactor: Redactor, *, concurrency: int, retries: int, gate: Gate | None = None
    ) -> None:
        self.transport = transport
        self._redactor = redactor
        self._retries = retries
        self._gate = gate or Gate(max(concurrency, transport.batch_width))
        self._too_many_refusals = max(concurrency, 2) + 1
        self._refusals_in_a_row = 0
        self._failed_calls_in_a_row = 0

    async def call(self, wire: Wire, request: bytes, exchange: Exchange, halt: Halt, purse: Purse | None) -> None:
        """Fill in `exchange` as the call goes, so that it is true even if the call is cancelled."""
        for retry in range(self._retries + 1):
            try:
                await self._attempt(wire, request, exchange, halt, purse)
                return
            except Fault as fault:
                message = self._redactor.text(str(fault))[:MAX_ERROR_LENGTH]
                self._refusals_in_a_row = 0 if fault.billable else self._refusals_in_a_row + 1
                if fault.remedy in (Remedy.FAIL, Remedy.STOP) or retry == self._retries:
                    self._give_up(fault, message, exchange, halt)
                    return
                exchange.retried += (message,)
                wait = fault.wait if fault.wait is not None else _backoff(retry)
                exchange.duration_ms += wait * 1000
                await halt.sleep(wait)

    async def _attempt(self, wire: Wire, request: bytes, exchange: Exchange, halt: Halt, purse: Purse | None) -> None:
        await self._gate.enter()
        hold, billed = None, Usage()
        try:
            if purse is not None and halt.reason is None:
                hold = await purse.reserve(wire, request)
            if halt.reason is not None:
                exchange.error, exchange.usage.abandoned, billed = halt.reason, True, _nothing()
                return
            billed = await self._deliver(wire, request, exchange)
            self._refusals_in_a_row = self._failed_calls_in_a_row = 0
            self._gate.widen()
        except Fault as fault:
            if fault.remedy is Remedy.SLOW_DOWN:
                self._gate.narrow()
            if not fault.billable:
                exchange.usage.unknown_attempts -= 1
                billed = _nothing()
            raise
        finally:
            self._gate.leave()
            if purse is not None and hold is not None:
                purse.settle(hold, billed)

    async def _deliver(self, wire: Wire, request: bytes, exchange: Exchange) -> Usage:
        so_far = exchange.usage
        so_far.attempts += 1
        so_far.unknown_attempts += 1
        started, seconds = time.perf_counter(), None
        try:
            body, seconds = await self.transport.send(request)
        finally:
            exchange.duration_ms += (time.perf_counter() - started if seconds is None else seconds) * 1000
        try:
            response = loads(body)
            written = dumps(response)  # Written anew, the body is one line and each secret in it has one spelling.
            body = self._redactor.data(written)
            usage = wire.inspect(request, response if body == written else loads(body))
        except msgspec.DecodeError:
            text = body.decode("utf-8", "replace")
            raise Fault(f"The response is not JSON: {text}", Remedy.RETRY, code="malformed", body=text) from None
        except Fault as fault:
            fault.body = body.decode()
            raise
        usage.attempts, usage.unknown_attempts = so_far.attempts, so_far.unknown_attempts - 1
        exchange.response, exchange.usage = msgspec.Raw(body), usage
        return usage

    def _give_up(self, fault: Fault, message: str, exchange: Exchange, halt: Halt) -> None:
        exchange.error, exchange.code = message, fault.code
        exchange.error_body = fault.body and self._redactor.text(fault.body)[:_MAX_ERROR_BODY_LENGTH]
        if fault.remedy is Remedy.FAIL:
            self._refusals_in_a_row = 0
            exchange.usage.failed = True
            return
        self._failed_calls_in_a_row += 1
        if fault.remedy is Remedy.STOP:
            halt.stop(message)
        elif self._refusals_in_a_row >= self._too_many_refusals or self._failed_calls_in_a_row >= _OUTAGE:
            halt.stop(f"Every call is failing. {message}")
        # Once the run is stopping, the fault is not held against this case: it is asked again on resuming.
        exchange.usage.abandoned = halt.reason is not None
        exchange.usage.failed = halt.reason is None


def _backoff(retry: int) -> float:
    return min(0.5 * 2.0**retry, 5.0) * random.uniform(0.75, 1)


def _nothing() -> Usage:
    return Usage(input_tokens=0, output_tokens=0)
