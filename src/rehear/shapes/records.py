"""The types of a declared recipe's input and result, which are made from its declaration."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from rehear.phrasing import did_you_mean
from rehear.returnable import Returnable
from rehear.scoring.shape import RESERVED

Json = dict[str, Any]
Status = Literal["ready", "review"]

T = TypeVar("T")
ByThreshold = Annotated[T, msgspec.Meta(description="Depends on the threshold.")]
"""Marks a result's field as one that cases should not label."""

MAX_ITEMS = 50

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")


class Item(msgspec.Struct):
    id: str
    text: str


class Criterion(msgspec.Struct):
    id: str
    description: str


def list_of(kind: Any, limit: int = MAX_ITEMS) -> Any:
    return Annotated[list[kind], msgspec.Meta(min_length=1, max_length=limit)]


_KINDS: Json = {
    "text": str,
    "number": int | float,
    "boolean": bool,
    "json": Any,
    "items": list_of(Item),
    "criteria": list_of(Criterion),
}


def input_field(name: str, written: str) -> Any:
    """The type that a declaration writes as "text", or with its default when "text?" makes it optional."""
    kind = written.removesuffix("?")
    if kind not in _KINDS:
        hint = did_you_mean(kind, _KINDS)
        raise ValueError(f"input.{name} cannot be {written!r}{hint}; the kinds are {', '.join(_KINDS)}")
    return _KINDS[kind] if kind == written else (_KINDS[kind] | msgspec.UnsetType, msgspec.UNSET)


def check_value(name: str, kind: str, value: Any) -> None:
    """What a type cannot say: that text is not blank, and that ids are unique."""
    if kind == "text" and not value.strip():
        raise ValueError(f"{name} is blank")
    if kind in ("items", "criteria"):
        seen = set()
        for index, item in enumerate(value):
            for key, text in item.items():
                if not text.strip():
                    raise ValueError(f"{name}.{index}.{key} is blank")
            if item["id"] in seen:
                raise ValueError(f"{name} has the id {item['id']!r} twice")
            seen.add(item["id"])


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise ValueError(f"the name {name!r} must start with a letter and hold only letters, digits, _ and -")


def one_of(labels: Iterable[str]) -> Any:
    return Literal[tuple(labels)]


def record(title: str, fields: Json, validate: Callable[[Any], None] | None = None) -> Any:
    """A struct with these JSON names, as snake_case attributes. A field is a type, or a type and its default."""
    names: dict[str, str] = {}
    for name in fields:
        check_name(name)
        attribute = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|-", "_", name).lower()
        if names.setdefault(attribute, name) != name:
            raise ValueError(f"the names {names[attribute]!r} and {name!r} are too alike")
    specs: list[Any] = [
        (attribute, *field) if isinstance(field, tuple) else (attribute, field)
        for attribute, field in zip(names, fields.values(), strict=True)
    ]
    namespace = {"__post_init__": validate} if validate else {}
    return msgspec.defstruct(
        title, specs, bases=(Returnable,), rename=names, kw_only=True, namespace=namespace, module=__name__
    )


def with_field(fields: Json, name: str, kind: Any) -> Json:
    """`fields` and one more, whose name a declaration chose."""
    if name in fields or name in RESERVED:
        raise ValueError(f"field cannot be {name!r}, which has another meaning in a result")
    return {**fields, name: kind}
