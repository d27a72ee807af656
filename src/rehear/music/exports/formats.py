"""From files, zips and folders to their records. A format is told from the content, since people rename files."""

import codecs
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, Any, TextIO
from xml.etree import ElementTree

import msgspec

from rehear.music.exports import lastfm, listenbrainz, spotify, subsonic
from rehear.music.exports.tallies import Gathered
from rehear.music.files import reading
from rehear.music.listening import Snapshot
from rehear.toolkit import array_items, dumps, loads

MAX_UNPACKED_BYTES = 8 * 2**30
MAX_RECORD_BYTES = 256 * 2**20
MAX_XML_BYTES = 32 * 2**20
"""Lower, since a tree takes many times the memory of its text."""
_SUFFIXES = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xml"}
_ENCRYPTED = 0x1


_READERS: list[tuple[set[str], Callable[[bytes, Gathered], None]]] = [
    ({"ts", "ms_played"}, spotify.read_extended_play),
    ({"endTime", "msPlayed"}, spotify.read_recent_play),
    ({"tracks", "albums"}, spotify.read_library),
    ({"playlists"}, spotify.read_playlists),
    ({"items", "href"}, spotify.read_top_artists),
    ({"recenttracks"}, lastfm.read_response),
    ({"topartists"}, lastfm.read_response),
    ({"track", "@attr"}, lastfm.read_response),
    ({"error", "message"}, lastfm.read_response),
    ({"artist", "name", "url"}, lastfm.read_tracks),
    ({"artist", "name", "date"}, lastfm.read_tracks),
    ({"username", "scrobbles"}, lastfm.read_scrobbles),
    ({"listened_at", "track_metadata"}, listenbrainz.read_listen),
    ({"payload"}, listenbrainz.read_response),
    ({"subsonic-response"}, subsonic.read_response),
    ({"source", "artists"}, lambda document, into: into.snapshots.append(loads(document, Snapshot))),
]
"""The keys by which a file's first record is known, and what reads each of its records."""


def read_path(path: Path, into: Gathered) -> int:
    """Read a file, a zip or a folder, and return how many files were in a known format."""
    with reading(path):
        if path.is_dir():
            return sum(read_path(file, into) for file in _files_under(path))
        if path.suffix.lower() == ".zip" or (path.is_file() and zipfile.is_zipfile(path)):
            return _read_zip(path, into)
        with path.open("rb") as file:
            return _read_file(file, into)


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if _may_hold_data(name, {".zip", *_SUFFIXES}))


def _may_hold_data(name: str, suffixes: set[str]) -> bool:
    path = PurePosixPath(name)
    return path.suffix.lower() in suffixes and not path.name.startswith(".")  # macOS adds a ._ twin of each file.


def _read_zip(path: Path, into: Gathered) -> int:
    known = 0
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if _may_hold_data(member.filename, _SUFFIXES)]
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB")
        if any(member.flag_bits & _ENCRYPTED for member in members):
            raise ValueError("it has a password; unpack it and give the folder")
        for member in members:
            with reading(f"{member.filename} in {path}"), archive.open(member) as file:
                known += _read_file(file, into)
    return known


def _read_file(raw: IO[bytes], into: Gathered) -> bool:
    stream: Any = raw
    with io.TextIOWrapper(io.BufferedReader(stream, 2**16), "utf-8") as text:
        if (documents := _documents(text)) is None:
            return lastfm.read_csv(text, into)
        first = next(documents, b"null")
        keys = _keys(first)
        if not (read := next((reader for marks, reader in _READERS if marks <= keys), None)):
            return False
        for number, document in enumerate(chain([first], documents), 1):
            try:
                read(document, into)
            except ValueError as error:
                raise ValueError(f"record {number:,}: {error}") from None
    return True


def _keys(document: bytes) -> set[str]:
    """The keys of an object, or of the first one on a page of them."""
    if document.startswith(b"["):
        document = bytes(next(iter(loads(document, list[msgspec.Raw])), b""))
    return set(loads(document, dict[str, msgspec.Raw])) if document.lstrip().startswith(b"{") else set()


def _documents(text: TextIO) -> Iterator[bytes] | None:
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
