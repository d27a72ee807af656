"""What an application's own request can cost, and what its response says that it used."""

import re
from collections.abc import Iterator
from typing import Any

from rehear.errors import RehearError
from rehear.jsonio import loads
from rehear.models import anthropic, openai
from rehear.models.chat import TEMPLATE_TOKENS
from rehear.models.exchange import Usage
from rehear.models.faults import raise_embedded_error
from rehear.models.refusals import TOKEN_LIMIT_FIELDS
from rehear.models.system_one import SystemOne
from rehear.models.wire import Wire, loads_from_python, returned_model, token_count
from rehear.relaying.streams import is_stream, summary

ROUTE = "$route"
"""The first key of a recorded request: its method, and its path from the base URL. The rest is its body."""

_BY_THE_TOKEN = re.compile(r"POST .*/(completions|responses(/compact)?|embeddings|messages|systemone)(\?|$)")
_FREE = re.compile(r"(GET|HEAD|OPTIONS|DELETE) |POST .*/(count_tokens|input_tokens|moderations)(\?|$)")
_SERVERS_OWN_WORK = re.compile(r"web_search|web_fetch|file_search|code_(interpreter|execution)|image_generation|mcp")


def is_relayed(request: Any) -> bool:
    return isinstance(request, dict) and ROUTE in request


def route_of(request: bytes) -> str:
    return str(loads(request)[ROUTE])


class RelayedWire(Wire):
    """It holds a response to nothing that rehear would ask of its own: the application is the judge of that."""

    def parsed(self, response: bytes) -> Any:
        return loads_from_python(response)

    def inspect(self, request: bytes, response: Any) -> Usage:
        route = route_of(request)
        if _FREE.match(route):
            return Usage(input_tokens=0, output_tokens=0)
        if not (_BY_THE_TOKEN.match(route) and isinstance(response, dict)):
            return Usage()
        whole = summary(response) if is_stream(response) else response
        raise_embedded_error(whole)
        if self.model.vendor == "anthropic":
            return anthropic.usage_of(whole)
        if token_count(whole, "usage", "input_tokens") is None:
            usage = openai.usage_of(whole)
            usage.output_tokens = 0 if "/embeddings" in route else usage.output_tokens
            return usage
        return Usage(  # Responses, and System One
            model=returned_model(whole),
            input_tokens=token_count(whole, "usage", "input_tokens"),
            output_tokens=token_count(whole, "usage", "output_tokens"),
            cached_tokens=token_count(whole, "usage", "input_tokens_details", "cached_tokens") or 0,
            cache_write_tokens=token_count(whole, "usage", "input_tokens_details", "cache_write_tokens") or 0,
            reasoning_tokens=token_count(whole, "usage", "output_tokens_details", "reasoning_tokens") or 0,
        )

    def is_free(self, request: bytes) -> bool:
        return bool(_FREE.match(route_of(request)))

    def worst_case(self, request: bytes) -> Usage:
        fields = loads(request)
        if not _BY_THE_TOKEN.match(route := fields[ROUTE]) or _asks_for_tools_or_later(fields):
            raise RehearError(
                f"--budget cannot bound the application's call, {route}, which is not paid for by the tokens of one "
                "reply. Limit the run with --max-requests instead."
            )
        if self.model.vendor == "typesafe":
            return SystemOne(self.model).worst_case(request)
        read = len(request) + TEMPLATE_TOKENS  # No token is shorter than a byte.
        if "/embeddings" in route:
            return Usage(input_tokens=read, output_tokens=0)
        if reference := next(_references(fields), None):
            read = self._context_window(f"refers to content by {reference}", "Send the content itself")
        limits = [fields.get(name) for name in (*TOKEN_LIMIT_FIELDS, "max_output_tokens")]
        written = max(map(_positive, limits)) or self._context_window("has no token limit", "Give it one")
        prompts = len(fields["prompt"]) if isinstance(fields.get("prompt"), list) else 1
        replies = prompts * max(1, _positive(fields.get("n")), _positive(fields.get("best_of")))
        return Usage(input_tokens=read, output_tokens=written * replies)

    def _context_window(self, fault: str, advice: str) -> int:
        """No model reads or writes more than this in one call."""
        from genai_prices.data import providers

        vendor = next(provider for provider in providers if provider.id == self.model.vendor)
        if (listed := vendor.find_model(self.model.wire_name, all_providers=providers)) and listed.context_window:
            return listed.context_window
        raise RehearError(
            f"--budget cannot bound the application's request: it {fault}, and the context size of "
            f"{self.model.wire_name!r} is unknown. {advice}, or limit the run with --max-requests instead."
        )


def _positive(count: Any) -> int:
    return count if type(count) is int and count > 0 else 0


def _asks_for_tools_or_later(fields: dict[str, Any]) -> bool:
    """A server that runs tools samples the model again and again, and charges for the tools too."""
    tools = fields["tools"] if isinstance(fields.get("tools"), list) else ()
    hosted = any(isinstance(tool, dict) and _SERVERS_OWN_WORK.match(str(tool.get("type"))) for tool in tools)
    return hosted or "web_search_options" in fields or bool(fields.get("mcp_servers") or fields.get("background"))


def _references(fields: dict[str, Any]) -> Iterator[str]:
    """The fields that name input which the request does not hold."""

    def within(value: Any) -> Iterator[str]:
        if isinstance(value, list):
            for part in value:
                yield from within(part)
        elif isinstance(value, dict):
            for name in ("file_id", "file_url", "url", "image_url"):
                if isinstance(value.get(name), str) and not value[name].startswith("data:"):
                    yield name
            yield from within([value.get(name) for name in ("content", "source", "image_url", "file", "output")])

    yield from (name for name in ("previous_response_id", "conversation") if fields.get(name))
    if isinstance(fields.get("prompt"), dict):
        yield "prompt"
    yield from within([fields.get("messages"), fields.get("input")])
