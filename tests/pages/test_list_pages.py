import json
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.files import write_json
from support.lists import SOUL, SUITE, capture, good_answer, rows
from support.pages import MARKUP, at_case, click, fits_its_window, headline, opening, serving, visiting

import rehear
from rehear.review import Review, reviewed_cases

ECLECTIC = "four-separate-tastes"


@pytest.fixture
def imported(project, rehear_cli):
    """Makes a run in which every list is good, apart from those given."""

    def make(name, outputs):
        good = {case_id: good_answer(case_id) for case_id in SUITE.fixtures}
        file = write_json(project / f"{name}.json", capture(good | outputs))
        rehear_cli("recs", "replay", file, "--out", name, status=int(bool(outputs)))
        return rehear.read_run(name)

    return make


@pytest.fixture
def run(imported):
    return imported("faulty", {ECLECTIC: json.dumps(rows(MARKUP, "Twice", "Twice")), SOUL: "Sorry."})


def test_a_list_run_shows_its_failure_codes_and_cohorts(run, browser):
    html, total = rehear.report_html(run), len(SUITE.fixtures)
    assert headline(html)[:2] == ("bad", f"{total - 2} of {total} lists passed every check")
    with opening(browser, html, viewport={"width": 340, "height": 700}) as page:
        assert page.locator("#codes tbody th").all_inner_texts() == list(run.report.contract.totals.codes)
        expect(page.locator("#cohorts tr", has_text="eclectic")).to_contain_text("duplicate")
        assert page.locator("#threshold, #labels, #confidence").count() == 0
        page.fill("#search", "twice duplicate")
        expect(page.locator(".case")).to_have_count(1)
        page.click(".case summary")
        expect(page.locator(".evidence")).to_contain_text('duplicate: Named again: ["Twice"]')
        assert fits_its_window(page)
    shared = rehear.report_html(run, case_text=False)
    assert "duplicate" in shared
    assert not any(text in shared for text in ("Twice", "eclectic", ECLECTIC))


def test_list_runs_are_compared_by_pass_rate_and_codes(run, imported, browser):
    good = imported("good", {})
    assert headline(rehear.report_html(good))[0] == "open", "only a capture vouches for imported responses"
    with opening(browser, rehear.comparison_html(rehear.compare(good, run), (good, run))) as page:
        expect(page.locator("#tests dt")).to_have_text(["Pass rate not distinguishable"])
        assert page.locator("#runs tr", has_text="duplicate").inner_text().split() == ["duplicate", "0", "1"]
        assert page.locator("#kind option").all_inner_texts()[1:] == ["newly broken (2)"]


def test_each_question_is_answered_by_keyboard_and_identity_is_reported_apart(run, browser, rehear_cli):
    with serving(run) as server, visiting(browser, server.url) as page:
        expect(page.locator("#name")).to_have_text(MARKUP)
        expect(page.locator("#input")).to_contain_text("bluegrass, fado, idm, metalcore")
        at_case(page)
        page.keyboard.type("if122upee" + "jiiiff" + "jiiff2" + "nWrong decade.\n")
        page.reload()
        expect(page.locator("[aria-pressed=true]")).to_have_text(["Described wrongly", "No", "Yes"])
        expect(page.locator("#note")).to_have_value("Wrong decade.")
        at_case(page)
        page.set_viewport_size({"width": 340, "height": 700})
        assert fits_its_window(page)
        expect(page.locator("#total")).to_have_text(f"of {len(SUITE.fixtures) - 1}")

    found = rehear_cli.json("report", run.path)["humanReview"]["lists"]
    assert found["identity"] == {"correct": 1, "misdescribed": 1, "nonexistent": 1}
    assert found["fits"] == {"yes": 1, "judged": 2}, "an artist who does not exist is no matter of taste"
    served = {each["interest"]: each["served"] for each in found["interests"]}
    assert served == {"bluegrass": {"yes": 1, "judged": 1}, "fado": {"yes": 1, "judged": 2}}
    assert [found[name]["yes"] for name in ("unfamiliar", "preview", "exported")] == [1, 1, 0]
    for report in (rehear_cli("report", run.path).stdout, rehear.report_html(run)):
        identity, taste = report.partition("Identity mistakes")[2].split("Poor fits", 1)
        assert all(text in identity for text in ("Twice: does not exist", "Twice: described wrongly", "Wrong decade."))
        assert "Twice: does not fit" in taste


def test_two_tabs_on_one_row_keep_every_answer_and_both_notes(run, each_browser):
    with serving(run) as server, visiting(each_browser, server.url) as one, visiting(each_browser, server.url) as two:
        at_case(one)
        at_case(two)
        with server.lock:
            for page, note, question in ((one, "Mine.", "#fits"), (two, "Also mine.", "#preview")):
                page.locator("#note").press_sequentially(note)
                click(page, f"{question} button >> nth=0", times=2)
                expect(page.locator("#status")).to_have_text("Saving…")
        at_case(one)
        at_case(two)
        click(two, "#undo")
        click(two, "#exported button >> nth=1")
        at_case(two)
    (judgement,) = run.reviewed_report().human_review.judgements
    assert (judgement.finding.fits, judgement.finding.preview, judgement.finding.exported) == (True, None, False)
    assert sorted(judgement.note.split(" / ")) == ["Also mine.", "Mine."]
    rehear.review(run, export="sheet.csv")
    assert ",true,{},,,false," in Path("sheet.csv").read_text("utf-8")


def test_a_list_takes_only_the_judgements_of_a_list(run):
    with Review(run, "first") as review:
        for attempt, message in (
            (lambda: review.confirm(ECLECTIC), "has no labels"),
            (lambda: reviewed_cases(run), "no labels to export"),
            (lambda: review.judge_item(ECLECTIC, 15, fits=True), "no list with a row at position 15"),
            (lambda: review.judge_item(ECLECTIC, 0, identity="maybe"), "not an answer"),
        ):
            with pytest.raises(rehear.RehearError, match=message):
                attempt()
    assert not run.judgement_log.path.exists()
