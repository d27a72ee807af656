"""A log of decisions shows what a new policy or new code would change."""

import asyncio
import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import ROUTES, mixed_cases, system_one
from support.docs import blocks, commands
from support.files import edit, write
from support.runs import fixture_run
from support.server import Reply
from support.tickets import ASK, by_last_word, write_recipe
from support.triage import TRIAGE

import rehear

REQUESTS = ["billing 0.6", "billing 0.85", "shipping 0.95", "legal 0.99"]


def serve(recipe="route", requests=REQUESTS, **options):
    """Each decision's id is its text."""

    async def each():
        async with rehear.Decider(recipe, **{"client": system_one, "log": "log"} | options) as decider:
            for text in requests:
                with contextlib.suppress(rehear.RehearError):
                    await decider({"request": text, "text": text, "routes": ROUTES}, id=text)

    asyncio.run(each())


def changes(**options):
    return [(each.decision_id, each.before, each.after) for each in rehear.replay_log("log", **options).changes]


@settings(max_examples=10)
@given(st.floats(0, 1))
def test_a_replay_agrees_with_deciding_under_the_new_threshold(threshold):
    def status(text, **options):
        return rehear.decide("route", {"request": text, "routes": ROUTES}, client=system_one, **options).status

    if not Path("log").exists():
        serve()
    both = [(text, status(text), status(text, min_confidence=threshold)) for text in REQUESTS]
    assert changes(min_confidence=threshold) == [each for each in both if each[1] != each[2]]


def test_the_command_counts_and_lists_what_a_frozen_policy_would_change(rehear_cli):
    serve()
    fixture_run(mixed_cases(20), min_confidence=0.97, out="strict")
    assert rehear_cli("replay", "log", "--policy", "strict/policy.json", "--out", "changes.jsonl").stdout == (
        "Of 4 decisions by route, 2 would change (50.0%).\n\n"
        "  2  went through  would go to review\n\n"
        "  Decision       Was               Would be\n"
        '  billing 0.85   ready "billing"   review "billing"\n'
        '  shipping 0.95  ready "shipping"  review "shipping"\n\n'
        "Wrote changes.jsonl.\n"
    )
    replayed = rehear_cli.json("replay", "log", "--min-confidence", 0.97)
    assert replayed["changes"] == list(map(json.loads, Path("changes.jsonl").read_bytes().splitlines()))
    assert [replayed[name] for name in ("decisions", "unchanged", "changed", "needCall")] == [4, 2, 2, 0]
    assert "A log takes only" in rehear_cli("replay", "log", "--target-accuracy", 0.9, status=2).stderr
    assert "is a run" in rehear_cli("replay", "strict", "--policy", "strict", status=2).stderr


def test_the_thresholds_of_labels_and_of_gates_apply(rehear_cli):
    serve()
    stricter = rehear.Policy(0.8, labels={"shipping": 0.97}, label_path="suggestedRoute")
    assert changes(policy=stricter) == [("shipping 0.95", "ready", "review")]
    serve(policy=stricter, log="stricter")
    assert rehear.replay_log("stricter").unchanged == 4
    assert [each.after for each in rehear.replay_log("stricter", min_confidence=0.8).changes] == ["ready"]
    serve(write_recipe("label = text if ctx.confident(0.85, gate='small') else 'other'"), ["billing"])
    (change,) = rehear_cli.json("replay", "log", "--min-confidence", "small=0.9")["changes"]
    assert change["labelsAfter"] == {"label": "other"}
    assert "did you mean 'small'" in rehear_cli("replay", "log", "--min-confidence", "smal=0.9", status=2).stderr


def test_changed_code_is_replayed_only_when_that_is_allowed(rehear_cli):
    write("triage.py", TRIAGE)
    serve("triage.py:triage")
    assert changes() == []
    old_policy = fixture_run(mixed_cases(4), "triage.py:triage", out="old").path
    edit("triage.py", '!= "legal"', '!= "shipping"')
    assert "--allow-changed-recipe" in rehear_cli("replay", "log", status=2).stderr
    replayed = rehear_cli.json("replay", "log", "--allow-changed-recipe")
    assert [(each["decisionId"], each["after"]) for each in replayed["changes"]] == [
        ("shipping 0.95", "review"),
        ("legal 0.99", "ready"),
    ]
    refusal = rehear_cli("replay", "log", "--allow-changed-recipe", "--policy", old_policy, status=2).stderr
    assert "a Decider would refuse it" in refusal


def test_another_result_and_a_new_failure_are_changes():
    serve(write_recipe(ASK.format(1)), ["billing", "shipping"], client=by_last_word)
    write_recipe(ASK.format(1) + "\nlabel = {'billing': 'payments'}[label]")
    other, failed = rehear.replay_log("log", allow_changed_recipe=True).changes
    assert (other.after, other.labels_before, other.labels_after) == (
        "ready",
        {"label": "billing"},
        {"label": "payments"},
    )
    assert (failed.after, failed.detail) == ("failed", "KeyError: 'shipping'")


def test_a_call_that_was_never_made_is_counted_and_stops_nothing(rehear_cli):
    fallback = "if not ctx.confident(0.85 if 'billing' in text else 0.99):\n    " + ASK.format("'Sure?'")
    serve(write_recipe(f"{ASK.format(1)}\n{fallback}"), ["billing", "shipping"], client=by_last_word)
    assert changes(min_confidence=0.95) == [("billing", "ready", "needs-call"), ("shipping", "ready", "review")]
    printed = rehear_cli("replay", "log", "--min-confidence", 0.95).stdout
    assert "1 would change (50.0%), and of 1 a replay cannot tell" in printed
    assert "Sure?" in printed


def test_the_answers_of_changed_code_behind_a_call_are_not_used():
    body = "label = await ctx.call('look-up', look_up, text)"
    serve(write_recipe(body, "def look_up(text):\n    return text"), ["billing"])
    write_recipe(body, "def look_up(text):\n    return text.upper()")
    assert changes(allow_changed_recipe=True) == [("billing", "ready", "needs-call")]


def test_a_policy_for_another_model_or_other_routes_needs_new_calls():
    serve(requests=["billing 0.9"])
    other_model = fixture_run(mixed_cases(4), client=lambda request: system_one(request) | {"model": "new"})
    more_routes = [each | {"input": each["input"] | {"routes": ROUTES | {"cards": "Cards"}}} for each in mixed_cases(4)]
    for run in (other_model, fixture_run(more_routes)):
        assert changes(policy=run.policy) == [("billing 0.9", "ready", "needs-call")]


def test_what_was_held_back_goes_through_under_a_policy_that_measured_its_model():
    def newer(request):
        return system_one(request) | {"model": "new"}

    serve(requests=["billing 0.9"], policy=fixture_run(mixed_cases(4)).policy, client=newer)
    assert changes() == []
    assert changes(policy=fixture_run(mixed_cases(4), client=newer).policy) == [("billing 0.9", "review", "ready")]


def test_a_recipe_that_does_not_repeat_is_not_blamed_on_the_policy(monkeypatch):
    monkeypatch.setenv("DESK", "billing")
    serve(write_recipe("label = os.environ['DESK']"), ["anything"])
    monkeypatch.setenv("DESK", "shipping")
    assert changes(min_confidence=0.95) == [("anything", "ready", "unrepeatable")]
    assert changes(allow_changed_recipe=True) == [("anything", "ready", "ready")]


def test_failures_stay_failures_and_nothing_is_sent(server):
    for status in (500, 401):
        server.respond = lambda request, status=status: Reply({"error": "no"}, status)
        serve(requests=["billing 0.9", " "], client=None, model="jev-1.13.0", retries=0)
    replayed = rehear.replay_log("log", min_confidence=0.1)
    assert (replayed.decisions, replayed.unchanged, len(server.requests)) == (4, 4, 2)


def test_a_black_box_is_gated_again_without_being_run():
    write("app.py", "def classify(request):\n    return request.split()[0], float(request.split()[1])\n")
    serve("app.py:classify", client=None)
    cases = [{**each, "expected": {"label": "billing"}} for each in mixed_cases(4)]
    policy = rehear.evaluate("app.py:classify", cases, min_confidence=0.5).policy
    Path("app.py").unlink()
    assert changes(policy=policy) == changes(min_confidence=0.5) == [("billing 0.6", "review", "ready")]
    with pytest.raises(rehear.RehearError, match="Only a live run"):
        changes(allow_changed_recipe=True)


def test_what_cannot_be_replayed_is_counted():
    serve(log_text=False)
    with pytest.raises(rehear.RehearError, match="log_text=False"):
        changes()
    serve(write_recipe("label = text"), ["billing"])
    serve()
    replayed = rehear.replay_log("log")
    assert (replayed.decisions, replayed.left_out) == (4, {"logged without text": 4, "made by the recipe desk": 1})


def test_the_example_of_the_docs_is_logged_and_replays(rehear_cli):
    (example,) = blocks("decision-log.md", "python")
    printed = subprocess.run([sys.executable, write("app.py", example)], check=True, capture_output=True).stdout
    assert printed.split()[:2] == [b"billing", b"shipping"]
    stricter, same = (rehear_cli(*words).stdout for words in commands("decision-log.md") if words[0] == "replay")
    assert "ticket-1041" in stricter
    assert same.startswith("Of 2 decisions by route, 0 would change.")
