"""The server of the review page. Only a page opened from its secret address can read from it or write to it."""

import contextlib
import getpass
import os
import re
import secrets
import threading
import webbrowser
from collections.abc import Callable, Sequence
from functools import cached_property
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self, overload

import msgspec

from rehear.archive.judgements import UnwritableLog
from rehear.errors import RehearError
from rehear.jsonio import Record, digest, dumps, loads
from rehear.reports.run import RunSource
from rehear.review.export import ExportedCases, export_cases
from rehear.review.page import ReviewPage, Visit
from rehear.review.session import Order, Review

MAX_BODY = 2**20

_LOOPBACK = "127.0.0.1"
_EXPORTS = {"reviewed.csv": "text/csv", "reviewed.jsonl": "application/jsonl"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # The rest of the policy is in the page.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class OpenReview(Record, dict=True):
    """A review page, which is served until `close()` or the end of a `with` block."""

    url: str
    log: str
    reviewer: str

    @cached_property
    def _resources(self) -> contextlib.ExitStack:
        return contextlib.ExitStack()

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@overload
def review(run: RunSource, *, export: str | os.PathLike[str]) -> ExportedCases: ...
@overload
def review(
    run: RunSource,
    *,
    reviewer: str | None = ...,
    order: Order | None = ...,
    labels: bool = ...,
    path: Sequence[str] = ...,
    target_accuracy: float | None = ...,
    port: int = ...,
    open: bool = ...,
) -> OpenReview: ...
def review(
    run: RunSource,
    *,
    reviewer: str | None = None,
    order: Order | None = None,
    labels: bool = False,
    path: Sequence[str] = (),
    target_accuracy: float | None = None,
    port: int = 0,
    open: bool = False,
    export: str | os.PathLike[str] | None = None,
) -> OpenReview | ExportedCases:
    """Serve a run's review page in the background or, with `export`, write its corrected cases to a new file."""
    if export:
        return export_cases(run, export)
    with contextlib.ExitStack() as resources:
        name = _login() if reviewer is None else reviewer
        session = Review(run, name, order=order, labels=labels, paths=path, target_accuracy=target_accuracy)
        resources.enter_context(session)
        server = resources.enter_context(ReviewServer(session, port))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        resources.callback(server.shutdown)
        if open:  # A browser that runs in the terminal returns only when it is closed.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        page = OpenReview(server.url, str(session.run.judgement_log.path), session.reviewer)
        page._resources = resources.pop_all()
    return page


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise RehearError("Your login name is unknown. Say who is reviewing with --reviewer NAME.") from None


class ReviewServer(ThreadingTCPServer):
    """Open `url` while `serve_forever()` runs. With the port 0, a free one is taken."""

    daemon_threads = True  # Browsers hold idle connections open.
    allow_reuse_address = os.name == "posix"  # On Windows it would let another program take the port.

    def __init__(self, review: Review, port: int = 0) -> None:
        self.page = ReviewPage(review)
        self.lock = threading.Lock()
        self.token = secrets.token_urlsafe(24)
        try:
            self._listen(port, usual=20_000 + int(digest([review.run.run_id, review.reviewer])[:8], 16) % 10_000)
        except (OSError, OverflowError) as error:
            cause = error.strerror if isinstance(error, OSError) else "there is no such port"
            raise RehearError(f"Cannot listen on port {port}: {cause}. Choose another --port.") from None
        port = self.server_address[1]
        self.hosts = {f"{_LOOPBACK}:{port}", f"localhost:{port}"}
        self.url = f"http://{_LOOPBACK}:{port}/{self.token}/"

    def _listen(self, port: int, usual: int) -> None:
        """A browser keeps unsent work by port, so a review that is started again asks for the same one."""
        try:
            super().__init__((_LOOPBACK, port or usual), _Handler)
        except OSError:
            super().__init__((_LOOPBACK, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # The tab was closed.
            super().handle()

    def do_GET(self) -> None:
        if (path := self._admitted(writing=False)) is None:
            return
        if path in _EXPORTS:
            self._answer(_EXPORTS[path], lambda: self.server.page.export(path.partition(".")[2]))
        elif path:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
        else:
            self._answer("text/html", lambda: self.server.page.html().encode())

    def do_POST(self) -> None:
        if (path := self._admitted(writing=True)) is None:
            return
        length = self.headers.get("Content-Length", "")
        if path != "visit":
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
        elif not re.fullmatch("[0-9]{1,9}", length) or int(length) > MAX_BODY:
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "A judgement must state its length, of at most 1 MiB.")
        else:
            body = self.rfile.read(int(length))
            self._answer("application/json", lambda: dumps(self.server.page.visit(loads(body, Visit))))

    def _admitted(self, *, writing: bool) -> str | None:
        """The path after the token. Checking the host defeats a site that points its own name at loopback."""
        host, origin = self.headers.get("Host"), self.headers.get("Origin")
        token, slash, path = self.path.removeprefix("/").partition("/")
        own_origin = origin == f"http://{host}" or (origin is None and not writing)
        known = secrets.compare_digest(token.encode(), self.server.token.encode())
        if host in self.server.hosts and own_origin and known and slash:
            return path
        self._refuse(HTTPStatus.FORBIDDEN, "Open the whole address that `rehear review` printed.")
        return None

    def _answer(self, kind: str, work: Callable[[], bytes]) -> None:
        try:
            with self.server.lock:
                answer = work()
        except UnwritableLog as error:
            self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except (RehearError, msgspec.DecodeError, UnicodeDecodeError) as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        else:
            self._send(HTTPStatus.OK, kind, answer)

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(status, "text/plain", message.encode("utf-8", "backslashreplace"))

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        for name, value in (_HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Say nothing: every request line holds the token."""
