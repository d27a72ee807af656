import base64
import json
import random
from pathlib import Path
from typing import Literal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from support.cases import ROUTES, both_splits, case, mixed_cases, system_one, write_price
from support.pages import BIG, MARKUP, case_data, fits_its_window, headline, marked_up_cases, opening, unpacked_evidence
from support.runs import fixture_run, live_run

import rehear
from rehear.reports.html import listing
from rehear.review import Review


@rehear.recipe(min_confidence=None)
async def echo(given: dict, ctx: rehear.Context) -> dict:
    return {"value": given["value"]}


def echo_case(number, value, expected):
    return {"id": f"e{number}", "input": {"value": value}, "expected": {"value": expected}, "rationale": "A test."}


def test_a_certified_run_names_its_threshold_and_what_is_left_to_do(server):
    run = live_run(mixed_cases(200))
    tone, heading, text = headline(rehear.report_html(run))
    threshold = run.report.suggested_min_confidence
    assert (tone, heading) == ("good", f"Threshold {threshold:g} is certified for 95% accuracy")
    assert "This run used threshold 0.8: replay it" in text
    assert "held-out" in text


def test_a_run_with_no_certificate_says_why(server):
    tone, heading, text = headline(rehear.report_html(live_run(mixed_cases(20, start=30))))
    assert (tone, heading) == ("open", "Not yet: no threshold is certified for 95% accuracy")
    assert "too few cases" in text


def test_fixtures_and_failures_take_the_headline_from_a_certificate(server):
    run = fixture_run(mixed_cases(200))
    assert run.report.suggested_min_confidence is not None
    assert headline(rehear.report_html(run))[:2] == ("open", "Not evidence for shipping: the responses are fixtures")

    @rehear.recipe
    async def flaky(given: dict, ctx: rehear.Context) -> dict:
        answer = await ctx.choose("Which?", given["routes"], state=given["request"])
        if given["request"].endswith("#7"):
            raise ValueError("broken")
        status = "ready" if ctx.confident(answer.confidence) else "review"
        return {"suggestedRoute": answer.choice, "confidence": answer.confidence, "status": status}

    tone, heading, text = headline(rehear.report_html(live_run(mixed_cases(200), flaky)))
    assert (tone, heading) == ("bad", "Not yet: 1 of 200 cases failed")
    assert "1 recipe-error" in text


def test_a_held_out_run_has_no_slider_and_says_which_look_it_is(server):
    cases = both_splits()
    development = live_run(cases, out="development")
    first = rehear.report_html(live_run(cases, split="held-out", policy=development.policy, out="first"))
    assert headline(first)[:2] == ("measured", "On held-out cases, 100.0% of what goes through is right")
    assert "look 1" in headline(first)[2]
    assert 'id="threshold"' not in first
    assert 'id="stops"' not in first

    other = rehear.replay(development, min_confidence=0.7, out="other")
    second = rehear.report_html(live_run(cases, split="held-out", policy=other.policy, out="second"))
    assert headline(second)[:2] == ("bad", "Not fresh evidence: every held-out case was seen before")
    assert "look 2" in headline(second)[2]

    cases += [case(2000, split="held-out"), case(2001, "legal", split="held-out")]
    third = rehear.report_html(live_run(cases, split="held-out", policy=other.policy, out="third"))
    assert headline(third)[:2] == ("open", "On fresh held-out cases, 50.0% of what goes through is right")


def test_a_model_that_changed_between_splits_takes_the_headline(server):
    development = live_run(both_splits(), out="development")
    server.respond = lambda request: system_one(request.body) | {"model": "jev-1.14.0"}
    html = rehear.report_html(live_run(both_splits(), split="held-out", policy=development.policy, out="held-out"))
    assert headline(html)[:2] == ("bad", "Not yet: the policy was chosen on another model")


def test_a_recipe_with_no_threshold_is_offered_none(server):
    html = rehear.report_html(live_run([echo_case(0, 1, 1), echo_case(1, 2, 3)], echo))
    assert headline(html)[1] == "There is no threshold to certify"
    assert 'id="threshold"' not in html


def test_the_slider_shows_what_a_replay_finds(browser):
    run = fixture_run(mixed_cases(200))
    with opening(browser, rehear.report_html(run)) as page:

        def shown():
            return [float(page.inner_text(f"[data-show={name}]")) for name in ("threshold", "ready", "wrong", "review")]

        certified = run.report.suggested_min_confidence
        assert shown()[0] == certified
        expect(page.locator("#certified-mark")).to_be_visible()
        page.focus("#threshold")
        for key in ("ArrowLeft", "Home", "End"):
            before = shown()
            page.keyboard.press(key)
            threshold, *counts = shown()
            report = rehear.replay(run, min_confidence=threshold).report
            assert threshold != before[0]
            assert counts == [report.ready, report.ready - report.ready_correct, report.review]
        page.get_by_role("button", name="Certified").press("Enter")
        assert shown()[0] == certified
        assert page.get_attribute("#cursor", "cx")[:2] == page.get_attribute(".ring", "cx")[:2]


def test_cases_are_searched_and_opened_by_keyboard_with_confident_mistakes_first(browser):
    run = fixture_run([*mixed_cases(60), case(100, "legal", 0.85), case(101, "legal", 0.97)])
    with opening(browser, rehear.report_html(run)) as page:
        assert page.locator(".about").all_inner_texts()[:3] == ["case-101", "case-100", "case-59"]
        page.click("#show-more")
        expect(page.locator(".case")).to_have_count(50)
        page.keyboard.type("/LEGAL #100")
        expect(page.locator("#found")).to_have_text("1 of 62")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator(".evidence")).to_be_visible()
        parts = dict(zip(*(page.locator(f".evidence {tag}").all_inner_texts() for tag in ("h4", "pre")), strict=True))
        (exchange,) = next(each.exchanges for each in run.checkpoints() if each.case.id == "case-100")
        assert (json.loads(parts["Request"]), json.loads(parts["Response"])) == (exchange.request, exchange.response)
        page.fill("#search", "")
        page.select_option("#kind", "wrong-review")
        expect(page.locator("#found")).to_have_text("20 of 62")
        assert page.locator("#matrix tbody td").all_inner_texts() == ["40", "2", "20"]


def test_a_case_in_a_later_bundle_opens_its_own_evidence(browser):
    html = rehear.report_html(fixture_run(mixed_cases(500)))
    assert len(case_data(html)["bundles"]) > 1
    with opening(browser, html) as page:
        page.fill("#search", "case-499")
        page.click(".case summary")
        expect(page.locator(".evidence")).to_contain_text("billing 0.99 #499")


def test_both_pages_follow_the_theme_and_fit_a_narrow_screen(browser):
    run = fixture_run(mixed_cases(60, metadata={"team": "x" * 200}))
    other = rehear.replay(run, min_confidence=0.5)
    for html in (rehear.report_html(run), rehear.comparison_html(rehear.compare(run, other), (run, other))):
        with opening(browser, html, color_scheme="dark", viewport={"width": 340, "height": 700}) as page:
            page.click(".case summary")
            expect(page.locator(".evidence")).to_be_visible()
            assert fits_its_window(page)
            expect(page.locator("body")).to_have_css("background-color", "rgb(18, 20, 23)")
            page.click("#theme")
            expect(page.locator("body")).to_have_css("background-color", "rgb(246, 246, 243)")


def test_markup_stays_text_and_large_integers_are_exact(browser):
    run = fixture_run(marked_up_cases())
    with Review(run, MARKUP) as review:
        review.doubt(f"{MARKUP}0", MARKUP)
    other = rehear.replay(run, min_confidence=1)
    for html in (rehear.report_html(run), rehear.comparison_html(rehear.compare(run, other), (run, other))):
        with opening(browser, html) as page:
            page.click(".case summary")
            expect(page.locator(".evidence")).to_contain_text(f'"order": {BIG}')
            expect(page.locator(".gist").first).to_have_text(f"billing 0.9 {MARKUP}\\x1b[2J\\u202e\\ud800 0 · {BIG}")
            assert page.locator("img").count() == 0


@given(st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3), max_leaves=4))
def test_any_answer_makes_a_page(value):
    run = fixture_run([echo_case(0, value, "other"), echo_case(1, [value], [value])], echo)
    html = rehear.report_html(run)
    assert [line["id"] for line in case_data(html)["lines"]] == ["e0", "e1"]
    assert html.encode().count(b"</script>") == 3


def test_without_case_text_nothing_of_the_cases_remains(browser):
    def client(request):
        if "#3" in json.dumps(request):
            raise ValueError("canary error")
        return system_one(request)

    provenance = {"method": "unspecified", "source": "canary source"}
    cases = [
        case(n, id=f"canary-{n}", expected="canary_b", rationale="canary", metadata={"customer": f"canary {n % 2}"})
        | {"input": {"request": f"canary_a 0.9 #{n}", "routes": {"canary_a": "canary", "canary_b": "canary"}}}
        | {"provenance": provenance, "family": "canary"}
        for n in range(5)
    ]
    run = fixture_run(cases, client=client, repeats=2)
    with Review(run, "canary") as review:
        review.correct("canary-1", {"suggestedRoute": "canary_a"}, "canary")
    other = rehear.replay(run, min_confidence=1)
    assert "canary" in rehear.report_html(run)
    comparison = rehear.comparison_html(rehear.compare(run, other), (run, other), case_text=False)
    for html in (comparison, rehear.report_html(run, case_text=False)):
        assert "canary" not in html
        assert case_data(html) is None
    with opening(browser, html) as page:
        expect(page.locator("#cases")).to_contain_text("leaves out all case text")
        assert page.locator("#mistakes tbody tr").all_inner_texts() == [
            "label 2\tlabel 1\t4 of 5",
            "label 2\t(failed)\t1 of 5",
        ]


class Queue(msgspec.Struct, rename="camel"):
    suggested_route: Literal["billing", "shipping", "legal"]


def test_without_case_text_labels_that_the_code_declares_keep_their_names():
    @rehear.recipe(min_confidence=None)
    async def typed(given: dict, ctx: rehear.Context) -> Queue:
        return Queue((await ctx.choose("Which?", ROUTES, state=given["request"])).choice)

    assert ">shipping<" in rehear.report_html(fixture_run(mixed_cases(20), typed), case_text=False)


def test_a_long_run_lists_its_worst_cases_and_says_what_it_left_out(monkeypatch):
    monkeypatch.setattr("rehear.reports.html.report.MAX_CASES", 30)
    html = rehear.report_html(fixture_run([*mixed_cases(99), case(99, "legal", 0.9)]))
    assert "of 100 cases are listed and searched.</b> To stay small, this page has the first 30," in html
    assert case_data(html)["lines"][0]["id"] == "case-99"


def test_few_but_huge_cases_stay_under_the_byte_bound():
    noise = random.Random(0)

    def text():
        return base64.b64encode(noise.randbytes(40_000)).decode()

    cases = [echo_case(n, text(), text()) | {"rationale": text(), "metadata": {"blob": text()}} for n in range(150)]
    html = rehear.report_html(fixture_run(cases, echo))
    evidence = unpacked_evidence(html)
    assert listing.MAX_BYTES * 0.9 < len(html.encode()) < 10_000_000
    assert f"Only {len(evidence)} of 150 cases" in html
    assert evidence[0]["Input"].endswith("Cut at 20,000 characters. The archive has it all.")


def test_a_comparison_lists_the_worst_changes_first_with_both_answers(browser):
    run = fixture_run(mixed_cases(100))
    other = rehear.replay(run, min_confidence=0.5)
    comparison = rehear.compare(run, other, margin=0.01)
    html = rehear.comparison_html(comparison, (run, other))
    tone, heading, text = headline(html)
    assert (tone, heading.partition("the margin: ")[2]) == (
        "bad",
        "it is worse on ready accuracy, and better on review rate",
    )
    assert "went from 0 to 20" in text
    assert "Not shown" in text
    with opening(browser, html) as page:
        assert page.locator("#kind option").all_inner_texts()[1:] == ["newly wrong and ready (20)", "newly ready (40)"]
        page.click(".case summary")
        expect(page.locator(".evidence h4")).to_contain_text(["Response, in both", "Result, baseline", "Result, candi"])
    assert "There is no changed case." in rehear.comparison_html(rehear.compare(run, run), (run, run))
    with pytest.raises(rehear.RehearError, match="not the runs that were compared"):
        rehear.comparison_html(comparison, (other, run))


def test_the_commands_write_pages_and_replace_only_their_own(rehear_cli):
    run = fixture_run(mixed_cases(20), out="run")
    rehear.replay(run, min_confidence=0.5, out="other")
    page = Path("page.html")
    assert rehear_cli("report", "run", "--html", page).stdout == "Wrote page.html.\n"
    assert page.read_text(encoding="utf-8") == rehear.report_html(run)
    assert rehear_cli.json("compare", "run", "other", "--html", page, "--no-case-text")["cases"] == 20
    assert "case-1" not in page.read_text(encoding="utf-8")

    page.write_text("<!doctype html>mine", encoding="utf-8")
    assert "already exists" in rehear_cli("report", "run", "--html", page, status=2).stderr
    assert "inside the run" in rehear_cli("report", "run", "--html", "run/page.html", status=2).stderr
    refused = rehear_cli("report", "run", "--html", "a.html", "--csv", "a.csv", "--no-case-text", status=2)
    assert "applies only to --html" in refused.stderr
    assert not list(Path().glob("a.*"))


def test_a_threshold_that_needs_an_unrecorded_response_is_shown_as_unknown(browser):
    @rehear.recipe
    async def with_fallback(given: dict, ctx: rehear.Context) -> dict:
        answer = await ctx.choose("Which?", ROUTES, state=given["request"])
        if not ctx.confident(answer.confidence):
            answer = await ctx.choose("Think again. Which?", ROUTES, state=given["request"])
        return {"suggestedRoute": answer.choice, "confidence": answer.confidence, "status": "ready"}

    with opening(browser, rehear.report_html(fixture_run(mixed_cases(50), with_fallback))) as page:
        page.press("#threshold", "End")
        expect(page.locator("[data-show=ready]")).to_have_text("?")
        expect(page.locator("[data-show=note]")).to_contain_text("does not show how 20 of the cases would go")
        expect(page.locator("#cursor")).to_be_hidden()


def test_cost_is_shown_and_a_run_of_nothing_but_failures_has_a_page(server):
    assert "$0.000084" in rehear.report_html(live_run(mixed_cases(20), prices=write_price()))

    def broken(request):
        raise ValueError("broken")

    failed, fine = fixture_run(mixed_cases(3), client=broken), fixture_run(mixed_cases(3))
    assert "3 of 3 cases gave no answer" in headline(rehear.report_html(failed))[2]
    tone, _, text = headline(rehear.comparison_html(rehear.compare(fine, failed), (fine, failed)))
    assert (tone, "no answer in 3 more cases" in text) == ("bad", True)


@pytest.mark.parametrize(
    ("right", "wrong", "tone", "opens", "finding"),
    [
        (100, 0, "good", "On held-out cases, 100.0%", "cases confirm it"),
        (19, 1, "measured", "On held-out cases, 95.0%", "neither confirm nor contradict"),
        (80, 20, "bad", "Not yet: the held-out cases miss", "do not ship"),
    ],
)
def test_a_held_out_page_says_whether_the_certificate_held(server, right, wrong, tone, opens, finding):
    reserved = [case(1000 + n, "billing" if n < right else "legal", split="held-out") for n in range(right + wrong)]
    cases = [*map(case, range(100)), *reserved]
    policy = rehear.replay(live_run(cases), target_accuracy=0.95).policy

    found, heading, text = headline(rehear.report_html(live_run(cases, split="held-out", policy=policy)))

    assert (found, heading[: len(opens)]) == (tone, opens)
    assert "certified for 95% accuracy" in text
    assert finding in text
