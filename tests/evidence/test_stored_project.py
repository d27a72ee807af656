"""Whatever a user stored with release 0.1.0 must keep opening, replaying, resuming and passing its checks."""

import csv
import json
import os
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest
from support.files import edit, read_json, snapshot
from support.runs import every_byte, outcomes, unpacked
from support.server import KEY
from support.stored import EVALUATED, PROJECT, RECORDED, TORN, VARIABLES, stand_in

import rehear
from rehear.review import Review, reviewed_cases
from rehear.workflows import read_workflow, replay_strategies

# Cases; those that are correct, ready, both, and failed; requests.
FIGURES = {
    **{f"{name}/development": (12, 8, 5, 5, 0, 12) for name in EVALUATED},
    **{f"{name}/held-out": (8, 7, 7, 7, 0, 8) for name in EVALUATED},
    "triage/development": (40, 36, 16, 16, 0, 40),
    "triage/certified": (40, 36, 38, 36, 0, 40),
    "declared/repeats": (12, 8, 5, 5, 0, 24),
    "declared/reused": (12, 8, 5, 5, 0, 12),
    "lookup/development": (12, 8, 4, 4, 0, 36),
    "lookup/held-out": (8, 7, 7, 7, 0, 24),
    "route/development": (43, 39, 19, 19, 0, 43),
    "route/certified": (43, 39, 43, 39, 0, 43),
    "openai/development": (13, 9, 13, 9, 0, 13),
    "anthropic/development": (13, 8, 5, 5, 1, 13),
    "lists/development": (12, 8, 12, 8, 0, 12),
    "lists/held-out": (8, 7, 8, 7, 0, 8),
}
WITH_THRESHOLD = [name for name in EVALUATED if name != "lists"]
TORN_CASE = "case-12"


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    folder = shutil.copytree(PROJECT, tmp_path_factory.mktemp("stored"), dirs_exist_ok=True)
    shutil.unpack_archive(folder / RECORDED, folder, filter="data")
    (folder / RECORDED).unlink()
    return folder


@pytest.fixture(autouse=True)
def stored(original, project, monkeypatch):
    """Each test has a copy of the project, whose modules Python has not yet imported."""
    shutil.copytree(original, project, dirs_exist_ok=True)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with monkeypatch.context() as patch:
        for file in PROJECT.glob("*.py"):
            patch.delitem(sys.modules, file.stem, raising=False)
        yield
        for file in PROJECT.glob("*.py"):
            sys.modules.pop(file.stem, None)


@pytest.fixture
def provider(monkeypatch):
    with stand_in() as server:
        for name, value in VARIABLES.items():
            monkeypatch.setenv(name, value)
        yield server


def figures(run):
    report = run.report
    return report.cases, report.correct, report.ready, report.ready_correct, report.failed, report.usage.requests


def evaluate(name, **options):
    recipe, model = EVALUATED[name]
    return rehear.evaluate(recipe, f"cases/{name}.jsonl", model=model, **options)


def chosen_run(name):
    return Path("runs", name, "certified" if name in ("triage", "route") else "development")


def exact_outcomes(run):
    """Of all cases but the one whose confidence 0.1.0 worked out too high."""
    return [
        outcome
        for outcome in outcomes(run)
        if (run.info.requested_model, outcome[0]) != ("openai:chat-model", TORN_CASE)
    ]


def lost(written, read, path=""):
    """The paths of the stored values that reading changed or dropped. It may add others."""
    if isinstance(written, dict) and isinstance(read, dict):
        return [at for key, value in written.items() for at in lost(value, read.get(key, ...), f"{path}/{key}")]
    if isinstance(written, list) and isinstance(read, list | tuple) and len(written) == len(read):
        return [at for pair in zip(written, read, strict=True) for at in lost(*pair, f"{path}/*")]
    return [] if written == read else [path]


def test_every_run_opens_whole():
    assert {f"{file.parts[1]}/{file.parts[2]}" for file in Path("runs").glob("*/*/run.json")} == {
        *FIGURES,
        "strategies/app",
        "strategies/triage",
    }
    for name, expected in FIGURES.items():
        run = rehear.read_run(f"runs/{name}")
        assert (name, figures(run), run.info.source_mode) == (name, expected, "live")
        for file, read in (("report.json", run.report), ("run.json", run.info), ("policy.json", run.policy)):
            assert lost(read_json(run.path / file), msgspec.to_builtins(read)) == [], f"{name}/{file}"
        for file, read in (("rows.jsonl.zst", run.rows()), ("cases/checkpoints.jsonl.zst", run.checkpoints())):
            written = [json.loads(line) for line in unpacked(run.path / file).splitlines()]
            assert lost(written, msgspec.to_builtins(list(read))) == [], f"{name}/{file}"


def test_certificates_and_costs_read_as_they_were_made():
    for name, threshold, cost in (("triage", 0.54, 0.004), ("route", 0.52, 0.0043)):
        run = rehear.read_run(f"runs/{name}/certified")
        assert (run.policy.min_confidence, run.policy.selected_on.certified_accuracy) == (threshold, 0.75)
        assert (run.report.suggested_min_confidence, run.report.cost["estimated"]) == (threshold, cost)
        held_out = rehear.read_run(f"runs/{name}/held-out").report.held_out
        assert (held_out.look, held_out.seen_cases, held_out.target) == (1, 0, "consistent")


def test_the_fixture_holds_no_key_and_no_absolute_path():
    held = every_byte(".")
    assert TORN.encode() in held
    assert [text for text in (KEY, "/tmp/", "/home/", "/root/", "/Users/") if text.encode() in held] == []


@pytest.mark.parametrize("name", ["triage/development", "route/held-out", "anthropic/development", "lists/development"])
def test_a_run_is_written_in_each_format(name, rehear_cli):
    cases, correct, *_ = FIGURES[name]
    files = ("--html", "page.html", "--markdown", "summary.md", "--junit", "tests.xml", "--csv", "rows.csv")
    report = rehear_cli.json("report", f"runs/{name}", *files)
    assert (report["cases"], report["correct"]) == (cases, correct)
    for page in ("page.html", "summary.md"):
        assert f"{correct / cases:.1%}" in Path(page).read_text(encoding="utf-8")
    assert len(ElementTree.parse("tests.xml").findall(".//testcase")) == cases
    with Path("rows.csv").open(encoding="utf-8-sig", newline="") as file:
        assert len(list(csv.DictReader(file))) == cases


def test_a_run_is_shown_as_text(rehear_cli):
    shown = rehear_cli("report", "runs/route/certified").stdout
    assert "route: 43 development cases" in shown
    assert "Certified threshold: 0.52" in shown


@pytest.mark.parametrize("name", FIGURES)
def test_a_run_replays_to_the_same_outcomes(name):
    run = rehear.read_run(f"runs/{name}")
    replayed = rehear.replay(f"runs/{name}", out="again")
    assert exact_outcomes(replayed) == exact_outcomes(run)
    assert (replayed.info.source_run, replayed.info.amendments) == (run.run_id, [])
    assert (replayed.report.cases, replayed.report.usage.requests) == (FIGURES[name][0], FIGURES[name][-1])


def test_a_confidence_from_logprobs_is_never_higher_in_a_replay():
    then, now = (
        next(row for row in run.rows() if row.id == TORN_CASE)
        for run in (rehear.read_run("runs/openai/development"), rehear.replay("runs/openai/development"))
    )
    assert (then.confidence, then.ready) == (pytest.approx(0.55), True)
    assert now.actual == {"label": "billing"}
    assert 0.325 - 1e-6 <= now.confidence <= then.confidence  # The lower one is what a chance of 0.55 comes to.


def test_a_replay_certifies_the_same_threshold_and_its_policy_can_be_tested(provider, rehear_cli):
    replayed = rehear_cli.json("replay", "runs/triage/development", "--target-accuracy", 0.75, "--out", "again")
    assert (replayed["policy"]["minConfidence"], replayed["report"]["ready"], provider.requests) == (0.54, 38, [])
    assert figures(evaluate("triage", split="held-out", policy="again/policy.json")) == FIGURES["triage/held-out"]


def test_the_stopped_run_resumes_and_pays_only_for_the_rest(provider, rehear_cli):
    run_id = read_json("runs/lookup/stopped/manifest.json")["runId"]
    flags = ("--cases", "cases/lookup.jsonl", "--model", "jev-1.13.0", "--out", "runs/lookup/stopped", "--resume")
    rehear_cli("evaluate", "lookup.py:lookup", *flags)
    # Five cases were done, and the journal held one of the sixth's two answers.
    assert sorted(int(request.body["state"].rpartition("#")[2]) for request in provider.requests) == sorted(
        [5, *range(6, 12), *range(6, 12)]
    )
    run = rehear.read_run("runs/lookup/stopped")
    assert (run.run_id, figures(run)) == (run_id, FIGURES["lookup/development"])
    assert outcomes(run) == outcomes(rehear.read_run("runs/lookup/development")) == outcomes(rehear.replay(run.path))
    assert (run.report.budget.dollars, run.report.budget.committed) == (1, pytest.approx(24 * 0.0001))
    assert [(found.status, found.replay) for found in rehear.audit(run.path).archives] == [("current", "matched")]


def test_the_stopped_run_can_be_reused(provider):
    assert figures(evaluate("lookup", reuse="runs/lookup/stopped")) == FIGURES["lookup/development"]
    assert len(provider.requests) == 13


def test_resuming_a_complete_run_changes_nothing(provider):
    before = snapshot("runs")
    for name in ("triage", "route", "anthropic", "function", "module"):
        assert figures(evaluate(name, out=f"runs/{name}/development", resume=True)) == FIGURES[f"{name}/development"]
    assert (provider.requests, snapshot("runs")) == ([], before)


def test_a_shared_budget_remembers_what_was_spent(provider):
    run = evaluate("declared", prices="price.json", budget=1, budget_ledger="budget.db")
    assert run.report.budget.committed == pytest.approx((40 + 12) * 0.0001)


@pytest.mark.parametrize("name", [name for name in EVALUATED if name != "endpoint"])
def test_reuse_pays_for_nothing_that_was_answered(name, provider):
    earlier = rehear.read_run(f"runs/{name}/development")
    run = evaluate(name, reuse=earlier, policy=earlier.info.policy)
    *_, failed, requests = FIGURES[f"{name}/development"]
    assert (len(provider.requests), run.report.usage.reused_requests) == (failed, requests - failed)
    assert exact_outcomes(run) == exact_outcomes(earlier)


@pytest.mark.parametrize("name", WITH_THRESHOLD)
def test_a_frozen_policy_decides_at_its_threshold(name, provider):
    policy = rehear.Policy.read(chosen_run(name))
    threshold = {"triage": 0.54, "route": 0.52, "openai": 0.5}.get(name, 0.8)
    given = next(rehear.read_run(chosen_run(name)).checkpoints()).case.input
    for confidence, status in ((threshold + 0.01, "ready"), (threshold - 0.01, "review")):
        text = {"request" if name == "route" else "text": f"billing {confidence:.2f} #1"}
        assert (
            msgspec.to_builtins(rehear.decide(EVALUATED[name].recipe, given | text, policy=policy))["status"] == status
        )


def test_a_policy_that_was_copied_out_of_its_run_still_works(provider, rehear_cli):
    shutil.copy("runs/triage/certified/policy.json", "policy.json")
    assert figures(evaluate("triage", split="held-out", policy="policy.json")) == FIGURES["triage/held-out"]
    shutil.rmtree("runs")
    given = json.dumps({"text": "billing 0.6 #1"})
    decided = json.loads(rehear_cli("run", "triage.py:triage", "--policy", "policy.json", "--input", given).stdout)
    assert decided == {"label": "billing", "confidence": 0.6, "status": "ready"}


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("triage", "desk.py", "A stolen card", "A theft"),
        ("declared", "question.txt", "queue", "team"),
        ("function", "keywords.py", "[:2]", "[0:2]"),
        ("script", "app.py", "flush=True", "flush=1"),
    ],
)
def test_a_frozen_policy_still_refuses_changed_code(name, file, old, new, provider):
    edit(file, old, new)
    with pytest.raises(rehear.RehearError, match="frozen"):
        rehear.decide(EVALUATED[name].recipe, {"text": "billing 0.9 #1"}, policy=chosen_run(name))


@pytest.mark.parametrize("name", EVALUATED)
def test_held_out_cases_stay_fresh_under_the_same_conditions(name, provider):
    run = evaluate(name, split="held-out", policy=chosen_run(name) / "policy.json")
    held_out = run.report.held_out
    seen = run.report.cases if name == "endpoint" else 0  # Nothing shows that the same code is behind the URL.
    assert (held_out.look, held_out.seen_cases, held_out.model_changed) == (2, seen, False)
    assert figures(run) == FIGURES[f"{name}/held-out"]
    assert rehear.compare(f"runs/{name}/held-out", run).changed == []


@pytest.mark.parametrize("name", ["triage", "route", "openai", "lookup", "function", "module"])
def test_held_out_cases_are_seen_under_another_threshold(name, provider):
    other = rehear.replay(f"runs/{name}/development", min_confidence=0.9, out="other")
    held_out = evaluate(name, split="held-out", policy=other.policy).report.held_out
    assert (held_out.look, held_out.seen_cases, held_out.fresh.cases) == (2, 8, 0)


@pytest.mark.parametrize("name", ["triage", "route", "function"])
def test_a_policy_is_still_not_tested_on_the_cases_that_chose_it(name, provider):
    recipe, model = EVALUATED[name]
    known = next(rehear.read_run(chosen_run(name)).checkpoints()).case
    moved = rehear.Case(id="new", input=known.input, expected=known.expected, rationale="Moved.", split="held-out")
    with pytest.raises(rehear.RehearError, match="development run that chose this policy held 1 case"):
        rehear.evaluate(recipe, [moved], model=model, split="held-out", policy=chosen_run(name) / "policy.json")


@pytest.mark.parametrize("name", EVALUATED)
def test_an_old_run_compares_with_a_new_one(name, provider):
    old = rehear.read_run(f"runs/{name}/development")
    comparison = rehear.compare(old, new := evaluate(name, policy=old.info.policy))
    assert [change.id for change in comparison.changed if (name, change.id) != ("openai", TORN_CASE)] == []
    assert (comparison.cases, comparison.tests.accuracy.difference) == (FIGURES[f"{name}/development"][0], 0)
    assert rehear.comparison_html(comparison, (old, new)).startswith("<!")


def test_two_old_runs_compare(rehear_cli):
    files = ("--html", "page.html", "--markdown", "summary.md")
    comparison = rehear_cli.json("compare", "runs/triage/development", "runs/triage/certified", *files)
    assert (len(comparison["changed"]), comparison["tests"]["reviewRate"]["verdict"]) == (22, "better")


def test_the_baselines_pass_offline_and_still_catch_a_regression(rehear_cli):
    checks = rehear_cli.json("check", "--offline")["checks"]
    assert {check["name"]: check["status"] for check in checks} == dict.fromkeys(
        ["declared", "function", "module", "triage"], "passed"
    )
    edit("desk.py", "if ready and", "if")
    (check,) = rehear_cli.json("check", "triage", "--offline", status=1)["checks"]
    assert (check["status"], [case["id"] for case in check["worse"]]) == ("regressed", [f"case-{n}" for n in range(4)])


def test_the_baselines_pass_live(provider, rehear_cli):
    assert rehear_cli.json("check")["passed"]
    assert len(provider.requests) == 40 + 12


def test_the_published_result_keeps_its_standing():
    found = rehear.audit()
    assert (found.errors, found.summary.archives, found.summary.current) == ([], 5, 3)
    assert found.summary.not_checked == 2  # Format 1 does not say where a black box's code is.
    assert [summary.status for summary in found.reports] == ["checked"] * 5
    (published,) = [summary for summary in found.reports if summary.path == "evidence/results/declared.json"]
    assert not published.experimental


def test_an_audit_finds_no_damage(rehear_cli):
    before = snapshot("runs")
    found = rehear_cli.json("audit", "runs")
    assert (found["errors"], found["summary"]["archives"], snapshot("runs")) == ([], 31, before)
    unconfirmed = {
        archive["path"]: archive["status"] for archive in found["archives"] if archive["replay"] != "matched"
    }
    unconfirmed.pop("runs/openai/development", None)  # It holds the confidence that was too high.
    assert unconfirmed == {"runs/lookup/stopped": "unfinished"}


def test_judgements_are_read_applied_and_added_to():
    review = rehear.read_run("runs/triage/development").reviewed_report().human_review
    labels = review.labels
    assert (review.reviewers, review.ignored_lines) == (["ada"], 0)
    assert (labels.confirmed, labels.corrected, labels.unsure) == (1, 1, 1)
    assert (
        rehear.replay("runs/triage/development", cases=reviewed_cases("runs/triage/development")).report.correct == 37
    )
    with Review("runs/triage/development", reviewer="bo") as more:
        more.confirm("case-9")
    assert rehear.read_run("runs/triage/development").reviewed_report().human_review.labels.confirmed == 2
    lists = rehear.read_run("runs/lists/development").reviewed_report().human_review.lists
    assert (lists.identity["correct"], lists.fits.yes) == (1, 1)


def test_a_comparison_of_strategies_opens_and_replays():
    for workflow, ready in (
        (read_workflow("runs/strategies"), 5),
        (replay_strategies("runs/strategies", min_confidence=0.7), 7),
    ):
        assert {name: found.correct_ready for name, found in workflow.report.strategies.items()} == {
            "app": ready,
            "triage": ready,
        }
