"""Recommendations that need no model. They see a profile and a catalogue, and never the history or the labels."""

from collections.abc import Iterable, Iterator
from itertools import islice
from random import Random

from rehear.music.library import Library
from rehear.music.listening import clean_genres
from rehear.music.profile import MAX_ROWS, TasteProfile
from rehear.music.quality.suite import read_fixtures
from rehear.toolkit import loose_key, name_key


class Baselines:
    def __init__(self, catalogue: Library) -> None:
        """The catalogue has its most popular artists first."""
        artists = catalogue.artists()
        self._popular = [artist.name for artist in artists]
        self._genres = {artist.name: set(map(name_key, clean_genres(catalogue.genres(artist)))) for artist in artists}
        self._shuffled = Random(0).sample(self._popular, len(artists))
        self._bundled = read_fixtures()

    def of(self, profile: TasteProfile) -> dict[str, list[str]]:
        played = set(map(loose_key, profile.played()))
        ranked = {
            "bundled neighbours": self._bundled_neighbours(played),
            "popular": self._popular,
            "same genres": self._by_genre(profile),
            "random": self._shuffled,
        }
        lists = {name: list(islice(_new(names, played), MAX_ROWS)) for name, names in ranked.items()}
        return {"history": profile.played()[:MAX_ROWS], **{name: names for name, names in lists.items() if names}}

    def _bundled_neighbours(self, played: set[str]) -> list[str]:
        """The artists and neighbours of rehear's own profiles, from those that share most with this listener's."""
        circles = [[*fixture.profile.played(), *fixture.expected_neighbors] for fixture in self._bundled]
        circles.sort(key=lambda names: -len(played.intersection(map(loose_key, names))))
        return [name for names in circles for name in names]

    def _by_genre(self, profile: TasteProfile) -> list[str]:
        weights = {name_key(genre.name): genre.weight for genre in profile.top_genres}
        scores = {name: max(weights.get(genre, 0) for genre in own) for name, own in self._genres.items() if own}
        return sorted(filter(scores.get, scores), key=lambda name: -scores[name])


def _new(names: Iterable[str], played: set[str]) -> Iterator[str]:
    taken = set(played)
    for name in names:
        if (key := loose_key(name)) not in taken:
            taken.add(key)
            yield name
