"""Last.fm's API responses, and the files that export tools make from them."""

import re
from functools import lru_cache
from typing import TextIO

from msgspec import Struct, field

from rehear.music.exports.tallies import Gathered, listed
from rehear.music.files import named_rows, unix_time
from rehear.toolkit import loads

_HEADINGS = {
    "artist": ("artist", "artistname"),
    "mbid": ("artistmbid",),
    "title": ("track", "trackname", "title"),
    "time": ("uts", "timestamp", "utctime", "date", "datetime"),
    "spare_time": ("utctime",),
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WRITTEN_TIME = re.compile(r"(\d\d?[\s-][A-Za-z]{3,9}[\s-]\d{4}),?\s+(\d\d?):(\d\d)(?::\d\d)?")
_NUMBER = re.compile(r"\d+(\.\d*)?")
_ANY_DATE = re.compile(r"\d+[\s./-]\w+[\s./-]\d+,?[\sT]+\d+:\d\d")
_MILLISECONDS_FROM = 1e11


class _LastfmArtist(Struct):
    name: str = ""
    text: str = field(name="#text", default="")
    mbid: str | None = None
    playcount: int | str = 0


class _Date(Struct):
    uts: int | str


class _Track(Struct):
    artist: _LastfmArtist
    name: str | None = None
    date: _Date | None = None
    """None for the track that is playing now."""


class _Page(Struct):
    track: list[_Track] | _Track | None = None
    artist: list[_LastfmArtist] | _LastfmArtist | None = None


class _LastfmResponse(Struct):
    recenttracks: _Page | None = None
    topartists: _Page | None = None
    track: list[_Track] | _Track | None = None
    """Some tools save each page without its envelope."""
    error: int | None = None


class _Scrobble(Struct):
    artist: str
    track: str | None = None
    date: float | str | None = None


class _Scrobbles(Struct):
    scrobbles: list[_Scrobble]


def read_scrobbles(document: bytes, into: Gathered) -> None:
    """The JSON that lastfmstats.com saves."""
    for scrobble in loads(document, _Scrobbles).scrobbles:
        if scrobble.date is not None:
            into.lastfm_plays.add((scrobble.artist, None), scrobble.track, _seconds(str(scrobble.date)))


def read_response(document: bytes, into: Gathered) -> None:
    response = loads(document, _LastfmResponse)
    if response.error is not None:
        raise ValueError(f"it holds Last.fm's error {response.error} in place of data; fetch it again")
    _add_tracks(listed((response.recenttracks or response).track), into)
    for artist in listed(response.topartists.artist if response.topartists else None):
        into.lastfm_top.add((artist.name, artist.mbid), int(artist.playcount))


def read_tracks(document: bytes, into: Gathered) -> None:
    _add_tracks(listed(loads(document, list[_Track] | _Track)), into)


def _add_tracks(tracks: list[_Track], into: Gathered) -> None:
    for track in tracks:
        if track.date:
            artist = (track.artist.name or track.artist.text, track.artist.mbid)
            into.lastfm_plays.add(artist, track.name, int(track.date.uts))


def read_csv(file: TextIO, into: Gathered) -> bool:
    """Whether the file is a table of plays."""
    if not (rows := named_rows(file, _HEADINGS, {"artist", "title", "time"}, _headerless)):
        return False
    for number, (artist, mbid, title, time, spare_time) in rows:
        if not (written := time or spare_time):  # The track that is playing now.
            continue
        try:
            into.lastfm_plays.add((artist, mbid), title, _seconds(written))
        except ValueError:
            if written.casefold() not in _HEADINGS["time"]:  # The header again, where two files were joined.
                raise ValueError(
                    f"line {number}: the time {written[:40]!r} must be in Unix seconds, "
                    "or written like '31 Jan 2024 18:05' or '2024-01-31 18:05'"
                ) from None
    return True


def _headerless(cells: list[str]) -> dict[str, int]:
    """Artist, album, track, date."""
    dated = len(cells) >= 4 and _ANY_DATE.match(cells[3]) and not any(cells[4:])
    return {"artist": 0, "title": 2, "time": 3} if dated else {}


def _seconds(written: str) -> float:
    if _NUMBER.fullmatch(written):
        number = float(written)
        return number / 1000 if number >= _MILLISECONDS_FROM else number
    if found := _WRITTEN_TIME.fullmatch(written):
        return _midnight(found[1]) + int(found[2]) * 3600 + int(found[3]) * 60
    return unix_time(written)


@lru_cache(maxsize=2**14)
def _midnight(date: str) -> float:
    # Not `strptime`, whose month names follow the locale while Last.fm's are always English.
    day, month, year = re.split(r"[\s-]", date)
    return unix_time(f"{year}-{_MONTHS.index(month[:3].lower()) + 1:02}-{day:0>2}")
