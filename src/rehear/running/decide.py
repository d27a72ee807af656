"""The same recipe in production: one decision at a time, under a frozen policy."""

import threading
from typing import Any, Self

from rehear.cases.case import recipe_input
from rehear.cases.selection import input_problem
from rehear.errors import ModelError, RehearError, Stopped
from rehear.jsonio import dumps, loads
from rehear.running.connections import Connections
from rehear.running.engine import run_blocking
from rehear.running.live import Live
from rehear.running.settings import CallSettings
from rehear.running.setup import Setup
from rehear.running.tape import Take, Tape
from rehear.running.trial import perform, threshold_for

_CONCURRENCY = 64
"""An application's own traffic sets the pace, so the cautious default of an evaluation would only queue it."""


class Decider:
    """A recipe that is ready to decide, for an async application. Make one at start-up, and await it for each input.

    It takes `model`, `policy`, `min_confidence`, `concurrency`, `retries`, `timeout` and `client`, as `evaluate` does,
    and refuses a frozen policy whose recipe or model is not this one.
    """

    def __init__(self, recipe: Any, **options: Any) -> None:
        options.setdefault("concurrency", _CONCURRENCY)
        settings = CallSettings(recipe, **options)
        self._setup = Setup(settings)
        if selected_on := self._setup.policy.selected_on:
            self._setup.require_frozen_match(selected_on, "fixture" if settings.client else "live")
        connections = self._setup.connect()
        connections.own.transport.wait_until_ready()
        self._connections = {threading.current_thread(): connections}
        self._lock = threading.Lock()

    async def __call__(self, given: Any) -> Any:
        """The recipe's own result. `given` is a dict or a value of the recipe's input type."""
        setup = self._setup
        fields = loads(dumps(given))
        if not isinstance(fields, dict):
            raise RehearError("The input must be a JSON object.")
        # A pydantic model need not read back its own dump: aliases may differ, and validators would run twice.
        validated = type(given) is setup.recipe.input_type and hasattr(given, "model_dump")
        if not validated and (problem := input_problem(fields, setup.recipe)[1]):
            raise RehearError(setup.redactor.text(f"Cannot decide: {problem}"))
        take = Take(setup.wire, Tape(("", 0), setup.redactor), Live(self._own_connections()))
        threshold = threshold_for(setup.recipe, fields, setup.policy.min_confidence)
        performance = await perform(setup.recipe, given if validated else recipe_input(fields), take, threshold)
        if isinstance(performance.error, Stopped):  # There is no run to stop, only this decision.
            raise ModelError(str(performance.error))
        if performance.error:
            raise performance.error
        return performance.returned

    def _own_connections(self) -> Connections:
        """Queues belong to one event loop, so each thread has its own, which it leaves to a later one."""
        if (thread := threading.current_thread()) not in self._connections:
            with self._lock:
                ended = next((other for other in self._connections if not other.is_alive()), None)
                self._connections[thread] = self._connections.pop(ended) if ended else self._setup.connect()
        return self._connections[thread]

    async def close(self) -> None:
        for connections in list(self._connections.values()):
            await connections.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def decide(recipe: Any, given: Any, **options: Any) -> Any:
    """Make one decision from ordinary code. It takes the options of `Decider`."""
    decider = Decider(recipe, **options)

    async def once() -> Any:
        async with decider:
            return await decider(given)

    return run_blocking(once())
