"""What kind of file holds the cases, and streaming its text, its lines or its items, within limits."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TextIO

from rehear.arrays import array_items, array_keys
from rehear.cases.source import CaseFile, path_of
from rehear.errors import RehearError
from rehear.phrasing import some
from rehear.sheets import MAX_LINE_BYTES, BadQuote, UnreadableLine, text_lines

Layout = Literal["table", "workbook", "parquet", "frame", "array", "lines", "dicts"]

QUOTE_ADVICE = "If the file quotes no cell, add --quote none; --quote also takes another mark"

_OPENING = 2**16
"""So much of a file's start tells what it holds."""
_LAYOUTS: dict[str, Layout] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "table"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}


def is_frame(rows: Any) -> bool:
    return hasattr(type(rows), "columns")


def layout_of(file: CaseFile) -> Layout:
    layout = _layout(file)
    for flag, is_given, fitting in (
        ("--no-header", not file.header, ("table", "workbook")),
        ("--separator", file.separator is not None, ("table",)),
        ("--quote", file.quote != '"', ("table",)),
        ("--sheet", file.sheet is not None, ("workbook",)),
        ("--array", file.array is not None, ("array",)),
    ):
        if is_given and layout not in fitting:
            raise RehearError(f"{flag} has no meaning for a file such as {file}.")
    return layout


def _layout(file: CaseFile) -> Layout:
    if (path := path_of(file)) is None:
        return "frame" if is_frame(file.path) else "dicts"
    if (suffix := Path(path).suffix.lower()) in _LAYOUTS:
        return _LAYOUTS[suffix]
    if suffix == ".numbers":
        raise RehearError(f"{file} is in Apple's own format. Export it to Excel or CSV, and name that file.")
    if file.array is not None:
        return "array"
    if file.separator or not file.header:
        return "table"
    if suffix not in (".json", ".txt"):
        return "lines"
    with open_text(file) as text:
        first = text.read(_OPENING).lstrip()[:1]
    return "array" if first == "[" else "lines" if first == "{" or suffix == ".json" else "table"


@contextmanager
def reading(file: CaseFile) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RehearError(f"Cannot read the case file {file}: {error.strerror or error}.") from None
    except UnicodeError:
        raise _wrong_encoding(file) from None
    except UnreadableLine as fault:
        advice = f". {QUOTE_ADVICE}" if isinstance(fault, BadQuote) else ""
        raise RehearError(f"{file}:{fault.number}: {fault.problem}{advice}.") from None


@contextmanager
def open_text(file: CaseFile) -> Iterator[TextIO]:
    with reading(file):
        try:
            text = Path(file).open(encoding=_encoding(file))  # noqa: SIM115
        except LookupError:
            raise RehearError(f"{file.encoding!r} is not an encoding, as cp1252 and utf-16 are.") from None
        with text:
            yield text


def _encoding(file: CaseFile) -> str:
    """Excel's "Unicode Text" and PowerShell's `>` write UTF-16, and say so with a byte order mark."""
    start = b""
    if Path(file).is_file():  # A pipe can be read only once.
        with Path(file).open("rb") as stream:
            start = stream.read(3)
    if file.encoding.lower() not in ("utf-8", "utf8") and start != codecs.BOM_UTF8:
        return file.encoding
    return "utf-16" if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"


def _wrong_encoding(file: CaseFile) -> RehearError:
    return RehearError(
        f'{file} is not {file.encoding.upper()} text. Save it as UTF-8 (in Excel, "CSV UTF-8"), '
        "or name its encoding, as in --encoding cp1252 or --encoding utf-16."
    )


def json_lines(file: CaseFile) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank. Only LF ends one: other line breaks, such as U+2028, may stand inside a string."""
    with reading(file):
        if _encoding(file) != "utf-8-sig":
            with open_text(file) as text:
                yield from ((number, line.encode()) for number, line in enumerate(text_lines(text), 1) if line.strip())
            return
        with Path(file).open("rb") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
                if len(line) > MAX_LINE_BYTES:
                    raise wrapped_array(file) or UnreadableLine(
                        number, f"a line is over the limit of {MAX_LINE_BYTES >> 20} MiB"
                    )
                if number == 1 and b"\0" in line:
                    raise _wrong_encoding(file)
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    if line in (b"[", b"{"):
                        raise wrapped_array(file) or RehearError(
                            f"{file}:{number}: this JSON is spread over several lines. Put each case on one line, "
                            "or put the cases in an array, in a file whose name ends in .json."
                        )
                    yield number, line


def wrapped_array(file: CaseFile) -> RehearError | None:
    """What to say of a `.json` file that is no list of cases, if it is one object with arrays in it."""
    if (path_of(file) or "").lower().endswith(".json"):
        with open_text(file) as text, suppress(ValueError):
            if keys := array_keys(text, MAX_LINE_BYTES):
                return RehearError(
                    f"{file} holds an object, not an array of cases. Say which key holds them, "
                    f"with --array KEY. It has arrays under {some(list(map(repr, keys)), 10)}."
                )
    return None


def json_items(file: CaseFile) -> Iterator[tuple[int, bytes]]:
    try:
        with open_text(file) as text:
            yield from enumerate(array_items(text, MAX_LINE_BYTES, file.array.split(".") if file.array else ()), 1)
    except ValueError as error:
        raise RehearError(f"{file}: {error}.") from None
