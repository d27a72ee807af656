"""The keys under which names are compared."""

import re
import unicodedata
from functools import lru_cache

_TRIMMINGS = re.compile(r"\Athe |, the\Z| \(.*| (feat\.?|ft\.|featuring) .*")
_LATIN_ACCENTS = dict.fromkeys(range(0x300, 0x370))
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "&": "and"})


def name_key(name: str) -> str:
    """Ignore width, composition, letter case and spacing. Accents, punctuation and articles stay distinct."""
    if not name.isascii():
        # Folding can undo normalisation, hence the second pass. A stray byte order mark counts as a space.
        folded = unicodedata.normalize("NFKC", name).casefold()
        name = unicodedata.normalize("NFKC", folded).replace("\ufeff", " ")
    return " ".join(name.lower().split())


@lru_cache(2**16)
def loose_key(name: str) -> str:
    """Also ignore accents, punctuation, "The", and guests or a remark in brackets after the name."""
    plain = unicodedata.normalize("NFD", _TRIMMINGS.sub("", key := name_key(name)))
    plain = plain.translate(_LATIN_ACCENTS).translate(_PLAIN_LETTERS)
    # In many scripts a mark is a vowel. A name such as !!! has nothing but punctuation.
    return "".join(letter for letter in plain if unicodedata.category(letter)[0] in "LMN") or key
