"""What one case expects of a list: names that must not appear, names that should, and other spellings."""

from collections.abc import Iterable

from rehear.jsonio import Record
from rehear.scoring.names import loose_key, name_key


class Expectations(Record, forbid_unknown_fields=True, omit_defaults=True, dict=True):
    exclude: list[str] = []
    neighbors: list[str] = []
    aliases: dict[str, list[str]] = {}
    """A name, and the other names of the same thing."""
    loose: bool = False
    """For names that nobody has tidied: compare them by `loose_key`."""
    baselines: dict[str, list[str]] = {}
    """Lists that were made without a model, to be graded beside the answer."""

    def __post_init__(self) -> None:
        self._own_key = own_key = loose_key if self.loose else name_key
        self._main_keys: dict[str, str] = {}
        for name, others in self.aliases.items():
            for spelling in (name, *others):
                if self._main_keys.setdefault(own_key(spelling), own_key(name)) != own_key(name):
                    raise ValueError(f"The name {spelling!r} is in two groups of aliases")
        if "" in self._main_keys or "" in self.keys([*self.exclude, *self.neighbors]):
            raise ValueError("A name cannot be blank")

    def key(self, name: str) -> str:
        key = self._own_key(name)
        return self._main_keys.get(key, key)

    def keys(self, names: Iterable[str]) -> set[str]:
        return set(map(self.key, names))
