"""The tables in a listener's files, whose columns each tool names in its own way."""

import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import IO, NamedTuple

from rehear.sheets import MAX_TITLE_LINES, Line, numbered_rows, possible_headers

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
    head = list(islice(lines, MAX_TITLE_LINES + 1))
    for line in possible_headers(head):
        rows = _body(chain(head[line.position :], lines), line)
        columns = _columns(line.cells, headings)
        if columns.keys() >= required:
            return Table(columns, islice(rows, 1, None))
        if guessed := headerless(line.cells):
            return Table(guessed, rows)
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


def _body(lines: Iterator[str], first: Line) -> Iterator[tuple[int, list[str]]]:
    width, separator = len(first.cells), first.separator
    for number, cells in numbered_rows(lines, separator, first.position):
        if len(cells) > width and "".join(cells[width:]).strip():
            raise ValueError(
                f"line {number} has {len(cells)} cells, not {width}; quote a value with {separator!r} in it"
            )
        if "".join(cells).strip():
            cells += [""] * max(1, width + 1 - len(cells))
            yield number, cells
