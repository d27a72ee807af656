"""The only code that speaks HTTP. It honours the proxy variables and `SSL_CERT_FILE`, from `.env` too."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import ipaddress
import os
import time
import weakref
from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from pyreqwest.client import ClientBuilder, SyncClientBuilder
from pyreqwest.exceptions import BuilderError, RequestError, RequestTimeoutError
from pyreqwest.http import Url
from pyreqwest.proxy import ProxyBuilder
from pyreqwest.request import RequestBuilder
from pyreqwest.runtime import runtime_worker_threads

from rehear.credentials import environment, public_url
from rehear.errors import RehearError
from rehear.models.faults import Fault, Remedy, status_fault
from rehear.models.transport import Delivery, HttpReply, Transport
from rehear.version import VERSION

_CROWD = 16
"""With this many calls in flight, one response is likely to have others right behind it."""

_Builder = TypeVar("_Builder", ClientBuilder, SyncClientBuilder)


class HttpTransport(Transport):
    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        timeout: float,
        *,
        contact: str | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self.endpoint = public_url(url)
        self.loop: asyncio.AbstractEventLoop | None = None
        self._in_flight = 0
        self._pause_is_due = False
        self._abandoned: asyncio.Future[None] | None = None
        try:
            self._route = _Route(url, environment() if variables is None else variables, timeout)
            self._url = Url(url)
            self._client = (
                self._route.configure(ClientBuilder())
                .user_agent(f"rehear/{VERSION}" + (f" ( {contact} )" if contact else ""))
                .default_headers({"Content-Type": "application/json", "Accept": "application/json", **headers})
                .build()
            )
        except ValueError:
            raise _misconfigured(url) from None
        _worker().transports.add(self)

    async def send(self, request: bytes) -> Delivery:
        return await self._exchange(self._client.post(self._url).body_bytes(request))

    async def get(self, query: dict[str, str]) -> Delivery:
        return await self._exchange(self._client.get(self._url).query(query))

    async def forward(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> HttpReply:
        """Another's request to the same server, whose reply is given whatever its status."""
        try:
            request = self._client.request(method, url).headers(headers)
        except ValueError:
            raise Fault("The request has a method, path or header that HTTP does not allow.", billable=False) from None
        return await self._reply(request.body_bytes(body) if body else request)

    async def _exchange(self, request: RequestBuilder) -> Delivery:
        reply = await self._reply(request)
        if reply.status >= 300:
            raise status_fault(*reply)
        return Delivery(reply.body)

    async def _reply(self, request: RequestBuilder) -> HttpReply:
        if self._abandoned:
            await self._abandoned
        self.loop = asyncio.get_running_loop()
        try:
            self._in_flight += 1
            try:
                response = await request.build().send()
                body = bytes(await response.bytes())
            finally:
                self._in_flight -= 1
        except RequestError as error:
            if self._abandoned:
                await self._abandoned
            raise self._route.fault(error) from None
        if self._in_flight >= _CROWD:
            await self._let_others_arrive()
        if response.status == 407 and self._route.proxy:
            raise self._route.unreachable("it asks for a user name and password (HTTP 407)")
        return HttpReply(response.status, response.headers, body)

    async def _let_others_arrive(self) -> None:
        """Pause once for all the responses at hand.

        pyreqwest needs the GIL to announce a response. Without a pause, its thread and ours trade it for every one.
        """
        self._pause_is_due = True
        await asyncio.sleep(0)
        if self._pause_is_due:
            self._pause_is_due = False
            time.sleep(0)

    async def close(self) -> None:
        await self._client.close()

    async def abandon(self) -> None:
        """Drop every call, and leave its caller waiting as the process ends, like the rest of its daemon thread."""
        self._abandoned = asyncio.get_running_loop().create_future()
        await self.close()
        while self._in_flight:
            await asyncio.sleep(0)


def check_reachable(url: str, variables: Mapping[str, str], timeout: float) -> None:
    """Raise `RehearError` unless the server responds, with any status."""
    try:
        route = _Route(url, variables, timeout)
        route.configure(SyncClientBuilder()).build().head(url).build().send()
    except RequestError as error:
        raise RehearError(str(route.fault(error))) from None
    except ValueError:
        raise _misconfigured(url) from None


def _misconfigured(url: str) -> RehearError:
    return RehearError(f"Cannot reach {public_url(url)}: check the URL, the proxy variables and SSL_CERT_FILE.")


class _Route:
    """The way to one URL. pyreqwest's own choice would see no `.env`, and `SSL_CERT_FILE` only on Linux."""

    def __init__(self, url: str, variables: Mapping[str, str], timeout: float) -> None:
        self._endpoint, self._timeout = public_url(url), timeout
        parts = urlsplit(url)
        self._proxy_variable = _spelling(f"{parts.scheme}_proxy", variables) or _spelling("all_proxy", variables)
        self.proxy = ""
        # Under CGI, a visitor's `Proxy` header arrives as HTTP_PROXY.
        if self._proxy_variable and "REQUEST_METHOD" not in variables:
            exempt = variables.get(_spelling("no_proxy", variables), "").lower().replace(",", " ").split()
            if not any(_covers(entry, parts.hostname or "") for entry in exempt):
                proxy = variables[self._proxy_variable]
                self.proxy = proxy if "://" in proxy else f"http://{proxy}"
        uses_tls = parts.scheme == "https" or self.proxy.startswith("https:")
        self._authorities = variables.get("SSL_CERT_FILE") if uses_tls else None

    def configure(self, builder: _Builder) -> _Builder:
        builder.follow_redirects(False).timeout(timedelta(seconds=self._timeout))
        if self.proxy:
            builder.proxy(ProxyBuilder.all(self.proxy))
        else:
            builder.no_proxy()
        if self._authorities:
            try:
                builder.add_root_certificate_pem(Path(self._authorities).read_bytes())
            except OSError as error:
                raise RehearError(f"Cannot read SSL_CERT_FILE, {self._authorities}: {error.strerror}.") from None
        return builder.runtime_multithreaded(_worker().is_pooled)

    def fault(self, error: RequestError) -> Fault:
        # pyreqwest calls any fault before the response a ConnectError, even once the request is sent and may be
        # billed; only hyper's own cause tells them apart. The innermost cause, unlike the outer, quotes no URL.
        causes = [error.message, *(cause["message"] for cause in error.details["causes"] or ())]
        if "client error (Connect)" in causes:
            # Only the first hop is looked up and dialled from here. Any other fault may lie beyond a proxy.
            return self.unreachable(causes[-1], beyond_proxy={"dns error", "tcp connect error"}.isdisjoint(causes))
        if isinstance(error, RequestTimeoutError):
            through = f" through {self._named_proxy()}" if self.proxy else ""
            return Fault(f"No response within {self._timeout:g} s{through}.", Remedy.RETRY, code="timeout")
        return Fault(f"The connection failed: {causes[-1]}.", Remedy.RETRY, code="connection")

    def unreachable(self, cause: str, *, beyond_proxy: bool = False) -> Fault:
        place = self._endpoint
        if self.proxy:
            place = f"{place} through {self._named_proxy()}" if beyond_proxy else self._named_proxy()
        return Fault(f"Cannot connect to {place}: {cause}.", Remedy.RETRY, code="connection", billable=False)

    def _named_proxy(self) -> str:
        return f"the proxy {public_url(self.proxy)} ({self._proxy_variable})"


def _spelling(name: str, variables: Mapping[str, str]) -> str:
    """The name in whichever case is set, and if both are, the process's before that of `.env`."""
    found = [spelling for spelling in (name.upper(), name) if spelling in variables]
    return min(found, key=lambda spelling: spelling not in os.environ, default="")


def _covers(entry: str, host: str) -> bool:
    """An entry of `NO_PROXY` is `*`, an address, a network, or a domain with its subdomains."""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return entry == "*" or f".{host}".endswith(f".{entry.lstrip('.')}")


class _Worker:
    """pyreqwest's one thread, which must have left Python for good before the interpreter is finalised.

    It announces a response through `call_soon_threadsafe`, which gives up the GIL once the loop is awake. If the
    program ends before the thread has the GIL back, Python kills it in the middle of Rust code, and the process aborts.
    """

    def __init__(self) -> None:
        self.transports: weakref.WeakSet[HttpTransport] = weakref.WeakSet()
        self._process = os.getpid()
        # On pyreqwest's default runtime, requests wait while Python works through a burst of responses: 20 ms at
        # concurrency 256. One worker of the pooled runtime sends them at once, and more only contend for the GIL.
        try:
            runtime_worker_threads(1)
            self.is_pooled = True
        except RuntimeError:  # The application has started the pool with more.
            self.is_pooled = False
        # Exit handlers may still make calls. Python lets go of them only once all have run, so that comes last.
        atexit.register(last := lambda: None)
        self._watch = weakref.ref(last, lambda _: self._retire())

    def _retire(self) -> None:
        if os.getpid() != self._process:  # A fork has no such thread.
            return
        abandoning = [
            asyncio.run_coroutine_threadsafe(transport.abandon(), transport.loop)
            for transport in list(self.transports)
            if transport.loop and transport.loop.is_running()
        ]
        concurrent.futures.wait(abandoning, timeout=1)
        # The thread refuses this URL's scheme once it is done with all else. Verifying nothing saves
        # the 10 ms that it takes to load the system's certificates.
        client = SyncClientBuilder().runtime_multithreaded(self.is_pooled).danger_accept_invalid_certs(True).build()
        with contextlib.suppress(BuilderError):
            client.get("none://nowhere").build().send()


_worker = cache(_Worker)
