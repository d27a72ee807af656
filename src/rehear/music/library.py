"""A music collection, listed in a CSV or JSON file."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from rehear.errors import RehearError
from rehear.jsonio import Record, read_file
from rehear.music.files import reading
from rehear.music.identity import Artist, plain_mbid
from rehear.music.playlists.tracks import Hit, credit_key
from rehear.music.tables import read_table

_HEADINGS = {
    "artist": ("artist", "artistname", "albumartist"),
    "title": ("title", "track", "trackname", "song"),
    "path": ("path", "file", "filename", "location"),
    "artist_mbid": ("artistmbid", "mbartistid", "musicbrainzartistid"),
    "genre": ("genre", "genres"),
}


class LibraryEntry(Record):
    artist: str
    title: str | None = None
    path: str | None = None
    artist_mbid: str | None = None
    genre: str | None = None
    """One genre, or several with semicolons between them."""


class Library:
    """Supplies seeds (`artists`), missing genres (`genres`) and tracks (`search`, a track provider)."""

    def __init__(self, entries: Iterable[LibraryEntry]) -> None:
        self._entries: defaultdict[str, list[LibraryEntry]] = defaultdict(list)
        for entry in entries:
            if key := credit_key(entry.artist):
                self._entries[key].append(entry)

    def artists(self) -> list[Artist]:
        """Each artist once, so that a large discography is no likelier to be drawn."""
        found = []
        for entries in self._entries.values():
            mbids = dict.fromkeys(filter(None, (plain_mbid(entry.artist_mbid) for entry in entries)))
            found += [Artist(entries[0].artist.strip(), mbid) for mbid in mbids] or [Artist(entries[0].artist.strip())]
        return found

    def genres(self, artist: Artist) -> list[str]:
        return [entry.genre for entry in self._by(artist) if entry.genre]

    def search(self, artist: Artist, limit: int) -> list[Hit]:
        hits = [
            Hit([entry.artist], entry.title, entry.path) for entry in self._by(artist) if entry.title and entry.path
        ]
        return hits[:limit]

    def _by(self, artist: Artist) -> list[LibraryEntry]:
        mbid = plain_mbid(artist.mbid)
        named = self._entries.get(credit_key(artist.name), [])
        return [entry for entry in named if not mbid or plain_mbid(entry.artist_mbid) in (None, mbid)]


def read_library(*paths: str | os.PathLike[str]) -> Library:
    return Library(entry for path in paths for entry in _read_entries(Path(path)))


def _read_entries(path: Path) -> list[LibraryEntry]:
    if path.suffix.lower() == ".json":
        entries: list[LibraryEntry] = read_file(path, list[LibraryEntry], "library")
        return entries
    with reading(path), path.open("rb") as file:
        if not (table := read_table(file, _HEADINGS, {"artist"})):
            raise RehearError(
                f"The library {path} needs a header with an artist column, and title and path for tracks."
            )
        return [
            LibraryEntry(**{column: cells[position].strip() for column, position in table.columns.items()})
            for _, cells in table.rows
        ]
