"""How a check calls the function under test."""

from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

from rehear.jsonio import dumps, loads, preview


class CheckFailed(Exception):
    pass


class Probe(NamedTuple):
    function: Callable[..., Any]
    random: Random

    def call(self, kind: Any, *arguments: Any, **options: Any) -> Any:
        """The result as `kind`. It may have been given as that record or as its JSON form."""
        return loads(dumps(self.function(*arguments, **options)), kind)


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise CheckFailed(f"{what}: expected {preview(wanted, 160)}, found {preview(found, 160)}")


MBID_1, MBID_2 = (f"00000000-0000-4000-8000-00000000000{digit}" for digit in "12")
