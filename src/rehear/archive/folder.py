"""The layout of a run folder, and how one is read and verified."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from rehear.archive.files import READ_ERRORS, Log, sha256
from rehear.archive.records import (
    FIRST_FORMAT,
    FORMAT,
    CaseKey,
    Checkpoint,
    Manifest,
    RawCheckpoint,
    RawRow,
    Row,
    RunInfo,
    Unfinished,
)
from rehear.errors import DamagedArchive, RehearError
from rehear.jsonio import loads
from rehear.models.exchange import Exchange

T = TypeVar("T")

MANIFEST = "manifest.json"
ROWS = "rows.jsonl.zst"
CHECKPOINTS = "cases/checkpoints.jsonl.zst"
SEALED_FILES = ("run.json", "report.json", "policy.json", ROWS, CHECKPOINTS)


class Folder:
    """A run's files, whether or not the run is complete."""

    def __init__(self, path: str | os.PathLike[str], holder: object = None) -> None:
        self.path = Path(path)
        self.holder = holder
        """For a temporary folder, the object that deletes it once nothing reads from it any more."""
        self.checkpoint_log = Log(self.path / "cases" / "checkpoints.jsonl")
        self.journal = Log(self.path / "cases" / "unfinished.jsonl")
        self.row_log = Log(self.path / "rows.jsonl")

    def manifest(self) -> Manifest:
        if not (self.path / MANIFEST).is_file():
            cause = f"it has no {MANIFEST}" if self.path.is_dir() else "there is no such folder"
            cause = "it is a log of decisions" if any(self.path.glob("*/part.json")) else cause
            raise RehearError(f"{self.path} is not a rehear run: {cause}.")
        written = self.document(MANIFEST, dict)
        if not str(written.get("format")).startswith("rehear/"):
            raise RehearError(f"{self.path} is not a rehear run: its {MANIFEST} names no rehear format.")
        if written["format"] not in (FIRST_FORMAT, FORMAT):
            raise RehearError(f"{self.path} has the format {written['format']!r}. Upgrade rehear to read it.")
        return self.document(MANIFEST, Manifest)

    def info(self) -> RunInfo:
        return self.manifest().run or self.document("run.json", RunInfo)

    def document(self, name: str, kind: type[T]) -> T:
        try:
            return loads((self.path / name).read_bytes(), kind)
        except (OSError, msgspec.DecodeError) as error:
            raise DamagedArchive(f"{self.path / name} is damaged: {error}") from None

    def rows(self, *, skim: bool = False) -> Iterator[Row]:
        """Each case's outcome, in the order in which the cases finished. `skim` leaves its result undecoded."""
        return self.records(self.row_log, Row, RawRow if skim else Row)

    def checkpoints(self, *, skim: bool = False) -> Iterator[Checkpoint]:
        """Each labelled case with its raw requests and responses, which `skim` leaves undecoded."""
        return self.records(self.checkpoint_log, Checkpoint, RawCheckpoint if skim else Checkpoint)

    def records(self, log: Log, kind: type[T], preferred: type[T] | None = None) -> Iterator[T]:
        try:
            for line in log.lines():
                try:
                    record = loads(line, preferred or kind)
                except msgspec.ValidationError:  # A line that holds a lone surrogate cannot be skimmed.
                    record = loads(line, kind)
                yield record
        except (*READ_ERRORS, msgspec.DecodeError) as error:
            raise DamagedArchive(f"{log.plain} is damaged: {error}") from None

    def exchanges(self) -> Iterator[tuple[CaseKey, Exchange]]:
        """Of a run in any state. A checkpoint knows which responses were of no use, so it outranks the journal."""
        finished: set[CaseKey] = set()
        has_journal = self.journal.exists()
        for checkpoint in self.sound_checkpoints():
            key = (checkpoint.case.id, checkpoint.repeat)
            if has_journal:
                finished.add(key)
            yield from ((key, exchange) for exchange in checkpoint.exchanges)
        for entry, _ in self.sound_records(self.journal, Unfinished):
            if entry and (entry.id, entry.repeat) not in finished:
                yield (entry.id, entry.repeat), entry.exchange

    def has_answers(self) -> bool:
        return any(exchange.response is not None for _, exchange in self.exchanges())

    def sound_checkpoints(self) -> Iterator[Checkpoint]:
        if self.checkpoint_log.sealed.exists():
            return self.checkpoints(skim=True)
        return (checkpoint for checkpoint, _ in self.sound_records(self.checkpoint_log, Checkpoint) if checkpoint)

    def sound_records(self, log: Log, kind: type[T]) -> Iterator[tuple[T | None, bytes]]:
        """Each line of a run that is not sealed, with its record, or with None if it is damaged."""
        for line in log.lines() if log.exists() else ():
            try:
                yield loads(line, kind), line
            except (msgspec.DecodeError, UnicodeDecodeError):
                yield None, line

    def hashes(self) -> dict[str, str]:
        """Of every file but the manifest and the hidden ones that file browsers leave."""
        names = sorted(path.relative_to(self.path).as_posix() for path in self.path.rglob("[!.]*") if path.is_file())
        return {name: sha256(self.path / name) for name in names if name != MANIFEST}

    def verify(self) -> None:
        """Refuse a run that is unfinished, or whose files are not those that its manifest lists."""
        manifest = self.manifest()
        if manifest.status != "complete":
            raise RehearError(
                f"The run in {self.path} is not complete ({manifest.reason or 'still running, or killed'}). "
                "Repeat its `rehear evaluate` command with --resume."
            )
        found = self.hashes()
        faults = [
            f"{name} {'has changed' if name in found else 'is missing'}"
            for name in sorted({*manifest.files, *SEALED_FILES})
            if name not in found or found[name] != manifest.files.get(name)
        ]
        if faults:
            raise DamagedArchive(f"The run in {self.path} is damaged: {', '.join(faults)}.")


def archives_in(parent: str | os.PathLike[str]) -> list[Path]:
    """The runs under `parent`, finished or not."""
    return [manifest.parent for manifest in sorted(Path(parent).glob(f"*/{MANIFEST}"))]
