"""Which column holds which part of a case, and what value each of its cells stands for."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from msgspec import UNSET, DecodeError

from rehear.cases.case import THRESHOLD_KEY
from rehear.cases.completing import Draft
from rehear.cases.source import CaseFile
from rehear.cases.tables import Wanted, find_column, listed
from rehear.errors import RehearError
from rehear.jsonio import loads, preview
from rehear.phrasing import did_you_mean
from rehear.recipes.recipe import Recipe
from rehear.scoring.shape import ValueShape
from rehear.sheets import folded

Target = tuple[str, ...]
"""A place in a case, such as `("input", "ticket", "body")`. An expected path is one step, dots and all."""

_GROUPS = ("input", "expected", "metadata", "provenance")
_TYPES = (
    dict.fromkeys(("id", "family", "split", "rationale"), "string")
    | dict.fromkeys(("contested", "adversarial"), "boolean")
    | dict.fromkeys(_GROUPS, "object")
)
_SHOWN = 20
_TRUTHS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_WHOLE = re.compile(r"([+-]?[0-9]{1,4000})(?:[.,]00?)?")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


def _untyped() -> ValueShape:
    return ValueShape([{}], {})


class CaseColumns:
    def __init__(self, file: CaseFile, recipe: Recipe[Any, Any] | None) -> None:
        self._file = file
        self.given = ValueShape([recipe.input_schema], {}) if recipe else _untyped()
        """The recipe's input."""
        self._expected: ValueShape = getattr(recipe.scorer, "shape", _untyped()) if recipe else _untyped()
        self.unused: dict[str, None] = {}
        self._mapped: dict[Target, str] = {}
        for name, column in file.mapping.items():
            if (target := self._target(name)) is None:
                raise RehearError(
                    f"A case has no part {name!r}{did_you_mean(name, _TYPES)}. Your own go under metadata.{name}."
                )
            self._mapped[target] = column
        self._wanted = [column for column in self._mapped.values() if column]
        self._targets_of_record = lru_cache(maxsize=256)(self._targets)

    def _target(self, name: str) -> Target | None:
        group, _, path = (part.strip() for part in name.partition("."))
        if (group := group.casefold()) not in _TYPES or (path and group not in _GROUPS):
            return None
        if not path:
            return (group,)
        if group not in ("input", "expected"):
            return group, path
        steps = self._walk(group, path.split("."))[0]
        return (group, *steps) if group == "input" else (group, ".".join(steps))

    def _walk(self, group: str, steps: Iterable[str]) -> tuple[list[str], ValueShape, bool]:
        """The steps as the recipe spells them, the type at their end, and whether the recipe needs a value there."""
        shape, required = self.given if group == "input" else self._expected, True
        spelt: list[str] = []
        for step in steps:
            known = [*shape.declared, THRESHOLD_KEY] if group == "input" and not spelt else [*shape.declared]
            name = step if step in known else next((name for name in known if folded(name) == folded(step)), step)
            required = required and (name in shape.required or name not in known)
            spelt.append(name)
            item = shape.item(int(name)) if name.isdecimal() and len(name) < 10 else None
            shape = item or shape.field(name) or _untyped()
        return spelt, shape, required

    def recognised(self, names: Sequence[str]) -> int:
        """How many of the names mean something."""
        wanted = set(map(folded, self._wanted))
        return sum(folded(name) in wanted or self._target(name) is not None for name in names)

    def is_header(self, names: Sequence[str]) -> bool:
        own = [target for name in names if (target := self._target(name))]
        groups = {target[0] for target in [*own, *self._mapped]}
        return groups >= {"input", "expected"} and set(map(folded, self._wanted)) <= set(map(folded, names))

    def missing_from(self, names: Sequence[str]) -> RehearError:
        """Why these names are no header."""
        if not (wanted := Wanted(self._file, self._wanted)).is_header(names):
            return wanted.missing_from(names)
        found = listed(names)
        field = next(iter(self.given.declared), "FIELD")
        labels = [name for name in self._expected.declared if name not in self._expected.metadata]
        label = min(labels, key=lambda name: not name.startswith("suggested"), default="label")
        return RehearError(
            f"Say which columns of {self._file} hold the input and the label, as in --input {field}=COLUMN "
            f"--expected {label}=COLUMN, or name them input.{field} and expected.{label}. It has {found}."
        )

    def _targets(self, names: tuple[str, ...]) -> dict[Target, int]:
        """The position of each part of a case that the names hold. Raises `ValueError`."""
        targets = {
            target: at for target, column in self._mapped.items() if (at := _position(column, names)) is not None
        }
        taken = set(targets.values())
        for at, name in enumerate(names):
            if at in taken or not name:
                continue
            if (target := self._target(name)) is None and not self._mapped:
                hint = did_you_mean(name, _TYPES) or f"; name it metadata.{name} to keep it"
                raise ValueError(f"unknown column {name!r}{hint}")
            if target is None or target in self._mapped:
                self.unused[name] = None
            elif targets.setdefault(target, at) != at:
                raise ValueError(f"two columns hold {'.'.join(target)}")
        return dict(sorted(targets.items(), key=lambda item: len(item[0])))  # A whole object goes before its parts.

    def row_reader(self, names: Sequence[str], *, decimal_comma: bool) -> Callable[[int, list[str]], Draft]:
        try:
            targets = self._targets(tuple(names))
            as_json = {column: _position(column, names) for column in self._file.json_columns}
        except ValueError as error:
            raise RehearError(f"The header of {self._file} cannot be used: {error}.") from None
        if absent := [column for column, at in as_json.items() if at is None]:
            raise RehearError(f"{self._file} has no column {absent[0]!r}{did_you_mean(absent[0], names)}.")
        readers = []
        for target, at in targets.items():
            shape, required = self._type(target)
            kind = CellType(
                shape,
                null=self._file.null,
                required=required,
                as_json=at in as_json.values(),
                decimal_comma=decimal_comma,
            )
            readers.append((target, at, kind.read))

        def read(number: int, cells: list[str]) -> Draft:
            fields: dict[str, Any] = {}
            problems, has_input = [], False
            for target, at, value_of in readers:
                has_input = has_input or (target[0] == "input" and bool(cells[at]))
                try:
                    _put(fields, target, value_of(cells[at]))
                except ValueError as error:
                    problems.append(f"the column {names[at]!r} {error}")
            if not has_input:
                problems.append("the input is empty")
            if not (problems or "expected" in fields):
                problems.append("the label is empty; if an empty cell means null, add --null ''")
            return Draft(number, None if problems else fields, problems)

        return read

    def from_record(self, number: int, record: dict[str, Any]) -> Draft:
        """A JSON object's keys are its columns, and its values already have their types."""
        fields: dict[str, Any] = {}
        values = list(record.values())
        try:
            targets = self._targets_of_record(tuple(record))
            for target, at in targets.items():
                is_numbered = target in (("id",), ("family",)) and type(values[at]) is int
                _put(fields, target, str(values[at]) if is_numbered else values[at])
        except ValueError as error:
            return Draft(number, None, [str(error)])
        problems = [
            f"has no key {column!r}{did_you_mean(column, record)}"
            for target, column in self._mapped.items()
            if column and target not in targets and target[0] != "metadata"
        ]
        return Draft(number, None if problems else fields, problems)

    def _type(self, target: Target) -> tuple[ValueShape, bool]:
        group, *steps = target
        if not steps:
            return ValueShape([{"type": _TYPES[group]}], {}), False
        if target == ("input", THRESHOLD_KEY):
            return ValueShape([{"type": "number"}], {}), False
        if group == "input":
            return self._walk(group, steps)[1:]
        return self._walk(group, steps[0].split("."))[1] if group == "expected" else _untyped(), False


class CellType:
    """How to read the cells of one column. Each stays text unless the recipe's type says otherwise."""

    def __init__(
        self, shape: ValueShape, *, null: str | None, required: bool, as_json: bool = False, decimal_comma: bool = False
    ) -> None:
        """An empty cell is a value only if one is `required`. Otherwise the field is left out."""
        self._shape, self._as_json, self._decimal_comma = shape, as_json, decimal_comma
        self._literals = {literal: literal for literal in shape.literals() if isinstance(literal, str)}
        folded = [literal.casefold() for literal in self._literals]
        self._literals |= {text.casefold(): text for text in self._literals if folded.count(text.casefold()) == 1}
        self._takes_text = shape.holds("\0")  # Which no literal spells.
        self._takes_nested = shape.can_be("object") or shape.can_be("array")
        nullable = shape.holds(None) and not (shape.is_payload and null is None)
        self._null = ("null" if null is None else null) if nullable else None
        self._empty = UNSET if not required else "" if self._takes_text else None if nullable else UNSET

    def read(self, text: str) -> Any:
        """The value, or `UNSET`. Raises `ValueError`, with words that can follow the column's name."""
        if text == self._null and text not in self._literals:
            return None
        if not text:
            return self._empty
        if self._as_json or (self._takes_nested and text[0] in "[{"):
            try:
                return loads(text.encode())
            except DecodeError as error:
                if self._as_json or not self._takes_text:
                    raise ValueError(f"holds {preview(text, 40)}, which is not valid JSON ({error})") from None
        if self._takes_text:
            return text
        if literal := self._literals.get(text) or self._literals.get(text.casefold()):
            return literal
        for value in (self._number(text), _TRUTHS.get(text.casefold())):
            if value is not None and self._shape.holds(value):
                return value
        if self._literals:
            return text  # Validation suggests the closest label.
        written = ", written as JSON" if self._takes_nested else ""
        raise ValueError(f"holds {preview(text, 40)}, but must be {self._shape.describe()}{written}")

    def _number(self, text: str) -> float | None:
        if whole := _WHOLE.fullmatch(text):
            return int(whole[1])
        if (grouped := _MAYBE_THOUSANDS.fullmatch(text)) and (
            grouped[1] == "," or self._decimal_comma or not self._shape.holds(0.5)
        ):
            raise ValueError(
                f"holds {text}, which could be a fraction or thousands; "
                f"write {text.replace(',', '.')}0 or {text.replace(grouped[1], '')}"
            )
        if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text.replace(",", "."))):
            return None
        # A spreadsheet that writes 1.23457E+17 has already lost the digits of a long integer.
        return number if self._shape.holds(0.5) else None


def _put(fields: dict[str, Any], target: Target, value: Any) -> None:
    if value is UNSET:
        return
    *parents, last = target
    for step in parents:
        if not isinstance(fields := fields.setdefault(step, {}), dict):
            raise ValueError(f"gives {'.'.join(target)}, but {step} is not an object")
    if last in fields:
        raise ValueError(f"gives {'.'.join(target)} a second time")
    fields[last] = value


def _position(column: str, names: Sequence[str]) -> int | None:
    return found.position if (found := find_column(column, names)) and not found.path else None
