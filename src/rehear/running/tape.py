"""One case's exchanges, and one run of a recipe over them."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, Protocol, TypeVar

import msgspec

from rehear.archive.records import CaseKey
from rehear.credentials import Redactor
from rehear.errors import ModelError, RehearError, Stopped
from rehear.jsonio import dumps, loads, same
from rehear.models.exchange import Exchange, Usage
from rehear.models.wire import Wire
from rehear.running.unrecorded import Unrecorded

T = TypeVar("T")

OUTSIDE = "call"
"""The target of an exchange that `ctx.call` recorded."""

_SPARE_SECONDS = 0.5

Callee = Wire | Callable[[], Any]


class Source(Protocol):
    """Answers the requests that a tape cannot."""

    async def answer(self, case: CaseKey, callee: Callee, request: bytes, exchange: Exchange) -> None:
        """Fill in the exchange's response, or its error."""

    def keep(self, case: CaseKey, exchange: Exchange) -> None:
        """Save an exchange that its case's checkpoint may come too late for."""


class Tape:
    """Requests and responses are held as JSON, so that nothing a recipe does to its values can change them."""

    def __init__(self, case: CaseKey, redactor: Redactor, recorded: Iterable[Exchange] = ()) -> None:
        self.case = case
        self.redactor = redactor
        self.exchanges: list[Exchange] = []
        self._by_request: dict[tuple[str | None, bytes, int], Exchange] = {}
        for exchange in recorded:
            request = dumps(exchange.request)
            if exchange.error is None:
                exchange.response = msgspec.Raw(dumps(exchange.response))
            self.add(request, exchange)

    def add(self, request: bytes, exchange: Exchange) -> None:
        self.exchanges.append(exchange)
        if not exchange.usage.abandoned:
            self._by_request[exchange.target, request, exchange.occurrence] = exchange

    def find(self, target: str | None, request: bytes, occurrence: int, used: list[Exchange]) -> Exchange | None:
        if (exact := self._by_request.get((target, request, occurrence))) or len(used) == len(self._by_request):
            return exact
        # The same request may have its keys in another order, or have lost a secret on its way to the archive.
        wanted = loads(self.redactor.data(request))
        for exchange in self.unused(used):
            if exchange.target == target and same(wanted, loads(dumps(exchange.request))):
                return exchange
        return None

    def unused(self, used: list[Exchange]) -> list[Exchange]:
        taken = set(map(id, used))
        return [exchange for exchange in self._by_request.values() if id(exchange) not in taken]


class Take:
    """One run of a recipe. A request is answered from the tape if it can be, and otherwise by the source, if any."""

    def __init__(self, wire: Wire, tape: Tape, source: Source | None = None) -> None:
        self.wire = wire
        self.tape = tape
        self.used: list[Exchange] = []
        self.interruption: RehearError | None = None
        """Why this take does not count. It is kept here because the recipe may have caught the exception."""
        self._source = source
        self._sent: dict[tuple[str | None, bytes], int] = {}
        self._unsaved: list[Exchange] = []
        self._pending = 0
        self._settled: asyncio.Event | None = None
        self._closed = False
        # Latency is the recipe's own time plus its calls', without waits for a free slot or for batch mates.
        self._idle_since = time.perf_counter()
        self._own_seconds = 0.0
        self._calls_ms = 0.0

    async def send(self, wire: Wire, request: Any, read: Callable[[bytes], T]) -> T:
        exchange = await self._exchange(None if wire is self.wire else wire.model.name, wire, dumps(request))
        try:
            return read(bytes(exchange.response))
        except ModelError:
            exchange.rejected = True
            raise

    async def outside(self, request: Any, perform: Callable[[], Any]) -> bytes:
        return bytes((await self._exchange(OUTSIDE, perform, dumps(request))).response)

    def usage(self) -> list[Usage]:
        return [exchange.usage for exchange in self.used if exchange.response is not None]

    async def close(self) -> float:
        """Wait for calls that the recipe left running, since they are paid for, and return the take's latency."""
        self._closed = True
        if self._pending:
            self._settled = asyncio.Event()
            await self._settled.wait()
        return (self._own_seconds + time.perf_counter() - self._idle_since) * 1000 + self._calls_ms

    async def _exchange(self, target: str | None, callee: Callee, request: bytes) -> Exchange:
        if self._closed:
            raise ModelError("The recipe has already returned.", "cancelled")
        occurrence = self._sent[target, request] = self._sent.get((target, request), -1) + 1
        launched_at = self._calls_ms
        if exchange := self.tape.find(target, request, occurrence, self.used):
            self.used.append(exchange)
            if len(self.tape.exchanges) > 1:  # The live call suspended, which let the recipe's other tasks start.
                await asyncio.sleep(0)
            if exchange.code == "cancelled":
                # The recipe gave up on this call, as `wait_for` does, and must get the time to give up again.
                await asyncio.sleep(sum(made.duration_ms for made in self.tape.exchanges) / 1000 + _SPARE_SECONDS)
                if self._source is None:
                    self._miss(target, request)
        elif self._source is None:
            self._miss(target, request)
        else:
            exchange = Exchange(
                request=msgspec.Raw(request), usage=Usage(attempts=0), target=target, occurrence=occurrence
            )
            await self._fetch(self._source, callee, request, exchange)
        self._calls_ms = max(self._calls_ms, launched_at + exchange.duration_ms)
        if exchange.usage.abandoned:
            self.interruption = Stopped(exchange.error or "")
            raise self.interruption
        if exchange.error is not None:
            raise ModelError(exchange.error, exchange.code or "provider-error")
        return exchange

    def _miss(self, target: str | None, request: bytes) -> NoReturn:
        missed = Unrecorded(self.tape.case[0], target, self.tape.redactor.data(request), self.tape.unused(self.used))
        self.interruption = self.interruption or missed
        raise self.interruption

    async def _fetch(self, source: Source, callee: Callee, request: bytes, exchange: Exchange) -> None:
        self.save()
        self.tape.add(request, exchange)
        self.used.append(exchange)
        started = time.perf_counter()
        if not self._pending:
            self._own_seconds += started - self._idle_since
        self._pending += 1
        try:
            await source.answer(self.tape.case, callee, request, exchange)
        except asyncio.CancelledError:
            exchange.error, exchange.code, exchange.usage.failed = "The call was cancelled.", "cancelled", True
            exchange.duration_ms = (time.perf_counter() - started) * 1000  # The recipe's clock ran in the queue too.
            raise
        finally:
            exchange.duration_ms = round(exchange.duration_ms, 2)
            self._unsaved.append(exchange)
            self._pending -= 1
            self._idle_since = time.perf_counter()
            if self._settled and not self._pending:
                self._settled.set()
        if len(self.tape.exchanges) > 1 or exchange.target is not None:
            self.save()

    def save(self) -> None:
        """Journal the finished exchanges. A case's only call to the run's model can wait for its checkpoint."""
        while self._source and self._unsaved:
            exchange = self._unsaved.pop(0)
            if exchange.code == "cancelled":  # If the run is cut short here, the call is worth making again.
                abandoned = msgspec.structs.replace(exchange.usage, failed=False, abandoned=True)
                exchange = msgspec.structs.replace(exchange, usage=abandoned)
            if exchange.usage.attempts or not exchange.usage.abandoned:
                self._source.keep(self.tape.case, exchange)
