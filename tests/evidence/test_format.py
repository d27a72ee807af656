"""Every release must open, report on and compare the archives of format rehear/1. Never record them again."""

from pathlib import Path

import pytest
from support.cases import mixed_cases
from support.files import write
from support.runs import fixture_run
from support.triage import TRIAGE

import rehear

ARCHIVES = Path(__file__).parents[1] / "fixtures" / "rehear-1"


@pytest.mark.parametrize(
    ("name", "figures"),
    [("development", (50, 39, 20, 1)), ("replay", (50, 39, 44, 1)), ("held-out", (10, 10, 10, 0))],
)
def test_it_opens_and_reports(name, figures, rehear_cli):
    run = rehear.read_run(ARCHIVES / name)
    report = run.report
    assert (run.info.format, run.policy.selected_on.recipe) == ("rehear/1", "triage")
    assert (report.cases, report.correct, report.ready, report.failed) == figures
    assert [row.id for row in run.rows()] == [checkpoint.case.id for checkpoint in run.checkpoints()]
    assert f"triage: {report.cases} " in rehear_cli("report", run.path).stdout


def test_it_compares_with_its_own_kind_and_with_a_new_run():
    comparison = rehear.compare(ARCHIVES / "development", ARCHIVES / "replay")
    assert (len(comparison.changed), comparison.tests.review_rate.verdict) == (24, "better")
    write("triage.py", TRIAGE)
    today = fixture_run(mixed_cases(50), "triage.py:triage")
    assert [change.id for change in rehear.compare(ARCHIVES / "development", today).changed] == ["case-13"]


def test_an_audit_finds_no_damage():
    found = rehear.audit(ARCHIVES)
    assert (found.errors, found.summary.archives) == ([], 3)
