"""A scorer, a catalog, a provider and a source of responses, all from outside rehear."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rehear

QUEUES = {
    "billing/refund": "refund money back",
    "billing/invoice": "invoice receipt",
    "shipping/late": "parcel late delivery",
}


class SameTeam(rehear.Scorer):
    """Any queue of the expected team will do, since its people pass tickets on among themselves."""

    def mark(self, result: Any, expected: dict[str, Any]) -> rehear.Mark:
        team = result["queue"].partition("/")[0]
        wrong = [] if team == expected["team"] else ["team"]
        return rehear.Mark(result["status"] == "ready", {"team": team}, wrong, result["confidence"])

    def problems(self, expected: dict[str, Any]) -> list[str]:
        return [] if expected.keys() == {"team"} else ["expected must name a team, and nothing else"]


@rehear.recipe(name="helpdesk-queue", scorer=SameTeam(), topical=True, example={"text": "I want a refund"})
async def queue(ticket: dict[str, str], ctx: rehear.Context) -> dict[str, Any]:
    """Put a ticket in one of the help desk's queues."""
    answer = await ctx.choose("Which queue?", QUEUES, state=ticket["text"])
    status = "ready" if ctx.confident(answer.confidence) else "review"
    return {"queue": answer.choice, "confidence": answer.confidence, "status": status}


RECIPES = {queue.name: queue}


def word_counter(model: rehear.Model) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Where a real provider would call its vendor's SDK, this one counts the words that an option shares."""

    def choose(text: str, options: dict[str, str]) -> dict[str, Any]:
        weights = {label: 20 ** len(set(words.split()) & set(text.lower().split())) for label, words in options.items()}
        shares = {label: weight / sum(weights.values()) for label, weight in weights.items()}
        best = max(shares, key=shares.__getitem__)
        return {"type": "choice", "choice": best, "confidence": shares[best], "probabilities": shares}

    def answer(request: dict[str, Any]) -> dict[str, Any]:
        answers = {name: choose(request["state"], asked["criteria"]) for name, asked in request["questions"].items()}
        usage = {"input_tokens": len(request["state"].split()), "output_tokens": 0}
        return {"model": model.wire_name, "answers": answers, "usage": usage}

    return answer


WORD_COUNT = rehear.Provider("system-one", client=word_counter)


def batch_results(file: str) -> Callable[[rehear.Request], rehear.Response | None]:
    """The responses of a batch job, with a line of `custom_id` and `body` for each case that it finished."""
    lines = map(json.loads, Path(file).read_text(encoding="utf-8").splitlines())
    responses = {line["custom_id"]: rehear.Response(line["body"]) for line in lines}
    return lambda request: responses.get(request.case_id)
