"""Tickets whose last word is their label, and the frame of a user's recipe for them."""

import textwrap

from support.files import write

LABELS = ("billing", "shipping")


def tickets(development, held_out=0, **shared):
    return [
        {
            "id": f"case-{number}",
            "split": "development" if number < development else "held-out",
            "input": {"text": f"ticket {number} about {LABELS[number % 2]}"} | shared,
            "expected": {"label": LABELS[number % 2]},
            "rationale": "It says so.",
        }
        for number in range(development + held_out)
    ]


def write_recipe(body, top="", file="desk.py"):
    """`body` sets `label` from `text`, and may set `confidence`."""
    write(
        file,
        "import asyncio, os, pathlib, random, time\n\nimport rehear\n\n"
        f"{textwrap.dedent(top)}\n\n"
        "@rehear.recipe\n"
        "async def desk(ticket: dict, ctx: rehear.Context) -> dict:\n"
        "    text, confidence = ticket['text'], 0.9\n"
        f"{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        "    return {'label': label, 'status': 'ready' if ctx.confident(confidence) else 'review'}\n",
    )
    return f"{file}:desk"


def by_last_word(request):
    """A System One `client` that is right, unless the question holds the word WRONG."""
    answers = {}
    for name, question in request["questions"].items():
        label = LABELS[("shipping" in str(request["state"])) != ("WRONG" in str(question["instructions"]))]
        probabilities = {other: 0.95 if other == label else 0.05 for other in LABELS}
        answers[name] = {"type": "choice", "choice": label, "confidence": 0.9, "probabilities": probabilities}
    return {"model": "stand-in", "answers": answers, "usage": {"input_tokens": 100, "output_tokens": 0}}


ASK = "label = (await ctx.choose({}, ['billing', 'shipping'], state=text)).choice"
