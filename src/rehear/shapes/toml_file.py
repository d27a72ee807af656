"""A recipe that is declared in a TOML file: `shape`, and then that shape's fields."""

import os
from pathlib import Path
from typing import Any

import msgspec

import rehear
from rehear.errors import RehearError
from rehear.phrasing import did_you_mean
from rehear.shapes.declaration import Shape, declare
from rehear.shapes.labelled import ChoiceWithLabels, Labels
from rehear.shapes.per_item import Batching, Checks
from rehear.shapes.picking import Assignments, Selection
from rehear.shapes.records import NAME
from rehear.shapes.single import Choice, Comparison, Gate, Score
from rehear.tomlio import read_table

_NAMING = {"name", "field", "prefix"}
"""The settings whose value is a name."""

_SHAPES: dict[str, type[Shape]] = {
    "choice": Choice,
    "gate": Gate,
    "score": Score,
    "selection": Selection,
    "labels": Labels,
    "choice_with_labels": ChoiceWithLabels,
    "checks": Checks,
    "comparison": Comparison,
    "assignments": Assignments,
    "batching": Batching,
}


def read_toml(path: str | os.PathLike[str]) -> rehear.Recipe[Any, Any]:
    """The recipe that a file declares. It is named after the file unless it has a `name`."""
    file = Path(path)
    fields = read_table(file, "recipe")
    shape = fields.pop("shape", None)
    if not isinstance(shape, str) or shape not in _SHAPES:
        fault = "it names no shape" if shape is None else f"unknown shape {shape!r}{did_you_mean(str(shape), _SHAPES)}"
        raise RehearError(f"{file}: {fault}. Set shape, above any [table], to one of {', '.join(_SHAPES)}.")
    _refuse_strays(file, _SHAPES[shape], fields)
    fields.setdefault("name", file.stem)
    return declare(_SHAPES[shape], fields, str(file))


def _refuse_strays(file: Path, shape: type[Shape], fields: dict[str, Any]) -> None:
    """A setting that is written below a [table] belongs to that table, which is rarely what its writer meant."""
    unset = {field.name: field for field in msgspec.structs.fields(shape) if field.name not in fields}
    required = {name for name, field in unset.items() if field.required} - {"name"}  # The file has a name.
    inputs = fields.get("input")
    for table, entries in fields.items():
        for key in filter(unset.__contains__, entries) if isinstance(entries, dict) else ():
            if table == "example":
                stray = isinstance(inputs, dict) and key not in inputs
            else:
                stray = key in required or not isinstance(entries[key], str | dict)
                stray |= table != "input" and _is_a_name(key, entries)
            if stray:
                raise RehearError(f"{file}: {key} stands inside [{table}]. Move it above the first table.")


def _is_a_name(key: str, entries: dict[str, Any]) -> bool:
    """A verdict may well be called `name` or `field`, but not described by one word where all others get several."""
    bare = {name for name, value in entries.items() if isinstance(value, str) and NAME.fullmatch(value)}
    return key in bare and bare <= _NAMING and entries[key].casefold() != key
