"""What is known about one listener's taste, and the fixture in which it is evaluated."""

from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from rehear.toolkit import Record

MAX_ARTISTS = 20
MAX_GENRES = 10
MAX_NAME_LENGTH = 200
MAX_NEIGHBORS = 20
MAX_ROWS = 100
MAX_EXCLUDED_ARTISTS = 50
MAX_DESCRIPTION_LENGTH = 500
FIXTURE_ID = r"^[a-z0-9]+(-[a-z0-9]+)*\Z"

Cohort = Literal[
    "established", "niche", "non-english", "ambiguous-name", "cold-start", "eclectic", "sparse-history", "personal"
]
Locale = Literal["en", "es", "fr", "de", "pt-BR", "it", "nl", "ro", "pl", "tr", "uk", "ru", "ja", "ko", "zh-CN"]
PreferenceBasis = Literal["rank", "membership", "source-weight"]
GenreSource = Literal["native", "library", "artist-cache"]
Trend = Literal["increasing", "stable", "decreasing"]
Count = Annotated[int, Meta(ge=0)]


class StrictRecord(Record, forbid_unknown_fields=True, omit_defaults=True):
    """A record that refuses unknown keys and leaves absent ones out."""


def trimmed_name(name: str) -> str:
    """A name without the space around it. Decoding reports the `ValueError` for a blank one with its path."""
    if not (trimmed := name.strip()):
        raise ValueError("A name cannot be blank")
    return trimmed


class ProfileArtist(StrictRecord, kw_only=True):
    name: str
    mbid: str | None = None
    play_count: Count
    """The source's own number. It is not always plays, and means nothing beside another source's."""
    taste_weight: Annotated[float, Meta(ge=0, le=1)] | None = None
    """The artist's share of the evidence in the source that favours them most."""
    preference_basis: PreferenceBasis | None = None
    source: Annotated[str, Meta(min_length=1)]
    genres: list[str] | None = None
    """None means untagged, never disliked."""
    genre_source: GenreSource | None = None

    def __post_init__(self) -> None:
        self.name = trimmed_name(self.name)
        if self.genres:
            self.genres = [trimmed_name(genre) for genre in self.genres]


class GenreWeight(StrictRecord):
    name: str
    weight: Annotated[float, Meta(ge=0)]

    def __post_init__(self) -> None:
        self.name = trimmed_name(self.name)


class GenreCoverage(StrictRecord):
    covered_artists: Count
    pending_artists: Count
    total_artists: Count


class ListeningPatterns(StrictRecord):
    total_listens: Count
    recent_trend: Trend


class TasteProfile(StrictRecord, kw_only=True):
    """Artists and genres, strongest first. Only a fixture's profile has bounds on its lengths."""

    top_artists: list[ProfileArtist]
    top_genres: list[GenreWeight]
    other_artists: list[str] = []
    """Everyone else whom the listener has played, strongest first. They are excluded too."""
    genre_coverage: GenreCoverage | None = None
    listening_patterns: ListeningPatterns
    response_locale: Locale | None = None
    prompt_locale: Locale | None = None

    def played(self) -> list[str]:
        return [*(artist.name for artist in self.top_artists), *self.other_artists]


class Fixture(StrictRecord, kw_only=True):
    """A profile, with what is expected of the recommendations for it."""

    id: Annotated[str, Meta(pattern=FIXTURE_ID)]
    cohort: Cohort
    description: Annotated[str, Meta(min_length=1, max_length=MAX_DESCRIPTION_LENGTH)]
    profile: TasteProfile
    expected_neighbors: Annotated[list[str], Meta(max_length=MAX_NEIGHBORS)]
    """One of them should be recommended. Empty turns that check off."""
    excluded_artists: Annotated[list[str], Meta(max_length=MAX_EXCLUDED_ARTISTS)] = []
    aliases: dict[str, list[str]] = {}
    """A name, and the other names of the same artist."""
    family: str | None = None
    """Shared by the cuts of one listener."""
    later_artists: list[str] = []
    """A back-test's labels. They count as neighbours, and may be any number."""
    baselines: dict[str, list[str]] = {}
    """Lists that need no model."""

    def __post_init__(self) -> None:
        artists, genres = self.profile.top_artists, self.profile.top_genres
        if len(artists) > MAX_ARTISTS:
            raise ValueError(f"A fixture has at most {MAX_ARTISTS} topArtists, not {len(artists)}")
        if len(genres) > MAX_GENRES:
            raise ValueError(f"A fixture has at most {MAX_GENRES} topGenres, not {len(genres)}")
        self.expected_neighbors = list(map(trimmed_name, self.expected_neighbors))
        self.excluded_artists = list(map(trimmed_name, self.excluded_artists))
        names = [*(genre.name for genre in genres), *self.expected_neighbors, *self.excluded_artists]
        names += [name for artist in artists for name in (artist.name, *(artist.genres or ()))]
        for name in names:
            if not fits_fixture(name):
                raise ValueError(f"The name {name[:30]!r}... is longer than {MAX_NAME_LENGTH} characters")

    def expected(self) -> dict[str, Any]:
        """What the list contract is to check."""
        parts = {
            "neighbors": [*self.expected_neighbors, *self.later_artists],
            "exclude": [*self.profile.played(), *self.excluded_artists],
            "aliases": self.aliases,
            "loose": bool(self.later_artists or self.profile.other_artists),
            "baselines": self.baselines,
        }
        return {name: part for name, part in parts.items() if part}


def fixture_profile(profile: TasteProfile) -> TasteProfile:
    """The strongest artists and genres that a fixture can hold. An overlong name is left out, since cut it is wrong."""
    artists = [artist for artist in profile.top_artists if fits_fixture(artist.name)]
    return replace(
        profile,
        top_artists=[_without_overlong_genres(artist) for artist in artists[:MAX_ARTISTS]],
        other_artists=[artist.name for artist in artists[MAX_ARTISTS:]],
        top_genres=[genre for genre in profile.top_genres if fits_fixture(genre.name)][:MAX_GENRES],
    )


def fits_fixture(name: str) -> bool:
    return len(name) <= MAX_NAME_LENGTH


def _without_overlong_genres(artist: ProfileArtist) -> ProfileArtist:
    genres = [genre for genre in artist.genres or () if fits_fixture(genre)]
    return replace(artist, genres=genres or None, genre_source=artist.genre_source if genres else None)
