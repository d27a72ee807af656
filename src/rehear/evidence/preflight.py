"""Finding out that an evaluation can start, without starting it."""

from datetime import date
from pathlib import Path
from typing import Any

from rehear.archive.records import RunInfo
from rehear.models.prices import Price, read_prices
from rehear.running.engine import run_blocking
from rehear.running.plan import Plan
from rehear.running.settings import Settings


def preflight(arguments: dict[str, Any]) -> RunInfo:
    """What `evaluate` would record, or the error that it would raise: about cases, policy, limits, prices or keys."""
    with Plan(Settings(**arguments)) as plan:
        for folder in plan.reused_folders():
            folder.manifest()
        connections = plan.connect()
        run_blocking(connections.close())
        return plan.describe(connections.own.transport.endpoint)


def budgeted(arguments: dict[str, Any], model: str, dollars: float | None, ledger: Path) -> dict[str, Any]:
    """The arguments of a run that shares a budget with others."""
    if dollars is None:
        return arguments
    prices = read_prices(arguments["prices"]) if "prices" in arguments else []
    if model.partition(":")[0] in ("", "local"):  # It is free, but its recipe may fall back on a model that is not.
        prices.append(
            Price(
                model=model.removeprefix("local:") or "local",
                input_per_million=0,
                output_per_million=0,
                currency="USD",
                date=date.today().isoformat(),
                source="It runs on this machine.",
            )
        )
    return arguments | {"prices": prices, "budget": dollars, "budget_ledger": ledger}
