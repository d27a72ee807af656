"""From what a user typed to named recipes."""

from collections.abc import Iterable, Mapping

from rehear.errors import RehearError
from rehear.phrasing import did_you_mean
from rehear.recipes.loading import RecipeSource, load_subject
from rehear.running.series import NAME
from rehear.workflows.folder import Workflow

Strategies = Mapping[str, RecipeSource] | Iterable[RecipeSource]
"""Recipes by name. In a list, each goes by its own name unless it is written as `NAME=RECIPE`."""


def named(strategies: Strategies) -> dict[str, RecipeSource]:
    if isinstance(strategies, str):
        strategies = [strategies]
    pairs = strategies.items() if isinstance(strategies, Mapping) else map(_with_name, strategies)
    found: dict[str, RecipeSource] = {}
    for name, source in pairs:
        if not NAME.fullmatch(name):
            raise RehearError(f"{name!r} cannot name a strategy: use up to 64 letters, digits, - and _.")
        if name.casefold() in map(str.casefold, found):  # Their folders would be one on macOS and Windows.
            raise RehearError(f"Two strategies are called {name!r}. Give each its own name, as in NAME=RECIPE.")
        found[name] = source
    return found


def require_among(recipes: dict[str, RecipeSource], workflow: Workflow) -> None:
    for name in recipes:
        if name not in workflow.runs:
            raise RehearError(
                f"The comparison in {workflow.path} has no strategy {name!r}{did_you_mean(name, workflow.runs)}. "
                f"It has {', '.join(workflow.runs)}."
            )


def _with_name(source: RecipeSource) -> tuple[str, RecipeSource]:
    if isinstance(source, str):
        name, equals, recipe = source.partition("=")
        if equals and NAME.fullmatch(name):
            return name, recipe
    return load_subject(source).recipe.name, source
