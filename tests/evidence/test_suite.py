from pathlib import Path

import pytest
from support.cases import PRICE, mixed_cases, write_cases, write_price
from support.evidence import ACCEPTANCE, add_dataset, held_out_cases, publish, start
from support.files import edit, read_json, snapshot, write, write_json
from support.server import Reply, answer_anything

PER_CALL = 100 * 0.042 / 1e6
RESERVATION = 65_536 * 0.042 / 1e6


def evidence(rehear_cli):
    return rehear_cli.json("docs")["evidence"]["triage"]


def test_a_recipe_that_meets_its_policy_is_accepted_until_anything_changes(server, rehear_cli):
    start()
    assert (evidence(rehear_cli)["kind"], evidence(rehear_cli)["measurement"]) == ("fixture", None)
    development, held_out = publish(rehear_cli)["runs"]
    assert read_json("evidence/baselines/triage.json") == development["summary"]
    assert read_json("evidence/results/triage.json") == held_out["summary"]
    assert held_out["summary"]["acceptance"] == ACCEPTANCE | {"met": True, "unmet": []}
    found = evidence(rehear_cli)
    assert (found["kind"], found["experimental"], found["measurement"]["look"]) == ("unspecified", False, 1)
    assert rehear_cli.json("describe", "triage.py:triage")["evidence"] == found

    rehear_cli("baseline")
    assert read_json("evidence/results/triage.json") == held_out["summary"]
    rehear_cli("docs", "--check")
    for file, old, new, kind in [
        ("evals/triage/dataset.json", "0.95", "0.94", "unspecified"),
        ("evals/triage/cases.jsonl", "#1000", "#2000", "earlier"),
        ("triage.py", "legal", "law", "earlier"),
    ]:
        edit(file, old, new)
        before = snapshot()
        stale = rehear_cli.json("docs", "--check", status=1)
        assert (stale["evidence"]["triage"]["kind"], stale["evidence"]["triage"]["experimental"]) == (kind, True)
        assert snapshot() == before
        edit(file, new, old)


@pytest.mark.parametrize(
    ("held_out", "acceptance", "reason"),
    [
        (held_out_cases(19), {"minimumReadyAccuracyLowerBound": 0}, "19 ready cases (needs 20)"),
        (held_out_cases(20), {}, "a lower bound of 83.9%"),
        (held_out_cases(189, 10), {}, "189 of 199 ready cases right"),  # It rounds to 0.950.
        ([item | {"family": item["id"][-1]} for item in held_out_cases(30)], {}, "a lower bound of"),
        (held_out_cases(), None, "declares no acceptance policy"),
    ],
)
def test_a_shortfall_leaves_it_experimental(server, rehear_cli, held_out, acceptance, reason):
    start(cases=mixed_cases(5) + held_out, acceptance=None if acceptance is None else ACCEPTANCE | acceptance)
    publish(rehear_cli)
    found = evidence(rehear_cli)
    assert found["experimental"]
    assert [reason in text for text in found["reasons"]] == [True]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (lambda request: answer_anything(request) | {"model": "jev-2"}, "the model changed between splits"),
        (lambda request: Reply(status=500), "1 case failed (at most 0)"),
    ],
)
def test_another_model_or_a_failure_leaves_it_experimental_and_exits_1(server, rehear_cli, reply, reason):
    start()
    write_json("price.json", [PRICE, PRICE | {"model": "jev-2"}])
    server.respond = lambda request: (reply if "#1003" in request.body["state"] else answer_anything)(request)
    publish(rehear_cli, status=1)
    assert evidence(rehear_cli)["reasons"] == [reason]
    assert len(server.requests) == 75  # With no retry.


def test_criteria_cannot_be_loosened_after_a_look(server, rehear_cli):
    start(cases=mixed_cases(5) + held_out_cases(20))
    publish(rehear_cli)
    edit("evals/triage/dataset.json", "0.85", "0.8")
    publish(rehear_cli)
    assert "declared before the run" in evidence(rehear_cli)["reasons"][0]
    publish(rehear_cli, out="again")
    assert evidence(rehear_cli)["reasons"][0] == "20 cases seen in an earlier look did not count"
    write_cases(mixed_cases(5) + held_out_cases(40), "evals/triage/cases.jsonl")
    publish(rehear_cli, out="fresh")
    assert not evidence(rehear_cli)["experimental"]
    assert rehear_cli.json("audit")["summary"]["archives"] == 6


def test_fixtures_are_never_measurements(server, rehear_cli):
    start('mode = "fixture"')
    publish(rehear_cli)
    found = evidence(rehear_cli)
    assert (found["kind"], found["experimental"], found["measurement"]) == ("fixture", True, None)
    assert "100.0%" not in Path("evidence/guides/triage.md").read_text(encoding="utf-8")
    assert not Path("rehear-looks.jsonl").exists()


@pytest.mark.parametrize(
    ("methods", "kind"),
    [
        (["author-synthetic"], "synthetic"),
        (["public-dataset"], "public-dataset"),
        (["human-reviewed", "unspecified"], "mixed"),
    ],
)
def test_the_kind_follows_the_provenance(server, rehear_cli, methods, kind):
    sources = [{"provenance": {"method": method, "source": "A test."}} for method in methods]
    start(cases=[item | source for item, source in zip(mixed_cases(2), sources, strict=False)])
    rehear_cli("baseline")
    found = evidence(rehear_cli)
    assert (found["kind"], found["reasons"]) == (kind, ["it has no held-out result"])


def test_one_budget_lasts_across_recipes_splits_and_stops(server, rehear_cli):
    start("concurrency = 1")
    add_dataset("second", mixed_cases(10, start=500) + held_out_cases(start=2000))
    flags = ("--out", "suite", "--budget", RESERVATION + 69.5 * PER_CALL)
    rehear_cli("suite", *flags)
    assert "Give --budget again" in rehear_cli("suite", "--out", "suite", "--split", "held-out", status=2).stderr
    assert "has run out" in rehear_cli("suite", *flags, "--split", "held-out", status=3).stderr
    assert len(server.requests) == 70
    assert not Path("evidence").exists()
    runs = publish(rehear_cli, out="suite")["runs"]
    assert len(server.requests) == 110
    assert len(runs) == len(list(Path("evidence/archives").glob("*/*"))) == 4
    before = snapshot("evidence")
    publish(rehear_cli, out="suite")
    assert snapshot("evidence") == before
    edit("triage.py", "legal", "law")
    assert "the recipe has changed" in rehear_cli("suite", *flags, status=2).stderr


@pytest.mark.parametrize(
    ("dataset", "arguments", "cause"),
    [
        ({"cases": [{"id": "only"}]}, ("--budget", 1), "cases.jsonl:1"),
        ({"cases": mixed_cases(3)}, ("--budget", 1, "--split", "both"), "held-out split has 0 cases"),
        ({"acceptance": ACCEPTANCE | {"minimumReadyAcuracy": 1}}, ("--budget", 1), "did you mean"),
        ({}, ("--budget", 1, "--split", "held-out"), "Run the development split first"),
        ({}, ("--budget", 1, "--model", "jev-unpriced"), "needs --prices"),
        ({}, (), "needs --budget"),
    ],
)
def test_everything_is_validated_first(server, rehear_cli, dataset, arguments, cause):
    start()
    add_dataset("the-last", **dataset)
    add_dataset("zebra", **dataset)
    assert cause in rehear_cli("suite", "--out", "suite", *arguments, status=2).stderr
    assert not server.requests
    assert not Path("suite").exists()


def test_a_suite_ends_at_a_recipe_whose_every_case_fails(server, rehear_cli):
    start()
    add_dataset("zebra")
    server.respond = lambda request: answer_anything(request) | {"answers": {}}
    assert "so far has failed" in rehear_cli("suite", "--out", "suite", "--budget", 1, status=3).stderr
    assert "every case failed" in rehear_cli("suite", "--out", "suite", "--budget", 1, status=1).stderr
    assert not Path("suite/zebra").exists()


def test_a_suite_runs_through_a_gateway(server, rehear_cli):
    start()
    rehear_cli("suite", "--model", "vercel:typesafe-ai/jev", "--base-url", server.url, "--split", "both", "--out", "s")
    assert {(request.path, request.body["model"]) for request in server.requests} == {
        ("/v1/systemone", "typesafe-ai/jev")
    }


def test_pages_keep_text_as_text_and_touch_only_their_own(server, rehear_cli, browser):
    hostile = "<script>document.title = 1</script> [a](javascript:b) | `c`"
    start(limitations=[hostile])
    add_dataset("gone")
    publish(rehear_cli, "triage")
    rehear_cli("docs", "--site", "site")
    page = browser.new_page()
    page.goto(Path("site/index.html").absolute().as_uri())
    assert page.locator("li", has_text="triage").locator(".badge").inner_text() == "accepted"
    page.get_by_role("link", name="triage").click()
    assert (page.title(), page.locator("li").last.inner_text()) == ("triage · rehear", f"Limit: {hostile}")

    Path("evals/gone").rename("evals/renamed")
    mine = write("evidence/guides/renamed.md", "My own notes.")
    assert "will not be replaced" in rehear_cli("docs", status=2).stderr
    mine.rename("evidence/guides/notes.md")
    rehear_cli("docs")
    assert {file.stem for file in Path("evidence/guides").iterdir()} == {"README", "notes", "renamed", "triage"}
    assert "site/gone.html" in rehear_cli("docs", "--check", "--site", "site", status=1).stdout


def test_the_catalog_shows_its_shipped_evidence_until_a_project_has_its_own(server, rehear_cli):
    def listed():
        return {entry["name"]: entry for entry in rehear_cli.json("list")["recipes"]}

    shipped = listed()
    kinds = {name: entry["evidence"]["kind"] for name, entry in shipped.items()}
    assert kinds == dict.fromkeys(shipped, "fixture") | {"route": "synthetic", "route-many": "synthetic"}
    assert "No live measurement" in rehear_cli("describe", "handoff").stdout
    assert rehear_cli.json("describe", "route")["evidence"] == shipped["route"]["evidence"]
    assert "MiniLM" in rehear_cli("describe", "route").stdout
    runs = publish(rehear_cli, "--featured", "--model", "jev-1.13.0", "--prices", write_price())["runs"]
    assert len(runs) == 40
    assert listed()["route"]["evidence"]["measurement"]["model"] == "jev-1.13.0"
    assert len(rehear_cli.json("check", "--featured", "--offline")["checks"]) == 20


def test_describe_still_helps_while_the_cases_are_broken(server, rehear_cli):
    start()
    add_dataset("broken", mixed_cases(1), recipe="route")
    rehear_cli("baseline")
    write("evals/broken/dataset.json", "{")
    write("evals/triage/cases.jsonl", "{")
    assert rehear_cli.json("describe", "triage.py:triage")["evidence"]["kind"] == "earlier"
