"""Which settings a resumed run must keep, and which it may change."""

from pathlib import Path

import msgspec

from rehear.archive.records import RunInfo
from rehear.errors import RehearError
from rehear.running.setup import model_difference

_FIXED = {
    "recipe_fingerprint": "the recipe has changed",
    "split": "the split is another",
    "dataset_fingerprint": "the cases have changed",
    "endpoint": "the model's endpoint is another",
    "policy": "the policy is another",
    "repeats": "--repeats is another",
    "mode": "the mode is another",
}


def continued(earlier: RunInfo, asked: RunInfo, path: Path) -> RunInfo:
    """The earlier run, under the new prices and target. Anything that affects answers must be as it was."""
    if changes := changes_between(earlier, asked):
        raise RehearError(
            f"Cannot resume {path}: {'; '.join(changes)}. "
            f"Start a new run with --reuse {path}, which pays only for requests that are new."
        )
    return msgspec.structs.replace(
        earlier, prices=asked.prices or earlier.prices, target_accuracy=asked.target_accuracy
    )


def changes_between(earlier: RunInfo, asked: RunInfo) -> list[str]:
    changes = [change for name, change in _FIXED.items() if getattr(earlier, name) != getattr(asked, name)]
    if difference := model_difference(earlier.model_settings, asked.model_settings):
        changes.append(f"the model is another ({difference})")
    return changes
