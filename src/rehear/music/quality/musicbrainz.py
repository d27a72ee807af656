"""Whether MusicBrainz knows an artist by a name."""

import asyncio
import re
import time
from typing import Any

import msgspec

from rehear import ModelError, RehearError
from rehear.toolkit import Fault, Remedy, check_url, loads, name_key, public_url

PUBLIC_URL = "https://musicbrainz.org"

_TIMEOUT_SECONDS = 10
_ATTEMPTS = 4
_LONGEST_WAIT_SECONDS = 30
_OUTAGE = 5
"""After this many names in a row have failed, the rest are not tried."""
_LUCENE_SPECIAL = re.compile(r'[-+!(){}\[\]^"~*?:\\/&|]')
# The catalogue sets names in typographic punctuation, which nobody types.
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2012\u2013\u2014", "''\"\"-----")
_PLACEHOLDERS = {
    "89ad4ac3-39f7-470e-963a-56509c546377",  # Various Artists
    "125ec42a-7229-4250-afc5-e057484327fe",  # [unknown]
    "eec63d3c-3b81-4ad4-b1e4-7c147d4d2b61",  # [no artist]
    "9be7f096-97ec-4615-8957-8d40b5dcbc41",  # [traditional]
    "f731ccc4-e22a-43af-a747-64213329e088",  # [anonymous]
}


class _Alias(msgspec.Struct):
    name: str


class _Artist(msgspec.Struct, rename="kebab"):
    id: str
    name: str
    sort_name: str = ""
    aliases: list[_Alias] = []


class _Hits(msgspec.Struct):
    artists: list[_Artist]


class MusicBrainz:
    """Searches once for each name, `interval` seconds apart. `contact` is your email address or URL."""

    def __init__(self, contact: str, url: str = PUBLIC_URL, *, interval: float = 1.0) -> None:
        if not (contact.strip() and contact.isascii() and contact.isprintable()):
            raise RehearError("MusicBrainz asks who is calling: give --contact your email address or URL, in ASCII.")
        check_url(url, "--musicbrainz-url")
        if url.startswith(PUBLIC_URL) and interval < 1:
            raise RehearError("MusicBrainz allows one request a second.")
        self._url = url.rstrip("/").removesuffix("/ws/2") + "/ws/2/artist"
        self.endpoint = public_url(self._url)
        self._contact, self._interval = contact.strip(), interval
        self._next_request = 0.0
        self._failures_in_a_row = 0
        self._found: dict[str, list[dict[str, Any]]] = {}

    async def search(self, name: str) -> list[dict[str, Any]]:
        """The artists that bear the name in some form. Await one search before starting the next."""
        key = _key(name)
        if key not in self._found:
            if self._failures_in_a_row >= _OUTAGE:
                raise ModelError(f"MusicBrainz failed {_OUTAGE} times in a row, so it is no longer asked.")
            self._failures_in_a_row += 1
            # A hit's score is only relative to the best one, so even an invented name has a hit that scores 100.
            hits = [hit for hit in await self._hits(name) if hit.id not in _PLACEHOLDERS and key in _keys(hit)]
            self._failures_in_a_row = 0
            self._found[key] = [{"id": hit.id, "name": hit.name} for hit in hits]
        return self._found[key]

    async def _hits(self, name: str) -> list[_Artist]:
        from rehear.toolkit import HttpTransport  # Slow to load, and most runs look nothing up.

        phrase = _LUCENE_SPECIAL.sub(r"\\\g<0>", " ".join(name.split()))
        query = " OR ".join(f'{field}:"{phrase}"' for field in ("artist", "alias", "sortname"))
        transport = HttpTransport(self._url, {}, _TIMEOUT_SECONDS, contact=self._contact)
        try:
            for attempt in range(_ATTEMPTS):
                await asyncio.sleep(self._next_request - time.monotonic())
                wait = 0.0
                try:
                    return loads(
                        (await transport.get({"query": query, "fmt": "json", "limit": "100"})).body, _Hits
                    ).artists
                except Fault as fault:
                    wait, failure = fault.wait or self._interval * 2**attempt, str(fault)
                    if wait > _LONGEST_WAIT_SECONDS:  # To ask again any sooner would defy the server.
                        self._failures_in_a_row = _OUTAGE
                    if fault.remedy in (Remedy.FAIL, Remedy.STOP) or wait > _LONGEST_WAIT_SECONDS:
                        break
                finally:
                    self._next_request = time.monotonic() + max(wait, self._interval)
            raise ModelError(failure)
        finally:
            await transport.close()


def status(name: str, artists: list[dict[str, Any]]) -> str:
    """What a search's result says of the name. An artist's own name outranks another's alias."""
    bearers = [artist for artist in artists if _key(artist["name"]) == _key(name)]
    if len(bearers or artists) > 1:
        return "ambiguous"
    return "found" if bearers else "alias" if artists else "not-found"


def _key(name: str) -> str:
    return name_key(name).translate(_PLAIN_PUNCTUATION)


def _keys(artist: _Artist) -> set[str]:
    return set(map(_key, [artist.name, artist.sort_name, *(alias.name for alias in artist.aliases)]))
