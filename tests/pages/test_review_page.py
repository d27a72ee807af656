"""Nothing that a reviewer types or clicks is lost or misplaced. A server whose lock is held is a slow one."""

from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.cases import case
from support.pages import PHONE, at_case, back, click, fits_its_window, serving, visiting
from support.runs import fixture_run

from rehear.review import Review, reviewed_cases, settled_labels

LOG = Path("run.review.jsonl")


@pytest.fixture
def run():
    """The model says shipping to all, the most confident first. Case 1 is long, and only case 3 asks for a refund."""
    cases = [case(n, "shipping", 0.99 - n / 100, "legal" if n > 3 else "billing") for n in range(6)]
    cases[1]["input"]["request"] += " and so on" * 300
    cases[3]["input"]["request"] += " Refunds, please"
    return fixture_run(cases, out="run")


def said(run):
    return {
        each.case_id: ((each.finding.expected or {}).get("suggestedRoute", each.finding.verdict), each.note)
        for each in run.judgement_log.read()[0]
        if each.has_answers or each.note
    }


def test_a_correction_keeps_its_note_and_a_half_typed_label_is_never_stored(run, each_browser):
    with serving(run) as server, visiting(each_browser, server.url) as page:
        at_case(page, "case-0")
        click(page, "#edit", times=2)
        click(page, ".options button:has-text('Disputes')")
        click(page, "#note")
        page.keyboard.type("It threatens to sue.")
        click(page, "#save", times=2)

        at_case(page, "case-1")
        page.keyboard.type("eshi")
        page.reload()
        at_case(page, "case-1")
        click(page, "#save")

        at_case(page, "case-2")
        page.keyboard.type("eshiping\n")
        expect(page.locator("#problem")).to_contain_text("“shiping” is not one of the labels")
        click(page, ".options button:has-text('Add “shiping”')")
        page.keyboard.press("Enter")
        expect(page.locator("#problem")).to_contain_text("did you mean 'shipping'")
        click(page, "#cancel")
        expect(page.locator("#confirm")).to_be_visible()
    assert said(run) == {"case-0": ("legal", "It threatens to sue."), "case-1": ("shipping", "")}


def test_no_unseen_case_is_judged_and_a_note_or_an_undo_is_about_the_case_just_judged(run, each_browser):
    with serving(run) as server, visiting(each_browser, server.url) as page:
        at_case(page, "case-0")
        click(page, "#confirm", times=2)
        at_case(page, "case-1")
        with server.lock:
            page.keyboard.type("ccc")
        at_case(page, "case-2")
        page.keyboard.type("u")
        at_case(page, "case-2")
        page.keyboard.type("nToo vague.\nj")
        at_case(page, "case-3")
        page.keyboard.type("m")
        at_case(page, "case-4")
        page.keyboard.type("x")
        at_case(page, "case-3")
        assert "case-3" not in said(run)
        with server.lock:
            page.keyboard.type("cnSlowly.\n")
        at_case(page, "case-3")
    assert said(run) == {
        "case-0": ("confirmed", ""),
        "case-1": ("confirmed", ""),
        "case-2": ("unsure", "Too vague."),
        "case-3": ("confirmed", "Slowly."),
    }


def test_a_note_that_is_begun_before_the_next_case_can_be_read_is_about_the_last(run, browser):
    with serving(run) as server, visiting(browser, server.url) as page:
        at_case(page, "case-0")
        page.clock.install(time=0)
        page.clock.pause_at(10_000)
        page.keyboard.type("c")
        expect(page.locator("#about")).to_have_text("case-1")
        page.keyboard.type("cnQuickly.\n")
        expect(page.locator("#status")).to_have_text("Saved case-0: your note.")
    assert said(run) == {"case-0": ("confirmed", "Quickly.")}


def test_unsent_work_outlives_a_full_disk_a_reload_and_a_restart(run, each_browser):
    context = each_browser.new_context()
    page = context.new_page()
    with serving(run) as server:
        page.goto(server.url)
        at_case(page, "case-0")
        LOG.mkdir()
        page.keyboard.type("nKept.\nc")
        expect(page.locator("#problem")).to_contain_text("Not saved yet, but kept in this browser. Cannot write")
        page.reload()
        expect(page.locator("#problem")).to_contain_text("Not saved yet")
        page.close()
    with server.lock, serving(run) as server:  # The lock holds off whatever the first server was still sent.
        LOG.rmdir()
        page = context.new_page()
        page.goto(server.url)
        at_case(page, "case-1")
        assert said(run) == {"case-0": ("confirmed", "Kept.")}
    context.close()


def test_search_and_filters_agree_with_the_case_after_back_and_reload(run, each_browser):
    with serving(run) as server, visiting(each_browser, server.url) as page:
        at_case(page, "case-0")
        page.keyboard.type("/refund\n")
        at_case(page, "case-3")
        page.reload()
        at_case(page, "case-3")
        expect(page.locator("#total")).to_have_text("of 1 found")
        page.select_option("#label", "legal")
        expect(page.locator("#nothing")).to_be_visible()
        page.keyboard.type("c")
        back(page)
        at_case(page, "case-3")
        assert [page.input_value(control) for control in ("#words", "#label")] == ["refund", ""]
        click(page, "#clear")
        expect(page.locator("#place")).to_have_value("4")
        click(page, "#doubt")
        click(page, "#waiting")
        at_case(page, "case-4")
    assert said(run) == {"case-3": ("unsure", "")}


def test_on_a_phone_a_disagreement_is_settled_and_exported_with_buttons_that_stay_put(run, browser):
    with Review(run, "second") as second, Review(run, "third") as third:
        second.confirm("case-1")
        third.correct("case-1", {"suggestedRoute": "legal"}, note="It names a lawyer.")
    with serving(run) as server, visiting(browser, server.url, viewport=PHONE, has_touch=True, is_mobile=True) as page:
        at_case(page, "case-0")
        expect(page.locator("#comparison")).to_have_text("Labelbilling PaymentsModelshipping Deliveries")
        expect(page.locator("#outcome")).to_contain_text("confidence of 99 in 100, the case would go through")
        place = page.locator("#confirm").bounding_box()
        page.tap("#disputed")
        at_case(page, "case-1")
        expect(page.locator("#disputants")).to_contain_text("thirdcorrected to legal. It names a lawyer.")
        assert page.locator("#confirm").bounding_box() == place
        assert min(each.bounding_box()["height"] for each in page.locator("#review button:visible").all()) >= 44
        assert fits_its_window(page)
        page.tap("#confirm")
        expect(page.locator("#disputed")).to_be_hidden()
        with page.expect_download() as download:
            page.tap("[data-file='reviewed.jsonl']")
        assert "Confirmed by second, first. third chose legal." in download.value.path().read_text("utf-8")
        page.tap("#clear")
        page.tap("#confirm")
        at_case(page, "case-2")
        assert page.evaluate("scrollY") == 0
    assert settled_labels(run)["case-1"] == ({"suggestedRoute": "billing"}, False, False)
    assert not any(each.contested for each in reviewed_cases(run))
