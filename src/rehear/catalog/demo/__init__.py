"""Support tickets of an invented shop, as `route` cases."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import rehear
from rehear.jsonio import loads

_PROVENANCE = rehear.Provenance(
    "author-synthetic", "Written and model-labelled for rehear; no person has reviewed them."
)


def demo_cases() -> Iterator[rehear.Case]:
    """The development and held-out splits."""
    return _cases("tickets.jsonl")


def train_cases() -> Iterator[rehear.Case]:
    """Other tickets, for `rehear.fit`."""
    return _cases("train.jsonl", split="train")


def _cases(name: str, **shared: Any) -> Iterator[rehear.Case]:
    routes = loads(files(__name__).joinpath("routes.json").read_bytes())
    for number, line in enumerate(files(__name__).joinpath(name).read_bytes().splitlines(), 1):
        ticket = {"id": f"ticket-{number}"} | shared | loads(line)
        request, route = ticket.pop("request"), ticket.pop("route")
        yield rehear.Case(
            input={"request": request, "routes": routes},
            expected={"suggestedRoute": route},
            provenance=_PROVENANCE,
            metadata={"length": "short" if len(request.split()) <= 15 else "long"},
            **ticket,
        )
