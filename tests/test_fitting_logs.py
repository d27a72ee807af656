"""`fit --from LOG` learns from what was decided in production, and from the labels of its samples."""

import asyncio
import json

import pytest
from support.files import write
from support.tickets import ASK, LABELS, by_last_word, write_recipe

import rehear

TOPICS = {"billing": "I was charged twice", "shipping": "my parcel is late"}
TEXTS = [f"{TOPICS[label]}, ticket {number} about {label}" for number in range(6) for label in LABELS]


def serve(recipe, **options):
    async def each():
        async with rehear.Decider(recipe, log="log", **options) as decider:
            for text in TEXTS:
                await decider({"text": text}, id=text)

    asyncio.run(each())


def label_a_sample(label):
    drawn = rehear.sample("log", size=len(TEXTS), out="audit.jsonl").ids
    write("audit.jsonl", "".join(json.dumps({"id": text} | label(text)) + "\n" for text in drawn))


def answers(recipe):
    return [rehear.decide(recipe, {"text": text}, model="local:model")["label"] for text in TOPICS.values()]


def test_a_dearer_models_answers_are_learnt(rehear_cli):
    serve(recipe := write_recipe(ASK.format("'WRONG on purpose?'")), client=by_last_word)
    assert rehear_cli.json("fit", recipe, "--from", "log", "--out", "model")["cases"] == 12
    assert answers(recipe) == ["shipping", "billing"]


def test_labels_overrule_the_answers_and_what_is_only_marked_wrong_is_not_learnt():
    serve(recipe := write_recipe(ASK.format("'WRONG on purpose?'")), client=by_last_word)
    label_a_sample(lambda text: {"correct": False} if "ticket 0" in text else {"expected": {"label": text.split()[-1]}})
    fitted = rehear.fit(recipe, from_runs="log", out="model")
    assert [(each.reason, each.cases) for each in fitted.left_out] == [("it was marked wrong, with no right answer", 2)]
    assert answers(recipe) == ["billing", "shipping"]


def test_of_a_local_model_only_the_labelled_decisions_are_learnt():
    serve(recipe := write_recipe(ASK.format("'Which team?'")), model="local")
    with pytest.raises(rehear.RehearError, match="would only teach its mistakes"):
        rehear.fit(recipe, from_runs="log", out="model")
    label_a_sample(lambda text: {"correct": True if "ticket 0" in text or "ticket 1" in text else None})
    fitted = rehear.fit(recipe, from_runs="log", out="model")
    assert (fitted.cases, [each.cases for each in fitted.left_out]) == (4, [8])


def test_a_log_without_text_teaches_nothing():
    serve(recipe := write_recipe(ASK.format(1)), client=by_last_word, log_text=False)
    with pytest.raises(rehear.RehearError, match="logged without its text"):
        rehear.fit(recipe, from_runs="log", out="model")
