"""The catalog site: every recipe by purpose, with its input, its result, its evidence and how to run it."""

import json
import shlex
from collections.abc import Iterator, Sequence
from pprint import pformat
from textwrap import indent
from typing import Any, NamedTuple
from urllib.parse import quote

from rehear.evidence.datasets import Dataset, Project
from rehear.evidence.recipe_evidence import RecipeEvidence
from rehear.recipes.loading import in_catalog, installed_recipes
from rehear.recipes.outline import outline, role
from rehear.recipes.recipe import Recipe
from rehear.reports.html.page import OPENING, render

_HOSTED_MODEL = "jev-1.13.0"
_ROLES = {"label": "a case can label it", "metadata": "", "gated": "depends on the threshold"}


class Listed(NamedTuple):
    name: str
    collection: str
    recipe: Recipe[Any, Any]
    dataset: Dataset | None = None
    evidence: RecipeEvidence | None = None
    facts: Sequence[tuple[str, str]] = ()
    """About the dataset's cases."""

    @property
    def address(self) -> str:
        return quote(f"{self.name}.html")

    @property
    def status(self) -> str:
        return self.evidence.status if self.evidence else "not measured here"


def site_pages(project: Project, own: Sequence[Listed], mark: str) -> Iterator[tuple[str, str]]:
    """Each page's file name and HTML. The installed catalogs' recipes follow the project's own."""
    taken = {entry.name for entry in own}
    bundled = {dataset.name: dataset.card.collection for dataset in project.select(featured=True)}
    entries = [*own] + [
        Listed(name, bundled.get(name) or "others", recipe)
        for name, recipe in installed_recipes().items()
        if name not in taken
    ]
    collections: dict[str, list[Listed]] = {}
    for entry in entries:
        collections.setdefault(entry.collection, []).append(entry)

    def page(template: str, **values: Any) -> str:
        html = render(template, styles=["site.css"], scripts=["view.js", "site.js"], **values)
        return html.replace(OPENING, OPENING + mark, 1) + "\n"

    fields = {entry.name: outline(entry.recipe.input_schema) for entry in entries}
    yield "index.html", page("site/index.html", entries=entries, collections=collections, inputs=fields)
    for entry in entries:
        recipe = entry.recipe
        results = [
            (field, _ROLES[role(recipe, field)] if field.is_leaf else "") for field in outline(recipe.result_schema)
        ]
        values = {"entry": entry, "inputs": fields[entry.name], "results": results, "usage": _usage(entry)}
        yield f"{entry.name}.html", page("site/recipe.html", **values)


def _usage(entry: Listed) -> dict[str, Any]:
    recipe, dataset = entry.recipe, entry.dataset
    source = dataset.card.recipe if dataset else entry.name
    if in_catalog(recipe):
        model = None if recipe.topical else _HOSTED_MODEL
    else:
        model = dataset.options.model if dataset and not dataset.subject.black_box else None
    if recipe.example is None:  # A case would do, but its text is not for a site.
        given, imports, value = "input.json", "import json\n\n", 'json.load(open("input.json", encoding="utf-8"))'
    else:
        given, imports = json.dumps(recipe.example, indent=2, ensure_ascii=False), ""
        value = pformat(recipe.example, width=90, sort_dicts=False)
    arguments = "".join(f"{each},\n" for each in [repr(source), value, *([f"model={model!r}"] if model else [])])
    return {
        "command": shlex.join(["rehear", "run", source, *(["--model", model] if model else []), "--input", given]),
        "code": f"{imports}import rehear\n\nresult = rehear.decide(\n{indent(arguments, '    ')})\nprint(result)",
        "needs_key": model == _HOSTED_MODEL,
    }
