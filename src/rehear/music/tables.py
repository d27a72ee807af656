"""CSV as spreadsheets save it: any usual separator, any letter case, and perhaps a title above the header."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import IO, NamedTuple

_LINES_ABOVE_HEADER = 30
_MAX_LINE_LENGTH = 2**20


class Table(NamedTuple):
    columns: dict[str, int]
    rows: Iterator[tuple[int, list[str]]]
    """Each line's number and cells. A short row is padded, and `row[-1]` is always empty, for an absent column."""


def read_table(
    file: IO[bytes],
    headings: Mapping[str, Sequence[str]],
    required: set[str],
    headerless: Callable[[list[str]], dict[str, int] | None] = lambda _: None,
) -> Table | None:
    """The table that has the `required` columns, or None. Raises `ValueError` for text that cannot be read.

    `headings` gives each column's spellings, best first. `headerless` may recognise the columns from a row of data.
    """
    lines = _lines(file)
    top = list(islice(lines, _LINES_ABOVE_HEADER))
    for position, line in enumerate(top):
        for separator in ",;\t|":
            cells = next(_rows([line], separator, 0, strict=False), (0, list[str]()))[1]
            columns = _columns(cells, headings)
            if columns.keys() >= required:
                return Table(columns, _body(chain(top[position + 1 :], lines), separator, position + 1, cells))
            if guessed := headerless(cells):
                return Table(guessed, _body(chain(top[position:], lines), separator, position, cells))
    return None


def _lines(file: IO[bytes]) -> Iterator[str]:
    with io.TextIOWrapper(file, "utf-8-sig", newline="") as text:
        while line := text.readline(_MAX_LINE_LENGTH):
            if len(line) == _MAX_LINE_LENGTH:
                raise ValueError(f"a line is over the limit of {_MAX_LINE_LENGTH:,} characters")
            yield line.removeprefix("\ufeff")  # Files that were joined keep each part's byte order mark.


def _columns(cells: list[str], headings: Mapping[str, Sequence[str]]) -> dict[str, int]:
    # One Last.fm exporter puts the user's name after a # in its last heading.
    found = [re.sub(r"[\s_-]|#.*", "", cell).casefold() for cell in cells]
    return {
        column: found.index(spelling)
        for column, spellings in headings.items()
        for spelling in reversed(spellings)
        if spelling in found
    }


def _rows(
    lines: Iterator[str] | list[str], separator: str, skipped: int, *, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            yield skipped + reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"line {skipped + reader.line_num}: {error}; check its quotation marks") from None


def _body(lines: Iterator[str], separator: str, skipped: int, first: list[str]) -> Iterator[tuple[int, list[str]]]:
    width = len(first)
    for number, cells in _rows(lines, separator, skipped, strict=True):
        if len(cells) > width and "".join(cells[width:]).strip():
            raise ValueError(
                f"line {number} has {len(cells)} cells, not {width}; quote a value with {separator!r} in it"
            )
        if "".join(cells).strip():
            cells += [""] * max(1, width + 1 - len(cells))
            yield number, cells
