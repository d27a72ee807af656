"""Whether a server read the whole prompt. Ollama drops the start of one that is too long, and says nothing."""

import re
from typing import Any

_SMALLEST_CUT = 250
"""No context is so small that fewer tokens are left. A lower count is a server's own way of counting."""
_WORD = re.compile(r"[\w'\u2019]+")
_TOKEN = re.compile(r"[A-Za-z]{1,10}|\d{1,3}|[^\W\d_]{1,5}|[!-/:-@\[-`{-~]{1,3}")
"""About one token of a hosted model."""
_SHORT_TOKEN = re.compile(rf"\d|[\u3040-\u9fff\uac00-\ud7af]|{_TOKEN.pattern}")
"""Open models often spend a token on each digit, and on each Chinese, Japanese or Korean character."""


def was_cut(request: dict[str, Any], tokens_read: int, *, by_ollama: bool) -> bool:
    if tokens_read < _SMALLEST_CUT:
        return False
    # Ollama leaves a full context, less at most one token, or else half of it and the first four or five tokens.
    if by_ollama and (tokens_read + 1) % 2048 <= 1:
        return True
    text = _prose([request.get("system"), request.get("messages")])
    # A whole prompt may have such a size by chance, so the text must also look clearly longer.
    token = _SHORT_TOKEN if by_ollama else _TOKEN
    if (tokens_read + 1) % 256 <= 4 and len(token.findall(text)) > 1.25 * tokens_read:
        return True
    # At any other size, only the impossible is proof: no token spans two words.
    return len(text) > 2 * tokens_read and len(_WORD.findall(text)) > tokens_read


def _prose(content: Any) -> str:
    """The text of some messages, without their images and files."""
    match content:
        case str():
            return content
        case list():
            return "\n".join(map(_prose, content))
        case {"content": inner} | {"text": inner}:
            return _prose(inner)
    return ""
