import random
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from support.cases import PRICE, both_splits, case, mixed_cases, system_one, write_cases, write_price
from support.files import write
from support.processes import EVALUATE, wait_for
from support.runs import live_run
from support.server import RESET, Reply, answer_anything, completion

import rehear

RESERVATION = 65_536 * 0.042 / 1e6


def using(tokens):
    return lambda request: system_one(request.body) | {"usage": tokens and {"input_tokens": tokens, "output_tokens": 0}}


def test_the_worst_case_is_reserved_before_each_call_and_a_larger_budget_resumes(server):
    server.respond = using(32_768)
    with pytest.raises(rehear.Stopped, match="has run out"):
        live_run(mixed_cases(20), prices=PRICE, budget=RESERVATION * 5.1, out="run")
    assert len(server.requests) == 9  # Nine half-reservations are spent, and a tenth whole one does not fit.

    with pytest.raises(rehear.Stopped, match="has run out"):
        live_run(mixed_cases(20), out="run", resume=True)
    report = live_run(mixed_cases(20), budget=1, out="run", resume=True).report

    assert len(server.requests) == 20
    assert report.budget.committed == pytest.approx(report.cost["estimated"], abs=1e-7) == 10 * RESERVATION


def test_calls_in_flight_settle_before_the_money_is_called_gone(server):
    assert live_run(mixed_cases(100), prices=PRICE, budget=RESERVATION * 1.5, concurrency=64).report.completed == 100


@pytest.mark.parametrize(
    "respond", [using(None), lambda request: Reply({}, 500, {"retry-after-ms": 0})], ids=["no usage", "500"]
)
def test_unknown_usage_keeps_its_reservation(server, respond):
    server.respond = respond
    with pytest.raises(rehear.Stopped, match="has run out"):
        live_run(mixed_cases(20), prices=PRICE, budget=RESERVATION * 5.5)
    assert len(server.requests) == 5


def test_a_refused_attempt_costs_nothing(server):
    server.respond = lambda request: (
        Reply({}, 429, {"retry-after-ms": 0}) if len(server.requests) % 2 else answer_anything(request)
    )
    assert live_run(mixed_cases(20), prices=PRICE, budget=RESERVATION * 1.5, concurrency=1).report.completed == 20


def test_both_splits_can_share_a_ledger(server):
    server.respond = using(65_536)
    shared = {"prices": PRICE, "budget": RESERVATION * 25.5, "budget_ledger": "ledger.db"}
    development = live_run(both_splits(20, 10), **shared)
    with pytest.raises(rehear.Stopped, match="after 5 of 10"):
        live_run(both_splits(20, 10), split="held-out", policy=development.policy, **shared)


def test_a_budget_bounds_the_paid_fallback_of_a_free_model(server):
    @rehear.recipe
    async def cascade(given: dict, ctx: rehear.Context) -> dict:
        await ctx.choose("?", given["routes"], state=given["request"])
        return {"suggestedRoute": (await ctx.choose("?", given["routes"], state="", model="jev-1.13.0")).choice}

    server.respond = using(None)
    with pytest.raises(rehear.Stopped, match="has run out"):
        rehear.evaluate(cascade, mixed_cases(20), prices=PRICE, budget=RESERVATION * 3.5)
    assert len(server.requests) == 3


def test_another_file_is_never_taken_for_a_ledger(server):
    notes = write("notes.txt", "Mine. " * 100)
    with pytest.raises(rehear.RehearError, match="as a budget ledger"):
        live_run([case(1)], prices=PRICE, budget=1, budget_ledger=notes, out="run")
    assert (notes.read_bytes(), Path("run").exists()) == (b"Mine. " * 100, False)


def test_a_server_that_ignores_the_token_limit_stops_the_run(server):
    usage = {"prompt_tokens": 10, "completion_tokens": 5000}
    server.respond = lambda request: completion('{"answer": "billing", "confidence": 1}', usage=usage)
    with pytest.raises(rehear.Stopped, match="ignore the token limit"):
        live_run(
            mixed_cases(20),
            model=rehear.Model("openai:chat-model", confidence="stated"),
            prices=PRICE | {"model": "chat-model", "outputPerMillion": 1},
            budget=1,
        )
    assert len(server.requests) <= 4


def test_the_ledger_survives_a_kill(rehear_cli, server):
    released = threading.Event()
    server.respond = lambda request: released.wait(30) and using(65_536)(request)
    write_cases(mixed_cases(20))
    process = rehear_cli.start(*EVALUATE, "--prices", write_price(), "--budget", RESERVATION * 6.5, "--timeout", 2)
    wait_for(lambda: len(server.requests) >= 4, process)
    process.kill()
    process.communicate()
    released.set()

    assert "after 2 of 20" in rehear_cli(*EVALUATE, "--resume", status=3).stderr
    assert len(server.requests) == 6


def test_two_processes_under_faults_never_pass_the_budget_and_lose_no_case(rehear_cli, server):
    """A fifth of attempts go wrong. The server bills all but the 429s, each at up to the whole allowance."""
    chance, lock, billed, answered = random.Random(1), threading.Lock(), [0], Counter()

    def respond(request):
        with lock:
            fault = chance.choice(["429", "500", "reset", "stall", "garbage"]) if chance.random() < 0.2 else None
            tokens = chance.choice([500, 20_000, 65_536])
            billed[0] += 0 if fault == "429" else 65_536 if fault else tokens
            answered[request.body["state"]["request"]] += fault is None
        if fault == "stall":
            time.sleep(3)
        replies = {
            "429": Reply({}, 429),
            "500": Reply({}, 500),
            "garbage": Reply(b'{"model": '),
            None: using(tokens)(request),
        }
        return replies.get(fault, RESET)

    def run_both(budget, *flags):
        flags += ("--model", "jev-1.13.0", "--concurrency", 64, "--timeout", 2, "--prices", write_price())
        flags += ("--budget", budget, "--budget-ledger", "ledger.db")
        files = {start: write_cases(mixed_cases(300, start), f"{start}.jsonl") for start in (0, 1000)}
        processes = [
            rehear_cli.start("evaluate", "route", "--cases", file, "--out", out, *flags) for out, file in files.items()
        ]
        return [(process.communicate(), process.returncode)[1] for process in processes]

    server.respond = respond
    assert 3 in run_both(0.5)
    assert 0.45 < billed[0] * 0.042 / 1e6 <= 0.5

    assert set(run_both(2, "--resume")) <= {0, 1}
    assert billed[0] * 0.042 / 1e6 <= 2
    runs = [rehear.read_run(str(start)) for start in (0, 1000)]
    assert sorted(row.id for run in runs for row in run.rows()) == sorted(
        item["id"] for item in mixed_cases(300) + mixed_cases(300, 1000)
    )
    assert sum(run.report.usage.attempts for run in runs) == len(server.requests)
    assert max(answered.values()) == 1
    assert sum(run.report.completed for run in runs) == answered.total() > 580


def test_a_dry_run_estimates_without_a_key_a_call_or_a_folder(rehear_cli, server, monkeypatch):
    earlier = live_run(mixed_cases(4), out="earlier")
    monkeypatch.delenv("TYPESAFE_API_KEY")
    command = ("evaluate", "route", "--cases", write_cases(mixed_cases(10)), "--model", "jev-1.13.0", "--dry-run")

    estimate = rehear_cli.json(
        *command, "--prices", write_price(), "--reuse", earlier.path, "--repeats", 2, "--out", "run"
    )

    assert (estimate["cases"], estimate["requests"], estimate["reusedRequests"]) == (10, 16, 4)
    assert 0 < estimate["inputCost"] < estimate["worstCaseCost"] == pytest.approx(16 * RESERVATION)
    assert "cost is unknown" in rehear_cli(*command, "--base-url", server.url).stdout
    assert (len(server.requests), Path("run").exists()) == (4, False)
    assert rehear.estimate("route", mixed_cases(10), model=rehear.Model("openai:m", confidence="votes")).requests == 50


@pytest.mark.parametrize("count", [2**32 - 1, 10**25, 10**400], ids=["unsigned", "long", "beyond a float"])
def test_an_absurd_token_count_is_unknown_usage(server, count):
    server.respond = lambda request: system_one(request.body) | {"usage": {"input_tokens": count, "output_tokens": 0}}
    report = live_run([case(1)], prices=PRICE, budget=1).report
    assert (report.correct, report.usage.unknown_responses, report.cost) == (1, 1, None)


def test_an_absurd_price_is_refused(server):
    with pytest.raises(rehear.RehearError, match="inputPerMillion"):
        live_run([case(1)], prices=PRICE | {"inputPerMillion": 1e308}, budget=1)


CHEAP = PRICE | {"model": "cheap", "inputPerMillion": 0.01, "outputPerMillion": 0.01}
DEAR = PRICE | {"model": "dear", "inputPerMillion": 1, "outputPerMillion": 100}


@rehear.recipe(min_confidence=None)
async def chatting(given: dict, ctx: rehear.Context) -> dict:
    return {"suggestedRoute": await ctx.chat(given["request"])}


def answered_by(server, model_of):
    """Each reply has 100 tokens, which cost a cent from the dear model."""
    usage = {"prompt_tokens": 0, "completion_tokens": 100}
    server.respond = lambda request: completion("billing", usage=usage) | {"model": model_of(request)}


@pytest.mark.parametrize("cheap_calls", [0, 10])
def test_a_dearer_model_that_answers_is_paid_for_within_the_budget(server, cheap_calls):
    answered_by(server, lambda request: "cheap" if len(server.requests) <= cheap_calls else "dear")
    options = {"model": rehear.Model("openai:cheap", options={"max_completion_tokens": 100}), "out": "run"}
    options |= {"prices": [CHEAP, DEAR], "budget": 0.05, "concurrency": 32, "resume": True}
    for _ in range(3):  # A resumed run remembers who answers.
        with pytest.raises(rehear.Stopped, match="has run out"):
            live_run(mixed_cases(100), chatting, **options)
    assert len(server.requests) - cheap_calls == 4


def test_a_request_of_the_recipes_own_is_reserved_at_the_price_of_the_model_that_it_names(server):
    @rehear.recipe
    async def sending(given: dict, ctx: rehear.Context) -> dict:
        return await ctx.send({"model": "dear", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1000})

    with pytest.raises(rehear.Stopped, match="has run out"):
        live_run(mixed_cases(5), sending, model="openai:cheap", prices=[CHEAP, DEAR], budget=0.05)
    assert server.requests == []


def test_a_model_with_no_price_that_answers_stops_the_run(server):
    answered_by(server, lambda request: "unheard-of")
    with pytest.raises(rehear.Stopped, match="'unheard-of' answered for 'cheap'"):
        live_run(mixed_cases(50), chatting, model="openai:cheap", prices=CHEAP, budget=1, concurrency=1)
    assert len(server.requests) == 1


def test_no_total_is_shown_that_leaves_out_calls_with_no_price(server, rehear_cli):
    @rehear.recipe
    async def paying_elsewhere(given: dict, ctx: rehear.Context) -> dict:
        return {"suggestedRoute": await ctx.call("sdk", str.lower, "BILLING")}

    run = live_run(mixed_cases(7), paying_elsewhere, prices=PRICE, budget=5, out="run")
    for shown in (rehear_cli("report", "run").stdout, rehear.report_html(run)):
        assert "the total is unknown: 7 calls cannot be priced" in shown
        assert "$0.00" not in shown


def test_a_write_to_the_cache_with_no_price_is_settled_at_its_most(server):
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": {"cache_write_tokens": 1000}}
    server.respond = lambda request: completion("billing", usage=usage) | {"model": "dear"}
    report = live_run(mixed_cases(100), chatting, model="openai:dear", prices=DEAR, budget=0.6).report
    assert report.budget.committed == pytest.approx(100 * 0.00125)


def test_a_replay_costs_what_its_policy_would(server, rehear_cli):
    @rehear.recipe(min_confidence=1)
    async def cascade(given: dict, ctx: rehear.Context) -> dict:
        answer = await ctx.choose("Which?", given["routes"], state=given["request"])
        if not ctx.confident(answer.confidence):
            answer = await ctx.choose("Think again.", given["routes"], state=given["request"])
        return {"suggestedRoute": answer.choice}

    run = live_run(mixed_cases(50), cascade, prices=PRICE | {"inputPerMillion": 100})
    cheaper = rehear.replay(run, min_confidence=0.6, out="cheaper")
    assert (cheaper.report.cost["estimated"], cheaper.report.cost["recorded"]) == (0.6, 1)
    assert rehear.compare(run, cheaper).delta.cost == -0.4
    assert "$0.6 under this policy; the recording cost $1.00" in rehear_cli("report", "cheaper").stdout
