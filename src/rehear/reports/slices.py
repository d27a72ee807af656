"""Figures for each value of each metadata key."""

from array import array
from typing import Any

import numpy as np

from rehear.jsonio import canonical
from rehear.reports.columns import CaseArrays
from rehear.reports.report import Group

MAX_VALUES = 1000
"""A key with more values than this is an identifier, not a way to group cases."""


class Slices:
    def __init__(self) -> None:
        self._positions: dict[str, dict[str, array[int]]] = {}
        self.skipped_keys: set[str] = set()

    def add(self, position: int, metadata: dict[str, Any]) -> None:
        for key, value in metadata.items():
            if key in self.skipped_keys:
                continue
            by_value = self._positions.setdefault(key, {})
            for name in slice_names(value):
                if name not in by_value:
                    by_value[name] = array("i")
                by_value[name].append(position)
            if len(by_value) > MAX_VALUES:
                self.skipped_keys.add(key)
                del self._positions[key]

    def figures(self, columns: CaseArrays) -> dict[str, dict[str, Group]]:
        return {
            key: {name: columns.group(np.asarray(positions)) for name, positions in sorted(by_value.items())}
            for key, by_value in sorted(self._positions.items())
        }


def slice_names(value: Any) -> list[str]:
    """A case with a list of tags belongs to the slice of each."""
    return sorted(set(map(_name, value))) if isinstance(value, list) else [_name(value)]


def _name(value: Any) -> str:
    return value if isinstance(value, str) else canonical(value).decode()
