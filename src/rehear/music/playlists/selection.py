"""Which recommended artists a playlist is made from."""

import math
import os
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from rehear.errors import RehearError
from rehear.jsonio import Record, dumps, loads, read_file
from rehear.music.identity import Artist, by_artist, plain_mbid
from rehear.music.listening.genres import clean_genres
from rehear.music.playlists.tracks import PlayableSource
from rehear.music.profile import StrictRecord, trimmed_name
from rehear.music.times import aware
from rehear.scoring.names import name_key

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
