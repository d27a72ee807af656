"""Several runs that are made in turn: checked before the first starts, and kept to one budget."""

from pathlib import Path
from typing import Any

from rehear.archive.folder import MANIFEST, Folder
from rehear.archive.records import RunInfo
from rehear.archive.writer import BUDGET_LEDGER
from rehear.reports.run import as_runs
from rehear.running.engine import run_blocking
from rehear.running.plan import Plan
from rehear.running.settings import PathLike, Settings


def preflight(arguments: dict[str, Any]) -> RunInfo:
    """What `evaluate` would record, or the error that it would raise: about cases, policy, limits, prices or keys."""
    with Plan(Settings(**arguments)) as plan:
        for run in as_runs(plan.settings.reuse):
            Folder(run).manifest()
        model = plan.open(plan.wire).ready()
        run_blocking(model.close())
        return plan.describe(model.endpoint)


def archives_in(parent: PathLike) -> list[Path]:
    """The runs under `parent`, finished or not."""
    return [manifest.parent for manifest in sorted(Path(parent).glob(f"*/{MANIFEST}"))]


def sharing_budget(options: dict[str, Any], parent: Path) -> dict[str, Any]:
    """The options of `evaluate`, with one ledger for all the runs under `parent`.

    On resuming, the earlier prices and budget also bind the runs that had not yet started.
    """
    kept: dict[str, Any] = {}
    for folder in map(Folder, archives_in(parent)):
        if prices := folder.info().prices:
            kept["prices"] = prices
        if budget := folder.manifest().budget:
            kept |= {"budget": budget.dollars, "budget_ledger": budget.ledger}
    shared = options | {name: value for name, value in kept.items() if options.get(name) is None}
    if shared.get("budget") is not None and shared.get("budget_ledger") is None:
        shared["budget_ledger"] = parent / BUDGET_LEDGER
    return shared
