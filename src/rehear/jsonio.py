"""The one way rehear reads, writes, hashes and compares JSON.

msgspec does the work. It cannot carry a lone surrogate, which JSON and Python both can, so those rare values go
through the standard library instead.
"""

import codecs
import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, overload

import msgspec

from rehear.errors import RehearError

T = TypeVar("T")

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")
# Valid inside a JSON string, but many tools split lines at them.
_LINE_BREAKS = [(mark.encode(), b"\\u%04x" % ord(mark)) for mark in "\u0085\u2028\u2029"]


class Record(msgspec.Struct, rename="camel"):
    """Data that is snake_case in Python and camelCase on disk."""


class FrozenRecord(msgspec.Struct, rename="camel", frozen=True):
    """A record that cannot be changed."""


def _to_builtin(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "tolist"):  # numpy and its kin
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")


def _from_builtin(kind: type, value: Any) -> Any:
    if hasattr(kind, "model_validate_json"):  # pydantic
        return kind.model_validate_json(dumps(value))
    raise NotImplementedError(f"a value of type {kind.__name__} cannot be read from JSON")


def _pydantic_schema(kind: type) -> dict[str, Any]:
    if not hasattr(kind, "model_json_schema"):
        raise NotImplementedError
    return dict(kind.model_json_schema(mode="serialization"))


def schema_of(kind: Any) -> dict[str, Any]:
    return msgspec.json.schema(kind, schema_hook=_pydantic_schema)


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=_from_builtin)


_encoder = msgspec.json.Encoder(enc_hook=_to_builtin)
_encode = _encoder.encode
_encode_sorted = msgspec.json.Encoder(enc_hook=_to_builtin, order="sorted").encode


@overload
def loads(data: bytes, kind: type[T]) -> T: ...
@overload
def loads(data: bytes, kind: Any = Any) -> Any: ...
def loads(data: bytes, kind: Any = Any) -> Any:
    """Decode and validate. Raises `msgspec.DecodeError`, or its subclass `msgspec.ValidationError`."""
    try:
        return _decoder(kind).decode(data)
    except RecursionError:
        raise msgspec.DecodeError("JSON is nested too deeply") from None
    except msgspec.DecodeError as error:
        if isinstance(error, msgspec.ValidationError) or not _SURROGATE_ESCAPE.search(data):
            raise
        try:
            value = json.loads(data)
        except (ValueError, RecursionError):
            raise error from None
        try:
            return msgspec.convert(value, kind, str_keys=True, dec_hook=_from_builtin)
        except UnicodeEncodeError:
            raise msgspec.ValidationError("A field name or a label holds a lone surrogate") from None


def dumps(value: Any) -> bytes:
    """Compact JSON on one line, with keys in their own order."""
    try:
        data = _encode(value)
    except UnicodeEncodeError:
        return _dumps_escaped(value, sort_keys=False)
    return data if data.isascii() else _without_line_breaks(data)


def dumps_lines(values: Sequence[Any]) -> bytes:
    """What `dumps` gives for each value, with a newline after it."""
    try:
        return _without_line_breaks(_encoder.encode_lines(values))
    except UnicodeEncodeError:
        return b"".join(dumps(value) + b"\n" for value in values)


def _without_line_breaks(data: bytes) -> bytes:
    if not data.isascii():
        for mark, escape in _LINE_BREAKS:
            data = data.replace(mark, escape)
    return data


def canonical(value: Any) -> bytes:
    """The form that is hashed and matched: compact, with sorted keys."""
    try:
        return _encode_sorted(value)
    except UnicodeEncodeError:
        return _dumps_escaped(value, sort_keys=True)


def _dumps_escaped(value: Any, *, sort_keys: bool) -> bytes:
    builtins = msgspec.to_builtins(value, builtin_types=(msgspec.Raw,), enc_hook=_to_builtin)
    text = json.dumps(builtins, separators=(",", ":"), sort_keys=sort_keys, default=lambda raw: json.loads(bytes(raw)))
    return text.encode("ascii")


def with_sets_sorted(value: Any) -> Any:
    """A set would be written in another order by each process. msgspec sorts it only along with every key."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, dict):
        return {key: with_sets_sorted(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(with_sets_sorted, value))
    if isinstance(value, set | frozenset):
        return sorted(value, key=None if {type(part) for part in value} in ({str}, {int}) else canonical)
    if dataclasses.is_dataclass(value):
        return {field.name: with_sets_sorted(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value


def pretty(value: Any, *, ascii_only: bool = False) -> bytes:
    """Indented JSON with a final newline, for files and terminals."""
    data = dumps(value)
    if _SURROGATE_ESCAPE.search(data):
        return json.dumps(json.loads(data), indent=2).encode() + b"\n"
    data = msgspec.json.format(data, indent=2) + b"\n"
    if ascii_only and not (data.isascii() and b"\x7f" not in data):
        return _BEYOND_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], data.decode()).encode()
    return data


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def preview(value: Any, limit: int = 80) -> str:
    """A value as short JSON text, for a message."""
    text = dumps(value).decode()
    return text if len(text) <= limit else text[: limit - 3] + "..."


def read_file(path: Path, kind: Any, what: str) -> Any:
    """Read a JSON file that a user named; `what` says in an error which file that is."""
    try:
        return loads(path.read_bytes().removeprefix(codecs.BOM_UTF8), kind)
    except OSError as error:
        raise RehearError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except msgspec.ValidationError as error:
        raise RehearError(f"{path} is not a valid {what}: {error}.") from None
    except msgspec.DecodeError as error:
        raise RehearError(f"The {what} {path} is not JSON in UTF-8: {error}.") from None


def same(left: Any, right: Any) -> bool:
    """JSON equality: 1 equals 1.0, but true never equals 1."""
    if left != right:
        return False
    if isinstance(left, dict):
        return all(same(value, right[key]) for key, value in left.items())
    if isinstance(left, list):
        return all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool)


def unordered(value: Any) -> Any:
    """With every list sorted, for comparing those that may be sets."""
    if isinstance(value, dict):
        return {key: unordered(part) for key, part in value.items()}
    return sorted(map(unordered, value), key=canonical) if isinstance(value, list) else value


def differences(left: Any, right: Any, path: str = "") -> list[tuple[str, Any, Any]]:
    """Each `(path, left, right)` at which two JSON values differ. A missing side is `msgspec.UNSET`."""
    if isinstance(left, list) and isinstance(right, list):
        left, right = dict(enumerate(left)), dict(enumerate(right))
    if not (isinstance(left, dict) and isinstance(right, dict)):
        return [] if same(left, right) else [(path, left, right)]
    return [
        found
        for key in left | right
        for found in differences(
            left.get(key, msgspec.UNSET), right.get(key, msgspec.UNSET), f"{path}.{key}" if path else str(key)
        )
    ]
