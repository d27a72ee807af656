"""A music collection, listed in a CSV or JSON file."""

import os
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from rehear import RehearError
from rehear.music.files import named_rows, reading
from rehear.music.identity import Artist, Identities, Mention, by_artist, is_placeholder, plain_mbid
from rehear.music.playlists import Hit, credit_key
from rehear.toolkit import Record, read_file

_HEADINGS = {
    "artist": ("artist", "artistname", "albumartist"),
    "title": ("title", "track", "trackname", "song"),
    "path": ("path", "file", "filename", "location"),
    "artist_mbid": ("artistmbid", "mbartistid", "musicbrainzartistid"),
    "genre": ("genre", "genres"),
}
"""In the order of an entry's fields."""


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
        credited = [entry for entry in entries if not is_placeholder(entry.artist)]
        self._identities = Identities(map(_mention, credited))
        self._entries = by_artist(credited, _mention, self._identities)
        self._named: defaultdict[str, list[LibraryEntry]] = defaultdict(list)
        for entry in credited:
            self._named[credit_key(entry.artist)].append(entry)
        self.has_tracks = any(entry.title and entry.path for entry in credited)

    def artists(self) -> list[Artist]:
        """Each artist once, so that a large discography is no likelier to be drawn."""
        return [Artist(entries[0].artist.strip(), identity.mbid) for identity, entries in self._entries.items()]

    def genres(self, artist: Artist) -> list[str]:
        """A name that several artists here share gets the genres of none of them."""
        entries = self._by(artist)
        if len({plain_mbid(entry.artist_mbid) for entry in entries} - {None}) > 1:
            return []
        return list(dict.fromkeys(entry.genre for entry in entries if entry.genre))

    def search(self, artist: Artist, limit: int) -> list[Hit]:
        hits = (Hit([artist.name], each.title, each.path) for each in self._by(artist) if each.title and each.path)
        return list(islice(hits, limit))

    def _by(self, artist: Artist) -> list[LibraryEntry]:
        """An MBID finds its artist under any spelling, and never finds a namesake."""
        named = self._named.get(credit_key(artist.name), [])
        if not (mbid := plain_mbid(artist.mbid)):
            return named
        return self._entries.get(self._identities.of(artist.name, mbid)) or [
            entry for entry in named if not self._identities.of(*_mention(entry)).mbid
        ]


def _mention(entry: LibraryEntry) -> Mention:
    return credit_key(entry.artist), plain_mbid(entry.artist_mbid)


def read_library(*paths: str | os.PathLike[str]) -> Library:
    return Library(entry for path in paths for entry in _read_entries(Path(path)))


def _read_entries(path: Path) -> list[LibraryEntry]:
    if path.suffix.lower() == ".json":
        entries: list[LibraryEntry] = read_file(path, list[LibraryEntry], "library")
        return entries
    with reading(path), path.open(encoding="utf-8") as file:
        if not (rows := named_rows(file, _HEADINGS, {"artist"})):
            raise RehearError(
                f"The library {path} needs a header with an artist column, and title and path for tracks."
            )
        return [LibraryEntry(artist, *(cell or None for cell in cells)) for _, (artist, *cells) in rows]
