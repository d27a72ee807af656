"""The Ray actor: the ordinary `CaseRunner`, with the driver as its source of responses."""

import contextlib
import itertools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from rehear.archive.records import CaseKey, Row
from rehear.cases.case import Case
from rehear.credentials import Redactor
from rehear.errors import RehearError, describe_error
from rehear.jsonio import dumps
from rehear.models.endpoints import open_transport
from rehear.models.exchange import Exchange
from rehear.models.model import Model
from rehear.models.protocols import wire_for
from rehear.models.transport import Delivery, FunctionTransport, Transport, start_anywhere
from rehear.models.wire import Wire
from rehear.recipes.calling import adapt
from rehear.recipes.watching import Watch, watched
from rehear.running.case_runner import CaseRunner, Rules
from rehear.running.cluster.link import Letter, Link
from rehear.running.cluster.shipping import ShippedCode, unpack
from rehear.running.recording import Callee, Recording
from rehear.running.relay import NoRelay

JUDGE = -1
"""In place of the number of an outside call."""
_NO_RELAY = NoRelay("A wrapped client holds a key, which no Ray worker is given. Leave out --executor ray.")


class Assignment(NamedTuple):
    """All that a worker is told. No key is part of it."""

    code: ShippedCode
    model: Model
    rules: Rules
    folder: str
    home: str | None


class Worker:
    def __init__(self) -> None:
        self._link = Link(self)
        self._outside: dict[int, Callable[[], Any]] = {}
        self._numbers = itertools.count()
        self._transport: Transport | None = None

    async def deliver(self, batch: list[Letter]) -> None:
        self._link.incoming(batch)

    async def collect(self) -> list[Letter]:
        return await self._link.outgoing()

    async def prepare(self, assignment: Assignment) -> None:
        if assignment.home:
            os.environ["HOME"] = assignment.home
        with contextlib.suppress(OSError):  # Another machine may lack it, and the recipe may not need it.
            os.chdir(assignment.folder)
        self._assignment = assignment
        self._redactor = Redactor(os.environ)
        self._subject = unpack(assignment.code)
        self._subject.share_secrets(self._redactor)
        self._runner = CaseRunner(self._subject, wire_for(assignment.model), assignment.rules)

    async def judge(
        self, case: Case, input_hash: str, repeat: int, recorded: list[Exchange], live: bool
    ) -> tuple[Row, list[Exchange]]:
        recording = Recording((case.id, repeat), self._redactor, recorded)
        row = await self._runner.judge(case, input_hash, recording, self if live else None)
        await self._tell_what_was_read()
        return row, recording.exchanges

    async def _tell_what_was_read(self) -> None:
        if (watch := self._subject.code.watch).has_news:
            watch.has_news = False
            told = Watch()
            told.absorb(watch)
            await self._link.call("saw", told)

    async def answer(self, case: CaseKey, callee: Callee, request: bytes, exchange: Exchange) -> None:
        if isinstance(callee, Wire) and callee.transport:
            _NO_RELAY.send_blocking(callee, request)
        number = next(self._numbers)
        if isinstance(callee, Wire):
            who: Model | int | None = (
                None if callee is self._runner.wire else JUDGE if callee.is_judge else callee.model
            )
        else:
            who, self._outside[number] = number, callee
        try:
            answered = await self._link.call("answer", case, who, request, exchange)
        finally:
            self._outside.pop(number, None)
        exchange.answer_as(answered)

    def keep(self, case: CaseKey, exchange: Exchange) -> None:
        """The driver journals every exchange as it answers it."""

    async def perform(self, number: int) -> msgspec.Raw:
        """Make an outside call of a recipe that is running here, now that the driver has allowed it."""
        try:
            with watched(self._subject.code.watch, relay=_NO_RELAY):
                return msgspec.Raw(dumps(await start_anywhere(self._outside[number])[1]))
        except Exception as error:
            raise RehearError(self._redactor.text(describe_error(error))) from None

    async def compute(self, request: bytes) -> Delivery:
        """Answer as the run's own model: the embedded one, or a plain function."""
        if self._transport is None:
            black_box, timeout = self._subject.black_box, self._assignment.rules.timeout
            if black_box and black_box.function:
                self._transport = FunctionTransport(adapt(black_box.function), black_box.name, timeout)
            else:
                self._transport = open_transport(self._runner.wire, {}, self._redactor, timeout)
        with watched(self._subject.code.watch, given=request, relay=_NO_RELAY):
            delivery = await self._transport.send(request)
        await self._tell_what_was_read()
        return delivery
