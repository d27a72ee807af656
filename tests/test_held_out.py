import json
import shutil
from pathlib import Path

import pytest
from support.cases import both_splits, case, mixed_cases, system_one, write_cases
from support.files import write
from support.runs import fixture_run, live_run
from support.server import Reply, answer_anything
from support.triage import TRIAGE

import rehear

HELD_OUT = ("evaluate", "route", "--cases", "cases.jsonl", "--split", "held-out")


@pytest.fixture
def development(server):
    run = live_run(write_cases(both_splits()), min_confidence=0.8, out="development")
    server.requests.clear()
    return run


def held_out(policy, cases="cases.jsonl", **options):
    return live_run(cases, split="held-out", policy=policy, **options)


def test_a_held_out_run_measures_the_frozen_policy_and_searches_nothing(rehear_cli, development):
    report = rehear_cli.json(*HELD_OUT, "--policy", "development/policy.json", "--out", "final")["report"]

    assert (report["cases"], report["ready"], report["thresholdEvaluation"]) == (10, 5, "frozen-policy")
    assert (report["thresholds"], report["suggestedMinConfidence"], report["certification"]) == ([], None, None)
    assert all(row.outcomes == () for row in rehear.read_run("final").rows())
    assert Path("final/policy.json").read_bytes() == Path("development/policy.json").read_bytes()
    assert development.policy.selected_on.run_id == development.run_id


@pytest.mark.parametrize(
    "change",
    [{"min_confidence": 0.8}, {"target_accuracy": 0.9}, {"allow_changed_recipe": True}, {"cases": "cases.jsonl"}],
)
def test_a_held_out_run_replays_only_as_it_was(development, change):
    final = rehear.replay(held_out(development.policy))
    assert (final.report.ready, final.report.held_out.look, final.policy) == (5, 1, development.policy)
    with pytest.raises(rehear.RehearError, match="frozen"):
        rehear.replay(final, **change)


def test_the_policy_must_be_frozen_for_this_recipe_and_model(server, development):
    write("triage.py", TRIAGE)
    for options, message in [
        ({"policy": rehear.Policy(0.8)}, "needs a policy that was frozen"),
        ({"policy": development.policy, "model": "jev-latest"}, 'was "jev-1.13.0" and is now "jev-latest"'),
        ({"policy": development.policy, "model": rehear.Model("jev-1.13.0", options={"a": 1})}, "options.a was unset"),
        ({"policy": development.policy, "recipe": "triage.py:triage"}, "is not route"),
    ]:
        with pytest.raises(rehear.RehearError, match=message):
            held_out(**options)
    assert server.requests == []
    assert held_out(development.policy, model="typesafe:jev-1.13.0").report.completed == 10


@pytest.mark.parametrize(
    "edit",
    [
        lambda policy: policy.update(minConfidence=0.7),
        lambda policy: policy.pop("minConfidence"),
        lambda policy: policy.pop("checksum"),
        lambda policy: policy["selectedOn"].update(returnedModels=["other"]),
    ],
)
def test_an_edited_policy_is_caught(development, edit):
    policy = json.loads(Path("development/policy.json").read_bytes())
    assert held_out(write("reformatted.json", json.dumps(policy, sort_keys=True))).report.completed == 10
    edit(policy)
    with pytest.raises(rehear.RehearError, match="edited after it was frozen"):
        held_out(write("edited.json", json.dumps(policy)))


def test_a_policy_chosen_on_fixtures_is_refused_for_live_use(server):
    policy = rehear.replay(fixture_run(write_cases(both_splits()), model="jev-1.13.0"), out="chosen").policy
    with pytest.raises(rehear.RehearError, match="chosen on fixtures"):
        held_out(policy)
    with pytest.raises(rehear.RehearError, match="chosen on fixtures"):
        rehear.decide("route", case(1)["input"], policy=policy)
    assert held_out(policy, client=system_one).report.held_out.look is None
    assert not Path("rehear-looks.jsonl").exists()


@pytest.mark.parametrize(
    "moved", [mixed_cases(1)[0] | {"id": "renamed"}, case(99, family="refunds")], ids=["input", "family"]
)
def test_cases_that_the_development_run_held_are_caught(server, moved):
    run = live_run([*mixed_cases(3), case(50, family="refunds")], out="development")
    cases = [moved | {"split": "held-out"}, case(100, split="held-out")]
    with pytest.raises(rehear.RehearError, match=f"held 1 case of the held-out split.*{moved['id']}"):
        held_out(run.policy, cases)
    with pytest.raises(rehear.RehearError, match="Cannot tell whether"):
        held_out(shutil.copy("development/policy.json", "copy.json"), cases)
    assert held_out(run.policy, cases[1:]).report.cases == 1


def test_a_model_that_changed_between_splits_fails_the_run(rehear_cli, server, development):
    server.respond = lambda request: system_one(request.body) | {"model": "jev-1.13.1"}
    done = rehear_cli(*HELD_OUT, "--policy", "development", "--out", "final", status=1)
    assert "The model changed between splits" in done.stdout
    assert rehear.read_run("final").report.held_out.model_changed


@pytest.mark.parametrize(
    ("right", "wrong", "finding"), [(100, 0, "confirmed"), (19, 1, "consistent"), (80, 20, "missed")]
)
def test_held_out_cases_are_held_to_the_accuracy_that_was_certified(right, wrong, finding):
    reserved = [case(1000 + n, "billing" if n < right else "legal", split="held-out") for n in range(right + wrong)]
    cases = [*(case(n) for n in range(100)), *reserved]
    development = fixture_run(cases)
    certified, typed = (
        rehear.replay(development, **how) for how in ({"target_accuracy": 0.95}, {"min_confidence": 0.5})
    )

    found = [fixture_run(cases, split="held-out", policy=run.policy).report.held_out for run in (certified, typed)]

    assert [(item.target_accuracy, item.target) for item in found] == [(0.95, finding), (None, None)]


def test_looks_are_counted_and_seen_cases_are_not_fresh(rehear_cli, development):
    def look(policy, cases="cases.jsonl"):
        found = held_out(policy, cases).report.held_out
        return found.look, found.seen_cases, found.fresh.cases

    stricter = rehear.replay(development, min_confidence=0.9, out="stricter").policy
    more = write_cases(both_splits(held_out=14), "more.jsonl")

    assert look(development.policy) == (1, 0, 10)
    assert look(development.policy) == (2, 0, 10)
    assert look(stricter, more) == (3, 10, 4)
    assert look(stricter, [case(5000, split="held-out")]) == (1, 0, 1)
    assert "not fresh evidence" in " ".join(
        rehear_cli(*HELD_OUT, "--policy", "development", "--out", "last").stdout.split()
    )
    ledger = Path("rehear-looks.jsonl").read_text(encoding="utf-8")
    assert (ledger.count("\n"), ledger.count('"inputs"'), "billing" in ledger) == (5, 3, False)


def test_a_run_counts_as_one_look_from_its_first_answer(server, development):
    server.respond = lambda request: Reply({"error": "who?"}, 401)
    with pytest.raises(rehear.Stopped):
        held_out(development.policy, out="final")
    assert not Path("rehear-looks.jsonl").exists()
    server.respond = answer_anything
    with pytest.raises(rehear.Stopped):
        held_out(development.policy, out="final", resume=True, max_requests=3)
    assert Path("rehear-looks.jsonl").read_bytes().count(b"\n") == 1
    assert held_out(development.policy, out="final", resume=True).report.held_out.look == 1
    assert Path("rehear-looks.jsonl").read_bytes().count(b"\n") == 1


def test_a_ledger_with_a_merge_conflict_is_refused_before_any_call(server, development):
    write("rehear-looks.jsonl", "<<<<<<< ours\n")
    with pytest.raises(rehear.RehearError, match=r"rehear-looks.jsonl:1 is not a look"):
        held_out(development.policy, out="final")
    assert (server.requests, Path("final").exists()) == ([], False)


def test_an_option_is_the_same_once_it_has_been_through_json():
    model = rehear.Model("jev-1.13.0", options={"stop": ("END",), "logit_bias": {42: -100}})
    policy = fixture_run(both_splits(), model=model).policy
    assert fixture_run(both_splits(), model=model, split="held-out", policy=policy).report.cases == 10


@pytest.mark.parametrize(("value", "message"), [(float("nan"), "finite"), (float("inf"), "finite"), (object(), "JSON")])
def test_an_option_that_cannot_be_frozen_is_refused(value, message):
    with pytest.raises(rehear.RehearError, match=message):
        fixture_run([case(1)], model=rehear.Model("jev-1.13.0", options={"temperature": value}))


def test_a_ledger_that_cannot_be_written_is_found_before_any_call(server):
    policy = live_run(both_splits()).policy
    server.requests.clear()
    with pytest.raises(rehear.RehearError, match="`looks`"):
        live_run(both_splits(), split="held-out", policy=policy, looks=write("notes", "") / "looks.jsonl", out="final")
    assert (server.requests, Path("final").exists()) == ([], False)
