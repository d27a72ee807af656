"""A program as a transport: one line of JSON in, one line of JSON out."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Sequence
from typing import IO, NamedTuple

import msgspec

from rehear.jsonio import loads
from rehear.models.faults import Fault, Remedy
from rehear.models.transport import Delivery, Transport

_MAX_LINE_BYTES = 64 * 2**20


class _Worker(NamedTuple):
    process: asyncio.subprocess.Process
    stderr: IO[bytes]
    loop: asyncio.AbstractEventLoop
    """The only one on which its pipes can be read."""

    async def exchange(self, request: bytes) -> bytes:
        """The program's next line that is not blank, or nothing if it ends first."""
        assert self.process.stdin
        assert self.process.stdout
        if self.process.stdin.is_closing() or self.loop is not asyncio.get_running_loop():
            return b""
        self.process.stdin.write(request + b"\n")
        while (line := await self.process.stdout.readline()) and line.isspace():
            pass
        return line

    async def stop(self) -> str:
        """End the program, and return the last thing that it wrote to standard error."""
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        # The wait also lasts while a child of the program holds its pipes open.
        if self.loop is asyncio.get_running_loop():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.process.wait(), 1)
        with self.stderr:
            self.stderr.seek(max(0, self.stderr.seek(0, os.SEEK_END) - 4096))
            return self.stderr.read().decode("utf-8", "replace").strip().rpartition("\n")[2]


class CommandTransport(Transport):
    """Keeps one copy of the program for each call in flight, so that no answer can be taken for another's."""

    def __init__(self, arguments: Sequence[str], endpoint: str, timeout: float) -> None:
        self._arguments = arguments
        self.endpoint = endpoint
        self._timeout = timeout
        self._idle: list[_Worker] = []

    async def send(self, request: bytes) -> Delivery:
        fresh = not self._idle
        worker = await self._start() if fresh else self._idle.pop()
        try:
            async with asyncio.timeout(self._timeout):
                line = await worker.exchange(request)
        except TimeoutError:
            await worker.stop()
            message = f"No line within {self._timeout:g} s. The command must flush its output after each line."
            raise Fault(message, Remedy.FAIL, code="timeout") from None
        except ValueError:
            await worker.stop()
            raise Fault(f"The command wrote a line over {_MAX_LINE_BYTES >> 20} MiB.", Remedy.FAIL) from None
        except asyncio.CancelledError:
            await worker.stop()
            raise
        with contextlib.suppress(msgspec.DecodeError):
            loads(line)
            self._idle.append(worker)
            return Delivery(line)
        # After a stray line, the program's next one would answer this request instead of the next.
        last_words = await worker.stop()
        if line:
            text = line.decode("utf-8", "replace").strip()
            raise Fault(f"The command wrote a line that is not JSON: {text}", Remedy.FAIL, code="malformed")
        if not fresh:  # A program may end after each answer.
            return await self.send(request)
        raise Fault(f"The command ended without an answer. {last_words}".strip(), Remedy.FAIL, code="call-failed")

    async def _start(self) -> _Worker:
        stderr = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the worker
        try:
            process = await asyncio.create_subprocess_exec(
                *self._arguments,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=stderr,
                env=os.environ | {"PYTHONUNBUFFERED": "1"},
                limit=_MAX_LINE_BYTES,
                start_new_session=True,  # Ctrl-C must not kill it mid-answer and fail a sound case.
            )
        except OSError as error:
            stderr.close()
            raise Fault(f"Cannot start {self._arguments[0]}: {error.strerror}", Remedy.STOP, billable=False) from None
        return _Worker(process, stderr, asyncio.get_running_loop())

    async def close(self) -> None:
        await asyncio.gather(*(worker.stop() for worker in self._idle))
        self._idle.clear()
