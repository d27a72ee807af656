"""A log of the decisions made in production: what it holds, and how it is read.

A log is a folder of parts, and a part is what one process decided under one `Deployment`, for an hour at most. So
processes share no file, and old parts can be deleted. A part's two logs have a line for each decision, in the same
order. They grow by whole zstd frames, records first, so a `Decision` that can be read has its record.
"""

import heapq
import logging
import math
import os
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from rehear.archive.files import READ_ERRORS, whole_lines
from rehear.archive.folder import MANIFEST
from rehear.archive.records import Checkpoint, Row
from rehear.errors import RehearError
from rehear.jsonio import Record, loads, read_file
from rehear.models.model import Model
from rehear.policy import Policy, SourceMode
from rehear.recipes.calling import Signature
from rehear.recipes.identity import Identity

T = TypeVar("T")

LOG_FORMAT = "rehear-decisions/1"
HEADER = "part.json"
DECISIONS = "decisions.jsonl.zst"
RECORDS = "records.jsonl.zst"
UNLOGGED = "unlogged"

Status = Literal["ready", "review", "failed"]

_LOG = logging.getLogger("rehear")


class Deployment(Record, kw_only=True):
    """What a `Decider` decides with. The fields mean what they do in `RunInfo`."""

    package_version: str
    source_mode: SourceMode
    recipe: str
    recipe_location: str | None
    recipe_fingerprint: str
    recipe_settings: Any = None
    signature: Signature | None = None
    identity: Identity | None = None
    scorer: dict[str, Any]
    model_settings: Model
    endpoint: str
    timeout: float
    policy: Policy
    default_min_confidence: float | None
    has_text: bool = True
    """Without it, a record has no input, exchange, result or error message."""


class Header(Record):
    """`part.json`."""

    format: str
    started: float
    """The time of the part's first decision."""
    deployment: Deployment


class Decision(Record, omit_defaults=True, gc=False):
    """A line of `decisions.jsonl.zst`: as much of a decision as it takes to count it or to draw it."""

    id: str
    """Unique, unless the application gave the same id twice."""
    time: float
    """When it was made, in seconds since 1970."""
    status: Status
    confidence: float | None = None
    labels: dict[str, Any] = {}
    """What it decided, by the result paths that a case's `expected` would name. It is `Row.actual` too."""
    models: tuple[str, ...] = ()
    """Those that answered, in the order in which they were first asked."""
    code: str | None = None
    """The kind of failure, or `unmeasured` if it was held back because the policy had not measured its terms."""


class DecisionRecord(Record, gc=False):
    """A line of `records.jsonl.zst`: the decision as an archive would hold it, with an empty `expected`."""

    checkpoint: Checkpoint
    row: Row


class Logged(NamedTuple):
    """All that is known of one decision."""

    decision: Decision
    deployment: Deployment
    checkpoint: Checkpoint
    row: Row


class Part(NamedTuple):
    path: Path
    started: float
    deployment: Deployment
    """Equal deployments are one object throughout a `DecisionLog`, so `is` and `id` can tell them apart."""

    @property
    def unlogged(self) -> int:
        """How many decisions its process made meanwhile, and could not log."""
        try:
            return int((self.path / UNLOGGED).read_bytes())
        except (OSError, ValueError):
            return 0


def is_decision_log(path: str | os.PathLike[str]) -> bool:
    return any(Path(path).glob(f"*/{HEADER}"))


class DecisionLog:
    """Reads a log, which may be growing meanwhile. Memory grows with the number of parts, and not of decisions."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        from rehear.archive.decision_writer import flush_log

        self.path = Path(path)
        flush_log(self.path)
        if not self.path.is_dir():
            raise RehearError(f"{path} is not a log of decisions: there is no such folder.")
        for folder in (self.path, *self.path.glob("*T*Z-*")):
            if not os.access(folder, os.R_OK | os.X_OK) and folder.exists():  # `glob` would pass over it in silence.
                raise RehearError(f"Cannot read {folder}. A log is private to the user that wrote it.")
        known: dict[bytes, Deployment] = {}
        self.parts = sorted(
            (_read_part(header, known) for header in self.path.glob(f"*/{HEADER}")),
            key=lambda part: (part.started, part.path),
        )
        """From the oldest."""
        if (self.path / MANIFEST).exists():
            raise RehearError(f"{path} is a run, and not a log of decisions.")
        if not self.parts:
            raise RehearError(f"{path} holds no decisions. `rehear.Decider(recipe, log=FOLDER)` writes them.")
        self.damaged: set[Path] = set()
        """The files that reading has found damaged, and has warned of. A torn end is no damage."""

    @property
    def unlogged(self) -> int:
        """How many decisions were made and could not be logged, as when the disk was full."""
        return sum(part.unlogged for part in self.parts)

    def skim(self) -> Iterator[tuple[Decision, Deployment]]:
        """Every decision, in order of time across all processes. It opens no record."""
        return self._in_order(self._decisions)

    def fetch(self, ids: Collection[str] | None = None) -> Iterator[Logged]:
        """The whole of each decision that has one of these ids, or of every one, in order of time. Give a set."""
        return self._in_order(lambda part: self._whole(part, ids))

    def _decisions(self, part: Part) -> Iterator[tuple[Decision, Deployment]]:
        file = part.path / DECISIONS
        for line in self._lines(file):
            if decision := self._decoded(line, Decision, file):
                yield decision, part.deployment

    def _whole(self, part: Part, ids: Collection[str] | None) -> Iterator[Logged]:
        file, records, passed = part.path / DECISIONS, self._lines(part.path / RECORDS), 0
        for position, line in enumerate(self._lines(file)):
            if (decision := self._decoded(line, Decision, file)) and (ids is None or decision.id in ids):
                own_line, passed = next(islice(records, position - passed, None), b""), position + 1
                if record := self._decoded(own_line, DecisionRecord, part.path / RECORDS):
                    yield Logged(decision, part.deployment, record.checkpoint, record.row)

    def _lines(self, file: Path) -> Iterator[bytes]:
        try:
            yield from whole_lines(file)
        except READ_ERRORS as error:
            self._note_damage(file, error)

    def _decoded(self, line: bytes, kind: type[T], file: Path) -> T | None:
        try:
            return loads(line, kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            self._note_damage(file, error)
            return None

    def _note_damage(self, file: Path, error: Exception) -> None:
        if file not in self.damaged and file.with_name(HEADER).exists():  # A part may be deleted for its age meanwhile.
            self.damaged.add(file)
            _LOG.warning("%s is damaged (%s). The decisions that cannot be read are left out.", file, error)

    def _in_order(self, read: Callable[[Part], Iterator[Any]]) -> Iterator[Any]:
        """Merge the parts. One is opened only when its time comes, so few are open at once."""
        heads: list[tuple[float, int, Any, Iterator[Any]]] = []
        for number, part in enumerate([*self.parts, None]):
            until = part.started if part else math.inf
            while heads and heads[0][0] < until:
                _, source, entry, rest = heads[0]
                yield entry
                if following := next(rest, None):
                    heapq.heapreplace(heads, (following[0].time, source, following, rest))
                else:
                    heapq.heappop(heads)
            if part and (first := next(entries := read(part), None)):
                heapq.heappush(heads, (first[0].time, number, first, entries))


class _RawHeader(Record):
    format: str
    started: float = 0
    deployment: msgspec.Raw = msgspec.Raw()


def _read_part(file: Path, known: dict[bytes, Deployment]) -> Part:
    header = read_file(file, _RawHeader, "part of a log")
    if header.format != LOG_FORMAT:
        raise RehearError(f"{file.parent} has the format {header.format!r}. Upgrade rehear to read it.")
    if (written := bytes(header.deployment)) not in known:
        known[written] = read_file(file, Header, "part of a log").deployment
    return Part(file.parent, header.started, known[written])
