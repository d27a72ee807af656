"""The probability of each option, read from the tokens of a reply.

A server lists only a few alternatives for each token, however many options there are. So the answer is followed
token by token: an alternative that can only begin one option counts for that option, and whatever remains
unexplained is spread evenly, which can lower a confidence but never raises one.
"""

import math
import re
from collections.abc import Sequence

import msgspec

from rehear.errors import ModelError
from rehear.jsonio import dumps

_ANSWER_OPENING = re.compile(rb'"answer"\s*:\s*"?')


class Alternative(msgspec.Struct):
    token: str
    logprob: float
    utf8: list[int] | None = msgspec.field(default=None, name="bytes")

    @property
    def data(self) -> bytes:
        """A token may hold part of a character, which only its bytes can show."""
        return bytes(self.utf8) if self.utf8 else self.token.encode("utf-8", "replace")


class Token(Alternative):
    top_logprobs: list[Alternative] | None = None


def label_probabilities(tokens: Sequence[Token], chosen: str, labels: list[str]) -> list[float]:
    stream = b"".join(token.data for token in tokens)
    # The closing quote tells "card" from "card_lost".
    spellings = {label: _spelling(label) + b'"' for label in labels}
    start = _answer_start(stream, chosen)
    mass = dict.fromkeys(labels, 0.0)
    reached = 1.0
    end = 0
    for token in tokens:
        begin, end = end, end + len(token.data)
        if end <= start:
            continue
        for alternative in token.top_logprobs or ():
            text = stream[:begin] + alternative.data
            if alternative.data != token.data and text[:start] == stream[:start]:
                begun = _begun(text[start:], spellings)
                if len(begun) == 1:
                    mass[begun[0]] += reached * math.exp(alternative.logprob)
        reached *= math.exp(token.logprob)
        if _begun(stream[start:end], spellings) in ([chosen], []):
            break
    mass[chosen] += reached
    total = sum(mass.values())
    unexplained = max(0.0, 1 - total) / len(labels)
    return [mass[label] / max(total, 1.0) + unexplained for label in labels]


def _spelling(label: str) -> bytes:
    return dumps(label)[1:-1]


def _answer_start(stream: bytes, chosen: str) -> int:
    # The last opening, since some servers list the tokens of the reasoning too.
    if openings := list(_ANSWER_OPENING.finditer(stream)):
        return openings[-1].end()
    if (start := stream.lower().rfind(_spelling(chosen).lower())) >= 0:
        return start
    raise ModelError("The logprobs do not cover the answer. Use --confidence votes or stated.", "no-logprobs")


def _begun(text: bytes, spellings: dict[str, bytes]) -> list[str]:
    """The labels that a piece of text begins or completes."""
    return [label for label, spelling in spellings.items() if spelling.startswith(text) or text.startswith(spelling)]
