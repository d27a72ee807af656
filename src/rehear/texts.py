"""When two texts are the same one, for cases and for the models that learn from them alike."""

import re
import unicodedata

_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")


def folded_text(text: str) -> str:
    """Without letter case, Unicode form or invisible characters."""
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).casefold()
