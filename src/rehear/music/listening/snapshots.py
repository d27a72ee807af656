"""What one source says about a listener at one moment."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from rehear.music.failures import report_failure
from rehear.music.identity import by_artist, valid_mbid
from rehear.music.listening.genres import clean_genres
from rehear.music.profile import Count, GenreSource, PreferenceBasis, StrictRecord


class SourceArtist(StrictRecord):
    name: str
    play_count: int = 0
    """The source's raw number, which is the evidence unless there is a `preference_score`."""
    mbid: str | None = None
    genres: list[str] = []
    genre_source: GenreSource = "native"
    preference_score: float | None = None
    preference_basis: PreferenceBasis = "source-weight"


class Activity(StrictRecord):
    """The listens between two Unix times."""

    listen_count: Count
    from_ts: int
    to_ts: int


class Snapshot(StrictRecord):
    source: Annotated[str, Meta(min_length=1)]
    artists: list[SourceArtist]
    activity: list[Activity] = []


def take_snapshots(sources: Mapping[str, Callable[[], Snapshot]]) -> list[Snapshot]:
    """Call each source in turn. One that fails is logged and left out."""
    snapshots = []
    for name, fetch in sources.items():
        try:
            snapshots.append(fetch())
        except Exception as error:
            report_failure(name, error)
    return snapshots


def ranked_snapshot(source: str, windows: Iterable[Sequence[SourceArtist] | None]) -> Snapshot:
    """Merge top lists, such as Spotify's three time ranges, in which None is a list that could not be fetched.

    An artist scores 1 / their best rank. Windows overlap, so they are never added, and the number in such a list is
    popularity with everyone, so it is no evidence.
    """
    ranked = [(rank, row) for window in windows for rank, row in enumerate(window or (), 1)]
    ranked.sort(key=lambda pair: pair[0])
    scored = [replace(row, preference_score=1 / rank, preference_basis="rank") for rank, row in ranked]
    groups = by_artist(scored, lambda row: (row.name, valid_mbid(row.mbid)))
    artists = [
        replace(
            rows[0],
            mbid=identity.mbid,
            play_count=max(row.play_count for row in rows),
            genres=clean_genres(genre for row in rows for genre in row.genres),
        )
        for identity, rows in groups.items()
    ]
    return Snapshot(source, artists)


def membership_snapshot(source: str, artists: Iterable[SourceArtist]) -> Snapshot:
    """A set of favourites, such as starred artists, whose order means nothing."""
    return Snapshot(source, [replace(row, preference_score=1, preference_basis="membership") for row in artists])
