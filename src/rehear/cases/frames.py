"""The rows of a data frame or a Parquet file, some thousands at a time, with None for whatever is missing."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as narwhals

from rehear.cases.files import reading
from rehear.cases.source import CaseFile
from rehear.errors import RehearError

_BATCH = 4096


class FrameRows:
    def __init__(self, file: CaseFile) -> None:
        native: Any = file.path
        if any(name and name not in native.columns for name in getattr(getattr(native, "index", None), "names", ())):
            native = native.reset_index()  # pandas keeps a named column there, which may well be the id or the family.
        try:
            frame = narwhals.from_native(native)
        except (TypeError, ValueError) as error:
            raise RehearError(f"Cannot read {file}: {' '.join(str(error).split())}") from None
        self._frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
        self.names = [str(name).strip() for name in self._frame.columns]

    def cells(self, used: Collection[int]) -> Iterator[Sequence[Any]]:
        for start in range(0, len(self._frame), _BATCH):
            yield from _cells(self._frame[start : start + _BATCH, sorted(used)], sorted(used), len(self.names))


class ParquetRows:
    def __init__(self, file: CaseFile) -> None:
        try:
            from pyarrow.parquet import ParquetFile
        except ImportError:
            raise RehearError(
                f"{file} is Parquet. To read it, install pyarrow, as the extra rehear[parquet] does."
            ) from None
        self._file, self._open = file, ParquetFile
        with self._opened() as parquet:
            # pandas stores an index that has no name under one of its own.
            self.names = ["" if name.startswith("__index_level_") else name for name in parquet.schema_arrow.names]

    def cells(self, used: Collection[int]) -> Iterator[Sequence[Any]]:
        from pyarrow import Table

        wanted = [self.names[at] for at in sorted(used)]
        with self._opened() as parquet:
            for batch in parquet.iter_batches(_BATCH, columns=wanted):
                frame = narwhals.from_native(Table.from_batches([batch]).select(wanted))
                yield from _cells(frame, sorted(used), len(self.names))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from pyarrow import ArrowException

        # Given a name and not an open file, pyarrow would take it for a URL if it looked like one.
        with reading(self._file), Path(self._file).open("rb") as stream:
            try:
                yield self._open(stream)
            except ArrowException as error:
                raise RehearError(f"Cannot read {self._file} as Parquet: {error}") from None


def _cells(batch: Any, positions: Sequence[int], width: int) -> Iterator[Sequence[Any]]:
    columns: list[Any] = [repeat(None, len(batch)) for _ in range(width)]
    for at, column in zip(positions, batch.iter_columns(), strict=True):
        columns[at] = values = column.to_list()
        missing = column.is_null()
        if column.dtype.is_float():  # Only pandas counts NaN as null.
            missing |= column.is_nan().fill_null(True)
        for row in missing.arg_true().to_list():
            values[row] = None
    return zip(*columns, strict=True)
