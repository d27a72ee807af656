"""Inputs that case after case repeats, such as a table of routes, which are read, held and written once."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from rehear.cases.case import Case
from rehear.jsonio import canonical, dumps, loads

SHARED_KEY = "sharedInputs"
"""In a case file: input fields for this case and all that follow."""
LEAST_BYTES = 200
"""A smaller value costs less to repeat than to refer to."""
_MOST_VALUES = 64


class _Held(NamedTuple):
    value: Any
    encoded: Raw
    canonical: Raw


class SharedValues:
    """Gives the cases of one source the same object for the same large value, and knows that object's JSON."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Raw, Any]] = {}
        self._held: dict[int, _Held] = {}
        """By the value's `id`."""

    def decoded(self, given: Mapping[str, Raw]) -> dict[str, Any]:
        return {name: self._decoded(name, text) for name, text in given.items()}

    def _decoded(self, name: str, text: Raw) -> Any:
        last_text, value = self._last.get(name, (None, None))
        if text == last_text:
            return self.hold(value)
        value = loads(bytes(text))
        if len(text) >= LEAST_BYTES and (name in self._last or len(self._last) < _MOST_VALUES):
            self._last[name] = text, value
        return value

    def hold(self, value: Any) -> Any:
        if id(value) not in self._held and len(self._held) < _MOST_VALUES and len(text := dumps(value)) >= LEAST_BYTES:
            self._held[id(value)] = _Held(value, Raw(text), Raw(canonical(value)))
        return value

    def encoded(self, given: dict[str, Any]) -> dict[str, Any]:
        """An input for which `dumps` gives the same JSON sooner."""
        return (
            given | {name: self._held[key].encoded for name, key in self.keys(given).items()} if self._held else given
        )

    def canonical(self, given: dict[str, Any]) -> dict[str, Any]:
        """An input for which `canonical` gives the same JSON sooner."""
        return (
            given | {name: self._held[key].canonical for name, key in self.keys(given).items()} if self._held else given
        )

    def keys(self, given: dict[str, Any]) -> dict[str, int]:
        """For each field whose value is held, the key by which `values` finds it again."""
        return {name: id(value) for name, value in given.items() if id(value) in self._held} if self._held else {}

    def values(self, keys: Mapping[str, int]) -> dict[str, Any]:
        return {name: self._held[key].value for name, key in keys.items()}


def case_lines(cases: Iterable[Case], shared_inputs: Mapping[str, Any]) -> Iterator[bytes]:
    """A case file's lines. The large ones of the inputs that all the cases share are written only on the first."""
    large = {name: Raw(text) for name, value in shared_inputs.items() if len(text := dumps(value)) >= LEAST_BYTES}
    for number, case in enumerate(cases):
        # Equal tables may still list their entries in another order, which a model sees.
        same = [name for name, text in large.items() if Raw(dumps(case.input[name])) == text]
        own = replace(case, input={name: value for name, value in case.input.items() if name not in same})
        yield dumps(loads(dumps(own)) | {SHARED_KEY: large} if large and not number else own)
