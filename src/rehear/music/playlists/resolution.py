"""Look every selected artist up, apply the size cap, and count each stage separately."""

import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import NamedTuple, get_args

from rehear.errors import RehearError
from rehear.jsonio import Record
from rehear.music.identity import Artist
from rehear.music.playlists.selection import Candidate, PlaylistConfig, Strategy, check_config, select_artists
from rehear.music.playlists.tracks import Lookup, Status, Track, TrackProvider, TrackSource, find_tracks
from rehear.music.profile import Count


class Pace(NamedTuple):
    """How gently providers are asked: so many artists at once, and so many seconds between two starts."""

    at_once: int = 2
    interval: float = 0.5


POLITE = Pace()
UNPACED = Pace(1, 0)


class Outcome(Record, kw_only=True, omit_defaults=True):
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
    outcomes: list[Outcome]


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
            Outcome(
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
) -> list[Lookup]:
    turn = threading.Lock()
    next_start = 0.0

    def look_up(artist: Artist) -> Lookup:
        nonlocal next_start
        with turn:
            time.sleep(max(0, next_start - time.monotonic()))
            next_start = time.monotonic() + pace.interval
        return find_tracks(artist, config.tracks_per_artist, config.track_source_priority, providers)

    with ThreadPoolExecutor(pace.at_once) as pool:
        return list(pool.map(look_up, artists))
