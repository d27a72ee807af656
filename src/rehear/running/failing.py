"""Noticing that a run which has only just begun is failing throughout."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rehear.archive.records import Manifest, Row
from rehear.models.connection import FAILED_ALIKE
from rehear.models.exchange import Exchange
from rehear.recipes.gating import UNKNOWN_SHAPE

T = TypeVar("T")

_OPENING = "Every case so far has failed."
_PROBES = 8
_PARTICULARS = re.compile(r"""0x[0-9a-f]+|\d+|"[^"]*"|'[^']*'|\s""")
"""What an error may quote from its case."""


class Failing:
    """Counts the cases that fail in the same way, until any case is answered."""

    def __init__(self, *, is_watching: bool) -> None:
        self.reason: str | None = None
        """Why the run should stop. A case that is still under way may yet take it back."""
        self.is_unreadable = False
        """Whether that is an answer of an unknown shape, which stops even a run that has no case left."""
        self._alike: defaultdict[tuple[str | None, str], set[str]] | None = defaultdict(set) if is_watching else None

    def add(self, row: Row) -> None:
        if self._alike is None:
            return
        if row.error is None:
            self._alike, self.reason, self.is_unreadable = None, None, False
            return
        is_unreadable = row.code == UNKNOWN_SHAPE
        if not is_unreadable and row.calls and all(call.origin for call in row.calls):
            return  # It was had elsewhere, so there is nothing to save.
        (cases := self._alike[row.code, _PARTICULARS.sub("", row.error)]).add(row.id)
        if not self.reason and (is_unreadable or len(cases) >= FAILED_ALIKE):
            self.is_unreadable = is_unreadable
            self.reason = f"{_OPENING} Case {row.id!r}: {row.error}"

    def until_noticed(self, jobs: Iterator[T]) -> Iterator[T]:
        while not self.reason and (job := next(jobs, None)) is not None:
            yield job

    def probes(self, jobs: Iterator[T], count: int) -> list[T]:
        """A few from all over the `count` that are left, since a file that is sorted may only begin badly."""
        if not self.reason or self.is_unreadable:
            return []
        positions = {count * step // _PROBES - 1 for step in range(1, _PROBES + 1)}
        return [job for position, job in enumerate(jobs) if position in positions]


def was_failing(manifest: Manifest) -> bool:
    return (manifest.reason or "").startswith(_OPENING)


def ask_again(exchanges: Iterable[Exchange], *, of_black_box: bool) -> None:
    """Give up the failures of such a run, whose cause may have been mended. What a model answered is kept."""
    for exchange in exchanges:
        if exchange.error is not None or (of_black_box and exchange.rejected):
            exchange.abandon(exchange.failure or "")
