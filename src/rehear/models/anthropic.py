"""Anthropic's Messages protocol."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from rehear.models.chat import ChatWire, Reply
from rehear.models.exchange import Usage
from rehear.models.faults import raise_embedded_error
from rehear.models.wire import Message, decode, returned_model, token_count


class _Block(msgspec.Struct):
    type: str
    text: str = ""


class _Response(msgspec.Struct):
    content: list[_Block] | None
    stop_reason: str | None = None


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
        self, messages: Sequence[Message], schema: Mapping[str, Any] | None, token_limit: int, *, logprobs: bool = False
    ) -> dict[str, Any]:
        request: dict[str, Any] = {
            "model": self.model.wire_name,
            "max_tokens": token_limit,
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

    def reply(self, response: bytes) -> Reply:
        message = decode(response, _Response)
        blocks = message.content or []
        text = "".join(block.text for block in blocks if block.type == "text")
        return Reply(
            text,
            truncated=message.stop_reason in ("max_tokens", "model_context_window_exceeded"),
            refusal=(text or "no reason given") if message.stop_reason == "refusal" else None,
            reasoned=any(block.type in ("thinking", "redacted_thinking") for block in blocks),
        )

    def inspect(self, request: bytes, response: Any) -> Usage:
        raise_embedded_error(response)
        usage = response.get("usage")
        uncached = token_count(usage, "input_tokens")
        cached = token_count(usage, "cache_read_input_tokens") or 0
        written = token_count(usage, "cache_creation_input_tokens") or 0
        return Usage(
            model=returned_model(response),
            input_tokens=None if uncached is None else uncached + cached + written,  # The three are disjoint here.
            output_tokens=token_count(usage, "output_tokens"),
            cached_tokens=cached,
            cache_write_tokens=written,
            reasoning_tokens=token_count(usage, "output_tokens_details", "thinking_tokens") or 0,
        )
