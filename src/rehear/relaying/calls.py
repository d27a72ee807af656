"""One HTTP request of an application's: the form in which it is recorded, its attempts, and the reply that it gets."""

import re
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from rehear.credentials import Redactor, public_url
from rehear.jsonio import dumps, loads
from rehear.models.exchange import Exchange
from rehear.models.faults import MAX_BODY_LENGTH, Remedy, status_fault
from rehear.models.model import Model
from rehear.models.transport import Delivery, HttpReply, Transport
from rehear.recipes.watching import reaching, warn_once
from rehear.relaying import streams
from rehear.relaying.wire import ROUTE, RelayedWire

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_GIVES_A_FILE = re.compile(r"/audio/speech$|/(content|results|invoke-with-response-stream)$")
_HOLDS_A_KEY = re.compile(r"(?<!idempotency-)(key|token|secret|auth|authorization|cookie|signature)$", re.IGNORECASE)
_STATUS = re.compile(r"HTTP (\d{3})")
_REPLY_HEADERS = {
    "x-should-retry": "false",  # rehear has done the retrying.
    "retry-after-ms": "1",  # For an SDK that tries again all the same, and is given the same reply.
    "x-typesafe-request-id": "recorded",  # TypeSafe's SDK raises when it is asked for one that is missing.
}


class Outgoing(NamedTuple):
    """A request as an SDK has built it."""

    vendor: str
    base_url: str
    method: str
    url: str
    headers: Mapping[str, str]
    """By their lower-case names."""
    body: bytes

    @property
    def retry_count(self) -> str | None:
        """What the vendors' SDKs say of their own earlier attempts."""
        of_typesafe = self.headers.get("x-typesafe-retry-count", "0") if "x-typesafe-sdk" in self.headers else None
        return self.headers.get("x-stainless-retry-count", of_typesafe)

    def fields(self) -> dict[str, Any] | None:
        """Its body, or None if either that or the response is no JSON."""
        if _GIVES_A_FILE.search(urlsplit(self.url).path) or "binary" in self.headers.get("accept", ""):
            return None
        with suppress(msgspec.DecodeError, zstd.ZstdError):
            body = zstd.decompress(self.body) if self.headers.get("content-encoding") == "zstd" else self.body
            return loads(body or b"{}", dict[str, Any])
        return None


Attempt = Callable[[bytes | None], Awaitable[HttpReply]]
"""Sends the request once, with this plain JSON in place of its body unless that is None. Raises `Fault`."""


class Call(RelayedWire):
    """A request on its way through the run. It is a wire of its own, so that the run can learn its key."""

    def __init__(self, outgoing: Outgoing, fields: dict[str, Any], attempt: Attempt) -> None:
        named = fields.get("model")
        super().__init__(Model(f"{outgoing.vendor}:{named if named and isinstance(named, str) else 'unnamed'}"))
        self.outgoing, self.fields, self.attempt = outgoing, fields, attempt
        url, base = public_url(outgoing.url), public_url(outgoing.base_url).partition("?")[0].rstrip("/")
        if not url.startswith(f"{base}/"):
            base = "/".join(url.split("/")[:3])
        self.transport = _ApplicationsOwn(f"{base}/")
        self.request = dumps({ROUTE: f"{outgoing.method} {url.removeprefix(base)}"} | fields)

    def share_secrets(self, redactor: Redactor) -> None:
        redactor.add_url(self.outgoing.url)
        for name, value in (*self.outgoing.headers.items(), *_for_tool_servers(self.fields)):
            if isinstance(value, str) and _HOLDS_A_KEY.search(name):
                redactor.add_key(value.rpartition(" ")[2])

    @contextmanager
    def under_way(self) -> Iterator[None]:
        token = _CALL.set(self)
        try:
            yield
        finally:
            _CALL.reset(token)

    @property
    def hides_its_usage(self) -> bool:
        """A stream of chat completions states its usage only if it is asked to."""
        options = self.fields.get("stream_options") or {}
        is_chat = self.outgoing.vendor == "openai" and urlsplit(self.outgoing.url).path.endswith("/completions")
        is_asked = not isinstance(options, dict) or options.get("include_usage")
        return is_chat and self.fields.get("stream") is True and not is_asked


_CALL: ContextVar[Call] = ContextVar("rehear_call")


def _for_tool_servers(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A request may carry the credentials with which the vendor is to reach an MCP server."""
    for servers in (fields.get("tools"), fields.get("mcp_servers")):
        for server in servers if isinstance(servers, list) else ():
            if isinstance(server, dict):
                yield from server.items()
                yield from server["headers"].items() if isinstance(server.get("headers"), dict) else ()


class _ApplicationsOwn(Transport):
    """A run keeps one for each model and endpoint, so it sends whichever call is under way."""

    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint
        self._takes_stream_options = True

    async def send(self, request: bytes) -> Delivery:
        call = _CALL.get()
        adds_usage = call.hides_its_usage and self._takes_stream_options
        if adds_usage:
            options = (call.fields.get("stream_options") or {}) | {"include_usage": True}
            reply = await call.attempt(dumps(call.fields | {"stream_options": options}))
            if reply.status in (400, 422) and re.search(rb"stream_options|include_usage", reply.body):
                adds_usage = self._takes_stream_options = False
        if not adds_usage:
            reply = await call.attempt(None)
        if reply.status >= 300:
            fault = status_fault(*reply)
            if reply.status == 404:  # It may be about one stored response or file, and the application may expect it.
                fault.remedy = Remedy.FAIL
            raise fault
        if "text/event-stream" not in reply.headers.get("content-type", ""):
            return Delivery(reply.body or b"null")
        return Delivery(_recorded_stream(list(streams.events_in(reply.body)), adds_usage=adds_usage))


def _recorded_stream(events: list[streams.Event], *, adds_usage: bool) -> bytes:
    stream: dict[str, Any] = {streams.EVENTS: events} | ({streams.ADDED_USAGE: True} if adds_usage else {})
    body = dumps(stream)
    if len(body) > MAX_BODY_LENGTH and "error" in streams.summary(stream):  # Only so much of a failure is kept.
        failing = [event for event in events if "error" in streams.summary({streams.EVENTS: [event]})]
        return dumps({streams.EVENTS: failing})
    return body


def reply_to(exchange: Exchange) -> HttpReply | None:
    """What the application is given, live and in a replay alike. None if no response ever came."""
    if exchange.error is None:
        status, body = 200, bytes(exchange.response)
    elif exchange.code in ("timeout", "connection", "cancelled"):
        return None
    else:
        status = int(found[1]) if (found := _STATUS.match(exchange.error)) else 200
        kept = exchange.error_body
        body = dumps({"error": {"message": exchange.error}}) if kept is None else kept.encode()
    kind = "application/json"
    with suppress(msgspec.DecodeError):
        if streams.EVENTS.encode() in body[:16] and streams.is_stream(stream := loads(body)):
            kind, body = "text/event-stream", streams.as_sent(stream)
    return HttpReply(status, _REPLY_HEADERS | {"content-type": kind}, body)


def pass_on(method: str, url: str) -> None:
    """Own up to a call that cannot be recorded. Where only recorded calls are allowed, this raises `RehearError`."""
    parts = urlsplit(url)
    reaching(f"{method} {parts.path}, which is not JSON and so cannot be recorded")
    warn_once("A call that is not JSON, such as an upload or audio, is passed on without being recorded or priced.")
