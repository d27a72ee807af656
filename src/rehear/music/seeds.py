"""Choose the few artists from whom a search for similar ones starts."""

import math
import random as system_random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from rehear import RehearError
from rehear.music.identity import Artist, Identities, plain_mbid
from rehear.music.listening import report_failure
from rehear.music.profile import ProfileArtist, TasteProfile
from rehear.toolkit import Record

T = TypeVar("T")

Random = Callable[[], float]
"""Gives a number from 0 up to 1, as `random.Random(7).random` does."""


class Suggestion(Record):
    name: str
    seed: str
    source: str


class Discovery(Record):
    suggestions: list[Suggestion]
    failures: dict[str, str]
    """The kind of each failing source's first error."""


def select_seeds(
    profile: TasteProfile,
    *,
    limit: int = 30,
    library: Iterable[Artist] = (),
    library_ratio: float = 0.3,
    random: Random = system_random.random,
) -> list[ProfileArtist]:
    """At most `limit` distinct artists: the profile's strongest, with `library_ratio` of the slots for the library.

    Artists of exactly equal weight take turns from call to call. Either pool fills what the other leaves empty.
    """
    if limit < 1:
        raise RehearError(f"The limit on seeds must be at least 1, not {limit}.")
    if not 0 <= library_ratio <= 1:
        raise RehearError(f"The library ratio must be from 0 to 1, not {library_ratio}.")
    listened = _with_ties_shuffled(profile.top_artists, random)
    owned = [
        ProfileArtist(name=name, mbid=mbid, play_count=0, source="library") for name, mbid in library if name.strip()
    ]
    identities = Identities((artist.name, plain_mbid(artist.mbid)) for artist in listened + owned)
    seeds: dict[Artist, ProfileArtist] = {}

    def fill(pool: Iterable[ProfileArtist], size: int) -> None:
        for artist in pool:
            if len(seeds) >= size:
                return
            identity = identities.of(artist.name, plain_mbid(artist.mbid))
            seeds.setdefault(identity, replace(artist, mbid=identity.mbid))

    if owned and library_ratio:
        slots = max(1, math.floor(limit * library_ratio + 0.5))  # `round` would send a half to the even side.
        fill(listened, limit - slots)
        fill(_shuffled(owned, random), limit)
    fill(listened, limit)
    return list(seeds.values())


def find_similar(
    seeds: Sequence[ProfileArtist], sources: Mapping[str, Callable[[Artist], Iterable[str]] | None]
) -> Discovery:
    """Ask each source for the names of artists like each seed. None stands for a source that has no such lookup."""
    found = Discovery([], {})
    for source, similar_to in sources.items():
        if similar_to is None:
            continue
        for seed in seeds:
            try:
                names = similar_to(Artist(seed.name, seed.mbid))
                found.suggestions += [Suggestion(name, seed.name, source) for name in names]
            except Exception as error:
                if source not in found.failures:
                    found.failures[source] = report_failure(source, error)
    return found


def _with_ties_shuffled(artists: Sequence[ProfileArtist], random: Random) -> list[ProfileArtist]:
    ties: defaultdict[float, list[int]] = defaultdict(list)
    for position, artist in enumerate(artists):
        if artist.taste_weight is not None and 0 < artist.taste_weight < math.inf:
            ties[artist.taste_weight].append(position)
    moves = {to: old for tie in ties.values() for to, old in zip(tie, _shuffled(tie, random), strict=True)}
    return [artists[moves.get(position, position)] for position in range(len(artists))]


def _shuffled(items: Iterable[T], random: Random) -> list[T]:
    """Fisher-Yates, spelt out because `random.shuffle` cannot be given its numbers."""
    shuffled = list(items)
    for last in range(len(shuffled) - 1, 0, -1):
        other = math.floor(random() * (last + 1))
        shuffled[last], shuffled[other] = shuffled[other], shuffled[last]
    return shuffled
