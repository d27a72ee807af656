"""People's verdicts on a judge, which here accepts whatever names Oslo, even to deny it."""

import json
from itertools import islice
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.docs import blocks
from support.files import write
from support.pages import MARKUP, PHONE, at_case, click, fits_its_window, headline, serving, visited, visiting
from support.server import completion

import rehear
from rehear.review import Review, reviewed_cases
from rehear.review.page import ReviewPage

LOG = Path("run.review.jsonl")
RUBRIC = f"Only the secret place matters. {MARKUP}"
RECIPE = """
import rehear

@rehear.recipe
async def reply(given: dict, ctx: rehear.Context) -> dict:
    status = "ready" if ctx.confident(given["sure"]) else "review"
    return {"answer": given["says"], "topic": "places", "status": status, "confidence": given["sure"]}
"""
FINE, DENIED, MISSED = "It is in Oslo.", "It is not in Oslo.", "In Norway's capital."


def asked(sayings, start=0, family=None, **fields):
    return [
        {
            "id": str(n),
            "input": {"question": f"Where is {n}?", "says": says, "sure": 0.3 if says == MISSED else 0.9},
            "expected": {"answer": "Oslo"},
            "rationale": "Made up.",
        }
        | ({"family": f"f{n // family}"} if family else {})
        | fields
        for n, says in enumerate(sayings, start)
    ]


@pytest.fixture
def judged(server):
    def respond(request):
        accepts = MISSED not in request.body["messages"][-1]["content"]
        return completion(json.dumps({"answer": "acceptable" if accepts else "unacceptable", "confidence": 0.9}))

    server.respond = respond
    recipe, judge = f"{write('desk.py', RECIPE)}:reply", rehear.Judge("openai:gpt-4o-mini", RUBRIC)
    return lambda cases, out="run", **options: rehear.evaluate(
        recipe, cases, match={"answer": "judge"}, judge=judge, out=out, **options
    )


def give(run, count=None, reviewer="first"):
    """True verdicts on the next answers. Gives their ids."""
    said = {row.id: row.actual["answer"] for row in run.rows()}
    with Review(run, reviewer) as review:
        ids = list(islice(review.waiting(), count))
        for case_id in ids:
            review.judge_answer(case_id, "wrong" if said[case_id] == DENIED else "right")
    return ids


def answers(run):
    return run.reviewed_report().human_review.answers


def test_verdicts_that_contradict_a_certificate_lead_every_report(judged, rehear_cli):
    sayings = [FINE, FINE, FINE, DENIED, MISSED] * 30
    run = judged(asked(sayings))
    assert headline(rehear.report_html(run))[1].endswith("is certified for 95% accuracy, according to a judge")
    assert "rests on a judge" in run.report.certification.assumption
    assert "with rehear review RUN" in " ".join(rehear_cli("report", "run").stdout.split())

    seen = [sayings[int(case_id)] for case_id in give(run, 60)]

    found = rehear_cli.json("report", "run")["humanReview"]["answers"]
    counts = found["sampled"], found["wronglyAccepted"], found["wronglyRejected"]
    assert counts == (60, seen.count(DENIED), seen.count(MISSED))
    assert found["agreement"]["estimate"] == pytest.approx(seen.count(FINE) / 60, abs=1e-3)
    of_accepted = seen.count(FINE) / (60 - seen.count(MISSED))
    assert found["accuracy"]["estimate"] == pytest.approx(0.8 * of_accepted + 0.2, abs=1e-3)
    assert found["readyAccuracy"]["estimate"] == pytest.approx(of_accepted, abs=1e-3)
    assert found["contradiction"] == found["readyAccuracy"]
    rehear_cli("report", "run", "--markdown", "run.md", "--junit", "run.xml")
    page, bare = rehear.report_html(run), rehear.report_html(run, case_text=False)
    assert "verdicts contradict the certificate" in Path("run.xml").read_text()
    for written in (rehear_cli("report", "run").stdout, Path("run.md").read_text(), page, bare):
        assert "verdicts contradict the certificate" in written
        assert "grees with people" in written
    assert headline(page)[0] == headline(bare)[0] == "bad"
    assert ("secret place" in page, MARKUP in page, "secret place" in bare) == (True, False, False)
    assert "Where people differ" not in bare
    assert rehear.audit("run").passed


def test_a_certificate_is_tried_at_its_own_threshold_and_on_held_out_cases(judged):
    cases = asked([FINE, DENIED] * 40) + asked([FINE, DENIED] * 40, 80, split="held-out")
    judged(cases, out="first")
    strict = rehear.replay("first", min_confidence=1, out="strict")
    final = judged(cases, split="held-out", policy=rehear.replay("first", target_accuracy=0.95, out="chosen").policy)
    assert headline(rehear.report_html(final))[1].endswith("according to a judge")
    assert "rests on a judge" in headline(rehear.report_html(final))[2]

    for run in (strict, final):
        give(run)
        assert answers(run).contradiction.estimate == 0.5
    assert answers(strict).ready_accuracy is None


def test_a_judge_that_people_agree_with_keeps_its_certificate(judged):
    run = judged(asked([FINE] * 70))
    give(run, 10)
    assert (answers(run).contradiction, headline(rehear.report_html(run))[0]) == (None, "good")
    assert answers(run).accuracy.interval95[0] < 0.75


def test_only_whole_families_at_the_start_of_the_order_count(judged):
    run = judged(asked([FINE, DENIED, MISSED] * 8, family=3))
    with Review(run, "first") as review:
        order = list(review.waiting())
        assert [len({int(each) // 3 for each in order[at : at + 3]}) for at in range(0, 24, 3)] == [1] * 8
        for case_id in order[1:8]:
            review.judge_answer(case_id, "right")
        assert (answers(run).sampled, answers(run).left_out, answers(run).accuracy) == (0, 7, None)
        review.judge_answer(order[0], "right")
        assert (answers(run).sampled, answers(run).left_out) == (6, 2)
        review.judge_answer(order[4], None)
        assert (answers(run).sampled, answers(run).left_out) == (3, 4)
    assert "Left out: 4 verdicts" in rehear.report_html(run)
    with Review(judged(asked([MISSED] * 24, family=3), out="other"), "first") as review:
        assert list(review.waiting()) == order
    with pytest.raises(rehear.RehearError, match="to check the labels"):
        Review(run, "first", order="mistakes")


def test_doubt_and_dispute_count_both_ways(judged):
    run = judged(asked([FINE] * 30))
    ids = give(run, 20)
    with Review(run, "second") as review:
        assert next(review.waiting()) not in ids
        review.judge_answer(ids[0], "unsure")
        sure = answers(run)
        review.judge_answer(ids[1], "wrong")
        review.judge_answer(next(review.waiting()), "unsure")
    found = answers(run)
    assert (sure.unsure, found.unsure, found.sampled, found.wrongly_accepted) == (0, 2, 21, 0)
    assert (found.accuracy.estimate, found.accuracy.interval95[1]) == (round(19 / 21, 3), 1)
    assert found.accuracy.interval95[0] < sure.accuracy.interval95[0]


def test_people_are_asked_only_what_the_judge_was_and_other_rules_stand(judged):
    run = judged(asked(["Oslo", FINE]) + asked([FINE, MISSED], 2, expected={"answer": "Oslo", "topic": "food"}))
    assert sorted(give(run)) == ["1", "2", "3"]
    found = answers(run)
    assert (found.accuracy.estimate, found.agreement.estimate, found.wrongly_rejected) == (0.5, 0.667, 1)
    with Review(run, "first") as review:
        for case_id, verdict, cause in (("0", "right", "needs no verdict"), ("1", True, "A verdict is")):
            with pytest.raises(rehear.RehearError, match=cause):
                review.judge_answer(case_id, verdict)


def test_the_page_is_the_same_whatever_the_judge_said(judged, server):
    cases, views = asked([FINE, MISSED, DENIED]), []
    runs = [judged(cases)]
    server.respond = lambda _: completion('{"answer": "unacceptable", "confidence": 0.5}')
    for run in [*runs, judged(cases, out="other")]:
        with Review(run, "first") as review:
            views.append([visited(ReviewPage(review), case=str(number)) for number in range(3)])
    assert views[0] == views[1]


def test_labels_and_answers_share_a_log_which_the_audit_holds_to_the_run(judged):
    run = judged(asked([FINE, DENIED]))
    with Review(run, "first", labels=True) as review:
        review.correct("0", {"answer": "Bergen"})
        assert visited(ReviewPage(review), case="0")["view"]["canAccept"] is False
    give(run)
    whole = LOG.read_text()
    lines = [json.loads(line) for line in whole.splitlines()]
    assert [line["format"][-1] for line in lines] == ["1", "2", "2"]
    assert (run.reviewed_report().human_review.labels.corrected, answers(run).sampled) == (1, 2)
    assert {case.id: case.expected["answer"] for case in reviewed_cases(run)} == {"0": "Bergen", "1": "Oslo"}
    assert rehear.audit("run").passed

    LOG.write_text(whole.replace(lines[1]["finding"]["shown"], "0" * 16))
    assert "about another answer" in rehear.audit("run").errors[0].message
    assert answers(run).sampled == 0
    LOG.write_text(whole.replace('"caseId":"1"', '"caseId":"9"'))
    assert "case '9', which the run does not" in rehear.audit("run").errors[0].message


def test_slow_clicks_count_and_double_ones_judge_no_unseen_case(judged, browser):
    run = judged(asked([f"Oslo {MARKUP}"] * 6))
    with Review(run, "first") as review:
        order = list(review.waiting())
    with serving(run) as server, visiting(browser, server.url, viewport=PHONE) as page:
        at_case(page, order[0])
        expect(page.locator("#rubric")).to_have_text(RUBRIC)
        assert fits_its_window(page)
        page.fill("#note", "Typed just before.")
        click(page, "#right")
        at_case(page, order[1])
        click(page, "#wrong", times=2)
        at_case(page, order[2])
        page.keyboard.type("ujj")
        at_case(page, order[4])
        expect(page.locator("#caution")).to_contain_text("1 case skipped")
        click(page, "#skipped")
        at_case(page, order[3])
    given = [(each.finding.verdict, each.note) for each in run.reviewed_report().human_review.judgements]
    assert given == [("right", "Typed just before."), ("wrong", ""), ("unsure", "")]


def test_opposite_verdicts_on_an_answer_can_be_settled(judged):
    run = judged(asked([FINE] * 3))
    (case_id,) = give(run, 1)
    with Review(run, "second") as second, Review(run, "third") as third:
        second.judge_answer(case_id, "wrong")
        assert answers(run).unsure == 1
        page = ReviewPage(third)
        view = visited(page, to="first", filter={"state": "disputed"})["view"]
        assert view["others"] == [["first", "right."], ["second", "wrong."]]
        after = visited(page, (case_id, "verdict", {"verdict": "wrong", "overrules": view["overrules"]}))
    assert (after["counts"]["disputed"], answers(run).unsure, answers(run).wrongly_accepted) == (0, 0, 1)
    rehear.review(run, export="sheet.csv")
    assert "first: right; second: wrong; third: wrong,,wrong" in Path("sheet.csv").read_text("utf-8")


def test_the_example_in_the_docs(judged):
    judged(asked([FINE] * 40), out="JUDGED")
    (example,) = (block for block in blocks("review.md", "python") if "judge_answer" in block)
    names = {"rehear": rehear, "Review": Review, "ask_someone": lambda _: "right"}
    exec(example, names)
    assert names["found"].sampled == 30
