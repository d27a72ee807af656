"""One case's exchanges, and one run of a recipe over them."""

import asyncio
import heapq
import inspect
import itertools
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any, NoReturn, Protocol, TypeVar, cast

import msgspec

from rehear.archive.records import CaseKey
from rehear.credentials import Redactor
from rehear.errors import ModelError, RehearError, Stopped
from rehear.jsonio import dumps, loads, same
from rehear.models.exchange import OUTSIDE, Exchange, Usage
from rehear.models.questions import Answer, Content, Question
from rehear.models.transport import Hung
from rehear.models.wire import Wire
from rehear.recipes.context import Context, Threshold
from rehear.recipes.recipe import Recipe
from rehear.recipes.watching import AT_WORK, SCOPE, Scope, Watch
from rehear.running.relay import LoopRelay
from rehear.running.unrecorded import BypassedContext, Unrecorded
from rehear.running.watchdog import Watchdog

T = TypeVar("T")

HUNG = "hung"
"""The code of a case whose recipe never came back."""

_SPARE_SECONDS = 0.5
_TURNS_TO_REACT = 12
"""Turns of the event loop in which a recipe, through any usual nesting of tasks, gets to act on a response."""

Callee = Wire | Callable[[], Any]


class Source(Protocol):
    """Answers the requests that a recording cannot."""

    async def answer(self, case: CaseKey, callee: Callee, request: bytes, exchange: Exchange) -> None:
        """Complete the exchange, with a response or an error."""

    def keep(self, case: CaseKey, exchange: Exchange) -> None:
        """Save an exchange that its case's checkpoint may come too late for."""


class Recording:
    """Requests and responses are held as JSON, so that nothing a recipe does to its values can change them."""

    def __init__(self, case: CaseKey, redactor: Redactor, recorded: Iterable[Exchange] = ()) -> None:
        self.case = case
        self.redactor = redactor
        self.readings: dict[int, Any] = {}
        """By the `id` of an exchange, what rehear's own recipes made of it, which none of them changes."""
        self.is_closed = False
        """Only the user's own code may run again. Whatever it asks of a model must be recorded already."""
        self.exchanges: list[Exchange] = []
        self._by_request: dict[tuple[str | None, bytes, int], Exchange] = {}
        for exchange in recorded:
            self.add(dumps(exchange.request), exchange.encoded())

    def add(self, request: bytes, exchange: Exchange) -> None:
        self.exchanges.append(exchange)
        if not exchange.usage.abandoned:
            self._by_request[exchange.target, request, exchange.occurrence] = exchange

    def holds(self, target: str | None, request: bytes) -> bool:
        return (target, request, 0) in self._by_request

    def find(
        self, target: str | None, callee: Callee, request: bytes, occurrence: int, used: list[Exchange]
    ) -> Exchange | None:
        if (exact := self._by_request.get((target, request, occurrence))) or len(used) == len(self._by_request):
            return exact
        # The same request may have its keys in another order, have lost a secret on its way to the archive, or be in
        # the form in which an earlier rehear sent it.
        wanted = loads(self.redactor.data(request))
        for exchange in (exchange for exchange in self.unused(used) if exchange.target == target):
            recorded = loads(self.redactor.data(dumps(exchange.request)))
            if same(wanted, recorded) or (isinstance(callee, Wire) and same(wanted, callee.upgraded(recorded))):
                return exchange
        return None

    def unused(self, used: list[Exchange]) -> list[Exchange]:
        taken = set(map(id, used))
        return [exchange for exchange in self._by_request.values() if id(exchange) not in taken]

    def redact(self) -> bool:
        """Make the responses what the archive will hold. True if that changed any."""
        return sum(exchange.redact(self.redactor) for exchange in self.exchanges) > 0


class RecipeRun:
    """One run of a recipe. A request is answered from the recording if it can be, or else by the source, if any."""

    def __init__(
        self,
        wire: Wire,
        recording: Recording,
        threshold: Threshold,
        source: Source | None = None,
        watch: Watch | None = None,
    ) -> None:
        self.wire = wire
        self.recording = recording
        self.threshold = threshold
        self.used: list[Exchange] = []
        self.returned: Any = None
        self.result: Any = None
        """`returned` as plain JSON values."""
        self.error: BaseException | None = None
        self.interruption: RehearError | None = None
        """Why this run does not count. It is kept here because the recipe may have caught the exception."""
        self.duration_ms = 0.0
        self.waiting = 0
        """How many calls it is waiting for."""
        self.calls_ended = 0
        self._source = source
        self._watch = watch
        self._given = b""
        self._is_own = False
        self._sent: dict[tuple[str | None, bytes], int] = {}
        self._unsaved: list[Exchange] = []
        self._in_flight = 0
        self._side_by_side = False
        self._arrivals: _Arrivals | None = None
        self._settled: asyncio.Event | None = None
        self._closed = self._has_refused = False
        # Latency is the recipe's own time plus its calls', without waits for a free slot or for batch mates.
        self._idle_since = time.perf_counter()
        self._own_seconds = 0.0
        self._calls_ms = 0.0

    async def run(self, recipe: Recipe[Any, Any], given: Any, watchdog: Watchdog | None) -> None:
        """`given` is the input's JSON, or a value that its own type has already validated.

        The user's code runs under a `watchdog`, and off the network if it is watched. rehear's own needs neither.
        """
        self._given = given if isinstance(given, bytes) else b""
        self._is_own = watchdog is None
        if watchdog is None:
            await self._attempt(recipe, given)
        else:
            scope = Scope(self._watch, self._given, self._refuse_network if self._watch else None)
            self._relay_for(scope, None)
            token, guard = SCOPE.set(scope), watchdog.guard(self)
            try:
                await self._attempt(recipe, given)
            except (Hung, asyncio.CancelledError) as error:
                if not (guard.absorbs_cancellation() or isinstance(error, Hung)):
                    raise
                self.error = error
            finally:
                watchdog.release(guard)
                SCOPE.reset(token)
                scope.is_open = False
                self._end_relay(scope)
            if guard.absorbs_cancellation() or guard.has_fired or isinstance(self.error, Hung):
                self.error = ModelError(f"The recipe hung: it did nothing for {watchdog.limit:g} s.", HUNG)
        self._closed = True
        if self._in_flight:  # Calls that the recipe left running are paid for.
            self._settled = asyncio.Event()
            await self._settled.wait()
        self.duration_ms = (self._own_seconds + time.perf_counter() - self._idle_since) * 1000 + self._calls_ms

    async def _attempt(self, recipe: Recipe[Any, Any], given: Any) -> None:
        try:
            typed = loads(given, recipe.input_type) if isinstance(given, bytes) else given
            self.returned = await recipe.function(typed, Context(self, self.threshold))
            self.result = msgspec.to_builtins(self.returned) if self._is_own else loads(dumps(self.returned))
        except (Exception, SystemExit, BaseExceptionGroup) as error:
            self.error = error
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            self.error = error  # The recipe awaited something that it had cancelled itself.

    def ask(self, wire: Wire, state: Content, questions: Mapping[str, Question]) -> Awaitable[dict[str, Answer]]:
        return wire.ask(self, state, questions)

    async def send(self, wire: Wire, request: Any, read: Callable[[bytes], T]) -> T:
        exchange = _answered(await self._exchange(None if wire is self.wire else wire.model.name, wire, dumps(request)))
        try:
            readings = self.recording.readings if self._is_own and read is not loads else {}
            if id(exchange) not in readings:
                readings[id(exchange)] = read(bytes(exchange.response))
        except ModelError:
            exchange.reject()
            raise
        return cast(T, readings[id(exchange)])

    async def outside(
        self, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> bytes:
        request = dumps({"call": name, "args": args, "kwargs": kwargs})
        if not self.recording.holds(OUTSIDE, request):
            request = self.recording.redactor.without_credentials(request, _parameters(function), self._given)
        return bytes(_answered(await self._exchange(OUTSIDE, partial(function, *args, **kwargs), request)).response)

    async def _relayed(self, outer: Exchange | None, wire: Wire, request: bytes, is_on_loop: bool) -> Exchange:
        """A wrapped client's call. Only a recipe's own are replayed in their order: an `outer` call hides its races."""
        wire.share_secrets(self.recording.redactor)
        return await self._exchange(wire.model.name, wire, request, outer, in_turn=is_on_loop and outer is None)

    def _relay_for(self, scope: Scope, outer: Exchange | None) -> None:
        scope.relay = LoopRelay(partial(self._relayed, outer), self._refuse_call)
        if self._watch:
            AT_WORK.add(scope)

    def _end_relay(self, scope: Scope) -> None:
        AT_WORK.discard(scope)
        if not self._watch:  # In production, a task that outlives its decision goes on by itself.
            scope.relay = None

    def _refuse_call(self, reason: str) -> RehearError:
        self.interruption, self._has_refused = self.interruption or Stopped(reason), True
        return self.interruption

    def usage(self) -> list[Usage]:
        return [made.usage for made in self.used if made.response is not None and not made.usage.holds]

    def save(self) -> None:
        """Journal the finished exchanges. A case's only call to the run's model can wait for its checkpoint."""
        while self._source and self._unsaved:
            exchange = self._unsaved.pop(0).as_journaled()
            if exchange.usage.attempts or not exchange.usage.abandoned:
                self._source.keep(self.recording.case, exchange)

    async def _exchange(
        self, target: str | None, callee: Callee, request: bytes, outer: Exchange | None = None, *, in_turn: bool = True
    ) -> Exchange:
        if self._closed:
            raise ModelError("The recipe has already returned.", "cancelled")
        occurrence = self._sent[target, request] = self._sent.get((target, request), -1) + 1
        launched_at = self._calls_ms
        self._side_by_side = bool(self.waiting) if in_turn else self._side_by_side
        self.waiting += 1
        try:
            if exchange := self.recording.find(target, callee, request, occurrence, self.used):
                self._use(exchange, outer)
                if in_turn and (len(self.recording.exchanges) > 1 or exchange.code == "cancelled"):
                    await self._wait_as_recorded(exchange, request)
            elif self._source is None or (outer and self.recording.is_closed):
                self._miss(target, request)
            else:
                exchange = Exchange.of(request, target, occurrence)
                await self._fetch(self._source, callee, request, exchange, outer, in_turn=in_turn)
        finally:
            self.waiting -= 1
            self.calls_ended += 1
        self._calls_ms = max(self._calls_ms, launched_at + exchange.duration_ms)
        if exchange.usage.abandoned:
            self.interruption = self.interruption or Stopped(exchange.error or "")
            raise self.interruption
        return exchange

    def _use(self, exchange: Exchange, outer: Exchange | None) -> None:
        """The recorded answer of the user's own code stands for the calls that it holds too."""
        self.used.append(exchange)
        if outer:
            self._place_within(outer, exchange)
        for inner in self.recording.unused(self.used) if exchange.usage.holds else ():
            if inner.usage.within == exchange.usage.holds:
                self.used.append(inner)
                self._sent[inner.target, dumps(inner.request)] = inner.occurrence

    def _place_within(self, outer: Exchange, inner: Exchange) -> None:
        outer.hold(inner, 1 + max(other.usage.holds for other in self.recording.exchanges))

    async def _wait_as_recorded(self, exchange: Exchange, request: bytes) -> None:
        if exchange.code == "cancelled":
            # The recipe gave up on this call, as `wait_for` does, and must get the time to give up again.
            await asyncio.sleep(sum(made.duration_ms for made in self.recording.exchanges) / 1000 + _SPARE_SECONDS)
            if self._source is None:
                self._miss(exchange.target, request)
        elif exchange.finished:
            await self._turn(exchange.finished)
        else:  # The live call suspended, which let the recipe's other tasks start.
            await asyncio.sleep(0)

    async def _fetch(
        self,
        source: Source,
        callee: Callee,
        request: bytes,
        exchange: Exchange,
        outer: Exchange | None,
        *,
        in_turn: bool,
    ) -> None:
        self.save()
        self.recording.add(request, exchange)
        self._use(exchange, outer)
        started = time.perf_counter()
        if not self._in_flight:
            self._own_seconds += started - self._idle_since
        self._in_flight += 1
        token = SCOPE.set(scope := self._scope_for(callee, exchange))
        try:
            await source.answer(self.recording.case, callee, request, exchange)
            is_affected = exchange.usage.holds or self.recording.is_closed or self._has_refused
            if self.interruption and scope and scope.relay and is_affected:
                exchange.withdraw(self.interruption.message)
            if in_turn and (exchange.finished or self._side_by_side):
                await self._take_place(exchange)
        except asyncio.CancelledError:
            exchange.cancel((time.perf_counter() - started) * 1000)  # The recipe's clock ran in the queue too.
            raise
        finally:
            SCOPE.reset(token)
            exchange.usage.within = outer.usage.holds if outer else 0
            exchange.usage.went_outside |= bool(scope and scope.relay and scope.went_outside)
            if scope:
                self._end_relay(scope)
            self._unsaved.append(exchange)
            self._in_flight -= 1
            self._idle_since = time.perf_counter()
            if self._settled and not self._in_flight:
                self._settled.set()
        if len(self.recording.exchanges) > 1 or exchange.target is not None:
            self.save()

    def _scope_for(self, callee: Callee, exchange: Exchange) -> Scope | None:
        if isinstance(callee, Wire) and not callee.model.name.startswith("black-box:"):
            # What a wrapped client does to send a request is not the doing of the code under test.
            return Scope(None) if callee.transport else Scope(self._watch) if self._watch else None
        scope = Scope(self._watch, self._given, self._refuse_network if self.recording.is_closed else None)
        self._relay_for(scope, exchange)
        return scope

    async def _take_place(self, exchange: Exchange) -> None:
        """Among calls that run side by side. A reused response comes at once, and must not win for that."""
        if exchange.usage.origin:
            await self._turn(exchange.finished)
            if any(other.is_pending for other in self.used):
                await asyncio.sleep(exchange.duration_ms / 1000)
        exchange.place(1 + max(other.finished for other in self.recording.exchanges))
        if not exchange.usage.origin:
            await self._turn(exchange.finished)

    def _turn(self, place: int) -> "asyncio.Future[None]":
        self._arrivals = self._arrivals or _Arrivals()
        return self._arrivals.turn(place)

    def _miss(self, target: str | None, request: bytes) -> NoReturn:
        recording = self.recording
        missed = Unrecorded(recording.case[0], target, recording.redactor.data(request), recording.unused(self.used))
        self.interruption = self.interruption or missed
        raise self.interruption

    def _refuse_network(self, address: str) -> Exception:
        self.interruption = BypassedContext.at(self.recording.case[0], address, by_application=self.recording.is_closed)
        return self.interruption


class _Arrivals:
    """Hands a recipe the responses of calls that ran side by side, one at a time and in their order.

    The recipe gets to act on each before the next comes, live as in a replay, so both see the same race.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._numbers = itertools.count()
        self._turns_left = math.inf

    def turn(self, place: int) -> "asyncio.Future[None]":
        heapq.heappush(self._waiting, (place, next(self._numbers), turn := self._loop.create_future()))
        if self._turns_left == math.inf:
            self._turns_left = _TURNS_TO_REACT
            self._loop.call_soon(self._pass_a_turn)
        return turn

    def _pass_a_turn(self) -> None:
        self._turns_left -= 1
        if not self._turns_left:
            if not (turn := heapq.heappop(self._waiting)[2]).cancelled():
                turn.set_result(None)
            self._turns_left = _TURNS_TO_REACT if self._waiting else math.inf
        if self._waiting:
            self._loop.call_soon(self._pass_a_turn)


def _answered(exchange: Exchange) -> Exchange:
    if exchange.error is not None:
        raise ModelError(exchange.error, exchange.code or "provider-error")
    return exchange


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    code = getattr(function, "__code__", None)
    return code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
