"""When two mentions are the same artist."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from rehear.toolkit import name_key

T = TypeVar("T")

Mention = tuple[str, str | None]
"""A name, and the MBID that came with it."""

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PLACEHOLDERS = {"", "various artists", "unknown artist"} | {
    f"[{word}]" for word in ("unknown", "unknown artist", "no artist", "traditional", "anonymous")
}


class Artist(NamedTuple):
    name: str
    mbid: str | None = None
    """The artist's MusicBrainz id."""


def plain_mbid(text: str | None) -> str | None:
    return (text or "").strip().lower() or None


def valid_mbid(text: str | None) -> str | None:
    mbid = plain_mbid(text)
    return mbid if mbid and _UUID.fullmatch(mbid) else None


def is_placeholder(name: str) -> bool:
    """Whether a name is what catalogues and taggers write when there is no one artist."""
    return name_key(name) in _PLACEHOLDERS


class Identities:
    """An MBID identifies an artist under any name. A name alone stands for its MBID unless it has several."""

    def __init__(self, mentions: Iterable[Mention]) -> None:
        self._mbids: defaultdict[str, set[str]] = defaultdict(set)
        for name, mbid in mentions:
            if mbid:
                self._mbids[name_key(name)].add(mbid)

    def of(self, name: str, mbid: str | None) -> Artist:
        """A key that is equal for mentions of one artist, with the MBID if one is known."""
        if not mbid:
            name = name_key(name)
            known = self._mbids.get(name, ())
            if len(known) != 1:
                return Artist(name)
            (mbid,) = known
        return Artist("", mbid)


def by_artist(
    items: Sequence[T], mention: Callable[[T], Mention], identities: Identities | None = None
) -> dict[Artist, list[T]]:
    """Each artist's items, in their order. Without `identities`, the items alone tell who is who."""
    identities = identities or Identities(map(mention, items))
    groups: defaultdict[Artist, list[T]] = defaultdict(list)
    for item in items:
        groups[identities.of(*mention(item))].append(item)
    return groups
