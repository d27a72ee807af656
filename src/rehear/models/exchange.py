"""The evidence of one call."""

from typing import Any

from rehear.jsonio import FrozenRecord, Record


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

    @property
    def known(self) -> bool:
        return self.input_tokens is not None and self.output_tokens is not None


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
    retried: tuple[str, ...] = ()
    """The errors of earlier attempts."""
    rejected: bool = False
    """The response held no usable answer, so a later run asks again instead of reusing it."""
