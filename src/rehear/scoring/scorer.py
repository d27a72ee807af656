"""What judges a result: the one method that the engine asks for, and what it returns."""

from typing import Any

import msgspec

CUSTOM = "custom"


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


class Scorer:
    """Subclass it, write `mark`, and give an instance to `@recipe(scorer=...)`."""

    def mark(self, result: Any, expected: dict[str, Any]) -> Mark:
        """Judge a result, as plain JSON values, against a case's `expected`."""
        raise NotImplementedError

    def problems(self, expected: dict[str, Any]) -> list[str]:
        """Why no result could be judged against `expected`. It is asked of every case before the first call."""
        return []

    def spec(self) -> dict[str, Any]:
        """What an archive keeps of it. rehear's own scorers are built again from that; any other needs its recipe."""
        return {"kind": CUSTOM, "name": type(self).__qualname__}
