"""From recommended artists to a playlist, with an account of what became of each artist."""

import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from rehear import RehearError
from rehear.music.files import aware
from rehear.music.identity import Artist, by_artist, plain_mbid
from rehear.music.listening import clean_genres, report_failure
from rehear.music.profile import Count, StrictRecord, trimmed_name
from rehear.toolkit import Record, dumps, loads, name_key, read_file

Strategy = Literal["audition", "weekly_digest", "genre_focus", "mood_mix", "rediscover"]

_RECENT = timedelta(days=7)
_FORGOTTEN = timedelta(days=30)
_MOOD_GENRES = {
    "chill": ("ambient", "downtempo", "lo-fi", "lounge", "trip hop"),
    "dark": ("doom", "goth", "industrial", "black metal"),
    "energetic": ("dance", "drum and bass", "metal", "punk", "techno"),
    "focus": ("ambient", "classical", "instrumental", "minimal", "post-rock"),
    "happy": ("disco", "funk", "pop", "reggae"),
    "melancholy": ("blues", "fado", "shoegaze", "slowcore"),
}
PlayableSource = Literal["local", "spotify", "deezer"]
TrackSource = Literal[PlayableSource, "musicbrainz"]
Status = Literal["resolved", "limited", "error", "unmatched", "unavailable"]

SEARCH_SIZE = 25
"""Far more hits than are needed, so that other artists' cannot crowd out the right ones."""

_REFERENCE_FIELDS = {"local": "local_path", "spotify": "spotify_uri", "deezer": "deezer_id", "musicbrainz": "mbid"}
_RANKED = {"spotify", "deezer"}
_DASHES = re.compile("[\u2010-\u2015\u2212]")


class Candidate(Record):
    """A recommended artist. A row of a model's answer is one as it stands."""

    artist_name: str
    mbid: str | None = None
    score: float | None = None
    confidence: float = 0
    """Stands in for a missing score."""
    genres: list[str] = []
    status: Literal["pending", "approved", "rejected"] = "pending"
    approved_at: datetime | None = None

    def __post_init__(self) -> None:
        self.artist_name = trimmed_name(self.artist_name)


class _Answer(Record):
    recommendations: list[Candidate]


class PlaylistConfig(StrictRecord):
    strategy: Strategy = "audition"
    size: int = 25
    track_source_priority: tuple[PlayableSource, ...] = ("spotify",)
    genre: str | None = None
    mood: str | None = None

    @property
    def tracks_per_artist(self) -> int:
        return 1 if self.strategy == "audition" else 3


def read_candidates(path: str | os.PathLike[str]) -> list[Candidate]:
    """A JSON array of recommendations, alone or under `recommendations`, as models answer."""
    found: list[Candidate] | _Answer = read_file(Path(path), list[Candidate] | _Answer, "list of recommendations")
    return found.recommendations if isinstance(found, _Answer) else found


def select_artists(candidates: Iterable[Candidate], config: PlaylistConfig, now: datetime) -> list[Artist]:
    """The best distinct artists of the strategy's pool, as many as would fill the playlist."""
    check_config(config)
    pool = list(filter(_belongs(config, aware(now)), candidates))
    pool.sort(key=lambda each: -(each.confidence if each.score is None else each.score))
    groups = by_artist(pool, lambda each: (each.artist_name, plain_mbid(each.mbid)))
    artists = [Artist(group[0].artist_name, identity.mbid) for identity, group in groups.items()]
    return artists[: math.ceil(config.size / config.tracks_per_artist)]


def check_config(config: PlaylistConfig) -> None:
    try:
        loads(dumps(config), PlaylistConfig)  # A record that was made in Python has not been validated.
    except ValueError as error:
        raise RehearError(f"The playlist's settings are not valid: {error}.") from None
    if config.size < 1:
        raise RehearError(f"A playlist's size must be at least 1, not {config.size}.")
    for strategy, setting, value in (("genre_focus", "genre", config.genre), ("mood_mix", "mood", config.mood)):
        if (config.strategy == strategy) != bool(name_key(value or "")):
            raise RehearError(f"The strategy {strategy} needs a {setting}, and no other strategy takes one.")


def _belongs(config: PlaylistConfig, now: datetime) -> Callable[[Candidate], bool]:
    genre, mood = name_key(config.genre or ""), name_key(config.mood or "")
    words = (mood, *_MOOD_GENRES.get(mood, ()))

    def belongs(candidate: Candidate) -> bool:
        if config.strategy == "audition":
            return candidate.status == "pending"
        if candidate.status != "approved":
            return False
        genres = list(map(name_key, clean_genres(candidate.genres)))
        if config.strategy == "genre_focus":
            return genre in genres
        if config.strategy == "mood_mix":
            return any(word in each for each in genres for word in words)
        if candidate.approved_at is None:
            return False
        age = now - aware(candidate.approved_at)
        return age <= _RECENT if config.strategy == "weekly_digest" else age > _FORGOTTEN

    return belongs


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


def credit_key(name: str) -> str:
    """The name key, with every dash alike: MusicBrainz spells with typographic ones, and shops do not."""
    return _DASHES.sub("-", name_key(name))


def find_tracks(
    artist: Artist, count: int, priority: Sequence[PlayableSource], providers: Mapping[TrackSource, TrackProvider]
) -> tuple[Status, list[Track]]:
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
            return "resolved", [Track(artist.name, hit.title, source, **{field: hit.reference}) for hit in hits[:count]]
        status = "error" if status == "error" else "unmatched"
    return status, []


def _is_track_by(artist: Artist, hit: Hit) -> bool:
    mbid = plain_mbid(artist.mbid)
    namesake = mbid and hit.artist_mbids and mbid not in map(plain_mbid, hit.artist_mbids)
    credited = credit_key(artist.name) in map(credit_key, hit.artists)
    return bool(credited and not namesake and hit.title.strip() and hit.reference.strip())


class Pace(NamedTuple):
    """How gently providers are asked: so many artists at once, and so many seconds between two starts."""

    at_once: int = 2
    interval: float = 0.5


POLITE = Pace()
UNPACED = Pace(1, 0)


class ArtistOutcome(Record, kw_only=True, omit_defaults=True):
    artist_name: str
    artist_mbid: str | None = None
    status: Status
    resolved_track_count: Count
    included_track_count: Count
    title_only: bool = False
    """The tracks are MusicBrainz recordings, which cannot be played."""


class Resolution(Record):
    requested_artist_count: Count
    resolved_artist_count: Count
    """Artists with matching tracks, whether or not any fitted."""
    included_artist_count: Count
    track_count: Count
    outcomes: list[ArtistOutcome]


class Playlist(Record):
    tracks: list[Track]
    artist_count: Count
    """Artists selected."""
    strategy: Strategy
    resolution: Resolution


def generate_playlist(
    candidates: Iterable[Candidate],
    config: PlaylistConfig,
    providers: Mapping[TrackSource, TrackProvider],
    *,
    now: datetime | None = None,
    pace: Pace = POLITE,
) -> Playlist:
    artists = select_artists(candidates, config, now or datetime.now(UTC))
    return resolve_artists(artists, config, providers, pace=pace)


def resolve_artists(
    artists: list[Artist],
    config: PlaylistConfig,
    providers: Mapping[TrackSource, TrackProvider],
    *,
    pace: Pace = POLITE,
) -> Playlist:
    """An artist without tracks is not replaced and no title is made up, so a playlist can be short."""
    check_config(config)
    if unknown := providers.keys() - get_args(TrackSource):
        raise RehearError(f"A provider must be one of {', '.join(get_args(TrackSource))}, not {min(unknown)!r}.")
    tracks: list[Track] = []
    outcomes = []
    for artist, (status, found) in zip(artists, _look_up(artists, config, providers, pace), strict=True):
        included = found[: config.size - len(tracks)]
        tracks += included
        outcomes.append(
            ArtistOutcome(
                artist_name=artist.name,
                artist_mbid=artist.mbid,
                status="limited" if found and not included else status,
                resolved_track_count=len(found),
                included_track_count=len(included),
                title_only=any(track.source == "musicbrainz" for track in found),
            )
        )
    resolution = Resolution(
        requested_artist_count=len(artists),
        resolved_artist_count=sum(outcome.resolved_track_count > 0 for outcome in outcomes),
        included_artist_count=sum(outcome.included_track_count > 0 for outcome in outcomes),
        track_count=len(tracks),
        outcomes=outcomes,
    )
    return Playlist(tracks, len(artists), config.strategy, resolution)


def _look_up(
    artists: list[Artist], config: PlaylistConfig, providers: Mapping[TrackSource, TrackProvider], pace: Pace
) -> list[tuple[Status, list[Track]]]:
    turn = threading.Lock()
    next_start = 0.0

    def look_up(artist: Artist) -> tuple[Status, list[Track]]:
        nonlocal next_start
        with turn:
            time.sleep(max(0, next_start - time.monotonic()))
            next_start = time.monotonic() + pace.interval
        return find_tracks(artist, config.tracks_per_artist, config.track_source_priority, providers)

    with ThreadPoolExecutor(pace.at_once) as pool:
        return list(pool.map(look_up, artists))
