"""What installed packages add, through entry points. rehear's own catalog and shapes come in by the same door."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from rehear.errors import RehearError, describe_error


class Extensions(Mapping[str, Any]):
    """One group of entry points. Each is imported only when it is looked up."""

    def __init__(self, group: str) -> None:
        self._group = group

    def __getitem__(self, name: str) -> Any:
        entry = _entry_points().get(self._group, {})[name]
        try:
            return entry.load()
        except Exception as error:
            raise RehearError(
                f"Cannot load {entry.value}, which extends {self._group}: {describe_error(error)}"
            ) from None

    def __contains__(self, name: object) -> bool:
        return name in _entry_points().get(self._group, ())

    def __iter__(self) -> Iterator[str]:
        return iter(_entry_points().get(self._group, ()))

    def __len__(self) -> int:
        return len(_entry_points().get(self._group, ()))


@cache
def _entry_points() -> dict[str, dict[str, Any]]:
    from importlib.metadata import entry_points

    found = entry_points()
    groups = (group for group in found.groups if group.startswith("rehear."))
    return {group: {entry.name: entry for entry in found.select(group=group)} for group in groups}


CATALOGS = Extensions("rehear.catalogs")
"""Mappings from a name to a recipe."""
MAKERS = Extensions("rehear.makers")
"""Functions that make a recipe from data: from a file with their suffix, or from an archive's `recipeSettings`."""
PROVIDERS = Extensions("rehear.providers")
"""A `Provider` for each prefix of a model's name."""
