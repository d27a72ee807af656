"""What the engine asks of any scorer."""

from typing import Any, Protocol

import msgspec


class Issue(msgspec.Struct, frozen=True, omit_defaults=True):
    """A check that a result failed."""

    code: str
    detail: str
    field: str | None = None


class Mark(msgspec.Struct, gc=False):
    """The judgement of one result."""

    ready: bool
    actual: dict[str, Any]
    """What the result holds at each expected path. A path that it lacks is left out."""
    wrong: list[str]
    """The expected paths that the result does not satisfy."""
    confidence: float | None = None
    issues: list[Issue] = []
    """For a scorer that runs checks rather than comparing paths."""
    metrics: dict[str, Any] = {}

    @property
    def correct(self) -> bool:
        return not (self.wrong or self.issues)


class Scorer(Protocol):
    def problems(self, expected: dict[str, Any]) -> list[str]:
        """Why no result could be judged against `expected`."""

    def mark(self, result: Any, expected: dict[str, Any]) -> Mark: ...

    def spec(self) -> dict[str, Any]:
        """JSON from which the scorer can be built again without the recipe's code."""
