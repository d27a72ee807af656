"""When two mentions are the same artist."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from rehear.scoring.names import name_key

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Artist(NamedTuple):
    name: str
    mbid: str | None = None
    """The artist's MusicBrainz id."""


def plain_mbid(text: str | None) -> str | None:
    return (text or "").strip().lower() or None


def valid_mbid(text: str | None) -> str | None:
    mbid = plain_mbid(text)
    return mbid if mbid and _UUID.fullmatch(mbid) else None


class Identities:
    """An MBID identifies an artist under any name. A name alone stands for its MBID unless it has several."""

    def __init__(self, mentions: Iterable[tuple[str, str | None]]) -> None:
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
