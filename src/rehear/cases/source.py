"""Where cases come from, and how to read a file that was not written for rehear."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from rehear.cases.case import Case, Provenance


@dataclass(frozen=True)
class CaseFile:
    """A CSV, TSV or JSON file, with what its columns mean. It can stand wherever the path of a case file can."""

    path: str | os.PathLike[str]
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
    """Columns whose cells are JSON whatever the recipe's type says, as for the numbers of an untyped black box."""
    encoding: str = "utf-8"

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return os.fspath(self.path)

    @property
    def mapping(self) -> dict[str, str]:
        """Each part of a case that was given a column."""
        groups = {"input.": self.input, "expected.": self.expected, "": self.columns}
        return {prefix + name: column for prefix, group in groups.items() for name, column in group.items()}


CaseSource = CaseFile | str | os.PathLike[str] | Iterable[Case | Mapping[str, Any]]
