"""Three ways to route a support request: keywords, a model, and that model with a chat model behind it."""

import os
import tomllib
from pathlib import Path
from typing import Literal

import msgspec

import rehear
from rehear.catalog import RECIPES

SETTINGS = tomllib.loads(Path(__file__).with_name("settings.toml").read_text(encoding="utf-8-sig"))
FALLBACK = rehear.Model(**SETTINGS["fallback"], base_url=os.environ.get("SUPPORT_FALLBACK_URL") or None)
NO_QUEUE = "__review__"

route = RECIPES["route"]
Request = route.input_type


class Stage(msgspec.Struct, rename="camel"):
    """What one model said. It holds no raw error or response, so it is fit to show to a customer."""

    stage: Literal["primary", "fallback"]
    suggested_route: str | None = None
    confidence: float | None = None
    failure: str | None = None


class Proposal(msgspec.Struct, rename="camel"):
    status: Literal["ready", "review"]
    route: str | None
    suggested_route: str | None
    confidence: float | None
    source: Literal["rules", "primary", "fallback"]
    reason: str
    trace: list[Stage]


def propose(trace: list[Stage], reason: str, *, ready: bool = False) -> Proposal:
    last = trace[-1]
    status, queue = ("ready", last.suggested_route) if ready else ("review", None)
    return Proposal(status, queue, last.suggested_route, last.confidence, last.stage, reason, trace)


@rehear.recipe(min_confidence=None, files=["settings.toml"], check=route.check)
async def rules(given: Request, ctx: rehear.Context) -> Proposal:
    """Route only when the keywords of exactly one offered queue occur."""
    text = given.request.casefold()
    matched = [queue for queue in given.routes if any(word in text for word in SETTINGS["keywords"].get(queue, ()))]
    if len(matched) == 1:
        return Proposal("ready", matched[0], matched[0], None, "rules", "rule-matched", [])
    return Proposal("review", None, None, None, "rules", "no-clear-route", [])


@rehear.recipe(check=route.check)
async def primary(given: Request, ctx: rehear.Context) -> Proposal:
    """Route by the catalog's `route`. When the model fails, a person gets the request."""
    try:
        found = await route(given, ctx)
    except rehear.ModelError as error:
        return propose([Stage("primary", failure=error.code)], "primary-failed")
    trace = [Stage("primary", found.suggested_route, found.confidence)]
    if found.status == "ready":
        return propose(trace, "primary-ready", ready=True)
    return propose(trace, "no-clear-route" if found.suggested_route is None else "low-confidence")


@rehear.recipe(files=["settings.toml"], check=route.check)
async def cascade(given: Request, ctx: rehear.Context) -> Proposal:
    """As `primary`, but a suggestion that lacks confidence gets a second opinion, which is not told of the first."""
    first = await primary(given, ctx)
    if first.reason != "low-confidence":
        return first
    try:
        answer = await ctx.choose(
            "Which support queue should take this customer's message?",
            given.routes | {NO_QUEUE: "No single queue is right, so a person should read it."},
            state=given.request,
            model=FALLBACK,
        )
    except rehear.ModelError as error:
        return propose([*first.trace, Stage("fallback", failure=error.code)], "fallback-failed")
    suggested = None if answer.choice == NO_QUEUE else answer.choice
    ready = suggested is not None and ctx.confident(answer.confidence)
    trace = [*first.trace, Stage("fallback", suggested, answer.confidence)]
    return propose(trace, "fallback-ready" if ready else "fallback-review", ready=ready)
