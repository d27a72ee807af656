"""Which column holds which part of a case."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, Literal

from msgspec import UNSET

from rehear.cases.case import THRESHOLD_KEY
from rehear.cases.cells import CellType, LabelCells, Part
from rehear.cases.completing import Draft
from rehear.cases.files import Layout, wrapped_array
from rehear.cases.shared import SHARED_KEY
from rehear.cases.source import CaseFile, path_of
from rehear.cases.tables import TABLES, Column, Table, Wanted, find_column, listed, open_table, records
from rehear.errors import RehearError
from rehear.phrasing import did_you_mean
from rehear.recipes.calling import Signature
from rehear.recipes.recipe import Recipe
from rehear.scoring.matchers import EXACT, Matchers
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
EMPTY_LABEL = "the label is empty; if an empty cell means null, add --null ''"
_PARTS: dict[str, Part] = {"input": "input", "expected": "expected"}

_Field = tuple[Target, Column, str, CellType]
"""A place in a case, with the column that fills it, that column's name and the type of its cells."""


def _untyped() -> ValueShape:
    return ValueShape([{}], {})


class CaseColumns:
    def __init__(
        self,
        file: CaseFile,
        recipe: Recipe[Any, Any] | None,
        signature: Signature | None = None,
        matchers: Matchers | None = None,
    ) -> None:
        """A black box's `signature` stands in for the recipe's types."""
        self._file, self._has_recipe, self._has_signature = file, recipe is not None, signature is not None
        self.given = ValueShape([signature.input if signature else recipe.input_schema if recipe else {}], {})
        """The recipe's input."""
        self._expected: ValueShape = getattr(recipe.scorer, "shape", _untyped()) if recipe else _untyped()
        if signature:
            self._expected = ValueShape([signature.result], {})
        self._matchers = matchers or Matchers()
        self.unused: dict[str, None] = {}
        self._mapped: dict[Target, str] = {}
        for name, column in file.mapping.items():
            if (target := self._target(name)) is None:
                raise RehearError(
                    f"A case has no part {name!r}{did_you_mean(name, _TYPES)}. Your own go under metadata.{name}."
                )
            self._mapped[target] = column
        self._wanted = Wanted(file, [column for column in self._mapped.values() if column])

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
        return self._wanted.recognised(names) + sum(self._target(name) is not None for name in names)

    def is_header(self, names: Sequence[str]) -> bool:
        own = [target for name in names if (target := self._target(name))]
        groups = {target[0] for target in [*own, *self._mapped]}
        return groups >= ({"input"} if self._file.unlabelled else {"input", "expected"}) and self._wanted.is_header(
            names
        )

    def missing_from(self, names: Sequence[str]) -> RehearError:
        """Why these names are no header."""
        if not self._wanted.is_header(names):
            return self._wanted.missing_from(names)
        field = next(iter(self.given.declared), "FIELD")
        labels = [name for name in self._expected.declared if name not in self._expected.metadata]
        label = min(labels, key=lambda name: not name.startswith("suggested"), default="label")
        how = "" if path_of(self._file) else "with rehear.CaseFile, "
        return RehearError(
            f"Say which columns of {self._file} hold the input and the label, {how}as in --input {field}=COLUMN "
            f"--expected {label}=COLUMN, or name them input.{field} and expected.{label}. It has {listed(names)}."
        )

    def drafts(self, layout: Layout) -> Iterator[Draft]:
        return self._table_drafts() if layout in TABLES else self._record_drafts(layout)

    def _table_drafts(self) -> Iterator[Draft]:
        with open_table(self._file, self) as table:
            if not table.names:
                return
            fields = self._header_fields(table)
            read = _from_text if table.is_text else CellType.from_frame
            inputs = [column.position for target, column, _, _ in fields if target[0] == "input"]
            # A recipe's own type says this of its input, but nothing else checks a black box's before it runs.
            required = [("input", key) for key in self.given.required if self._has_signature]
            needed = [(name, target[1]) for target, _, name, _ in fields if target in required]
            for number, cells, problem in table.rows({column.position for _, column, _, _ in fields}):
                if problem:
                    yield Draft(number, None, [problem])
                    continue
                case, problems = _filled(fields, cells, read, is_table=True)
                if all(_is_empty(cells[at]) for at in inputs):
                    problems.append("the input is empty")
                elif needed and not problems:
                    given = case.get("input", ())
                    problems += [
                        f"the column {name!r} is empty, but must be given" for name, key in needed if key not in given
                    ]
                if not (problems or "expected" in case or self._file.unlabelled):
                    problems.append(EMPTY_LABEL)
                yield Draft(number, None if problems else case, problems)
        if self._has_recipe:
            self._refuse_unclear(fields)

    def _header_fields(self, table: Table) -> list[_Field]:
        stated = Wanted(self._file, [*self._file.json_columns, *self._file.text_columns])
        if not stated.is_header(table.names):
            raise stated.missing_from(table.names)
        try:
            return self._fields(table.names, decimal_comma=table.decimal_comma)
        except ValueError as error:
            raise RehearError(f"The header of {self._file} cannot be used: {error}.") from None

    def _refuse_unclear(self, fields: Sequence[_Field]) -> None:
        """The text "False" is true and "9" is above "10", so a guess could give a wrong score with no sign of it."""
        if unclear := {name: cell for _, _, name, kind in fields if (cell := kind.unclear)}:
            shown = " and ".join(f"the column {name!r} (such as {cell[:40]})" for name, cell in unclear.items())
            as_json, as_text = (
                " ".join(f"--{kind}-column {shlex.quote(name)}" for name in unclear) for kind in ("json", "text")
            )
            raise RehearError(
                f"No type says how to read {shown} in {self._file}. Annotate the input, as in `amount: float`. "
                f"Or add {as_json} to pass the values that the cells spell, or {as_text} to pass them as text."
            )

    def _record_drafts(self, layout: Layout) -> Iterator[Draft]:
        """Each record has a header of its own, though most have the same."""

        @lru_cache(maxsize=256)
        def fields_of(names: tuple[str, ...]) -> tuple[list[_Field], list[str]]:
            try:
                fields = self._fields(names)
            except ValueError as error:
                return [], [str(error)]
            found = {target for target, _, _, _ in fields}
            return fields, [
                f"has no key {name!r}{did_you_mean(name, names)}"
                for target, name in self._mapped.items()
                if name and target not in found and target[0] != "metadata"
            ]

        read = CellType.from_python if layout == "dicts" else _from_json
        shared: dict[str, Any] = {}
        for number, names, values, problem in records(self._file):
            if SHARED_KEY in names and isinstance(values[names.index(SHARED_KEY)], dict):  # As `split` writes it.
                record = dict(zip(names, values, strict=True))
                shared = record.pop(SHARED_KEY)
                if not record:
                    continue
                names, values = tuple(record), list(record.values())
            fields, problems = ([], [problem]) if problem else fields_of(names)
            if problems:
                is_foreign = layout == "lines" and number == 1 and all(target[0] != "input" for target, *_ in fields)
                if is_foreign and (error := wrapped_array(self._file)):
                    raise error
                yield Draft(number, None, list(problems))
                continue
            case, problems = _filled(fields, values, read, is_table=False)
            if not (problems or "expected" in case) and any(target[0] == "expected" for target, *_ in fields):
                problems.append(EMPTY_LABEL)
            if shared and isinstance(given := case.get("input"), dict):
                given |= {name: value for name, value in shared.items() if name not in given}
            yield Draft(number, None if problems else case, problems)

    def _fields(self, names: Sequence[str], *, decimal_comma: bool = False) -> list[_Field]:
        """Each part of a case that the names hold. Raises `ValueError`."""
        stated: dict[Column | None, Literal["json", "text"]] = {
            **{find_column(name, names): "json" for name in self._file.json_columns},
            **{find_column(name, names): "text" for name in self._file.text_columns},
        }
        fields = []
        for target, column in sorted(self._columns(names).items(), key=lambda item: len(item[0])):  # Wholes go first.
            shape, required = self._type(target)
            matcher = self._matchers.at(target[1]) if target[0] == "expected" and target[1:] else EXACT
            is_special = matcher.is_set or matcher.is_any or matcher.outside
            kind = (partial(LabelCells, matcher) if is_special else CellType)(
                shape,
                _PARTS.get(target[0], "other"),
                null=self._file.null,
                required=required,
                stated=stated.get(column),
                decimal_comma=decimal_comma,
            )
            fields.append((target, column, ".".join([names[column.position], *column.path]), kind))
        return fields

    def _columns(self, names: Sequence[str]) -> dict[Target, Column]:
        columns = {target: column for target, name in self._mapped.items() if (column := find_column(name, names))}
        taken = {column.position for column in columns.values()}
        for at, name in enumerate(names):
            if at in taken or not name:
                continue
            if (target := self._target(name)) is None and not self._mapped:
                hint = did_you_mean(name, _TYPES) or f"; name it metadata.{name} to keep it"
                raise ValueError(f"unknown column {name!r}{hint}")
            if target is None or target in self._mapped:
                self.unused[name] = None
            elif columns.setdefault(target, Column(at)).position != at:
                raise ValueError(f"two columns hold {'.'.join(target)}")
        return columns

    def _type(self, target: Target) -> tuple[ValueShape, bool]:
        group, *steps = target
        if not steps:
            return ValueShape([{"type": _TYPES[group]}], {}), False
        if target == ("input", THRESHOLD_KEY):
            return ValueShape([{"type": "number"}], {}), False
        if group != "expected":
            return self._walk(group, steps)[1:] if group == "input" else (_untyped(), False)
        shape = self._walk(group, steps[0].split("."))[1]
        # Nothing holds a function to its annotation, which often leaves out None.
        return shape.or_null() if self._has_signature and self._file.null is not None else shape, False


def _from_text(kind: CellType, cell: str) -> Any:
    return kind.from_text(cell)


def _from_json(kind: CellType, value: Any) -> Any:
    return kind.from_json(value)


def _filled(
    fields: Sequence[_Field], cells: Sequence[Any], read: Callable[[CellType, Any], Any], *, is_table: bool
) -> tuple[dict[str, Any], list[str]]:
    """A row, arranged as a case, and its problems."""
    case: dict[str, Any] = {}
    problems = []
    for target, column, name, kind in fields:
        cell = cells[column.position]
        try:
            if not column.path or (is_table and _is_empty(cell)):
                _put(case, target, read(kind, cell))
            elif (found := column.of(cells)) is not UNSET:
                _put(case, target, kind.from_frame(found) if is_table else read(kind, found))
            elif target[0] != "metadata":
                problems.append(f"has no key {name!r}")
        except ValueError as error:
            problems.append(f"the {'column' if is_table else 'key'} {name!r} {error}")
    return case, problems


def _is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell)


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
