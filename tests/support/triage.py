"""The source of a user's recipe, for tests that load one from a file."""

TRIAGE = """\
from dataclasses import dataclass
from typing import Literal

import rehear


@dataclass
class Ticket:
    request: str
    routes: dict[str, str]


@dataclass
class Triage:
    suggestedRoute: str
    confidence: float
    status: Literal["ready", "review"]


@rehear.recipe
async def triage(ticket: Ticket, ctx: rehear.Context) -> Triage:
    answer = await ctx.choose("Which team takes this?", ticket.routes, state=ticket.request)
    ready = ctx.confident(answer.confidence) and answer.choice != "legal"
    return Triage(answer.choice, answer.confidence, "ready" if ready else "review")
"""
