"""The commands about recipes themselves: what there is, and one decision."""

import codecs
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import rehear
from rehear.cli.datasets import in_repository, standing_of_recipe
from rehear.cli.flags import CallFlags, JsonFlag, RecipeArgument
from rehear.cli.output import command, running_user_code, say, say_json
from rehear.errors import RehearError
from rehear.errors import describe as describe_error


def run(
    recipe: RecipeArgument,
    /,
    *,
    given: Annotated[
        str,
        Parameter(
            name="--input",
            allow_leading_hyphen=True,
            help="A JSON object, a file that holds one, or - for standard input.",
        ),
    ] = "-",
    call: CallFlags | None = None,
    as_json: Annotated[JsonFlag, Parameter(show=False)] = False,
) -> int:
    """Make one decision, as in production, and print it as JSON."""
    fields = _read_input(given)
    with running_user_code():
        try:
            result = rehear.decide(recipe, fields, **(call or CallFlags()).arguments())
        except RehearError:
            raise
        except Exception as error:
            raise rehear.ModelError(f"The recipe failed: {describe_error(error)}") from None
    say_json(result)
    return 0


def _read_input(given: str) -> Any:
    from msgspec import DecodeError

    from rehear.jsonio import loads, read_file

    if given != "-" and not given.lstrip().startswith("{"):
        return read_file(Path(given), Any, "input file")
    if given == "-" and sys.stdin.isatty():
        raise RehearError("Give the input with --input, or on standard input.")
    try:
        return loads(
            sys.stdin.buffer.read().removeprefix(codecs.BOM_UTF8) if given == "-" else given.encode("utf-8", "replace")
        )
    except DecodeError as error:
        raise RehearError(f"The input is not JSON: {error}.") from None


def list_recipes(*, as_json: JsonFlag = False) -> None:
    """List the catalog's recipes, with their evidence."""
    from rehear.catalog import COLLECTIONS, FEATURED, RECIPES
    from rehear.recipes.loading import load_subject
    from rehear.reports.text.layout import table

    with in_repository() as repository:
        evidence = {name: standing_of_recipe(repository, load_subject(name)) for name in RECIPES}
    if as_json:
        recipes = [
            {
                "name": name,
                "collection": collection,
                "purpose": RECIPES[name].purpose,
                "featured": name in FEATURED,
                "evidence": evidence[name],
            }
            for collection, names in COLLECTIONS.items()
            for name in names
        ]
        say_json({"recipes": recipes})
        return
    width = max(map(len, RECIPES))
    say(
        *(
            f"{collection}\n"
            + table("<<<", [(name.ljust(width), evidence[name].status, RECIPES[name].purpose) for name in names])
            for collection, names in COLLECTIONS.items()
        ),
        f"For a recipe's input, result, example and evidence: {command('describe', 'NAME')}",
    )


def describe(recipe: RecipeArgument, /, *, as_json: JsonFlag = False) -> None:
    """Show a recipe's input, its result, the paths that a case may label, its evidence and an example."""
    from rehear.catalog import FEATURED, dataset_folder
    from rehear.jsonio import dumps
    from rehear.recipes.loading import load_subject
    from rehear.recipes.outline import labelled_paths

    with running_user_code():
        subject = load_subject(recipe)
    found = subject.recipe
    with in_repository() as repository:
        evidence = standing_of_recipe(repository, subject)
    cases = str(dataset_folder(recipe) / "cases.jsonl") if recipe in FEATURED else None
    if as_json:
        say_json(
            {
                "name": found.name,
                "purpose": found.purpose,
                "minConfidence": found.min_confidence,
                "fingerprint": found.fingerprint,
                "input": found.input_schema,
                "result": found.result_schema,
                "labelledPaths": labelled_paths(found),
                "example": found.example,
                "cases": cases,
                "evidence": evidence,
            }
        )
        return
    blocks = [*_outline(found), "\n  ".join(["Evidence", *evidence.sentences()])]
    if found.example is not None:
        blocks.append(f"Example\n  {command('run', recipe, '--input', dumps(found.example).decode())}")
    if cases:
        blocks.append(f"Bundled cases\n  {command('evaluate', recipe, '--cases', cases, '--out', f'runs/{recipe}')}")
    say(*blocks)


def _outline(recipe: "rehear.Recipe[Any, Any]") -> list[str]:
    from rehear.recipes.outline import labelled_paths, outline, role
    from rehear.reports.text.layout import table

    anything = [("any JSON object", "", "")]
    inputs = [(field.path, "optional" * field.optional, field.type) for field in outline(recipe.input_schema)]
    roles = {"label": "", "metadata": "metadata", "gated": "by threshold"}
    results = [(field.path, roles[role(recipe, field)], field.type) for field in outline(recipe.result_schema)]
    threshold = (
        "It has no threshold." if recipe.min_confidence is None else f"Default threshold: {recipe.min_confidence}"
    )
    return [
        f"{recipe.name}{recipe.purpose and ': '}{recipe.purpose}\n{threshold}",
        "Input\n" + table("<<<", inputs or anything),
        "Result\n" + table("<<<", results or anything),
        "Paths that a case can label\n" + table("<", [(path,) for path in labelled_paths(recipe) or ["any"]]),
    ]
