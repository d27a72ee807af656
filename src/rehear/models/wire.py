"""What every protocol can do, without touching the network: build requests and read responses."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import msgspec

from rehear.errors import ModelError
from rehear.jsonio import loads
from rehear.models.exchange import Usage
from rehear.models.faults import Fault, Remedy
from rehear.models.model import Model
from rehear.models.questions import Answer, Content, Question
from rehear.models.refusals import mend
from rehear.models.transport import Transport

T = TypeVar("T")
Message = Mapping[str, Any]

_MAX_TOKENS = 2**31 - 1
"""A count this high is a server's fault, such as -1 read as unsigned, and the usage is unknown."""


class Recorder(Protocol):
    """Gets a request answered, live or from a recording."""

    async def send(self, wire: "Wire", request: Any, read: Callable[[bytes], T]) -> T: ...


class Wire:
    """The base protocol: any JSON in, any JSON out, and no usage."""

    path = ""
    """What follows the base URL."""
    is_judge = False
    transport: Transport | None = None
    """For a wrapped client's calls, which travel by that client and with its own key."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.accepted: set[str] = set()
        """The fields of the requests that were well answered. A fault with only those is its own case's."""
        self.others: dict[bytes, Wire] = {}
        """The other models that a recipe on this one has asked, each of which learns about its own server."""

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    async def ask(self, recorder: Recorder, state: Content, questions: Mapping[str, Question]) -> dict[str, Answer]:
        raise NotImplementedError

    async def chat(self, recorder: Recorder, messages: Sequence[Message], schema: Mapping[str, Any] | None) -> str:
        raise ModelError(f"{self.model.name} is not a chat model. Use openai:NAME or anthropic:NAME.", "unsupported")

    def parsed(self, response: bytes) -> Any:
        """A response's body as JSON values. Raises `msgspec.DecodeError`."""
        return loads(response)

    def inspect(self, request: bytes, response: Any) -> Usage:
        """Read the usage of a response that came with a success status, or raise the `Fault` that it hides."""
        return Usage()

    def vet(self, request: bytes, response: bytes, usage: Usage) -> None:
        """Raise a `Fault` that stops the run, if a live response shows that the settings do not suit the server."""

    def diagnosed(self, request: bytes, fault: Fault) -> Fault:
        """The fault of a live attempt, which stops the run and names the flag to change if a setting caused it."""
        if fault.code == "no-logprobs" and "logprobs" in self.accepted:
            fault.remedy = Remedy.RETRY  # A gateway has chosen another provider this time.
        # A black box, which has no path, is sent a case's own fields and no settings.
        if not self.path or (refusal := fault.refusal) is None or not isinstance(fields := loads(request), dict):
            return fault
        if (found := mend(fields, self.model.options, self.accepted, refusal)) is None:
            return fault
        return Fault(
            f"{refusal.heading} ({found.advice}): {refusal.said}",
            Remedy.STOP if found.is_certain else fault.remedy,
            billable=fault.billable,
            body=fault.body,
            refusal=refusal,
        )

    def upgraded(self, request: dict[str, Any]) -> dict[str, Any]:
        """Today's form of a request that this wire built for a `rehear/1` archive. Any other is returned as it is."""
        return request

    def worst_case(self, request: bytes) -> Usage | None:
        """The most that one attempt can consume, or None when nothing bounds it."""
        return None

    def with_options(self, request: dict[str, Any]) -> dict[str, Any]:
        if not self.model.options:
            return request
        return {field: value for field, value in (request | self.model.options).items() if value is not None}


class ApplicationWire(Wire):
    """A black box's."""

    def parsed(self, response: bytes) -> Any:
        return loads_from_python(response)


def loads_from_python(response: bytes) -> Any:
    """Python's own encoder writes NaN and Infinity, which are not JSON. `dumps` makes them null."""
    try:
        return loads(response)
    except msgspec.DecodeError as error:
        try:
            return json.loads(response.decode())
        except (ValueError, RecursionError):
            raise error from None


def decode(response: bytes, kind: type[T]) -> T:
    try:
        return loads(response, kind)
    except msgspec.DecodeError as error:
        raise ModelError(f"The response is malformed: {error}", "malformed") from None


def token_count(body: Any, *path: str) -> int | None:
    """The count at a path. Servers leave out, or null, any level of their usage."""
    for key in path:
        body = body.get(key) if isinstance(body, dict) else None
    return body if type(body) is int and 0 <= body < _MAX_TOKENS else None


def returned_model(body: Mapping[str, Any]) -> str | None:
    name = body.get("model")
    return name if isinstance(name, str) and name.strip() else None
