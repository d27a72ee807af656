import os
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.cases import PRICE, ROUTES, case, mixed_cases, write_cases
from support.evidence import edit_json, reseal
from support.files import write
from support.runs import fixture_run, live_run, only_row, outcomes
from support.server import Reply, answer_anything
from support.triage import TRIAGE

import rehear


def test_a_chain_of_replays_keeps_the_original_evidence(rehear_cli, server, monkeypatch):
    server.respond = lambda request: (
        Reply({"error": "no"}, 400) if "#7" in str(request.body) else answer_anything(request)
    )
    first = live_run(mixed_cases(50), out="first", prices=PRICE)
    for name in [name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL"))]:
        monkeypatch.delenv(name)

    printed = rehear_cli.json("replay", "first", "--min-confidence", 0.9, "--out", "second", status=1)
    third = rehear.replay("second", out="third")

    assert len(server.requests) == 50
    assert (printed["archive"], printed["sourceRun"], printed["policy"]) == (
        "second",
        first.run_id,
        {"minConfidence": 0.9},
    )
    info = third.info
    assert (info.mode, info.source_mode, info.source_run) == ("replay", "live", rehear.read_run("second").run_id)
    assert info.created_at > info.evaluated_at == first.info.evaluated_at
    assert (first.report.ready, third.report.ready) == (20, 10)
    assert (third.report.latency_ms, third.report.usage) == (first.report.latency_ms, first.report.usage)
    assert [row.error for row in third.rows() if row.error] == ["HTTP 400: no"]
    name = "cases/checkpoints.jsonl.zst"
    assert (third.path / name).read_bytes() == (first.path / name).read_bytes()


def test_a_fixture_stays_a_fixture():
    assert rehear.replay(rehear.replay(fixture_run([case(1)]))).report.evidence.source_mode == "fixture"


def test_without_out_nothing_is_kept(rehear_cli, project):
    fixture_run([case(1)], out="run")
    assert rehear_cli.json("replay", "run", "--min-confidence", 0.95)["archive"] is None
    assert sorted(path.name for path in project.iterdir()) == [".git", "run"]


def test_a_threshold_of_zero_is_a_threshold():
    assert rehear.replay(fixture_run(mixed_cases(50)), min_confidence=0).report.ready == 50


@pytest.fixture
def recorded():
    write("triage.py", TRIAGE)
    return fixture_run(mixed_cases(50), "triage.py:triage", out="run")


def test_changed_code_is_refused_unless_allowed_and_then_recorded(rehear_cli, recorded):
    write("triage.py", TRIAGE.replace('"legal"', '"billing"'))

    assert "has changed since this run" in rehear_cli("replay", "run", "--out", "new", status=2).stderr
    assert not Path("new").exists()
    assert "The recipe was changed" in rehear_cli("replay", "run", "--allow-changed-recipe", "--out", "new").stdout

    again = rehear.replay("new")
    (amendment,) = again.info.amendments
    assert (amendment.kind, amendment.before) == ("recipe", recorded.info.recipe_fingerprint)
    assert (recorded.report.ready, again.report.ready) == (20, 0)
    assert again.policy.selected_on.recipe_fingerprint == amendment.after


def test_a_changed_request_shows_the_nearest_recording_and_the_field(rehear_cli, recorded):
    write("triage.py", TRIAGE.replace("Which team takes", "Which desk takes"))
    message = rehear_cli("replay", "run", "--allow-changed-recipe", "--out", "new", status=2).stderr
    assert "first differs at questions.decision.instructions" in message
    assert 'recorded:  "Which team takes this?"' in message
    assert 'requested: "Which desk takes this?"' in message
    assert "nearest recording: {" in message
    assert not Path("new").exists()


def test_changed_code_must_still_fit_the_answer_keys(recorded):
    write("triage.py", TRIAGE.replace("suggestedRoute", "team"))
    with pytest.raises(rehear.InvalidCases, match="not in the recipe's result"):
        rehear.replay("run", allow_changed_recipe=True)


def test_a_request_that_is_no_longer_made_is_refused(monkeypatch):
    @rehear.recipe
    async def moody(given: dict, ctx: rehear.Context) -> dict:
        if os.environ["MOOD"] == "curious":
            await ctx.choose("?", ROUTES, state="")
        return {"suggestedRoute": "billing"}

    monkeypatch.setenv("MOOD", "curious")
    run = fixture_run([case(1)], moody)
    monkeypatch.setenv("MOOD", "idle")
    with pytest.raises(rehear.RehearError, match="no longer makes a request"):
        rehear.replay(run)


def test_a_table_that_no_longer_holds_is_not_passed_on(monkeypatch):
    @rehear.recipe
    async def moody(given: dict, ctx: rehear.Context) -> dict:
        return {"suggestedRoute": os.environ["MOOD"]}

    monkeypatch.setenv("MOOD", "billing")
    run = fixture_run([case(1)], moody)
    monkeypatch.setenv("MOOD", "legal")
    with pytest.raises(rehear.RehearError, match="no longer decided as it was"):
        rehear.replay(run, min_confidence=0.9)
    with pytest.raises(rehear.RehearError, match="no longer decided as it was"):
        rehear.replay(run)
    changed = rehear.replay(run, allow_changed_recipe=True)
    assert [amendment.kind for amendment in changed.info.amendments] == ["recipe"]
    assert rehear.replay(changed, min_confidence=0.9).report.thresholds[0].ready_accuracy == 0


def test_an_outside_call_is_recorded_with_its_failure():
    calls = []

    def lookup(name, *, fail):
        calls.append(name)
        if fail:
            raise KeyError(name)
        return (name, len(calls))

    @rehear.recipe
    async def looking_up(given: dict, ctx: rehear.Context) -> dict:
        found = [await ctx.call("lookup", lookup, "billing", fail=False) for _ in range(2)]
        try:
            await ctx.call("lookup", lookup, "legal", fail=True)
        except rehear.ModelError as error:
            return {"suggestedRoute": found[0][0], "found": found, "error": str(error)}

    row = only_row(rehear.replay(fixture_run([case(1)], looking_up)))
    assert row.result == {
        "suggestedRoute": "billing",
        "found": [["billing", 1], ["billing", 2]],
        "error": "KeyError: 'legal'",
    }
    assert len(calls) == 3


def test_corrected_labels_are_recorded_and_last(rehear_cli):
    cases = mixed_cases(50)
    fixture_run(cases, out="run", repeats=2)
    cases[0]["expected"] = {"suggestedRoute": "shipping"}

    rehear_cli("replay", "run", "--cases", write_cases(cases), "--out", "corrected")

    again = rehear.replay("corrected")
    fresh = fixture_run(cases, repeats=2)
    assert outcomes(again) == outcomes(fresh)
    assert again.info.dataset_fingerprint == fresh.info.dataset_fingerprint
    assert [amendment.kind for amendment in again.info.amendments] == ["labels"]


def test_the_threshold_is_certified_on_the_corrected_labels():
    run = fixture_run([case(n, "shipping") for n in range(100)])
    corrected = [case(n, "shipping", expected="shipping") for n in range(100)]
    assert rehear.replay(run, cases=corrected, target_accuracy=0.95).report.ready_accuracy == 1


def test_corrections_cannot_change_or_drop_cases():
    run = fixture_run(mixed_cases(3))
    with pytest.raises(rehear.RehearError, match=r"1 case only in the run \('case-2'\); 1 case with another input"):
        rehear.replay(run, cases=[mixed_cases(1)[0], case(1)])


def test_a_project_can_be_moved(rehear_cli, recorded, tmp_path_factory):
    moved = shutil.copytree(".", tmp_path_factory.mktemp("elsewhere") / "project")
    (moved / "triage.py").write_bytes(TRIAGE.replace("\n", "\r\n").encode())
    (moved / "deeper").mkdir()
    assert rehear_cli.json("replay", "../run", cwd=moved / "deeper")["report"]["ready"] == 20


TRAP = "open('sprung', 'wb').close()\n"


@pytest.mark.parametrize("place", ["script.py", "bundle/triage.py", "../outside.py"])
def test_an_archive_cannot_make_a_replay_run_other_code(rehear_cli, project, place):
    (project / "inner/.git").mkdir(parents=True)
    os.chdir("inner")
    source = fixture_run([case(1)], out="source")
    write(place, TRAP + ("def triage(): ..." if place == "script.py" else TRIAGE))
    shutil.copytree(source, "bundle", dirs_exist_ok=True)
    edit_json("bundle/run.json", lambda info: info.update(recipeLocation=f"{place}:triage"))
    reseal("bundle")

    assert "--recipe" in rehear_cli("replay", "bundle", status=2).stderr
    rehear_cli("report", "bundle")
    rehear_cli("compare", "bundle", "source")
    assert not Path("sprung").exists()


def test_a_recipe_in_a_namespace_package_replays(rehear_cli, server):
    write("src/shop/rules.py", "")
    write("src/shop/desk/triage.py", f"from .. import rules\n{TRIAGE}")
    variables = os.environ | {"PYTHONPATH": "src"}
    flags = ("--cases", write_cases([case(1)]), "--model", "jev-1.13.0", "--out", "run")
    rehear_cli("evaluate", "shop.desk.triage:triage", *flags, env=variables)
    assert rehear_cli.json("replay", "run", env=variables)["report"]["correct"] == 1


def test_moving_the_threshold_gives_the_table_and_certificate_of_a_full_search():
    source = fixture_run(mixed_cases(300), target_accuracy=0.6)
    moved = rehear.replay(source, min_confidence=0.9, out="moved")
    searched = rehear.replay(moved)  # Under its own policy, a replay sweeps and searches afresh.
    stricter = rehear.replay(source, target_accuracy=0.65)

    assert moved.report.suggested_min_confidence is not None
    assert replace(moved.report, evidence=None) == replace(searched.report, evidence=None)
    assert stricter.report.certification.target_accuracy == 0.65
    assert rehear.audit("moved").passed


@pytest.mark.parametrize("place", ["input", "response", "result", "error"])
def test_a_lone_surrogate_replays_and_is_reused_wherever_it_stands(place):
    def text(here):
        return "half of \ud83d" if here == place else "whole"

    @rehear.recipe
    async def echo(given: dict, ctx: rehear.Context) -> dict:
        reply = await ctx.send(given)
        return {"suggestedRoute": "billing", "said": reply["text"].isascii(), "own": text("result")}

    def client(request):
        if place == "error":
            raise ValueError(text("error"))
        return {"text": text("response")}

    cases = [case(1) | {"input": {"request": text("input")}}]
    first = fixture_run(cases, echo, client=client)
    reused = fixture_run(cases, echo, client=client, reuse=first)

    assert only_row(rehear.replay(first)) == only_row(first)
    assert only_row(reused).result == only_row(first).result
    assert reused.report.usage.reused_requests == (place != "error")
