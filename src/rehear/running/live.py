"""The source of new responses: earlier archives first, then the model, within the run's limits."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from rehear.archive.records import CaseKey
from rehear.errors import RehearError
from rehear.jsonio import dumps
from rehear.models.connection import Connection, Halt, Purse
from rehear.models.exchange import Exchange
from rehear.models.model import Model
from rehear.models.wire import Wire
from rehear.running.connections import Connections
from rehear.running.reuse import Reuse
from rehear.running.tape import Callee

_PLAIN_JSON = Wire(Model())


@dataclass
class Live:
    connections: Connections
    halt: Halt = field(default_factory=Halt)
    max_requests: float = math.inf
    purse: Purse | None = None
    reuse: Reuse | None = None
    imported: Callable[[CaseKey], Exchange] | None = None
    journal: Callable[[CaseKey, Exchange], None] | None = None
    requests: int = 0

    async def answer(self, case: CaseKey, callee: Callee, request: bytes, exchange: Exchange) -> None:
        try:
            connection = self.connections.to(callee)
        except RehearError as error:  # A second model, met for the first time, lacks its key.
            self.halt.stop(str(error))
            exchange.error, exchange.usage.abandoned = str(error), True
            return
        endpoint = connection.transport.endpoint
        exchange.endpoint = endpoint if exchange.target else None
        earlier = self.reuse.find(case, endpoint, request, exchange.occurrence) if self.reuse else None
        if self.imported and exchange.target is None:
            earlier = self.imported(case)
        if earlier:
            exchange.response = msgspec.Raw(dumps(earlier.response)) if earlier.error is None else None
            exchange.error, exchange.code = earlier.error, earlier.code
            exchange.usage, exchange.duration_ms = earlier.usage, earlier.duration_ms
        else:
            await self.call(connection, callee, request, exchange)

    async def call(self, connection: Connection, callee: Callee, request: bytes, exchange: Exchange) -> None:
        if self.requests >= self.max_requests:
            # The run is not halted, so that calls which are within the limit but still queueing go ahead.
            exchange.error = f"The limit of {self.max_requests:,} requests (--max-requests) is reached."
            exchange.usage.abandoned = True
            return
        self.requests += 1
        if isinstance(callee, Wire):
            await connection.call(callee, request, exchange, self.halt, self.purse)
        else:
            await connection.call(_PLAIN_JSON, request, exchange, self.halt, None)

    def keep(self, case: CaseKey, exchange: Exchange) -> None:
        try:
            if self.journal:
                self.journal(case, exchange)
        except OSError as error:  # Raised, it would surface inside the recipe and fail a sound case for good.
            self.halt.stop(f"Cannot save a response: {error.strerror}.")
