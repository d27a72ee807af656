"""The records of a JSON, JSON Lines or XML file, one at a time."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO, Any, TypeVar
from xml.etree import ElementTree

import msgspec

from rehear.jsonio import dumps, loads

T = TypeVar("T")

MAX_RECORD_BYTES = 256 * 2**20
MAX_XML_BYTES = 32 * 2**20
"""Lower, since a tree takes many times the memory of its text."""
_CHUNK_BYTES = 2**20
_FIRST_KEY = re.compile(rb'\{\s*("[^"]*")')
_ENDS_BEFORE_FIRST_KEY = re.compile(rb",\s*(\[\s*)?\{\s*\Z")
_LONGEST_INDENT = 64


def listed(value: list[T] | T | None) -> list[T]:
    """Several services send a lone item in place of a list of one, and nothing in place of an empty list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def read_documents(file: "io.BufferedReader[Any]") -> Iterator[bytes] | None:
    """Each item of an array, each line, or the one object, as JSON. None if the file is neither JSON nor XML."""
    if file.peek(3).startswith(codecs.BOM_UTF8):
        file.read(3)
    head = file.peek(1).lstrip()
    if b"\0" in head[:4]:
        raise ValueError("it is not UTF-8 text; save it as UTF-8")
    if re.match(rb"\[\s*([\[\]{\"]|\Z)", head):  # A table can start with a bracket too, as in "[unknown],...".
        return _array_items(file)
    if head.startswith(b"{"):
        return _objects(file)
    if re.match(rb"<(\?xml|!|subsonic-response)", head):
        return iter([_xml_as_json(file.read(MAX_XML_BYTES + 1))])
    return None


def _bounded(record: bytes) -> bytes:
    if len(record) > MAX_RECORD_BYTES:
        raise ValueError(f"it is damaged, or one record is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
    return record


def _array_items(file: IO[bytes]) -> Iterator[bytes]:
    """Decode a long array in pieces, cut where an item seems to start. A wrong cut is not valid JSON, so it waits."""
    pending = file.read(_CHUNK_BYTES)
    first_key = _FIRST_KEY.search(pending)
    while more := file.read(max(_CHUNK_BYTES, len(_bounded(pending)))):
        pending += more
        if not (first_key and (comma := _comma_before_last(first_key[1], pending))):
            continue
        try:
            items = loads(pending[:comma] + b"]", list[msgspec.Raw])
        except msgspec.DecodeError:
            continue
        pending = b"[" + pending[comma + 1 :]
        yield from map(bytes, items)
    yield from map(bytes, loads(pending, list[msgspec.Raw]))


def _comma_before_last(key: bytes, data: bytes) -> int | None:
    """Where the last object that starts with `key` follows a comma, or the last page that starts with one."""
    end, between_objects = len(data), None
    paged = data.lstrip()[1:].lstrip().startswith(b"[")
    while between_objects is None and (end := data.rfind(key, 0, end)) > 0:
        found = _ENDS_BEFORE_FIRST_KEY.search(data, max(0, end - _LONGEST_INDENT), end)
        between_objects = found.start() if found and bool(found[1]) == paged else None
    return between_objects


def _objects(file: IO[bytes]) -> Iterator[bytes]:
    lines = (line for line in iter(lambda: _bounded(file.readline(MAX_RECORD_BYTES + 1)), b"") if not line.isspace())
    first = next(lines)
    try:
        loads(first, msgspec.Raw)
    except msgspec.DecodeError:  # One object, spread over many lines.
        yield _bounded(first + file.read(MAX_RECORD_BYTES))
        return
    yield first
    yield from (line.removeprefix(codecs.BOM_UTF8) for line in lines)


def _xml_as_json(data: bytes) -> bytes:
    if len(data) > MAX_XML_BYTES:
        raise ValueError(f"it is over the limit of {MAX_XML_BYTES >> 20} MiB for XML; fetch it in pages, or as JSON")
    if b"<!ENTITY" in data:
        raise ValueError("it declares XML entities, which no export does")
    try:
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"the XML is malformed: {error}") from None
    return dumps({_tag(root): _fields(root)})


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _fields(element: ElementTree.Element) -> dict[str, Any]:
    children: dict[str, list[dict[str, Any]]] = {}
    for child in element:
        children.setdefault(_tag(child), []).append(_fields(child))
    return {**element.attrib, **children}
