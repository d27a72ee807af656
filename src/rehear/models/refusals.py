"""What a server would not take of a request: a field, which each refuses in its own words, or the start of a prompt."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from rehear.jsonio import dumps
from rehear.models.faults import Refusal

TOKEN_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
REASONING_TOKEN_LIMIT = 25_000
"""The room that OpenAI advises for reasoning and the answer together."""

_CASE_FIELDS = ("model", "messages", "system", "state", "questions")
_LOGPROB_FIELDS = ("logprobs", "top_logprobs", "temperature", "reasoning_effort")
_SCHEMA = r"json.?schema|structured.?outputs?|(response|output).?(format|schema|mime)|grammar"
_LIMIT = r"max(imum)?.?(new|output|completion)?.?tokens"
_OTHER_WORDS = {
    "logprobs": r"(response.?)?log.?prob\w*",
    "response_format": _SCHEMA,
    "output_config": _SCHEMA,
    "max_tokens": _LIMIT,
    "max_completion_tokens": _LIMIT,
}
_TOO_LONG = r"context.?(length|limit|size|window)|(prompt|input) is too long|input.{0,20}tokens"
_NO_PROVIDER = "requested parameters"
"""OpenRouter's 404, when no provider of the model takes every field."""


class Mend(NamedTuple):
    advice: str
    is_certain: bool = True
    """Every request with these settings would be refused."""


def mend(
    request: Mapping[str, Any], options: Mapping[str, Any], accepted: Collection[str], refusal: Refusal
) -> Mend | None:
    """`accepted` are the fields that the server has taken before."""
    status, said = refusal.status, f"{refusal.said}\n{refusal.field}"
    suspects = [field for field in request if field not in accepted and field not in _CASE_FIELDS]
    if status == 404:
        unserved = _NO_PROVIDER in said and "logprobs" in suspects
        return Mend("no provider of this model gives logprobs: use --confidence stated") if unserved else None
    named = [field for field in suspects if _is_named(field, said)]
    limit = next((field for field in TOKEN_LIMIT_FIELDS if field in suspects), None)
    if re.search(_TOO_LONG, said, re.IGNORECASE):
        # That is one case's fault, unless the reply was given more room than the whole prompt can take.
        if limit and isinstance(request[limit], int) and request[limit] > len(dumps(request)):
            return Mend(f"the token limit does not fit the model's context: lower it with --option {limit}=N")
        return None
    if limit in named and limit:
        return Mend(_limit_advice(limit, request, options, said))
    if own := [field for field in named if field in options]:
        return Mend(f"the server refuses an option: change or leave out --option {own[0]}")
    if "logprobs" in request and (refused := [field for field in named if field in _LOGPROB_FIELDS]):
        may_reason = "reasoning_effort" not in request and ("temperature" in refused or status == 403)
        other = ", or --option reasoning_effort=none if the model can do without reasoning" if may_reason else ""
        return Mend(f"the server refuses {refused[0]}: use --confidence stated{other}")
    if named:
        return Mend(f"the server refuses {named[0]}: add --option {named[0]}=null")
    guesses = [f"without --option {field}" for field in options if field in suspects or options[field] is None]
    guesses += ["with --confidence stated"] if "logprobs" in suspects else []
    guesses += [f"with --option {field}=null" for field in ("response_format", "output_config") if field in suspects]
    if guesses and suspects and status != 403:
        return Mend(f"if every call is refused, try {', or '.join(guesses)}", is_certain=False)
    return None


def _is_named(field: str, said: str) -> bool:
    spelt = ".?".join(map(re.escape, field.split("_")))
    words = f"{spelt}|{_OTHER_WORDS[field]}" if field in _OTHER_WORDS else spelt
    if field in ("provider", "user", "n", "stop"):  # These are ordinary words too.
        return bool(re.search(rf"""['"`]{field}['"`.]|(^|: |; ){field}( must|\b[:.]|$)""", said, re.MULTILINE))
    return bool(re.search(rf"\b({words})\b", said, re.IGNORECASE))


def _limit_advice(sent: str, request: Mapping[str, Any], options: Mapping[str, Any], said: str) -> str:
    other = TOKEN_LIMIT_FIELDS[sent == "max_tokens"]
    is_unknown = re.search(r"unknown|unrecogni[sz]ed|unsupported|not (supported|permitted)", said, re.IGNORECASE)
    if other not in said and not is_unknown:
        return f"the server refuses this token limit: set another with --option {sent}=N"
    if sent in options:
        return f"the server refuses {sent}: use --option {other}={request[sent]} in its place"
    if sent != "max_tokens":
        return f"the server refuses {sent}: add --option {other}={request[sent]}"
    # Only reasoning models insist on the newer field, and they would refuse logprobs next.
    stated = " --confidence stated" if "logprobs" in request and "reasoning_effort" not in request else ""
    return f"the server refuses {sent}: add --option {other}={REASONING_TOKEN_LIMIT}{stated}"


_SMALLEST_CUT = 250
"""No context is so small that fewer tokens are left. A lower count is a server's own way of counting."""
_WORD = re.compile(r"[\w'\u2019]+")
_TOKEN = re.compile(r"[A-Za-z]{1,10}|\d{1,3}|[^\W\d_]{1,5}|[!-/:-@\[-`{-~]{1,3}")
"""About one token of a hosted model."""
_SHORT_TOKEN = re.compile(rf"\d|[\u3040-\u9fff\uac00-\ud7af]|{_TOKEN.pattern}")
"""Open models often spend a token on each digit, and on each Chinese, Japanese or Korean character."""


def was_cut(request: dict[str, Any], tokens_read: int, *, by_ollama: bool) -> bool:
    """Ollama drops the start of a prompt that is too long, and says nothing."""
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
