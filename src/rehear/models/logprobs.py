"""The probability of each option, read from the tokens of a reply.

A server lists only a few alternatives for each token, however many options there are. So the answer is followed
token by token, and a token counts for an option only if it can begin no other. The best option gets just what is
proven in that way, and all the doubt goes to its rivals, so its probability is exact or too low.
"""

import json
import math
import re
from collections.abc import Sequence
from itertools import accumulate, islice
from typing import NamedTuple

import msgspec

from rehear.errors import ModelError
from rehear.jsonio import dumps

NO_LOGPROBS = "The server sent no logprobs for the answer, so there is no confidence. Use --confidence stated or votes."

_OPENING = re.compile(rb'"answer"\s*(?P<colon>:)\s*"?')
_REST_OF_STRING = re.compile(rb'(?:[^"\\]|\\.)*"')
_ROUNDING = 1e-3
"""A logprob may exceed 0 by this much. A higher figure is not a logprob."""
_LEAD = 1e-9
"""Keeps the best option ahead of its rivals, and is too small to show in a confidence."""


class Alternative(msgspec.Struct):
    token: str
    logprob: float | str | None = None
    """JSON has no minus infinity, so servers write null or a word."""
    utf8: list[int] | None = msgspec.field(default=None, name="bytes")

    @property
    def data(self) -> bytes:
        """A token may hold part of a character, which only its bytes can show."""
        return bytes(self.utf8) if self.utf8 else self.token.encode("utf-8", "replace")

    @property
    def probability(self) -> float:
        return math.exp(self.logprob) if isinstance(self.logprob, float) and self.logprob < _ROUNDING else 0.0


class Token(Alternative):
    top_logprobs: list[Alternative] | None = None

    @property
    def is_unmeasured(self) -> bool:
        return self.logprob is None and not self.top_logprobs


class LabelShares(NamedTuple):
    probabilities: list[float]
    """For each option. They total 1."""
    proven: list[float]
    """The least that each can be."""


def measured(tokens: Sequence[Token], *, alternatives_asked: bool) -> list[Token]:
    """The tokens, with no logprob where the server sent only a placeholder.

    Under speculative decoding llama.cpp, and so Ollama, gives each token but the first logprob 0 and no alternatives.
    """
    lists_none = not any(token.top_logprobs for token in tokens)
    if lists_none and (not alternatives_asked or any(token.logprob for token in tokens[1:])):
        return list(tokens)
    return [
        Token(token.token, None, token.utf8) if token.logprob == 0 and not token.top_logprobs else token
        for token in tokens
    ]


def is_missing(tokens: Sequence[Token]) -> bool:
    """Whether the token that begins the answer has no logprob."""
    openings = list(_OPENING.finditer(b"".join(token.data for token in tokens)))
    ends = accumulate(len(token.data) for token in tokens)
    answer = (token for token, end in zip(tokens, ends, strict=True) if openings and end > openings[-1].end())
    return any(token.is_unmeasured for token in islice(answer, 1))


def read_labels(tokens: Sequence[Token], text: str, chosen: str, labels: list[str]) -> LabelShares:
    """`text` is the reply without its reasoning, and `chosen` is the label that it names."""
    stream = b"".join(token.data for token in tokens)
    colon, start = _locate(stream, text, chosen)
    closing = _REST_OF_STRING.match(stream, start)
    spellings = _Spellings(labels)
    proven, hinted = dict.fromkeys(labels, 0.0), dict.fromkeys(labels, 0.0)
    reached, end = 1.0, 0
    for token in tokens:
        begin, end = end, end + len(token.data)
        if end <= colon or (end <= start and token.is_unmeasured):
            continue
        if token.is_unmeasured:
            raise ModelError(NO_LOGPROBS, "no-logprobs")
        others = (other for other in token.top_logprobs or () if other.data != token.data)
        paths = {stream[:begin] + other.data: other.probability for other in others}
        if end <= start:
            # The opening matters too, since a token such as `":"__` runs on into an answer. Only another way to lay
            # out the JSON says nothing about the answer, and is left out of the whole.
            layouts = [path for path in paths if not stream.startswith(path) and not _answer_in(path, begin)]
            whole = 1 - sum(map(paths.pop, layouts))
        else:
            whole = 1.0
        scale = reached / (max(whole, token.probability + sum(paths.values())) or 1)
        for path, probability in paths.items():
            same_opening = path[:start] == stream[:start]
            answer = path[start:] if same_opening else _answer_in(path, begin)
            begun = spellings.begun(answer.lstrip()) if answer.strip() else []
            is_proof = same_opening and len(begun) == 1 and spellings.is_exact(answer, begun[0])
            for label in begun:
                (proven if is_proof else hinted)[label] += scale * probability / len(begun)
        reached = scale * token.probability
        if end > start and (spellings.begun(stream[start:end]) == [chosen] or (closing and end >= closing.end())):
            break
    else:
        if len(spellings.begun(stream[start:])) > 1:  # A bare "card" might have gone on to "card_lost".
            reached = 0.0
    proven[chosen] += reached
    # Where the chosen token has no probability, as OpenAI's -9999, the alternatives may be another token's.
    if not reached:
        return LabelShares(_shares(chosen, dict.fromkeys(labels, 0.0), hinted), [0.0] * len(labels))
    best = max([chosen, *labels], key=proven.__getitem__)
    return LabelShares(_shares(best, proven, hinted), list(proven.values()))


class _Spellings:
    def __init__(self, labels: list[str]) -> None:
        # A server may escape what is not ASCII. The closing quote tells "card" from "card_lost".
        self._exact = {label: {dumps(label)[1:], json.dumps(label)[1:].encode()} for label in labels}
        self._folded = [(spelling.lower(), label) for label in labels for spelling in self._exact[label]]

    def begun(self, text: bytes) -> list[str]:
        """The labels that a piece of text begins or completes, in any letter case."""
        text = text.lower()
        return list(dict.fromkeys(label for spelling, label in self._folded if _agree(spelling, text)))

    def is_exact(self, text: bytes, label: str) -> bool:
        return any(_agree(spelling, text) for spelling in self._exact[label])


def _agree(one: bytes, other: bytes) -> bool:
    return one.startswith(other) or other.startswith(one)


def _locate(stream: bytes, text: str, chosen: str) -> tuple[int, int]:
    """Where the colon before the answer is, if there is one, and where the answer starts."""
    # Some servers list the tokens of the reasoning too, and a model may say its answer twice.
    offset = stream.rfind(text.strip().encode("utf-8", "replace"))
    if openings := list(_OPENING.finditer(stream, max(offset, 0))):
        opening = openings[0 if offset >= 0 else -1]
        return opening.start("colon"), opening.end()
    spelling = dumps(chosen)[1:-1].lower()
    for quote in (b'"', b""):
        if (found := stream.lower().find(quote + spelling + quote, max(offset, 0))) >= 0:
            return found + len(quote), found + len(quote)
    raise ModelError(NO_LOGPROBS, "no-logprobs")


def _answer_in(path: bytes, last_token: int) -> bytes:
    """As much of an answer as the last token of a path holds."""
    openings = [opening for opening in _OPENING.finditer(path) if opening.end() >= last_token]
    return path[openings[-1].end() :] if openings else b""


def _shares(best: str, proven: dict[str, float], hinted: dict[str, float]) -> list[float]:
    """The best option keeps what is proven, or a toss-up's share. Its rivals get the rest, and none overtakes it."""
    if len(proven) == 1:
        return [1.0]
    top = min(max(proven[best], 1 / len(proven) + _LEAD), 1.0)
    rivals = {label: min(proven[label] + hinted[label], top - _LEAD / 2) for label in proven if label != best}
    known = sum(rivals.values())
    if known >= 1 - top:
        rivals = {label: share * (1 - top) / (known or 1) for label, share in rivals.items()}
    else:
        filled = (1 - top - known) / (top * len(rivals) - known)
        rivals = {label: share + (top - share) * filled for label, share in rivals.items()}
    return [rivals.get(label, top) for label in proven]
