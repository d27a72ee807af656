"""From a file, or from Python values, to cases. A faulty entry yields its problems and the reading goes on."""

import os
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, cast

import msgspec

from rehear.cases.case import NO_RATIONALE, Case
from rehear.cases.cells import plain
from rehear.cases.columns import CaseColumns
from rehear.cases.completing import complete
from rehear.cases.files import is_frame, json_items, json_lines, layout_of, wrapped_array
from rehear.cases.parsing import Entry, parse, parse_all
from rehear.cases.shared import SharedValues
from rehear.cases.source import CaseFile, CaseSource, Frame
from rehear.cases.tables import TABLES, is_missing, place_of
from rehear.errors import InvalidCases
from rehear.jsonio import dumps
from rehear.recipes.calling import Signature
from rehear.recipes.loading import RecipeSource, load_subject
from rehear.recipes.matching import Match, read_match
from rehear.recipes.recipe import Recipe
from rehear.scoring.matchers import Matchers


def read_cases(path: CaseSource, recipe: RecipeSource | None = None, *, match: Match | None = None) -> list[Case]:
    """Read a case file into memory. `evaluate` also takes the path itself, and then holds no case for long.

    The recipe's types say which cells of a table are not text. Cases that share a large input share one object.
    """
    subject = None if recipe is None else load_subject(recipe)
    reading = CaseReader(path, subject and subject.recipe, subject and subject.signature, read_match(match))
    entries = list(reading)
    if problems := [(reading.place(entry), problem) for entry in entries for problem in entry.problems]:
        raise InvalidCases(problems)
    return [entry.case for entry in entries if entry.case]


class CaseReader:
    """The entries of any source of cases."""

    def __init__(
        self,
        source: CaseSource,
        recipe: Recipe[Any, Any] | None = None,
        signature: Signature | None = None,
        matchers: Matchers | None = None,
    ) -> None:
        self.file: CaseFile | None = None
        self._items: Any = source
        self.shared = SharedValues()
        self.unit = "item"
        if isinstance(source, CaseFile | str | os.PathLike) or is_frame(source):
            self.file = source if isinstance(source, CaseFile) else CaseFile(cast(Frame, source))
            self._layout = layout_of(self.file)
            self._columns = CaseColumns(self.file, recipe, signature, matchers)
            self.unit = "line" if self._layout in ("lines", "table") else "row" if self._layout in TABLES else "item"

    @property
    def unused_columns(self) -> list[str]:
        """Known once the entries have been read."""
        return list(self._columns.unused) if self.file else []

    def place(self, entry: Entry) -> str:
        where = place_of(self.file, self._layout, entry.number) if self.file else f"item {entry.number}"
        return where if entry.id is None else f"{where}: case {entry.id!r}"

    def __iter__(self) -> Iterator[Entry]:
        if (file := self.file) is None:
            return (_from_python(number, item, self.shared) for number, item in enumerate(self._items, 1))
        if self._layout not in ("array", "lines") or file != CaseFile(file.path, encoding=file.encoding):
            return complete(self._columns.drafts(self._layout), file, self._columns.given, self.shared)
        entries = parse_all(json_items(file) if self._layout == "array" else json_lines(file), self.shared)
        if (first := next(entries, None)) and "input is missing" in first.problems and (error := wrapped_array(file)):
            raise error
        return chain([first] if first else [], entries)


def _from_python(number: int, item: Any, shared: SharedValues) -> Entry:
    try:
        line = _encoded(item)
    except (TypeError, ValueError, RecursionError) as error:
        return Entry(number, None, [f"is not JSON: {error}"])
    return parse(number, line, shared)


def _encoded(item: Any) -> bytes:
    """Cases are often made from the rows of a data frame, where NaN stands for no family or no label."""
    if isinstance(item, Case):
        item = msgspec.structs.asdict(item)
    elif not isinstance(item, Mapping):
        return dumps(item)
    fields = {name: value for name, value in item.items() if value is None or not is_missing(value)}
    if not any(str(name).strip().casefold() == "rationale" for name in fields):
        fields["rationale"] = NO_RATIONALE
    if isinstance(labels := fields.get("expected"), Mapping):
        fields["expected"] = {path: label for path, label in labels.items() if label is None or not is_missing(label)}
    try:
        return dumps(fields)
    except TypeError:  # Only now is it worth looking through every value, for pandas' own.
        return dumps(plain(fields))
