"""A sheet of an Excel or OpenDocument workbook, with each cell as text, so that it reads as its CSV would."""

import datetime
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from rehear.cases.files import reading
from rehear.cases.source import CaseFile
from rehear.errors import RehearError
from rehear.phrasing import did_you_mean, some
from rehear.sheets import MAX_TITLE_LINES, HeadLine, Sheet, folded

_DIGITS = 15
"""A spreadsheet keeps no more of a number."""


class Worksheet(Sheet):
    def __init__(self, sheet: CalamineSheet, is_header: Callable[[list[str]], object], *, has_names: bool) -> None:
        self.name, self._sheet, self._has_names = sheet.name, sheet, has_names
        head = islice(self._texts(), MAX_TITLE_LINES + 1)
        self._seek_header((HeadLine(number, "", cells) for number, cells in head), is_header)

    def _split(self, first: int, separator: str) -> Iterator[tuple[int, list[str]]]:
        width = None
        for number, cells in islice(self._texts(), first - 1, None):
            if width is None and self._has_names:  # Beyond the last name there are only notes in the margin.
                width = max(at for at, name in enumerate(cells, 1) if name)
            yield number, cells[:width]

    def _texts(self) -> Iterator[tuple[int, list[str]]]:
        left = self._sheet.start[1] if self._sheet.start else 0
        merged: dict[int, list[int]] = {}
        with suppress(MergedCellsNotSupported):
            for (top, column), (bottom, _) in self._sheet.merged_cell_ranges:
                for row in range(top + 1, min(bottom, self._sheet.total_height) + 1):
                    merged.setdefault(row, []).append(column)
        above: list[str] = []
        rows: Any = self._sheet.iter_rows(preserve_errors=True) if self._sheet.start else ()
        for row, values in enumerate(rows):
            cells = [""] * left + list(map(_text, values))
            for column in merged.get(row, ()):  # A cell that is merged over several rows belongs to each.
                cells[column : column + 1] = above[column : column + 1]
            yield row + 1, (above := cells)


def _text(value: Any) -> str:
    if type(value) is str:
        return value.strip()
    if type(value) is float:
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else f"{value:.{_DIGITS}g}"
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return value.value if isinstance(value, CellError) else str(value)


def worksheets(file: CaseFile, is_header: Callable[[list[str]], object]) -> list[Worksheet]:
    """The one sheet that has the header, or else all that were tried."""
    merges = Path(file).suffix.lower() != ".ods"  # The library cannot tell them there.
    try:
        with reading(file), Path(file).open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            tried = [
                Worksheet(book.get_sheet_by_name(name, load_merged_cells=merges), is_header, has_names=file.header)
                for name in _sheet_names(file, book)
            ]
    except CalamineError as error:
        raise RehearError(f"Cannot read {file} as a workbook: {str(error).rstrip('.')}.") from None
    if len(fitting := [sheet for sheet in tried if sheet.header]) > 1:
        names = some([repr(sheet.name) for sheet in fitting], 10)
        raise RehearError(f"Several sheets of {file} could hold the cases: {names}. Choose one with --sheet NAME.")
    return fitting or tried


def _sheet_names(file: CaseFile, book: CalamineWorkbook) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if file.sheet is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    if file.sheet in names:
        return [file.sheet]
    if alike := [name for name in names if folded(name) == folded(file.sheet)]:
        return alike
    hint = did_you_mean(file.sheet, names)
    raise RehearError(f"{file} has no sheet {file.sheet!r}{hint}. It has {some(list(map(repr, names)), 10)}.")
