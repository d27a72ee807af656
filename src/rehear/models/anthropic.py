"""Anthropic's Messages protocol."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from rehear.models import chat_form
from rehear.models.chat import CHAT_TOKEN_LIMIT, QUESTION_TOKEN_LIMIT, ChatWire, Reply
from rehear.models.exchange import Usage
from rehear.models.faults import raise_embedded_error
from rehear.models.wire import Message, decode, returned_model, token_count

_THINKING_TOKEN_LIMIT = 16_000
"""Anthropic's SDK will not wait for more than 21,333 tokens unless they are streamed."""
_OLLAMA_ID = re.compile(r"msg_[0-9a-f]{24}")
"""Anthropic's own ids have capitals too."""


class _Block(msgspec.Struct):
    type: str
    text: str = ""


class _StopDetails(msgspec.Struct):
    explanation: str | None = None
    category: str | None = None


class _AnthropicResponse(msgspec.Struct):
    content: list[_Block] | None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None
    usage: Any = None
    id: Any = None


class AnthropicMessages(ChatWire):
    path = "/v1/messages"

    def headers(self, key: str | None) -> dict[str, str]:
        # Anthropic's SDK now sends the key as a bearer token; compatible servers may know only the older header.
        return {"anthropic-version": "2026-10-21", **super().headers(key), **({"x-api-key": key} if key else {})}

    @property
    def begins_answers(self) -> bool:
        # The models and servers that lack structured outputs are the ones that accept a prefilled reply.
        return self.model.options.get("output_config", {}) is None

    def request(
        self, messages: Sequence[Message], schema: Mapping[str, Any] | None = None, *, question: bool = False
    ) -> dict[str, Any]:
        limit = QUESTION_TOKEN_LIMIT if question else CHAT_TOKEN_LIMIT
        request: dict[str, Any] = {
            "model": self.model.wire_name,
            "max_tokens": _THINKING_TOKEN_LIMIT if self.reasons else limit,
            "messages": [message for message in messages if message["role"] != "system"],
        }
        if system := [message["content"] for message in messages if message["role"] == "system"]:
            request["system"] = "\n\n".join(system)
        request = self.with_options(request)
        # `output_config` also holds the user's own settings, such as effort.
        if schema is not None and not self.begins_answers:
            settings = self.model.options.get("output_config", {})
            request["output_config"] = {"format": {"type": "json_schema", "schema": schema}} | settings
        return request

    def upgraded(self, request: dict[str, Any]) -> dict[str, Any]:
        if not self.reasons or "max_tokens" in self.model.options or not isinstance(request, dict):
            return request
        limit = QUESTION_TOKEN_LIMIT if request.get("system") == chat_form.SYSTEM_PROMPT else CHAT_TOKEN_LIMIT
        settings = {name: request[name] for name in request.keys() - {"messages", "system", "output_config"}}
        earlier = self.with_options({"model": self.model.wire_name, "max_tokens": limit})
        is_ours = settings == {name: earlier[name] for name in earlier.keys() - {"system", "output_config"}}
        return request | {"max_tokens": _THINKING_TOKEN_LIMIT} if is_ours else request

    def reply(self, response: bytes) -> Reply:
        message = decode(response, _AnthropicResponse)
        blocks = message.content or []
        text = "".join(block.text for block in blocks if block.type == "text")
        details = message.stop_details or _StopDetails()
        reason = details.explanation or details.category or text or "no reason given"
        return Reply(
            text,
            truncated=message.stop_reason in ("max_tokens", "model_context_window_exceeded"),
            refusal=reason if message.stop_reason == "refusal" else None,
            reasoned=any(block.type in ("thinking", "redacted_thinking") for block in blocks),
            broke_schema=message.stop_reason == "schema_enforcement_failed",
            input_tokens=_input_tokens(message.usage),
            by_ollama=bool(_OLLAMA_ID.fullmatch(str(message.id))),
        )

    def inspect(self, request: bytes, response: Any) -> Usage:
        raise_embedded_error(response)
        return usage_of(response)


def usage_of(response: dict[str, Any]) -> Usage:
    usage = response.get("usage")
    return Usage(
        model=returned_model(response),
        input_tokens=_input_tokens(usage),
        output_tokens=token_count(usage, "output_tokens"),
        cached_tokens=token_count(usage, "cache_read_input_tokens") or 0,
        cache_write_tokens=token_count(usage, "cache_creation_input_tokens") or 0,
        reasoning_tokens=token_count(usage, "output_tokens_details", "thinking_tokens") or 0,
    )


def _input_tokens(usage: Any) -> int | None:
    """The three counts are disjoint here."""
    if (uncached := token_count(usage, "input_tokens")) is None:
        return None
    return uncached + sum(token_count(usage, f"cache_{use}_input_tokens") or 0 for use in ("read", "creation"))
