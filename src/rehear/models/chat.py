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
from rehear.models.faults import Fault, Remedy
from rehear.models.logprobs import NO_LOGPROBS, Token, is_missing, measured, read_labels
from rehear.models.questions import Answer, Content, Question, Verdict
from rehear.models.refusals import REASONING_TOKEN_LIMIT, TOKEN_LIMIT_FIELDS, was_cut
from rehear.models.settling import all_settled
from rehear.models.wire import Message, Recorder, Wire

QUESTION_TOKEN_LIMIT = 1024
CHAT_TOKEN_LIMIT = 4096
TEMPLATE_TOKENS = 1024
"""Room for what a server wraps around the messages: roles, a default system prompt, the rules of a schema."""

_THINKING = re.compile(r"\s*<think>.*?(</think>|\Z)", re.DOTALL | re.IGNORECASE)
# A budget holds each call's whole token limit, so only the models that reason unasked get a high one. Any other that
# runs out of tokens while reasoning stops the run, which names the option.
_REASONING_MODEL = re.compile(
    r"(^|/)(o\d|gpt-(5(?!\.[1-4]\b)|[6-9])|claude-[a-z]+-[5-9]\b|gemini-(?!.*lite)(2\.5|[3-9]|flash|pro))"
)


class Reply(NamedTuple):
    content: str
    truncated: bool = False
    refusal: str | None = None
    reasoned: bool = False
    tokens: Sequence[Token] = ()
    broke_schema: bool = False
    input_tokens: int | None = None
    by_ollama: bool = False

    def answer_text(self, limit_field: str = "max_tokens") -> str:
        """The content without its reasoning, which is never taken for the answer."""
        if self.refusal is not None:
            raise ModelError(f"The model refused: {self.refusal}", "refused")
        if self.truncated:
            message = f"The reply was cut off at the token limit. Raise it with --option {limit_field}=N."
            raise ModelError(message, "truncated")
        if self.broke_schema:
            raise ModelError(
                "The provider could not hold the reply to its schema, and says to discard it.", "malformed"
            )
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

    @property
    def reasons(self) -> bool:
        """Whether the model reasons before it answers, as far as its name and the options tell."""
        match self.model.options:
            case {"reasoning_effort": str(effort)} | {"reasoning": {"effort": str(effort)}}:
                return effort != "none"
            case {"thinking": {"type": str(kind)}}:
                return kind != "disabled"
            case {"reasoning": dict(settings)}:
                return settings.get("enabled") is not False
        return bool(_REASONING_MODEL.search(self.model.wire_name))

    def request(
        self, messages: Sequence[Message], schema: Mapping[str, Any] | None = None, *, question: bool = False
    ) -> dict[str, Any]:
        """The body for a typed question, or else for a free chat."""
        raise NotImplementedError

    def reply(self, response: bytes) -> Reply:
        raise NotImplementedError

    async def chat(self, recorder: Recorder, messages: Sequence[Message], schema: Mapping[str, Any] | None) -> str:
        request = self.request(messages, schema)
        return await recorder.send(self, request, lambda response: _text(request, self.reply(response)))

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
        request = self.request(messages, schema, question=True)
        if source == "stated":
            return await recorder.send(self, request, partial(self._read_stated, question, request))
        if source == "logprobs":
            return await recorder.send(self, request, partial(self._read_logprobs, question, request))
        return question.answer(await self._vote(recorder, request, labels))

    async def _vote(self, recorder: Recorder, request: dict[str, Any], labels: list[str]) -> list[float]:
        """Each label's share of the samples. A sample that names no option is spread over all, as doubt."""

        faults: list[ModelError] = []

        def read(response: bytes) -> str | None:
            try:
                return self._parse(_text(request, self.reply(response)), labels)[0]
            except ModelError as fault:
                faults.append(fault)
                return None

        votes = Counter(await all_settled(recorder.send(self, request, read) for _ in range(self.model.samples or 0)))
        if votes[None] == votes.total():
            raise min(faults, key=str)  # Not the first to arrive, which may differ in a replay.
        return [(votes[label] + votes[None] / len(labels)) / votes.total() for label in labels]

    def _parse(self, text: str, labels: list[str]) -> tuple[str, Any]:
        begun = self.begins_answers and not text.startswith(chat_form.OPENING)  # llama.cpp repeats the opening.
        return chat_form.parse(chat_form.OPENING + text if begun else text, labels)

    def _read_logprobs(self, question: Question, request: dict[str, Any], response: bytes) -> Answer:
        labels, reply = list(question.described()), self.reply(response)
        text = _text(request, reply)
        tokens = measured(reply.tokens, alternatives_asked=bool(request.get("top_logprobs")))
        probabilities, proven = read_labels(tokens, text, self._parse(text, labels)[0], labels)
        return question.answer(probabilities, proven)

    def _read_stated(self, question: Question, request: dict[str, Any], response: bytes) -> Answer:
        labels = list(question.described())
        chosen, stated = self._parse(_text(request, self.reply(response)), labels)
        if isinstance(stated, bool) or not isinstance(stated, int | float) or not 0 <= stated <= 1:
            raise ModelError(f"The reply states no confidence from 0 to 1: {preview(stated)}", "malformed")
        # However unsure the model says it is, its answer stays the most probable one.
        share = min(max(stated, 1 / len(labels) + 1e-6), 1.0)
        answer = question.answer([share if label == chosen else (1 - share) / (len(labels) - 1) for label in labels])
        return answer if isinstance(answer, Verdict) else msgspec.structs.replace(answer, confidence=float(stated))

    def vet(self, request: bytes, response: bytes, usage: Usage) -> None:
        """Until a request of its kind is well answered, these faults are the settings'. Later they fail one case."""
        fields = loads(request)
        if not isinstance(fields, dict) or fields.keys() <= self.accepted:
            return
        try:
            reply = self.reply(response)
        except ModelError:
            return
        if complaint := _cut_prompt(fields, reply):
            raise Fault(complaint, Remedy.STOP, code="prompt-cut")
        if is_missing(measured(reply.tokens, alternatives_asked=bool(fields.get("top_logprobs")))):
            raise Fault(f"{NO_LOGPROBS} Or turn off speculative decoding.", Remedy.STOP, code="no-logprobs")
        name = _limit_field(fields)
        limit = None if self.model.options.keys() & TOKEN_LIMIT_FIELDS else fields.get(name)
        reasoned = reply.reasoned or usage.reasoning_tokens or not reply.content or _THINKING.match(reply.content)
        if reply.truncated and reasoned and isinstance(limit, int) and (usage.output_tokens or 0) > limit / 2:
            enough = max(REASONING_TOKEN_LIMIT, 2 * limit)
            message = f"The model used up its {limit:,} tokens on reasoning. Add --option {name}={enough}."
            raise Fault(message, Remedy.STOP, code="truncated")
        if reply.tokens or not fields.get("logprobs"):
            self.accepted |= fields.keys()

    def worst_case(self, request: bytes) -> Usage | None:
        fields = loads(request)
        limits = [fields[name] for name in TOKEN_LIMIT_FIELDS if name in fields]
        choices = fields.get("n", 1)
        if not limits or not all(type(number) is int and number > 0 for number in (*limits, choices)):
            return None
        # No token is shorter than a byte.
        return Usage(input_tokens=len(request) + TEMPLATE_TOKENS, output_tokens=max(limits) * choices)


def _text(request: dict[str, Any], reply: Reply) -> str:
    if complaint := _cut_prompt(request, reply):
        raise ModelError(complaint, "prompt-cut")
    return reply.answer_text(_limit_field(request))


def _limit_field(request: dict[str, Any]) -> str:
    return "max_completion_tokens" if "max_completion_tokens" in request else "max_tokens"


def _cut_prompt(request: dict[str, Any], reply: Reply) -> str | None:
    if not was_cut(request, reply.input_tokens or 0, by_ollama=reply.by_ollama):
        return None
    return (
        f"The server read only {reply.input_tokens:,} tokens of a longer prompt. Give it a larger context: "
        "for Ollama, restart it with OLLAMA_CONTEXT_LENGTH=N."
    )
