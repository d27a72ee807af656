"""Answering requests from earlier archives."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from rehear.archive.folder import Folder
from rehear.archive.records import CaseKey, Unfinished
from rehear.errors import RehearError
from rehear.jsonio import dumps, loads
from rehear.models.exchange import Exchange, Origin
from rehear.policy import SourceMode


class Reuse:
    """An index of usable responses by endpoint, request, repeat and occurrence. The responses wait on disk."""

    def __init__(self, folders: Iterable[Folder], mode: SourceMode, shared: Iterable[Folder] = ()) -> None:
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `close`
        self._offsets: dict[Any, int] = {}
        for folder in shared:
            self._index(folder, mode, with_failures=True)
        for folder in folders:
            self._index(folder, mode, with_failures=False)

    def _index(self, folder: Folder, mode: SourceMode, *, with_failures: bool) -> None:
        if folder.manifest().status == "complete":
            folder.verify()
        info = folder.info()
        if info.source_mode == "fixture" and mode == "live":
            raise RehearError(f"{folder.path} holds fixture responses, which a live run cannot reuse.")
        origin = Origin(info.recording.run_id, info.recording.created_at)
        for (case_id, repeat), exchange in _exchanges(folder):
            unanswered = exchange.usage.abandoned or exchange.code == "cancelled"
            if unanswered or ((exchange.error is not None or exchange.rejected) and not with_failures):
                continue
            key: Any = _key(exchange.endpoint or info.endpoint, dumps(exchange.request), repeat, exchange.occurrence)
            if key in self._offsets:  # Cases that share a request each keep their own response.
                key = (key, case_id)
            exchange.request, exchange.usage.origin = None, exchange.usage.origin or origin
            self._offsets.setdefault(key, self._spool.tell())
            self._spool.write(dumps(exchange) + b"\n")

    def find(self, case: CaseKey, endpoint: str, request: bytes, occurrence: int) -> Exchange | None:
        key = _key(endpoint, request, case[1], occurrence)
        if (offset := self._offsets.get((key, case[0]), self._offsets.get(key))) is None:
            return None
        self._spool.seek(offset)
        return loads(self._spool.readline(), Exchange)

    def close(self) -> None:
        self._spool.close()


def _exchanges(folder: Folder) -> Iterator[tuple[CaseKey, Exchange]]:
    """A case's checkpoint knows which responses were of no use, so it outranks the journal."""
    finished: set[CaseKey] = set()
    has_journal = folder.journal.exists()
    for checkpoint in folder.checkpoints(skim=True) if folder.checkpoint_log.exists() else ():
        key = (checkpoint.case.id, checkpoint.repeat)
        if has_journal:
            finished.add(key)
        yield from ((key, exchange) for exchange in checkpoint.exchanges)
    for entry in folder.records(folder.journal, Unfinished) if has_journal else ():
        if (entry.id, entry.repeat) not in finished:
            yield (entry.id, entry.repeat), entry.exchange


def _key(endpoint: str, request: bytes, repeat: int, occurrence: int) -> bytes:
    return hashlib.sha256(dumps([endpoint, repeat, occurrence]) + request).digest()[:16]
