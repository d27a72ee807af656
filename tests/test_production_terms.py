"""In production, only what the policy measured goes through."""

import asyncio
import json

import pytest
from support.files import write
from support.runs import every_byte, only_row
from support.tickets import ASK, by_last_word, tickets, write_recipe

import rehear
from rehear.catalog import RECIPES

GIVEN = {"text": "about billing"}


def answering_as(model):
    return lambda request: by_last_word(request) | {"model": model}


def test_an_answer_from_a_model_that_was_never_measured_goes_to_review(caplog):
    recipe = write_recipe(ASK.format(1))
    policy = rehear.evaluate(recipe, tickets(4), client=by_last_word).policy
    statuses = [
        rehear.decide(recipe, GIVEN, policy=policy, client=answering_as(name))["status"] for name in ("stand-in", "new")
    ]
    assert statuses == ["ready", "review"]
    assert "came from new, but the policy measured only stand-in" in caplog.text


def test_a_recipe_that_lets_it_through_regardless_is_refused():
    @rehear.recipe(min_confidence=None)
    async def ungated(given: dict, ctx: rehear.Context) -> dict:
        return {"label": (await ctx.choose("Which?", ["billing", "shipping"], state=given)).choice, "status": "ready"}

    policy = rehear.evaluate(ungated, tickets(4), client=by_last_word).policy
    with pytest.raises(rehear.ModelError, match="does not go through"):
        rehear.decide(ungated, GIVEN, policy=policy, client=answering_as("new"))


def test_a_prompt_that_is_edited_under_a_running_application_sends_to_review():
    write("prompt.txt", "Which?")
    recipe = write_recipe(ASK.format("pathlib.Path('prompt.txt').read_text('utf-8')"))
    decider = rehear.Decider(
        recipe, policy=rehear.evaluate(recipe, tickets(4), client=by_last_word).policy, client=by_last_word
    )
    statuses = []
    for prompt in ("Which?", "WRONG, which?", "Which?"):
        write("prompt.txt", prompt)
        statuses.append(asyncio.run(decider(GIVEN))["status"])
    assert statuses == ["ready", "review", "ready"]


def test_a_decision_that_hangs_fails():
    with pytest.raises(rehear.ModelError, match="hung"):
        rehear.decide(write_recipe("await asyncio.Event().wait()"), GIVEN, client=by_last_word, timeout=1)


def test_redaction_changes_what_is_stored_and_never_what_a_recipe_sees(monkeypatch):
    monkeypatch.setenv("ROUTING_KEY", "legal.disputes.eu")
    top = "def owner(text): return os.environ['ROUTING_KEY']"
    recipe = write_recipe("label = (await ctx.call('owner', owner, text)).split('.')[0]", top)
    assert rehear.decide(recipe, GIVEN, client=by_last_word)["label"] == "legal"
    run = rehear.evaluate(recipe, tickets(1), client=by_last_word)
    assert only_row(run).actual == {"label": "legal"}
    assert b"legal.disputes.eu" not in every_byte(run)
    assert "the value of a secret" in run.report.unrepeatable.finding


@pytest.mark.parametrize(
    ("said", "status"),
    [
        ({"status": "needs_review"}, "needs_review"),
        ({"status": "Review"}, "Review"),
        ({"Status": "abstained"}, "abstained"),
        ({"status": False}, False),
        ({"needsReview": True}, "review"),
        ({"needs_review": 1}, "review"),
        ({"meta": {"review_status": "needs_review"}}, "review"),
        ({"success": False}, "review"),
        ({"order_status": "pending"}, "ready"),
        ({"needs_review": False}, "ready"),
        ({"status": "OK"}, "ready"),
        ({"status": None}, "ready"),
    ],
)
def test_a_black_boxs_own_status_stands(said, status):
    def classify(text):
        return {"label": "billing", "confidence": 0.99} | said

    assert rehear.decide(classify, GIVEN)["status"] == status
    assert rehear.evaluate(classify, tickets(1)).report.thresholds[0].ready_cases == (status == "ready")


@pytest.mark.parametrize("name", sorted(RECIPES.keys() - {"route", "route-many"}))
def test_the_default_model_makes_none_of_the_catalogs_judgements(name):
    with pytest.raises(rehear.RehearError, match="is a judgement"):
        rehear.decide(name, RECIPES[name].example)


@pytest.mark.parametrize(
    "question",
    [
        "ctx.yes_no('Is it safe?', state=text)",
        "ctx.score('How risky?', ['low', 'high'], state=text)",
        "ctx.choose('May it run?', ['allow', 'ask', 'deny'], state=text)",
        "ctx.choose('What to do?', ['auto_approve', 'needs_review'], state=text)",
        "ctx.choose('Is this spam?', ['spam', 'ham'], state=text)",
        "ctx.choose('Well?', ['Approved', 'Not approved'], state=text)",
    ],
)
def test_nor_any_of_the_users_own_unless_it_is_named(question):
    recipe = write_recipe(f"try: await {question}\nexcept Exception: pass\nlabel = 'fine'")
    with pytest.raises(rehear.RehearError, match="is a judgement"):
        rehear.decide(recipe, GIVEN)
    assert rehear.decide(recipe, GIVEN, model="local")["label"] == "fine"


def test_the_default_model_makes_a_topical_choice(rehear_cli):
    printed = rehear_cli("run", write_recipe(ASK.format(1)), "--input", '{"text": "My parcel is late"}').stdout
    assert json.loads(printed)["label"] == "shipping"
