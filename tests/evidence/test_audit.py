import gzip
import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import both_splits, case, mixed_cases, system_one
from support.evidence import edit_json, publish, reseal, start
from support.files import edit, read_json, snapshot, write, write_json
from support.lists import SUITE, capture
from support.runs import fixture_run, live_run
from support.server import Reply, answer_anything
from support.triage import TRIAGE

import rehear
from rehear.music.quality.runs import replay_capture

ROWS, CHECKPOINTS = "rows.jsonl.zst", "cases/checkpoints.jsonl.zst"
FILES = ("manifest.json", "run.json", "report.json", "policy.json", ROWS, CHECKPOINTS)


def findings(path="run"):
    return "\n".join(f"{error.path}: {error.message}" for error in rehear.audit(path).errors)


@pytest.fixture
def run():
    """Its first case is wrong, and in review."""
    write("triage.py", TRIAGE)
    return fixture_run(mixed_cases(50), "triage.py:triage", out="run", concurrency=1).path


@pytest.fixture(params=["current", "stale"])
def any_run(request, run):
    if request.param == "stale":
        write("triage.py", TRIAGE + "# Since changed.\n")
    assert rehear.audit(run).archives[0].status == request.param
    return run


@pytest.fixture
def other():
    return fixture_run(mixed_cases(7), out="other").path


@settings(max_examples=400)
@given(st.sampled_from(FILES), st.sampled_from(["change", "truncate", "append", "remove", "swap", "borrow"]), st.data())
def test_any_damage_to_any_file_is_named(run, other, name, harm, data):
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(shutil.copytree(run, Path(scratch, "copy")), name)
        content = file.read_bytes()
        at = len(content) - data.draw(st.integers(1, len(content)))
        if harm == "change":
            file.write_bytes(content[:at] + bytes([content[at] ^ data.draw(st.integers(1, 255))]) + content[at + 1 :])
        elif harm == "truncate":
            file.write_bytes(content[:at])
        elif harm == "append":
            file.write_bytes(content + data.draw(st.sampled_from([b"\n", b" ", b"{}"])))
        elif harm == "remove":
            file.unlink()
        elif harm == "borrow":
            shutil.copy(other / name, file)
        else:
            partner = Path(scratch, "copy", data.draw(st.sampled_from([each for each in FILES if each != name])))
            file.write_bytes(partner.read_bytes())
            partner.write_bytes(content)
            name = "manifest.json" if partner.name == "manifest.json" else name
        found = rehear.audit(scratch)
        assert not found.passed
        assert [archive.status for archive in found.archives] == ["damaged"]
        assert name in findings(scratch)


@pytest.mark.parametrize(
    "forged",
    [
        {"correct": True},
        {"ready": True},
        {"correct": True, "wrong": [], "actual": {"suggestedRoute": "billing"}},
        {"correct": True, "wrong": [], "expected": {"suggestedRoute": "shipping"}},
        {"confidence": 0.1},
        {"family": "another"},
        {"contested": True},
        {"seen": True},
        {"durationMs": 12345.0},
        {"calls": []},
        {"outcomes": [[0.0, 0]]},
        {"error": "It timed out.", "code": "timeout"},
    ],
    ids=str,
)
def test_a_forged_row_is_caught_though_the_report_and_hashes_agree_with_it(any_run, forged):
    edit_json(any_run / ROWS, lambda row: row.update(forged))
    reseal(any_run, report=True)
    assert f"run/{ROWS}: The row of case 'case-0'" in findings()


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("report.json", lambda report: report.update(accuracy=0.99), "accuracy is 0.99, but should be 0.8"),
        ("report.json", lambda report: report["failures"].pop(), "failures.9 is absent"),
        ("report.json", lambda report: report["evidence"].update(sourceMode="live"), "evidence.sourceMode"),
        ("report.json", lambda report: report.update(note="Approved"), "note is"),
        ("policy.json", lambda policy: policy.update(minConfidence=0.1), "minConfidence is 0.1"),
        ("run.json", lambda info: info.update(sourceMode="live"), "cannot have the origin"),
        ("run.json", lambda info: info["provenance"][0].update(method="human-reviewed"), "provenance"),
        ("run.json", lambda info: info.update(split="held-out"), "is a development case"),
        ("run.json", lambda info: info.update(scorer={"kind": "os.system"}), "does not know"),
        (CHECKPOINTS, lambda line: line["case"].update(rationale="Another."), "fingerprints"),
        (CHECKPOINTS, lambda line: line["exchanges"][0]["usage"].update(model="better"), "usage of case 'case-0'"),
    ],
)
def test_other_forgeries_are_caught(any_run, name, change, named):
    edit_json(any_run / name, change)
    reseal(any_run)
    assert named in findings()


def test_a_forged_result_fails_the_replay_and_is_pointed_out_when_there_can_be_none(run, rehear_cli):
    def forge(row):
        row["result"]["suggestedRoute"] = "billing"
        row.update(correct=True, wrong=[], actual={"suggestedRoute": "billing"}, outcomes=[[0.0, 0], [0.51, 2]])

    edit_json(run / ROWS, forge)
    reseal(run, report=True)
    assert "The recipe decides case 'case-0' otherwise" in findings()
    Path("triage.py").unlink()
    (archive,) = rehear.audit(run).archives
    assert (archive.status, archive.doubtful_cases) == ("stale", ["case-0"])
    shown = rehear_cli("audit", run).stdout
    assert "nothing shows that each result follows from its responses" in shown
    assert "did not choose" in shown


def test_an_edited_response_is_caught(run):
    def forge(line):
        line["exchanges"][0]["response"]["answers"]["decision"]["confidence"] = 0.55

    edit_json(run / CHECKPOINTS, forge)
    reseal(run)
    assert "case 'case-0' otherwise" in findings()


@pytest.mark.parametrize("name", ["notes.txt", ".hidden", "cases/more.jsonl", "rows.jsonl"])
@pytest.mark.parametrize("listed", [False, True])
def test_an_extra_file_is_reported(run, name, listed):
    write(run / ".DS_Store", "")
    assert rehear.audit(run).passed
    write(run / name, "")
    if listed:
        reseal(run)
    assert findings() == f"run/{name}: It is an extra file, which rehear did not write."


def test_a_link_is_not_followed(run):
    (run / "report.json").rename("report.json")
    (run / "report.json").symlink_to(Path("report.json").absolute())
    assert "report.json: It is a link" in findings()


def test_code_that_comes_with_an_archive_is_not_run(run):
    write("download/triage.py", TRIAGE + "\nopen('ran', 'wb').close()\n")
    copy = shutil.copytree(run, Path("download/run"))
    edit_json(copy / "run.json", lambda info: info.update(recipeLocation="download/triage.py:triage"))
    reseal(copy)
    (archive,) = rehear.audit("download").archives
    assert archive.status == "stale"
    assert "is not run" in archive.unchecked[0]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "call", ["socket.create_connection(ADDRESS).close()", "(await asyncio.open_connection(*ADDRESS))[1].close()"]
)
def test_the_network_is_blocked_during_an_audit_and_only_then(server, call, monkeypatch):
    source = TRIAGE.replace("    ready =", f"    if 'GO_OUT' in os.environ: {call}\n    ready =")
    write("triage.py", f"import asyncio, os, socket\nADDRESS = {server.server_address}\n{source}")
    assert fixture_run([case(1)], "triage.py:triage", out="run").report.failed == 0
    monkeypatch.setenv("GO_OUT", "1")
    assert not rehear.audit("run").passed
    assert "reached the network" in findings()
    socket.create_connection(server.server_address).close()


def test_honest_runs_of_every_kind_pass(server):
    def sometimes(request):
        return Reply(status=400) if "#3" in json.dumps(request.body) else answer_anything(request)

    server.respond = sometimes
    write("triage.py", TRIAGE.replace("    answer =", "    await ctx.call('size', len, ticket.request)\n    answer ="))
    cases = both_splits()
    first = live_run(cases, out="runs/failures", repeats=2)
    assert first.report.failed == 1
    live_run(cases, out="runs/reused", reuse=first, min_confidence=0.555)
    live_run(cases, out="runs/held-out", split="held-out", policy=first.policy)
    chosen = rehear.replay(first, min_confidence=0.6, out="runs/replay")
    seen = live_run(cases, out="runs/seen", split="held-out", policy=chosen.policy)
    rehear.replay(seen, out="runs/seen-again")
    rehear.replay(first, cases=[item | {"contested": True} for item in cases], out="runs/relabelled")
    live_run(cases, "triage.py:triage", out="runs/openai", model="openai:chat-model")
    live_run(cases, out="runs/anthropic", model=rehear.Model("anthropic:chat-model", confidence="votes", samples=2))
    rehear.evaluate(lambda request: {"suggestedRoute": "billing", "confidence": 0.9}, cases, out="runs/black-box")
    calls = len(server.requests)
    found = rehear.audit("runs")
    assert found.errors == []
    assert found.summary.replayed == 10
    assert not any(archive.unchecked for archive in found.archives)
    assert len(server.requests) == calls


def test_a_seen_case_cannot_be_passed_off_as_fresh(server):
    cases = both_splits()
    for name, threshold in (("first", 0.8), ("run", 0.7)):
        policy = live_run(cases, min_confidence=threshold, out=f"{name}-development").policy
        live_run(cases, split="held-out", policy=policy, out=name)
    edit_json(Path("run", ROWS), lambda row: row.pop("seen"))
    reseal("run", report=True)
    assert "shows an earlier look" in findings()
    Path("rehear-looks.jsonl").unlink()
    assert "freshness is its own claim" in rehear.audit("run").archives[0].unchecked[0]


def test_stale_historical_and_unfinished_evidence_is_listed_and_does_not_fail(run, other, rehear_cli):
    edit("triage.py", "legal", "billing")
    edit_json(other / "run.json", lambda info: info.update(scoringRevision=0))
    reseal(other)
    write("imported/run.json.gz", "").write_bytes(gzip.compress(b'{"format": 1}'))
    with pytest.raises(rehear.Stopped):
        rehear.evaluate("route", mixed_cases(3), client=system_one, out="stopped", max_requests=1)
    found = rehear_cli.json("audit", ".")
    statuses = {archive["path"]: archive["status"] for archive in found["archives"]}
    assert statuses == {"run": "stale", "other": "historical", "imported": "historical", "stopped": "unfinished"}
    assert found["passed"]


def test_a_repeated_run_id_is_damage(run):
    shutil.copytree(run, "second")
    assert findings(".") == "second/run.json: Its run id is also that of run."


def test_summaries_and_acceptance_are_worked_out_again(server, rehear_cli):
    start(cases=mixed_cases(50) + mixed_cases(25, start=1025, split="held-out")[:5])
    publish(rehear_cli)
    assert rehear.audit(".").passed
    result = read_json("evidence/results/triage.json")
    edit_json("evidence/results/triage.json", lambda summary: summary["acceptance"].update(met=True, unmet=[]))
    assert "acceptance.met is true, but should be false" in findings(None)
    assert rehear_cli.json("docs")["evidence"]["triage"]["kind"] == "unknown"
    write("evidence/results/triage.json", json.dumps(result))
    archive = next(Path("evidence/archives/triage").glob("held-out-*"))
    edit_json(archive / "run.json", lambda info: info["acceptance"].update(minimumHeldOutReadyCases=1))
    reseal(archive)
    assert "are not those in rehear-looks.jsonl" in findings(None)
    assert "not the one from which the summary was made" in findings(None)
    shutil.rmtree(archive)
    assert "is missing" in findings(None)
    write("evidence/results/triage.json", '{"recipe": "triage", "accuracy": 1}')
    report = rehear.audit().reports[1]
    assert (report.status, report.kind, report.experimental) == ("historical", "unknown", True)


def test_evidence_survives_a_checkout_that_converts_line_ends(server, rehear_cli, monkeypatch):
    def git(*arguments):
        settings = ["-c", "core.autocrlf=true", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
        isolated = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        subprocess.run(["git", *settings, *arguments], check=True, capture_output=True, env=isolated)

    start()
    publish(rehear_cli)
    rehear_cli("docs")
    for command in ("init", "add .", "commit -m Evidence", "clone . intact", "rm evidence/archives/.gitattributes"):
        git(*command.split())
    git("commit", "-m", "Unprotected")
    git("clone", ".", "converted")
    assert b"\r\n" in Path("intact/triage.py").read_bytes()
    assert rehear_cli.json("audit", cwd="intact/evals")["summary"]["replayed"] == 2
    rehear_cli("check", "--offline", cwd="intact")
    rehear_cli("docs", "--check", cwd="intact")
    assert "line ends were converted" in rehear_cli("audit", cwd="converted", status=1).stdout


def test_the_command_writes_only_a_new_out(run, rehear_cli):
    before = snapshot()
    assert "No damage found" in rehear_cli("audit", run).stdout
    assert "inside the run" in rehear_cli("audit", run, "--out", run / "audit.json", status=2).stderr
    assert "no folder" in rehear_cli("audit", status=2).stderr
    assert "no run" in rehear_cli("audit", ".git", status=2).stderr
    assert snapshot() == before
    assert rehear_cli.json("audit", run, "--out", "audit.json") == read_json("audit.json")
    assert "already exists" in rehear_cli("audit", run, "--out", "audit.json", status=2).stderr


def test_an_imported_capture_is_replayed_and_its_usage_left_unchecked():
    document = capture()
    document["runs"][0]["usage"] = {"inputTokens": 800, "outputTokens": 5}
    replay_capture(SUITE, write_json("capture.json", document), out=Path("run"))
    (archive,) = rehear.audit("run").archives
    assert archive.status == "current"
    assert "the capture's claim" in archive.unchecked[0]
    edit_json(Path("run", ROWS), lambda row: row["metrics"].update(validCount=99))
    reseal("run", report=True)
    assert "metrics.validCount is 99" in findings()
