"""The embedded model: a similarity baseline that answers System One requests with no key and no network."""

import asyncio
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from rehear.errors import describe
from rehear.jsonio import dumps, loads
from rehear.models.embedder import Embedder, Vectors
from rehear.models.faults import Fault, Remedy
from rehear.models.questions import Choice, Choose, Question, Rating, Score, YesNo
from rehear.models.system_one import ChoiceAnswer, NoulAnswer, ScoreAnswer, WireAnswer
from rehear.models.transport import Delivery, Transport

_TEMPERATURE = 0.05
_REMEMBERED_OPTIONS = 10_000

_load = cache(Embedder)


class _Request(msgspec.Struct):
    state: Any
    questions: dict[str, Any]


class _Asked(NamedTuple):
    question: Question
    judged: str
    """The question's own subject if it carries one, and otherwise the whole state."""
    options: tuple[str, ...]


class _Call(msgspec.Struct):
    questions: dict[str, _Asked]
    delivery: asyncio.Future[Delivery]


class LocalTransport(Transport):
    """Gathers the calls that are waiting into one batch, and embeds it while the next one gathers."""

    batch_width = 512

    def __init__(self, folder: Path | None) -> None:
        self._embedder = _load(folder and folder.resolve())
        self.endpoint = self._embedder.name
        self._options: dict[str, Vectors] = {}
        self._waiting: list[_Call] = []
        self._batches: asyncio.Task[None] | None = None

    async def send(self, request: bytes) -> Delivery:
        try:
            fields = loads(request, _Request)
            state = _text_in(fields.state)
            questions = {name: _asked(question, state) for name, question in fields.questions.items()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:  # `ctx.send` may send anything.
            raise Fault(f"That is not a System One request: {describe(error)}", billable=False) from None
        call = _Call(questions, asyncio.get_running_loop().create_future())
        self._waiting.append(call)
        if self._batches is None or self._batches.done():
            self._batches = asyncio.create_task(self._run_batches())
        return await call.delivery

    async def _run_batches(self) -> None:
        while self._waiting:
            # Half of the calls in flight, so that the other half can be scored and archived meanwhile.
            batch, self._waiting = self._waiting[: self.batch_width // 2], self._waiting[self.batch_width // 2 :]
            started = time.perf_counter()
            try:
                responses = await asyncio.to_thread(self._respond, batch)
            except Exception as error:  # Or every caller would wait for ever.
                for call in batch:
                    if not call.delivery.done():
                        call.delivery.set_exception(Fault(f"The local model failed: {describe(error)}", Remedy.STOP))
                continue
            share = (time.perf_counter() - started) / len(batch)
            for call, response in zip(batch, responses, strict=True):
                if not call.delivery.done():
                    call.delivery.set_result(Delivery(response, share))

    def _respond(self, batch: list[_Call]) -> list[bytes]:
        if len(self._options) > _REMEMBERED_OPTIONS:
            self._options.clear()
        offered = {asked.options for call in batch for asked in call.questions.values()}
        new = list({text for texts in offered for text in texts} - self._options.keys())
        judged = [dict.fromkeys(asked.judged for asked in call.questions.values()) for call in batch]
        rows = {text: row for row, text in enumerate(dict.fromkeys(text for texts in judged for text in texts))}
        vectors, tokens = self._embedder.embed([*rows, *new])
        self._options.update(zip(new, vectors[len(rows) :].copy(), strict=True))
        matrices = {texts: np.stack([self._options[text] for text in texts]) for texts in offered}
        return [
            dumps(
                {
                    "model": self._embedder.name,
                    "answers": {
                        name: _answer(asked.question, matrices[asked.options] @ vectors[rows[asked.judged]])
                        for name, asked in call.questions.items()
                    },
                    "usage": {"input_tokens": sum(tokens[rows[text]] for text in texts), "output_tokens": 0},
                }
            )
            for call, texts in zip(batch, judged, strict=True)
        ]


def _asked(fields: dict[str, Any], state: str) -> _Asked:
    instructions, criteria = fields.get("instructions", ""), fields.get("criteria")
    kind: Any = {"choice": Choose, "score": Score, "noul": YesNo}[fields["type"]]
    question: Question = kind(instructions, criteria)
    # A bare "yes" or "no" resembles nothing, so each is tied to its question.
    prefix = f"{_text_in(instructions)} " if kind is YesNo else ""
    options = tuple(_text_in(text) if text else prefix + label for label, text in question.described().items())
    has_subject = isinstance(instructions, dict) and "subject" in instructions
    return _Asked(question, _text_in(instructions["subject"]) if has_subject else state, options)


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
