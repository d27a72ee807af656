"""Some of a run's cases with their exchanges, in an order other than the archive's."""

import heapq
import tempfile
from array import array
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rehear.archive.records import Checkpoint, Row
from rehear.jsonio import loads, same
from rehear.reports.run import Run

Rank = Callable[[Row], tuple[Any, ...] | None]
"""A row's sort key, or None to leave it out."""


class ListedCase(NamedTuple):
    row: Row
    checkpoint: Checkpoint


def mistakes_first(row: Row) -> tuple[Any, ...]:
    """Mistakes that went through, failures, other mistakes, and then right answers from the least confident."""
    confidence = row.confidence or 0
    if row.correct:
        return 3, confidence, row.id
    return 0 if row.ready else 1 if row.error is not None else 2, -confidence, row.id


class CaseList:
    """The first repeat of each case. They are copied to a private temporary file, so that memory stays flat."""

    def __init__(self, run: Run, rank: Rank = mistakes_first, limit: int | None = None) -> None:
        rows = run.folder.rows(skim=True)
        ranked = ((key, line, row.id) for line, row in enumerate(rows) if not row.repeat and (key := rank(row)))
        chosen = heapq.nsmallest(limit or run.info.cases, ranked)
        self.ids = [case_id for _, _, case_id in chosen]
        positions = {line: position for position, (_, line, _) in enumerate(chosen)}
        self._offsets = array("q", [0]) * len(chosen)
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - it lives until `close`
        # An archive holds its rows in the order of its checkpoints.
        for line, pair in enumerate(zip(run.folder.row_log.lines(), run.folder.checkpoint_log.lines(), strict=True)):
            if line in positions:
                self._offsets[positions[line]] = self._spool.tell()
                self._spool.writelines(pair)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, position: int) -> ListedCase:
        self._spool.seek(self._offsets[position])
        return ListedCase(loads(self._spool.readline(), Row), loads(self._spool.readline(), Checkpoint))

    def __iter__(self) -> Iterator[ListedCase]:
        return map(self.__getitem__, range(len(self)))

    def constant_inputs(self) -> dict[str, Any]:
        """The input fields, such as a table of routes, that are alike in a spread of the cases."""
        if len(self) < 2:
            return {}
        first, *others = (self[position].checkpoint.case.input for position in range(0, len(self), len(self) // 8 or 1))
        return {key: value for key, value in first.items() if all(same(value, other.get(key)) for other in others)}

    def close(self) -> None:
        self._spool.close()
