"""From a figure or a search to the cases, in each browser and with clicks as long as a person's."""

import re
from urllib.parse import parse_qs

import pytest
from playwright.sync_api import expect
from support.answers import answering
from support.cases import ROUTES, case, mixed_cases, system_one
from support.files import write
from support.pages import PHONE, case_data, click, fits_its_window, headline, opening
from support.runs import fixture_run

import rehear
from rehear import catalog
from rehear.reports.wording import policy_phrase

LONG = "balance_not_updated_after_cheque_or_cash_deposit"
COUNTED_LINKS = """async (selector) => {
  const found = [];
  for (const link of document.querySelectorAll(selector)) {
    if (!/^[0-9,]+$/.test(link.textContent)) continue;
    link.click();
    await new Promise((done) => setTimeout(done));
    found.push([link.hash, link.textContent, document.getElementById("found").textContent.split(" ")[0]]);
  }
  return found;
}"""
BROKEN_WORDS = """(selector) => [...document.querySelectorAll(selector)].flatMap((place) => {
  const walker = document.createTreeWalker(place, NodeFilter.SHOW_TEXT), broken = [];
  while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/[a-z]+|[0-9.%]{2,}/gi)) {
    const range = new Range();
    range.setStart(walker.currentNode, word.index);
    range.setEnd(walker.currentNode, word.index + word[0].length);
    if (range.getClientRects().length > 1) broken.push(word[0]);
  }
  return broken;
})"""
CLIPPED = """() => [...document.querySelectorAll(".scroll, nav")]
  .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.ariaLabel)"""


def sometimes_down(request):
    if request["state"]["request"].endswith("7"):
        raise ValueError("down")
    return system_one(request)


def varied_run():
    cases = [*mixed_cases(60), case(100, "legal", 0.85), case(101, "billing", 0.97, "legal")]
    cases = [each | {"metadata": {"tags": ["a", "b&c=d"][: n % 3], "vip": n % 4 == 0}} for n, each in enumerate(cases)]
    return fixture_run(cases, client=sometimes_down)


def listed(page):
    return [text.split(" · ")[0] for text in page.locator(".about").all_inner_texts()]


def counts_lead_to_their_cases(page, least, selector="a[href^='#cases?']"):
    links = page.evaluate(COUNTED_LINKS, selector)
    assert len(links) >= least
    assert [link for link in links if link[1] != link[2]] == []


def test_every_count_leads_to_just_that_many_cases(browser):
    run = varied_run()
    other = fixture_run([each.case for each in run.checkpoints()], client=answering(route="legal 0.9"))
    with opening(browser, rehear.report_html(run)) as page:
        counts_lead_to_their_cases(page, 30)
    with opening(browser, rehear.comparison_html(rehear.compare(run, other), (run, other))) as page:
        counts_lead_to_their_cases(page, 5)


def test_a_tag_leads_to_its_cases_however_they_spell_it(browser):
    labels = [["Refund", "late"], ["refund"], ["LATE"], []]
    cases = [{"id": f"t{n}", "input": {"n": n}, "expected": {"tags": tags}} for n, tags in enumerate(labels)]

    @rehear.recipe(min_confidence=None)
    async def tagger(given: dict, ctx: rehear.Context) -> dict:
        return {"tags": ["refund"]}

    with opening(browser, rehear.report_html(fixture_run(cases, tagger, match={"tags": "set+text"}))) as page:
        counts_lead_to_their_cases(page, 3, "#labels a")


def test_a_pair_and_the_sliders_mistakes_are_a_click_away_and_back_returns(each_browser):
    run = varied_run()
    with opening(each_browser, rehear.report_html(run)) as page:
        found = page.locator("#found")
        click(page, "#mistakes tr:has-text('legal'):has-text('1 of 1') th a", times=2)
        expect(page.locator("#chips")).to_have_text("suggestedRoute: labelled legal, answered billing")
        expect(found).to_be_in_viewport()
        assert (listed(page), page.locator(".case[open]").count()) == (["case-101"], 0)

        page.press("#threshold", "Home")
        click(page, "#explorer .wrong a")
        wrong = {row.id for row in rehear.replay(run, min_confidence=0).rows() if row.ready and not row.correct}
        expect(found).to_have_text(f"{len(wrong)} of 62")
        assert set(listed(page)) == wrong

        page.evaluate("history.back()")
        expect(found).to_have_text("1 of 62")
        page.evaluate("history.back()")
        expect(found).to_have_text("62 of 62")
        expect(page.locator("[data-show=threshold]")).not_to_have_text("0")

        page.fill("#search", "legal")
        page.select_option("#kind", "wrong-ready")
        click(page, "nav a[href='#labels']")
        expect(found).to_have_text("2 of 62")
        page.evaluate("addEventListener('unload', () => {})")  # So that the page is loaded again, not thawed.
        page.goto(page.url.partition("#")[0] + "?elsewhere")
        page.go_back()
        for _ in ("back", "reloaded"):
            expect(found).to_have_text("2 of 62")
            assert (page.input_value("#search"), page.input_value("#kind")) == ("legal", "wrong-ready")
            page.reload()


def test_search_finds_what_is_there_and_says_what_it_left_out(each_browser):
    texts = [
        "my PIN is blocked",
        "topping up",
        "a top-up failed",
        "Café, don\u2019t",
        "退款没有到账",
        "x " * 30_000 + "needle",
    ]
    texts += ["y " * 110_000 + "beyond", "the bank (really)", "top of the list, up there"]
    metadata = {f"key{number}": f"value{number}" for number in range(9)}
    cases = [
        case(n, id=f"bank-{n}", metadata=metadata | {"tenth": "oslo" if n == 3 else "rome"})
        | {
            "input": {
                "request": "billing 0.9",
                "text": text,
                "routes": ROUTES,
                "via": {"app": "sms" if n == 20 else "mail"},
            }
        }
        for n, text in enumerate(texts + [f"filler {n}" for n in range(31)])
    ]
    wanted = {"pin": [0], '"top up"': [2], "top up": [2, 8], "cafe don't": [3], "到账": [4], "needle": [5], "oslo": [3]}
    wanted |= {"bank": [7], "bank-1": [1], "(really)": [7], "sms": [20], "beyond": [], "Payments": []}
    with opening(each_browser, rehear.report_html(fixture_run(cases))) as page:
        for query, numbers in wanted.items():
            page.fill("#search", query)
            expect(page.locator(".about")).to_have_text([re.compile(f"^bank-{n} ") for n in numbers])
        expect(page.locator("#unsearched")).to_have_text(
            "Not searched: routes, which every case shares, and the end of 1 very long case."
        )
        page.fill("#search", "mail")
        expect(page.locator("#found")).to_have_text("38 of 40")  # The longest is cut before it.
        page.fill("#search", "pin")
        click(page, "button:has-text('Add 1 with it inside a longer word')", times=2)
        expect(page.locator("#found")).to_have_text("2 of 40")


def test_a_comparison_shows_what_got_worse_at_the_path_that_differs(each_browser):
    given = catalog.entry("action-effects").example
    fine = fixture_run([{"id": "a", "input": given, "expected": {"detected": []}}], "action-effects")
    effects = next(fine.rows()).result["labels"]
    expected = {f"labels.{name}.verdict": "present" for name in effects}
    cases, last = [{"id": "a", "input": given, "expected": expected}], list(effects)[-1]
    before = fixture_run(cases, "action-effects")
    after = fixture_run(cases, "action-effects", client=answering(**{last: "no 0.9"}))
    with opening(each_browser, rehear.comparison_html(rehear.compare(before, after), (before, after))) as page:
        click(page, ".overall a")
        expect(page.locator("#chips")).to_have_text("got worse")
        said = [f"labels.{last}.verdict: {verdict}" for verdict in ("present", "present", "absent")]
        expect(page.locator(".said > :first-child")).to_have_text(said)
    with opening(each_browser, rehear.report_html(after)) as page:
        expect(page.locator("#mistakes tbody tr > *")).to_have_text(
            [f"labels.{last}.verdict", "present", "absent", "1 of 1"]
        )


def test_on_a_phone_and_on_paper_nothing_is_cut_or_broken(each_browser):
    routes = {LONG: "Deposits", "billing": "Payments"}
    cases = [
        case(n, expected=LONG, metadata={"team": LONG})
        | {"input": {"request": f"{'billing' if n % 3 else LONG} 0.{50 + n} #{n}", "routes": routes}}
        for n in range(40)
    ]
    run = fixture_run(cases)
    other = rehear.replay(run, min_confidence=0.5)
    for html in (rehear.report_html(run), rehear.comparison_html(rehear.compare(run, other), (run, other))):
        with opening(each_browser, html, viewport=PHONE) as page:
            if page.locator("#counts").count():
                expect(page.locator("#counts").get_by_text("go to a person")).to_be_in_viewport()
            expect(page.locator("h1")).to_be_in_viewport()
            assert fits_its_window(page)
            assert page.evaluate(CLIPPED) == []
            assert page.evaluate(BROKEN_WORDS, "table:not(#matrix), .answers") == []
            if each_browser.browser_type.name == "chromium":  # Firefox's driver cannot pretend to print.
                page.set_viewport_size({"width": 700, "height": 1000})
                page.emulate_media(media="print", color_scheme="dark")
                assert page.evaluate(CLIPPED) == []
                expect(page.locator(".scroll").first).to_have_css("max-height", "none")
                expect(page.locator("body")).to_have_css("color", "rgb(27, 30, 35)")


@pytest.mark.parametrize("own", [None, 0.55])
def test_the_first_screen_has_the_runs_own_counts(own):
    cases = mixed_cases(200)
    for each in cases[::2] if own else ():
        each["input"]["minConfidence"] = own
    run = fixture_run(cases, min_confidence=None if own else 0.825)
    html, report = rehear.report_html(run), run.report
    first_screen = html.partition('id="counts"')[2].partition("</section>")[0]
    figures = re.findall(r'class="figure">(?:<a .*?>)?([\d.%]+)', first_screen)
    assert figures[:3] == [str(count) for count in (report.ready, report.ready - report.ready_correct, report.review)]
    assert report.ready not in [row.ready_cases for row in report.thresholds if row.min_confidence in (0.8, 0.82)]
    assert "This run: 0.8<" not in html
    assert ("threshold 0.8, or a case&#39;s own<" if own else "threshold 0.825<") in first_screen


def test_thresholds_close_to_one_are_shown_whole_and_lead_to_their_cases(browser):
    cases = [case(n, "shipping" if n > 150 else "billing", f"{1 - (n + 1) * 1e-8:.8f}") for n in range(200)]
    run = fixture_run(cases, mode="live")
    certified = f"{run.report.suggested_min_confidence:.12f}".rstrip("0")
    assert certified.startswith("0.99999")
    with opening(browser, rehear.report_html(run)) as page:
        expect(page.locator("h1")).to_have_text(f"Threshold {certified} is certified for 95% accuracy")
        expect(page.locator("[data-show=threshold]")).to_have_text(certified)
        counts_lead_to_their_cases(page, 3, "#explorer a")


def test_a_policy_of_gates_and_labels_is_named_with_the_labels_under_their_target(browser):
    @rehear.recipe
    async def gated(given: dict, ctx: rehear.Context) -> dict:
        answer = await ctx.choose("Which?", ROUTES, state=given["request"])
        is_ready = ctx.confident(answer.confidence, gate="front")
        return {"suggestedRoute": answer.choice, "status": "ready" if is_ready else "review"}

    cases = [*(case(n, confidence=0.95) for n in range(300)), *(case(n, "legal", 0.85) for n in range(300, 320))]
    run = fixture_run(cases, gated, mode="live")
    with opening(browser, rehear.report_html(run)) as page:
        expect(page.locator("#under-target")).to_contain_text("legal (0.0% of 20)")
        click(page, "#labels tr:has(.badge) td:last-child a")
        expect(page.locator("#found")).to_have_text("20 of 320")
    frozen = rehear.replay(run, target_accuracy={"*": 0.95, "legal": 0.99})
    tone, heading, text = headline(html := rehear.report_html(frozen))
    assert (tone, heading, "This run used" in text) == ("good", "A policy is certified for 95% accuracy", False)
    assert re.search(r"with (.*)</span>", html.partition('id="counts"')[2])[1] == policy_phrase(frozen.policy)
    assert "legal always reviewed" in text
    shared = rehear.report_html(frozen, case_text=False)
    pair = rehear.comparison_html(rehear.compare(run, frozen), (run, frozen), case_text=False)
    assert [re.findall(r"\b(?:legal|front)\b", each) for each in (shared, pair)] == [[], []]


def test_a_page_that_cannot_list_every_case_has_some_for_every_figure(monkeypatch):
    monkeypatch.setattr("rehear.reports.html.listing.MAX_BYTES", 30_000)
    cases = [*(case(n, "shipping") for n in range(150)), *mixed_cases(150, 1000), case(999, "legal", 0.99, "legal")]
    html = rehear.report_html(fixture_run(cases))
    data = case_data(html)
    assert f"Only {len(data['lines'])} of 301 cases are listed and searched" in html
    assert len(data["lines"]) < 150
    linked = {parse_qs(query).get("of", [""])[0] for query in re.findall(r'href="#cases\?([^"&]*)', html)} - {""}
    assert "suggestedRoute: labelled legal" in linked
    assert linked == {data["names"][number] for line in data["lines"] for number in line["groups"]}


def test_an_unlabelled_run_shows_its_answers_and_calls_none_right_or_wrong(browser, rehear_cli):
    sheet = write("pool.csv", "\n".join(["text", *(each["input"]["request"] for each in mixed_cases(50))]))
    pool = rehear.CaseFile(sheet, input={"request": "text"}, constants={"routes": ROUTES}, unlabelled=True)
    run = fixture_run(pool, out="run", mode="live")
    rehear_cli("report", "run", "--html", "shared.html", "--no-case-text")
    html = rehear.report_html(run)
    assert headline(html)[:2] == ("open", "No labels, so nothing here is known to be right")
    with opening(browser, html) as page:
        assert [row.split() for row in page.locator("#answers tbody tr").all_inner_texts()] == [
            ["billing", "40", "20"],
            ["shipping", "10", "0"],
        ]
        assert not re.search("wrong|accuracy", page.inner_text("main"), re.IGNORECASE)
        counts_lead_to_their_cases(page, 5)


def test_a_real_chat_models_run_has_a_page(each_browser, llama_server):
    model = rehear.Model("openai:smol", base_url=f"{llama_server}/v1", options={"max_tokens": 60})
    texts = {"I was charged twice.": "billing", "Where is my parcel?": "shipping"}
    cases = [
        case(n, expected=label) | {"input": {"request": text, "routes": ROUTES}}
        for n, (text, label) in enumerate(texts.items())
    ]
    run = rehear.evaluate("route", cases, model=model)
    with opening(each_browser, rehear.report_html(run), viewport=PHONE) as page:
        expect(page.locator(".subject")).to_contain_text("smol")
        counts_lead_to_their_cases(page, 3)
        click(page, "#counts a >> nth=0")
        page.select_option("#kind", "")
        page.fill("#search", "parcel")
        expect(page.locator("#found")).to_have_text("1 of 2")
        click(page, ".case summary")
        expect(page.locator(".evidence")).to_contain_text('"top_logprobs"')
        assert fits_its_window(page)
