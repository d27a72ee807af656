"""A confidence policy, and the record of where it was chosen."""

import math
import os
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from rehear.errors import RehearError
from rehear.jsonio import FrozenRecord, differences, digest, dumps, preview, read_file
from rehear.models.model import Model
from rehear.recipes.identity import Identity
from rehear.recipes.judge import SettledJudge
from rehear.scoring.answer_key import value_at
from rehear.scoring.spellings import TRUTHS, spelt
from rehear.texts import folded_text

SourceMode = Literal["live", "fixture"]
DEFAULT_TARGET_ACCURACY = 0.95
OTHERS = "*"
"""In place of a label or a gate: all that are not named."""
LOG_ALONE = "black-box:log:"
"""How the name starts of a model that is known only by its logged predictions."""


Shares = float | Mapping[str, float]
"""One number, or one for each named label or gate, with `"*"` for the rest."""


def by_name(given: Shares | None) -> dict[str, float]:
    return {} if given is None else dict(given) if isinstance(given, Mapping) else {OTHERS: given}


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
    certified_labels: dict[str, float] | UnsetType = UNSET
    """The stricter targets that were certified together with it."""
    certified_review_rate: float | UnsetType = UNSET
    paths: list[str] | UnsetType = UNSET
    """Those of the result that the cases labelled, with * for a position in a list."""

    def other_input(self, given: dict[str, Any]) -> str | None:
        """How an input departs from the shared ones, in words."""
        shared = self.shared_inputs or {}
        for path, *values in differences(shared, {name: given.get(name, UNSET) for name in shared}):
            was, now = ("absent" if value is UNSET else preview(value) for value in values)
            return f"its {path} is {now}, but was {was} in every case that the policy was measured on."
        return None


class Promise(NamedTuple):
    """That this share of the decisions which go through are right: of all, or of those that give one label."""

    target: float
    label: str | None = None
    path: str = ""

    def covers(self, labels: Mapping[str, Any]) -> bool:
        """`labels` are a decision's values by path."""
        return self.label is None or label_key(labels.get(self.path)) == label_key(self.label)


def label_name(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value).decode()


def label_key(value: Any) -> str:
    """An answer that spells a label in another way, as 1.0 or true for 1, must not get past its threshold."""
    text = folded_text(label_name(value)).strip()
    number = TRUTHS[text] if text in TRUTHS else spelt(text)
    return f"{Decimal(str(number + 0)).normalize():f}" if isinstance(number, int | float) else text


class Policy(FrozenRecord, frozen=True, omit_defaults=True, forbid_unknown_fields=True, dict=True):
    """How confident an answer must be to go through without review.

    `Policy(0.9)` will do for development. A held-out run needs a frozen one: `run.policy`, or a run's `policy.json`.
    """

    min_confidence: float | None = None
    """Without it, each case's own `minConfidence` applies, or else the recipe's default."""
    selected_on: SelectedOn | None = None
    checksum: str | None = None
    """Catches an edit by hand. It is no signature: anyone can compute it."""
    gates: dict[str, float] = {}
    """The threshold of each named gate. Any other gate has `min_confidence`."""
    labels: dict[str, float | None] = {}
    """What every confidence that passed a gate must also reach, by the answer's label. None always means review."""
    label_path: str = ""
    """Where a result holds that label."""

    def __post_init__(self) -> None:
        for threshold in (self.min_confidence, *self.gates.values(), *self.labels.values()):
            if threshold is not None and (isinstance(threshold, bool | str) or not 0 <= threshold <= 1):
                raise RehearError(f"The minimum confidence must be a number from 0 to 1, not {threshold!r}.")
        if self.labels and not self.label_path:
            raise RehearError("A policy with thresholds for labels needs a label_path, where a result holds its label.")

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

    @property
    def unfrozen(self) -> "Policy":
        """Its thresholds alone."""
        return msgspec.structs.replace(self, selected_on=None, checksum=None)

    @property
    def only_threshold(self) -> float | None:
        """None unless one threshold is all there is to it."""
        return None if self.gates or self.labels else self.min_confidence

    @property
    def finer_thresholds(self) -> list[Any]:
        """Those of gates and labels, for a digest. Empty if it has one threshold, so that its digests never change."""
        tables = [
            {name: None if value is None else float(value) for name, value in table.items()}
            for table in (self.gates, self.labels)
        ]
        return [*tables, self.label_path] if any(tables) else []

    @property
    def promises(self) -> list[Promise]:
        """What was certified. With 95% confidence they all hold."""
        if not self.selected_on or self.selected_on.certified_accuracy is None:
            return []
        stricter = self.selected_on.certified_labels or {}
        overall = Promise(self.selected_on.certified_accuracy)
        return [overall, *(Promise(target, label, self.label_path) for label, target in stricter.items())]

    def threshold_of_label(self, result: Any) -> float:
        """Infinite for a label that always goes to review, and for a result that has none to tell by."""
        if (answer := value_at(result, self.label_path, UNSET)) is UNSET:
            return math.inf
        given = label_key(answer)
        name = next((label for label in self.labels if label_key(label) == given), OTHERS)
        return math.inf if (threshold := self.labels.get(name, 0.0)) is None else threshold

    def with_thresholds(self, given: Shares) -> "Policy":
        """An unfrozen one. A threshold for all takes the place of every other; those of named gates only their own."""
        gates = by_name(given)
        shared = gates.pop(OTHERS, None)
        moved = msgspec.structs.replace(self.unfrozen, gates=self.gates | gates)
        return moved if shared is None else Policy(shared, gates=gates)

    def frozen_on(self, selected_on: SelectedOn) -> "Policy":
        unsealed = msgspec.structs.replace(self, selected_on=selected_on)
        return msgspec.structs.replace(unsealed, checksum=unsealed._checksum())

    def verify(self, name: str = "The policy") -> None:
        if (self.selected_on or self.checksum) and self.checksum != self._checksum():
            raise RehearError(
                f"{name} was edited after it was frozen. To choose another threshold, "
                "run `rehear replay RUN --min-confidence X --out DIR` and use DIR's policy."
            )

    def _checksum(self) -> str:
        threshold = None if self.min_confidence is None else float(self.min_confidence)
        return digest([threshold, self.selected_on, *self.finer_thresholds])
