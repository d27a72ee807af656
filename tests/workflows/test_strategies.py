"""The example's three strategies, against a stand-in server that plays both the primary model and the fallback."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import PRICE, both_splits, case, system_one, write_cases
from support.files import write
from support.server import Reply, answer_anything, completion, token

import rehear
from rehear.workflows import compare_strategies, read_workflow, replay_strategies
from rehear.workflows.text import strategies_text

pytestmark = pytest.mark.usefixtures("example")

ALL = [f"strategies.py:{name}" for name in ("rules", "primary", "cascade")]
PRICES = [PRICE | {"inputPerMillion": 1}, PRICE | {"model": "chat-model", "inputPerMillion": 10}]


def told(name, primary, expected, fallback="", **fields):
    """A case whose text scripts the primary's answer, and after `then` the fallback's."""
    made = case(0, expected=expected, id=name, **fields)
    made["input"]["request"] = f"{primary} #{name} then {fallback}"
    return made


CASES = [
    told("sure-refund", "billing 0.9", "billing", metadata={"group": "easy"}),
    told("sure-but-wrong", "shipping 0.9", "billing", metadata={"group": "easy"}),
    told("rescued", "shipping 0.6", "billing", "billing 0.99", metadata={"group": "hard"}),
    told("still-unsure", "billing 0.5", "billing", "billing 0.5", metadata={"group": "hard"}),
    told("no-queue", "__review__ 0.9", None),
    told("let-through", "legal 0.4", None, "legal 0.99"),
]


@pytest.fixture
def models(server):
    def respond(request):
        if "systemone" in request.path:
            return Reply(status=500) if "down" in request.body["state"]["request"] else system_one(request.body)
        script = request.body["messages"][-1]["content"].rpartition(" then ")[2].partition('"')[0]
        if script == "outage":
            return Reply(status=500)
        if script == "babble":
            return completion("Hm.", logprobs=[token("Hm.")])
        request.body["messages"][-1]["content"] = f"State: {script}"
        return answer_anything(request)

    server.respond = respond
    return server


def compare(cases=CASES, strategies=ALL, **options):
    return compare_strategies(strategies, cases, **{"model": "jev-1.13.0", "retries": 0} | options)


def sent(server):
    return Counter("primary" if "systemone" in request.path else "fallback" for request in server.requests)


def endings(summary):
    return summary.correct_ready, summary.wrong_ready, summary.correct_review, summary.review, summary.failed


def test_strategies_share_one_primary_response_and_only_doubt_reaches_the_fallback(models):
    report = compare(prices=PRICES).report
    rules, primary, cascade = report.strategies.values()
    assert sent(models) == {"primary": 6, "fallback": 3}
    assert [endings(summary) for summary in (rules, primary, cascade)] == [
        (1, 0, 2, 5, 0),
        (1, 1, 2, 4, 0),
        (2, 2, 1, 2, 0),
    ]
    assert (cascade.required_review_cases, primary.inappropriate_routing, cascade.inappropriate_routing) == (2, 0, 1)
    assert (rules.calls, primary.fallback_calls, cascade.calls, cascade.fallback_calls) == (0, 0, 9, 3)
    assert (rules.cost, primary.cost, cascade.cost) == (0, 0.0006, 0.0036)
    assert (cascade.usage.input_tokens, cascade.models) == (900, ["chat-model", "jev-1.13.0"])
    assert cascade.latency_ms.total_case_time > primary.latency_ms.total_case_time > rules.latency_ms.total_case_time
    assert {group: found["cascade"].fallback_calls for group, found in report.groups.items()} == {"easy": 0, "hard": 2}
    step = report.steps[1]
    assert [(change.id, change.before.ending, change.after.ending) for change in step.changed] == [
        ("let-through", "correct-review", "wrong-ready"),
        ("rescued", "review", "correct-ready"),
    ]
    assert (step.correct.difference, step.wrong.difference) == (0, pytest.approx(1 / 6, abs=1e-6))
    assert report.passed


def test_the_fallback_is_told_neither_the_label_nor_the_first_answer(server):
    made = told("x", "billing 0.5", "legal")
    compare([made, made | {"id": "y", "expected": {"suggestedRoute": "shipping"}}])
    first, second = (request.body for request in server.requests if "chat" in request.path)
    assert first == second
    assert "probabilities" not in json.dumps(first)


def test_a_failure_that_became_review_is_still_a_failure_and_is_not_asked_again(models):
    cases = [
        told("down", "billing 0.9", None),
        told("second-out", "billing 0.5", None, "outage"),
        told("second-babbles", "billing 0.5", "billing", "babble"),
        CASES[0],
    ]
    workflow = compare(cases, prices=PRICES)
    _, primary, cascade = workflow.report.strategies.values()
    assert sent(models) == {"primary": 4, "fallback": 2}
    assert (endings(primary), endings(cascade)) == ((1, 0, 1, 2, 1), (1, 0, 0, 0, 3))
    assert (cascade.failed_calls, cascade.fallback_failures, cascade.usage, cascade.cost) == (3, 2, None, None)
    reasons = {row.id: row.result["reason"] for row in workflow.runs["cascade"].rows()}
    assert (reasons["down"], reasons["second-out"]) == ("primary-failed", "fallback-failed")
    assert not workflow.report.passed
    assert replay_strategies(workflow).report.strategies == workflow.report.strategies
    models.requests.clear()
    compare(cases, reuse=workflow)
    assert sent(models) == {"primary": 1, "fallback": 2}


def test_a_recipe_that_raises_has_failed(models):
    report = compare([told("down", "billing 0.9", "billing"), CASES[0]], ["route", ALL[1]]).report
    assert [summary.failed for summary in report.strategies.values()] == [1, 1]
    assert report.steps[0].changed == []


def test_failing_on_mistakes_does_not_make_them_fewer():
    def guessing(request, routes):
        return {"suggestedRoute": request.split()[0], "confidence": 0.9}

    def crashing(request, routes):
        assert "shipping" not in request
        return guessing(request, routes)

    cases = [case(number, "shipping" if number < 10 else "billing") for number in range(40)]
    report = compare_strategies({"guessing": guessing, "crashing": crashing}, cases).report
    (step,) = report.steps
    assert (step.wrong.difference, step.correct.difference, step.newly_failed, report.passed) == (0, 0, 10, False)
    assert "Newly failed: 10 cases" in strategies_text(report)


def test_metadata_says_which_cases_must_be_reviewed(models):
    cases = [
        told("dispute", "legal 0.9", "legal", metadata={"mustReview": True}),
        told("none-will-do", "__review__ 0.9", None, metadata={"mustReview": False}),
    ]
    primary = compare(cases).report.strategies["primary"]
    assert (primary.required_review_cases, primary.inappropriate_routing, endings(primary)) == (1, 1, (0, 1, 0, 1, 0))


def test_a_replay_is_offline_and_charges_only_for_the_calls_that_its_threshold_needs(models):
    workflow = compare(prices=PRICES)
    models.requests.clear()
    again, lower = replay_strategies(workflow).report, replay_strategies(workflow, min_confidence=0.55).report
    assert msgspec.structs.replace(again, evidence=workflow.report.evidence) == workflow.report
    assert (again.evidence.mode, again.evidence.source_mode, models.requests) == ("replay", "live", [])
    cascade = lower.strategies["cascade"]
    assert (cascade.fallback_calls, cascade.cost) == (2, 0.0026)
    assert cascade.latency_ms.total_case_time < again.strategies["cascade"].latency_ms.total_case_time
    assert lower.evidence.min_confidence == {"rules": None, "primary": 0.55, "cascade": 0.55}


@settings(max_examples=8)
@given(
    st.lists(
        st.tuples(st.sampled_from(["billing", "legal", "__review__"]), st.integers(1, 99)), min_size=1, max_size=6
    ),
    st.integers(0, 100),
)
def test_a_recording_at_the_top_replays_to_what_any_threshold_gives_live(models, answers, percent):
    cases = [told(str(n), f"{label} {sure / 100}", "billing", "billing 0.9") for n, (label, sure) in enumerate(answers)]
    replayed = replay_strategies(compare(cases, ALL[1:], min_confidence=1), min_confidence=percent / 100).report
    live = compare(cases, ALL[1:], min_confidence=percent / 100).report
    assert replayed.steps == live.steps
    for ours, theirs in zip(replayed.strategies.values(), live.strategies.values(), strict=True):
        assert msgspec.structs.replace(ours, latency_ms=theirs.latency_ms) == theirs
        assert ours.ready + ours.review + ours.failed == ours.correct + ours.wrong + ours.unresolved == len(cases)


def test_a_replay_that_needs_a_fallback_it_lacks_is_refused_and_leaves_nothing(models):
    workflow = compare()
    with pytest.raises(rehear.RehearError, match=r"strategy cascade\. Case 'sure.* never recorded"):
        replay_strategies(workflow, min_confidence=0.95, out="higher")
    assert not Path("higher").exists()


def test_held_out_cases_run_only_under_the_frozen_policies(models):
    cases = both_splits()
    with pytest.raises(rehear.RehearError, match="frozen on a development"):
        compare(cases, split="held-out")
    chosen = replay_strategies(compare(cases), min_confidence=0.77, out="chosen")
    final = compare(cases, split="held-out", policy="chosen", model=None)
    assert (final.report.cases, final.report.evidence.min_confidence["cascade"]) == (10, 0.77)
    assert final.report.limitations == []
    assert "not fresh evidence" in compare(cases, split="held-out", policy=chosen).report.limitations[0]
    with pytest.raises(rehear.RehearError, match="replays only as it was run"):
        replay_strategies(final, min_confidence=0.5)
    with pytest.raises(rehear.RehearError, match="no strategy 'route'"):
        compare(cases, [*ALL, "route"], split="held-out", policy=chosen)
    write("settings.toml", Path("settings.toml").read_text(encoding="utf-8").replace("135M", "360M"))
    models.requests.clear()
    with pytest.raises(rehear.RehearError, match=r"has changed.*settings\.toml"):
        compare(cases, ALL[1:], split="held-out", policy=chosen, out="late")
    assert (models.requests, Path("late").exists()) == ([], False)


def test_the_request_limit_covers_all_strategies_and_resuming_pays_nothing_twice(rehear_cli, models):
    command = ("strategies", "evaluate", *ALL, "--cases", write_cases(CASES), "--model", "jev-1.13.0", "--out", "run")
    stopped = rehear_cli.json(*command, "--max-requests", 7, status=3)
    assert (stopped["status"], sent(models)) == ("stopped", {"primary": 6, "fallback": 1})
    assert "not a finished comparison" in rehear_cli("strategies", "report", "run", status=2).stderr
    report = rehear_cli.json(*command, "--resume")["report"]
    assert (report["strategies"]["cascade"]["correctReady"], sent(models)) == (2, {"primary": 6, "fallback": 3})
    assert rehear_cli.json("strategies", "report", "run")["report"] == report
    shown = rehear_cli("strategies", "replay", "run").stdout
    assert "From primary to cascade: 2 cases changed" in shown
    assert "already exists" in rehear_cli(*command, status=2).stderr


def test_the_budget_covers_all_strategies_and_holds_on_resuming(models):
    fallback = PRICE | {"model": "SmolLM2-135M-Instruct", "inputPerMillion": 1e5}
    with pytest.raises(rehear.Stopped, match="strategy primary"):
        compare(prices=[PRICE, fallback], budget=1, max_requests=2, out="run")
    with pytest.raises(rehear.Stopped, match=r"strategy cascade.*budget"):
        compare(out="run", resume=True)
    assert sent(models) == {"primary": 6}


@pytest.mark.parametrize(
    ("strategies", "message"),
    [
        (["route"], "at least two"),
        (["route", "ROUTE=route"], "Two strategies are called"),
        ({"../up": "route", "b": "route"}, "cannot name a strategy"),
        (["route", "strategies.py:cascde"], "did you mean 'cascade'"),
        (["route", "text-block-role"], "invalid input"),
    ],
)
def test_a_fault_in_any_strategy_is_found_before_the_first_call(models, strategies, message):
    with pytest.raises(rehear.RehearError, match=message):
        compare(strategies=strategies, out="run")
    assert (models.requests, Path("run").exists()) == ([], False)


def test_an_existing_function_can_be_a_strategy():
    def today(given):
        return {"suggestedRoute": "billing", "confidence": 1}

    workflow = compare_strategies({"today": today, "model": "route"}, iter(CASES), client=system_one)
    assert [summary.correct_ready for summary in workflow.report.strategies.values()] == [4, 1]
    assert "fixtures" in workflow.report.limitations[0]


def test_the_cases_may_be_a_spreadsheet(rehear_cli, models):
    table = write("tickets.csv", "text,queue\nbilling 0.9 refund,billing\nlegal 0.9,billing\n")
    columns = ("--input", "request=text", "--expected", "suggestedRoute=queue", "--rationale", "From the log.")
    routes = ("--constant", 'routes={"billing": "Payments", "legal": "Disputes"}')
    flags = ("--cases", table, *columns, *routes, "--model", "jev-1.13.0", "--out", "run")
    strategies = rehear_cli.json("strategies", "evaluate", *ALL[:2], *flags)["report"]["strategies"]
    assert [(found["correct"], found["wrong"]) for found in strategies.values()] == [(1, 0), (1, 1)]


def test_an_archive_from_another_comparison_is_noticed(models):
    compare(out="first"), compare(out="second")
    shutil.rmtree("first/primary")
    shutil.copytree("second/primary", "first/primary")
    with pytest.raises(rehear.RehearError, match="primary holds another run"):
        read_workflow("first")


def test_the_examples_cases_are_valid_and_cover_each_group_in_each_split():
    assert rehear.validate(ALL[2], "cases.jsonl").held_out == 28
    groups = Counter((found.split, found.metadata["group"]) for found in rehear.read_cases("cases.jsonl"))
    assert list(groups.values()) == [7] * 8


def test_banking77_with_a_real_fallback_replays_to_the_same_figures(rehear_cli, shared, llama_server, monkeypatch):
    every = subprocess.run([sys.executable, shared / "tools/banking_cases.py"], capture_output=True, check=True).stdout
    sample = [found for found in map(json.loads, every.splitlines()[::400]) if found["split"] == "development"]
    monkeypatch.setenv("SUPPORT_FALLBACK_URL", f"{llama_server}/v1")
    flags = ("--cases", write_cases(sample[:2]), "--min-confidence", 1, "--concurrency", 1, "--timeout", 200)
    live = rehear_cli.json("strategies", "evaluate", *ALL[1:], *flags, "--out", "run")["report"]
    monkeypatch.delenv("SUPPORT_FALLBACK_URL")
    again = rehear_cli.json("strategies", "replay", "run")["report"]
    assert (live["strategies"]["cascade"]["fallbackCalls"], len(live["strategies"]["cascade"]["models"])) == (2, 2)
    assert (again["strategies"], again["steps"]) == (live["strategies"], live["steps"])
