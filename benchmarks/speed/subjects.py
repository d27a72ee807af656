"""Recipes and applications of other shapes than plain routing."""

import json
import sys
from typing import Literal, TypedDict

import pydantic

import rehear


class Ticket(pydantic.BaseModel):
    request: str
    routes: dict[str, str]


class Routed(pydantic.BaseModel):
    suggested_route: str = pydantic.Field(serialization_alias="suggestedRoute")
    confidence: float
    status: Literal["ready", "review"]


@rehear.recipe
async def with_pydantic(ticket: Ticket, ctx: rehear.Context) -> Routed:
    answer = await ctx.choose("Which route?", ticket.routes, state={"request": ticket.request})
    status = "ready" if ctx.confident(answer.confidence) else "review"
    return Routed(suggested_route=answer.choice, confidence=answer.confidence, status=status)


@rehear.recipe
async def two_gates(ticket: dict, ctx: rehear.Context) -> dict:
    """The stand-in knows both models' answers by the text, so the first is only made to seem less sure."""
    for gate, scale in (("small", 0.5), ("large", 1)):
        answer = await ctx.choose(f"Which route, {gate} model?", ticket["routes"], state={"request": ticket["request"]})
        doubt = len(ticket["request"]) % 50 / 500 * (gate == "small")
        if ctx.confident(max(answer.confidence * scale - doubt, 0), gate=gate):
            return {"suggestedRoute": answer.choice, "status": "ready"}
    return {"suggestedRoute": answer.choice, "status": "review"}


@rehear.recipe(min_confidence=None)
async def chatting(ticket: dict, ctx: rehear.Context) -> dict:
    return {"suggestedRoute": await ctx.chat(ticket["request"])}


@rehear.recipe(min_confidence=None)
async def cpu_bound(ticket: dict, ctx: rehear.Context) -> dict:
    """About 15 ms of pure Python."""
    routes = list(ticket["routes"])
    return {"suggestedRoute": routes[sum(number * number for number in range(500_000)) % len(routes)]}


class Act(TypedDict):
    artistName: str
    reasoning: str


@rehear.recipe(scorer=rehear.ListContract(Act, identity="artistName", count=(15, 20)), min_confidence=None)
async def listing(ticket: dict, ctx: rehear.Context) -> str:
    return await ctx.chat(f"Give each artistName for: {ticket['request']}")


def classify(request):
    return {"suggestedRoute": "billing", "confidence": len(request) % 100 / 100}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(classify(json.loads(line)["request"])))
