"""How one attempt travels, and the transport for plain Python functions."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from rehear.errors import describe
from rehear.jsonio import dumps, loads
from rehear.models.faults import Fault, Remedy


class Delivery(NamedTuple):
    body: bytes
    seconds: float | None = None
    """The time that this call took, when waiting for a batch makes the clock misleading."""


class Transport:
    """Carries a request's JSON and returns the response's, or raises a `Fault`."""

    endpoint = ""
    """Where requests go, in a form that is fit to store. Responses are reused only from the same endpoint."""
    batch_width = 0
    """How many calls it wants in flight to fill its batches, whatever the run's concurrency."""

    def wait_until_ready(self) -> None:
        """Finish whatever opening it left running in the background, or raise `RehearError`."""

    async def send(self, request: bytes) -> Delivery:
        raise NotImplementedError

    async def close(self) -> None:
        pass


class FunctionTransport(Transport):
    """Calls a function, sync or async, with the decoded request."""

    def __init__(self, function: Callable[[Any], Any], endpoint: str, timeout: float) -> None:
        self._function = function
        self.endpoint = endpoint
        self._timeout = timeout

    async def send(self, request: bytes) -> Delivery:
        limit = asyncio.timeout(self._timeout)
        try:
            async with limit:
                return Delivery(dumps(await call_anywhere(self._function, loads(request))))
        except (Exception, SystemExit) as error:
            if limit.expired():
                raise Fault(f"No answer within {self._timeout:g} s.", Remedy.FAIL, code="timeout") from None
            raise Fault(describe(error), Remedy.FAIL, code="call-failed") from None
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            # The function awaited something that it had cancelled itself.
            raise Fault(describe(error), Remedy.FAIL, code="call-failed") from None


async def call_anywhere(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function without blocking the event loop, and await what it returns if that can be awaited."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function(*args, **kwargs))
        except (StopIteration, SystemExit) as error:  # Neither can pass through an asyncio future.
            outcome.set_exception(RuntimeError(describe(error)))
        except Exception as error:
            outcome.set_exception(error)

    # A pool's threads are joined at exit, so one function that hangs would outlive its timeout for ever.
    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    result = await asyncio.wrap_future(outcome)
    return await result if inspect.isawaitable(result) else result
