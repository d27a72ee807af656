"""Each seam, used by the package in examples/extensions as if it were installed."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.cases import case, mixed_cases, system_one, write_cases
from support.evidence import edit_json, reseal
from support.files import REPOSITORY, write, write_json
from support.runs import only_row

import rehear

EXAMPLE = REPOSITORY / "examples/extensions"
TICKETS = [
    ("my invoice please", "billing"),
    ("refund the parcel and my money", "shipping"),
    ("late parcel", "shipping"),
]
CASES = [
    {"id": str(number), "input": {"text": text}, "expected": {"team": team}, "rationale": "r"}
    for number, (text, team) in enumerate(TICKETS)
]
EVALUATE = ("evaluate", "helpdesk-queue", "--cases", "cases.jsonl", "--model", "wordcount:v1", "--out", "run")


@pytest.fixture
def installed(tmp_path_factory, monkeypatch):
    """What pip would leave: the module, and its entry points beside it."""
    site = tmp_path_factory.mktemp("environment") / "site-packages"
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text(encoding="utf-8"))["project"]["entry-points"]
    sections = (f"[{group}]\n" + "".join(f"{a} = {b}\n" for a, b in found.items()) for group, found in groups.items())
    write(site / "helpdesk-1.0.dist-info/entry_points.txt", "".join(sections))
    write(site / "helpdesk-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: helpdesk\nVersion: 1.0\n")
    shutil.copy(EXAMPLE / "helpdesk.py", site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    write_cases(CASES)
    return site


def test_a_catalog_a_provider_and_a_scorer_serve_every_command(installed, rehear_cli):
    report = rehear_cli.json(*EVALUATE)["report"]
    assert (report["correct"], report["ready"], report["model"], report["usage"]["input_tokens"]) == (2, 3, "v1", 11)
    assert rehear_cli.json("replay", "run", "--min-confidence", 0.95, "--out", "strict")["report"]["ready"] == 1
    assert [archive["status"] for archive in rehear_cli.json("audit", ".")["archives"]] == ["current"] * 2
    assert (
        rehear_cli.json("run", "helpdesk-queue", "--policy", "run", "--input", '{"text": "refund"}')["status"]
        == "ready"
    )
    assert "helpdesk-queue" in rehear_cli("list").stdout
    rehear_cli("report", "run", "--html", "report.html")


def test_a_scorer_checks_the_cases_first(installed, rehear_cli):
    write_cases([CASES[0] | {"expected": {"queue": "billing/refund"}}])
    assert "must name a team" in rehear_cli(*EVALUATE, status=2).stderr


def test_a_run_opens_and_is_no_damage_where_its_extensions_are_missing(installed, rehear_cli, monkeypatch):
    rehear_cli(*EVALUATE)
    monkeypatch.delenv("PYTHONPATH")
    assert rehear_cli.json("report", "run")["correct"] == 2
    (archive,) = rehear_cli.json("audit", "run")["archives"]
    assert archive["status"] == "stale"


def test_a_verdict_that_the_scorer_did_not_give_is_damage(installed, rehear_cli):
    rehear_cli(*EVALUATE, "--concurrency", 1)
    edit_json(Path("run/rows.jsonl.zst"), lambda row: row.update(correct=False, wrong=["team"], outcomes=[[0.0, 1]]))
    reseal(Path("run"), report=True)
    assert "decides case '0' otherwise" in rehear_cli("audit", "run", status=1).stdout


def test_a_source_answers_first_and_the_model_the_rest(installed):
    shares = {"billing/refund": 0.0, "billing/invoice": 0.0, "shipping/late": 1.0}
    answer = {"type": "choice", "choice": "shipping/late", "confidence": 1, "probabilities": shares}
    body = {"model": "v1", "answers": {"decision": answer}, "usage": {"input_tokens": 1, "output_tokens": 0}}
    write_json("batch.jsonl", {"custom_id": "1", "body": body})
    program = """
import helpdesk, rehear
source = helpdesk.batch_results("batch.jsonl")
report = rehear.evaluate("helpdesk-queue", "cases.jsonl", model="wordcount:v1", source=source, out="run").report
print(report.correct, report.usage.reused_requests, report.evidence.source_mode, rehear.audit("run").passed)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, env=os.environ, check=True)
    assert done.stdout.split() == [b"3", b"1", b"fixture", b"True"]


def test_a_sources_error_or_fault_fails_only_its_case():
    def source(request):
        if request.case_id == "case-0":
            return rehear.Response(error="The job expired.")
        return rehear.Response(system_one(request.body))

    report = rehear.evaluate("route", mixed_cases(3), client=system_one, source=source).report
    assert (report.failed, report.failures[0].error) == (1, "The job expired.")
    broken = rehear.evaluate("route", [case(1)], client=system_one, source=lambda request: 1 / 0)
    assert only_row(broken).error == "The source failed: ZeroDivisionError: division by zero"
    assert rehear.audit(broken).passed


def test_no_package_takes_a_name_that_rehear_has(installed, rehear_cli):
    write(
        installed / "helpdesk.py", (EXAMPLE / "helpdesk.py").read_text(encoding="utf-8") + "RECIPES['route'] = queue\n"
    )
    assert rehear_cli.json("describe", "route")["name"] == "route"
