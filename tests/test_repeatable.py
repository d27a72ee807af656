"""A replay is the live run. Where it cannot be, there is no table and no certificate."""

import asyncio
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import write_cases
from support.files import write
from support.runs import outcomes
from support.tickets import ASK, LABELS, by_last_word, tickets, write_recipe

import rehear


async def slow_when_asked(request):
    (question,) = request["questions"].values()
    await asyncio.sleep(float(question["instructions"].split()[0]) / 1000)
    return by_last_word(request)


RACES = {
    "as_completed": "label = (await next(asyncio.as_completed(tasks))).choice",
    "wait": "label = (await asyncio.wait(tasks, return_when='FIRST_COMPLETED'))[0].pop().result().choice",
    "callbacks": """
        order = []
        for task in tasks:
            task.add_done_callback(order.append)
        await asyncio.gather(*tasks)
        label = order[0].result().choice
    """,
}


def race(name, slow="40 right"):
    launch = f"[asyncio.create_task(ctx.choose(q, {LABELS}, state=text)) for q in ({slow!r}, '0 WRONG')]"
    return write_recipe(f"tasks = {launch}\n" + "\n".join(line[8:] or line for line in _lines(RACES[name])))


def _lines(body):
    return body.splitlines() if "\n" in body else [" " * 8 + body]


@pytest.mark.parametrize("name", RACES)
def test_the_call_that_won_a_race_wins_it_at_every_threshold_and_when_reused(name):
    options = {"client": slow_when_asked, "concurrency": 200}
    run = rehear.evaluate(race(name), tickets(60), **options)
    assert (run.report.correct, run.report.unrepeatable) == (0, None)
    assert run.report.thresholds[0].ready_accuracy == 0
    assert outcomes(rehear.replay(run)) == outcomes(run)
    reused = rehear.evaluate(race(name), tickets(60), reuse=run, **options)
    assert (reused.report.usage.reused_requests, reused.report.correct) == (120, 0)


def test_a_reused_response_does_not_win_a_race_for_being_at_hand():
    options = {"client": slow_when_asked, "concurrency": 200}
    first = rehear.evaluate(race("wait", "150 right"), tickets(10), **options)
    write("desk.py", Path("desk.py").read_text(encoding="utf-8").replace("0 WRONG", "5 WRONG"))
    second = rehear.evaluate("desk.py:desk", tickets(10), reuse=first, **options)
    assert (second.report.usage.reused_requests, second.report.correct) == (10, 0)


@settings(max_examples=15)
@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=3), min_size=2, max_size=5))
def test_chains_of_calls_finish_in_a_replay_as_they_did_live(chains):
    async def pause(name, milliseconds):
        await asyncio.sleep(milliseconds / 1000)

    @rehear.recipe
    async def chained(given: dict, ctx: rehear.Context) -> dict:
        order = []

        async def chain(number, delays):
            for step, delay in enumerate(delays):
                await asyncio.wait_for(ctx.call("pause", pause, [number, step], delay), 30)
                order.append([number, step])

        await asyncio.gather(*(chain(*each) for each in enumerate(chains)))
        return {"label": "billing", "order": order}

    run = rehear.evaluate(chained, tickets(2), client=by_last_word, concurrency=64)
    assert run.report.unrepeatable is None
    assert [row.result for row in rehear.replay(run).rows()] == [row.result for row in run.rows()]


@pytest.mark.parametrize(
    ("top", "body", "finding"),
    [
        (
            "CACHE = {}",
            f"if text not in CACHE:\n    {ASK.format(1)}\n    CACHE[text] = label\nlabel = CACHE[text]",
            "a cache",
        ),
        ("", "label = random.choice(['billing', 'shipping'])", "for label, not"),
        ("", "label, confidence = 'billing', random.uniform(0.85, 0.95)", "another confidence"),
        ("", ASK.format("f'It is {time.time_ns()}. Which?'"), "a request that it had not made"),
        ("SEEN = set()", "label = 'duplicate' if text in SEEN else text.split()[-1]\nSEEN.add(text)", '"duplicate"'),
        ("SEEN = set()", "SEEN.add(text)\nlabel = text.split()[-1] if len(SEEN) < 50 else 'busy'", "By the end"),
    ],
)
def test_a_recipe_that_does_not_repeat_gets_no_table_and_no_certificate(top, body, finding, rehear_cli):
    random.seed(0)
    run = rehear.evaluate(write_recipe(body, top), tickets(70), client=by_last_word, out="run", concurrency=1)
    report = run.report
    assert (report.thresholds, report.certification, report.suggested_min_confidence) == ([], None, None)
    assert not report.passed
    printed = " ".join(rehear_cli("report", "run").stdout.split())
    assert finding in printed
    assert "case 'case-" in printed
    assert "cannot be repeated" in rehear_cli("replay", "run", "--target-accuracy", 0.5, status=1).stderr
    assert rehear.audit("run").archives[0].status == "not-checked"


def test_once_mended_the_same_responses_are_certified():
    cached = f"if text not in CACHE:\n    {ASK.format(1)}\n    CACHE[text] = label\nlabel = CACHE[text]"
    run = rehear.evaluate(write_recipe(cached, "CACHE = {}"), tickets(70), client=by_last_word)
    write_recipe(ASK.format(1))
    assert rehear.replay(run, allow_changed_recipe=True, target_accuracy=0.9).report.ready == 70


def test_time_and_chance_through_the_context_repeat():
    body = "label = text.split()[-1] if await ctx.call('draw', random.random) < 2 else await ctx.call('now', time.time)"
    assert rehear.evaluate(write_recipe(body), tickets(70), client=by_last_word).report.suggested_min_confidence == 0.9


def test_a_prompt_that_is_edited_during_the_run_leaves_no_certificate():
    prompt = write("prompt.txt", "Which?")
    recipe = write_recipe("pathlib.Path('prompt.txt').read_text('utf-8')\nlabel = text.split()[-1]")

    def edit(done, total):
        if done == 30:
            prompt.write_text("Which one?", encoding="utf-8")

    report = rehear.evaluate(recipe, tickets(70), client=by_last_word, progress=edit).report
    assert (report.unrepeatable.finding, report.thresholds) == ("prompt.txt changed while the run was under way.", [])


POST = "urllib.request.urlopen(URL, b'{}').read()"
WAYS_OUT = {
    "urllib": POST,
    "swallowed": f"try: {POST}\nexcept Exception: pass",
    "to_thread": f"await asyncio.to_thread(lambda: {POST})",
    "executor": f"await asyncio.get_running_loop().run_in_executor(None, lambda: {POST})",
    "own pool": f"with concurrent.futures.ThreadPoolExecutor() as pool: pool.submit(lambda: {POST}).result()",
    "async sdk": "await openai.AsyncOpenAI(max_retries=0).chat.completions.create(model='m', messages=[])",
    "program": "subprocess.run([sys.executable, '-c', f'import urllib.request as r; r.urlopen({URL!r}, b\"1\")'])",
    "only at another threshold": f"if not ctx.confident(0.9): {POST}",
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_a_recipe_that_reaches_the_network_by_itself_is_stopped_before_it_pays(server, way):
    sdk = ", openai" if "sdk" in way else ""
    top = f"import concurrent.futures, subprocess, sys, urllib.request{sdk}\nURL = {server.url!r}"
    recipe = write_recipe(f"{WAYS_OUT[way]}\nlabel = 'billing'", top)
    for command in (rehear.estimate, rehear.evaluate):
        with pytest.raises(
            rehear.RehearError, match=r"case 'case-0' the recipe reached the network.*ctx\.call"
        ) as caught:
            command(recipe, tickets(20), client=by_last_word, out="run", concurrency=1)
        assert caught.value.exit_status == 2
    assert (server.requests, Path("run").exists()) == ([], False)


def test_the_network_is_open_to_calls_to_imports_and_to_the_host(server):
    server.respond = lambda request: {}
    top = f"import urllib.request\nURL = {server.url!r}\n{POST}\ndef post(text): return {POST}.decode()"
    recipe = write_recipe("await ctx.call('post', post, text)\nlabel = 'billing'", top)

    def host(done, total):
        import urllib.request

        urllib.request.urlopen(server.url, b"{}").read()

    assert rehear.evaluate(recipe, tickets(3), client=by_last_word, progress=host).report.failed == 0
    assert len(server.requests) == 1 + 3 + 3


@pytest.mark.parametrize(
    "hang",
    [
        "await asyncio.Event().wait()",
        "await asyncio.to_thread(time.sleep, 2); await asyncio.Event().wait()",
        "time.sleep(600)",
        "while True: pass",
        "while True:\n        try: time.sleep(600)\n        except Exception: pass",
    ],
)
def test_a_recipe_that_hangs_fails_only_its_own_case(rehear_cli, server, hang):
    recipe = write_recipe(f"if text.startswith('ticket 3 '):\n    {hang}\n" + ASK.format(1))
    server.respond = lambda request: by_last_word(request.body)
    flags = ("--cases", write_cases(tickets(8)), "--model", "jev-1.13.0", "--timeout", 1, "--out", "run")
    report = rehear_cli.json("evaluate", recipe, *flags, status=1)["report"]
    assert (report["errors"], report["correct"], report["failures"][0]["id"]) == ({"hung": 1}, 7, "case-3")
    assert rehear.audit("run").archives[0].status == "current"


def test_a_recipe_that_waits_for_slow_calls_has_not_hung():
    async def lookup(step):
        await asyncio.sleep(0.4)

    @rehear.recipe
    async def patient(given: dict, ctx: rehear.Context) -> dict:
        for step in range(4):
            await ctx.call("lookup", lookup, step)
        return {"label": "billing"}

    assert rehear.evaluate(patient, tickets(1), client=by_last_word, timeout=1).report.correct == 1


def test_calls_that_a_recipe_swallowed_are_shown(rehear_cli):
    def flaky(request):
        if "ticket 1" in request["state"]:
            raise ValueError("no answer today")
        return by_last_word(request) | ({"answers": {}} if "ticket 2 " in request["state"] else {})

    body = f"try: {ASK.format(1)}\nexcept rehear.ModelError: label, confidence = 'billing', 0"
    run = rehear.evaluate(write_recipe(body), tickets(10), client=flaky, out="run", concurrency=1)
    assert (run.report.failed, run.report.swallowed.calls, run.report.swallowed.case) == (0, 2, "case-1")
    assert "2 calls failed in 2 cases" in rehear_cli("report", "run").stdout
    assert "no answer today" in rehear.report_html(run)
    assert rehear.replay(run).report.swallowed == run.report.swallowed
    assert rehear.audit("run").passed


def test_a_connection_that_was_opened_at_import_is_no_way_round(server):
    server.respond = lambda request: {}
    top = f"""
        import http.client
        connection = http.client.HTTPConnection(*{server.server_address})
        connection.connect()
    """
    recipe = write_recipe("connection.sock.sendall(b'POST / HTTP/1.1\\r\\n\\r\\n')\nlabel = 'billing'", top)
    with pytest.raises(rehear.RehearError, match="a connection that was already open"):
        rehear.estimate(recipe, tickets(5), client=by_last_word)
    assert server.requests == []


def test_a_semaphore_of_the_recipes_own_serves_every_step_of_a_run():
    top = """
        TURNS = asyncio.Semaphore(1)
        async def ask(ctx, question, text):
            async with TURNS:
                return await ctx.choose(question, ['billing', 'shipping'], state=text)
    """
    recipe = write_recipe(
        "label = (await asyncio.gather(*(ask(ctx, f'{n} ms', text) for n in range(3))))[0].choice", top
    )
    with pytest.raises(rehear.Stopped):
        rehear.evaluate(recipe, tickets(12), client=slow_when_asked, out="run", max_requests=18, concurrency=1)
    report = rehear.evaluate(recipe, tickets(12), client=slow_when_asked, out="run", resume=True).report
    assert (report.correct, report.unrepeatable) == (12, None)
