"""The one reader of tables, as spreadsheets save them: with any usual separator, and perhaps a title above the header.

Nothing is sniffed. The header is the first line that has the wanted columns, and the separator the one that gives them.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice, product
from typing import Any, NamedTuple, TextIO

from rehear.phrasing import plural

MAX_LINE_BYTES = 16 * 2**20
MAX_TITLE_LINES = 50
SEPARATORS = ",;\t|"
RUNAWAY_QUOTE = "has a quote that runs over whole rows"


class UnreadableLine(ValueError):
    def __init__(self, number: int, problem: str) -> None:
        super().__init__(f"line {number}: {problem}")
        self.number, self.problem = number, problem


class BadQuote(UnreadableLine):
    pass


class HeadLine(NamedTuple):
    """One of a file's first lines, under one separator."""

    number: int
    separator: str
    cells: list[str]


class Sheet:
    """`header` is the first line whose cells satisfy `is_header`, or None. `passed_over` are those tried before it."""

    def __init__(
        self,
        text: TextIO,
        is_header: Callable[[list[str]], object],
        limit: int = MAX_LINE_BYTES,
        *,
        separators: str = SEPARATORS,
        quote: str = '"',
    ) -> None:
        """`separators` are tried in their order. With no `quote`, every character but the separator is text."""
        self._lines = text_lines(text, limit)
        self._head = list(islice(self._lines, MAX_TITLE_LINES + 1))
        quoting = _csv().QUOTE_MINIMAL if quote else _csv().QUOTE_NONE
        self._reader = partial(_csv().reader, skipinitialspace=True, quotechar=quote or None, quoting=quoting)
        self._seek_header(self._head_lines(separators), is_header)

    def _head_lines(self, separators: str) -> Iterator[HeadLine]:
        for skipped, separator in product(range(len(self._head)), separators):
            with suppress(_csv().Error):
                cells = next(self._reader(self._head[skipped:], delimiter=separator))
                yield HeadLine(skipped + 1, separator, [cell.strip() for cell in cells])

    def _seek_header(self, lines: Iterable[HeadLine], is_header: Callable[[list[str]], object]) -> None:
        self.header: HeadLine | None = None
        self.passed_over: list[HeadLine] = []
        for line in lines:
            if is_header(line.cells):
                self.header = line
                break
            self.passed_over.append(line)

    def rows(self, *, pad: bool = False, headerless: bool = False) -> Iterator[tuple[int, list[str], str | None]]:
        """Each row's line, its cells and what is wrong with it, if anything. Raises `UnreadableLine`.

        With `pad`, a short row is filled with empty cells. With `headerless`, the header is itself a row.
        """
        if self.header is None:
            return
        first, separator, names = self.header
        width = len(names) if pad or headerless else max(at for at, name in enumerate(names, 1) if name)
        heading, initial = [folded(name) for name in names if name], names[0][:1].casefold()
        for number, cells in islice(self._split(first, separator), 0 if headerless else 1, None):
            # Files that were joined repeat their header, each in its own letter case. Folding every row would be slow.
            may_repeat = not headerless and any(cells) and cells[0][:1].casefold() == initial
            if not any(cells) or (may_repeat and list(map(folded, filter(None, cells))) == heading):
                continue
            if separator == "\t" and _holds_whole_rows(cells):
                yield number, cells, RUNAWAY_QUOTE
            elif (pad or width <= len(cells) <= len(names)) and not any(cells[width:]):
                yield number, cells + [""] * (width - len(cells)), None
            else:
                advice = f"; put quotes round a cell that holds {separator!r}" if len(cells) > width else ""
                yield number, cells, f"has {plural(len(cells), 'cell')}, but the header has {width}{advice}"

    def _split(self, first: int, separator: str) -> Iterator[tuple[int, list[str]]]:
        lines, number = chain(self._head[first - 1 :], self._lines), first
        reader = self._reader(lines, delimiter=separator, strict=True)
        try:
            for cells in reader:
                yield number, list(map(str.strip, cells))
                number = first + reader.line_num
        except _csv().Error as error:
            raise BadQuote(
                number,
                f"the row cannot be read ({error}). A cell that starts with a quote must end with one, "
                'and a quote inside it is written twice, as in "a ""b"" c"',
            ) from None


def text_lines(text: TextIO, limit: int = MAX_LINE_BYTES) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(limit), ""), 1):
        if len(line) == limit and not line.endswith("\n"):
            raise UnreadableLine(number, f"a line is over the limit of {limit >> 20} MiB")
        if number == 1 and "\0" in line:  # UTF-16 without a byte order mark decodes as UTF-8, with zeros in between.
            raise UnicodeError("it is in another encoding")
        yield line.removeprefix("\ufeff")  # Files that were joined keep each part's byte order mark.


def folded(name: str) -> str:
    """A column's name, whatever its letter case and spacing."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name)).casefold()


def _holds_whole_rows(cells: list[str]) -> bool:
    """Many programs write TSV without quoting, so that two stray quotes would join all the rows between them."""
    lines = "\t".join(cells).split("\n")
    return len(lines) > 1 and all(line.count("\t") == len(cells) - 1 for line in lines if line.strip())


@cache
def _csv() -> Any:
    """Our own instance of the parser behind `csv`. The limit on a cell's length is the whole instance's."""
    spec: Any = find_spec("_csv")
    parser = module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_LINE_BYTES)
    return parser
