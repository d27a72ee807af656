import csv
import http.client
import json
import shutil
import signal
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from support.cases import both_splits, case, mixed_cases
from support.docs import blocks
from support.pages import BIG, MARKUP, at_case, fits_its_window, headline, marked_up_cases, serving, visiting
from support.runs import every_byte, fixture_run

import rehear
from rehear.review import Review, ReviewServer, reviewed_cases

LOG = Path("run.review.jsonl")


@pytest.fixture
def run():
    """Cases 0 to 3 are mistakes, the most confident first."""
    return fixture_run([*(case(n, "shipping", 0.99 - n / 100) for n in range(4)), case(4)], out="run")


def ask(url, path="", form=None, **headers):
    """The status and the body. A form is sent as the page itself would send it."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    headers = {"Origin": form and f"http://{parts.netloc}"} | headers
    body = form if isinstance(form, bytes) else form and json.dumps(form)
    sent = {name.replace("_", "-"): value for name, value in headers.items() if value}
    connection.request("POST" if form else "GET", parts.path + path, body, sent)
    response = connection.getresponse()
    assert "Access-Control-Allow-Origin" not in response.headers
    assert response.headers["Content-Security-Policy"] == "frame-ancestors 'none'"
    with response:
        return response.status, response.read().decode()


def findings(run):
    return {each.case_id: each.finding for each in run.reviewed_report().human_review.judgements}


def verdict(case_id, word="confirmed", **more):
    change = {"id": f"{case_id} {word}", "case": case_id, "field": "verdict", "value": {"verdict": word} | more}
    return {"changes": [change]}


def test_a_review_by_keyboard_is_reported_exported_and_replayed(run, browser, rehear_cli):
    sealed = every_byte("run")
    with serving(run) as server, visiting(browser, server.url) as page:
        for number, keys in enumerate(("c", "m", "nA dispute.\neLEG\n", "u")):
            at_case(page, f"case-{number}")
            page.keyboard.type(keys)
        expect(page.locator("#started")).to_have_text("4 of 5 reviewed")
        page.keyboard.type("k")
        expect(page.locator("#comparison")).to_contain_text("Your labellegal Disputesbilling")
    assert every_byte("run") == sealed

    review = rehear_cli.json("report", "run")["humanReview"]
    assert review["labels"] == {"confirmed": 1, "corrected": 2, "unsure": 1, "disputed": 0}
    assert {(each["reviewer"], each["runId"]) for each in review["judgements"]} == {("first", run.run_id)}
    assert all(each["at"] >= run.info.created_at for each in review["judgements"])
    assert '"billing" should be "legal"' in rehear_cli("report", "run").stdout
    assert "4 of 5 cases reviewed by first" in rehear.report_html(run)
    assert "Review has corrected 2 labels" in headline(rehear.report_html(run))[2]
    assert "A dispute." in rehear.report_html(run)

    assert "2 of them corrected" in rehear_cli("review", "run", "--export", "fixed.jsonl").stdout
    assert rehear_cli.json("replay", "run", "--cases", "fixed.jsonl")["report"]["correct"] == run.report.correct + 1
    cases = {each.id: each for each in rehear.read_cases("fixed.jsonl")}
    assert (cases["case-2"].expected, cases["case-2"].rationale) == ({"suggestedRoute": "legal"}, "A dispute.")
    assert [cases[f"case-{n}"].provenance.method for n in (0, 3, 4)] == ["human-reviewed", "unspecified", "unspecified"]
    assert cases["case-3"].contested
    assert "already exists" in rehear_cli("review", "run", "--export", "fixed.jsonl", status=2).stderr


def test_markup_stays_text_on_a_narrow_screen(browser):
    with (
        serving(fixture_run(marked_up_cases(), out="run"), MARKUP) as server,
        visiting(browser, server.url, viewport={"width": 340, "height": 700}) as page,
    ):
        expect(page.locator("#comparison .value").first).to_have_text(MARKUP)
        expect(page.locator("#input")).to_contain_text(str(BIG))
        page.keyboard.type("de")
        expect(page.locator(".options")).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0
        assert fits_its_window(page)


def test_judgements_outlive_a_kill_and_a_torn_line(run, rehear_cli):
    def start():
        process = rehear_cli.start("review", "run", "--reviewer", "first")
        return process, process.stdout.readline().split()[1]

    process, url = start()
    assert ask(url, "visit", verdict("case-0", "accepted"))[0] == 200
    process.kill()
    process.communicate()
    with LOG.open("ab") as file:
        file.write(LOG.read_bytes()[:50])

    process, new_url = start()
    assert ask(new_url, "visit", verdict("case-1"))[0] == 200
    process.send_signal(signal.SIGINT)
    out, err = process.communicate()
    assert (process.returncode, err) == (0, "")
    assert "2 of 5 cases reviewed" in out
    assert "--export" in out
    assert urlsplit(url).path != urlsplit(new_url).path
    assert run.reviewed_report().human_review.ignored_lines == 1
    assert LOG.stat().st_mode & 0o777 == 0o600


def test_a_change_that_is_sent_again_after_a_restart_undoes_no_later_one(run):
    for words in (("confirmed", "unsure", "confirmed"), ("confirmed",)):
        with serving(run) as server:
            assert {ask(server.url, "visit", verdict("case-0", word))[0] for word in words} == {200}
        assert findings(run)["case-0"].verdict == "unsure"


def test_only_the_page_itself_is_admitted(run):
    confirm = verdict("case-0")
    with serving(run) as server:
        assert server.server_address[0] == "127.0.0.1"
        url, root = server.url, server.url.replace(f"{server.token}/", "")
        other = f"other.invalid:{server.server_address[1]}"
        refused = [
            ask(root),
            ask(root, "reviewed.csv"),
            ask(root, "wrong/visit", confirm),
            ask(url, "reviewed.csv", Host=other),
            ask(url, "reviewed.csv", Origin=f"http://{other}"),
            ask(url, "visit", confirm, Host=other, Origin=f"http://{other}"),
            *(ask(url, "visit", confirm, Origin=origin) for origin in (None, "null", "http://127.0.0.1:1")),
        ]
        assert {status for status, _ in refused} == {403}
        assert not LOG.exists()
        assert ask(url, "visit", confirm)[0] == 200


def test_a_page_of_another_origin_can_neither_read_nor_write_even_with_the_address(run, browser):
    with serving(run) as server, serving(run) as elsewhere:
        page = browser.new_page()
        page.goto(elsewhere.url + "plain-text")
        attempt = "([url, options]) => fetch(url, options).then((response) => response.text(), () => 'blocked')"
        assert "case-0" in page.evaluate(attempt, [elsewhere.url + "reviewed.csv", {}])
        assert page.evaluate(attempt, [server.url + "reviewed.csv", {}]) == "blocked"
        post = {"method": "POST", "mode": "no-cors", "body": json.dumps(verdict("case-0"))}
        page.evaluate(attempt, [server.url + "visit", post])
    assert not LOG.exists()


def test_bad_requests_get_a_message_and_record_nothing(run):
    with serving(run) as server:
        assert {
            ask(server.url, "visit", form)[0] for form in (b"{", b'{"filter": {"words": "\xff"}}', {"item": 0})
        } == {400}
        long_note = {"changes": [{"id": "1", "case": "case-0", "field": "note", "value": "x" * 2001}]}
        for form, cause in (
            (verdict("case-0", "corrected"), "gives no label"),
            (verdict("case-0", "corrected", texts=[[]]), "Choose a label for Route"),
            (verdict("case-4", "accepted"), "no other label"),
            (verdict("case-0", "maybe"), "maybe"),
            (verdict("case-5"), "has no case 'case-5'"),
            (long_note, "at most 2,000 characters. It read: xxx"),
        ):
            (refusal,) = json.loads(ask(server.url, "visit", form)[1])["refused"].values()
            assert cause in refusal
        assert ask(server.url, "visit", b" ", Content_Length=str(2**21))[0] == 413
        with Review(run, "second") as review, pytest.raises(rehear.RehearError, match="Choose another `port`"):
            ReviewServer(review, server.server_address[1])
    assert not LOG.exists()


def test_judgements_belong_to_one_run_and_one_format(run):
    with Review(run, "first") as review:
        review.correct("case-0", {"suggestedRoute": "legal"})
    shutil.rmtree("run")
    again = fixture_run(mixed_cases(2), out="run")
    assert findings(again) == {}
    assert "Ignored in the review log: 1 line" in rehear.report_html(again)
    LOG.write_bytes(LOG.read_bytes().replace(b"rehear-review/1", b"rehear-review/3"))
    with pytest.raises(rehear.RehearError, match="Upgrade rehear"):
        again.reviewed_report()


def test_reviewers_who_differ_make_a_case_contested_and_doubt_undoes_nothing(run):
    with Review(run, "first") as first, Review(run, "second") as second:
        first.confirm("case-0")
        second.correct("case-0", {"suggestedRoute": "legal"})
        first.correct("case-1", {"suggestedRoute": "shipping"})
        first.correct("case-1", {"suggestedRoute": None})
        second.doubt("case-1")
    cases = {each.id: (each.expected["suggestedRoute"], each.contested) for each in reviewed_cases(run)}
    assert (cases["case-0"], cases["case-1"]) == (("legal", True), (None, False))
    assert run.reviewed_report().human_review.labels.disputed == 1


def test_a_note_does_not_renew_its_verdict_and_the_export_names_every_reviewer(run):
    with Review(run, "first") as first, Review(run, "second") as second:
        first.confirm("case-0")
        second.correct("case-0", {"suggestedRoute": "legal"})
        first.confirm("case-0", note="On second thoughts, a note.")
    exported = next(each for each in reviewed_cases(run) if each.id == "case-0")
    assert exported.expected == {"suggestedRoute": "legal"}
    assert exported.provenance.source == "Corrected by second. first chose billing."


def test_an_export_is_what_its_name_says(run, rehear_cli):
    with Review(run, "first") as review:
        review.correct("case-0", {"suggestedRoute": "legal"}, note="=1+1")
    assert "replay" not in rehear_cli("review", "run", "--export", "out.CSV").stdout
    rows = list(csv.reader(Path("out.CSV").read_text("utf-8-sig").splitlines()))
    assert rows[0][:5] == ["id", "request", "first label", "model's answer", "label"]
    assert ["billing", "shipping", "legal", "corrected", "", "first: corrected to legal", "first: =1+1"] in [
        row[2:] for row in rows
    ]
    with pytest.raises(rehear.RehearError, match=r"Cannot export to \.xlsx"):
        rehear.review(run, export="out.xlsx")


def test_a_held_out_review_says_that_replay_cannot_correct_it(rehear_cli):
    cases = both_splits()
    run = fixture_run(cases, split="held-out", policy=fixture_run(cases, out="development").policy, out="run")
    with serving(run) as server:
        assert "replay cannot correct their labels" in ask(server.url)[1]
        ask(server.url, "visit", verdict("case-1025", "corrected", texts=[["legal"]]))
    assert "replay cannot correct their labels" in rehear.report_html(run)
    assert "replay cannot correct" in rehear_cli("review", "run", "--export", "fixed.jsonl").stdout


def test_a_random_order_is_repeatable_and_repeats_are_one_case():
    run = fixture_run(mixed_cases(30), repeats=2, out="run")
    with Review(run, "a", order="random") as one, Review(run, "b", order="random") as two, Review(run, "c") as usual:
        assert one.book.ids == two.book.ids != usual.book.ids
        assert [entry.checkpoint.case.id for entry in one.book] == one.book.ids
    assert len(list(reviewed_cases(run))) == 30


def test_the_python_of_the_docs_runs():
    run = fixture_run(mixed_cases(3), out="RUN")
    for name in ("BASELINE", "CANDIDATE"):
        rehear.replay(run, out=name)
    names = {"rehear": rehear}
    for page in ("review.md", "reports.md"):
        exec(blocks(page, "python")[0], names)
    assert (names["found"].labels.confirmed, names["found"].labels.corrected) == (1, 1)
    assert [amendment.kind for amendment in names["corrected"].info.amendments] == ["labels"]
    assert "leaves out all case text" in names["page"]
