"""The live connections of a run or of a production process."""

from collections.abc import Callable, Mapping
from typing import Any

from rehear.credentials import Redactor
from rehear.models.connection import Connection
from rehear.models.endpoints import open_transport
from rehear.models.gate import Gate
from rehear.models.transport import FunctionTransport, Transport, call_anywhere
from rehear.models.wire import Wire
from rehear.recipes.loading import Subject
from rehear.running.executor import Executor
from rehear.running.settings import CallSettings
from rehear.running.tape import Callee


class Connections:
    """The run's own model is opened at once, so that a missing key is found before anything is written."""

    def __init__(
        self, subject: Subject, wire: Wire, settings: CallSettings, variables: Mapping[str, str], redactor: Redactor
    ) -> None:
        self._subject = subject
        self._wire = wire
        self._settings = settings
        self._variables = variables
        self._redactor = redactor
        self._others: dict[tuple[str | None, ...], Connection] = {}
        self._outside_gate = Gate(settings.concurrency)
        self.own = self._connect(self._open(wire))

    def host_on(self, executor: Executor) -> None:
        """Move the run's own model to where recipes run, if it is one that computes."""
        computes = self._subject.black_box.function if self._subject.black_box else self._wire.model.vendor == "local"
        if computes and self._settings.client is None:
            self.own = self._connect(executor.host(self.own.transport))

    def to(self, callee: Callee) -> Connection:
        if callee is self._wire:
            return self.own
        if not isinstance(callee, Wire):
            return self._outside(callee)
        key = (callee.model.name, callee.model.base_url, callee.model.api_key_env)
        if key not in self._others:
            transport = self._open(callee)
            transport.wait_until_ready()
            self._others[key] = self._connect(transport)
        return self._others[key]

    def _open(self, wire: Wire) -> Transport:
        settings = self._settings
        if settings.client is not None:
            return FunctionTransport(settings.client, "client", settings.timeout)
        if self._subject.black_box and wire is self._wire:
            return self._subject.black_box.open(wire, self._variables, self._redactor, settings.timeout)
        return open_transport(wire, self._variables, self._redactor, settings.timeout)

    def _outside(self, perform: Callable[[], Any]) -> Connection:
        async def invoke(request: Any) -> Any:
            return await call_anywhere(perform)

        # What such a call does is up to the recipe's code, so its responses are reused only by the same code.
        endpoint = f"recipe:{self._subject.recipe.fingerprint[:16]}"
        return self._connect(FunctionTransport(invoke, endpoint, self._settings.timeout), self._outside_gate)

    def _connect(self, transport: Transport, gate: Gate | None = None) -> Connection:
        settings = self._settings
        return Connection(
            transport, self._redactor, concurrency=settings.concurrency, retries=settings.retries, gate=gate
        )

    async def close(self) -> None:
        for connection in (self.own, *self._others.values()):
            await connection.transport.close()
