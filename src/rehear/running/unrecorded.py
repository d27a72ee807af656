"""The errors for a call that a recording does not hold, or would never get to hold."""

import os.path
from typing import Any

import msgspec

from rehear.errors import RehearError
from rehear.jsonio import differences, dumps, loads, preview
from rehear.models.exchange import Exchange

_BYPASSED_CONTEXT = (
    "the recipe reached the network ({}) by itself. That call would be made again in every replay, outside any limit, "
    'budget or recording. Make it through the context, as in `await ctx.call("name", function, argument)`, or through '
    "`rehear.wrap(client)`, or evaluate the application as a plain function. What is fetched only once, such as a "
    "model, can be loaded at import."
)
_BYPASSED_CLIENT = (
    "the application reached the network ({}) other than through a wrapped client, which a replay does not allow. "
    "`rehear evaluate --reuse RUN` pays only for what is new."
)


class BypassedContext(RehearError):
    """A recipe reached the network other than through its context, or a replayed application past its client."""

    @classmethod
    def at(cls, case_id: str, address: str, *, by_application: bool) -> "BypassedContext":
        advice = _BYPASSED_CLIENT if by_application else _BYPASSED_CONTEXT
        return cls(f"In case {case_id!r} {advice.format(address)}")


class Unrecorded(RehearError):
    """A request that a recording does not hold. Its message is worked out only when read: a sweep shows none."""

    def __init__(self, case_id: str, target: str | None, request: bytes, unused: list[Exchange]) -> None:
        super().__init__(case_id, target, request, unused)

    @property
    def message(self) -> str:
        advice = "That needs a live run. With `rehear evaluate --reuse RUN`, only what is new is paid for."
        return f"{self.finding}\n{advice}"

    @property
    def finding(self) -> str:
        case_id, target, request, unused = self.args
        made = loads(request)
        opening = f"Case {case_id!r} made a request that was never recorded"
        if not unused:
            return f"{opening}, with no recording left to match it:\n  {preview(made, 300)}"
        compared = [
            (differences(exchange.target, target, "target") + differences(_plain(exchange.request), made), exchange)
            for exchange in unused
        ]
        found, nearest = min(compared, key=lambda pair: len(pair[0]))
        path, recorded, requested = found[0]
        return (
            f"{opening}. The nearest recording first differs at {path or 'the top'}:\n"
            f"  recorded:  {_near_the_change(recorded, requested)}\n"
            f"  requested: {_near_the_change(requested, recorded)}\n"
            f"  nearest recording: {preview(nearest.request, 300)}"
        )


def _plain(value: Any) -> Any:
    return loads(dumps(value))


def _near_the_change(value: Any, other: Any) -> str:
    if value is msgspec.UNSET:
        return "(absent)"
    if isinstance(value, str) and isinstance(other, str):
        start = max(0, len(os.path.commonprefix([value, other])) - 40)  # noqa: RUF071 - characters, not folders
        value = f"...{value[start:]}" if start else value
    return preview(value, 160)
