"""The recorder for a `cmd:` program: a server on loopback that takes the place of the vendors' base URLs."""

import asyncio
import contextlib
import contextvars
import secrets
import socket
from collections.abc import Coroutine, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import h11

from rehear.errors import RehearError
from rehear.jsonio import dumps
from rehear.models.exchange import Exchange
from rehear.models.faults import Fault
from rehear.models.model import RECORDED_VENDORS, Model, check_url
from rehear.models.transport import HttpReply
from rehear.recipes.watching import current_relay, warn_once
from rehear.relaying.calls import Call, Outgoing, pass_on, reply_to

if TYPE_CHECKING:
    from rehear.models.http import HttpTransport

T = TypeVar("T")

MAX_BODY_BYTES = 256 * 2**20

_LOOPBACK = "127.0.0.1"
_OF_ONE_HOP = {"host", "connection", "keep-alive", "content-length", "transfer-encoding", "te", "upgrade", "expect"}
_OF_ONE_HOP |= {"accept-encoding", "proxy-authorization", "proxy-connection"}
_NO_CASE = "The program called a model while it was answering no input, so the call was refused."


class Upstream:
    """The endpoints that the program would have reached by itself. It is shared by all the program's copies."""

    def __init__(self, variables: Mapping[str, str], timeout: float) -> None:
        self.variables = variables
        self.base_urls: dict[str, str] = {}
        self._timeout = timeout
        self._transports: dict[str, HttpTransport] = {}
        for vendor in RECORDED_VENDORS:
            # Where it is unset, the program may have a default of its own, and its cases must not go to the vendor.
            name = Model(vendor).provider.url_variable
            with contextlib.suppress(RehearError):  # A value that is no URL is left for the program to judge.
                check_url(variables.get(name, ""), name)
                self.base_urls[vendor] = variables[name]

    async def listen(self) -> "Loopback":
        return await Loopback(self).start()

    async def forward(self, outgoing: Outgoing, body: bytes | None) -> HttpReply:
        if outgoing.vendor not in self._transports:
            from rehear.models.http import HttpTransport

            transport = HttpTransport(outgoing.base_url, {}, self._timeout, variables=self.variables)
            self._transports[outgoing.vendor] = transport
        headers = {name: value for name, value in outgoing.headers.items() if name not in _OF_ONE_HOP}
        sent = outgoing.body if body is None else body
        return await self._transports[outgoing.vendor].forward(outgoing.method, outgoing.url, headers, sent)

    async def close(self) -> None:
        while self._transports:
            await self._transports.popitem()[1].close()


class _Case:
    def __init__(self) -> None:
        self.context = contextvars.copy_context()
        self.latest: dict[bytes, asyncio.Task[Exchange]] = {}
        """The last call of each request."""


class Loopback:
    """One copy's server. Only that copy knows the token, and it answers one case at a time."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._token = secrets.token_urlsafe(24)
        self._socket = socket.create_server((_LOOPBACK, 0))
        self._server: asyncio.Server | None = None
        self._case: _Case | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    async def start(self) -> "Loopback":
        self._server = await asyncio.start_server(self._accept, sock=self._socket)
        return self

    def variables(self) -> dict[str, str]:
        """For the program's environment. Each URL ends as the real one does, for a program that looks at it."""
        root, upstream = f"http://{_LOOPBACK}:{self._socket.getsockname()[1]}/{self._token}", self._upstream
        found = {
            Model(vendor).provider.url_variable: f"{root}/{vendor}{urlsplit(url).path}"
            for vendor, url in upstream.base_urls.items()
        }
        exemptions = (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")) if found else ()
        for name, other in exemptions:  # Or a proxy would get the token.
            exempt = upstream.variables.get(name) or upstream.variables.get(other)
            found[name] = exempt if exempt == "*" else ",".join(filter(None, (exempt, _LOOPBACK)))
        return found

    @contextlib.contextmanager
    def answering(self) -> Iterator[None]:
        """Calls belong to the current case meanwhile."""
        self._case = _Case()
        try:
            yield
        finally:
            self._case = None

    def close(self) -> None:
        """A call in flight is paid for, so it goes on to be recorded."""
        with contextlib.suppress(RuntimeError):  # Its event loop may have been closed.
            if self._server:
                self._server.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._begin(self._serve(reader, writer), contextvars.Context())

    def _begin(self, work: Coroutine[Any, Any, T], context: contextvars.Context) -> "asyncio.Task[T]":
        self._tasks.add(task := asyncio.create_task(work, context=context))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        http = h11.Connection(h11.SERVER)
        with contextlib.closing(writer), contextlib.suppress(h11.ProtocolError, OSError):
            while isinstance(head := await _next_event(http, reader, writer), h11.Request):
                if (outgoing := self._addressed(head)) is None:
                    return _write(http, writer, _refusal(404, "There is nothing at this address."))
                body = bytearray()
                while isinstance(part := await _next_event(http, reader, writer), h11.Data):
                    body += part.data
                    if len(body) > MAX_BODY_BYTES:
                        return _write(http, writer, _refusal(413, f"A request is over {MAX_BODY_BYTES >> 20} MiB."))
                if (reply := await self._reply(outgoing._replace(body=bytes(body)))) is None:
                    return None  # The server never answered, so neither does this.
                _write(http, writer, reply._replace(body=b"") if outgoing.method == "HEAD" else reply)
                http.start_next_cycle()
        return None

    def _addressed(self, head: h11.Request) -> Outgoing | None:
        """The host is never taken from the request: only a path is, which follows the endpoint's own."""
        path, _, query = head.target.decode("ascii").partition("?")
        before, token, vendor, rest = [*path.split("/", 3), "", "", ""][:4]
        if before or not secrets.compare_digest(token, self._token) or vendor not in self._upstream.base_urls:
            return None
        base = urlsplit(base_url := self._upstream.base_urls[vendor])
        url = base._replace(path=f"/{rest}", query="&".join(filter(None, (base.query, query))), fragment="").geturl()
        headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        return Outgoing(vendor, base_url, head.method.decode(), url, headers, b"")

    async def _reply(self, outgoing: Outgoing) -> HttpReply | None:
        if (case := self._case) is None:
            warn_once(_NO_CASE)
            return _refusal(400, _NO_CASE)
        try:
            return await self._begin(self._within(case, outgoing), case.context.copy())
        except Fault:
            return None
        except RehearError as error:
            return _refusal(400, error.message)

    async def _within(self, case: _Case, outgoing: Outgoing) -> HttpReply | None:
        if (relay := current_relay()) is None:
            warn_once("With --executor ray, a program's calls to models are passed on without being recorded.")
            return await self._upstream.forward(outgoing, None)
        if (fields := outgoing.fields()) is None:
            pass_on(outgoing.method, outgoing.url)
            return await self._upstream.forward(outgoing, None)
        call = Call(outgoing, fields, lambda body: self._upstream.forward(outgoing, body))
        if not _is_retry(outgoing, case.latest.get(call.request)):
            with call.under_way():
                case.latest[call.request] = self._begin(relay.send(call, call.request), contextvars.copy_context())
        return reply_to(await case.latest[call.request])


def _is_retry(outgoing: Outgoing, earlier: "asyncio.Task[Exchange] | None") -> bool:
    """rehear does the retrying, so the program's own get the outcome of the first call, even one still in flight."""
    if earlier is None or outgoing.retry_count is not None:
        return earlier is not None and outgoing.retry_count != "0"
    return earlier.done() and (earlier.exception() or earlier.result().error) is not None


async def _next_event(http: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> object:
    while (event := http.next_event()) is h11.NEED_DATA:
        if http.they_are_waiting_for_100_continue:
            writer.write(http.send(h11.InformationalResponse(status_code=100, headers=[])))
        http.receive_data(await reader.read(2**16))
    return event


def _write(http: h11.Connection, writer: asyncio.StreamWriter, reply: HttpReply) -> None:
    # A body has been decoded on its way here, and a program would follow a redirect to another host.
    dropped = {*_OF_ONE_HOP, "content-encoding", "location"}
    headers = [(name, value) for name, value in reply.headers.items() if name not in dropped]
    head = h11.Response(status_code=reply.status, headers=[*headers, ("content-length", str(len(reply.body)))])
    if not writer.is_closing():
        writer.write(b"".join(http.send(event) or b"" for event in (head, h11.Data(reply.body), h11.EndOfMessage())))


def _refusal(status: int, message: str) -> HttpReply:
    return HttpReply(status, {"content-type": "application/json"}, dumps({"error": {"message": message}}))
