"""The only code that speaks HTTP. It honours the proxy variables and `SSL_CERT_FILE`."""

import asyncio
import contextlib
import time
from datetime import timedelta

from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import BuilderError, RequestError, RequestTimeoutError
from pyreqwest.http import Url
from pyreqwest.request import RequestBuilder
from pyreqwest.runtime import runtime_worker_threads

from rehear.credentials import public_url
from rehear.errors import RehearError
from rehear.models.faults import Fault, Remedy, status_fault
from rehear.models.transport import Delivery, Transport
from rehear.version import VERSION

_CROWD = 16
"""With this many calls in flight, one response is likely to have others right behind it."""


class HttpTransport(Transport):
    def __init__(self, url: str, headers: dict[str, str], timeout: float, *, contact: str | None = None) -> None:
        self.endpoint = public_url(url)
        self._timeout = timeout
        self._in_flight = 0
        self._pause_is_due = False
        # On pyreqwest's default runtime, requests wait while Python works through a burst of responses: 20 ms at
        # concurrency 256. One worker of the other runtime sends them at once, and more only contend for the GIL.
        with contextlib.suppress(RuntimeError):  # It is already running.
            runtime_worker_threads(1)
        try:
            self._url = Url(url)
            self._client = (
                ClientBuilder()
                .user_agent(f"rehear/{VERSION}" + (f" ( {contact} )" if contact else ""))
                .default_headers({"Content-Type": "application/json", "Accept": "application/json", **headers})
                .follow_redirects(False)
                .runtime_multithreaded(True)
                .timeout(timedelta(seconds=timeout))
                .build()
            )
        except (BuilderError, ValueError):
            raise RehearError(f"Cannot reach {self.endpoint}: check the URL, the proxy and the CA settings.") from None

    async def send(self, request: bytes) -> Delivery:
        return await self._exchange(self._client.post(self._url).body_bytes(request))

    async def get(self, query: dict[str, str]) -> Delivery:
        return await self._exchange(self._client.get(self._url).query(query))

    async def _exchange(self, request: RequestBuilder) -> Delivery:
        self._in_flight += 1
        try:
            response = await request.build().send()
            body = bytes(await response.bytes())
        except RequestError as error:
            raise self._fault(error) from None
        finally:
            self._in_flight -= 1
        if self._in_flight >= _CROWD:
            await self._let_others_arrive()
        if response.status >= 300:
            raise status_fault(response.status, response.headers, body)
        return Delivery(body)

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

    def _fault(self, error: RequestError) -> Fault:
        # pyreqwest calls any fault before the response a ConnectError, even once the request is sent and may be
        # billed; only hyper's own cause tells them apart. The innermost cause, unlike the outer, quotes no URL.
        causes = [error.message, *(cause["message"] for cause in error.details["causes"] or ())]
        if "client error (Connect)" in causes:
            message = f"Cannot connect to {self.endpoint}: {causes[-1]}."
            return Fault(message, Remedy.RETRY, code="connection", billable=False)
        if isinstance(error, RequestTimeoutError):
            return Fault(f"No response within {self._timeout:g} s.", Remedy.RETRY, code="timeout")
        return Fault(f"The connection failed: {causes[-1]}.", Remedy.RETRY, code="connection")
