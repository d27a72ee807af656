"""What recipes there are, and what is known of each."""

from pathlib import Path
from typing import Any

from rehear import catalog
from rehear.evidence.datasets import CASES, Project
from rehear.evidence.recipe_evidence import RecipeEvidence, recipe_evidence, unmeasured
from rehear.jsonio import Record
from rehear.recipes.loading import RecipeSource, Subject, installed_recipes, load_subject
from rehear.recipes.outline import labelled_paths


class ListedRecipe(Record):
    name: str
    collection: str
    purpose: str
    featured: bool
    evidence: RecipeEvidence


class RecipeList(Record):
    recipes: list[ListedRecipe]


class RecipeDescription(Record):
    name: str
    purpose: str
    min_confidence: float | None
    fingerprint: str
    input: dict[str, Any]
    """A JSON Schema, as is `result`."""
    result: dict[str, Any]
    labelled_paths: list[str]
    example: dict[str, Any] | None
    cases: str | None
    """The case file that comes with it."""
    evidence: RecipeEvidence


def list_recipes() -> RecipeList:
    """The recipes of every installed catalog, with their evidence."""
    project, listed = Project(), []
    for entry in map(catalog.entry, catalog.RECIPES):
        evidence = _evidence(project, load_subject(entry.name))
        listed.append(ListedRecipe(entry.name, entry.collection, entry.purpose, bool(entry.dataset), evidence))
    for name in sorted(installed_recipes().keys() - catalog.RECIPES.keys()):
        subject = load_subject(name)
        listed.append(ListedRecipe(name, "other-packages", subject.recipe.purpose, False, _evidence(project, subject)))
    return RecipeList(listed)


def describe(recipe: RecipeSource) -> RecipeDescription:
    """A recipe's input and result, the paths that a case may label, its evidence and an example."""
    return describe_loaded(load_subject(recipe))


def describe_loaded(subject: Subject) -> RecipeDescription:
    recipe, bundled = subject.recipe, _bundled(subject)
    return RecipeDescription(
        name=recipe.name,
        purpose=recipe.purpose,
        min_confidence=recipe.min_confidence,
        fingerprint=recipe.fingerprint,
        input=recipe.input_schema,
        result=recipe.result_schema,
        labelled_paths=labelled_paths(recipe),
        example=recipe.example,
        cases=str(bundled / CASES) if bundled else None,
        evidence=_evidence(Project(), subject),
    )


def featured_datasets() -> list[Path]:
    """For `--featured`, which finds them through an entry point."""
    return [catalog.dataset_folder(name) for name in catalog.FEATURED]


def _bundled(subject: Subject) -> Path | None:
    name = subject.recipe.name
    return catalog.entry(name).dataset if catalog.RECIPES.get(name) is subject.recipe else None


def _evidence(project: Project, subject: Subject) -> RecipeEvidence:
    """The project's own evidence about a recipe, or else what ships with the catalog."""
    if own := project.dataset_of(subject):
        return recipe_evidence(own, project.store)
    if folder := _bundled(subject):
        released = Path(catalog.__file__).with_name("results") / f"{folder.name}.json"
        return recipe_evidence(project.dataset(folder), project.store, released)
    return unmeasured()
