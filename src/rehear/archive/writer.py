"""Writing a run folder: creating it, checkpointing, picking up after a crash, and sealing."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from filelock import FileLock, Timeout

from rehear.archive.files import DRAFTS, Log, replacing
from rehear.archive.folder import MANIFEST, Folder
from rehear.archive.outputs import outside_any_run
from rehear.archive.records import FORMAT, BudgetLimit, CaseKey, Checkpoint, Manifest, Row, RunInfo, Unfinished
from rehear.credentials import Redactor
from rehear.errors import RehearError
from rehear.jsonio import dumps, dumps_lines, pretty
from rehear.models.exchange import Exchange

_LOCK = ".lock"
BUDGET_LEDGER = ".budget.db"


class Progress(NamedTuple):
    """What an earlier process left."""

    done: set[CaseKey]
    unfinished: dict[CaseKey, list[Exchange]]
    damaged_lines: int = 0
    is_second_try: bool = False
    """It stopped because every case was failing."""


def temporary_folder() -> tuple[Path, tempfile.TemporaryDirectory[str]]:
    """A place for an archive that nobody asked to keep, and the object whose lifetime it shares."""
    holder = tempfile.TemporaryDirectory(prefix="rehear-", ignore_cleanup_errors=True)
    return Path(holder.name) / "run", holder


def refuse_existing(path: Path, *, resumable: bool = False) -> None:
    if path.exists():
        advice = (
            " Choose another --out, or add --resume to continue that run." if resumable else " Choose another --out."
        )
        raise RehearError(f"{path} already exists, and evidence is never overwritten.{advice}")


class Writer(Folder):
    """Holds the folder's lock. Every byte passes the redactor here, whatever was done to it before."""

    def __init__(self, path: Path, redactor: Redactor, *, resume: bool = False) -> None:
        path = outside_any_run(path)  # Absolute too, since a recipe may change the working directory.
        super().__init__(path)
        self.budget_ledger = path / BUDGET_LEDGER
        self._redactor = redactor
        self._lock = FileLock(path / _LOCK, mode=0o600)
        self._manifest: Manifest | None = None
        if not resume:
            refuse_existing(path)
        elif not (path / MANIFEST).exists() and not all(map(_is_scaffold, path.glob("*"))):
            self.manifest()  # Refuses a folder that holds something else.
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.mkdir(mode=0o700, exist_ok=resume)
            if not (path / MANIFEST).exists():  # With `resume`, it may be an empty folder that was made for us.
                with contextlib.suppress(PermissionError):  # Such as a mounted volume; its files are still private.
                    path.chmod(0o700)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise RehearError(f"Another process is writing {path}.") from None
        except OSError as error:
            raise RehearError(f"Cannot create {path}: {error.strerror}.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for log in (self.checkpoint_log, self.journal, self.row_log):
            with contextlib.suppress(OSError):  # The disk is full, which `flush` has already reported.
                log.close()
        self._lock.release()
        if self._manifest is None and not (self.path / MANIFEST).exists():
            self.discard()
        elif self.path.exists() and self.manifest().status == "complete":
            for scaffold in filter(_is_scaffold, self.path.rglob(".*")):
                scaffold.unlink(missing_ok=True)

    def earlier(self) -> Manifest | None:
        return self.manifest() if (self.path / MANIFEST).exists() else None

    def begin(self, info: RunInfo, budget: BudgetLimit | None = None) -> None:
        self._write_manifest(Manifest(format=FORMAT, status="running", run_id=info.run_id, run=info, budget=budget))
        self.checkpoint_log.plain.parent.mkdir(mode=0o700, exist_ok=True)

    def update(self) -> None:
        """Store what has been learnt about the run since it began."""
        if self._manifest:
            self._write_manifest(self._manifest)

    def add_checkpoint(self, checkpoint: Checkpoint) -> None:
        self._append(self.checkpoint_log, checkpoint)

    def add_row(self, row: Row) -> None:
        self._append(self.row_log, row)

    @contextlib.contextmanager
    def in_bulk(self) -> Iterator[Callable[[Sequence[Checkpoint], Sequence[Row]], None]]:
        """A function that takes many cases at once. They are kept only if the block ends well."""
        with self.checkpoint_log.packing() as write_checkpoints, self.row_log.packing() as write_rows:

            def add(checkpoints: Sequence[Checkpoint], rows: Sequence[Row]) -> None:
                write_checkpoints(self._redactor.data(dumps_lines(checkpoints)))
                write_rows(self._redactor.data(dumps_lines(rows)))

            yield add

    def add_unfinished(self, key: CaseKey, exchange: Exchange) -> None:
        self._append(self.journal, Unfinished(*key, exchange))
        self.journal.flush()

    def flush(self) -> None:
        """Make the checkpoints and rows so far safe from a kill."""
        self.checkpoint_log.flush()
        self.row_log.flush()

    def _append(self, log: Log, record: Any) -> None:
        log.append(self._redactor.data(dumps(record)))

    def recover(self, *, keep_rows: bool) -> Progress:
        """Keep the cases that both logs hold, and every other exchange for its case. Only a damaged line is lost."""
        unfinished: dict[CaseKey, list[Exchange]] = {}
        journal = list(self.sound_records(self.journal, Unfinished))
        for entry in (entry for entry, _ in journal if entry):
            unfinished.setdefault((entry.id, entry.repeat), []).append(entry.exchange)
        self.journal.keep_only(line for entry, line in journal if entry)
        damaged = sum(entry is None for entry, _ in journal)
        judged = {(row.id, row.repeat) for row, _ in self.sound_records(self.row_log, Row) if row and keep_rows}
        done: set[CaseKey] = set()

        def sound_checkpoints() -> Iterator[bytes]:
            nonlocal damaged
            for checkpoint, line in self.sound_records(self.checkpoint_log, Checkpoint):
                if checkpoint is None:
                    damaged += 1
                elif (key := (checkpoint.case.id, checkpoint.repeat)) in judged:
                    done.add(key)
                    unfinished.pop(key, None)
                    yield line
                else:
                    journaled = unfinished.setdefault(key, [])
                    asked = [_what_was_asked(exchange) for exchange in journaled if not exchange.usage.abandoned]
                    for exchange in checkpoint.exchanges:
                        if exchange not in journaled and _what_was_asked(exchange) not in asked:
                            self.add_unfinished(key, exchange)
                            journaled.append(exchange)

        self.checkpoint_log.keep_only(sound_checkpoints())
        rows = self.sound_records(self.row_log, Row)
        self.row_log.keep_only(line for row, line in rows if row and (row.id, row.repeat) in done)
        return Progress(done, unfinished, damaged)

    def start_over(self) -> None:
        for log in (self.checkpoint_log, self.row_log, self.journal):
            log.keep_only(())

    def stop(self, reason: str) -> None:
        if self._manifest is None:
            return
        with contextlib.suppress(OSError):  # On a full disk it stays "running", which resumes just as well.
            self._write_manifest(msgspec.structs.replace(self._manifest, status="stopped", reason=reason))

    def seal(self, info: RunInfo, report: Any, policy: Any) -> None:
        """Any step may be repeated after a crash. The manifest comes last, so that complete means complete."""
        self.checkpoint_log.seal()
        self.row_log.seal()
        self.journal.close()
        self.journal.plain.unlink(missing_ok=True)
        for name, document in (("run.json", info), ("report.json", report), ("policy.json", policy)):
            self._write(name, document)
        self._write_manifest(Manifest(format=FORMAT, status="complete", run_id=info.run_id, files=self.hashes()))

    def discard(self) -> None:
        """Remove a folder that holds nothing which was paid for."""
        shutil.rmtree(self.path, ignore_errors=True)

    def _write_manifest(self, manifest: Manifest) -> None:
        self._write(MANIFEST, manifest)
        self._manifest = manifest

    def _write(self, name: str, document: Any) -> None:
        with replacing(self.path / name) as file:
            file.write(pretty(msgspec.Raw(self._redactor.data(dumps(document)))))


def _is_scaffold(file: Path) -> bool:
    """Whether it is one of the hidden files that exist only while a run is being written."""
    return file.name == _LOCK or BUDGET_LEDGER in file.name or file.match(DRAFTS)


def _what_was_asked(exchange: Exchange) -> tuple[Any, ...]:
    return exchange.target, exchange.request, exchange.occurrence
