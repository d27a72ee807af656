"""The rows of a CSV or TSV file.

Nothing is sniffed. The header is the first line that has the wanted columns, and the separator is the one under
which it has them.
"""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from rehear.cases.columns import Columns, folded
from rehear.cases.completing import Draft
from rehear.cases.files import MAX_LINE_BYTES, text_lines
from rehear.cases.source import CaseFile
from rehear.errors import RehearError, plural

MAX_TITLE_LINES = 50

_SEPARATORS = ",;\t|"


class _Line(NamedTuple):
    position: int
    separator: str
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def table_drafts(file: CaseFile, columns: Columns) -> Iterator[Draft]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))  # The module has one limit for all readers.
    lines = text_lines(file)
    head = list(islice(lines, MAX_TITLE_LINES + 1))
    if not any(map(str.strip, head)):
        return
    header = _find_header(file, head, columns)
    names = header.cells
    width = max(index for index, name in enumerate(names, 1) if name)
    read = columns.row_reader(names[:width], decimal_comma=header.separator == ";")
    heading = list(map(folded, names[:width]))
    for number, cells in _rows(file, chain(head[header.position :], lines), header):
        if not any(cells) or _repeats(cells, heading):
            continue
        if header.separator == "\t" and _holds_whole_rows(cells):
            yield Draft(number, None, ["has a quote that runs over whole rows; remove it, or save the file as CSV"])
        elif width <= len(cells) <= len(names) and not any(cells[width:]):
            yield read(number, cells)
        else:
            advice = f"; put quotes round a cell that holds {header.separator!r}" * (len(cells) > width)
            yield Draft(number, None, [f"has {plural(len(cells), 'cell')}, but the header has {width}{advice}"])


def _repeats(cells: list[str], heading: list[str]) -> bool:
    """Files that were joined repeat their header, each in its own letter case."""
    return folded(cells[0]) == heading[0] and list(map(folded, filter(None, cells))) == list(filter(None, heading))


def _holds_whole_rows(cells: list[str]) -> bool:
    """Many programs write TSV without quoting, so that two stray quotes would join all the rows between them."""
    lines = "\t".join(cells).split("\n")
    return len(lines) > 1 and all(line.count("\t") == len(cells) - 1 for line in lines if line.strip())


def _rows(file: CaseFile, lines: Iterator[str], header: _Line) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts."""
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    number = header.position + 1
    try:
        for cells in reader:
            yield number, [cell.strip() for cell in cells]
            number = header.position + reader.line_num + 1
    except csv.Error as error:
        raise RehearError(
            f"{file}:{number}: the row cannot be read ({error}). A cell that starts with a quote must end with one, "
            'and a quote inside it is written twice, as in "a ""b"" c".'
        ) from None


def _find_header(file: CaseFile, head: list[str], columns: Columns) -> _Line:
    seen: list[_Line] = []
    for line in _readings(head):
        if columns.is_header(line.cells):
            for above in seen:
                if above.separator == line.separator and above.filled >= max(line.filled, 2):
                    raise RehearError(
                        f"{file}:{above.position + 1}: this line is above the header (line {line.position + 1}), "
                        "but has as many cells as a case. Move it below the header, or delete it."
                    )
            return line
        seen.append(line)
    likeliest = max(seen, key=lambda line: (columns.recognised(line.cells), min(line.filled, 2)))
    raise columns.missing_from([name for name in likeliest.cells if name])


def _readings(head: list[str]) -> Iterator[_Line]:
    for position in range(len(head)):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader(head[position:], delimiter=separator, skipinitialspace=True))
                yield _Line(position, separator, [cell.strip() for cell in cells])
