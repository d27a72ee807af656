"""Which field of a request a server refused, and the flag that mends it. Every server words this in its own way."""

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
