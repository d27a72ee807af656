"""The embedded model: a similarity baseline that answers System One requests with no key and no network."""

import asyncio
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from rehear.errors import RehearError, describe_error
from rehear.jsonio import dumps, loads
from rehear.models.batching import Batcher, Embedding, outcome
from rehear.models.embedder import Embedder, Vectors
from rehear.models.faults import Fault
from rehear.models.questions import Choice, Choose, Question, Rating, Score, YesNo
from rehear.models.system_one import ChoiceAnswer, NoulAnswer, ScoreAnswer, WireAnswer
from rehear.models.transport import Delivery, Transport

_TEMPERATURE = 0.05
_MOST_CHARACTERS = 100_000
"""In one text, which keeps a core busy for seconds and every other call waiting."""
_REMEMBERED_OPTION_SETS = 100
_REMEMBERED_OPTIONS = 10_000

_load = cache(Embedder)


class _SystemOneRequest(msgspec.Struct):
    state: Any
    questions: dict[str, Any]


class _Asked(NamedTuple):
    question: Question
    judged: str
    """The question's own subject if it carries one, and otherwise the whole state."""
    options: tuple[str, ...]


class _OptionSet:
    def __init__(self, embeddings: list[asyncio.Future[Embedding]]) -> None:
        self._embeddings = embeddings
        self._matrix: Vectors | None = None

    async def matrix(self) -> Vectors:
        if self._matrix is None:
            self._matrix = np.stack([(await outcome(embedding)).vector for embedding in self._embeddings])
        return self._matrix


class LocalTransport(Transport):
    batch_width = 512
    is_free = True

    def __init__(self, folder: Path | None) -> None:
        self._embedder = _load(folder and str(folder.resolve()))
        self.endpoint = self._embedder.name
        self._batcher: Batcher | None = None
        self._options: dict[str, asyncio.Future[Embedding]] = {}
        self._option_sets: dict[tuple[str, ...], _OptionSet] = {}

    def wait_until_ready(self) -> None:
        try:
            self._embedder.session()
        except RehearError:
            _load.cache_clear()  # The files may be put right.
            raise

    async def send(self, request: bytes) -> Delivery:
        try:
            fields = loads(request, _SystemOneRequest)
            state = _text_in(fields.state)
            questions = {name: _asked(question, state) for name, question in fields.questions.items()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:  # `ctx.send` may send anything.
            raise Fault(f"That is not a System One request: {describe_error(error)}", billable=False) from None
        for asked in questions.values():
            _check_length("the text to judge", len(asked.judged))
            _check_length("an option's description", max(map(len, asked.options), default=0))
        batcher = self._own_batcher()
        offered = {name: self._submit_options(asked.options, batcher) for name, asked in questions.items()}
        submitted = {text: batcher.submit(text) for text in dict.fromkeys(asked.judged for asked in questions.values())}
        try:
            judged = {text: await outcome(embedding) for text, embedding in submitted.items()}
            answers = {
                name: _answer(asked.question, await offered[name].matrix() @ judged[asked.judged].vector)
                for name, asked in questions.items()
            }
        except Fault:  # A production process goes on, and must not remember the fault in place of an option.
            self._options.clear()
            self._option_sets.clear()
            raise
        usage = {"input_tokens": sum(embedding.tokens for embedding in judged.values()), "output_tokens": 0}
        response = {"model": self._embedder.name, "answers": answers, "usage": usage}
        return Delivery(dumps(response), sum(embedding.seconds for embedding in judged.values()))

    def _own_batcher(self) -> Batcher:
        """An application may make each decision on a new event loop, and end the last in mid-batch."""
        if self._batcher is None or self._batcher.loop is not asyncio.get_running_loop():
            self._batcher = Batcher(self._embedder)
            self._options = {text: embedding for text, embedding in self._options.items() if embedding.done()}
            self._option_sets.clear()
        return self._batcher

    def _submit_options(self, texts: tuple[str, ...], batcher: Batcher) -> _OptionSet:
        """Most recipes offer the same options again and again."""
        if texts not in self._option_sets:
            if len(self._option_sets) >= _REMEMBERED_OPTION_SETS:
                self._option_sets.clear()
            if len(self._options) >= _REMEMBERED_OPTIONS:
                self._options.clear()
            for text in texts:
                self._options[text] = self._options.get(text) or batcher.submit(text)
            self._option_sets[texts] = _OptionSet([self._options[text] for text in texts])
        return self._option_sets[texts]


def _asked(fields: dict[str, Any], state: str) -> _Asked:
    instructions, criteria = fields.get("instructions", ""), fields.get("criteria")
    kind: Any = {"choice": Choose, "score": Score, "noul": YesNo}[fields["type"]]
    question: Question = kind(instructions, criteria)
    # A bare "yes" or "no" resembles nothing, so each is tied to its question.
    prefix = f"{_text_in(instructions)} " if kind is YesNo else ""
    options = tuple(_text_in(text) if text else prefix + label for label, text in question.described().items())
    has_subject = isinstance(instructions, dict) and "subject" in instructions
    return _Asked(question, _text_in(instructions["subject"]) if has_subject else state, options)


def _check_length(what: str, characters: int) -> None:
    if characters > _MOST_CHARACTERS:
        raise Fault(
            f"The local model reads at most {_MOST_CHARACTERS:,} characters, and {what} has {characters:,}. "
            "Shorten or split it, or name another model with --model.",
            billable=False,
        )


def _text_in(content: Any) -> str:
    """The values of a JSON structure, without the keys and punctuation that would blur its meaning."""
    if isinstance(content, str):
        return content
    if isinstance(content, dict | list):
        return "\n".join(map(_text_in, content.values() if isinstance(content, dict) else content))
    return "" if content is None else str(content)


def _answer(question: Question, cosines: Vectors) -> WireAnswer:
    weights = np.exp((cosines.astype(np.float64) - 1) / _TEMPERATURE)
    answer = question.answer((weights / weights.sum()).round(5).tolist())
    if isinstance(answer, Choice):
        return ChoiceAnswer(answer.choice, answer.confidence, answer.probabilities)
    if isinstance(answer, Rating):
        by_level = dict(zip(question.described(), answer.probabilities, strict=True))
        return ScoreAnswer(answer.score, answer.confidence, by_level)
    return NoulAnswer(answer.probability)
