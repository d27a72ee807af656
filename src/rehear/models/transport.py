"""How one attempt travels, and the transport for plain Python functions."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import math
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Self, cast

from rehear.errors import describe_error
from rehear.jsonio import dumps, loads, with_sets_sorted
from rehear.models.faults import Fault, Remedy

_POLL_SECONDS = 0.01
_LEAST_PATIENCE_SECONDS = 10


class Delivery(NamedTuple):
    body: bytes
    seconds: float | None = None
    """The time that this call took, when waiting for a batch makes the clock misleading."""


class HttpReply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Transport:
    """Carries a request's JSON and returns the response's, or raises a `Fault`."""

    endpoint = ""
    """Where requests go, in a form that is fit to store. Responses are reused only from the same endpoint."""
    batch_width = 0
    """How many calls it wants in flight to fill its batches, whatever the run's concurrency."""
    is_free = False
    doubt: str | None = None
    """Why answers that it has already given may have been other requests'."""

    def wait_until_ready(self) -> None:
        """Finish whatever opening it left running in the background, or raise `RehearError`."""

    def learnt_from(self, family: str) -> bool:
        """Whether the model was fitted on a case of this family."""
        return False

    def ready(self) -> Self:
        self.wait_until_ready()
        return self

    async def send(self, request: bytes) -> Delivery:
        raise NotImplementedError

    async def close(self) -> None:
        pass


class Hung(BaseException):
    """Raised in code that has blocked the event loop for too long. The user's `except Exception` must not stop it."""


class Places:
    """Keeps plain functions to a concurrency. A thread cannot be ended, so it holds its place after its timeout."""

    def __init__(self, count: float = math.inf) -> None:
        self._count = count
        self._calls = 0
        self._overdue: list[concurrent.futures.Future[Any]] = []

    async def take(self, patience: float) -> None:
        waited = 0.0
        while self._calls + len(self._overdue) >= self._count:
            self._overdue = [thread for thread in self._overdue if not thread.done()]
            if waited > patience and not self._calls:
                message = "Calls that timed out are still running, and hold every place that --concurrency allows."
                raise Fault(message, Remedy.STOP, code="timeout", billable=False)
            await asyncio.sleep(_POLL_SECONDS)
            waited += _POLL_SECONDS
        self._calls += 1

    def leave(self, thread: concurrent.futures.Future[Any] | None) -> None:
        self._calls -= 1
        if thread and not thread.done():
            self._overdue.append(thread)


class FunctionTransport(Transport):
    """Calls a function, sync or async, with the decoded request."""

    def __init__(
        self,
        function: Callable[..., Any],
        endpoint: str,
        timeout: float,
        places: Places | None = None,
        *,
        takes_request: bool = True,
    ) -> None:
        self._takes_request = takes_request
        self._function = function
        self.endpoint = endpoint
        self._timeout = timeout
        self._places = places or Places()

    async def send(self, request: bytes) -> Delivery:
        await self._places.take(max(self._timeout, _LEAST_PATIENCE_SECONDS))
        limit, thread, started = asyncio.timeout(self._timeout), None, time.perf_counter()
        try:
            async with limit:
                thread, answer = start_anywhere(self._function, *[loads(request)] if self._takes_request else [])
                return Delivery(dumps(with_sets_sorted(await answer)), time.perf_counter() - started)
        except (Exception, SystemExit, Hung) as error:
            if limit.expired() or isinstance(error, Hung):
                raise Fault(f"No answer within {self._timeout:g} s.", Remedy.FAIL, code="timeout") from None
            raise Fault(describe_error(error), Remedy.FAIL, code="call-failed") from None
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            # The function awaited something that it had cancelled itself.
            raise Fault(describe_error(error), Remedy.FAIL, code="call-failed") from None
        finally:
            self._places.leave(thread)


class Heritage(int):
    """True, as a thread's `daemon` flag, with the context in which it was made.

    Python 3.11 tells nobody of a new thread, and that flag is all that one inherits from the thread that makes it.
    """

    context: contextvars.Context

    def __new__(cls) -> Self:
        flag = super().__new__(cls, True)
        flag.context = contextvars.copy_context()
        return flag


def start_anywhere(
    function: Callable[..., Any], /, *args: Any
) -> tuple[concurrent.futures.Future[Any] | None, Awaitable[Any]]:
    """Call a function without blocking the event loop. Gives its thread's outcome, if it needs one, and its answer."""
    if inspect.iscoroutinefunction(function):
        return None, function(*args)
    outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function(*args))
        except (StopIteration, SystemExit) as error:  # Neither can pass through an asyncio future.
            outcome.set_exception(RuntimeError(describe_error(error)))
        except Exception as error:
            outcome.set_exception(error)

    async def answer() -> Any:
        result = await asyncio.wrap_future(outcome)
        return await result if inspect.isawaitable(result) else result

    # A pool's threads are joined at exit, so one function that hangs would outlive its timeout for ever.
    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=cast(bool, Heritage())).start()
    return outcome, answer()
