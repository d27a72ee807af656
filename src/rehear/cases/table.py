"""The rows of a CSV or TSV file of cases."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

from rehear.cases.columns import Columns, folded
from rehear.cases.completing import Draft
from rehear.cases.files import MAX_LINE_BYTES, text_lines
from rehear.cases.source import CaseFile
from rehear.errors import RehearError
from rehear.phrasing import plural
from rehear.sheets import MAX_TITLE_LINES, Line, UnreadableRow, numbered_rows, possible_headers

_TOTALS = re.compile(r"((grand |sub-?)?totals?|sum|count)( of \w+)?:?[-+\d\s.,%]*", re.IGNORECASE)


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
    last = header.position, names
    for number, cells in _rows(file, chain(head[header.position :], lines), header):
        if not any(cells) or _repeats(cells, heading):
            continue
        last = number, cells
        if header.separator == "\t" and _holds_whole_rows(cells):
            yield Draft(number, None, ["has a quote that runs over whole rows; remove it, or save the file as CSV"])
        elif width <= len(cells) <= len(names) and not any(cells[width:]):
            yield read(number, cells)
        else:
            advice = f"; put quotes round a cell that holds {header.separator!r}" * (len(cells) > width)
            yield Draft(number, None, [f"has {plural(len(cells), 'cell')}, but the header has {width}{advice}"])
    if _TOTALS.fullmatch(" ".join(filter(None, last[1]))):
        raise RehearError(f"{file}:{last[0]}: this looks like a row of totals. Delete it or, if a case, move it up.")


def _repeats(cells: list[str], heading: list[str]) -> bool:
    """Files that were joined repeat their header, each in its own letter case."""
    return folded(cells[0]) == heading[0] and list(map(folded, filter(None, cells))) == list(filter(None, heading))


def _holds_whole_rows(cells: list[str]) -> bool:
    """Many programs write TSV without quoting, so that two stray quotes would join all the rows between them."""
    lines = "\t".join(cells).split("\n")
    return len(lines) > 1 and all(line.count("\t") == len(cells) - 1 for line in lines if line.strip())


def _rows(file: CaseFile, lines: Iterator[str], header: Line) -> Iterator[tuple[int, list[str]]]:
    try:
        for number, cells in numbered_rows(lines, header.separator, header.position):
            yield number, [cell.strip() for cell in cells]
    except UnreadableRow as fault:
        raise RehearError(
            f"{file}:{fault.number}: the row cannot be read ({fault.error}). A cell that starts with a quote must end "
            'with one, and a quote inside it is written twice, as in "a ""b"" c".'
        ) from None


def _find_header(file: CaseFile, head: list[str], columns: Columns) -> Line:
    seen: list[Line] = []
    for line in possible_headers(head):
        if columns.is_header(line.cells):
            for above in seen:
                if above.separator == line.separator and _filled(above) >= max(_filled(line), 2):
                    raise RehearError(
                        f"{file}:{above.position + 1}: this line is above the header (line {line.position + 1}), "
                        "but has as many cells as a case. Move it below the header, or delete it."
                    )
            return line
        seen.append(line)
    likeliest = max(seen, key=lambda line: (columns.recognised(line.cells), min(_filled(line), 2)))
    raise columns.missing_from([name for name in likeliest.cells if name])


def _filled(line: Line) -> int:
    return sum(map(bool, line.cells))
