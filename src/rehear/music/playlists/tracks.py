"""Find one artist's tracks."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from rehear.jsonio import Record
from rehear.music.failures import report_failure
from rehear.music.identity import Artist, plain_mbid
from rehear.scoring.names import name_key

PlayableSource = Literal["local", "spotify", "deezer"]
TrackSource = Literal[PlayableSource, "musicbrainz"]
Status = Literal["resolved", "limited", "error", "unmatched", "unavailable"]

SEARCH_SIZE = 25
"""Far more hits than are needed, so that other artists' cannot crowd out the right ones."""

_REFERENCE_FIELDS = {"local": "local_path", "spotify": "spotify_uri", "deezer": "deezer_id", "musicbrainz": "mbid"}
_RANKED = {"spotify", "deezer"}
_DASHES = re.compile("[\u2010-\u2015\u2212]")


class Hit(Record):
    """A search result, which may well be by someone else."""

    artists: list[str]
    """Everyone who is credited."""
    title: str
    reference: str
    """A path, a Spotify URI, a Deezer id or a recording's MBID."""
    popularity: float = 0
    """Spotify's and Deezer's most popular hits are taken first. Equal ones keep their order."""
    artist_mbids: list[str] = []
    """If given, they tell the artist from a namesake."""


TrackProvider = Callable[[Artist, int], Iterable[Hit]]
"""Searches one source for up to so many tracks by an artist. It raises when the search fails."""


class Track(Record, omit_defaults=True):
    artist_name: str
    track_name: str
    source: TrackSource
    local_path: str | None = None
    spotify_uri: str | None = None
    deezer_id: str | None = None
    mbid: str | None = None


class Lookup(NamedTuple):
    status: Status
    tracks: list[Track]


def credit_key(name: str) -> str:
    """The name key, with every dash alike: MusicBrainz spells with typographic ones, and shops do not."""
    return _DASHES.sub("-", name_key(name))


def find_tracks(
    artist: Artist, count: int, priority: Sequence[PlayableSource], providers: Mapping[TrackSource, TrackProvider]
) -> Lookup:
    """Up to `count` tracks from the first provider that has any. MusicBrainz, which has only titles, comes last."""
    order: list[TrackSource] = [*dict.fromkeys(priority)]
    if plain_mbid(artist.mbid):
        order.append("musicbrainz")
    status: Status = "unavailable"
    for source in filter(providers.__contains__, order):
        try:
            hits = [hit for hit in providers[source](artist, SEARCH_SIZE) if _is_track_by(artist, hit)]
            if source in _RANKED:
                hits.sort(key=lambda hit: -hit.popularity)
        except Exception as error:
            report_failure(source, error)
            status = "error"
            continue
        if hits:
            field = _REFERENCE_FIELDS[source]
            return Lookup(
                "resolved", [Track(artist.name, hit.title, source, **{field: hit.reference}) for hit in hits[:count]]
            )
        status = "error" if status == "error" else "unmatched"
    return Lookup(status, [])


def _is_track_by(artist: Artist, hit: Hit) -> bool:
    mbid = plain_mbid(artist.mbid)
    namesake = mbid and hit.artist_mbids and mbid not in map(plain_mbid, hit.artist_mbids)
    credited = credit_key(artist.name) in map(credit_key, hit.artists)
    return bool(credited and not namesake and hit.title.strip() and hit.reference.strip())
