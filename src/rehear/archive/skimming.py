"""Forms of the records that leave their bulk as JSON text, for readers that only pass it on or pass over it."""

from typing import TYPE_CHECKING, Any

from rehear.archive.records import Checkpoint, Row
from rehear.jsonio import Record
from rehear.models.exchange import Exchange

if TYPE_CHECKING:
    Undecoded = Any
else:
    from msgspec import Raw as Undecoded


class SkimmedExchange(Exchange, kw_only=True):
    request: Undecoded
    response: Undecoded = None


class SkimmedCheckpoint(Checkpoint):
    exchanges: list[SkimmedExchange]  # type: ignore[assignment]


class SkimmedRow(Row, kw_only=True):
    result: Undecoded = None


class CarriedOver(Record, gc=False):
    """The parts of a row that a replay keeps, or holds its own to."""

    input_hash: str
    family: str | None = None
    correct: bool = False
    ready: bool = False
    error: str | None = None
    code: str | None = None
    unused: list[int] = []
    unrepeatable: str | None = None
    outcomes: tuple[tuple[float, int], ...] = ()
    seen: bool = False
