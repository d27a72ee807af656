"""What `baseline`, `check` and `suite` share in evaluating a dataset."""

from pathlib import Path
from typing import Any

from rehear.errors import Stopped
from rehear.reports.run import Run
from rehear.running.evaluate import evaluate


def evaluate_dataset(name: str, arguments: dict[str, Any], *, kept: bool = True) -> Run:
    """A stop names the dataset, and its archive only if that is `kept`."""
    try:
        return evaluate(**arguments)
    except Stopped as error:
        raise Stopped(f"{name}: {error}", error.archive if kept else None) from None


def shared_budget(dollars: float | None, ledger: Path) -> dict[str, Any]:
    """The arguments by which several runs keep to one budget, if there is one."""
    return {} if dollars is None else {"budget": dollars, "budget_ledger": ledger}
