"""A program as a transport: one line of JSON in, one line of JSON out."""

import asyncio
import contextlib
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Hashable, Sequence
from typing import IO, Any, Protocol

import msgspec

from rehear.jsonio import preview
from rehear.models.faults import Fault, Remedy
from rehear.models.transport import Delivery, Transport
from rehear.models.wire import loads_from_python

_MAX_LINE_BYTES = 64 * 2**20
_LAST_WORDS_SECONDS = 1
_LOG_FIELDS = {"level", "levelname", "severity", "lvl", "msg", "event", "logger", "log.level", "@l", "@t", "@timestamp"}
_LOG_LEVEL = re.compile(r"trace|debug|info(rmation)?|notice|warn(ing)?|error|[1-5]0", re.IGNORECASE)
_ADVICE = "A command must write one line of JSON for each input, and its logs to standard error."


class Listener(Protocol):
    """Takes the calls that one copy of the program makes to models."""

    def variables(self) -> dict[str, str]: ...
    def answering(self) -> contextlib.AbstractContextManager[None]: ...
    def close(self) -> None: ...


class Listeners(Protocol):
    async def listen(self) -> Listener: ...
    async def close(self) -> None: ...


class _Copy:
    """One running copy of the program."""

    def __init__(self, process: asyncio.subprocess.Process, stderr: IO[bytes], listener: Listener) -> None:
        assert process.stdin
        assert process.stdout
        self._process, self._stdin, self._stdout, self._stderr = process, process.stdin, process.stdout, stderr
        self._loop = asyncio.get_running_loop()
        self.listener = listener

    @property
    def is_usable(self) -> bool:
        """Its pipes can be read only on the event loop that made them."""
        return not self._stdin.is_closing() and self._loop is asyncio.get_running_loop()

    def write(self, request: bytes) -> None:
        self._stdin.write(request + b"\n")

    def end_input(self) -> None:
        self._stdin.close()

    async def line(self) -> tuple[bytes, Any]:
        """The next line that is not blank or plainly a log's, and its value. Nothing once the program has ended."""
        while line := await self._stdout.readline():
            try:
                if not line.isspace() and not _is_log(value := loads_from_python(line)):
                    return line, value
            except msgspec.DecodeError:
                text = line.decode("utf-8", "replace").strip()
                raise Fault(f"The command wrote a line that is not JSON: {text}", code="malformed") from None
        return b"", None

    async def stop(self) -> str:
        """End the program and its children, and return the last thing that it wrote to standard error."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            self._process.kill() if sys.platform == "win32" else os.killpg(self._process.pid, signal.SIGKILL)
        self.listener.close()
        if self._loop is asyncio.get_running_loop():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 1)
        with self._stderr as stderr:
            stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - 4096))
            return stderr.read().decode("utf-8", "replace").strip().rpartition("\n")[2]


class CommandTransport(Transport):
    """Keeps one copy of the program for each call in flight, so that no answer can be taken for another's.

    A line of an unknown shape may be a log's, with the answer still to come. The first time, the program's input is
    ended, and all that it then writes shows which it was.
    """

    def __init__(self, arguments: Sequence[str], endpoint: str, timeout: float, listeners: Listeners) -> None:
        self._listeners = listeners
        self._arguments = arguments
        self.endpoint = endpoint
        self._timeout = timeout
        self._idle: list[_Copy] = []
        self._slowest = 0.0
        self._is_answer: dict[Hashable, bool] = {}

    async def send(self, request: bytes) -> Delivery:
        fresh, started = not self._idle, time.perf_counter()
        copy = await self._start() if fresh else self._idle.pop()
        try:
            with copy.listener.answering():
                line = await self._answer(copy, request) if copy.is_usable else b""
        except BaseException:
            await copy.stop()  # Or its next line would answer this request instead of the next.
            raise
        self._slowest = max(self._slowest, time.perf_counter() - started)
        if line and copy.is_usable:
            self._idle.append(copy)
            return Delivery(line)
        last_words = await copy.stop()
        if line:
            return Delivery(line)
        if not fresh:  # A program may end after each answer.
            return await self.send(request)
        raise Fault(f"The command ended without an answer. {last_words}".strip(), code="call-failed")

    async def _answer(self, copy: _Copy, request: bytes) -> bytes:
        copy.write(request)
        doubtful: list[tuple[bytes, Any]] = []
        try:
            async with asyncio.timeout(self._timeout):
                while (written := await copy.line())[0]:
                    if is_answer := self._known_as_answer(written[1]):
                        self._is_answer |= {_shape(value): False for _, value in doubtful if not _is_error(value)}
                        return written[0]
                    if is_answer is None:
                        doubtful.append(written)
                        copy.end_input()
        except TimeoutError:
            if not doubtful:
                message = f"No line within {self._timeout:g} s. The command must flush its output after each line."
                raise Fault(message, code="timeout") from None
        except ValueError:
            raise Fault(f"The command wrote a line over {_MAX_LINE_BYTES >> 20} MiB.") from None
        return self._only_answer(doubtful)

    def _only_answer(self, lines: list[tuple[bytes, Any]]) -> bytes:
        if len(lines) > 1:
            shown = " and ".join(preview(value) for _, value in lines[:2])
            raise Fault(f"The command wrote {shown} for one input. {_ADVICE}", code="malformed")
        for line, value in lines:
            if not _is_error(value):  # A log may say `error` too, and then the answer is still to come.
                self._is_answer[_shape(value)] = True
            return line
        return b""

    def _known_as_answer(self, value: Any) -> bool | None:
        match value:
            case {"confidence": _} if not _LOG_FIELDS.intersection(value):
                return True
            case [_, int() | float()]:
                return True
        return self._is_answer.get(_shape(value))

    async def _start(self) -> _Copy:
        stderr, listener = tempfile.TemporaryFile(), None  # noqa: SIM115 - closed with the copy
        try:
            listener = await self._listeners.listen()
            process = await asyncio.create_subprocess_exec(
                *self._arguments,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=stderr,
                env=os.environ | {"PYTHONUNBUFFERED": "1"} | listener.variables(),
                limit=_MAX_LINE_BYTES,
                start_new_session=True,  # Ctrl-C must not kill it mid-answer and fail a sound case.
            )
        except OSError as error:
            stderr.close()
            if listener:
                listener.close()
            raise Fault(f"Cannot start {self._arguments[0]}: {error.strerror}", Remedy.STOP, billable=False) from None
        return _Copy(process, stderr, listener)

    async def close(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*map(self._retire, idle))
        await self._listeners.close()

    async def _retire(self, copy: _Copy) -> None:
        """An answer that is left over shows that some line before it was taken for one."""
        try:
            if copy.is_usable:
                copy.end_input()
                with contextlib.suppress(TimeoutError, Fault, ValueError):
                    await asyncio.wait_for(self._look_for_leftovers(copy), _LAST_WORDS_SECONDS + self._slowest)
        finally:
            await copy.stop()

    async def _look_for_leftovers(self, copy: _Copy) -> None:
        while (written := await copy.line())[0]:
            if self._known_as_answer(written[1]):
                self.doubt = (
                    f"The command wrote more answers than it was given inputs, such as {preview(written[1])}, "
                    f"so some cases hold another's. {_ADVICE}"
                )


def _is_log(value: Any) -> bool:
    if not isinstance(value, dict) or value.keys() & {"confidence", "label"}:
        return False
    levels = (str(value[name]) for name in _LOG_FIELDS.intersection(value) - {"msg", "event"})
    return bool(value.keys() & {"msg", "message", "event"}) and any(map(_LOG_LEVEL.fullmatch, levels))


def _is_error(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.get("error"))


def _shape(value: Any) -> Hashable:
    return frozenset(value) if isinstance(value, dict) else type(value).__name__
