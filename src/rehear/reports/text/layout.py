"""Paragraphs and tables, in which the text of cases and models is inert."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from rehear.jsonio import preview

_WIDTH = 100
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Spell out control characters, so that text cannot move the cursor or restyle a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def paragraph(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)


def table(alignment: str, rows: Iterable[Sequence[object]]) -> str:
    """Indented columns. `alignment` has a < or a > for each."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, alignment, widths, strict=True))
        for row in cells
    )
    return "\n".join(f"  {line}".rstrip() for line in lines)


def _cell(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else inert(str(value)).replace("\n", "\\n")


def section(title: str, alignment: str, header: Sequence[str], rows: Sequence[Sequence[object]], limit: int) -> str:
    more = f"\n  ... and {len(rows) - limit:,} more; --json has them." if len(rows) > limit else ""
    return f"{title}\n{table(alignment, [header, *rows[:limit]])}{more}"


def answer(values: dict[str, object] | None, error: str | None) -> str:
    """An answer in short: the value alone when there is only one."""
    if values is None:
        return f"failed: {(error or '')[:60]}"
    return preview(next(iter(values.values())) if len(values) == 1 else values, 50)
