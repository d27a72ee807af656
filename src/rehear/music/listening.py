"""From what each music service says about a listener to one taste profile.

Sources count in different units, so each is turned into shares before any two meet.
"""

import logging
import math
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, get_args

from msgspec import Meta
from msgspec.structs import replace

from rehear.music.identity import Artist, Identities, by_artist, valid_mbid
from rehear.music.profile import (
    Count,
    GenreCoverage,
    GenreSource,
    GenreWeight,
    ListeningPatterns,
    PreferenceBasis,
    ProfileArtist,
    StrictRecord,
    TasteProfile,
    Trend,
)
from rehear.toolkit import name_key

GenreLookup = Callable[[Artist], Iterable[str]]

_RISING, _FALLING = 1.1, 0.9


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


def report_failure(source: str, error: Exception) -> str:
    """Log and return the kind of error. Its text is left out, since it may quote a URL with a key in it."""
    kind = type(error).__name__
    logging.getLogger("rehear.music").warning("The source %s failed with %s.", source, kind)
    return kind


def analyze(
    snapshots: Iterable[Snapshot],
    *,
    library_genres: GenreLookup | None = None,
    cached_genres: GenreLookup | None = None,
) -> TasteProfile:
    """The profile of every artist in the snapshots. The library, then the cache, is asked about untagged ones."""
    snapshots = list(snapshots)
    sources = [[_mention(row, each.source) for row in each.artists if name_key(row.name)] for each in snapshots]
    # Decided over all sources at once: one source alone may not show that a name belongs to two artists.
    identities = Identities((artist.name, artist.mbid) for source in sources for artist in source)
    artists = _merged((artist for source in sources for artist in _as_shares(_merged(source, identities))), identities)
    if library_genres:
        artists = [_tagged(artist, library_genres, "library") for artist in artists]
    if cached_genres:
        artists = [_tagged(artist, cached_genres, "artist-cache") for artist in artists]
    covered = sum(bool(artist.genres) for artist in artists)
    return TasteProfile(
        top_artists=artists,
        top_genres=weigh_genres(artists),
        genre_coverage=GenreCoverage(covered, len(artists) - covered, len(artists)),
        listening_patterns=_patterns(next((each.activity for each in snapshots if each.activity), [])),
    )


def _mention(row: SourceArtist, source: str) -> ProfileArtist:
    """A tidy row, whose weight is still the source's raw evidence."""
    evidence = row.play_count if row.preference_score is None else row.preference_score
    genres = clean_genres(row.genres)
    return ProfileArtist(
        name=row.name,
        mbid=valid_mbid(row.mbid),
        play_count=max(0, row.play_count),
        taste_weight=evidence if 0 < evidence < math.inf else 0,
        preference_basis=row.preference_basis,
        source=source,
        genres=genres or None,
        genre_source=row.genre_source if genres else None,
    )


def _as_shares(artists: Sequence[ProfileArtist]) -> list[ProfileArtist]:
    evidence = [artist.taste_weight or 0 for artist in artists]
    # Scaled by the largest first, since the plain sum can overflow.
    largest = max(evidence, default=0) or 1
    total = math.fsum(each / largest for each in evidence) or 1
    return [
        replace(artist, taste_weight=each / largest / total) for artist, each in zip(artists, evidence, strict=True)
    ]


def _merged(mentions: Iterable[ProfileArtist], identities: Identities) -> list[ProfileArtist]:
    """Each artist's strongest mention, strongest first. Nothing is added up, so a repeat changes nothing."""
    groups = by_artist(sorted(mentions, key=_strongest_first), lambda each: (each.name, each.mbid), identities)
    return [
        replace(
            group[0],
            mbid=identity.mbid,
            genres=clean_genres(genre for mention in group for genre in mention.genres or ()) or None,
            genre_source=min(
                (mention.genre_source for mention in group if mention.genre_source),
                key=get_args(GenreSource).index,
                default=None,
            ),
        )
        for identity, group in groups.items()
    ]


def _strongest_first(artist: ProfileArtist) -> tuple[float, str, str, str, int, list[str]]:
    weight = artist.taste_weight or 0
    return -weight, artist.source, artist.name, artist.mbid or "", -artist.play_count, artist.genres or []


def _tagged(artist: ProfileArtist, look_up: GenreLookup, source: GenreSource) -> ProfileArtist:
    if artist.genres or not (genres := clean_genres(look_up(Artist(artist.name, artist.mbid)))):
        return artist
    return replace(artist, genres=genres, genre_source=source)


def _patterns(activity: Iterable[Activity]) -> ListeningPatterns:
    counts = [bucket.listen_count for bucket in sorted(activity, key=lambda bucket: bucket.from_ts)]
    change = counts[-1] / counts[-2] if len(counts) > 1 and counts[-2] else 1
    trend: Trend = "increasing" if change > _RISING else "decreasing" if change < _FALLING else "stable"
    return ListeningPatterns(sum(counts), trend)


def clean_genres(tags: Iterable[str]) -> list[str]:
    """Split lists at semicolons, drop bare numbers (old ID3 codes, years), and keep the first of each spelling."""
    genres: dict[str, str] = {}
    for tag in tags:
        for piece in unicodedata.normalize("NFC", tag).split(";"):
            if (key := name_key(piece)) and not key.isdigit():
                genres.setdefault(key, " ".join(piece.split()))
    return list(genres.values())


def weigh_genres(artists: Iterable[ProfileArtist]) -> list[GenreWeight]:
    """Each genre gets the whole weight of each of its artists, and the strongest genre is scaled to 1."""
    names: dict[str, str] = {}
    weights: defaultdict[str, list[float]] = defaultdict(list)
    for artist in artists:
        for genre in artist.genres or ():
            weights[names.setdefault(name_key(genre), genre.lower())].append(artist.taste_weight or 0)
    scores = {name: math.fsum(parts) for name, parts in weights.items()}
    if not (top := max(scores.values(), default=0)):
        return []
    genres = [GenreWeight(name, score / top) for name, score in scores.items()]
    return sorted(genres, key=lambda genre: (-genre.weight, genre.name))
