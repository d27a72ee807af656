"""The parts of a report that are about what the responses took: time, tokens and money."""

import copy
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from rehear.archive.records import Checkpoint, Row, RunInfo
from rehear.models.exchange import Origin, Usage
from rehear.models.prices import Prices, Tier
from rehear.phrasing import plural
from rehear.recipes.gating import gated
from rehear.reports.numbers import rounded
from rehear.reports.report import Latency, ReusedFrom, UsageTotals

_TOKEN_KINDS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")


class Cost(NamedTuple):
    known: dict[str, Any] | None
    unknown_because: str | None = None
    at_least: float | None = None


def with_calls(row: Row, checkpoint: Checkpoint, made: Collection[int]) -> Row:
    """The row of a case that makes only the calls at these positions, and so is spared the time of the others."""
    timed = [
        (at in made, exchange.duration_ms)
        for at, exchange in enumerate(checkpoint.exchanges)
        if not (exchange.usage.judging or exchange.usage.within or exchange.usage.abandoned)
    ]
    spared_ms = sum(ms for is_made, ms in timed if not is_made)
    # Calls that ran side by side spare less than their sum.
    least_ms = max((ms for is_made, ms in timed if is_made), default=0.0)
    duration_ms = rounded(max(row.duration_ms - spared_ms, least_ms), 2)
    return msgspec.structs.replace(row, calls=[row.calls[at] for at in made], unused=[], duration_ms=duration_ms)


class Spending:
    def __init__(self, prices: Prices, *, of_relaying_application: bool = False, of_judge: bool = False) -> None:
        self._of_judge = of_judge
        self._of_relaying_application = of_relaying_application
        self._prices = prices
        self._is_tiered = any(price.tiers for price in prices.all())
        self._durations = array("d")
        self._totals = UsageTotals()
        self._origins: Counter[Origin] = Counter()
        self._models: set[str | None] = set()
        self._tokens: dict[tuple[str | None, bool, int], list[int]] = defaultdict(lambda: [0] * len(_TOKEN_KINDS))
        """By returned model, by whether the response was reused, and by the least input of its tier."""
        self._needed: Spending | None = None
        """Without the calls that a replay's policy does not make, once there are any."""

    @classmethod
    def of(cls, info: RunInfo) -> "Spending":
        """For what a run's decisions took, without its judge."""
        return cls(info.all_prices, of_relaying_application=info.relays and info.recipe == gated.name)

    def add(self, row: Row) -> None:
        self._durations.append(row.duration_ms)
        if row.unused and self._needed is None:
            self._needed = copy.deepcopy(self)
        if self._needed:
            self._needed._add_calls(call for position, call in enumerate(row.calls) if position not in row.unused)
        self._add_calls(row.calls)

    def _add_calls(self, calls: Iterable[Usage]) -> None:
        totals = self._totals
        for call in calls:
            is_own_code = call.holds or (self._of_relaying_application and not call.within)
            # All that such code spent is in the calls that it holds.
            if call.judging != self._of_judge or (is_own_code and not call.went_outside):
                continue
            self._models.add(call.model)
            if call.origin:
                self._origins[call.origin] += 1
            else:
                totals.attempts += call.attempts
                totals.unknown_attempts += call.unknown_attempts
            totals.requests += not call.abandoned
            totals.failed_requests += call.failed
            if call.input_tokens is not None and call.output_tokens is not None:
                sums = self._tokens[call.model, call.origin is not None, self._tier(call) if self._is_tiered else 0]
                sums[0] += call.input_tokens
                sums[1] += call.output_tokens
                sums[2] += call.cached_tokens
                sums[3] += call.cache_write_tokens
                sums[4] += call.reasoning_tokens
            elif not (call.failed or call.abandoned):
                totals.unknown_responses += 1

    def _tier(self, call: Usage) -> int:
        price = self._prices.of(call.model)
        rates = price and price.rates_for(call.input_tokens)
        return rates.above + 1 if isinstance(rates, Tier) else 0

    def latency(self) -> Latency:
        """Percentiles by nearest rank."""
        durations = np.sort(self._durations)
        p50, p95 = (float(durations[math.ceil(len(durations) * percent / 100) - 1]) for percent in (50, 95))
        return Latency(p50, p95, rounded(math.fsum(self._durations), 2))

    def usage(self) -> UsageTotals:
        return msgspec.structs.replace(
            self._totals,
            **{kind: sum(sums[index] for sums in self._tokens.values()) for index, kind in enumerate(_TOKEN_KINDS)},
            reused_requests=self._origins.total(),
            reused_from=[
                ReusedFrom(origin.run_id, origin.evaluated_at, count)
                for origin, count in sorted(
                    self._origins.items(), key=lambda item: (item[0].evaluated_at, item[0].run_id)
                )
            ],
            models=sorted(model for model in self._models if model),
        )

    def cost(self, *, is_replay: bool = False) -> Cost:
        recorded = self._cost()
        if not is_replay:
            return recorded
        own = self._needed._cost() if self._needed else recorded
        whole = {"recorded": recorded.known and recorded.known["estimated"]}
        whole |= {"spent": recorded.known["spent"]} if recorded.known else {}
        return own._replace(known=own.known and own.known | whole)

    def _cost(self) -> Cost:
        prices, listed = self._prices.all(), self._prices.listed
        if not (prices or listed):
            return Cost(None, "no prices were given")
        totals = self._totals
        reasons = [
            f"{plural(count, noun)} {what}"
            for count, noun, what in (
                (totals.failed_requests, "request", "failed"),
                (totals.unknown_responses, "response", "gave no usage"),
                (0 if totals.failed_requests else totals.unknown_attempts, "failed attempt", "may have been billed"),
            )
            if count
        ]
        estimated, spent = [], []
        for (model, reused, tier), sums in sorted(self._tokens.items(), key=str):
            if model is None and not any(sums):  # A call that is free, as a count of tokens is.
                continue
            price = self._prices.of(model)
            dollars = price.rates_for(tier).charge(Usage(model, sums[0], sums[1], sums[2], sums[3])) if price else None
            if not price and model in listed:
                reasons.append(f"{listed[model]}, so it needs --prices")
            elif dollars is None:
                reasons.append(f"the returned model {model!r} has no {'cacheWritePerMillion' if price else 'price'}")
            else:
                estimated.append(dollars)
                spent.append(0 if reused else dollars)
        total = rounded(math.fsum(estimated), 8)
        if reasons:
            return Cost(None, "; ".join(dict.fromkeys(reasons)), total if estimated else None)
        if listed:  # A given price that no answer needed is then no source of the figure.
            prices = [price for price in prices if price in map(self._prices.of, self._models)]
        rates = msgspec.to_builtins(prices[0] if len(prices) == 1 else {"currency": "USD", "prices": prices})
        return Cost(rates | {"estimated": total, "spent": rounded(math.fsum(spent), 8)})
