"""Tidy genre tags, and weigh them by the artists who carry them."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from rehear.music.profile import GenreWeight, ProfileArtist
from rehear.scoring.names import name_key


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
