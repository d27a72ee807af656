"""From the JSON of one case to the case, or to everything that is wrong with it."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, get_args

import msgspec

from rehear.cases.case import NO_RATIONALE, Case, Method
from rehear.cases.shared import LEAST_BYTES, SHARED_KEY, SharedValues
from rehear.jsonio import dumps, loads, preview
from rehear.phrasing import did_you_mean

MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"

_FIELDS = {field.name: field for field in msgspec.structs.fields(Case)}
_REQUIRED = ("id", "input", "expected", "rationale")
_SPLITS = {"train": "train", "training": "train", "development": "development", "heldout": "held-out"}
_LONG_LINE = 4 * LEAST_BYTES


class Entry(NamedTuple):
    """One line or row of a file, or one item of a list."""

    number: int
    case: Case | None
    """None when the entry is too faulty to be one."""
    problems: list[str]
    id: str | None = None


class _RawCase(Case, frozen=True, kw_only=True):
    input: dict[str, msgspec.Raw]


def parse(number: int, line: bytes, shared: SharedValues | None = None) -> Entry:
    try:
        if shared and len(line) > _LONG_LINE:
            fields = msgspec.structs.asdict(loads(line, _RawCase))
            fields["input"] = shared.decoded(fields["input"])
            case = Case(**fields)
        else:
            case = loads(line, Case)
    except msgspec.ValidationError:
        return _parse_field_by_field(number, line)
    except msgspec.DecodeError as error:
        return Entry(number, None, [unreadable(line, error)])
    if case.rationale is NO_RATIONALE:  # The default itself, so the line has none.
        return _parse_field_by_field(number, line)
    if line.count(b"{") + line.count(b"[") > MAX_DEPTH and is_too_deep([case.input, case.expected, case.metadata]):
        return Entry(number, None, [TOO_DEEP], case.id)
    texts = (case.id, case.rationale, "-" if case.family is None else case.family, case.provenance.source)
    if all(map(str.strip, texts)):
        return Entry(number, case, [], case.id)
    named = zip(("id", "rationale", "family", "provenance source"), texts, strict=True)
    return Entry(number, case, [f"{name} is blank" for name, text in named if not text.strip()], case.id)


def parse_all(records: Iterable[tuple[int, bytes]], shared: SharedValues) -> Iterator[Entry]:
    """A record may give inputs for itself and those after it, which a case's own field of that name outranks."""
    inputs: dict[str, Any] | None = None
    marker, cases = dumps(SHARED_KEY), 0
    for number, record in records:
        if marker in record and SHARED_KEY in (fields := _fields_of(record)):
            given = fields.pop(SHARED_KEY)
            if problem := _sharing_problem(given, is_late=inputs is None and cases > 0):
                yield Entry(number, None, [problem])
                continue
            inputs = {name: shared.hold(value) for name, value in given.items()}
            if not fields:
                continue
            record = dumps(fields)
        cases += 1
        entry = parse(number, record, shared)
        if inputs and entry.case:
            entry.case.input.update({name: value for name, value in inputs.items() if name not in entry.case.input})
        yield entry


def _fields_of(record: bytes) -> dict[str, Any]:
    try:
        return loads(record, dict[str, Any])
    except msgspec.DecodeError:
        return {}


def _sharing_problem(given: Any, *, is_late: bool) -> str | None:
    if not isinstance(given, dict):
        return f"{SHARED_KEY} must be an object of input fields"
    if is_late:
        return f"{SHARED_KEY} holds only from here on, so the cases above lack it; make this the first line"
    return TOO_DEEP if is_too_deep([given]) else None


def is_too_deep(values: list[Any]) -> bool:
    for _ in range(MAX_DEPTH):
        values = [part for value in values for part in (value.values() if isinstance(value, dict) else value)]
        if not (values := [value for value in values if isinstance(value, dict | list)]):
            return False
    return True


def unreadable(line: bytes, error: Exception) -> str:
    advice = "; JSON has no NaN, so write null" if re.search(rb"[:,\[] ?NaN[,\]}]", line) else ""
    return f"cannot be read ({error}); each case must be one JSON object, in UTF-8{advice}"


def _parse_field_by_field(number: int, line: bytes) -> Entry:
    """The slow way, which forgives letter case and names every fault rather than the first."""
    try:
        written = loads(line)
    except msgspec.DecodeError as error:
        return Entry(number, None, [unreadable(line, error)])
    if not isinstance(written, dict):
        return Entry(number, None, [f"is {preview(written, 40)}, but each case must be one JSON object"])
    fields, problems = {}, []
    for key, value in written.items():
        name = key.strip().casefold()
        if name in fields:
            problems.append(f"{name} is given twice")
        elif name in _FIELDS:
            fields[name] = _respelt(name, value)
        else:
            problems.append(f"unknown key {key!r}{did_you_mean(key, _FIELDS) or '; put your own keys under metadata'}")
    problems += [f"{name} is missing" for name in _REQUIRED if name not in fields]
    faulty = {name: problem for name, value in fields.items() if (problem := _field_problem(name, value))}
    problems += faulty.values()
    # What is sound is passed on, so that the recipe's checks can add their problems to the same message.
    sound = {"rationale": "-"} | {name: value for name, value in fields.items() if name not in faulty}
    if "split" in faulty or not sound.keys() >= {"id", "input", "expected"}:
        return Entry(number, None, problems, sound.get("id"))
    entry = parse(number, dumps(sound))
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
            return f"split must be train, development or held-out, not {preview(value)}"
        if name == "provenance":
            return f"provenance must have a source and a method ({', '.join(get_args(Method))}): {error}"
        return f"{name}: {error}"
    return None
