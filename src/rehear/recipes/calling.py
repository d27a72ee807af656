"""Passing a case's input to a function that was written with no thought of rehear."""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import msgspec

from rehear.jsonio import Record, dumps, loads, schema_of
from rehear.recipes.black_box import code_of
from rehear.scoring.shape import Schema, ValueShape


class Signature(Record):
    """What a function's annotations say of a case's input, and of the result that its labels are held to."""

    input: Schema
    result: Schema


def signature_of(function: Callable[..., Any]) -> Signature | None:
    if (signature := _inspected(function)) is None:
        return None
    named = _named(signature)
    required = [name for name, parameter in named.items() if parameter.default is parameter.empty]
    fields = {name: _schema(parameter.annotation) for name, parameter in named.items()}
    given = _object(fields, required)
    if len(sole := required or list(named)[:1]) == 1:  # It may take the whole input, or the one field under any name.
        if _holds_text(named[sole[0]].annotation):
            given["additionalProperties"] = _takes_any(signature) or fields[sole[0]]
        elif whole := _branch(fields[sole[0]], "object"):
            given = {"additionalProperties": True} | whole | {"properties": fields | whole.get("properties", {})}
    return Signature(given, _result(_schema(signature.return_annotation)))


def _result(returned: Schema) -> Schema:
    """A black box's answer is an object, a pair of a label and its confidence, or a label."""
    shape = ValueShape([returned], {})
    if shape.can_be("object"):
        return returned if shape.declared else {}
    if array := _branch(returned, "array"):
        first, second = shape.item(0), shape.item(1)
        if len(pair := array.get("prefixItems", ())) == 2 and second and second.can_be("number"):
            return _object({"label": pair[0]}) | {"$defs": array["$defs"]}
        if pair or (first and first.can_be("object")):
            return {}
    return _object({"label": returned})


def _object(fields: dict[str, Schema], required: Sequence[str] = ()) -> Schema:
    return {"type": "object", "properties": fields, "required": list(required), "additionalProperties": True}


def _branch(schema: Schema, json_type: str) -> Schema | None:
    """The first of a union's types that is of this kind, with the definitions that it may refer to."""
    definitions: dict[str, Schema] = {}
    found = (branch for branch in ValueShape([schema], definitions).branches if branch.get("type") == json_type)
    return next((branch | {"$defs": definitions} for branch in found), None)


def _schema(kind: Any) -> Schema:
    """An annotation that JSON cannot hold, as an array of numpy, says nothing."""
    if kind is inspect.Parameter.empty or isinstance(kind, str):
        return {}
    try:
        return schema_of(kind)
    except (NameError, TypeError, ValueError):
        return {}


def _inspected(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some compiled functions have none.
        return None
    scope = getattr(inspect.unwrap(code_of(function)), "__globals__", {})

    def evaluated(annotation: Any) -> Any:
        with contextlib.suppress(Exception):  # It may name what is imported only for a type checker.
            return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), scope, include_extras=True)["it"]
        return annotation

    parameters = [p.replace(annotation=evaluated(p.annotation)) for p in signature.parameters.values()]
    return signature.replace(parameters=parameters, return_annotation=evaluated(signature.return_annotation))


def _named(signature: inspect.Signature) -> dict[str, inspect.Parameter]:
    return {name: p for name, p in signature.parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _takes_any(signature: inspect.Signature) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())


def adapt(function: Callable[..., Any]) -> Callable[[dict[str, Any]], Any]:
    """Call a function as it was written: with the input's fields as arguments, or with the whole input."""
    if (signature := _inspected(function)) is None:
        return function
    named = _named(signature)
    required = [name for name, parameter in named.items() if parameter.default is parameter.empty]
    takes_any = _takes_any(signature)

    def typed(name: str, value: Any) -> Any:
        kind = named[name].annotation if name in named else Any
        if kind in (Any, inspect.Parameter.empty) or isinstance(kind, str):
            return value
        try:
            return loads(dumps(value), kind)
        except msgspec.ValidationError as error:
            raise msgspec.ValidationError(f"{error}, for the parameter {name!r}") from None

    def arguments(given: dict[str, Any]) -> dict[str, Any]:
        wanted = required or ([] if takes_any or named.keys() & given.keys() else list(named)[:1])
        if len(wanted) == 1:
            name, kind = wanted[0], named[wanted[0]].annotation
            if name not in given and _holds_text(kind) and len(given) == 1:
                return {name: next(iter(given.values()))}
            if name not in given or (isinstance(given[name], str) and _is_record(kind, given[name])):
                return {name: typed(name, given)}
        return {name: typed(name, value) for name, value in given.items() if name in named or takes_any}

    def call(given: dict[str, Any]) -> Any:
        if signature.parameters and not (named or takes_any):  # Only `*args`.
            return function(given)
        by_name = arguments(given)
        by_position = [
            by_name.pop(name) for name, p in named.items() if p.kind is p.POSITIONAL_ONLY and name in by_name
        ]
        return function(*by_position, **by_name)

    async def call_async(given: dict[str, Any]) -> Any:
        return await call(given)

    return call_async if inspect.iscoroutinefunction(function) else call


def _holds_text(kind: Any) -> bool:
    """Whether a type is `str`, or is made of it, as `str | None` is."""
    return kind is str or (get_origin(kind) in (Annotated, Union, UnionType) and any(map(_holds_text, get_args(kind))))


def _is_record(kind: Any, text: str) -> bool:
    """Whether a parameter that is named like a text field cannot mean that field, and so means the whole input."""
    if kind is inspect.Parameter.empty or isinstance(kind, str):
        return False
    try:
        loads(dumps(text), kind)
    except (msgspec.ValidationError, NotImplementedError, TypeError):
        return True
    return False
