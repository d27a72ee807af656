"""Sources count in different units, so each is turned into shares before any two meet."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import get_args

from msgspec.structs import replace

from rehear.music.identity import Artist, Identities, by_artist, valid_mbid
from rehear.music.listening.genres import clean_genres, weigh_genres
from rehear.music.listening.snapshots import Activity, Snapshot, SourceArtist
from rehear.music.profile import GenreCoverage, GenreSource, ListeningPatterns, ProfileArtist, TasteProfile, Trend
from rehear.scoring.names import name_key

GenreLookup = Callable[[Artist], Iterable[str]]

_RISING, _FALLING = 1.1, 0.9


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
