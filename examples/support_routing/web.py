"""The HTTP side of the starter: three files and one JSON endpoint, for a browser on this machine only."""

import contextlib
import logging
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import msgspec
from conversation import InvalidTurn, Reply, Turn

MAX_BODY_BYTES = 64 * 1024
MAX_TURNS_AT_ONCE = 8

_STATIC = Path(__file__).with_name("static")
_FILES = {
    "/": ("index.html", "text/html"),
    "/app.js": ("app.js", "text/javascript"),
    "/style.css": ("style.css", "text/css"),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class Server(ThreadingHTTPServer):
    def __init__(self, port: int, reply: Callable[[Turn], Reply]) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.reply = reply
        self.hosts = {f"127.0.0.1:{self.server_port}", f"localhost:{self.server_port}"}
        self.slots = threading.Semaphore(MAX_TURNS_AT_ONCE)


class _Refusal(Exception):
    """Raised with a status and a message that is fit to show."""


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        self._serve(self._file)

    def do_POST(self) -> None:
        self._serve(self._turn)

    def _serve(self, produce: Callable[[], tuple[bytes, str]]) -> None:
        try:
            self._require_own_page()
            status, (body, kind) = HTTPStatus.OK, produce()
        except _Refusal as refusal:
            status, message = refusal.args
            body, kind = msgspec.json.encode({"error": message}), "application/json"
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        with contextlib.suppress(ConnectionError):  # The tab was closed meanwhile.
            self.end_headers()
            self.wfile.write(body)

    def _require_own_page(self) -> None:
        """Any site that the user visits can aim at a loopback port, directly or through a name of its own."""
        host = self.headers.get("Host", "").lower()
        if host not in self.server.hosts or self.headers.get("Origin") not in (None, f"http://{host}"):
            raise _Refusal(HTTPStatus.FORBIDDEN, "This server answers only its own page.")

    def _file(self) -> tuple[bytes, str]:
        if (found := _FILES.get(self.path.partition("?")[0])) is None:
            raise _Refusal(HTTPStatus.NOT_FOUND, "There is no such page.")
        return (_STATIC / found[0]).read_bytes(), found[1]

    def _turn(self) -> tuple[bytes, str]:
        if self.path != "/api/turn":
            raise _Refusal(HTTPStatus.NOT_FOUND, "Send turns to /api/turn.")
        turn = self._read_turn()
        if not self.server.slots.acquire(blocking=False):
            raise _Refusal(HTTPStatus.TOO_MANY_REQUESTS, "The desk is busy. Try again in a moment.")
        try:
            return msgspec.json.encode(self.server.reply(turn)), "application/json"
        except InvalidTurn as error:
            raise _Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
        except Exception:
            logging.exception("A turn failed.")
            raise _Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The request could not be handled.") from None
        finally:
            self.server.slots.release()

    def _read_turn(self) -> Turn:
        if self.headers.get_content_type() != "application/json":
            raise _Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send application/json.")
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            raise _Refusal(HTTPStatus.LENGTH_REQUIRED, "Send a Content-Length.")
        if float(length) > MAX_BODY_BYTES:
            raise _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"The limit is {MAX_BODY_BYTES >> 10} KiB.")
        try:
            return msgspec.json.decode(self.rfile.read(int(float(length))), type=Turn)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise _Refusal(HTTPStatus.BAD_REQUEST, f"That is not a turn: {error}.") from None

    def log_message(self, format: str, *args: object) -> None:
        pass
