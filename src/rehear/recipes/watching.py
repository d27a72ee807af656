"""Seeing which files the user's code reads, and whether it reaches the network.

Python announces both through audit events. Only code inside a `Scope` is seen, so the host's other threads and tasks
are left alone. This catches mistakes; it is no sandbox, and cannot see into a native library.
"""

import importlib.util
import os
import re
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakKeyDictionary

from rehear.errors import RehearError
from rehear.jsonio import loads

if TYPE_CHECKING:
    from rehear.models.exchange import Exchange
    from rehear.models.wire import Wire

Stamp = tuple[int, int] | None
"""A file's size and time of change, or None if there is no such file."""

_NETWORK = {f"socket.{name}" for name in ("connect", "sendto", "sendmsg", "getaddrinfo", "gethostbyname")}
_NETWORK |= {"socket.gethostbyaddr", "http.client.send"}
_PROGRAMS = {"subprocess.Popen", "os.system"}
_LISTINGS = {"os.listdir", "os.scandir"}
_THREADS = {"_thread.start_new_thread", "_thread.start_joinable_thread"}
_EVENTS = frozenset({"open", "os.rename", *_NETWORK, *_PROGRAMS, *_LISTINGS, *_THREADS})
_URL = re.compile(r"https?://")


def stamp_of(path: Path) -> Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


class Watch:
    """What some code has done so far."""

    def __init__(self) -> None:
        self.read: dict[Path, Stamp] = {}
        """Files that were opened and folders that were listed, as they were at the time."""
        self.written: set[Path] = set()
        self.went_outside = False
        """It used the network, a program or a file of one case's own, none of which an identity covers."""
        self.has_news = True
        self.on_read: Callable[[Path], None] | None = None
        self._named_by_input: dict[Path, int] = {}

    def note_read(self, path: Path, given: bytes | None = None) -> None:
        if path in self.read:
            return
        # A file that one case names and no other reads, such as its scan or its photo, is that case's data.
        if given and _names(loads(given), path) and self._named_by_input.setdefault(path, hash(given)) == hash(given):
            self.note_outside()
            return
        self.read[path], self.has_news = stamp_of(path), True
        if self.on_read:
            self.on_read(path)

    def note_written(self, path: Path) -> None:
        if path not in self.written:
            self.written |= {path, path.parent}
            self.has_news = True

    def note_outside(self) -> None:
        self.has_news |= not self.went_outside
        self.went_outside = True

    def absorb(self, other: "Watch") -> None:
        """Take in what the same code did in another process."""
        self.read = {path: stamp_of(path) for path in other.read} | self.read
        self.written |= other.written
        self.went_outside |= other.went_outside
        self.has_news = True


class Scope:
    """A stretch of the user's code, with the tasks and threads that it starts."""

    __slots__ = ("given", "is_open", "refusal", "relay", "watch", "went_outside")

    def __init__(
        self, watch: Watch | None, given: bytes | None = None, refusal: Callable[[str], Exception] | None = None
    ) -> None:
        self.watch = watch
        self.given = given
        """The input of the case that it works on."""
        self.refusal = refusal
        """Makes the error for reaching an address. None where the network may be used."""
        self.is_open = True
        self.went_outside = False
        self.relay: Relay | None = None


class Relay(Protocol):
    """Takes a wrapped client's calls into the run of the code that makes them.

    Each gives the exchange, with its response or its error. It raises `RehearError` if the run cannot go on.
    """

    async def send(self, wire: "Wire", request: bytes) -> "Exchange": ...

    def send_blocking(self, wire: "Wire", request: bytes) -> "Exchange": ...


def current_relay() -> Relay | None:
    """None outside a run."""
    scope = _current_scope()
    return scope.relay if scope else None


SCOPE: ContextVar[Scope | None] = ContextVar("rehear_scope", default=None)
READ_AT_IMPORT: dict[Path, dict[Path, Stamp]] = {}
"""For each module, what was read while it was imported. Python imports it once, for every recipe that uses it."""
_STARTED_IN: WeakKeyDictionary[threading.Thread, Scope] = WeakKeyDictionary()


@cache
def start() -> None:
    sys.addaudithook(_on_event)  # It cannot be removed, so it stays, and does nothing outside a scope.


@contextmanager
def watched(
    watch: Watch | None,
    refusal: Callable[[str], Exception] | None = None,
    given: bytes | None = None,
    relay: "Relay | None" = None,
) -> Iterator[None]:
    start()
    outer = SCOPE.get()
    scope = Scope(watch, given, refusal or (outer.refusal if outer else None))
    scope.relay = relay
    token = SCOPE.set(scope)
    try:
        yield
    finally:
        scope.is_open = False
        SCOPE.reset(token)


def offline() -> Any:
    """A context in which even the loading of a recipe may not use the network."""
    return watched(None, lambda address: RehearError(f"The network ({address}) is blocked while rehear works offline."))


def reaching(address: Any) -> None:
    """Note or refuse a connection. An event loop that connects where no audit hook can see it calls this itself."""
    if (scope := _current_scope()) is None:
        return
    if scope.refusal:
        raise scope.refusal(":".join(map(str, address[:2])) if isinstance(address, tuple) else str(address))
    scope.went_outside = True
    if scope.watch:
        scope.watch.note_outside()


@contextmanager
def closely() -> Iterator[None]:
    """Also see what no event tells of: a send on an open connection, and in Python 3.11 a new thread. This is slow."""

    def on_call(frame: FrameType, event: str, function: Any) -> None:
        name = getattr(function, "__name__", "") if event == "c_call" else ""
        if name == "start_new_thread":
            _note_thread(frame.f_locals.get("self"), _current_scope())
        elif name in ("send", "sendall", "write"):
            channel = getattr(function, "__self__", None)
            channel = getattr(channel, "owner", None) if type(channel).__name__ == "_SSLSocket" else channel
            if isinstance(channel, socket.socket) and channel.family in (socket.AF_INET, socket.AF_INET6):
                reaching("a connection that was already open")

    if sys.getprofile() is not None:
        yield
        return
    sys.setprofile(on_call)
    try:
        yield
    finally:
        sys.setprofile(None)


def _current_scope() -> Scope | None:
    if (scope := SCOPE.get()) or not _STARTED_IN:
        return scope
    scope = _STARTED_IN.get(threading.current_thread())  # A new thread has no context of its starter's.
    return scope if scope and scope.is_open else None


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (scope := _current_scope()) is None:
        return
    caller = sys._getframe().f_back
    if event in _THREADS:
        _note_thread(getattr(arguments[0], "__self__", None), scope)
    elif event in _NETWORK:
        # On Windows an event loop wakes itself through a pair of connected sockets.
        if not (caller and caller.f_code.co_name.endswith("socketpair")):
            reaching(_address(event, arguments))
    elif event in _PROGRAMS:
        _on_program(scope, arguments[:2])
    elif scope.watch and caller:
        _on_file(scope, scope.watch, event, arguments, caller)


def _note_thread(thread: Any, scope: Scope | None) -> None:
    if scope and isinstance(thread, threading.Thread):
        _STARTED_IN[thread] = scope


def _address(event: str, arguments: tuple[Any, ...]) -> Any:
    if event == "http.client.send":
        return arguments[0].host, arguments[0].port
    return arguments[:2] if event.startswith("socket.get") else arguments[1]


def _on_program(scope: Scope, command: tuple[Any, ...]) -> None:
    if _URL.search(str(command)):
        reaching("a URL, through another program")
    elif scope.watch and not scope.refusal:
        scope.watch.note_outside()


def _on_file(scope: Scope, watch: Watch, event: str, arguments: tuple[Any, ...], caller: FrameType) -> None:
    name = arguments[event == "os.rename"]
    asked_by = str(caller.f_globals.get("__name__"))
    # Source lines are read to print a traceback, and folders are listed to find a module.
    if (
        name is None
        or isinstance(name, int)
        or asked_by == "tokenize"
        or (event in _LISTINGS and "importlib" in asked_by)
    ):
        return
    text = os.path.abspath(os.fsdecode(name))  # noqa: PTH100 - most names are thrown away at once
    is_package_data = "site-packages" in text and not text.endswith((".py", ".pyc", "entry_points.txt"))
    if not is_package_data and (text.startswith(_installation()) or "site-packages" in text):
        return
    if event == "os.rename" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        watch.note_written(Path(text))
        return
    if text.endswith(".pyc"):
        with suppress(ValueError):
            text = importlib.util.source_from_cache(text)
    path = Path(text)
    watch.note_read(path, scope.given)
    for module in _being_imported(caller):
        READ_AT_IMPORT.setdefault(module, {})[path] = stamp_of(path)


@cache
def _installation() -> tuple[str, ...]:
    folders = (Path(os.__file__).parent, Path(__file__).parents[1])
    return tuple(f"{folder}{os.sep}" for folder in folders)


def _being_imported(frame: FrameType | None) -> Iterator[Path]:
    """The modules whose top level is running, up to rehear's own code that loads or runs them."""
    while frame and not str(frame.f_globals.get("__name__")).startswith(("rehear.recipes.", "rehear.running.")):
        if frame.f_code.co_name == "<module>":
            yield Path(os.path.realpath(frame.f_code.co_filename))
        frame = frame.f_back


def _names(value: Any, file: Path) -> bool:
    if isinstance(value, dict | list):
        return any(_names(part, file) for part in (value.values() if isinstance(value, dict) else value))
    return re.split(r"[/\\]", str(value))[-1] in (file.name, file.stem)
