"""A stand-in for the catalog's `clarify` that suits the embedded model, which knows likeness but cannot judge."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from conversation import Requirement

import rehear


class Said(msgspec.Struct):
    request: str
    context: str | None = None


class Check(msgspec.Struct):
    id: str
    status: Literal["ready", "review"]
    verdict: Literal["present", "missing"]
    confidence: float


class Checks(msgspec.Struct):
    checks: list[Check]


def clarify_by_example(requirements: Sequence[Requirement]) -> rehear.Recipe[Said, Checks]:
    for needed in requirements:
        if not (needed.present and needed.missing):
            raise rehear.RehearError(f"The embedded model needs `present` and `missing` examples for {needed.id!r}.")

    @rehear.recipe
    async def clarify(said: Said, ctx: rehear.Context) -> Checks:
        checks = []
        for needed in requirements:
            # Apart, because a vague opening would blur the answer that follows it.
            present = max([await _presence(text, needed, ctx) for text in (said.request, said.context) if text])
            confidence = round(max(present, 1 - present), 5)
            status = "ready" if ctx.confident(confidence) else "review"
            checks.append(Check(needed.id, status, "present" if present >= 0.5 else "missing", confidence))
        return Checks(checks)

    return clarify


async def _presence(text: str, needed: Requirement, ctx: rehear.Context) -> float:
    answer = await ctx.choose("Which message is this one most like?", [*needed.present, *needed.missing], state=text)
    return min(1.0, sum(answer.probabilities[example] for example in set(needed.present)))
