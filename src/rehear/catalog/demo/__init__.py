"""Support tickets of an invented shop, as `route` cases."""

from collections.abc import Iterator
from importlib.resources import files

import rehear
from rehear.jsonio import loads

_PROVENANCE = rehear.Provenance(
    "author-synthetic", "Written and model-labelled for rehear; no person has reviewed them."
)


def demo_cases() -> Iterator[rehear.Case]:
    routes = loads(files(__name__).joinpath("routes.json").read_bytes())
    for line in files(__name__).joinpath("tickets.jsonl").read_bytes().splitlines():
        ticket = loads(line)
        request, route = ticket.pop("request"), ticket.pop("route")
        yield rehear.Case(
            input={"request": request, "routes": routes},
            expected={"suggestedRoute": route},
            provenance=_PROVENANCE,
            metadata={"length": "short" if len(request.split()) <= 15 else "long"},
            **ticket,
        )
