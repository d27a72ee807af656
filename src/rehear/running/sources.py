"""Where new responses come from: earlier archives first, then the model, within the run's limits."""

import asyncio
import hashlib
import math
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from rehear.archive.folder import Folder
from rehear.archive.records import CaseKey, now
from rehear.archive.revisions import upgraded_request, was_cut_short
from rehear.errors import RehearError, describe_error
from rehear.jsonio import dumps, loads
from rehear.models.connection import Connection, InFlight, Payer, StopSignal
from rehear.models.exchange import OUTSIDE, Exchange, Origin, Request, Response, Usage
from rehear.models.faults import Fault
from rehear.models.model import Model
from rehear.models.transport import FunctionTransport, Places, Transport
from rehear.models.wire import Wire
from rehear.recipes.watching import SCOPE
from rehear.running.budget import NO_BUDGET
from rehear.running.recording import Callee
from rehear.running.settings import USUAL_LIMIT, RequestCount, Settings, Setup

_PLAIN_JSON = Wire(Model())
_MOST_UNRELAYED = 20
_REMEMBERED_VERDICTS = 10_000


class Connections:
    """The live connections of a run, or of one thread in production."""

    def __init__(self, setup: Setup, own: Transport) -> None:
        """`own` reaches the run's own model. It is opened first, so that a missing key is found before any work."""
        self._setup = setup
        self._others: dict[tuple[Any, ...], Connection] = {}
        self._outside_gate = InFlight(setup.settings.concurrency)
        self._outside_places = Places(setup.settings.concurrency)
        self.own = self._connect(own)

    def to(self, callee: Callee) -> Connection:
        if callee is self._setup.wire:
            return self.own
        if not isinstance(callee, Wire):
            timeout = self._setup.timeout_for(None)
            transport = FunctionTransport(callee, OUTSIDE, timeout, self._outside_places, takes_request=False)
            return self._connect(transport, self._outside_gate)
        model, own = callee.model, callee.transport
        key = (model.name, own.endpoint, type(own)) if own else (model.name, model.base_url, model.api_key_env)
        if key not in self._others:
            # In production there is no run to resume, and the application may fall back on another vendor.
            may_stop = not own or isinstance(self._setup.settings, Settings)
            self._others[key] = self._connect(own or self._setup.open(callee).ready(), may_stop=may_stop)
        return self._others[key]

    def _connect(self, transport: Transport, gate: InFlight | None = None, *, may_stop: bool = True) -> Connection:
        settings = self._setup.settings
        return Connection(
            transport,
            self._setup.redactor,
            concurrency=settings.concurrency,
            retries=settings.retries,
            gate=gate,
            may_stop=may_stop,
        )

    def learnt_from(self, family: str) -> bool:
        return any(connection.transport.learnt_from(family) for connection in (self.own, *self._others.values()))

    async def close(self) -> None:
        for connection in (self.own, *self._others.values()):
            await connection.transport.close()


class Reusable(NamedTuple):
    folder: Folder
    with_calls: bool
    """Whether the user's own code, a black box or that behind a `ctx.call`, is still the same."""
    with_failures: bool


class Reuse:
    """An index of usable responses by endpoint, request, repeat and occurrence. The responses wait on disk."""

    def __init__(self, runs: Iterable[Reusable]) -> None:
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `close`
        self._offsets: dict[Any, int] = {}
        for run in runs:
            self._index(run)

    def _index(self, run: Reusable) -> None:
        info = run.folder.info()
        origin = Origin(info.recording.run_id, info.recording.created_at)
        for (case_id, repeat), exchange in run.folder.exchanges():
            is_call = exchange.target == OUTSIDE
            unanswered = exchange.usage.abandoned or exchange.code == "cancelled" or was_cut_short(info, exchange)
            is_own_code = is_call or (exchange.target is None and info.model_settings.vendor == "black-box")
            # Code that holds calls to a model is run again, so that the new run holds them too.
            is_stale = is_own_code and (exchange.usage.holds or not run.with_calls)
            if unanswered or (exchange.failure and not run.with_failures) or is_stale:
                continue
            endpoint = OUTSIDE if is_call else exchange.endpoint or info.endpoint
            for request in {dumps(exchange.request), *upgraded_request(info, exchange)}:
                key = _key(endpoint, request, repeat, exchange.occurrence)
                # Cases that share a request each keep their own response.
                self._offsets.setdefault((key, case_id) if key in self._offsets else key, self._spool.tell())
            self._spool.write(dumps(exchange.as_reused(origin)) + b"\n")

    def find(self, case: CaseKey, endpoint: str, request: bytes, occurrence: int) -> Exchange | None:
        key = _key(endpoint, request, case[1], occurrence)
        if (offset := self._offsets.get((key, case[0]), self._offsets.get(key))) is None:
            return None
        self._spool.seek(offset)
        return loads(self._spool.readline(), Exchange)

    def close(self) -> None:
        self._spool.close()


def _key(endpoint: str, request: bytes, repeat: int, occurrence: int) -> bytes:
    return hashlib.sha256(dumps([endpoint, repeat, occurrence]) + request).digest()[:16]


def _from_source(source: Callable[[Request], Response | None], request: Request, wire: Wire) -> Exchange | None:
    try:
        found = source(request)
    except Exception as raised:
        found = Response(error=f"The source failed: {describe_error(raised)}")
    if found is None:
        return None
    usage, error, code = found.usage or Usage(), found.error, "provider-error"
    if error is None and found.usage is None:
        try:
            usage = wire.inspect(dumps(request.body), loads(dumps(found.body)))
        except Fault as fault:
            error, code = str(fault), fault.code
    usage = replace(usage, failed=error is not None, origin=found.origin or Origin("source", now()))
    return Exchange(
        request=None, response=found.body, error=error, code=error and code, duration_ms=found.duration_ms, usage=usage
    )


@dataclass
class Live:
    connections: Connections
    stop: StopSignal = field(default_factory=StopSignal)
    max_requests: float | None = math.inf
    """None for the usual limit, towards which a local model's calls do not count."""
    payer: Payer | None = None
    reuse: Reuse | None = None
    source: Callable[[Request], Response | None] | None = None
    journal: Callable[[CaseKey, Exchange], None] | None = None
    sent: RequestCount = field(default_factory=RequestCount)
    _verdicts: dict[bytes, tuple[asyncio.Lock, list[Exchange]]] = field(default_factory=dict)
    _own_code: dict[int, Exchange] = field(default_factory=dict)
    """The user's code that is running. It counts as a request until it holds one, which is counted in its place."""
    _unrelayed: int | None = 0
    """Answers of a black box under a budget, until one has come from a wrapped client."""

    async def answer(self, case: CaseKey, callee: Callee, request: bytes, exchange: Exchange) -> None:
        try:
            connection = self.connections.to(callee)
        except RehearError as error:  # A second model, met for the first time, lacks its key.
            self.stop.set(error.message)
            exchange.abandon(error.message)
            return
        endpoint = connection.transport.endpoint
        if exchange.target not in (None, OUTSIDE):
            exchange.address_to(endpoint)
        earlier = self.reuse.find(case, endpoint, request, exchange.occurrence) if self.reuse else None
        if self.source and isinstance(callee, Wire) and not earlier:
            earlier = _from_source(self.source, Request(*case, callee.model.name, loads(request)), callee)
        if earlier:
            exchange.answer_as(earlier)
        elif isinstance(callee, Wire) and callee.is_judge:
            await self._judge_once(connection, callee, request, exchange)
        else:
            await self.call(connection, callee, request, exchange)
        exchange.usage.judging = isinstance(callee, Wire) and callee.is_judge

    async def _judge_once(self, connection: Connection, wire: Wire, request: bytes, exchange: Exchange) -> None:
        """The repeats and the copies of a case often give one answer, which must get one verdict."""
        key = _key("", request, 0, exchange.occurrence)
        if key not in self._verdicts:
            self._verdicts[key] = asyncio.Lock(), []
            if len(self._verdicts) > _REMEMBERED_VERDICTS:
                del self._verdicts[next(iter(self._verdicts))]
        turn, answered = self._verdicts[key]
        async with turn:
            if answered:
                exchange.answer_as(answered[0])
                return
            await self.call(connection, wire, request, exchange)
            if exchange.error is None:
                answered.append(exchange.as_reused(Origin("this run", now())))

    async def call(self, connection: Connection, callee: Callee, request: bytes, exchange: Exchange) -> None:
        if (limit := self.limit_reached(connection)) is not None:
            # The run is not stopped, so that calls which are within the limit but still queueing go ahead.
            exchange.abandon(f"The limit of {limit:,} requests (--max-requests) is reached.")
            return
        if isinstance(callee, Wire) and callee.model.vendor != "black-box":
            await connection.call(callee, request, exchange, self.stop, self.payer)
            return
        self._own_code[id(exchange)] = exchange
        try:
            await connection.call(
                callee if isinstance(callee, Wire) else _PLAIN_JSON, request, exchange, self.stop, None
            )
        finally:
            del self._own_code[id(exchange)]
            self.sent.requests -= bool(exchange.usage.holds)
        if self.payer and exchange.usage.attempts:
            self._account_for_own_code(self.payer, callee, exchange)

    def _account_for_own_code(self, payer: Payer, callee: Callee, exchange: Exchange) -> None:
        scope, is_black_box = SCOPE.get(), isinstance(callee, Wire)
        if (scope and scope.went_outside) or not (is_black_box or exchange.usage.holds):
            payer.note_unpriced()
        if is_black_box and self._unrelayed is not None:
            self._unrelayed = None if exchange.usage.holds else self._unrelayed + (exchange.error is None)
            if self._unrelayed == _MOST_UNRELAYED:
                self.stop.set(
                    f"None of its first {_MOST_UNRELAYED} answers came from a call that rehear saw. {NO_BUDGET}"
                )

    def limit_reached(self, connection: Connection) -> float | None:
        """Count a call, or give the limit that forbids it."""
        if self.max_requests is None and connection.transport.is_free:
            return None
        limit = USUAL_LIMIT if self.max_requests is None else self.max_requests
        if (
            self.sent.requests >= limit
            and self.sent.requests - sum(bool(own.usage.holds) for own in self._own_code.values()) >= limit
        ):
            return limit
        self.sent.requests += 1
        return None

    def keep(self, case: CaseKey, exchange: Exchange) -> None:
        try:
            if self.journal:
                self.journal(case, exchange)
        except OSError as error:  # Raised, it would surface inside the recipe and fail a sound case for good.
            self.stop.set(f"Cannot save a response: {error.strerror}.")
