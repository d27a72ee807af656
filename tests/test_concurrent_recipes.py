"""Recipes that make calls side by side, give up on them or leave them running."""

import asyncio

from support.cases import case
from support.runs import fixture_run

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
