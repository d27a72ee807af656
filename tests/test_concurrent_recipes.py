"""Recipes that make calls side by side, give up on them or leave them running."""

import asyncio
from collections import Counter

from support.cases import ROUTES, case, system_one
from support.runs import fixture_run, only_row, outcomes

import rehear
from rehear.archive.revisions import on_the_grid
from rehear.stats import Outcome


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
    assert on_the_grid(only_row(run)) == ((0, 0), (0.91, 1), (0.96, 3))
    assert outcomes(rehear.replay(run)) == outcomes(run)


def test_a_call_that_the_recipe_timed_out_times_out_again():
    @rehear.recipe
    async def impatient(given, ctx):
        try:
            answer = await asyncio.wait_for(ctx.choose("Which?", ROUTES, state="stall"), 0.02)
        except TimeoutError:
            answer = await ctx.choose("Which?", ROUTES, state="billing 0.9")
        return gated(answer, ctx)

    run = fixture_run([case(1)], impatient, client=moody)
    assert on_the_grid(only_row(run)) == ((0, 0), (0.91, 2))
    assert outcomes(rehear.replay(run)) == outcomes(run)


def test_a_task_group_fails_for_the_same_reason_in_a_replay():
    @rehear.recipe
    async def grouped(given, ctx):
        async with asyncio.TaskGroup() as group:
            for state in ("stall", "fail"):
                group.create_task(ctx.choose("Which?", ROUTES, state=state))

    run = fixture_run([case(1)], grouped, client=moody)
    assert only_row(run).error == only_row(rehear.replay(run)).error == "ValueError: no answer today"


def test_a_threshold_that_needs_a_cancelled_call_is_unknown():
    @rehear.recipe
    async def hedged(given, ctx):
        second = asyncio.create_task(ctx.choose("Which?", ROUTES, state="stall"))
        first = await ctx.choose("Which?", ROUTES, state="billing 0.9")
        if not ctx.confident(first.confidence):
            return gated(await second, ctx)
        second.cancel()
        return gated(first, ctx)

    assert on_the_grid(only_row(fixture_run([case(1)], hedged, client=moody))) == ((0, 0), (0.91, 5))


def test_a_function_that_cancels_itself_is_a_failed_call():
    async def client(request):
        raise asyncio.CancelledError

    run = fixture_run([case(1)], client=client)
    assert only_row(run).code == only_row(rehear.replay(run)).code == "call-failed"


def test_sweeps_of_many_calls_go_on_together_when_the_recipe_waits():
    takes, waiting, everyone = Counter(), set(), asyncio.Event()

    @rehear.recipe
    async def patient(given: dict, ctx: rehear.Context) -> dict:
        request = given["request"]
        answers = [await ctx.choose(f"Part {part}?", ROUTES, state={"request": request}) for part in range(10)]
        takes[request] += 1
        if takes[request] == 2:  # The sweep's own run, which can end only once every case is in its sweep.
            waiting.add(request)
            if len(waiting) == 600:
                everyone.set()
            await asyncio.wait_for(everyone.wait(), 30)
        status = "ready" if ctx.confident(answers[0].confidence) else "review"
        return {"suggestedRoute": answers[0].choice, "status": status}

    run = fixture_run([case(number) for number in range(600)], patient, concurrency=1024, max_requests=6000)
    assert {on_the_grid(row) for row in run.rows()} == {((0, Outcome.READY_CORRECT), (0.91, Outcome.REVIEW_CORRECT))}
