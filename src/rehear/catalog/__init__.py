"""Recipes that work out of the box. They use nothing but rehear's public API.

Each lives in the module of its name, which is imported only when the recipe is looked up.
"""

from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from rehear import Recipe

_FEATURED = {
    "agent-operations": (
        "model-route",
        "context-prune",
        "completion-gate",
        "progress-stall",
        "retry-worthwhile",
        "tool-call-gate",
        "action-effects",
    ),
    "customer-conversations": (
        "route",
        "route-many",
        "handoff",
        "response-needed",
        "followup-link",
        "promise-check",
        "buying-intent",
        "contact-opt-out",
        "followup-timing",
        "callback-responsibility",
    ),
    "document-decisions": ("field-select", "extraction-fidelity", "entity-match"),
}

COLLECTIONS = _FEATURED | {"others": ("clarify", "text-block-role", "paragraph-boundary", "game-action")}
"""The names of the recipes in each collection."""
FEATURED = tuple(name for names in _FEATURED.values() for name in names)
"""The recipes that come with a labelled dataset."""

_COLLECTION_OF = {name: collection for collection, names in COLLECTIONS.items() for name in names}


class _Recipes(Mapping[str, Recipe[Any, Any]]):
    def __getitem__(self, name: str) -> Recipe[Any, Any]:
        if name not in self:
            raise KeyError(name)
        identifier = name.replace("-", "_")
        recipe: Recipe[Any, Any] = getattr(import_module(f"{__name__}.{identifier}"), identifier)
        return recipe

    def __contains__(self, name: object) -> bool:
        return name in _COLLECTION_OF

    def __iter__(self) -> Iterator[str]:
        return iter(_COLLECTION_OF)

    def __len__(self) -> int:
        return len(_COLLECTION_OF)


RECIPES: Mapping[str, Recipe[Any, Any]] = _Recipes()


class CatalogEntry(NamedTuple):
    """A recipe as the catalog presents it."""

    name: str
    collection: str
    purpose: str
    """One line."""
    example: dict[str, Any]
    """A valid input."""
    dataset: Path | None
    """The folder of its `cases.jsonl` and `dataset.json`, if it is featured."""
    recipe: Recipe[Any, Any]


def entry(name: str) -> CatalogEntry:
    recipe = RECIPES[name]
    dataset = dataset_folder(name) if name in FEATURED else None
    return CatalogEntry(name, _COLLECTION_OF[name], recipe.purpose, recipe.example or {}, dataset, recipe)


def dataset_folder(name: str) -> Path:
    """Where a featured recipe's `cases.jsonl` and `dataset.json` are."""
    if name not in FEATURED:
        raise KeyError(name)
    return Path(__file__).with_name("datasets") / name
