"""OpenAI's chat completions, as OpenAI, Ollama, vLLM, llama.cpp and the gateways speak them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec

from rehear.jsonio import loads
from rehear.models.chat import TOKEN_LIMIT_FIELDS, ChatWire, Reply
from rehear.models.exchange import Usage
from rehear.models.faults import Fault, Remedy, raise_embedded_error
from rehear.models.logprobs import Token
from rehear.models.wire import Message, decode, returned_model, token_count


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


class OpenAIChat(ChatWire):
    path = "/chat/completions"

    def request(
        self, messages: Sequence[Message], schema: Mapping[str, Any] | None, token_limit: int, *, logprobs: bool = False
    ) -> dict[str, Any]:
        request: dict[str, Any] = {"model": self.model.wire_name, "messages": messages}
        if not self.model.options.keys() & TOKEN_LIMIT_FIELDS:
            # OpenAI's reasoning models refuse the older field, and some other servers ignore the newer one.
            at_openai = self.model.vendor == "openai" and self.model.base_url is None
            request["max_completion_tokens" if at_openai else "max_tokens"] = token_limit
        if schema is not None:
            named = {"name": "answer", "strict": True, "schema": schema}
            request["response_format"] = {"type": "json_schema", "json_schema": named}
        if logprobs:
            request |= {"temperature": 0, "logprobs": True, "top_logprobs": 5}
        return self.with_options(request)

    def reply(self, response: bytes) -> Reply:
        choice = decode(response, _Completion).choices[0]
        message = choice.message
        filtered = "the provider's content filter" if choice.finish_reason == "content_filter" else None
        return Reply(
            message.content or "",
            truncated=choice.finish_reason == "length",
            refusal=message.refusal or filtered,
            reasoned=bool(message.reasoning or message.reasoning_content),
            tokens=(choice.logprobs and choice.logprobs.content) or (),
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
                message = "The server sent no logprobs, so there is no confidence. Use --confidence votes or stated."
                raise Fault(message, Remedy.STOP, code="no-logprobs")
        return _usage(response)


def as_completion(text: str, finish_reason: str | None) -> dict[str, Any]:
    """A response that holds a reply which was saved as bare text, so that it is read as a live one would be."""
    return {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}]}


def _usage(response: dict[str, Any]) -> Usage:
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
