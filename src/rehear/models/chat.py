"""Typed questions put to a chat model, whichever protocol carries them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec

from rehear.errors import ModelError
from rehear.jsonio import loads, preview
from rehear.models import chat_form
from rehear.models.exchange import Usage
from rehear.models.logprobs import Token, label_probabilities
from rehear.models.questions import Answer, Content, Question, Verdict
from rehear.models.settling import all_settled
from rehear.models.wire import Message, Recorder, Wire

QUESTION_TOKEN_LIMIT = 1024
CHAT_TOKEN_LIMIT = 4096
TOKEN_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_TEMPLATE_TOKENS = 1024
"""Room for what a server wraps around the messages: roles, a default system prompt, the rules of a schema."""

_THINKING = re.compile(r"\s*<think>.*?(</think>|\Z)", re.DOTALL | re.IGNORECASE)


class Reply(NamedTuple):
    content: str
    truncated: bool = False
    refusal: str | None = None
    reasoned: bool = False
    tokens: Sequence[Token] = ()

    def answer_text(self) -> str:
        """The content without its reasoning, which is never taken for the answer."""
        if self.refusal is not None:
            raise ModelError(f"The model refused: {self.refusal}", "refused")
        if self.truncated:
            raise ModelError("The reply was cut off at the token limit. Raise it with --option.", "truncated")
        thinking = _THINKING.match(self.content)
        text = self.content[thinking.end() :] if thinking else self.content
        if text.strip():
            return text
        if self.reasoned or thinking:
            raise ModelError("The reply holds reasoning and no answer.", "reasoning-only")
        raise ModelError("The reply is empty.", "empty")


class ChatWire(Wire):
    @property
    def begins_answers(self) -> bool:
        """Whether the reply's first words are written for the model, in place of a schema that the server enforces."""
        return False

    def request(
        self, messages: Sequence[Message], schema: Mapping[str, Any] | None, token_limit: int, *, logprobs: bool = False
    ) -> dict[str, Any]:
        raise NotImplementedError

    def reply(self, response: bytes) -> Reply:
        raise NotImplementedError

    async def chat(self, recorder: Recorder, messages: Sequence[Message], schema: Mapping[str, Any] | None) -> str:
        request = self.request(messages, schema, CHAT_TOKEN_LIMIT)
        return await recorder.send(self, request, lambda response: self.reply(response).answer_text())

    async def ask(self, recorder: Recorder, state: Content, questions: Mapping[str, Question]) -> dict[str, Answer]:
        """One request for each question, so that, as in System One, no answer sways another."""
        answers = await all_settled(self._ask_one(recorder, state, question) for question in questions.values())
        return dict(zip(questions, answers, strict=True))

    async def _ask_one(self, recorder: Recorder, state: Content, question: Question) -> Answer:
        source = self.model.confidence
        labels = list(question.described())
        messages = [
            {"role": "system", "content": chat_form.SYSTEM_PROMPT},
            {"role": "user", "content": chat_form.prompt(state, question, stated=source == "stated")},
        ]
        if self.begins_answers:
            messages.append({"role": "assistant", "content": chat_form.OPENING})
        schema = chat_form.schema(labels, stated=source == "stated")
        request = self.request(messages, schema, QUESTION_TOKEN_LIMIT, logprobs=source == "logprobs")
        if source == "stated":
            return await recorder.send(self, request, partial(self._read_stated, question))
        if source == "logprobs":
            return question.answer(await recorder.send(self, request, partial(self._read_logprobs, labels)))
        return question.answer(await self._vote(recorder, request, labels))

    async def _vote(self, recorder: Recorder, request: dict[str, Any], labels: list[str]) -> list[float]:
        """Each label's share of the samples. A sample that names no option is spread over all, as doubt."""

        faults: list[ModelError] = []

        def read(response: bytes) -> str | None:
            try:
                return self._parse(self.reply(response), labels)[0]
            except ModelError as fault:
                faults.append(fault)
                return None

        votes = Counter(await all_settled(recorder.send(self, request, read) for _ in range(self.model.samples or 0)))
        if votes[None] == votes.total():
            raise min(faults, key=str)  # Not the first to arrive, which may differ in a replay.
        return [(votes[label] + votes[None] / len(labels)) / votes.total() for label in labels]

    def _parse(self, reply: Reply, labels: list[str]) -> tuple[str, Any]:
        text = reply.answer_text()
        begun = self.begins_answers and not text.startswith(chat_form.OPENING)  # llama.cpp repeats the opening.
        return chat_form.parse(chat_form.OPENING * begun + text, labels)

    def _read_logprobs(self, labels: list[str], response: bytes) -> list[float]:
        reply = self.reply(response)
        return label_probabilities(reply.tokens, self._parse(reply, labels)[0], labels)

    def _read_stated(self, question: Question, response: bytes) -> Answer:
        labels = list(question.described())
        chosen, stated = self._parse(self.reply(response), labels)
        if isinstance(stated, bool) or not isinstance(stated, int | float) or not 0 <= stated <= 1:
            raise ModelError(f"The reply states no confidence from 0 to 1: {preview(stated)}", "malformed")
        # However unsure the model says it is, its answer stays the most probable one.
        share = min(max(stated, 1 / len(labels) + 1e-6), 1.0)
        answer = question.answer([share if label == chosen else (1 - share) / (len(labels) - 1) for label in labels])
        return answer if isinstance(answer, Verdict) else msgspec.structs.replace(answer, confidence=float(stated))

    def worst_case(self, request: bytes) -> Usage | None:
        fields = loads(request)
        limits = [fields[name] for name in TOKEN_LIMIT_FIELDS if name in fields]
        choices = fields.get("n", 1)
        if not limits or not all(type(number) is int and number > 0 for number in (*limits, choices)):
            return None
        # No token is shorter than a byte.
        return Usage(input_tokens=len(request) + _TEMPLATE_TOKENS, output_tokens=max(limits) * choices)
