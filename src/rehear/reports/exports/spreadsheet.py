"""A run's flat rows as CSV, in which no cell runs as a formula or loses a digit."""

import csv
import re
from typing import Any, TextIO

from rehear.archive.folder import Folder
from rehear.jsonio import dumps
from rehear.reports.flat import flat_cells, flat_columns, is_nested
from rehear.reports.text.layout import inert

OPENING = "\ufeffid,repeat,family,status,correct,"
"""Without the byte order mark, Excel reads UTF-8 in a legacy code page."""

_EXACT_IN_SPREADSHEET = 10**15
# What a spreadsheet would run as a formula, strip of its zeros or round.
_NOT_KEPT_AS_TEXT = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|'|0\d+$|\d{16,}$")


def write_csv(run: Folder, file: TextIO) -> None:
    file.write("\ufeff")
    columns, writer = flat_columns(run), csv.writer(file)
    writer.writerow(map(for_spreadsheet, columns))
    writer.writerows([for_spreadsheet(cells.get(name)) for name in columns] for cells in flat_cells(run))


def for_spreadsheet(value: Any) -> Any:
    if type(value) is int and abs(value) >= _EXACT_IN_SPREADSHEET:
        return f"'{value}"
    if isinstance(value, bool) or is_nested(value):
        value = dumps(value).decode()
    if not isinstance(value, str):
        return value
    return f"'{inert(value)}" if _NOT_KEPT_AS_TEXT.match(value) else inert(value)


def from_spreadsheet(cell: str) -> str:
    """Without the mark that kept it as text."""
    return cell[1:] if cell.startswith("'") and _NOT_KEPT_AS_TEXT.match(cell, 1) else cell
