"""`rehear.wrap`: a copy of an SDK's client, whose HTTP client hands each request to the run, if there is one."""

import asyncio
import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache, partial
from types import ModuleType
from typing import Any, TypeVar

from rehear.credentials import public_url
from rehear.errors import RehearError, describe_error
from rehear.models.exchange import Exchange
from rehear.models.faults import Fault, Remedy
from rehear.models.transport import HttpReply, start_anywhere
from rehear.recipes.watching import Relay, current_relay
from rehear.relaying.calls import Attempt, Call, Outgoing, pass_on, reply_to

Client = TypeVar("Client")

_VENDORS = {"openai": "openai", "anthropic": "anthropic", "typesafe_sdk": "typesafe"}
_LAST_FAILURE: ContextVar[tuple[bytes, Exchange] | None] = ContextVar("rehear_last_failure", default=None)


def wrap(client: Client) -> Client:
    """A copy of an OpenAI, Anthropic or TypeSafe client, whose calls a run records, budgets, reuses and replays.

    Outside a run it only passes calls on. It shares the original's connections, so closing either closes both.
    """
    original: Any = client
    vendor = next(filter(None, (_VENDORS.get(_package(kind)) for kind in type(client).__mro__)), None)
    http = getattr(client, "_http_client" if vendor == "typesafe" else "_client", None) if vendor else None
    if isinstance(http, _Relaying):
        return client
    base = next((kind for kind in type(http).__mro__ if _package(kind) in ("httpx", "httpx2")), None)
    if vendor is None or base is None:
        given = f"the class {client.__name__}" if isinstance(client, type) else type(client).__name__
        raise RehearError(f"rehear.wrap takes a client of the openai, anthropic or typesafe_sdk package, not {given}.")
    if vendor != "typesafe":
        wrapped: Client = original.with_options(http_client=_relaying(base)(http, vendor, str(original.base_url)))
        return wrapped
    wrapped = copy.copy(client)  # This SDK has no way of its own to copy a client.
    vars(wrapped).pop("models", None)  # It is cached, with the HTTP client that it was made for.
    vars(wrapped)["_http_client"] = _relaying(base)(http, vendor, original._config.base_url)
    return wrapped


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


@cache
def _relaying(base: type) -> Any:
    """An SDK takes only a client of its own HTTP library, of which there are two."""
    mixin = _AsyncRelaying if hasattr(base, "aclose") else _SyncRelaying
    return type(mixin.__name__, (mixin, base), {"_library": sys.modules[_package(base)], "_rehear_wrapped": True})


class _Relaying:
    """Stands for the application's HTTP client, which keeps all the settings and does all the sending."""

    _library: ModuleType

    def __init__(self, inner: Any, vendor: str, base_url: str) -> None:
        self._inner, self._vendor, self._root = inner, vendor, base_url

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def build_request(self, *arguments: Any, **options: Any) -> Any:
        return self._inner.build_request(*arguments, **options)

    def _relay(self) -> Relay | None:
        with self._stopping_plainly():
            return current_relay()

    def _call(self, request: Any, attempt: Attempt) -> Call | None:
        """None for a request that cannot be recorded."""
        url = str(request.url)
        if isinstance(request.stream, self._library.ByteStream):
            outgoing = Outgoing(self._vendor, self._root, request.method, url, request.headers, request.read())
            if (fields := outgoing.fields()) is not None:
                return Call(outgoing, fields, attempt)
        pass_on(request.method, url)
        return None

    def _with_body(self, request: Any, body: bytes | None) -> Any:
        if body is None:
            return request
        headers = [pair for pair in request.headers.multi_items() if pair[0] != "content-length"]
        return self._library.Request(
            request.method, request.url, headers=headers, content=body, extensions=request.extensions
        )

    def _fault(self, request: Any, error: Exception) -> Fault:
        library, cause = self._library, describe_error(error)
        code = "timeout" if isinstance(error, library.TimeoutException) else "connection"
        if isinstance(error, library.ConnectError | library.ConnectTimeout | library.PoolTimeout | library.ProxyError):
            message = f"Cannot connect to {public_url(str(request.url))}: {cause}."
            return Fault(message, Remedy.RETRY, code=code, billable=False)
        remedy = Remedy.RETRY if isinstance(error, library.RequestError | OSError) else Remedy.FAIL
        return Fault(f"The connection failed: {cause}.", remedy, code=code)

    def _response(self, request: Any, call: Call, exchange: Exchange) -> Any:
        """The SDK makes its own exceptions of an error status, and of its HTTP library's."""
        _LAST_FAILURE.set((call.request, exchange) if exchange.error else None)
        if (reply := reply_to(exchange)) is None:
            kind = self._library.ReadTimeout if exchange.code == "timeout" else self._library.ConnectError
            raise kind(exchange.error, request=request)
        response = self._library.Response(reply.status, headers=reply.headers, content=reply.body, request=request)
        response.elapsed = timedelta(milliseconds=exchange.duration_ms)
        return response

    @contextmanager
    def _stopping_plainly(self) -> Iterator[None]:
        """Anthropic's SDK takes any exception but its own for a lost connection, and would wait and try again."""
        try:
            yield
        except RehearError as error:
            if self._vendor != "anthropic":
                raise
            kind = type(type(error).__name__, (type(error), sys.modules["anthropic"].AnthropicError), {})
            stop = kind(*error.args)
            vars(stop).update(vars(error))
            raise stop from None


def _already_failed(call: Call) -> Exchange | None:
    """rehear has made its retries, so an SDK's own get the same failure, and nothing is sent."""
    last = _LAST_FAILURE.get()
    return last[1] if last and last[0] == call.request and call.outgoing.retry_count not in (None, "0") else None


class _SyncRelaying(_Relaying):
    def send(self, request: Any, **options: Any) -> Any:
        if (relay := self._relay()) is None:
            return self._inner.send(request, **options)

        def send_once(body: bytes | None) -> HttpReply:
            try:
                response = self._inner.send(self._with_body(request, body), **options | {"stream": False})
            except Exception as error:
                raise self._fault(request, error) from None
            return HttpReply(response.status_code, response.headers, response.content)

        with self._stopping_plainly():
            if (call := self._call(request, lambda body: start_anywhere(send_once, body)[1])) is None:
                return self._inner.send(request, **options)
            with call.under_way():
                exchange = _already_failed(call) or relay.send_blocking(call, call.request)
        return self._response(request, call, exchange)

    def close(self) -> None:
        self._inner.close()


class _AsyncRelaying(_Relaying):
    async def send(self, request: Any, **options: Any) -> Any:
        if (relay := self._relay()) is None:
            return await self._inner.send(request, **options)

        async def send_once(body: bytes | None) -> HttpReply:
            try:
                response = await self._inner.send(self._with_body(request, body), **options | {"stream": False})
            except Exception as error:
                raise self._fault(request, error) from None
            return HttpReply(response.status_code, response.headers, response.content)

        async def attempt(own: asyncio.AbstractEventLoop, body: bytes | None) -> HttpReply:
            """The client's connections belong to the loop of its caller, which need not be the run's."""
            if asyncio.get_running_loop() is own:
                return await send_once(body)
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(send_once(body), own))

        with self._stopping_plainly():
            if (call := self._call(request, partial(attempt, asyncio.get_running_loop()))) is None:
                return await self._inner.send(request, **options)
            with call.under_way():
                exchange = _already_failed(call) or await relay.send(call, call.request)
        return self._response(request, call, exchange)

    async def aclose(self) -> None:
        await self._inner.aclose()
