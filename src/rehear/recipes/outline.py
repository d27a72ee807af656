"""A recipe's input and result as a person reads them: one row for each path."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from rehear.recipes.recipe import Recipe
from rehear.scoring.answer_key import AnswerKey, Role
from rehear.scoring.shape import Schema

_NAMES = {"string": "text", "array": "list"}
_BOUNDS = (
    ("minimum", "maximum", ""),
    ("minItems", "maxItems", " items"),
    ("minProperties", "maxProperties", " entries"),
)


class Field(NamedTuple):
    path: str
    """N stands for a position in a list."""
    type: str
    """With its bounds and its default."""
    optional: bool
    note: str
    is_leaf: bool


def outline(schema: Schema) -> list[Field]:
    return list(_fields(schema, "", schema.get("$defs", {}), ()))


def role(recipe: Recipe[Any, Any], field: Field) -> Role:
    path = ".".join("0" if step == "N" else step for step in field.path.split("."))
    found = recipe.scorer.role(path) if isinstance(recipe.scorer, AnswerKey) else "label"
    return "gated" if found == "label" and "depends on the threshold" in field.note.lower() else found


def labelled_paths(recipe: Recipe[Any, Any]) -> list[str]:
    return [field.path for field in outline(recipe.result_schema) if field.is_leaf and role(recipe, field) == "label"]


def _fields(schema: Any, prefix: str, definitions: Schema, above: tuple[Schema, ...]) -> Iterator[Field]:
    for branch in _branches(schema, definitions):
        if branch in above:  # A recursive type.
            continue
        inside = (*above, branch)
        if "items" in branch:
            yield from _fields(branch["items"], f"{prefix}N.", definitions, inside)
        for name, part in branch.get("properties", {}).items():
            children = list(_fields(part, f"{prefix}{name}.", definitions | part.get("$defs", {}), inside))
            default = "" if part.get("default") is None else f", default {part['default']!r}"
            optional = name not in branch.get("required", ())
            kind = _type(part, definitions) + default
            yield Field(prefix + name, kind, optional, part.get("description", ""), not children)
            yield from children


def _branches(schema: Any, definitions: Schema) -> Iterator[Schema]:
    if not isinstance(schema, dict):
        return
    definitions = definitions | schema.get("$defs", {})
    if "$ref" in schema:
        yield from _branches(definitions.get(schema["$ref"].rpartition("/")[2], {}), definitions)
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        for option in options:
            yield from _branches(option, definitions)
    else:
        yield schema


def _type(schema: Schema, definitions: Schema) -> str:
    names: list[str] = []
    for branch in _branches(schema, definitions):
        if literals := [branch["const"]] if "const" in branch else branch.get("enum"):
            names += map(repr, literals)
        else:
            kind = str(branch.get("type", "any JSON"))
            names.append(_NAMES.get(kind, kind) + _bounds(branch))
    return " | ".join(dict.fromkeys(names))


def _bounds(branch: Schema) -> str:
    for low, high, unit in _BOUNDS:
        if low in branch and high in branch:
            return f" ({branch[low]} to {branch[high]}{unit})"
        if low in branch or high in branch:
            return f" (at least {branch[low]}{unit})" if low in branch else f" (at most {branch[high]}{unit})"
    return ""
