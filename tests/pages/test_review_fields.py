"""Sets and extracted fields on the review page, what each label means, and finding cases."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from support.cases import case
from support.pages import BIG, at_case, click, serving, visited, visiting
from support.runs import fixture_run
from support.server import completion

import rehear
from rehear.review import Review, reviewed_cases, settled_labels
from rehear.review.page import ReviewPage


@rehear.recipe(min_confidence=None)
async def echo(given: dict, ctx: rehear.Context) -> dict:
    return given["says"]


def echoed(*pairs, **options):
    cases = [
        {"id": f"e{n}", "input": {"n": n, "says": says}, "expected": expected, "rationale": "A test."}
        for n, (says, expected) in enumerate(pairs)
    ]
    return fixture_run(cases, echo, **options)


@pytest.fixture
def invoices():
    first = {"invoice": {"order": 1, "code": "007", "due": "May"}, "tags": "paper; urgent"}
    second = {"invoice": {"order": 2, "code": "008", "due": "June"}, "tags": ["ink", "paper"]}
    said = {"invoice": {"order": BIG, "code": "007", "due": "May", "iban": "NO93"}, "tags": ["paper", "ink"]}
    return echoed((said, first), (second, second), match={"tags": "set"}, out="run")


def test_fields_and_sets_are_corrected_one_by_one(invoices, browser):
    with serving(invoices) as server, visiting(browser, server.url) as page:
        at_case(page, "e0")
        assert page.locator(".versus:has-text('differs') h3").all_inner_texts() == [
            f"{title} differs" for title in ("Invoice, order", "Tags", "Invoice, iban")
        ]
        expect(page.locator("li:has-text('only here') .value")).to_have_text(["urgent", "ink"])
        page.keyboard.type("e1,5\n")
        expect(page.locator("#problem")).to_contain_text("Invoice, order must be a number")
        for title, text in (("order", str(BIG + 2)), ("code", "12"), ("due", "")):
            page.get_by_label(f"Invoice, {title}").fill(text)
        click(page, ".options button:has-text('urgent')")
        page.get_by_label("Tags").press_sequentially("in\ntoner")
        click(page, ".options button:has-text('Add “toner”')")
        click(page, "#save")
        at_case(page, "e1")
    corrected = {"invoice": {"order": BIG + 2, "code": "12", "due": None}, "tags": ["paper", "ink", "toner"]}
    assert settled_labels(invoices)["e0"].expected == corrected


def test_the_models_answer_joins_the_accepted_ones_and_leaves_right_paths_alone():
    run = echoed(
        ({"team": "c", "name": "ANN"}, {"team": ["a", "b"], "name": "Ann"}),
        match={"team": "any", "name": "text"},
        out="run",
    )
    with Review(run, "first") as review:
        visited(ReviewPage(review), ("e0", "verdict", {"verdict": "accepted"}))
    assert settled_labels(run)["e0"] == ({"team": ["a", "b", "c"], "name": "Ann"}, True, False)


SCALARS = st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(["null", "12", '"a"', " a", "a\nb"])
VALUES = st.recursive(
    SCALARS,
    lambda part: st.lists(part, max_size=2) | st.dictionaries(st.text(max_size=2), part, max_size=2),
    max_leaves=4,
)


@given(st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=3))
def test_a_form_that_is_left_alone_confirms_the_label(pairs):
    run = echoed(*(({"value": says}, {"value": expected}) for says, expected in pairs))
    with Review(run, "first") as review:
        page = ReviewPage(review)
        for case_id in review.book.ids:
            texts = visited(page, case=case_id)["view"]["texts"]
            answer = visited(page, (case_id, "verdict", {"verdict": "corrected", "texts": texts}))
            assert list(answer["saved"].values()) == [f"Saved {case_id}: confirmed."]
    run.judgement_log.path.unlink()


def test_a_label_means_what_the_recipe_told_a_chat_model(server):
    @rehear.recipe(min_confidence=None)
    async def triage(given: dict, ctx: rehear.Context) -> dict:
        queues = {"money": "Charges and refunds", "parcels": "Deliveries", "other": None}
        return {"queue": (await ctx.choose("Which?", queues, state=given["text"])).choice}

    server.respond = lambda _: completion(json.dumps({"answer": "parcels", "confidence": 0.9}))
    labelled = {"id": "a", "input": {"text": "Hello"}, "expected": {"queue": "money"}, "rationale": "A test."}
    with Review(
        rehear.evaluate(triage, [labelled], model=rehear.Model("openai:gpt-4o-mini", confidence="stated"), out="run"),
        "first",
    ) as review:
        (field,) = visited(ReviewPage(review))["view"]["fields"]
    meanings = {each["name"]: each["meaning"] for each in field["options"]}
    assert meanings == {"money": "Charges and refunds", "parcels": "Deliveries", "other": ""}


@pytest.fixture
def tickets():
    texts = ["My PIN is gone", "A topping", "I want to top\nup " + "x " * 20_000 + "Straße", "Up on top", "退款申请"]
    cases = [case(n, "shipping", 0.99 - n / 100, metadata={"channel": f"phone{n}"}) for n in (0, 1, 2, 3, 10)]
    for each, text in zip(cases, texts, strict=True):
        each["input"]["request"] += f" {text}"
    return fixture_run(cases, out="run")


def test_search_finds_words_phrases_ids_and_notes_and_filters_follow_corrections(tickets):
    with Review(tickets, "first") as review:
        page = ReviewPage(review)
        review.correct("case-3", {"suggestedRoute": None}, note="Ask finance.")

        def found(**wanted):
            answers = (visited(page, to="first", step=n, filter=wanted) for n in range(5))
            return sorted({answer["view"]["id"][5:] for answer in answers if answer["view"]})

        for words, ids in {
            "pin": ["0"],
            "up top": ["2", "3"],
            '"top up"': ["2"],
            "STRASSE": ["2"],
            "申请": ["10"],
            "case-1": ["1"],
            "phone3": ["3"],
            "finance": ["3"],
            "Disputes": [],
        }.items():
            assert found(words=words) == ids, words
        assert found(label="(none)") == found(state="corrected") == found(state="noted") == ["3"]
        assert found(label="billing", state="waiting", words="top") == ["1", "2"]


def test_a_review_carries_on_where_it_stopped_and_not_at_the_first_skipped_case(tickets):
    with Review(tickets, "first") as review:
        review.confirm("case-2")
        page = ReviewPage(review)
        assert visited(page)["view"]["id"] == "case-3"
        assert visited(page, case="case-10", to="waiting")["view"]["id"] == "case-0"
    assert len(list(reviewed_cases(tickets))) == 5


def test_a_label_that_was_added_is_offered_for_other_cases():
    run = echoed(*[({"team": "amber"}, {"team": "amber"})] * 2, out="run")
    with Review(run, "first") as review:
        page = ReviewPage(review)
        view = visited(page, ("e0", "verdict", {"verdict": "corrected", "texts": [["birch"]]}), case="e1")["view"]
    assert [option["name"] for option in view["fields"][0]["options"]] == ["amber", "birch"]


def test_an_input_that_nearly_every_case_has_is_shown_and_found():
    run = echoed(*[({"team": "rare" if n == 7 else "usual"}, {"team": "x"}) for n in range(40)], out="run")
    with Review(run, "first") as review:
        answer = visited(ReviewPage(review), to="first", filter={"words": "usual"})
    assert (answer["matching"], answer["view"]["input"][1]) == (39, ["Says", "team: usual"])
