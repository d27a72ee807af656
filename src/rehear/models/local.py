"""Local models, which answer System One requests with no key and no network: by similarity, or as they were fitted."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from rehear.errors import RehearError, describe_error
from rehear.jsonio import dumps, loads, preview
from rehear.models.batching import Batcher, Embedding, outcome
from rehear.models.embedder import Embedder, Vectors
from rehear.models.faults import Fault
from rehear.models.features import QUESTION, Material, option_texts, subject_and_rest, text_in
from rehear.models.fitted import FittedModel, Head, Offer, encoder_source, is_fitted, read_fitted
from rehear.models.questions import Choice, Question, Rating, question_from
from rehear.models.system_one import ChoiceAnswer, NoulAnswer, ScoreAnswer, WireAnswer
from rehear.models.transport import Delivery, Transport

K = TypeVar("K")
V = TypeVar("V")

MOST_CHARACTERS = 100_000
"""In one text, which keeps a core busy for seconds and every other call waiting."""
_TEMPERATURE = 0.05
_MOST_REMEMBERED = 1024

_load = cache(Embedder)


def load_encoder(source: str | None) -> Embedder:
    """Once for each process."""
    folder = Path(source or "").expanduser()
    return _load(str(folder.resolve()) if source and folder.is_dir() else source)


class _SystemOneRequest(msgspec.Struct):
    state: Any
    questions: dict[str, Any]


class _Asked:
    """A question, with all that is the same whatever state it is put about."""

    def __init__(self, fields: dict[str, Any], fitted: FittedModel | None) -> None:
        self.question = question_from(fields)
        self.subject, rest = subject_and_rest(self.question.instructions)
        self.wording = text_in(rest)
        self.options = option_texts(self.question)
        _check_length("an option's description", max(map(len, self.options), default=0))
        try:
            self.head: Head | None = fitted.head_for(self.question) if fitted else None
        except KeyError:
            unknown = f"The model was not fitted for the question {preview(self.wording)}. Fit it again on this recipe."
            raise Fault(unknown, billable=False) from None


class _Job(NamedTuple):
    asked: _Asked
    texts: tuple[str, ...]
    options: "_OptionSet"


class _OptionSet:
    def __init__(self, embeddings: list[asyncio.Future[Embedding]]) -> None:
        self._embeddings = embeddings
        self._matrix: Vectors | None = None
        self._offers: dict[tuple[Any, ...], Offer] = {}

    async def matrix(self) -> Vectors:
        if self._matrix is None:
            self._matrix = np.stack([(await outcome(embedding)).vector for embedding in self._embeddings])
        return self._matrix

    def offer(self, head: Head, asked: _Asked) -> Offer:
        if (key := (id(head), *(labels := tuple(asked.question.described())))) not in self._offers:
            self._offers[key] = Offer.of(head, labels, asked.options)
        return self._offers[key]


class LocalTransport(Transport):
    batch_width = 512
    is_free = True

    def __init__(self, source: str | None) -> None:
        """`source` is a fitted model's folder, or an encoder's folder or hub name."""
        folder = Path(source or "").expanduser()
        self._fitted = fitted = read_fitted(folder) if source and is_fitted(folder) else None
        self._embedder = load_encoder(encoder_source(fitted.card, folder) if fitted else source)
        if fitted and self._embedder.name.rpartition("@")[2] != fitted.card.encoder.rpartition("@")[2]:
            raise RehearError(f"{folder} was fitted on the encoder {fitted.card.encoder}, not {self._embedder.name}.")
        self.endpoint = fitted.name if fitted else self._embedder.name
        self._batcher: Batcher | None = None
        self._asked: dict[bytes, _Asked] = {}
        self._embeddings: dict[str, asyncio.Future[Embedding]] = {}
        self._scores: dict[tuple[int, tuple[str, ...]], Vectors] = {}
        self._option_sets: dict[tuple[str, ...], _OptionSet] = {}

    def wait_until_ready(self) -> None:
        try:
            self._embedder.session()
        except RehearError:
            _load.cache_clear()  # The files may be put right.
            raise

    def learnt_from(self, family: str) -> bool:
        return self._fitted is not None and self._fitted.learnt_family(family)

    async def send(self, request: bytes) -> Delivery:
        try:
            fields = loads(request, _SystemOneRequest)
            questions = {name: self._question(question) for name, question in fields.questions.items()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:  # `ctx.send` may send anything.
            raise Fault(f"That is not a System One request: {describe_error(error)}", billable=False) from None
        batcher, material = self._own_batcher(), Material(fields.state)
        jobs = {
            name: _Job(asked, self._texts(asked, material), self._submit_options(asked.options, batcher))
            for name, asked in questions.items()
        }
        texts = dict.fromkeys(text for job in jobs.values() for text in job.texts)
        _check_length("the text to judge", max(map(len, texts), default=0))
        submitted = {text: self._embedding(text, batcher) for text in texts}
        try:
            judged = {text: await outcome(embedding) for text, embedding in submitted.items()}
            answers = {
                name: _answer(job.asked.question, await self._probabilities(job, judged)) for name, job in jobs.items()
            }
        except Fault:  # A production process goes on, and must not remember the fault in place of a text.
            self._embeddings.clear()
            self._option_sets.clear()
            raise
        usage = {"input_tokens": sum(embedding.tokens for embedding in judged.values()), "output_tokens": 0}
        response: dict[str, Any] = {"model": self.endpoint, "answers": answers, "usage": usage}
        if self._fitted and self._was_learnt(self._fitted, jobs.values()):
            response["learnt"] = True
        return Delivery(dumps(response), sum(embedding.seconds for embedding in judged.values()))

    @staticmethod
    def _was_learnt(fitted: FittedModel, jobs: Iterable[_Job]) -> bool:
        read = {(job.asked.head.regression, job.texts) for job in jobs if job.asked.head}
        return any(fitted.learnt_content(fitted.regressions[at].card.reading.content(texts)) for at, texts in read)

    def _question(self, fields: dict[str, Any]) -> _Asked:
        return _remembered(self._asked, dumps(fields), lambda: _Asked(fields, self._fitted))

    def _embedding(self, text: str, batcher: Batcher) -> asyncio.Future[Embedding]:
        return _remembered(self._embeddings, text, lambda: batcher.submit(text))

    def _texts(self, asked: _Asked, material: Material) -> tuple[str, ...]:
        if self._fitted and asked.head:
            reading = self._fitted.regressions[asked.head.regression].card.reading
            return reading.texts({**material.about(asked.subject), QUESTION: asked.wording})
        return ("\n".join(material.about(None).values()) if asked.subject is None else asked.subject,)

    async def _probabilities(self, job: _Job, judged: Mapping[str, Embedding]) -> NDArray[np.float64]:
        options = await job.options.matrix()
        if not (self._fitted and (head := job.asked.head)):
            weights = np.exp(((options @ judged[job.texts[0]].vector).astype(np.float64) - 1) / _TEMPERATURE)
            return np.asarray(weights / weights.sum())
        vectors = np.array([judged[text].vector for text in job.texts])
        regression = self._fitted.regressions[head.regression]
        scores = _remembered(self._scores, (head.regression, job.texts), lambda: regression.scores(job.texts, vectors))
        return job.options.offer(head, job.asked).probabilities(head, scores, options @ vectors.T)

    def _own_batcher(self) -> Batcher:
        """An application may make each decision on a new event loop, and end the last in mid-batch."""
        if self._batcher is None or self._batcher.loop is not asyncio.get_running_loop():
            self._batcher = Batcher(self._embedder)
            self._embeddings = {text: future for text, future in self._embeddings.items() if future.done()}
            self._option_sets.clear()
        return self._batcher

    def _submit_options(self, texts: tuple[str, ...], batcher: Batcher) -> _OptionSet:
        return _remembered(
            self._option_sets, texts, lambda: _OptionSet([self._embedding(text, batcher) for text in texts])
        )


def _remembered(known: dict[K, V], key: K, work_out: Callable[[], V]) -> V:
    """Most recipes ask the same again and again, and some ask many things about one text."""
    if key not in known:
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        known[key] = work_out()
    return known[key]


def _check_length(what: str, characters: int) -> None:
    if characters > MOST_CHARACTERS:
        raise Fault(
            f"The local model reads at most {MOST_CHARACTERS:,} characters, and {what} has {characters:,}. "
            "Shorten or split it, or name another model with --model.",
            billable=False,
        )


def _answer(question: Question, probabilities: NDArray[np.float64]) -> WireAnswer:
    answer = question.answer(probabilities.round(5).tolist())
    if isinstance(answer, Choice):
        return ChoiceAnswer(answer.choice, answer.confidence, answer.probabilities)
    if isinstance(answer, Rating):
        by_level = dict(zip(question.described(), answer.probabilities, strict=True))
        return ScoreAnswer(answer.score, answer.confidence, by_level)
    return NoulAnswer(answer.probability)
