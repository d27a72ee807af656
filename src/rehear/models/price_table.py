"""The prices that a run finds for itself, in the table that the genai-prices package ships."""

import contextvars
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from rehear.jsonio import dumps, loads
from rehear.models.endpoints import model_url
from rehear.models.exchange import OUTSIDE, Exchange
from rehear.models.model import Model
from rehear.models.prices import EMBEDDED, Price, Prices, Rates, Tier, alias_of
from rehear.models.wire import Wire

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice, Provider

_HOUR = 3600
_QUARTERS_AHEAD = range(8)
"""A price is looked up once an hour, and must hold for a call that is sent at the end of that hour."""
_SERVES_USERS_OWN_MODELS = {"modal"}
_JEV_AT_VERCEL = "https://ai-gateway.vercel.sh/typesafe/"
"""The table lacks this gateway, which charges TypeSafe's own price for the latest jev."""
_UNCOUNTED_CHARGES = {"requests_kcount", "output_reasoning_mtok", "output_citation_mtok"}
"""Every call to such a model pays these, and a `Price` cannot hold them."""


class _Addressed(msgspec.Struct):
    model: Any = None
    service_tier: Any = None
    speed: Any = None


class Terms(NamedTuple):
    """The parts of a request on which its price depends."""

    model: str | None = None
    variant: tuple[tuple[str, str], ...] = ()
    caches_for_an_hour: bool = False

    @classmethod
    def of(cls, request: bytes) -> "Terms":
        fields = msgspec.structs.asdict(loads(request, _Addressed)) if request.startswith(b"{") else {}
        named = {name: value for name, value in fields.items() if isinstance(value, str)}
        return cls(named.pop("model", None), tuple(named.items()), b'"ttl":"1h"' in request)


class Pricing:
    """Finds the price of each model that a run meets. Where there is none, it gives the reason in its place."""

    def __init__(self, prices: Prices, own: Model, variables: Mapping[str, str], *, has_client: bool) -> None:
        self.prices = prices
        self._own = own
        self._variables = variables
        self._has_client = has_client
        self._found: dict[tuple[Any, ...], Price | str] = {}

    def of(self, wire: Wire, terms: Terms, name: str) -> Price | str:
        """For the model `name`, as the server of `wire` charges for it."""
        model = wire.model
        if self._is_overridden(model.name, terms):
            return self.prices.given_for(name) or f"the given prices have no {name!r}"
        is_at_url = model.provider.client is None and (model.base_url or model.provider.base_url)
        url = wire.transport.endpoint if wire.transport else model_url(wire, self._variables) if is_at_url else ""
        return self.prices.given_for(name) or self._listed(model.name, url, terms, name)

    def note(self, exchanges: Iterable[Exchange], own_endpoint: str) -> bool:
        """Keep the prices of the models that gave these responses. True if any is new."""
        listed, has_news = self.prices.listed, False
        for exchange in () if self._has_client else exchanges:
            name = exchange.usage.model
            if name is None or exchange.target == OUTSIDE or self.prices.given_for(name):
                continue
            asked, url = exchange.target or self._own.name, exchange.endpoint or own_endpoint
            if self._is_overridden(asked, terms := Terms.of(dumps(exchange.request))):
                continue
            found = self._listed(asked, url, terms, name)
            if (earlier := listed.get(name)) != found:
                listed[name] = found if earlier is None else _covering(earlier, found)
                has_news = has_news or listed[name] != earlier
        return has_news

    def _is_overridden(self, asked: str, terms: Terms) -> bool:
        """Whoever has a price of their own for a model pays no list price for one that answers in its place."""
        return bool(self.prices.given and self.prices.given_for_request(terms.model or Model(asked).wire_name))

    def _listed(self, asked: str, url: str, terms: Terms, name: str) -> Price | str:
        hour = int(time.time() // _HOUR)
        if (key := (asked, url, terms, name, hour)) not in self._found:
            start = datetime.fromtimestamp(hour * _HOUR, UTC)
            # In a context of its own, so that loading the table is not taken for something that the recipe did.
            self._found[key] = contextvars.Context().run(self._look_up, Model(asked), url, terms, name, start)
        return self._found[key]

    def _look_up(self, asked: Model, url: str, terms: Terms, name: str, start: datetime) -> Price | str:
        date = start.date().isoformat()
        if asked.vendor == "local":
            return Price(
                model=name, input_per_million=0, output_per_million=0, currency="USD", date=date, source=EMBEDDED
            )
        variable = self._vendors_variable(asked, url)
        unknown_server = f"the price table does not cover the server of {name!r}"
        if self._has_client or not (variable or url.startswith("https://")):
            return unknown_server
        # Not through `calc_price`, which would use any table that the host application had downloaded.
        from genai_prices import __version__
        from genai_prices.data import providers

        by_id = {provider.id: provider for provider in providers if provider.id not in _SERVES_USERS_OWN_MODELS}
        names, assumed_for = [name, alias_of(name)], None
        provider = next((each for each in by_id.values() if _serves(each, url)), None)
        if url.startswith(_JEV_AT_VERCEL) and name == "typesafe-ai/jev":
            provider, names, assumed_for = by_id["typesafe"], ["jev-latest"], "Vercel"
        elif provider is None and variable:
            provider, assumed_for = by_id.get(asked.vendor), variable
        if provider is None:
            return unknown_server
        table = f"genai-prices {__version__}"
        entry = next(filter(None, (provider.find_model(each, all_providers=providers) for each in names)), None)
        if entry is None:
            return f"{table} has no {name!r} at {provider.name}"
        times = (start + timedelta(minutes=15 * quarter) for quarter in _QUARTERS_AHEAD)
        in_force = [entry.get_prices(moment, dict(terms.variant)) for moment in times]
        if not all(map(_is_by_token, in_force)):
            return f"{provider.name} charges for {name!r} by more than its tokens"
        source = f"{provider.name}'s list price in {table}" + (f", assumed for {assumed_for}" if assumed_for else "")
        return reduce(Price.or_dearer, (_price(each, terms, name, date, source) for each in in_force))

    def _vendors_variable(self, asked: Model, url: str) -> str | None:
        """The variable that sent the vendor's key to this URL, as it does for a proxy. `--base-url` sends none."""
        variable = asked.provider.url_variable if asked.has_provider else ""
        host, own_host = _host(url), _host(self._own.base_url or "")
        return variable if own_host != host == _host(self._variables.get(variable, "")) and host else None


def _covering(earlier: Price | str, found: Price | str) -> Price | str:
    """A report knows a response only by its model's name, so one entry must hold for all that bear it."""
    if isinstance(earlier, str):
        return earlier
    return found if isinstance(found, str) else earlier.or_dearer(found)


def _host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2].lower()


def _serves(provider: "Provider", url: str) -> bool:
    """Most patterns leave their end open, and so would also match `api.openai.com.example.org`."""
    match = re.match(provider.api_pattern, url)
    return match is not None and "." not in f"https://{_host(url)}"[match.end() :]


def _is_by_token(listed: "ModelPrice") -> bool:
    charges = {name for name, rate in vars(listed).items() if rate is not None}
    return not charges or ("input_mtok" in charges and not charges & _UNCOUNTED_CHARGES)


def _price(listed: "ModelPrice", terms: Terms, model: str, date: str, source: str) -> Price:
    write = (terms.caches_for_an_hour and listed.cache_write_1h_mtok) or listed.cache_write_mtok
    rates: Sequence[Any] = (listed.input_mtok or 0, listed.output_mtok or 0, listed.cache_read_mtok, write)

    def above(tokens: int) -> dict[str, Any]:
        return {field: _rate(rate, tokens) for field, rate in zip(Rates.__struct_fields__, rates, strict=True)}

    starts = sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})
    tiers = [Tier(above=start, **above(start)) for start in starts]
    return Price(model=model, **above(-1), tiers=tiers, currency="USD", date=date, source=source)


def _rate(rate: Any, above: int) -> float | None:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= above]
    return None if rate is None else float(reached[-1] if reached else getattr(rate, "base", rate))
