"""OpenAI's chat completions, as OpenAI, Ollama, vLLM, llama.cpp and the gateways speak them."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec

from rehear.jsonio import dumps, loads
from rehear.models import chat_form
from rehear.models.chat import CHAT_TOKEN_LIMIT, QUESTION_TOKEN_LIMIT, ChatWire, Reply
from rehear.models.exchange import Usage
from rehear.models.faults import Fault, Remedy, raise_embedded_error
from rehear.models.logprobs import NO_LOGPROBS, Token
from rehear.models.refusals import REASONING_TOKEN_LIMIT, TOKEN_LIMIT_FIELDS
from rehear.models.wire import Message, decode, returned_model, token_count

_LOGPROBS = {"temperature": 0, "logprobs": True, "top_logprobs": 5}
_REFUSES_MAX_TOKENS = re.compile(r"o\d\b|gpt-[5-9]")
_REASONS_UNLESS_TOLD = re.compile(r"gpt-(5\.[5-9]|[6-9])")
"""These give logprobs only when they do not reason. One that must reason refuses the request, which stops the run."""
_REFUSED_IF_STRICT = re.compile(r'["\x00-\x1f]')
_NOT_A_NUMBER = re.compile(rb'("logprob"\s*:\s*)-?(inf\w*|nan|[\d.]+e\+?\d{3,})', re.IGNORECASE)


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None


class _Logprobs(msgspec.Struct):
    content: list[Token] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: Any = None
    system_fingerprint: Any = None


class OpenAIChat(ChatWire):
    path = "/chat/completions"

    def request(
        self, messages: Sequence[Message], schema: Mapping[str, Any] | None = None, *, question: bool = False
    ) -> dict[str, Any]:
        model = self.model
        logprobs = question and model.confidence == "logprobs"
        is_openais = model.vendor == "openai"
        stop_reasoning = (
            logprobs
            and is_openais
            and "reasoning_effort" not in model.options
            and _REASONS_UNLESS_TOLD.match(model.wire_name)
        )
        limit = QUESTION_TOKEN_LIMIT if question else CHAT_TOKEN_LIMIT
        request = self._plain(messages, schema, REASONING_TOKEN_LIMIT if self.reasons and not stop_reasoning else limit)
        request = self.with_options(request | _LOGPROBS if logprobs else request)
        if is_openais and _REFUSES_MAX_TOKENS.match(model.wire_name):  # On any host, such as Azure.
            request = {"max_completion_tokens" if name == "max_tokens" else name: request[name] for name in request}
        if stop_reasoning:
            request["reasoning_effort"] = "none"
        # An option of null keeps the field out.
        if logprobs and model.vendor == "openrouter" and isinstance(routing := model.options.get("provider", {}), dict):
            request["provider"] = {"require_parameters": True} | routing
        if question and schema and "response_format" not in model.options:
            labels = "".join(schema["properties"]["answer"]["enum"])
            request["response_format"]["json_schema"]["strict"] = not _REFUSED_IF_STRICT.search(labels)
        return request

    def _plain(self, messages: Sequence[Message], schema: Mapping[str, Any] | None, limit: int) -> dict[str, Any]:
        """The part of a request that is the same for every model. `upgraded` relies on its staying as it is."""
        request: dict[str, Any] = {"model": self.model.wire_name, "messages": messages}
        if not self.model.options.keys() & TOKEN_LIMIT_FIELDS:
            # OpenAI has deprecated the older field, and some other servers ignore the newer one.
            at_openai = self.model.vendor == "openai" and self.model.base_url is None
            request["max_completion_tokens" if at_openai else "max_tokens"] = limit
        if schema is not None:
            named = {"name": "answer", "strict": True, "schema": schema}
            request["response_format"] = {"type": "json_schema", "json_schema": named}
        return request

    def upgraded(self, request: dict[str, Any]) -> dict[str, Any]:
        match request:
            case {"messages": list(messages), "response_format": {"json_schema": {"schema": schema}}}:
                pass
            case {"messages": list(messages)}:
                schema = None
            case _:
                return request
        question = messages[:1] == [{"role": "system", "content": chat_form.SYSTEM_PROMPT}]
        logprobs = _LOGPROBS if question and self.model.confidence == "logprobs" else {}
        # Where an option replaced the schema, only the order of the fields shows whether there was one.
        for original in ({}, None) if "response_format" in self.model.options else (schema,):
            plain = self._plain(messages, original, QUESTION_TOKEN_LIMIT if question else CHAT_TOKEN_LIMIT)
            if dumps(self.with_options(plain | logprobs)) == dumps(request):
                return self.request(messages, original, question=question)
        return request

    def parsed(self, response: bytes) -> Any:
        try:
            return loads(response)
        except msgspec.DecodeError:  # Python's own encoder writes -Infinity, which is not JSON.
            return loads(_NOT_A_NUMBER.sub(rb"\1null", response))

    def reply(self, response: bytes) -> Reply:
        completion = decode(response, _Completion)
        choice = completion.choices[0]
        message = choice.message
        filtered = "the provider's content filter" if choice.finish_reason == "content_filter" else None
        return Reply(
            message.content or "",
            truncated=choice.finish_reason == "length",
            refusal=message.refusal or filtered,
            reasoned=bool(message.reasoning or message.reasoning_content),
            tokens=(choice.logprobs and choice.logprobs.content) or (),
            input_tokens=token_count(completion.usage, "prompt_tokens"),
            by_ollama=completion.system_fingerprint == "fp_ollama",
        )

    def inspect(self, request: bytes, response: Any) -> Usage:
        raise_embedded_error(response)
        match response:
            case {"choices": [{"error": dict(error)}, *_]}:  # OpenRouter, when the provider fails part-way
                raise_embedded_error({"error": error})
            case {"choices": [{"logprobs": {"content": [_, *_]}}, *_]}:
                pass
            case {"choices": [{"message": {"content": str(content)}}, *_]} if content and loads(request).get(
                "logprobs"
            ):
                raise Fault(NO_LOGPROBS, Remedy.STOP, code="no-logprobs")
        return usage_of(response)


def as_completion(text: str, finish_reason: str | None) -> dict[str, Any]:
    """A response that holds a reply which was saved as bare text, so that it is read as a live one would be."""
    return {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}]}


def usage_of(response: dict[str, Any]) -> Usage:
    usage = response.get("usage")
    prompt, output = token_count(usage, "prompt_tokens"), token_count(usage, "completion_tokens")
    reasoning = token_count(usage, "completion_tokens_details", "reasoning_tokens") or 0
    if prompt is not None and output is not None:
        # Reasoning is part of the completion at OpenAI; Gemini leaves it out and shows it only in the total.
        unlisted = max(0, (token_count(usage, "total_tokens") or 0) - prompt - output)
        output, reasoning = output + unlisted, max(reasoning, unlisted)
    return Usage(
        model=returned_model(response),
        input_tokens=prompt,
        output_tokens=output,
        cached_tokens=token_count(usage, "prompt_tokens_details", "cached_tokens") or 0,
        cache_write_tokens=token_count(usage, "prompt_tokens_details", "cache_write_tokens") or 0,
        reasoning_tokens=reasoning,
    )
