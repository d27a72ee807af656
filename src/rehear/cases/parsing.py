"""From the JSON of one case to the case, or to everything that is wrong with it."""

import re
from typing import Any, NamedTuple, get_args

import msgspec

from rehear.cases.case import Case, Method, Split
from rehear.jsonio import dumps, loads, preview
from rehear.phrasing import did_you_mean

MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"

_FIELDS = {field.name: field for field in msgspec.structs.fields(Case)}
_SPLITS = {"development": "development", "heldout": "held-out"}


class Entry(NamedTuple):
    """One line or row of a file, or one item of a list."""

    number: int
    case: Case | None
    """None when the entry is too faulty to be one."""
    problems: list[str]
    id: str | None = None


def parse(number: int, line: bytes) -> Entry:
    try:
        case = loads(line, Case)
    except msgspec.ValidationError:
        return _parse_field_by_field(number, line)
    except msgspec.DecodeError as error:
        return unreadable(number, error)
    if line.count(b"{") + line.count(b"[") > MAX_DEPTH and is_too_deep([case.input, case.expected, case.metadata]):
        return Entry(number, None, [TOO_DEEP], case.id)
    texts = (case.id, case.rationale, "-" if case.family is None else case.family, case.provenance.source)
    if all(map(str.strip, texts)):
        return Entry(number, case, [], case.id)
    named = zip(("id", "rationale", "family", "provenance source"), texts, strict=True)
    return Entry(number, case, [f"{name} is blank" for name, text in named if not text.strip()], case.id)


def is_too_deep(values: list[Any]) -> bool:
    for _ in range(MAX_DEPTH):
        values = [part for value in values for part in (value.values() if isinstance(value, dict) else value)]
        if not (values := [value for value in values if isinstance(value, dict | list)]):
            return False
    return True


def unreadable(number: int, error: Exception) -> Entry:
    return Entry(number, None, [f"cannot be read ({error}); each case must be one JSON object, in UTF-8"])


def _parse_field_by_field(number: int, line: bytes) -> Entry:
    """The slow way, which forgives letter case and names every fault rather than the first."""
    try:
        written = loads(line)
    except msgspec.DecodeError as error:
        return unreadable(number, error)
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
    problems += [f"{name} is missing" for name, field in _FIELDS.items() if field.required and name not in fields]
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
            return f"split must be {' or '.join(get_args(Split))}, not {preview(value)}"
        if name == "provenance":
            return f"provenance must have a source and a method ({', '.join(get_args(Method))}): {error}"
        return f"{name}: {error}"
    return None
