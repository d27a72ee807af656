import json
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.cases import case, mixed_cases, system_one, write_cases
from support.evidence import add_dataset, edit_json, publish, reseal, start
from support.files import edit, read_json, snapshot, write
from support.runs import fixture_run
from support.server import Reply, answer_anything
from support.triage import TRIAGE

from rehear.archive.files import sha256


@pytest.fixture
def baseline(server, rehear_cli):
    start()
    archive = Path(rehear_cli.json("baseline")["runs"][0]["archive"])
    server.requests.clear()
    return archive


def spoil(server, numbers, change):
    """Let the model answer some cases as if their text were another."""

    def respond(request):
        if int(request.body["state"].rpartition("#")[2]) in numbers:
            if isinstance(change, Reply):
                return change
            request.body["state"] = change
        return answer_anything(request)

    server.respond = respond


def test_a_baseline_is_added_and_never_replaces_a_run(baseline, rehear_cli):
    first = snapshot(baseline)
    assert read_json("evidence/baselines/triage.json")["minConfidence"] == 0.7
    second = rehear_cli.json("baseline", "triage", "--min-confidence", 0.9)["runs"][0]
    assert read_json("evidence/baselines/triage.json") == second["summary"]
    assert (second["summary"]["ready"], snapshot(baseline)) == (10, first)
    assert not Path(".rehear").exists()


def test_checks_and_no_write_change_nothing(baseline, server, rehear_cli):
    before = snapshot()
    assert "Nothing was saved" in rehear_cli("baseline", "--no-write").stdout
    rehear_cli("check")
    rehear_cli("check", "--offline")
    assert snapshot() == before
    assert len(server.requests) == 100


def test_a_check_uses_the_model_and_policy_of_the_baseline(baseline, server, rehear_cli):
    edit("rehear.toml", "jev-1.13.0", "openai:other")
    edit("evals/triage/dataset.json", "0.7", "0.9")
    (checked,) = rehear_cli.json("check", "--out", "kept")["checks"]
    assert {request.body["model"] for request in server.requests} == {"jev-1.13.0"}
    assert read_json("kept/triage/report.json")["minConfidence"] == 0.7
    assert len(checked["notes"]) == 2


def test_an_archive_does_not_choose_the_server(server, rehear_cli):
    start()
    rehear_cli("baseline", "--model", "openai:chat-model", "--base-url", server.url)
    server.requests.clear()
    assert "--base-url" in rehear_cli("check", status=2).stderr
    assert not server.requests
    rehear_cli("check", "--base-url", server.url)
    assert not any("authorization" in request.headers for request in server.requests)


@pytest.mark.parametrize(
    ("numbers", "change", "problem"),
    [
        (range(10, 13), "shipping 0.5", "Accuracy fell from 80.0% to 74.0%, by more than 5 points."),
        (range(2), "shipping 0.9", "Ready accuracy fell from 100.0% to 93.8%, by more than 5 points."),
        (range(40, 43), "billing 0.5", "The review rate rose from 40.0% to 46.0%, by more than 5 points."),
        (range(1), Reply(status=400), "Failed cases rose from 0 to 1."),
    ],
)
def test_each_regression_fails_alone_and_names_its_cases(baseline, server, rehear_cli, numbers, change, problem):
    spoil(server, numbers, change)
    (checked,) = rehear_cli.json("check", status=1)["checks"]
    assert checked["problems"] == [problem]
    assert [change["id"] for change in checked["worse"]] == [f"case-{number}" for number in numbers]


def crash_on(*numbers):
    """Let the recipe raise, once it has its answer, on these cases and on no others."""
    guard = f"    assert int(ticket.request.partition('#')[2]) not in {list(numbers)}\n"
    write("triage.py", TRIAGE.replace("    ready = ", guard + "    ready = "))


def test_mending_some_failures_does_not_pay_for_new_ones(server, rehear_cli):
    start()
    crash_on(48, 49)
    rehear_cli("baseline", status=1)
    crash_on(0, 1)  # They were wrong and in review, so each of the report's own rates improves or stays.
    (checked,) = rehear_cli.json("check", "--offline", "--junit", "check.xml", status=1)["checks"]
    assert checked["problems"] == ["Newly failed: 'case-0', 'case-1'."]
    failed = ElementTree.parse("check.xml").findall(".//failure/..")
    assert [test.get("name") for test in failed] == ["no regression", "case-0", "case-1"]


def test_tolerated_failures_hide_no_rise_in_the_review_rate(server, rehear_cli):
    start("[tolerance]\nfailures = 5")
    rehear_cli("baseline")
    crash_on(*range(5))
    rehear_cli("check", "--offline")
    edit("triage.py", "ready = ctx", "ready = '#49' not in ticket.request and ctx")
    (checked,) = rehear_cli.json("check", "--offline", status=1)["checks"]
    assert checked["problems"] == ["The review rate rose from 33.3% to 35.6%."]


def test_mending_failures_passes_unless_mistakes_then_go_through(server, rehear_cli):
    start()
    crash_on(*range(10))
    rehear_cli("baseline", status=1)
    crash_on()
    assert "answers 10 cases on which the baseline failed" in rehear_cli("check", "--offline").stdout
    edit("triage.py", "ready = ctx", "ready = answer.choice == 'shipping' or ctx")
    (checked,) = rehear_cli.json("check", "--offline", status=1)["checks"]
    assert checked["problems"] == ["With the mended cases, ready accuracy fell from 100.0% to 75.0%."]


def test_the_plugin_sees_a_failure_in_a_later_repeat(rehear_replay, project):
    answers = iter(["billing 0.9", "legal 0.9"])
    write("triage.py", TRIAGE)
    run = fixture_run(
        [case(0)],
        "triage.py:triage",
        repeats=2,
        concurrency=1,
        client=lambda sent: system_one(sent | {"state": next(answers)}),
    )
    rehear_replay(run.path, str(project / "triage.py:triage"))
    edit("triage.py", "    ready = ", "    assert answer.choice != 'legal'\n    ready = ")
    with pytest.raises(pytest.fail.Exception, match="Newly failed: 'case-0'"):
        rehear_replay(run.path, str(project / "triage.py:triage"))


@pytest.mark.parametrize("right", [18, 19])
def test_a_fall_of_exactly_the_tolerance_passes_at_any_level(server, rehear_cli, right):
    start(cases=[case(number, "billing" if number < right else "shipping") for number in range(20)])
    rehear_cli("baseline")
    spoil(server, [0], "shipping 0.9")
    assert rehear_cli.json("check")["checks"][0]["worse"]
    write("rehear.toml", "[tolerance]\naccuracy = 0.2\n[dataset.triage.tolerance]\nready-accuracy = 0.049")
    assert "Ready accuracy fell" in rehear_cli("check", status=1).stdout


def test_letting_mistakes_through_is_worse_than_letting_nothing_through(server, rehear_cli):
    start(cases=mixed_cases(20))
    rehear_cli("baseline")
    edit("triage.py", "ready = ctx", "ready = True or ctx")
    assert "Ready accuracy fell" in rehear_cli("check", "--offline", status=1).stdout


def test_offline_needs_no_key_and_tolerates_no_loss(baseline, server, rehear_cli, monkeypatch):
    monkeypatch.delenv("TYPESAFE_API_KEY")
    assert "TYPESAFE_API_KEY" in rehear_cli("check", status=2).stderr
    rehear_cli("check", "--offline", cwd="evals/triage")
    edit("triage.py", "ready = ctx", "ready = '#49' not in ticket.request and ctx")
    shown = rehear_cli("check", "--offline", "--markdown", "check.md", "--junit", "check.xml", status=1).stdout
    assert "case-49" in shown
    assert "`case-49`" in Path("check.md").read_text(encoding="utf-8")
    failed = ElementTree.parse("check.xml").findall(".//failure/..")
    assert [test.get("name") for test in failed] == ["no regression", "case-49"]
    rehear_cli("baseline", "--offline")
    rehear_cli("check", "--offline", "--markdown", "check.md", "--junit", "check.xml")
    assert ElementTree.parse("check.xml").find("testsuite").get("failures") == "0"
    rehear_cli("audit")
    assert not server.requests


def test_a_changed_prompt_needs_new_responses_and_the_other_checks_still_run(server, rehear_cli):
    start()
    add_dataset("untouched", recipe="route")
    rehear_cli("baseline")
    edit("triage.py", "Which team", "What team")
    changed, untouched = rehear_cli.json("check", "--offline", status=1)["checks"]
    assert (changed["status"], untouched["status"]) == ("needs-responses", "passed")
    assert "What team" in changed["problems"][0]
    before = snapshot()
    assert "never recorded" in rehear_cli("baseline", "--offline", status=2).stderr
    assert snapshot() == before
    rehear_cli("check")


def test_a_changed_black_box_cannot_pass_offline(server, rehear_cli):
    write("app.py", "def decide(request):\n    return {'suggestedRoute': 'billing', 'confidence': 0.9}\n")
    start(recipe="app.py:decide")
    rehear_cli("baseline")
    rehear_cli("check", "--offline")
    edit("app.py", "billing", "legal")
    assert "The application has changed" in rehear_cli("check", "--offline", status=1).stdout
    assert "Accuracy fell" in rehear_cli("check", status=1).stdout


def older_revision(archive, rehear_cli):
    edit_json(archive / "run.json", lambda info: info.update(scoringRevision=0))
    reseal(archive)
    pinned = {"manifestSha256": sha256(archive / "manifest.json")}
    edit_json("evidence/baselines/triage.json", lambda summary: summary.update(pinned))


def held_out_report(archive, rehear_cli):
    publish(rehear_cli, "triage")
    shutil.copy("evidence/results/triage.json", "evidence/baselines")


@pytest.mark.parametrize(
    ("spoil_baseline", "cause"),
    [
        (lambda *_: Path("evidence/baselines/triage.json").unlink(), "no baseline"),
        (lambda *_: write("evidence/baselines/triage.json", '{"accuracy": 1}'), "does not say which cases"),
        (lambda *_: write_cases(mixed_cases(49), "evals/triage/cases.jsonl"), "have changed since the baseline"),
        (lambda *_: write("evals/triage/cases.jsonl", "{}\n"), "cases.jsonl:1"),
        (lambda *_: Path("evals/triage/dataset.json").unlink(), "dataset.json"),
        (lambda *_: add_dataset(recipe="route"), "is of the recipe triage"),
        (lambda *_: add_dataset(heldOut=3), '"heldOut": 3'),
        (lambda archive, _: shutil.rmtree(archive), "is missing"),
        (lambda archive, _: write(archive / "report.json", "{}"), "report.json has changed"),
        (older_revision, "scoring revision 0"),
        (held_out_report, "is a held-out report"),
    ],
)
def test_every_baseline_is_validated_before_the_first_call(baseline, server, rehear_cli, spoil_baseline, cause):
    add_dataset("a-sound-one", mixed_cases(2))
    rehear_cli("baseline", "a-sound-one")
    spoil_baseline(baseline, rehear_cli)
    server.requests.clear()
    assert cause in rehear_cli("check", status=2).stderr
    assert not server.requests


def test_corrected_labels_are_free(baseline, server, rehear_cli):
    write_cases([case(0, "shipping", 0.5, "shipping"), *mixed_cases(50)[1:]], "evals/triage/cases.jsonl")
    assert rehear_cli.json("baseline", "--offline")["runs"][0]["summary"]["correct"] == 41
    rehear_cli("check", "--offline")
    assert not server.requests


def test_a_stopped_baseline_is_not_paid_for_twice(server, rehear_cli):
    start("max-requests = 30")
    advice = rehear_cli("baseline", status=3).stderr
    assert not Path("evidence").exists()
    rehear_cli("baseline", "--reuse", advice.rpartition("--reuse ")[2].rstrip(".\n"))
    assert len(server.requests) == 50


def test_failures_and_fixtures_do_not_replace_a_live_baseline(baseline, server, rehear_cli):
    before = snapshot("evidence")
    assert "a fixture does not replace" in rehear_cli("baseline", "--mode", "fixture", status=2).stderr
    edit("triage.py", "    answer =", "    1 / 0\n    answer =")
    assert "Every case so far has failed" in rehear_cli("baseline", status=3).stderr
    assert snapshot("evidence") == before


@pytest.mark.parametrize(
    ("configuration", "arguments", "cause"),
    [
        ("base_url = 'x'", (), "did you mean 'base-url'"),
        ("[tolerance]\naccuracy = 5", (), "tolerance.accuracy"),
        ("model = ", (), "not TOML"),
        ("[dataset.triag]", (), "did you mean 'triage'"),
        ("datasets = 'elsewhere'", (), "There are no datasets"),
        ("", ("triag",), "did you mean 'triage'"),
        ("", ("triage", "--featured"), "not both"),
        ("", ("--offline", "--budget", "1"), "calls no model"),
        ("", ("--markdown", "triage.py"), "already exists"),
    ],
)
def test_bad_input_is_named(rehear_cli, configuration, arguments, cause):
    start()
    write("rehear.toml", configuration)
    assert cause in rehear_cli("check", *arguments, status=2).stderr


def test_the_configuration_may_be_in_pyproject(server, rehear_cli):
    start()
    Path("rehear.toml").unlink()
    assert "rehear init" in rehear_cli("baseline", status=2).stderr
    Path("evals/triage/cases.jsonl").rename("mine.jsonl")
    table = "\ufeff[tool.rehear]\r\nevidence = 'proof'\r\n[tool.rehear.dataset.triage]\r\n"
    write("pyproject.toml", table + "model = 'jev-1'\r\ncases = 'mine.jsonl'\r\n")
    rehear_cli("baseline")
    assert read_json("proof/baselines/triage.json")["model"] == "jev-1"


def test_the_pytest_plugin_is_inert_until_used_and_then_names_the_cases(baseline, server):
    def run_tests():
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", "test_decisions.py"]
        return subprocess.run(command, capture_output=True, encoding="utf-8").stdout

    write(
        "test_decisions.py",
        f"""
import sys

def test_inert():
    assert sorted(name for name in sys.modules if name.startswith("rehear.")) == [
        "rehear.pytest_plugin", "rehear.version"
    ]

def test_baseline(rehear_check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert rehear_check("triage")[0].comparison.cases == 50

def test_run(rehear_replay):
    rehear_replay({str(baseline)!r})

def test_tolerant(rehear_replay):
    rehear_replay({str(baseline)!r}, "triage.py:triage", review_rate=0.02)
""",
    )
    assert "4 passed" in run_tests()
    edit("triage.py", "ready = ctx", "ready = '#49' not in ticket.request and ctx")
    shown = run_tests()
    assert "2 failed, 2 passed" in shown
    assert "case-49" in shown
    assert not server.requests


def test_a_recipe_may_be_written_in_toml(server, rehear_cli):
    write(
        "evals/triage/topic.toml",
        'shape = "choice"\nquestion = "Which?"\n[input]\nrequest = "text"\n[options]\nbilling = "B"\nshipping = "S"\n',
    )
    (path,) = rehear_cli.json("describe", "evals/triage/topic.toml")["labelledPaths"]
    cases = [case(1) | {"input": {"request": "billing 0.9"}, "expected": {path: "billing"}}]
    start(recipe="evals/triage/topic.toml", cases=cases)
    assert rehear_cli.json("baseline", cwd="evals")["runs"][0]["summary"]["correct"] == 1
    assert rehear_cli.json("audit")["summary"]["replayed"] == 1
    edit("evals/triage/topic.toml", "Which?", "What?")
    assert "NEEDS NEW RESPONSES" in rehear_cli("check", "--offline", status=1).stdout


def test_a_key_in_the_error_of_a_recipe_that_will_not_load_reaches_no_output(baseline, rehear_cli):
    key = "sk-planted-0123456789abcdef"
    write(".env", f"OTHER_API_KEY={key}\n")
    write("triage.py", f"raise ValueError({key!r})")
    write("test_it.py", "def test_it(rehear_check):\n    rehear_check()\n")

    rehear_cli("audit", "--out", "audit.json")
    tested = subprocess.run([sys.executable, "-m", "pytest", "test_it.py"], capture_output=True, text=True)

    for output in (Path("audit.json").read_text(encoding="utf-8"), tested.stdout):
        assert "[redacted]" in output
        assert key not in output


def test_the_markdown_names_the_cases_that_got_worse_before_other_changes(server, rehear_cli):
    harmless = [case(number, confidence=0.6, id=f"a-{number}") for number in range(30)]
    start(cases=[*harmless, case(99, "legal", confidence=0.6, id="z-worse")])
    rehear_cli("baseline")
    edit("triage.py", "ctx.confident(answer.confidence)", "True")
    edit("triage.py", 'answer.choice != "legal"', "True")

    rehear_cli("check", "--offline", "--markdown", "check.md", status=1)

    assert "`z-worse`" in Path("check.md").read_text(encoding="utf-8")


def test_a_check_says_that_it_did_not_use_a_changed_default_threshold(baseline, rehear_cli):
    edit("triage.py", "@rehear.recipe", "@rehear.recipe(min_confidence=0.1)")
    assert "the baseline's threshold, 0.7, not the configured 0.1" in rehear_cli("check", "--offline").stdout


def test_a_misspelt_acceptance_policy_is_refused(baseline, rehear_cli):
    edit("evals/triage/dataset.json", "acceptance", "acceptence")
    assert "did you mean 'acceptance'" in rehear_cli("baseline", status=2).stderr


def test_a_signal_does_not_cut_long_unbuffered_output_short(baseline, rehear_cli):
    process = rehear_cli.start("check", "--offline", "--json", env=os.environ | {"PYTHONUNBUFFERED": "1"})
    select.select([process.stdout], [], [])  # It is more than a pipe holds, so the write is now waiting.
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    process.send_signal(signal.SIGCONT)
    assert json.loads(process.communicate()[0])["passed"]


@pytest.mark.parametrize("name", ["other", "route"])
def test_a_dataset_that_has_gone_does_not_pass_unnoticed(baseline, rehear_cli, name):
    shutil.copytree("evals/triage", f"evals/{name}")
    rehear_cli("baseline", name)
    shutil.rmtree(f"evals/{name}")
    write("evidence/baselines/notes.json", "[1]")

    assert (
        f"{name}.json is the baseline of a dataset that is not in evals/"
        in rehear_cli("check", "--offline", status=2).stderr
    )
    rehear_cli("check", "triage", "--offline")
    Path(f"evidence/baselines/{name}.json").unlink()
    rehear_cli("check", "--offline")
