"""Streaming the lines or the items of a case file, within limits."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TextIO

from rehear.cases.source import CaseFile
from rehear.errors import RehearError

MAX_LINE_BYTES = 16 * 2**20

_OVER_LIMIT = f"over the limit of {MAX_LINE_BYTES >> 20} MiB"
_CHUNK = 2**16
_SPACE = re.compile(r"[ \t\r\n]*")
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
        first = text.read(_CHUNK).lstrip()[:1]
    return "array" if first == "[" else "lines" if first == "{" or suffix == ".json" else "table"


@contextmanager
def _reading(file: CaseFile) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RehearError(f"Cannot read the case file {file}: {error.strerror}.") from None
    except UnicodeError:
        raise _wrong_encoding(file) from None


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


def text_lines(file: CaseFile) -> Iterator[str]:
    """Every line, ending in LF however it was saved."""
    with _open_text(file) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES + 1), ""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise RehearError(f"{file}:{number}: the line is {_OVER_LIMIT}.")
            if number == 1 and "\0" in line:
                raise _wrong_encoding(file)
            yield line.removeprefix("\ufeff")  # Files that were joined keep each part's byte order mark.


def json_lines(file: CaseFile) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank. Only LF ends one: other line breaks, such as U+2028, may stand inside a string."""
    if not _is_utf8(file):
        yield from ((number, line.encode()) for number, line in enumerate(text_lines(file), 1) if line.strip())
        return
    with _reading(file), Path(file).open("rb") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise RehearError(f"{file}:{number}: the line is {_OVER_LIMIT}.")
            if number == 1 and b"\0" in line:
                raise _wrong_encoding(file)
            if line := line.removeprefix(codecs.BOM_UTF8).strip():
                if line in (b"[", b"{"):
                    raise RehearError(
                        f"{file}:{number}: this JSON is spread over several lines. Put each case on one line, "
                        "or put the cases in an array and give the file a name that ends in .json."
                    )
                yield number, line


def array_items(file: CaseFile) -> Iterator[tuple[int, bytes]]:
    """The JSON of each item of an array, which is never held whole."""
    with _open_text(file) as text:
        window, number = _Window(text), 0
        window.take("[")
        while not window.take("]"):
            if number and not window.take(","):
                raise RehearError(f"{file} is not valid JSON: a comma or a ] must follow item {number}.")
            number += 1
            try:
                yield number, window.value().encode()
            except ValueError as error:
                raise RehearError(f"{file}: item {number} {error}.") from None
        if window.peek():
            raise RehearError(f"{file} is not valid JSON: something follows the array.")


class _Window:
    """The part of a JSON text that is being read. msgspec cannot say where a value ends; the standard library can."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._text, self._at = stream, "", 0
        self._scan = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode

    def _extend(self) -> bool:
        rest = self._text[self._at :]
        more = self._stream.read(max(_CHUNK, len(rest)))
        self._text, self._at = rest + more, 0
        return bool(more)

    def peek(self) -> str:
        while True:
            self._at = space.end() if (space := _SPACE.match(self._text, self._at)) else self._at
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def value(self) -> str:
        self.peek()
        while True:
            try:
                start, self._at = self._at, self._scan(self._text, self._at)[1]
            except RecursionError:
                raise ValueError("is nested too deeply") from None
            except json.JSONDecodeError as error:
                if len(self._text) - self._at >= MAX_LINE_BYTES:
                    raise ValueError(f"is {_OVER_LIMIT}, or is not valid JSON ({error.msg})") from None
                if not self._extend():
                    raise ValueError(f"is not valid JSON ({error.msg})") from None
            else:
                return self._text[start : self._at]
