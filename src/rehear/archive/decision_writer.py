"""Writing a log of decisions from a thread, so that no decision waits for the disk or fails with it."""

import errno
import logging
import os
import shutil
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from rehear.archive.decisions import (
    DECISIONS,
    HEADER,
    LOG_FORMAT,
    RECORDS,
    UNLOGGED,
    Decision,
    DecisionRecord,
    Deployment,
)
from rehear.archive.files import add_frame, replacing
from rehear.archive.outputs import outside_any_run
from rehear.credentials import Redactor
from rehear.errors import RehearError, describe_error
from rehear.jsonio import dumps, pretty

_LOG = logging.getLogger("rehear")
_GATHER_SECONDS = 0.25
_FLUSH_SECONDS = 5
"""How long `flush` waits for a disk that does not answer."""
_QUIET_SECONDS = 60
"""Between warnings."""
_MOST_WAITING_BYTES = 64 * 2**20
_PART_SECONDS = 3600
_PART_BYTES = 256 * 2**20
"""Before compression."""

_QUEUES: dict[tuple[int, Path, bytes], "_Queue"] = {}
"""By process, so that a fork starts afresh. They outlive a `Decider`, since `decide` makes one for each decision."""


class DecisionWriter:
    """Every byte passes the redactor here. Only making one can raise, for a folder that could never hold a log."""

    def __init__(self, path: str | os.PathLike[str], deployment: Deployment, redactor: Redactor) -> None:
        self._path = outside_any_run(Path(path) / "part").parent
        self._redactor = redactor
        self._deployment = redactor.data(dumps(deployment))
        try:
            self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not os.access(self._path, os.W_OK | os.X_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise RehearError(f"Cannot log to {path}: {error.strerror}.") from None

    @property
    def _queue(self) -> "_Queue":
        key = (os.getpid(), self._path, self._deployment)
        return _QUEUES.get(key) or _QUEUES.setdefault(key, _Queue(self._path, self._deployment))

    @property
    def unlogged(self) -> int:
        """How many of this process's decisions could not be logged."""
        return self._queue.unlogged

    def add(self, decision: Decision, record: DecisionRecord) -> None:
        """Returns at once. It sets the decision's time, so that a part is in order whichever threads decide."""
        self._queue.add(decision, self._redactor.data(dumps(record)), self._redactor)

    def count_unlogged(self, error: Exception) -> None:
        self._queue.lose(1, self._redactor.text(describe_error(error)))

    def flush(self) -> None:
        self._queue.flush()


def flush_log(path: Path) -> None:
    """So that a process which reads a log finds its own decisions there."""
    for (process, folder, _), queue in list(_QUEUES.items()):
        if (process, folder) == (os.getpid(), path.resolve()):
            queue.flush()


class _Lines(NamedTuple):
    time: float
    decision: bytes
    record: bytes


class _Queue:
    """The decisions that wait for the disk.

    Its thread lives only while there are any. It is no daemon, so a process that ends in good order writes them all.
    """

    def __init__(self, path: Path, deployment: bytes) -> None:
        self.unlogged = 0
        self._path = path
        self._deployment = deployment
        self._lock = threading.RLock()
        self._waiting: list[_Lines] = []
        self._waiting_bytes = 0
        self._latest = 0.0
        self._thread: threading.Thread | None = None
        self._hurry = threading.Event()
        self._part: _OpenPart | None = None
        self._stored_unlogged = 0
        self._trouble: str | None = None
        self._quiet_until = 0.0

    def add(self, decision: Decision, record: bytes, redactor: Redactor) -> None:
        with self._lock:
            if self._waiting_bytes + len(record) > _MOST_WAITING_BYTES:
                self.lose(1, "more is waiting than the disk has taken")
                return
            decision.time = self._latest = max(round(time.time(), 6), self._latest)  # A clock may be set back.
            self._waiting.append(_Lines(decision.time, redactor.data(dumps(decision)), record))
            self._waiting_bytes += len(record)
            self._wake()

    def lose(self, decisions: int, reason: str) -> None:
        with self._lock:
            self.unlogged += decisions
            self._trouble = reason
            self._wake()

    def flush(self) -> None:
        with self._lock:
            if self.unlogged > self._stored_unlogged:
                self._wake()
            thread = self._thread
        if thread:
            self._hurry.set()
            thread.join(_FLUSH_SECONDS)

    def _wake(self) -> None:
        if self._thread is None:
            thread = threading.Thread(target=self._work, name="rehear-log", daemon=False)
            with suppress(RuntimeError):  # No thread is to be had just now. The next decision tries again.
                thread.start()
                self._thread = thread

    def _work(self) -> None:
        while True:
            self._hurry.wait(_GATHER_SECONDS)
            with self._lock:
                self._hurry.clear()
                batch, self._waiting = self._waiting, []
            self._write(batch)
            with self._lock:
                self._waiting_bytes -= sum(len(lines.record) for lines in batch)
                if not (self._waiting or self._trouble):
                    self._thread = None
                    return

    def _write(self, batch: list[_Lines]) -> None:
        started = batch[0].time if batch else self._latest or time.time()
        try:
            if not (self._part and self._part.takes(started)):
                self._part = _OpenPart(self._path, started, self._deployment)
            self._part.add(batch)
        except (OSError, MemoryError) as error:
            self.lose(len(batch), describe_error(error))
        with self._lock:
            unlogged, trouble, self._trouble = self.unlogged, self._trouble, None
        if trouble and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            _LOG.warning("Decisions are missing from %s, %d so far: %s.", self._path, unlogged, trouble)
        if self._part and unlogged > self._stored_unlogged:
            with suppress(OSError):  # The next part will hold the count.
                self._part.count_unlogged(unlogged - self._stored_unlogged)
                self._stored_unlogged = unlogged


class _OpenPart:
    def __init__(self, log: Path, started: float, deployment: bytes) -> None:
        self._path = log / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(started))}-{uuid.uuid4().hex[:12]}"
        self._started = started
        self._bytes = self._unlogged = 0
        self._sizes = dict.fromkeys((RECORDS, DECISIONS), 0)
        self._is_torn = False
        try:
            log.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.mkdir(mode=0o700)
            for name in (UNLOGGED, *self._sizes):
                (self._path / name).touch(0o600)
            self.count_unlogged(0)
            with replacing(self._path / HEADER) as file:
                file.write(pretty({"format": LOG_FORMAT, "started": started, "deployment": msgspec.Raw(deployment)}))
        except OSError:
            shutil.rmtree(self._path, ignore_errors=True)
            raise

    def takes(self, at: float) -> bool:
        has_room = at < self._started + _PART_SECONDS and self._bytes < _PART_BYTES
        return has_room and not self._is_torn and (self._path / HEADER).exists()

    def add(self, batch: list[_Lines]) -> None:
        """All of the batch, or none of it."""
        if not batch:
            return
        contents = {RECORDS: [lines.record for lines in batch], DECISIONS: [lines.decision for lines in batch]}
        try:
            self._sizes = {name: add_frame(self._path / name, lines) for name, lines in contents.items()}
        except (OSError, MemoryError):
            self._is_torn = True
            for name in (DECISIONS, RECORDS):
                os.truncate(self._path / name, self._sizes[name])
            self._is_torn = False
            raise
        self._bytes += sum(map(len, contents[RECORDS]))

    def count_unlogged(self, more: int) -> None:
        """In place and at a fixed width, which a full disk still allows."""
        with (self._path / UNLOGGED).open("r+b") as file:
            file.write(b"%19d\n" % (self._unlogged + more))
        self._unlogged += more
