"""A labelled case."""

from typing import Any, Literal

import msgspec

from rehear.jsonio import FrozenRecord, dumps

Split = Literal["development", "held-out"]
"""The splits that can be evaluated."""
CaseSplit = Literal["train", "development", "held-out"]
Method = Literal["author-synthetic", "human-reviewed", "public-dataset", "unspecified"]

THRESHOLD_KEY = "minConfidence"
"""A case's own threshold. It belongs to the engine, so no recipe receives it."""


class Provenance(FrozenRecord, frozen=True, forbid_unknown_fields=True):
    """Who or what labelled a case."""

    method: Method
    source: str


NO_RATIONALE = "The file gives no rationale."
UNSPECIFIED = Provenance("unspecified", "Not recorded by the dataset author.")


class Case(FrozenRecord, frozen=True, forbid_unknown_fields=True, kw_only=True):
    id: str
    family: str | None = None
    """Shared by related cases, such as rewordings. They stay in one split and count as one unit of evidence."""
    split: CaseSplit = "development"
    input: dict[str, Any]
    expected: dict[str, Any]
    """Result paths, such as `suggestedRoute` or `items.0.verdict`, and the value that each should hold."""
    rationale: str = NO_RATIONALE
    """Only a JSON file in this very format must give one."""
    provenance: Provenance = UNSPECIFIED
    contested: bool = False
    """Labellers could disagree."""
    adversarial: bool = False
    """It is worded to mislead."""
    metadata: dict[str, Any] = {}
    """Anything of your own. Reports are sliced by each key."""


def without_threshold(given: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in given.items() if key != THRESHOLD_KEY} if THRESHOLD_KEY in given else given


def recipe_input(given: dict[str, Any]) -> bytes:
    """What a recipe receives, kept as JSON so that each run gets a copy which no other run has touched."""
    return dumps(without_threshold(given))


def typed_input(given: dict[str, Any], kind: Any) -> Any:
    """For a type that msgspec reads alike from JSON and from its values, and code that changes none of them."""
    return msgspec.convert(without_threshold(given), kind)
