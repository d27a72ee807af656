"""The decision under test. Replace it with your own, and import the same recipe in production."""

from dataclasses import dataclass
from typing import Literal

import rehear

QUEUES = {
    "billing": "Charges, invoices, receipts and payment methods, including declined or duplicate payments.",
    "shipping": "The delivery of orders, including tracking, delays and lost parcels.",
    "account": "Signing in, passwords, profile details and account security.",
    "privacy": "Personal data, including requests to see or delete it, and marketing consent.",
}


@dataclass
class Ticket:
    text: str


@dataclass
class Triage:
    suggested_queue: str
    confidence: float
    status: Literal["ready", "review"]


@rehear.recipe
async def triage(ticket: Ticket, ctx: rehear.Context) -> Triage:
    """Send a support ticket to a queue, or to a person."""
    answer = await ctx.choose("Which team should take this ticket?", QUEUES, state=ticket.text)
    # A person reads every privacy request, however sure the model is.
    ready = ctx.confident(answer.confidence) and answer.choice != "privacy"
    return Triage(answer.choice, answer.confidence, "ready" if ready else "review")
