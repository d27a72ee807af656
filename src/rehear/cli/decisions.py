"""The commands about recipes themselves: what there is, and one decision."""

import codecs
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import rehear
from rehear.cli.flags import CallFlags, JsonFlag, RecipeArgument
from rehear.cli.output import running_user_code, say, say_json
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
    """List the catalog's recipes."""
    from rehear.catalog import RECIPES
    from rehear.reports.text.layout import table

    rows = [(name, _purpose(recipe)) for name, recipe in RECIPES.items()]
    say_json({"recipes": [{"name": name, "purpose": purpose} for name, purpose in rows]}) if as_json else say(
        table("<<", rows)
    )


def describe(recipe: RecipeArgument, /, *, as_json: JsonFlag = False) -> None:
    """Show a recipe's input, its result and the paths that a case may label."""
    from rehear.recipes.loading import load_subject
    from rehear.reports.text.layout import table
    from rehear.scoring.shape import Shape

    with running_user_code():
        found = load_subject(recipe).recipe
    if as_json:
        say_json(
            {
                "name": found.name,
                "purpose": _purpose(found),
                "minConfidence": found.min_confidence,
                "fingerprint": found.fingerprint,
                "input": found.input_schema,
                "result": found.result_schema,
            }
        )
        return

    def fields(schema: dict[str, Any]) -> list[tuple[str, str]]:
        shape = Shape([schema], {})
        return [(name, (field.describe() if (field := shape.field(name)) else "") or "any") for name in shape.declared]

    def role(name: str) -> str:
        problems = " ".join(found.scorer.problems({name: None}))
        return "metadata" if "is metadata" in problems else "gated" if "threshold" in problems else "can be labelled"

    say(
        f"{found.name}: {_purpose(found)}\nDefault threshold: {found.min_confidence}",
        "Input\n" + table("<<", fields(found.input_schema) or [("any JSON object", "")]),
        "Result\n"
        + table(
            "<<<",
            [(name, kind, role(name)) for name, kind in fields(found.result_schema)] or [("any JSON object", "", "")],
        ),
    )


def _purpose(recipe: "rehear.Recipe[Any, Any]") -> str:
    return (recipe.__doc__ or "").strip().partition("\n")[0]
