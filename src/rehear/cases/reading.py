"""From a file, or from Python values, to cases. A faulty entry yields its problems and the reading goes on."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec

from rehear.cases.case import Case
from rehear.cases.columns import CaseColumns
from rehear.cases.completing import Draft, complete
from rehear.cases.files import json_items, json_lines, layout_of
from rehear.cases.parsing import Entry, parse, unreadable
from rehear.cases.source import CaseFile, CaseSource
from rehear.cases.tables import open_table
from rehear.errors import InvalidCases
from rehear.jsonio import dumps, loads, preview
from rehear.recipes.loading import RecipeSource, load_subject
from rehear.recipes.recipe import Recipe


def read_cases(path: str | os.PathLike[str], recipe: RecipeSource | None = None) -> list[Case]:
    """Read a case file into memory. `evaluate` also takes the path itself, and then holds no case for long.

    The recipe's types say which cells of a table are not text.
    """
    reading = CaseReader(path, None if recipe is None else load_subject(recipe).recipe)
    entries = list(reading)
    if problems := [f"{reading.place(entry)}: {problem}" for entry in entries for problem in entry.problems]:
        raise InvalidCases(problems)
    return [entry.case for entry in entries if entry.case]


class CaseReader:
    """The entries of any source of cases."""

    def __init__(self, source: CaseSource, recipe: Recipe[Any, Any] | None = None) -> None:
        self.file: CaseFile | None = None
        self._items: Any = ()
        self._layout = None
        if isinstance(source, CaseFile | str | os.PathLike):
            self.file = source if isinstance(source, CaseFile) else CaseFile(source)
            self._layout = layout_of(self.file)
            self._columns = CaseColumns(self.file, recipe)
        else:
            self._items = source
        self.unit = "line" if self._layout in ("lines", "table") else "item"

    @property
    def unused_columns(self) -> list[str]:
        """Known once the entries have been read."""
        return list(self._columns.unused) if self.file else []

    def place(self, entry: Entry) -> str:
        where = f"{self.file}:{entry.number}" if self.unit == "line" else f"item {entry.number}"
        where = f"{self.file}: {where}" if self._layout == "array" else where
        return where if entry.id is None else f"{where}: case {entry.id!r}"

    def __iter__(self) -> Iterator[Entry]:
        if (file := self.file) is None:
            return (_from_python(number, item) for number, item in enumerate(self._items, 1))
        if self._layout in ("table", "workbook"):
            return complete(self._table_drafts(file), file, self._columns.given)
        records = json_items(file) if self._layout == "array" else json_lines(file)
        if file == CaseFile(file.path, encoding=file.encoding):
            return (parse(number, record) for number, record in records)
        return complete((self._draft(number, record) for number, record in records), file, self._columns.given)

    def _table_drafts(self, file: CaseFile) -> Iterator[Draft]:
        with open_table(file, self._columns) as table:
            read = self._columns.row_reader(table.names, decimal_comma=table.decimal_comma)
            for number, cells, problem in table.rows(range(len(table.names))):
                yield Draft(number, None, [problem]) if problem else read(number, list(cells))

    def _draft(self, number: int, record: bytes) -> Draft:
        try:
            fields = loads(record)
        except msgspec.DecodeError as error:
            return Draft(number, None, unreadable(number, error).problems)
        if not isinstance(fields, dict):
            return Draft(number, None, [f"is {preview(fields, 40)}, but each case must be one JSON object"])
        return self._columns.from_record(number, fields)


def _from_python(number: int, item: Any) -> Entry:
    try:
        line = dumps(item)
    except (TypeError, ValueError, RecursionError) as error:
        return Entry(number, None, [f"is not JSON: {error}"])
    return parse(number, line)
