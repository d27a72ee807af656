"""A dry run: the calls and the cost that an evaluation would take, with nothing sent and nothing written."""

from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from rehear.archive.folder import Folder
from rehear.cases.selection import Selected
from rehear.errors import Stopped
from rehear.jsonio import Record
from rehear.models.connection import Connection, StopSignal
from rehear.models.exchange import Exchange, Usage
from rehear.models.price_table import Pricing, Terms
from rehear.models.prices import Price, Prices
from rehear.models.wire import Wire
from rehear.running.budget import price_asked
from rehear.running.engine import run_blocking, work_through
from rehear.running.plan import Plan
from rehear.running.recording import Callee, Recording
from rehear.running.settings import Settings, taking
from rehear.running.sources import Connections, Live, Reuse

_BYTES_PER_TOKEN = 4


class Estimate(Record, kw_only=True):
    cases: int = 0
    requests: int = 0
    """New calls. One that depends on an answer not yet known, such as a fallback, cannot be foreseen."""
    reused_requests: int = 0
    input_tokens: int = 0
    """Roughly: a quarter of the requests' bytes."""
    input_cost: float | None = 0.0
    """Dollars for `input_tokens`, or None without a price for every call."""
    worst_case_cost: float | None = 0.0
    """What a budget would reserve for one attempt at each call."""
    prices: list[Price] = []
    """Those that the costs are worked out from."""
    cost_unknown: str | None = None
    """Why a call has no price."""
    stops_at: float | None = None
    """The limit of requests, if the run would reach it."""


@dataclass(kw_only=True)
class _Counting(Live):
    """Counts each call that would be sent, and ends its case there."""

    pricing: Pricing
    total: Estimate = field(default_factory=Estimate)

    async def call(self, connection: Connection, callee: Callee, request: bytes, exchange: Exchange) -> None:
        exchange.abandon("This is a dry run.")
        total, tokens = self.total, len(request) // _BYTES_PER_TOKEN
        total.requests += 1
        if (limit := self.limit_reached(connection)) is not None:
            total.stops_at = limit
        total.input_tokens += tokens
        price = self._price(callee, request)
        worst = callee.worst_case(request) if isinstance(callee, Wire) else None
        total.input_cost = _add(
            total.input_cost, price.cost(Usage(input_tokens=tokens, output_tokens=0)) if price else None
        )
        total.worst_case_cost = _add(total.worst_case_cost, price.ceiling(worst) if price and worst else None)

    def _price(self, callee: Callee, request: bytes) -> Price | None:
        if not isinstance(callee, Wire) or callee.model.vendor == "black-box":
            self.total.cost_unknown = "rehear cannot see what your own code spends"
            return None
        _, price = price_asked(self.pricing, callee, Terms.of(request))
        if isinstance(price, str):
            self.total.cost_unknown = f"{price}, so it needs --prices"
            return None
        if price not in self.total.prices:
            self.total.prices.append(price)
        return price


def _add(total: float | None, cost: float | None) -> float | None:
    return None if total is None or cost is None else round(total + cost, 12)


@taking(Settings)
def estimate(settings: Settings) -> Estimate:
    """What `evaluate` would send and spend, given the same arguments."""
    with Plan(settings) as plan, ExitStack() as resources:
        plan.do_without_keys()
        resumed = Folder(settings.out) if settings.resume and settings.out and Path(settings.out).exists() else None
        reuse = resources.enter_context(closing(Reuse(plan.reusable(ask_again=False, also=resumed))))
        pricing = plan.pricing(Prices(plan.prices, {}))
        connections = Connections(plan, plan.open(plan.wire))
        source = _Counting(
            connections, max_requests=settings.max_requests, reuse=reuse, sent=settings.sent, pricing=pricing
        )

        async def count(job: tuple[Selected, int]) -> None:
            (case, input_hash), repeat = job
            recording = Recording((case.id, repeat), plan.redactor)
            with suppress(Stopped):
                await plan.runner.judge(case, input_hash, recording, source)
            source.total.reused_requests += sum(exchange.usage.origin is not None for exchange in recording.exchanges)

        async def count_all() -> None:
            await work_through(plan.jobs(), count, 1, StopSignal())
            await source.connections.close()

        run_blocking(count_all(), plan.runner)
        source.total.cases = len(plan.selection)
    return source.total
