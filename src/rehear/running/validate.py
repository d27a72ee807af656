"""Checking a case file without calling anything."""

from rehear.cases.reading import CaseSource
from rehear.cases.selection import Selection
from rehear.credentials import Redactor, environment
from rehear.jsonio import Record
from rehear.recipes.loading import RecipeSource, load_subject


class Validation(Record):
    recipe: str
    development: int
    held_out: int


def validate(recipe: RecipeSource, cases: CaseSource) -> Validation:
    """Count the cases of each split, or raise `InvalidCases` with every problem that they have."""
    loaded = load_subject(recipe).recipe
    with Selection(cases, loaded, "development", Redactor(environment())) as selection:
        return Validation(loaded.name, selection.counts["development"], selection.counts["held-out"])
