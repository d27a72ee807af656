"""A stream of server-sent events, as the JSON that is recorded and back again."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from rehear.jsonio import dumps, loads

EVENTS = "$events"
"""The key under which a recorded response holds a stream."""
ADDED_USAGE = "$addedUsage"
"""True if it was rehear that asked for the stream's usage, which the application then must not see."""

Event = dict[str, Any]
"""Its `event` name, if it has one, and its `data` as JSON or else its `text`, as for `[DONE]`."""


def events_in(body: bytes) -> Iterator[Event]:
    for block in re.sub(r"\r\n?", "\n", body.decode("utf-8-sig", "replace")).split("\n\n"):
        fields = [(name, value.removeprefix(" ")) for name, _, value in (x.partition(":") for x in block.split("\n"))]
        if lines := [value for name, value in fields if name == "data"]:
            event = {name: value for name, value in fields if name == "event"}
            try:
                yield event | {"data": loads("\n".join(lines).encode())}
            except msgspec.DecodeError:
                yield event | {"text": "\n".join(lines)}


def is_stream(response: Any) -> bool:
    return isinstance(response, dict) and EVENTS in response


def as_sent(stream: dict[str, Any]) -> bytes:
    """The body that the server would have sent for the application's own request."""
    events = _without_usage(stream[EVENTS]) if stream.get(ADDED_USAGE) else stream[EVENTS]
    return "".join(map(_spelt, events)).encode()


def _spelt(event: Event) -> str:
    name = f"event: {event['event']}\n" if "event" in event else ""
    text = event["text"] if "text" in event else dumps(event["data"]).decode()
    return name + "".join(f"data: {line}\n" for line in text.split("\n")) + "\n"


def _without_usage(events: list[Event]) -> Iterator[Event]:
    """Asked for its usage, a server adds a chunk with no choices, at which `chunk.choices[0]` would fail."""
    for event in events:
        match event.get("data"):
            case {"usage": dict(), **rest} if not rest.get("choices"):
                pass
            case {"usage": None, **rest}:
                yield event | {"data": rest}
            case _:
                yield event


def summary(stream: dict[str, Any]) -> dict[str, Any]:
    """The model, usage and error that a whole response would have stated."""
    whole: dict[str, Any] = {"usage": {}}
    for data in (event.get("data") for event in stream[EVENTS]):
        match data:
            case {"type": "error", **said} if "error" not in said:  # Responses
                part = {"error": data}
            case {"type": str(), "response": dict(part)} | {"type": "message_start", "message": dict(part)}:
                pass
            case dict(part):
                pass
            case _:
                continue
        whole |= {name: part[name] for name in ("model", "error") if part.get(name)}
        if isinstance(usage := part.get("usage"), dict):  # Counts are totals so far, and a later event may omit some.
            whole["usage"] |= {name: count for name, count in usage.items() if count is not None}
    return whole
