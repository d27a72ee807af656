"""From a file, or from Python values, to cases. A faulty entry yields its problems and the reading goes on."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

import msgspec

from rehear.cases.case import Case, Method, Split
from rehear.errors import InvalidCases, RehearError, did_you_mean
from rehear.jsonio import dumps, loads, preview

MAX_LINE_BYTES = 16 * 2**20
MAX_DEPTH = 100

CaseSource = str | os.PathLike[str] | Iterable[Case | Mapping[str, Any]]

_FIELDS = {field.name: field for field in msgspec.structs.fields(Case)}
_SPLITS = {"development": "development", "heldout": "held-out"}


class Entry(NamedTuple):
    """One line of a file, or one item of a list."""

    number: int
    case: Case | None
    """None when the entry is too faulty to be one."""
    problems: list[str]
    id: str | None = None


def read_cases(path: str | os.PathLike[str]) -> list[Case]:
    """Read a case file into memory. `evaluate` also takes the path itself, and then holds no case for long."""
    entries = list(read_entries(path))
    if problems := [f"{place(path, entry)}: {problem}" for entry in entries for problem in entry.problems]:
        raise InvalidCases(problems)
    return [entry.case for entry in entries if entry.case]


def place(source: CaseSource, entry: Entry) -> str:
    where = f"{source}:{entry.number}" if isinstance(source, str | os.PathLike) else f"item {entry.number}"
    return where if entry.id is None else f"{where}: case {entry.id!r}"


def read_entries(source: CaseSource) -> Iterator[Entry]:
    if isinstance(source, str | os.PathLike):
        for number, line in _lines(Path(source)):
            yield _parse(number, line)
        return
    for number, item in enumerate(source, 1):
        try:
            line = dumps(item)
        except (TypeError, ValueError, RecursionError) as error:
            yield Entry(number, None, [f"is not JSON: {error}"])
        else:
            yield _parse(number, line)


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Split at LF alone, since other line breaks, such as U+2028, may stand inside a JSON string."""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
                if len(line) > MAX_LINE_BYTES:
                    raise RehearError(f"{path}:{number}: the line is over the limit of {MAX_LINE_BYTES >> 20} MiB.")
                if number == 1 and b"\0" in line:
                    raise RehearError(f"{path} is not UTF-8 text. Save it as UTF-8, with one JSON object on each line.")
                # Files that were joined keep each part's byte order mark.
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, line
    except OSError as error:
        raise RehearError(f"Cannot read the case file {path}: {error.strerror}.") from None


def _parse(number: int, line: bytes) -> Entry:
    try:
        case = loads(line, Case)
    except msgspec.ValidationError:
        return _parse_field_by_field(number, line)
    except msgspec.DecodeError as error:
        return _unreadable(number, error)
    if line.count(b"{") + line.count(b"[") > MAX_DEPTH and _is_too_deep([case.input, case.expected, case.metadata]):
        return Entry(number, None, [f"is nested more than {MAX_DEPTH} levels deep"], case.id)
    texts = {
        "id": case.id,
        "rationale": case.rationale,
        "family": case.family,
        "provenance source": case.provenance.source,
    }
    return Entry(number, case, [f"{name} is blank" for name, text in texts.items() if _is_blank(text)], case.id)


def _is_blank(text: str | None) -> bool:
    return text is not None and not text.strip()


def _is_too_deep(values: list[Any]) -> bool:
    for _ in range(MAX_DEPTH):
        values = [part for value in values for part in (value.values() if isinstance(value, dict) else value)]
        if not (values := [value for value in values if isinstance(value, dict | list)]):
            return False
    return True


def _unreadable(number: int, error: Exception) -> Entry:
    return Entry(number, None, [f"cannot be read ({error}); each line must be one JSON object, in UTF-8"])


def _parse_field_by_field(number: int, line: bytes) -> Entry:
    """The slow way, which forgives letter case and names every fault rather than the first."""
    try:
        written = loads(line)
    except msgspec.DecodeError as error:
        return _unreadable(number, error)
    if not isinstance(written, dict):
        return Entry(number, None, [f"is {preview(written, 40)}, but each line must be one JSON object"])
    fields, problems = {}, []
    for key, value in written.items():
        name = key.strip().casefold()
        if name in fields:
            problems.append(f"{name} is given twice")
        elif name in _FIELDS:
            fields[name] = _respelt(name, value)
        else:
            problems.append(f"unknown key {key!r}{did_you_mean(key, _FIELDS) or '; put your own keys under metadata'}")
    problems += [f"{name} is missing" for name, field in _FIELDS.items() if field.required and name not in fields]
    faulty = {name: problem for name, value in fields.items() if (problem := _field_problem(name, value))}
    problems += faulty.values()
    # What is sound is passed on, so that the recipe's checks can add their problems to the same message.
    sound = {"rationale": "-"} | {name: value for name, value in fields.items() if name not in faulty}
    if "split" in faulty or not sound.keys() >= {"id", "input", "expected"}:
        return Entry(number, None, problems, sound.get("id"))
    entry = _parse(number, dumps(sound))
    return entry._replace(problems=problems + entry.problems)


def _respelt(name: str, value: Any) -> Any:
    if name == "split" and isinstance(value, str):
        return _SPLITS.get(re.sub(r"[\s_-]", "", value).casefold(), value)
    if name == "provenance" and isinstance(value, dict):
        fields = {key.strip().casefold(): part for key, part in value.items()}
        if isinstance(fields.get("method"), str):
            fields["method"] = re.sub(r"[\s_]", "-", fields["method"].strip().casefold())
        return fields
    return value


def _field_problem(name: str, value: Any) -> str | None:
    try:
        loads(dumps(value), _FIELDS[name].type)
    except msgspec.ValidationError as error:
        if name == "split":
            return f"split must be {' or '.join(get_args(Split))}, not {preview(value)}"
        if name == "provenance":
            return f"provenance must have a source and a method ({', '.join(get_args(Method))}): {error}"
        return f"{name}: {error}"
    return None
