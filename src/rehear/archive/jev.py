"""The `run.json` that the evaluator of jev-recipes writes: how one is told, read and checked. It is never written."""

import codecs
import gzip
import re
import zlib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from rehear.archive.folder import MANIFEST, ROWS
from rehear.cases.case import THRESHOLD_KEY, Case, Split
from rehear.errors import DamagedArchive, RehearError
from rehear.jsonio import Record, loads, same
from rehear.models.prices import Price
from rehear.policy import SourceMode
from rehear.scoring.answer_key import value_at

MAX_BYTES = 256 * 2**20
_NEWEST = 2
"""Of both its format and its scoring revision."""
_NAMES = ("run.json", "run.json.gz")
_UNFINISHED = re.compile(rb'{\s*"status": "running",\s*"metadata"')

_Threshold = Annotated[float, Meta(ge=0, le=1)]
_Duration = Annotated[float, Meta(ge=0, le=1e12)]
_Instant = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\dT[\d:.]+Z\Z")]


class JevExchange(Record):
    request: Any
    duration_ms: _Duration
    response: Any = None
    error: str | None = None


class JevDecision(Record, gc=False):
    """What the recipe did with a case at one threshold."""

    min_confidence: _Threshold
    ready: bool
    correct: bool


class JevRow(Record, kw_only=True):
    id: str
    expected: dict[str, Any]
    correct: bool
    ready: bool
    duration_ms: _Duration
    exchanges: list[JevExchange]
    decisions: list[JevDecision]
    result: Any = None
    actual: dict[str, Any] = {}
    confidence: float | None = None
    error: str | None = None

    def unequal_paths(self) -> list[str]:
        """A value that is absent equals nothing, not even null."""
        return [
            path
            for path, label in self.expected.items()
            if path not in self.actual or not same(label, value_at(self.result, path))
        ]

    def contradicts_itself(self) -> bool:
        if self.error is not None:
            return self.correct or self.ready
        if self.ready and value_at(self.result, "status") == "review":
            return True
        # A label that holds an object is compared without its metadata, which only the recipe's schema names.
        unequal = self.unequal_paths()
        return any(not _holds_object(self.expected[path]) for path in unequal) if self.correct else not unequal


def _holds_object(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_holds_object, value)))


class JevSelection(Record):
    run_id: str
    dataset_fingerprint: str


class JevPolicy(Record):
    min_confidence: _Threshold | None = None
    selected_on: JevSelection | None = None


class JevRun(Record, kw_only=True):
    """Format 1 lacks the first three fields."""

    scoring_revision: int = 1
    source_mode: SourceMode | None = None
    evaluated_at: _Instant | None = None
    format: Literal[1, 2]
    run_id: str
    created_at: _Instant
    mode: Literal["live", "fixture", "replay"]
    source_run: str | None = None
    package_version: str
    recipe: str
    recipe_fingerprint: str
    split: Split
    requested_model: str
    policy: JevPolicy = field(default_factory=JevPolicy)
    price: Price | None = None
    cases: Annotated[list[Case], Meta(min_length=1)]
    thresholds: list[_Threshold]
    rows: list[JevRow]
    report: dict[str, Any] = {}

    def as_run(self, row: JevRow, case: Case) -> JevDecision | None:
        """The row's own decision. None if it was made at the recipe's default, which is not stored."""
        own = case.input.get(THRESHOLD_KEY) if self.policy.min_confidence is None else self.policy.min_confidence
        return None if own is None else JevDecision(float(own), row.ready, row.correct)


def jev_file(path: Path) -> Path | None:
    """The file to read, if `path` is such an archive or its folder. Nothing of rehear's own is a single file."""
    if path.is_file():
        return path if path.suffix in (".json", ".gz") else None
    if (path / ROWS).exists() or any(b'"rehear/' in _opening(path / name) for name in (MANIFEST, _NAMES[0])):
        return None
    if found := next((path / name for name in _NAMES if (path / name).is_file()), None):
        return found
    return path / MANIFEST if _UNFINISHED.match(_opening(path / MANIFEST)) else None


def _opening(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            return opened.read(64)
    except OSError:  # Whatever reads it whole says why.
        return b""


def read_jev(path: Path) -> JevRun:
    file = jev_file(path) or path
    if _UNFINISHED.match(_opening(file)):
        raise RehearError(f"jev-recipes did not finish the run in {file.parent}, so it has no run.json.")
    document = _document(file)
    if not (isinstance(document, dict) and type(document.get("format")) is int):
        raise RehearError(f"{file} is not a run. Give the folder of a rehear run, or a run.json of jev-recipes.")
    for name in ("format", "scoringRevision"):
        if type(version := document.get(name)) is int and version > _NEWEST:
            raise RehearError(f"{file} has jev-recipes' {name} {version}. Upgrade rehear to read it.")
    try:
        run = msgspec.convert(document, JevRun)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise DamagedArchive(f"{file} is damaged: {error}.") from None
    if fault := _fault(run):
        raise DamagedArchive(f"{file} is damaged: {fault}.")
    return run


def _document(file: Path) -> Any:
    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as opened:
            data = opened.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise RehearError(f"{file} holds more than the limit of {MAX_BYTES >> 20} MiB.")
        return loads(data.removeprefix(codecs.BOM_UTF8))
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedArchive(f"{file} is damaged, or is not a run.json of jev-recipes: {error}.") from None
    except OSError as error:
        raise RehearError(f"Cannot read {file}: {error.strerror}.") from None


def _fault(run: JevRun) -> str | None:
    if run.mode != "replay" and run.source_mode not in (None, run.mode):
        return f"a {run.mode} run cannot have {run.source_mode} responses"
    if run.split == "held-out" and not run.policy.selected_on:
        return "it is held-out, but does not say where its policy was chosen"
    cases, counts = {case.id: case for case in run.cases}, Counter(row.id for row in run.rows)
    if len(cases) < len(run.cases):
        return "two of its cases have the same id"
    for case_id in cases | counts:
        if case_id not in cases or counts[case_id] != 1:
            return f"the id {case_id!r} does not have one case and one row"
    return next(filter(None, (_fault_in(row, cases[row.id], run) for row in run.rows)), None)


def _fault_in(row: JevRow, case: Case, run: JevRun) -> str | None:
    if case.split != run.split:
        return f"its split is {run.split}, but case {row.id!r} is a {case.split} case"
    if not (type(own := case.input.get(THRESHOLD_KEY, 0)) in (int, float) and 0 <= own <= 1):
        return f"the {THRESHOLD_KEY} of case {row.id!r} is not a number from 0 to 1"
    if not same(row.expected, case.expected):
        return f"case {row.id!r} and its row have different labels"
    if row.contradicts_itself():
        return f"whether case {row.id!r} is correct or ready does not follow from its result"
    if row.error is None and [decision.min_confidence for decision in row.decisions] != run.thresholds:
        return f"case {row.id!r} does not have one decision for each threshold"
    ran = run.as_run(row, case)
    if ran and any(each != ran for each in row.decisions if each.min_confidence == ran.min_confidence):
        return f"case {row.id!r} has two different decisions at its own threshold"
    return None
