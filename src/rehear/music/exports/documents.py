"""The records of a JSON, JSON Lines or XML file, one at a time."""

import codecs
import re
from collections.abc import Iterator
from typing import IO, Any, TextIO, TypeVar
from xml.etree import ElementTree

import msgspec

from rehear.arrays import array_items
from rehear.jsonio import dumps, loads

T = TypeVar("T")

MAX_RECORD_BYTES = 256 * 2**20
MAX_XML_BYTES = 32 * 2**20
"""Lower, since a tree takes many times the memory of its text."""


def listed(value: list[T] | T | None) -> list[T]:
    """Several services send a lone item in place of a list of one, and nothing in place of an empty list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def read_documents(text: TextIO) -> Iterator[bytes] | None:
    """Each item of an array, each line, or the one object, as JSON. None if the file is neither JSON nor XML."""
    file: Any = text.buffer
    if file.peek(3).startswith(codecs.BOM_UTF8):
        file.read(3)
    head = file.peek(1).lstrip()
    if b"\0" in head[:4]:
        raise ValueError("it is not UTF-8 text; save it as UTF-8")
    if re.match(rb"\[\s*([\[\]{\"]|\Z)", head):  # A table can start with a bracket too, as in "[unknown],...".
        return array_items(text, MAX_RECORD_BYTES)
    if head.startswith(b"{"):
        return _objects(file)
    if re.match(rb"<(\?xml|!|subsonic-response)", head):
        return iter([_xml_as_json(file.read(MAX_XML_BYTES + 1))])
    return None


def _bounded(record: bytes) -> bytes:
    if len(record) > MAX_RECORD_BYTES:
        raise ValueError(f"it is damaged, or one record is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
    return record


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
