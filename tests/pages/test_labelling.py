"""Giving labels to a run that has none."""

import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.cases import ROUTES
from support.files import write
from support.pages import at_case, click, serving, visited, visiting
from support.runs import fixture_run

import rehear
from rehear.review import Review, reviewed_cases, settled_labels
from rehear.review.page import ReviewPage


def unlabelled(inputs, recipe="route", **options):
    rows = [{"id": f"case-{n}", "input": given} for n, given in enumerate(inputs)]
    return fixture_run(rehear.CaseFile(rows, unlabelled=True), recipe, out="run", **options)


@pytest.fixture
def run():
    return unlabelled({"request": f"billing 0.9 #{n}", "routes": ROUTES} for n in range(5))


def test_confirmed_and_corrected_answers_become_a_case_file_and_the_rest_is_counted(run, rehear_cli):
    assert "No case has a label yet" in rehear_cli("review", "run", "--export", "none.jsonl", status=2).stderr
    with Review(run, "first") as review:
        review.confirm("case-0")
        review.correct("case-1", {"suggestedRoute": "legal"}, note="It threatens to sue.")
        review.doubt("case-2")
        with pytest.raises(rehear.RehearError, match="did you mean 'billing'"):
            review.correct("case-3", {"suggestedRoute": "biling"})

    assert settled_labels(run) == {
        "case-0": ({"suggestedRoute": "billing"}, True, False),
        "case-1": ({"suggestedRoute": "legal"}, False, False),
        "case-2": (None, None, False),
    }
    assert "no label yet: 3 of the run's 5" in rehear_cli("review", "run", "--export", "some.jsonl").stdout
    again = fixture_run("some.jsonl")
    assert (again.report.cases, again.report.correct) == (2, 1)
    assert "3 of 5 cases reviewed" in rehear_cli("report", "run").stdout
    assert rehear.audit("run").passed

    rehear.review(run, export="sheet.csv")
    rows = {row["id"]: row for row in csv.DictReader(Path("sheet.csv").read_text("utf-8-sig").splitlines())}
    assert [(rows[f"case-{n}"]["label"], rows[f"case-{n}"]["verdict"]) for n in range(4)] == [
        ("billing", "confirmed"),
        ("legal", "corrected"),
        ("", "unsure"),
        ("", "not reviewed"),
    ]

    with Review(run, "second") as review:
        for n in (2, 3, 4):
            review.confirm(f"case-{n}")
    assert "Next: rehear replay" in rehear_cli("review", "run", "--export", "all.jsonl").stdout
    assert rehear.replay(run, cases="all.jsonl").report.correct == 4


def test_only_the_decision_becomes_a_label():
    source = """
import rehear

@rehear.recipe
async def tag(given: dict, ctx: rehear.Context) -> dict:
    status = "ready" if ctx.confident(0.9) else "review"
    items = [{"id": "x", "kind": "fee", "confidence": 0.9}]
    return {"queue": "a", "suggested_queue": "a", "tags": ["x", "y"], "items": items, "status": status}
"""
    run = unlabelled([{"text": "one"}], f"{write('desk.py', source)}:tag", match={"tags": "set"})
    with Review(run, "first") as review:
        assert review.correct("case-0", {"tags": ["y", "x"]}).finding.verdict == "confirmed"
    assert next(reviewed_cases(run)).expected == {"suggested_queue": "a", "tags": ["x", "y"], "items.0.kind": "fee"}
    with Review(run, "first", paths=["items.*.kind"]) as review:
        review.confirm("case-0")
    assert next(reviewed_cases(run)).expected == {"items.0.kind": "fee"}
    with pytest.raises(rehear.RehearError, match=r"No answer has 'tag' to label. They have items\.\*\.kind, sugg"):
        Review(run, "first", paths=["tag"])


@rehear.recipe
async def hiding(given: dict, ctx: rehear.Context) -> dict:
    answer = await ctx.choose("?", ROUTES, state=given["request"])
    return {"status": "ready", "team": answer.choice} if ctx.confident(answer.confidence) else {"status": "review"}


def pool():
    """Its answers are right from a confidence of 0.4, which is half of the threshold that it is run at."""
    return unlabelled(({"request": f"{'billing' if n >= 320 else 'legal'} {n / 800}"} for n in range(800)), hiding)


def test_chosen_labels_certify_a_threshold_and_never_pass_for_a_random_sample():
    run = pool()
    with pytest.raises(rehear.NotCertified, match="After 0 labels"):
        rehear.replay(run, target_accuracy=0.9)
    with Review(run, "first", target_accuracy=0.9) as review:
        while (advice := review.advice()).cases:
            review.correct(*advice.cases, {"team": "billing"})
    assert advice.status.endswith("Stop here: more labels would gain little.")
    assert len(settled_labels(run)) < 300

    threshold = rehear.replay(run, target_accuracy=0.9, out="chosen").policy.min_confidence
    assert 1 - 0.6 / 0.9 <= threshold < 0.4  # Any lower would be under the target.
    assert f"threshold {threshold} is certified" in advice.status
    assert rehear.Policy.read("chosen").selected_on.certified_accuracy == 0.9
    assert rehear.audit("chosen").passed
    assert {case.split for case in reviewed_cases(run)} == {"train"}


def test_the_page_leads_to_the_chosen_cases_and_says_how_far_they_go(browser):
    with serving(pool(), target_accuracy=0.9) as server, visiting(browser, server.url) as page:
        at_case(page)
        expect(page.locator("#advice")).to_contain_text("After 0 labels")
        click(page, "#confirm")
        expect(page.locator("#advice")).to_contain_text("After 1 label (0 wrong or unsure), no threshold is certified")
        with Review("run", "second", target_accuracy=0.9) as other:
            at_case(page, *other.advice().cases)


def test_what_a_filter_or_a_skip_leaves_out_of_a_sample_is_said(run):
    with Review(run, "first") as review:
        page, order = ReviewPage(review), review.book.ids
        assert visited(page)["caution"] == ""
        assert "hides 4 cases without a verdict" in visited(page, filter={"words": "case-3"})["caution"]
        review.confirm(order[2])
        assert visited(page)["caution"].startswith("2 cases skipped")
        assert visited(page, case=order[3], to="skipped")["view"]["id"] == order[0]


def test_a_case_on_which_the_model_failed_can_still_be_labelled():
    @rehear.recipe(min_confidence=None)
    async def fragile(given: dict, ctx: rehear.Context) -> dict:
        return {"team": given["team"]}

    run = unlabelled([{"team": "amber"}, {"other": 1}], fragile)
    with Review(run, "first") as review:
        page = ReviewPage(review)
        assert not visited(page, case="case-1")["view"]["canConfirm"]
        visited(page, ("case-1", "verdict", {"verdict": "corrected", "texts": [["amber"]]}))
    assert settled_labels(run)["case-1"] == ({"team": "amber"}, False, False)


def test_a_black_box_without_labels_is_not_said_to_lack_confidence(rehear_cli):
    source = "def guess(text: str) -> tuple[str, float]:\n    return 'amber', 0.9\n"
    unlabelled([{"text": "one"}], f"{write('app.py', source)}:guess", client=None)
    assert "no confidence" not in rehear_cli("report", "run").stdout


def test_a_run_without_labels_replays_on_changed_code():
    source = """
import rehear

@rehear.recipe
async def tag(given: dict, ctx: rehear.Context) -> dict:
    return {"queue": "a", "status": "ready" if ctx.confident(0.9) else "review"}
"""
    run = unlabelled([{"text": "one"}], f"{write('desk.py', source)}:tag")
    changed = f"{write('later.py', source.replace('0.9', '0.1'))}:tag"
    assert (run.report.ready, rehear.replay(run, recipe=changed, allow_changed_recipe=True).report.ready) == (1, 0)
