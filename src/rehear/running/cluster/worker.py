"""The Ray actor: the ordinary `Trial`, with the driver as its source of responses."""

import contextlib
import itertools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from rehear.archive.records import CaseKey, Row
from rehear.cases.case import Case
from rehear.credentials import Redactor
from rehear.errors import RehearError, describe
from rehear.jsonio import dumps
from rehear.models.endpoints import open_transport
from rehear.models.exchange import Exchange
from rehear.models.model import Model
from rehear.models.protocols import wire_for
from rehear.models.transport import Delivery, Transport, call_anywhere
from rehear.models.wire import Wire
from rehear.running.cluster.link import Letter, Link
from rehear.running.cluster.parcel import Parcel, unpack
from rehear.running.tape import Callee, Tape
from rehear.running.trial import Rules, Trial


class Assignment(NamedTuple):
    """All that a worker is told. No key is part of it."""

    code: Parcel
    model: Model
    rules: Rules
    timeout: float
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
        self._trial = Trial(self._subject.recipe, wire_for(assignment.model), assignment.rules)

    async def judge(
        self, case: Case, input_hash: str, repeat: int, recorded: list[Exchange], live: bool
    ) -> tuple[Row, list[Exchange]]:
        tape = Tape((case.id, repeat), self._redactor, recorded)
        return await self._trial.judge(case, input_hash, tape, self if live else None), tape.exchanges

    async def answer(self, case: CaseKey, callee: Callee, request: bytes, exchange: Exchange) -> None:
        number = next(self._numbers)
        if isinstance(callee, Wire):
            who: Model | int | None = None if callee is self._trial.wire else callee.model
        else:
            who, self._outside[number] = number, callee
        try:
            answered = await self._link.call("answer", case, who, request, exchange)
        finally:
            self._outside.pop(number, None)
        for field in Exchange.__struct_fields__:
            setattr(exchange, field, getattr(answered, field))

    def keep(self, case: CaseKey, exchange: Exchange) -> None:
        """The driver journals every exchange as it answers it."""

    async def perform(self, number: int) -> msgspec.Raw:
        """Make an outside call of a recipe that is running here, now that the driver has allowed it."""
        try:
            return msgspec.Raw(dumps(await call_anywhere(self._outside[number])))
        except Exception as error:
            raise RehearError(self._redactor.text(describe(error))) from None

    async def compute(self, request: bytes) -> Delivery:
        """Answer as the run's own model: the embedded one, or a plain function."""
        if self._transport is None:
            opener = self._subject.black_box.open if self._subject.black_box else open_transport
            self._transport = opener(self._trial.wire, {}, self._redactor, self._assignment.timeout)
        return await self._transport.send(request)
