"""Returning a result from a web framework as it is."""

from collections.abc import Iterator
from typing import Any

from rehear.jsonio import dumps, loads, schema_of


class Returnable:
    """Lets FastAPI, and whatever else builds on `dict(value)` or pydantic, write a struct as rehear does."""

    __slots__ = ()

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        yield from loads(dumps(self)).items()

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            lambda value: value if isinstance(value, cls) else loads(dumps(value), cls),
            serialization=core_schema.plain_serializer_function_ser_schema(dict),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        own = schema_of(cls)
        return dict(_inlined(own, own.pop("$defs", {})))


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """pydantic resolves no references but its own. One that leads back to itself is left open."""
    if isinstance(schema, list):
        return [_inlined(part, definitions) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(reference := schema.get("$ref"), str):
        others = dict(definitions)
        return _inlined(others.pop(reference.rpartition("/")[2], {}), others)
    return {key: _inlined(part, definitions) for key, part in schema.items()}
