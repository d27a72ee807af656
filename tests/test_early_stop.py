import asyncio
from pathlib import Path

import pytest
from support.cases import write_cases
from support.files import write

import rehear


def cases(count):
    return [
        {"id": f"case-{n}", "input": {"text": f"refund {n}"}, "expected": {"label": "billing"}, "rationale": "r"}
        for n in range(count)
    ]


def test_an_application_that_always_fails_stops_and_resumes_once_mended(rehear_cli):
    write("app.py", "def classify(text):\n    return {}[text], 0.9\n")
    evaluate = ("evaluate", "app.py:classify", "--cases", write_cases(cases(300)), "--out", "run", "--concurrency", "1")
    said = rehear_cli(*evaluate, status=3).stderr
    assert "Stopped after 13 of 300 cases" in said
    assert "KeyError: 'refund 4'" in said

    write("app.py", "def classify(text):\n    return 'billing', 0.9\n")
    assert rehear_cli.json(*evaluate, "--resume")["report"]["correct"] == 300


@pytest.mark.parametrize("fault", ["raise OSError('down')", "return {'error': 'Model not loaded'}", "return [{}]"])
def test_the_first_cases_are_asked_again_when_the_fault_was_elsewhere(fault, monkeypatch, rehear_cli):
    write("app.py", f"import os\ndef classify(text):\n    if os.getenv('DOWN'): {fault}\n    return 'billing', 0.9\n")
    monkeypatch.setenv("DOWN", "1")
    with pytest.raises(rehear.Stopped, match="Every case so far has failed"):
        rehear.evaluate("app.py:classify", cases(40), out="run")
    monkeypatch.delenv("DOWN")
    assert rehear.evaluate("app.py:classify", cases(40), out="run", resume=True).report.correct == 40
    assert [found.status for found in rehear.audit("run").archives] == ["current"]


def test_a_file_that_only_begins_badly_is_run_to_its_end():
    asked = []

    def classify(text):
        asked.append(text)
        return "billing", 0.9 / (int(text.split()[1]) >= 80)

    report = rehear.evaluate(classify, cases(100)).report
    assert (report.cases, report.failed, report.correct, len(asked)) == (100, 80, 20, 100)


def test_resuming_does_not_stop_a_second_time():
    def classify(text):
        return "billing", 0.9 / (text == "refund 70")

    with pytest.raises(rehear.Stopped, match="ZeroDivisionError"):
        rehear.evaluate(classify, cases(100), out="run", concurrency=1)
    report = rehear.evaluate(classify, cases(100), out="run", resume=True).report
    assert (report.failed, report.correct) == (99, 1)


RECIPE = """
import rehear

@rehear.recipe
async def triage(given: dict, ctx: rehear.Context) -> dict:
    answer = await ctx.choose("Which team?", ["billing", "legal"], state=given["text"])
    return {"label": answer.chioce}
"""


def test_a_recipes_own_error_stops_the_run_and_what_was_paid_for_is_kept(server):
    write("triage.py", RECIPE)
    with pytest.raises(rehear.Stopped, match=r"AttributeError.*triage.py, line 7"):
        rehear.evaluate("triage.py:triage", cases(60), model="jev-1.13.0", out="broken")
    assert 5 <= len(server.requests) <= 16

    Path("triage.py").write_text(RECIPE.replace("chioce", "choice"))
    assert rehear.evaluate("triage.py:triage", cases(60), model="jev-1.13.0", reuse="broken").report.failed == 0
    assert len(server.requests) == 60


def test_quick_failures_do_not_stop_a_run_whose_answers_are_slow():
    async def classify(text):
        if not text.endswith("0"):
            raise ValueError("too short")
        await asyncio.sleep(0.05)
        return "billing", 0.9

    assert rehear.evaluate(classify, cases(30)).report.correct == 3


def test_repeats_of_one_case_are_one_failure():
    report = rehear.evaluate(lambda text: ("billing", 0.9 / (text != "refund 0")), cases(3), repeats=10).report
    assert (report.failed, report.correct) == (1, 2)


def test_a_run_too_small_to_stop_shows_the_error_and_blames_no_model(rehear_cli):
    write("app.py", "def classify(text):\n    raise OSError('No weights')\n")
    printed = rehear_cli("evaluate", "app.py:classify", "--cases", write_cases(cases(3)), "--out", "run", status=1)
    assert "OSError: No weights" in printed.stdout
    assert "accuracy: cases failed" in printed.stdout
