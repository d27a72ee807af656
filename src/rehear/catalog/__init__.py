"""Recipes that work out of the box. They use nothing but rehear's public API."""

from typing import Any

from rehear import Recipe
from rehear.catalog.route import route

RECIPES: dict[str, Recipe[Any, Any]] = {recipe.name: recipe for recipe in (route,)}
