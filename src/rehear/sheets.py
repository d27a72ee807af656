"""CSV as spreadsheets save it: with any usual separator, and perhaps a title above the header.

Nothing is sniffed. A reader takes the first line that has the columns it wants, and the separator under which it does.
"""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

MAX_TITLE_LINES = 50
_SEPARATORS = ",;\t|"


class Line(NamedTuple):
    position: int
    separator: str
    cells: list[str]


class UnreadableRow(ValueError):
    def __init__(self, number: int, error: csv.Error) -> None:
        super().__init__(f"line {number}: {error}; check its quotation marks")
        self.number, self.error = number, error


def possible_headers(head: list[str]) -> Iterator[Line]:
    """Each of a file's first lines, under each separator."""
    for position in range(len(head)):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader(head[position:], delimiter=separator, skipinitialspace=True))
                yield Line(position, separator, [cell.strip() for cell in cells])


def numbered_rows(lines: Iterable[str], separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts. `skipped` lines of the file come before these."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = skipped + 1
    try:
        for cells in reader:
            yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise UnreadableRow(number, error) from None
