"""The one way to a header and its rows, whether text, a workbook, Parquet or a data frame holds them."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from msgspec import UNSET, DecodeError

from rehear.cases.files import QUOTE_ADVICE, json_items, json_lines, layout_of, open_text, wrapped_array
from rehear.cases.parsing import unreadable
from rehear.cases.source import CaseFile, path_of
from rehear.errors import RehearError
from rehear.jsonio import loads, preview
from rehear.phrasing import did_you_mean, some
from rehear.scoring.spellings import spelt
from rehear.sheets import RUNAWAY_QUOTE, SEPARATORS, HeadLine, Sheet, folded

TABLES = ("table", "workbook", "parquet", "frame")
"""The layouts in which every row has the same columns."""

_TOTALS = re.compile(r"((grand |sub-?)?totals?|sum|count)( of \w+)?:?[-+\d\s.,%]*", re.IGNORECASE)
_SHOWN = 20

TableRow = tuple[int, Sequence[Any], str | None]
"""Its line or position, its cells, and what is wrong with it, if anything."""


class Table(NamedTuple):
    names: Sequence[str]
    rows: Callable[[Collection[int]], Iterator[TableRow]]
    """Given the positions of the columns that will be read. The cells of the others may be None."""
    is_text: bool = True
    """Otherwise each cell has a type of its own, and a missing one is None."""
    decimal_comma: bool = False


class Heading(Protocol):
    """What tells a header from the lines above it."""

    def is_header(self, names: Sequence[str]) -> bool: ...
    def recognised(self, names: Sequence[str]) -> int: ...
    def missing_from(self, names: Sequence[str]) -> RehearError: ...


class RepeatedName(ValueError):
    pass


class Column(NamedTuple):
    position: int
    path: tuple[str, ...] = ()
    """The keys and list positions that lead on from the cell."""

    def of(self, cells: Sequence[Any]) -> Any:
        """`UNSET` if the path leads nowhere."""
        value = cells[self.position]
        if self.path and isinstance(value, str):
            value = spelt(value)
        for step in self.path:
            if isinstance(value, dict):
                value = value.get(step, UNSET)
            elif step.isdecimal() and hasattr(value, "__len__") and not isinstance(value, str):
                value = value[int(step)] if len(step) < 10 and int(step) < len(value) else UNSET
            else:
                return UNSET
        return value


def find_column(wanted: str, names: Sequence[str]) -> Column | None:
    """By its exact name, or whatever its letter case and spacing, or as a path into a column."""
    name, path = wanted, list[str]()
    while name:
        found = [at for at, other in enumerate(names) if other == name]
        found = found or [at for at, other in enumerate(names) if folded(other) == folded(name)]
        if len(found) > 1:
            raise RepeatedName(f"two columns are named {name!r}")
        if found:
            return Column(found[0], tuple(path))
        name, _, step = name.rpartition(".")
        path.insert(0, step)
    return None


class Wanted(NamedTuple):
    """A header is whatever has these columns."""

    file: CaseFile
    columns: Sequence[str]

    def is_header(self, names: Sequence[str]) -> bool:
        return not self._absent(names)

    def recognised(self, names: Sequence[str]) -> int:
        return len(self.columns) - len(self._absent(names))

    def missing_from(self, names: Sequence[str]) -> RehearError:
        absent = self._absent(names)[0]
        advice = " If its first row is a case, add --no-header." if self.file.header and absent.isdecimal() else ""
        advice = advice if layout_of(self.file) in ("table", "workbook") else ""
        if not self.file.header and len(names) == 1:
            advice = " Say what is between its cells, with --separator."
        hint = did_you_mean(absent, names)
        return RehearError(f"{self.file} has no column {absent!r}{hint}. It has {listed(names)}.{advice}")

    def _absent(self, names: Sequence[str]) -> list[str]:
        distinct = list(dict.fromkeys(map(folded, names)))
        return [column for column in self.columns if find_column(column, distinct) is None]


def listed(names: Sequence[str]) -> str:
    return some([repr(name[:40]) for name in names], _SHOWN)


@contextmanager
def open_table(file: CaseFile, heading: Heading) -> Iterator[Table]:
    """For a file whose layout is one of `TABLES`. One with nothing in it has no names and no rows."""
    is_header = heading.is_header if file.header else any
    if (layout := layout_of(file)) == "table":
        with open_text(file) as text:
            sheet = Sheet(text, is_header, separators=_separators(file), quote=_quote(file))
            yield _sheet_table(file, [sheet], heading)
    elif layout == "workbook":
        from rehear.cases.workbooks import worksheets

        yield _sheet_table(file, worksheets(file, is_header), heading)
    else:
        from rehear.cases.frames import FrameRows, ParquetRows

        frame = ParquetRows(file) if layout == "parquet" else FrameRows(file)
        if not heading.is_header(frame.names):
            raise heading.missing_from(frame.names)
        yield Table(frame.names, lambda used: ((n, cells, None) for n, cells in enumerate(frame.cells(used), 1)), False)


def _separators(file: CaseFile) -> str:
    if file.separator is not None:
        if len(file.separator) != 1 or file.separator in f"\r\n {_quote(file)}":
            raise RehearError(f"--separator is one character, such as ; or a tab, not {file.separator!r}.")
        return file.separator
    usual = "," if Path(file).suffix.lower() == ".csv" else "\t"
    return usual + SEPARATORS.replace(usual, "") if file.header else usual


def _quote(file: CaseFile) -> str:
    if file.quote in ("", "none"):
        return ""
    if len(file.quote) != 1 or file.quote in f"\r\n {SEPARATORS}":
        raise RehearError(f"--quote is one character, such as ', or the word none, not {file.quote!r}.")
    return file.quote


def _sheet_table(file: CaseFile, sheets: Sequence[Sheet], heading: Heading) -> Table:
    """`sheets` are the one that has the header, or all that were tried."""
    if not (sheets and (header := sheets[0].header)):
        if not (lines := [line for sheet in sheets for line in sheet.passed_over if _filled(line)]):
            return Table([], lambda used: iter(()))
        likeliest = max(lines, key=lambda line: (heading.recognised(line.cells), min(_filled(line), 2)))
        raise heading.missing_from([name for name in likeliest.cells if name])
    for above in sheets[0].passed_over:
        if above.separator == header.separator and _filled(above) >= max(_filled(header), 2):
            raise RehearError(
                f"{file}:{above.number}: this line is above the header (line {header.number}), "
                "but has as many cells as a case. Move it below the header, or delete it."
            )
    names = header.cells if file.header else [str(number) for number in range(1, len(header.cells) + 1)]
    if not heading.is_header(names):
        raise heading.missing_from(names)

    def rows(used: Collection[int]) -> Iterator[TableRow]:
        number, cells = header.number, header.cells
        for number, cells, problem in sheets[0].rows(headerless=not file.header):
            if problem and (problem == RUNAWAY_QUOTE or any(cell.startswith("'") for cell in cells)):
                problem += f". {QUOTE_ADVICE}"
            yield number, cells, problem
        if _TOTALS.fullmatch(" ".join(filter(None, cells))):
            raise RehearError(f"{file}:{number}: this looks like a row of totals. Delete it or, if a case, move it up.")

    return Table(names, rows, decimal_comma=header.separator == ";")


def _filled(line: HeadLine) -> int:
    return sum(map(bool, line.cells))


def records(file: CaseFile) -> Iterator[tuple[int, tuple[str, ...], Sequence[Any], str | None]]:
    """For a file of any other layout: each JSON object or dict as a row that has a header of its own.

    The columns of a list are its positions, from 0.
    """
    layout = layout_of(file)
    items: Any = {"array": json_items, "lines": json_lines}.get(layout, lambda file: enumerate(file.path, 1))(file)
    for number, item in items:
        try:
            record = item if layout == "dicts" else loads(item)
        except DecodeError as error:
            yield number, (), (), unreadable(item, error)
            continue
        if isinstance(record, dict | Mapping):
            yield number, tuple(map(str, record) if layout == "dicts" else record), list(record.values()), None
        elif isinstance(record, list | tuple):
            yield number, tuple(map(str, range(len(record)))), record, None
        else:
            shown = f"a {type(record).__name__}" if layout == "dicts" else preview(record, 40)
            yield number, (), (), f"is {shown}, but each case must be one JSON object"


def is_missing(value: Any) -> bool:
    """None, NaN, or pandas' NA or NaT, told without importing pandas."""
    if type(value) is str or value is None:
        return value is None
    return type(value).__name__ == "NAType" or (not hasattr(value, "__len__") and bool(value != value))


def place_of(file: CaseFile, layout: str, number: int) -> str:
    """Where a row is, for a message."""
    if layout in ("table", "workbook", "lines"):
        return f"{file}:{number}"
    where = f"{'row' if layout in TABLES else 'item'} {number}"
    return f"{file}: {where}" if path_of(file) else where


class Columns(NamedTuple):
    header: Sequence[str]
    """Every column of a table. JSON and dicts have none."""
    rows: Iterator[TableRow]
    is_text: bool = False
    decimal_comma: bool = False


@contextmanager
def open_columns(file: CaseFile, columns: Sequence[str]) -> Iterator[Columns]:
    """Only these columns of any source, in this order, with no case made of them.

    A key that a JSON object lacks gives None, but a column that no row has is an error.
    """
    wanted = Wanted(file, columns)
    try:
        if layout_of(file) not in TABLES:
            yield Columns((), _record_columns(wanted))
            return
        with open_table(file, wanted) as table:
            found = [column for name in columns if (column := find_column(name, table.names))]
            pick, used = _picker(found), {column.position for column in found}
            rows = ((number, () if fault else pick(cells), fault) for number, cells, fault in table.rows(used))
            yield Columns(table.names, rows, table.is_text, table.decimal_comma)
    except RepeatedName as error:
        raise RehearError(f"The header of {file} cannot be used: {error}.") from None


def _picker(columns: Sequence[Column | None]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    plain = [column.position for column in columns if column and not column.path]
    if len(plain) == len(columns) > 1:
        return itemgetter(*plain)
    return lambda cells: [None if not column or (value := column.of(cells)) is UNSET else value for column in columns]


def _record_columns(wanted: Wanted) -> Iterator[TableRow]:
    seen: dict[str, None] = {}

    @lru_cache(maxsize=256)
    def picker(names: tuple[str, ...]) -> Callable[[Sequence[Any]], Sequence[Any]]:
        seen.update(dict.fromkeys(names))
        return _picker([find_column(name, names) for name in wanted.columns])

    is_json = path_of(wanted.file) is not None
    for number, names, cells, problem in records(wanted.file):
        picked = () if problem else picker(names)(cells)
        yield number, picked if is_json else [None if is_missing(cell) else cell for cell in picked], problem
    if seen and not wanted.is_header(list(seen)):
        raise wrapped_array(wanted.file) or wanted.missing_from(list(seen))
