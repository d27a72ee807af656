"""Streaming the lines, the items or the rows of a case file, within limits."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TextIO

from rehear.arrays import array_items
from rehear.cases.columns import CaseColumns
from rehear.cases.completing import Draft
from rehear.cases.source import CaseFile
from rehear.errors import RehearError
from rehear.sheets import MAX_LINE_BYTES, HeadLine, Sheet, UnreadableLine, text_lines

_OPENING = 2**16
"""So much of a file's start tells what it holds."""
_TOTALS = re.compile(r"((grand |sub-?)?totals?|sum|count)( of \w+)?:?[-+\d\s.,%]*", re.IGNORECASE)
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def layout_of(file: CaseFile) -> Literal["table", "array", "lines"]:
    suffix = Path(file).suffix.lower()
    if suffix in _WORKBOOKS:
        raise RehearError(f'{file} is a workbook. Save its sheet as "CSV UTF-8", and name that file.')
    if suffix in (".csv", ".tsv", ".tab"):
        return "table"
    if suffix not in (".json", ".txt"):
        return "lines"
    with _open_text(file) as text:
        first = text.read(_OPENING).lstrip()[:1]
    return "array" if first == "[" else "lines" if first == "{" or suffix == ".json" else "table"


@contextmanager
def _reading(file: CaseFile) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RehearError(f"Cannot read the case file {file}: {error.strerror}.") from None
    except UnicodeError:
        raise _wrong_encoding(file) from None
    except UnreadableLine as fault:
        raise RehearError(f"{file}:{fault.number}: {fault.problem}.") from None


@contextmanager
def _open_text(file: CaseFile) -> Iterator[TextIO]:
    with _reading(file):
        try:
            text = Path(file).open(encoding="utf-8-sig" if _is_utf8(file) else file.encoding)  # noqa: SIM115
        except LookupError:
            raise RehearError(f"{file.encoding!r} is not an encoding, as cp1252 and utf-16 are.") from None
        with text:
            yield text


def _is_utf8(file: CaseFile) -> bool:
    return file.encoding.lower() in ("utf-8", "utf8")


def _wrong_encoding(file: CaseFile) -> RehearError:
    return RehearError(
        f'{file} is not {file.encoding.upper()} text. Save it as UTF-8 (in Excel, "CSV UTF-8"), '
        "or name its encoding, as in --encoding cp1252 or --encoding utf-16."
    )


def json_lines(file: CaseFile) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank. Only LF ends one: other line breaks, such as U+2028, may stand inside a string."""
    if not _is_utf8(file):
        with _open_text(file) as text:
            yield from ((number, line.encode()) for number, line in enumerate(text_lines(text), 1) if line.strip())
        return
    with _reading(file), Path(file).open("rb") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise UnreadableLine(number, f"a line is over the limit of {MAX_LINE_BYTES >> 20} MiB")
            if number == 1 and b"\0" in line:
                raise _wrong_encoding(file)
            if line := line.removeprefix(codecs.BOM_UTF8).strip():
                if line in (b"[", b"{"):
                    raise RehearError(
                        f"{file}:{number}: this JSON is spread over several lines. Put each case on one line, "
                        "or put the cases in an array and give the file a name that ends in .json."
                    )
                yield number, line


def json_items(file: CaseFile) -> Iterator[tuple[int, bytes]]:
    try:
        with _open_text(file) as text:
            yield from enumerate(array_items(text, MAX_LINE_BYTES), 1)
    except ValueError as error:
        raise RehearError(f"{file}: {error}.") from None


def table_drafts(file: CaseFile, columns: CaseColumns) -> Iterator[Draft]:
    with _open_text(file) as text:
        sheet = Sheet(text, columns.is_header)
        if not (header := sheet.header):
            if not any(map(_filled, sheet.passed_over)):
                return
            likeliest = max(sheet.passed_over, key=lambda line: (columns.recognised(line.cells), min(_filled(line), 2)))
            raise columns.missing_from([name for name in likeliest.cells if name])
        for above in sheet.passed_over:
            if above.separator == header.separator and _filled(above) >= max(_filled(header), 2):
                raise RehearError(
                    f"{file}:{above.number}: this line is above the header (line {header.number}), "
                    "but has as many cells as a case. Move it below the header, or delete it."
                )
        read = columns.row_reader(header.cells, decimal_comma=header.separator == ";")
        number, cells = header.number, header.cells
        for number, cells, problem in sheet.rows():
            yield Draft(number, None, [problem]) if problem else read(number, cells)
    if _TOTALS.fullmatch(" ".join(filter(None, cells))):
        raise RehearError(f"{file}:{number}: this looks like a row of totals. Delete it or, if a case, move it up.")


def _filled(line: HeadLine) -> int:
    return sum(map(bool, line.cells))
