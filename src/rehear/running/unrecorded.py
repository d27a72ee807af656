"""The error for a request that a recording does not hold."""

import os.path
from typing import Any

import msgspec

from rehear.errors import RehearError
from rehear.jsonio import differences, dumps, loads, preview
from rehear.models.exchange import Exchange

_ADVICE = "That needs a live run. With `rehear evaluate --reuse RUN`, only what is new is paid for."


class Unrecorded(RehearError):
    """Its message is worked out only when read, since a threshold sweep meets many misses and shows none."""

    def __init__(self, case_id: str, target: str | None, request: bytes, unused: list[Exchange]) -> None:
        super().__init__(case_id, target, request, unused)

    def __str__(self) -> str:
        return f"{self.finding}\n{_ADVICE}"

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
        value = "..." * bool(start) + value[start:]
    return preview(value, 160)
