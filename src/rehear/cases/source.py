"""Where cases come from, and how to read a file that was not written for rehear."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol

from rehear.cases.case import Case, Provenance


class Frame(Protocol):
    """A pandas or polars data frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


@dataclass(frozen=True)
class CaseFile:
    """A file or a data frame, with what its columns mean. It can stand wherever the path of a case file can."""

    path: str | os.PathLike[str] | Frame | Iterable[Mapping[str, Any]]
    """The file. Or the rows themselves, as a data frame or as dicts."""
    _: KW_ONLY
    input: Mapping[str, str] = field(default_factory=dict)
    """Each input field, and the column that holds it."""
    expected: Mapping[str, str] = field(default_factory=dict)
    """Each result path, and the column that holds its label."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Any other part of a case, such as `id`, `family` or `metadata.channel`, and its column; "" for none."""
    constants: Mapping[str, Any] = field(default_factory=dict)
    """Input fields that are the same in every case."""
    choices: str | None = None
    """An input field, such as `routes`, to fill with every label in the file."""
    rationale: str | None = None
    """For the cases that have none of their own."""
    provenance: Provenance | None = None
    null: str | None = None
    """The text of a cell that means null. By default `null`, and only where the recipe's type allows it."""
    json_columns: Sequence[str] = ()
    """Columns whose cells are numbers, booleans, lists or objects, where no type says so."""
    text_columns: Sequence[str] = ()
    """Columns whose cells are text, whatever they look like."""
    encoding: str = "utf-8"
    unlabelled: bool = False
    """There are no labels, as for a run that is made only for `fit` to learn from."""
    header: bool = True
    """Without one, the columns are named 1, 2 and so on."""
    separator: str | None = None
    """By default the one that gives the header its columns."""
    quote: str = '"'
    """The mark round a cell that holds the separator, or "none" if no cell is quoted."""
    sheet: str | None = None
    """The sheet of a workbook. By default the one that has the columns."""
    array: str | None = None
    """The key under which a JSON object holds the cases, such as `data` or `splits.test`."""

    def __fspath__(self) -> str:
        if (path := path_of(self)) is None:
            raise TypeError(f"{self} is not a file")
        return path

    def __str__(self) -> str:
        return path_of(self) or f"the {type(self.path).__name__}"

    @property
    def mapping(self) -> dict[str, str]:
        """Each part of a case that was given a column."""
        groups = {"input.": self.input, "expected.": self.expected, "": self.columns}
        return {prefix + name: column for prefix, group in groups.items() for name, column in group.items()}


CaseSource = CaseFile | str | os.PathLike[str] | Frame | Iterable[Case | Mapping[str, Any]]


def path_of(source: CaseSource) -> str | None:
    """None for cases that are in memory."""
    held = source.path if isinstance(source, CaseFile) else source
    return os.fspath(held) if isinstance(held, str | os.PathLike) else None
