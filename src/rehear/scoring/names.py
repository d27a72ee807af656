"""The one key under which names are compared."""

import unicodedata


def name_key(name: str) -> str:
    """Ignore width, composition, letter case and spacing. Accents, punctuation and articles stay distinct."""
    if not name.isascii():
        # Folding can undo normalisation, hence the second pass. A stray byte order mark counts as a space.
        folded = unicodedata.normalize("NFKC", name).casefold()
        name = unicodedata.normalize("NFKC", folded).replace("\ufeff", " ")
    return " ".join(name.lower().split())
