"""Catch a model that mistakes one artist for another whom the listener already plays.

Both tests go by names alone, so they are for a product to filter with. An evaluation does not apply them.
"""

import re
from collections.abc import Iterable

from rehear.toolkit import name_key

_SHORTEST_NAME = 4
_SHORTEST_WORD = 5
_ARTICLE = re.compile(r"\A(the|an?) ")
_QUOTATION = re.compile(r'"[^"]*"|\u201c[^\u201c\u201d]*\u201d|(?<!\w)[\'\u2018][^\'\u2018\u2019]*[\'\u2019](?!\w)')


def resembled_artist(name: str, listened: Iterable[str]) -> str | None:
    """A different listened artist whose name holds this one, or is held in it. Real artists are caught too."""
    key = _key(name)
    for artist in listened:
        other = _key(artist)
        if key and key != other and len(other) >= _SHORTEST_NAME and (key in other or other in key):
            return artist
    return None


def described_artist(name: str, reasoning: str, listened: Iterable[str]) -> str | None:
    """A listened artist of a similar name whom the reasoning speaks of, while it never names the recommended one."""
    key, text = _key(name), name_key(reasoning)
    if _whole(key).search(text):
        return None
    text = _QUOTATION.sub("|", text)
    # Longest first, and each mention is used up, so that no name is found inside a longer one.
    for other, artist in sorted(((_key(artist), artist) for artist in listened), key=lambda pair: -len(pair[0])):
        if other and other in text:
            text, mentions = _whole(other).subn("|", text)
            if mentions and _share_words(key.split(), other.split()):
                return artist
    return None


def _key(name: str) -> str:
    return _ARTICLE.sub("", name_key(name))


def _whole(key: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(key)}(?!\w)")


def _share_words(*names: list[str]) -> bool:
    shared = {word for word in set.intersection(*map(set, names)) if len(word) >= _SHORTEST_WORD}
    return all(2 <= len(words) <= 2 * len(shared) for words in names)
