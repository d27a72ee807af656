"""What tokens cost."""

import datetime
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rehear.errors import RehearError
from rehear.jsonio import Record, dumps, loads, read_file
from rehear.models.exchange import Usage

_Rate = Annotated[float, msgspec.Meta(ge=0, le=1_000_000)]
_Text = Annotated[str, msgspec.Meta(min_length=1)]
_SNAPSHOT_DATE = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d)$")
_YEAR_FIRST = re.compile(r"\s*(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")


class Price(Record, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """One model's rates, in dollars per million tokens."""

    model: _Text
    input_per_million: _Rate
    output_per_million: _Rate
    cached_input_per_million: _Rate | None = None
    """Without it, cached input is priced as any other."""
    cache_write_per_million: _Rate | None = None
    """Without it, a call that writes to the cache has an unknown cost, since providers charge more for that."""
    currency: str
    date: str
    source: _Text

    def __post_init__(self) -> None:
        self.currency = self.currency.strip().upper()
        if self.currency != "USD":
            raise ValueError("currency must be USD")
        if not (written := _YEAR_FIRST.match(self.date)):
            raise ValueError(f"date must be written year first, as in 2027-01-31, not {self.date!r}")
        self.date = datetime.date(*map(int, written.groups())).isoformat()

    def cost(self, usage: Usage) -> float | None:
        """In dollars, or None if it cannot be known."""
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        if usage.cache_write_tokens and self.cache_write_per_million is None:
            return None
        cached_rate = self.input_per_million if self.cached_input_per_million is None else self.cached_input_per_million
        return (
            max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens) * self.input_per_million
            + usage.cached_tokens * cached_rate
            + usage.cache_write_tokens * (self.cache_write_per_million or 0)
            + usage.output_tokens * self.output_per_million
        ) / 1e6

    def at_most(self, usage: Usage, *, cache_write_markup: float) -> float | None:
        """The cost, taking a write to the cache that has no price at so many times the price of input."""
        if self.cache_write_per_million is not None:
            return self.cost(usage)
        rate = self.input_per_million * cache_write_markup
        return msgspec.structs.replace(self, cache_write_per_million=rate).cost(usage)

    def ceiling(self, worst: Usage) -> float:
        """The cost of `worst` if all its input were billed at the dearest rate."""
        dearest = max(self.input_per_million, self.cached_input_per_million or 0, self.cache_write_per_million or 0)
        return ((worst.input_tokens or 0) * dearest + (worst.output_tokens or 0) * self.output_per_million) / 1e6


PriceSource = str | os.PathLike[str] | Price | Mapping[str, Any] | Sequence[Price | Mapping[str, Any]]


def read_prices(source: PriceSource) -> list[Price]:
    """Prices from a file or from Python: one, or a list of them for a recipe that asks several models."""
    if isinstance(source, str | os.PathLike):
        found = read_file(Path(source), Price | list[Price], "price file")
    else:
        try:
            found = loads(dumps(source), Price | list[Price])
        except (msgspec.ValidationError, TypeError) as error:
            raise RehearError(f"The prices are not valid: {error}.") from None
    return [found] if isinstance(found, Price) else found


def price_of(model: str, prices: Iterable[Price]) -> Price | None:
    """The price that names a model, or else the one for the alias of which that model is a dated snapshot."""
    by_model = {price.model: price for price in prices}
    return by_model.get(model) or by_model.get(_SNAPSHOT_DATE.sub("", model))


def new_costs(calls: Iterable[Usage], prices: Sequence[Price]) -> list[float]:
    """What each call cost, leaving out those that were reused and those whose cost is unknown."""
    priced = ((call, price_of(call.model or "", prices)) for call in calls if call.origin is None)
    return [cost for call, price in priced if price and (cost := price.cost(call)) is not None]


def price_to_reserve(requested: str, prices: Sequence[Price]) -> Price | None:
    """The price for a requested model. A file may name the dated snapshot that an alias returns."""
    snapshots = (price for price in prices if _SNAPSHOT_DATE.sub("", price.model) == requested)
    return price_of(requested, prices) or next(snapshots, None)
