"""A confidence policy, and the record of where it was chosen."""

import os
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from rehear.errors import RehearError
from rehear.jsonio import FrozenRecord, differences, digest, preview, read_file
from rehear.models.model import Model
from rehear.recipes.identity import Identity
from rehear.recipes.judge import SettledJudge

SourceMode = Literal["live", "fixture"]
DEFAULT_TARGET_ACCURACY = 0.95
LOG_ALONE = "black-box:log:"
"""How the name starts of a model that is known only by its logged predictions."""


def check_target(target: float) -> None:
    if not 0 < target < 1:
        raise RehearError(f"--target-accuracy must lie between 0 and 1, as in 0.95, not {target!r}.")


class SelectedOn(FrozenRecord, frozen=True, kw_only=True):
    """The development run on which a policy was frozen."""

    run_id: str
    split: Literal["development"] = "development"
    source_mode: SourceMode
    dataset_fingerprint: str
    input_fingerprint: str
    recipe: str
    recipe_fingerprint: str
    model: str
    """The requested model."""
    model_settings: Model
    returned_models: list[str]
    certified_accuracy: float | None
    """The target for which this very threshold was certified, if it was."""
    identity: Identity | UnsetType = UNSET
    """It and the next are unset in a policy of format 1."""
    shared_inputs: dict[str, Any] | UnsetType = UNSET
    """The input fields that all cases shared. They are part of the prompt, and so of what was measured."""
    match: dict[str, str] | UnsetType = UNSET
    """The rule for each path that was not scored by exact equality."""
    judge: SettledJudge | UnsetType = UNSET

    def other_input(self, given: dict[str, Any]) -> str | None:
        """How an input departs from the shared ones, in words."""
        shared = self.shared_inputs or {}
        for path, *values in differences(shared, {name: given.get(name, UNSET) for name in shared}):
            was, now = ("absent" if value is UNSET else preview(value) for value in values)
            return f"its {path} is {now}, but was {was} in every case that the policy was measured on."
        return None


class Policy(FrozenRecord, frozen=True, omit_defaults=True, forbid_unknown_fields=True, dict=True):
    """How confident an answer must be to go through without review.

    `Policy(0.9)` will do for development. A held-out run needs a frozen one: `run.policy`, or a run's `policy.json`.
    """

    min_confidence: float | None = None
    """Without it, each case's own `minConfidence` applies, or else the recipe's default."""
    selected_on: SelectedOn | None = None
    checksum: str | None = None
    """Catches an edit by hand. It is no signature: anyone can compute it."""

    def __post_init__(self) -> None:
        threshold = self.min_confidence
        if threshold is not None and (isinstance(threshold, bool | str) or not 0 <= threshold <= 1):
            raise RehearError(f"The minimum confidence must be a number from 0 to 1, not {threshold!r}.")

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Policy":
        """Read a `policy.json`, or the one in a run's folder."""
        file = Path(path) / "policy.json" if Path(path).is_dir() else Path(path)
        policy: Policy = read_file(file, cls, "policy file")
        policy.verify(str(file))
        vars(policy)["folder"] = file.parent
        return policy

    @property
    def folder(self) -> Path | None:
        """Where it was read from, which is where its development run is looked for."""
        return vars(self).get("folder")

    def frozen_on(self, selected_on: SelectedOn) -> "Policy":
        unsealed = Policy(self.min_confidence, selected_on)
        return msgspec.structs.replace(unsealed, checksum=unsealed._checksum())

    def verify(self, name: str = "The policy") -> None:
        if (self.selected_on or self.checksum) and self.checksum != self._checksum():
            raise RehearError(
                f"{name} was edited after it was frozen. To choose another threshold, "
                "run `rehear replay RUN --min-confidence X --out DIR` and use DIR's policy."
            )

    def _checksum(self) -> str:
        threshold = None if self.min_confidence is None else float(self.min_confidence)
        return digest([threshold, self.selected_on])
