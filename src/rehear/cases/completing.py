"""Giving rows what a case needs and a spreadsheet seldom has: an id, a rationale and the constant inputs."""

import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rehear.cases.case import NO_RATIONALE, THRESHOLD_KEY, Case
from rehear.cases.parsing import TOO_DEEP, Entry, is_too_deep, parse
from rehear.cases.shared import SharedValues
from rehear.cases.source import CaseFile
from rehear.errors import RehearError
from rehear.jsonio import digest, dumps, loads, preview
from rehear.phrasing import did_you_mean
from rehear.scoring.shape import ValueShape

MAX_CHOICES = 1000


class Draft(NamedTuple):
    """A row, arranged as a case."""

    number: int
    fields: dict[str, Any] | None
    problems: list[str]


def complete(drafts: Iterable[Draft], file: CaseFile, given: ValueShape, shared: SharedValues) -> Iterator[Entry]:
    """Ids and choices depend on the whole file, so its rows wait in a temporary one until all have been seen."""
    ids, choices = _Ids(), _Choices()
    with tempfile.TemporaryFile() as spool:
        for draft in drafts:
            content = None
            if is_too_deep([part for part in (draft.fields or {}).values() if isinstance(part, dict | list)]):
                draft = Draft(draft.number, None, [TOO_DEEP])
            if fields := draft.fields:
                content = None if "id" in fields else ids.add(fields)
                if file.choices and (problems := choices.add(fields.get("expected"))):
                    draft = Draft(draft.number, None, problems)
            spool.write(dumps((draft, content)) + b"\n")
        constants = {name: shared.hold(value) for name, value in _constants(file, choices, given).items()}
        defaults = {"rationale": file.rationale or NO_RATIONALE} | (
            {"provenance": file.provenance} if file.provenance else {}
        )
        spool.seek(0)
        for line in spool:
            (number, fields, problems), content = loads(line)
            if fields is None:
                yield Entry(number, None, problems)
                continue
            if content:
                ids.give(fields, *content)
            if isinstance(own := fields.get("input"), dict):
                problems += [
                    f"input.{name} is given both here and for the whole file" for name in constants if name in own
                ]
            entry = parse(number, dumps(defaults | fields | ({"expected": {}} if file.unlabelled else {})), shared)
            if entry.case:
                entry.case.input.update(constants)
            yield Entry(number, entry.case, problems + entry.problems, None if content else entry.id)


def _constants(file: CaseFile, choices: "_Choices", given: ValueShape) -> dict[str, Any]:
    constants = dict(file.constants)
    for name in [*constants, *filter(None, [file.choices])]:
        if given.field(name) is None and name != THRESHOLD_KEY:
            raise RehearError(f"The recipe has no input {name!r}{did_you_mean(name, given.declared)}.")
    if file.choices and file.unlabelled:
        raise RehearError(f"Without labels, --choices finds none. Give them with --constant {file.choices}=@FILE.")
    if file.choices in constants:
        raise RehearError(f"Give {file.choices} with --constant or with --choices, not both.")
    if file.choices and (shape := given.field(file.choices)):
        labels = sorted(choices.labels.values())
        described = {label: label.replace("_", " ") for label in labels}
        constants[file.choices] = described if shape.can_be("object") else labels
    if is_too_deep([constants]):
        raise RehearError(f"A constant input {TOO_DEEP}.")
    try:
        return dict(loads(dumps(constants)))
    except TypeError as error:
        raise RehearError(f"A constant input is not JSON: {error}.") from None


class _Ids:
    """An id is the digest of a row's own input, so that sorting the rows or correcting a label changes none.

    Rows that share an input form a family, and are numbered in the order of the digests of their other cells.
    """

    def __init__(self) -> None:
        self._first: dict[int, int] = {}
        self._repeated: dict[int, Counter[int]] = {}
        self._next: dict[int, dict[int, int]] = {}

    def add(self, fields: dict[str, Any]) -> tuple[int, int]:
        content, whole = int(digest(fields.get("input"))[:14], 16), int(digest(fields)[:14], 16)
        if content in self._repeated:
            self._repeated[content][whole] += 1
        elif content in self._first:
            self._repeated[content] = Counter((self._first[content], whole))
        else:
            self._first[content] = whole
        return content, whole

    def give(self, fields: dict[str, Any], content: int, whole: int) -> None:
        fields["id"] = name = f"c{content:014x}"  # The letter keeps a spreadsheet from reading it as a number.
        if counts := self._repeated.pop(content, None):
            self._next[content], rank = {}, 1
            for other in sorted(counts):
                self._next[content][other], rank = rank, rank + counts[other]
        if ranks := self._next.get(content):
            fields["id"] = name if ranks[whole] == 1 else f"{name}-{ranks[whole]}"
            fields.setdefault("family", name)
            ranks[whole] += 1


def is_made_up(case: Case) -> bool:
    """Whether its family is only the one that `_Ids` gives to rows which share an input."""
    return bool(case.family and re.fullmatch(r"c[0-9a-f]{14}", case.family) and case.id.startswith(case.family))


class _Choices:
    def __init__(self) -> None:
        self.labels: dict[str, str] = {}
        """By their spelling without case or spacing."""

    def add(self, expected: Any) -> list[str]:
        values = list(expected.values()) if isinstance(expected, dict) else []
        if len(values) > 1:
            raise RehearError("--choices takes its labels from one column, but the cases label several result paths.")
        problems = []
        for label in (label for value in values for label in (value if isinstance(value, list) else [value])):
            if isinstance(label, str):
                if (first := self.labels.setdefault(label_key(label), label)) != label:
                    problems.append(f"the label {label!r} is also spelt {first!r}; spell it one way")
            elif label is not None:
                problems.append(f"the label {preview(label, 40)} is not text, as --choices needs")
        if len(self.labels) > MAX_CHOICES:
            raise RehearError(f"--choices found more than {MAX_CHOICES:,} labels. Is --expected the right column?")
        return problems


def label_key(label: str) -> str:
    """What is left of a label without the differences that typing it by hand makes."""
    return " ".join(unicodedata.normalize("NFKC", label).replace("_", " ").casefold().split()).rstrip(".")
