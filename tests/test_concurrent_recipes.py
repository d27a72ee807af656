"""Recipes that make calls side by side, give up on them or leave them running."""

import asyncio

from support.cases import ROUTES, case, system_one
from support.runs import fixture_run, only_row, outcomes

import rehear


def test_outside_calls_keep_to_the_concurrency():
    inside, counts = set(), []

    async def lookup(number):
        inside.add(number)
        counts.append(len(inside))
        await asyncio.sleep(0)
        inside.remove(number)

    @rehear.recipe
    async def wide(given, ctx):
        await asyncio.gather(*(ctx.call("lookup", lookup, number) for number in range(10)))
        return {"suggestedRoute": "billing"}

    assert fixture_run([case(1)], wide, concurrency=3).report.correct == 1
    assert (len(counts), max(counts)) == (10, 3)


async def moody(request):
    """A client that never answers the state "stall" and fails on "fail"."""
    await asyncio.sleep(3600 if request["state"] == "stall" else 0)
    if request["state"] == "fail":
        raise ValueError("no answer today")
    return system_one(request)


def gated(answer, ctx):
    return {"suggestedRoute": answer.choice, "status": "ready" if ctx.confident(answer.confidence) else "review"}


def test_a_call_started_early_and_not_needed_replays():
    @rehear.recipe
    async def eager(given, ctx):
        second = asyncio.create_task(ctx.choose("Which?", ROUTES, state="shipping 0.95"))
        first = await ctx.choose("Which?", ROUTES, state="billing 0.9")
        return gated(first if ctx.confident(first.confidence) else await second, ctx)

    run = fixture_run([case(1)], eager, client=moody)
    assert only_row(run).outcomes == ((0, 0), (0.91, 1), (0.96, 3))
    assert outcomes(rehear.replay(run)) == outcomes(run)
