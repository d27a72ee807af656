"""What a result's JSON Schema says about each position in it: what may stand there, and whether it is metadata."""

from collections.abc import Iterable, Iterator
from typing import Any

from rehear.jsonio import same

Schema = dict[str, Any]

RESERVED = frozenset(
    {"model", "usage", "confidence", "probability", "probabilities", "score", "status"}
    | {"effortScore", "effortConfidence", "effortProbabilities", "relevance"}
)
"""A key is metadata only if it has one of these names and the result type declares it at that position."""

_JSON_TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}


class ValueShape:
    """All the branches of a union at one position. Children are built on demand, so types may be recursive."""

    def __init__(self, schemas: Iterable[Any], definitions: dict[str, Schema]) -> None:
        self._definitions = definitions
        self.branches = [branch for schema in schemas for branch in self._flatten(schema)]
        self._children: dict[str | int | None, ValueShape | None] = {}
        self.is_payload = any(not branch.keys() & {"type", "enum", "const"} for branch in self.branches)
        """Any JSON at all: the caller's own data."""
        self.declared = dict.fromkeys(name for branch in self.branches for name in branch.get("properties", ()))
        self.required = {name for branch in self.branches for name in branch.get("required", ())}
        self.metadata = RESERVED.intersection(self.declared)
        self._tuple_length = max((len(branch.get("prefixItems", ())) for branch in self.branches), default=0)

    def _flatten(self, schema: Any) -> Iterator[Schema]:
        if not isinstance(schema, dict):
            yield from [{}] if schema else []
            return
        self._definitions.update(schema.get("$defs", {}))
        if "$ref" in schema:
            yield from self._flatten(self._definitions[schema["$ref"].rpartition("/")[2]])
        elif options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            for option in options:
                yield from self._flatten(option)
        else:
            yield schema

    def or_null(self) -> "ValueShape":
        return ValueShape([*self.branches, {"type": "null"}], self._definitions)

    def can_be(self, json_type: str) -> bool:
        return self.is_payload or any(json_type in _types(branch) for branch in self.branches)

    def field(self, name: str) -> "ValueShape | None":
        key = name if name in self.declared else None  # The keys of a free-form map share one shape.
        if key not in self._children:
            maps = (branch for branch in self.branches if "object" in _types(branch))
            self._children[key] = self._child(
                branch.get("properties", {}).get(name, branch.get("additionalProperties", "properties" not in branch))
                for branch in maps
            )
        return self._children[key]

    def item(self, index: int) -> "ValueShape | None":
        index = min(index, self._tuple_length)
        if index not in self._children:
            lists = (branch for branch in self.branches if "array" in _types(branch))
            self._children[index] = self._child(
                branch["prefixItems"][index]
                if index < len(branch.get("prefixItems", ()))
                else branch.get("items", True)
                for branch in lists
            )
        return self._children[index]

    def _child(self, schemas: Iterable[Any]) -> "ValueShape | None":
        possible = [schema for schema in (*schemas, self.is_payload) if schema is not False]
        return ValueShape(possible, self._definitions) if possible else None

    def children(self, value: Any) -> Iterator[tuple[Any, Any, "ValueShape | None"]]:
        """The key, value and shape of each part of `value` that is not metadata."""
        if isinstance(value, dict):
            yield from ((key, part, self.field(key)) for key, part in value.items() if key not in self.metadata)
        elif isinstance(value, list):
            yield from ((index, part, self.item(index)) for index, part in enumerate(value))

    def strip(self, value: Any) -> Any:
        """`value` without its metadata, at any depth."""
        if not isinstance(value, dict | list) or (self.is_payload and not self.declared):
            return value
        parts = {key: shape.strip(part) if shape else part for key, part, shape in self.children(value)}
        return parts if isinstance(value, dict) else list(parts.values())

    def holds(self, value: Any) -> bool:
        """Whether a value has a type, a literal and keys that are possible here. Bounds are not checked."""
        if self.is_payload:
            return True
        return any(_admits(branch, value) for branch in self.branches) and all(
            shape is not None and shape.holds(part) for _, part, shape in self.children(value)
        )

    @property
    def is_closed(self) -> bool:
        """Whether the type lists every value that may stand here."""
        listed = (_literals(each) is not None or set(_types(each)) <= {"boolean", "null"} for each in self.branches)
        return not self.is_payload and all(listed)

    def literals(self) -> list[Any]:
        return [literal for branch in self.branches for literal in _literals(branch) or ()]

    def describe(self) -> str:
        kinds = [kind for branch in self.branches if _literals(branch) is None for kind in _types(branch)]
        return " or ".join(dict.fromkeys([*map(repr, self.literals()), *kinds]))


def _types(branch: Schema) -> list[str]:
    named = branch.get("type", [])
    return [named] if isinstance(named, str) else named


def _literals(branch: Schema) -> list[Any] | None:
    return [branch["const"]] if "const" in branch else branch.get("enum")


def _admits(branch: Schema, value: Any) -> bool:
    if (literals := _literals(branch)) is not None:
        return any(same(literal, value) for literal in literals)
    json_type, types = _JSON_TYPES.get(type(value), "object"), _types(branch)
    if json_type in ("integer", "number"):
        return "number" in types or ("integer" in types and value % 1 == 0)
    return json_type in types
