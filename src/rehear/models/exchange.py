"""The evidence of one call."""

from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from rehear.credentials import Redactor
from rehear.jsonio import FrozenRecord, Record, dumps

OUTSIDE = "call"
"""The target of an exchange that `ctx.call` recorded."""


class Origin(FrozenRecord, frozen=True):
    """The run that first paid for a reused response."""

    run_id: str
    evaluated_at: str


class Usage(Record, omit_defaults=True, gc=False):
    """What one logical call consumed: all that a report needs to know of it."""

    model: str | None = None
    """The model that the response names, which need not be the one requested."""
    input_tokens: int | None = None
    """All input, cached or not. None when the response does not say."""
    output_tokens: int | None = None
    """All output, reasoning included."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    attempts: int = 1
    """Transport attempts, retries included."""
    unknown_attempts: int = 0
    """Failed attempts that the provider may have billed."""
    failed: bool = False
    abandoned: bool = False
    """The run stopped during this call. Its attempts count, but it answers no request."""
    origin: Origin | None = None
    holds: int = 0
    """For the user's own code that called a model through a wrapped client: a number that those calls have too."""
    within: int = 0
    """That number."""
    went_outside: bool = False
    """The user's own code used the network by itself, and so may have spent what no record shows."""
    judging: bool = False
    """It asked a judge for a verdict, and is no part of what the decision took."""
    learnt: bool = False
    """A fitted model says that it was asked about one of its own examples."""

    @property
    def known(self) -> bool:
        return self.input_tokens is not None and self.output_tokens is not None


class Request(NamedTuple):
    """What a recipe asks of a model, as a source of responses sees it."""

    case_id: str
    repeat: int
    model: str
    body: Any


class Response(NamedTuple):
    """A model's answer, or its error, that was had elsewhere."""

    body: Any = None
    error: str | None = None
    duration_ms: float = 0.0
    origin: Origin | None = None
    """Who obtained it, and when."""
    usage: Usage | None = None
    """For a body that does not state its own."""


class Exchange(Record, omit_defaults=True, kw_only=True):
    """A request, and the raw response or the error that came of it."""

    request: Any
    response: Any = None
    error: str | None = None
    code: str | None = None
    error_body: str | None = None
    duration_ms: float = 0.0
    usage: Usage
    target: str | None = None
    """Who was asked, when that was not the run's own model."""
    endpoint: str | None = None
    """Where `target` was reached."""
    occurrence: int = 0
    """How many identical requests the case had already sent, as it does to count votes."""
    finished: int = 0
    """Among calls that ran side by side, its place in the order in which they finished, from 1."""
    retried: tuple[str, ...] = ()
    """The errors of earlier attempts."""
    rejected: bool = False
    """The response held no usable answer, so a later run asks again instead of reusing it."""

    # An exchange is completed as its call goes, so that it is true whenever the call ends. Only these methods do so.

    @classmethod
    def of(cls, request: bytes, target: str | None, occurrence: int) -> "Exchange":
        return cls(request=msgspec.Raw(request), usage=Usage(attempts=0), target=target, occurrence=occurrence)

    @property
    def is_pending(self) -> bool:
        return self.response is None and self.error is None

    @property
    def failure(self) -> str | None:
        """Why it gave no answer, unless the recipe itself gave up on it."""
        if self.rejected:
            return "The response held no usable answer."
        return None if self.code == "cancelled" else self.error

    def address_to(self, endpoint: str) -> None:
        self.endpoint = endpoint

    def begin_attempt(self) -> None:
        self.usage.attempts += 1
        self.usage.unknown_attempts += 1

    def took(self, seconds: float) -> None:
        self.duration_ms = round(self.duration_ms + seconds * 1000, 2)

    def was_not_billed(self) -> None:
        self.usage.unknown_attempts -= 1

    def retry_after(self, error: str, seconds: float) -> None:
        self.retried += (error,)
        self.took(seconds)

    def answer(self, body: bytes, usage: Usage) -> None:
        usage.attempts, usage.unknown_attempts = self.usage.attempts, self.usage.unknown_attempts - 1
        usage.holds = self.usage.holds
        self.response, self.usage = msgspec.Raw(body), usage

    def answer_as(self, other: "Exchange") -> None:
        """Take the outcome of the same request, made in an earlier run or in another process."""
        other = replace(other.encoded(), usage=replace(other.usage))
        for name in self.__struct_fields__:
            if name not in ("request", "target", "endpoint", "occurrence", "rejected"):
                setattr(self, name, getattr(other, name))
        self.endpoint = self.endpoint or (other.endpoint if self.target not in (None, OUTSIDE) else None)

    def fail(self, error: str, code: str, body: str | None) -> None:
        self.error, self.code, self.error_body, self.usage.failed = error, code, body, True

    def abandon(self, reason: str) -> None:
        """The run is stopping, so this is not held against the case: it is asked again on resuming."""
        self.error = self.error or reason
        self.usage.failed, self.usage.abandoned = False, True

    def cancel(self, duration_ms: float) -> None:
        """The recipe gave up on it. One that was only waiting for its turn keeps its answer."""
        if self.is_pending:
            self.fail("The call was cancelled.", "cancelled", None)
            self.duration_ms = round(duration_ms, 2)

    def hold(self, inner: "Exchange", number: int) -> None:
        """Note a call that this one's code made."""
        inner.usage.within = self.usage.holds = self.usage.holds or number

    def withdraw(self, reason: str) -> None:
        """One of the calls that it holds was abandoned, so whatever the code made of that is no answer."""
        self.response, self.error, self.code = None, None, None
        self.abandon(reason)

    def reject(self) -> None:
        self.rejected = True

    def place(self, finished: int) -> None:
        self.finished = finished

    def encoded(self) -> "Exchange":
        """Hold the response as JSON text."""
        if self.error is not None:
            self.response = None
        elif not isinstance(self.response, msgspec.Raw):
            self.response = msgspec.Raw(dumps(self.response))
        return self

    def redact(self, redactor: Redactor) -> bool:
        if self.response is None or (stored := redactor.data(body := bytes(self.response))) == body:
            return False
        self.response = msgspec.Raw(stored)
        return True

    def as_journaled(self) -> "Exchange":
        """If the run is cut short, a call that the recipe gave up on is worth making again."""
        if self.code != "cancelled":
            return self
        return replace(self, usage=replace(self.usage, failed=False, abandoned=True))

    def as_reused(self, origin: Origin) -> "Exchange":
        usage = replace(self.usage, origin=self.usage.origin or origin)
        return replace(self, request=None, error_body=None, retried=(), usage=usage)
