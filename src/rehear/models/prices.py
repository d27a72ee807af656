"""What tokens cost."""

import datetime
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from rehear.errors import RehearError
from rehear.jsonio import Record, dumps, loads, read_file
from rehear.models.exchange import Usage

_Rate = Annotated[float, msgspec.Meta(ge=0, le=1_000_000)]
_Text = Annotated[str, msgspec.Meta(min_length=1)]
_SNAPSHOT_DATE = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d)$")
_YEAR_FIRST = re.compile(r"\s*(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_VARIED = ", at the dearest of the rates that applied"

EMBEDDED = "the embedded model, which is free"
"""The source of its price."""


class Rates(Record, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """In dollars per million tokens."""

    input_per_million: _Rate
    output_per_million: _Rate
    cached_input_per_million: _Rate | None = None
    """Without it, cached input is priced as any other."""
    cache_write_per_million: _Rate | None = None
    """Without it, a call that writes to the cache has an unknown cost, since providers charge more for that."""

    def charge(self, usage: Usage, *, cache_write_markup: float | None = None) -> float | None:
        """In dollars, or None if it cannot be known.

        With a markup, a write to the cache that has no price is taken at so many times the price of input.
        """
        write_rate = self.cache_write_per_million
        if write_rate is None and cache_write_markup:
            write_rate = self.input_per_million * cache_write_markup
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        if usage.cache_write_tokens and write_rate is None:
            return None
        return (
            max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens) * self.input_per_million
            + usage.cached_tokens * self._cached_rate
            + usage.cache_write_tokens * (write_rate or 0)
            + usage.output_tokens * self.output_per_million
        ) / 1e6

    @property
    def _cached_rate(self) -> float:
        return self.input_per_million if self.cached_input_per_million is None else self.cached_input_per_million

    def _ceiling(self, worst: Usage) -> float:
        dearest = max(self.input_per_million, self._cached_rate, self.cache_write_per_million or 0)
        return ((worst.input_tokens or 0) * dearest + (worst.output_tokens or 0) * self.output_per_million) / 1e6


class Tier(Rates, kw_only=True):
    """The rates for the whole of a call whose input has more than `above` tokens."""

    above: Annotated[int, msgspec.Meta(ge=0)]


class Price(Rates, kw_only=True):
    """One model's rates, in dollars per million tokens."""

    model: _Text
    tiers: list[Tier] = []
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
        self.tiers.sort(key=lambda tier: tier.above)

    def rates_for(self, input_tokens: int | None) -> Rates:
        return next((tier for tier in reversed(self.tiers) if (input_tokens or 0) > tier.above), self)

    def cost(self, usage: Usage, *, cache_write_markup: float | None = None) -> float | None:
        """Of one call, in dollars, or None if it cannot be known."""
        return self.rates_for(usage.input_tokens).charge(usage, cache_write_markup=cache_write_markup)

    def ceiling(self, worst: Usage) -> float:
        """The cost of `worst` if all its input were billed at the dearest rate that it could reach."""
        reachable = (tier for tier in self.tiers if (worst.input_tokens or 0) > tier.above)
        return max(rates._ceiling(worst) for rates in (self, *reachable))

    def or_dearer(self, other: "Price") -> "Price":
        """A price that is below neither, for any call."""

        def dearer(tokens: int) -> dict[str, Any]:
            both = self.rates_for(tokens), other.rates_for(tokens)
            stated = {name: [getattr(rates, name) for rates in both] for name in Rates.__struct_fields__}
            if stated["cached_input_per_million"] != [None, None]:
                stated["cached_input_per_million"] = [rates._cached_rate for rates in both]
            return {name: None if None in pair else max(pair) for name, pair in stated.items()}

        if replace(self, date=other.date, source=other.source) == other:
            return self
        starts = sorted({tier.above for tier in (*self.tiers, *other.tiers)})
        tiers = [Tier(above=start, **dearer(start + 1)) for start in starts]
        return replace(self, **dearer(0), tiers=tiers, source=self.source.removesuffix(_VARIED) + _VARIED)


class Prices:
    """A run's prices: those that it was given, and the table's entry, or the reason for none, for each other model."""

    def __init__(self, given: Sequence[Price], listed: dict[str, Price | str]) -> None:
        self.given = given
        self.listed = listed
        self._by_model = {price.model: price for price in given}

    def given_for(self, model: str) -> Price | None:
        """The price that names a model, or else the one for the alias of which that model is a dated snapshot."""
        return (self._by_model.get(model) or self._by_model.get(alias_of(model))) if self.given else None

    def given_for_request(self, model: str) -> Price | None:
        """A file may also name the dated snapshot that an alias returns."""
        return self.given_for(model) or next((price for price in self.given if alias_of(price.model) == model), None)

    def of(self, model: str | None) -> Price | None:
        """For the model that a response names."""
        found = self.given_for(model or "") or self.listed.get(model or "")
        return found if isinstance(found, Price) else None

    def all(self) -> list[Price]:
        listed = (self.of(model) for model in sorted(self.listed) if not self.given_for(model))
        return [*self.given, *filter(None, listed)]

    def new_costs(self, calls: Iterable[Usage]) -> list[float]:
        """What each call cost, leaving out those that were reused and those whose cost is unknown."""
        priced = ((call, self.of(call.model)) for call in calls if call.origin is None)
        return [cost for call, price in priced if price and (cost := price.cost(call))]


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
    prices = [found] if isinstance(found, Price) else found
    return [replace(price, model=price.model.strip()) for price in prices]


def alias_of(model: str) -> str:
    """The name without the date of its snapshot."""
    return _SNAPSHOT_DATE.sub("", model)
