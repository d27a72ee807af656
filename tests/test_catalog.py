"""Every catalog recipe, with its dataset, on each kind of model."""

import json
import random
import shlex
import subprocess
import sys

import msgspec
import pytest
from support.answers import answering, criteria, items, labelled
from support.cases import ROUTES, system_one
from support.docs import commands
from support.runs import fixture_run, outcomes

import rehear
from rehear import catalog
from rehear.jsonio import digest

PINS = {
    "model-route": ("f3e64c542038", "497a2a838a0b"),
    "context-prune": ("eb0d43ec255d", "db5e58cf14ae"),
    "completion-gate": ("7a53db2e7493", "76526df70a7c"),
    "progress-stall": ("c0489d06abe3", "dbabeb0eeede"),
    "retry-worthwhile": ("ac5a75570f17", "407983652650"),
    "tool-call-gate": ("b10798f878b5", "fae821926def"),
    "action-effects": ("3960b1f32cbb", "0dbfcc6de678"),
    "route": ("552cb851d1bb", "c464a0d82ea4"),
    "route-many": ("c5c68bccdbc6", "50cc07a8017d"),
    "handoff": ("489fb726d7ed", "37fa81448bfe"),
    "response-needed": ("4e39f1deddb7", "7ce2d4321110"),
    "followup-link": ("8fa03cefac87", "9dcd83017ada"),
    "promise-check": ("79e0ea9b01c0", "54a6b7ac1714"),
    "buying-intent": ("53af8216e729", "17780b844707"),
    "contact-opt-out": ("257a3f8216fc", "e3ec4e353778"),
    "followup-timing": ("e0d24af71988", "585da03b4e1f"),
    "callback-responsibility": ("f99c5a87918c", "5bc79faee75f"),
    "field-select": ("73588f393847", "52bc95d35073"),
    "extraction-fidelity": ("444fdb7cd899", "d7345109d24e"),
    "entity-match": ("aea7f1686c6a", "f523628ee0d2"),
    "clarify": ("5ca30c6322f5", "741bd1408c99"),
    "text-block-role": ("bd70da7f6ce6", "76468021e5cc"),
    "paragraph-boundary": ("99f49834eb32", "bb2728779089"),
    "game-action": ("39ca3b6b51f0", "659d2c5566e2"),
}


def example(name, **changes):
    return catalog.entry(name).example | changes


@pytest.mark.parametrize("name", catalog.RECIPES)
def test_fingerprints_and_requests_are_stable(name):
    """Changing either orphans users' archives and policies. If a request must change, raise the shape's revision."""
    client = answering()
    rehear.decide(name, example(name), client=client)
    recipe = catalog.RECIPES[name]
    assert (recipe.name, recipe.fingerprint[:12], digest(json.dumps(client.requests))[:12]) == (name, *PINS[name])


def test_every_dataset_is_of_a_featured_recipe():
    assert {folder.name for folder in catalog.dataset_folder("route").parent.iterdir()} == set(catalog.FEATURED)


@pytest.mark.parametrize("name", catalog.FEATURED)
def test_each_dataset_validates_evaluates_and_replays(name):
    folder = catalog.dataset_folder(name)
    declared = json.loads((folder / "dataset.json").read_bytes())
    counted = rehear.validate(name, folder / "cases.jsonl")
    assert (counted.development, counted.held_out) == (declared["development"], declared["heldOut"])
    assert declared["collection"] == catalog.entry(name).collection

    run = fixture_run(folder / "cases.jsonl", name, out="run")
    assert (run.report.cases, run.report.failed) == (counted.development, 0)
    assert outcomes(rehear.replay("run")) == outcomes(run)
    assert rehear.replay("run", min_confidence=0.95).report.ready == 0

    final = fixture_run(folder / "cases.jsonl", name, split="held-out", policy=run.policy, out="final")
    assert (final.report.cases, final.report.failed) == (counted.held_out, 0)
    assert outcomes(rehear.replay("final")) == outcomes(final)


@pytest.mark.parametrize("name", ["route", "action-effects"])
def test_case_files_of_jev_recipes_load_unchanged(shared, name):
    file = shared / "data" / "jev-recipes-cases" / f"{name}.jsonl"
    counted = rehear.validate(name, file)
    assert counted.development + counted.held_out == 12
    assert fixture_run(file, name).report.failed == 0


@pytest.mark.parametrize("model", ["local", "jev-1.13.0", "openai:chat-model", "anthropic:chat-model"])
def test_every_example_is_decided_by_every_kind_of_model(server, model):
    for name in catalog.RECIPES:
        result = msgspec.to_builtins(rehear.decide(name, example(name), model=model))
        assert result["model"], name
        assert result["usage"]["input_tokens"] > 0, name
        assert result.get("status") in (("ready", "review") if name != "game-action" else (None,))


def test_the_embedded_model_judges_the_item_that_is_asked_about():
    given = example("route-many")
    together = rehear.decide("route-many", given).items
    alone = [rehear.decide("route", {"request": item["text"], "routes": given["routes"]}) for item in given["requests"]]
    assert [item.suggested_route for item in together] == ["billing", "shipping"]
    assert [item.confidence for item in together] == pytest.approx([item.confidence for item in alone], abs=1e-3)


def test_the_embedded_model_tells_criteria_and_labels_apart():
    rules = [{"id": "fire", "description": "A fire or smoke"}, {"id": "tax", "description": "A tax invoice"}]
    for request, order in (("My heater is in flames", 1), ("Send me the VAT receipt", -1)):
        more, less = rehear.decide("handoff", {"request": request, "rules": rules}, model="local").checks[::order]
        assert more.probabilities["matches"] > less.probabilities["matches"]
    effects = rehear.decide("action-effects", example("action-effects"), model="local").labels
    assert len({label.probability for label in effects.values()}) == 5


@pytest.mark.parametrize(
    ("name", "expected", "message"),
    [
        ("field-select", {"suggestedSelection": "z"}, "'z' is not among the input's candidates"),
        ("field-select", {"verdict": "none", "suggestedSelection": "a"}, "null otherwise"),
        ("field-select", {"verdict": "matched", "suggestedSelection": None}, "null otherwise"),
        ("field-select", {"selection": "a"}, "label 'suggestedSelection' instead"),
        ("model-route", {"suggestedSelection": "smal"}, "did you mean 'small'"),
        ("model-route", {"effortScore": 1}, "is metadata"),
        ("route-many", {"items.1.suggestedRoute": "biling"}, "did you mean 'billing'"),
        ("route-many", {"items.0": {"id": "a", "suggestedRoute": "sales"}}, "not among the input's routes"),
        ("route-many", {"items.2.suggestedRoute": None}, "past the end"),
        ("handoff", {"checks.2.verdict": "matches"}, "past the end"),
        ("handoff", {"checks.0.id": "press"}, "the input has 'injury' there"),
        ("handoff", {"checks": [{"id": "injury", "verdict": "matches"}]}, "lists 1"),
        ("handoff", {"matchedRules": ["fraud"]}, "not among the input's rules"),
        ("context-prune", {"drop.0": "sport"}, "not among the input's items"),
        ("clarify", {"missing": ["name"]}, "not among the input's requirements"),
        ("buying-intent", {"level": 5}, "from 0 to 4"),
        ("tool-call-gate", {"action": "ask"}, "label 'suggestedAction' instead"),
        ("action-effects", {"labels.writeData.verdict": "present"}, "did you mean 'writesData'"),
        ("game-action", {"action": {"take": 3}}, "none of the input's legalActions"),
        ("game-action", {"action.take": True}, "none of the input's legalActions"),
        ("game-action", {"selection": "action_2"}, "none of the input's legalActions"),
    ],
)
def test_an_answer_that_the_input_cannot_produce_is_refused(name, expected, message):
    with pytest.raises(rehear.InvalidCases, match=message):
        rehear.validate(name, [labelled(example(name), expected)])


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("response-needed", {"message": " \n"}, "message is blank"),
        ("response-needed", {"context": None}, "got `null`"),
        ("response-needed", {"context": ""}, "context is blank"),
        ("field-select", {"candidates": []}, "length >= 1"),
        ("field-select", {"candidates": items(*map(str, range(51)))}, "length <= 50"),
        ("field-select", {"candidates": items("a", "a")}, "the id 'a' twice"),
        ("handoff", {"rules": criteria(" ")}, r"rules.0.id is blank"),
        ("route-many", {"requests": items(*map(str, range(501)))}, "length <= 500"),
        ("route-many", {"batchSize": 0}, ">= 1"),
        ("route-many", {"batchSize": 51}, "<= 50"),
        ("route-many", {"routes": ROUTES | {"__review__": "Mine"}}, "is reserved"),
        ("game-action", {"legalActions": list(range(256))}, "length <= 255"),
    ],
)
def test_a_faulty_input_is_refused_before_any_call(name, changes, message):
    client = answering()
    with pytest.raises(rehear.RehearError, match=message):
        rehear.decide(name, example(name, **changes), client=client)
    assert client.requests == []


def test_only_declared_fields_are_sent():
    client = answering()
    rehear.decide("response-needed", {"message": "Hi \ud800", "customer": 7, "minConfidence": 0.5}, client=client)
    assert client.requests[0]["state"] == {"message": "Hi \ud800"}


@pytest.mark.parametrize(("name", "modules"), [("route", ["route"]), ("handoff", ["handoff", "shapes"])])
def test_looking_up_one_recipe_imports_no_other(name, modules):
    program = (
        f"import sys; from rehear.recipes.loading import *; locate(load_subject({name!r}).recipe); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.decode().split()
    found = [module for module in loaded if module.startswith("rehear.catalog.") or module == "rehear.shapes"]
    assert sorted(module.rpartition(".")[2] for module in found) == modules


def test_list_shows_every_recipe_under_its_collection(rehear_cli):
    listed = rehear_cli.json("list")["recipes"]
    assert (len(listed), sum(recipe["featured"] for recipe in listed)) == (24, 20)
    text = rehear_cli("list").stdout
    assert all(recipe["purpose"] and recipe["purpose"] in text and recipe["collection"] in text for recipe in listed)


def test_the_first_commands_of_the_docs_need_no_key(rehear_cli):
    _, _, decision, *_ = [rehear_cli(*words) for words in commands("catalog.md")]
    assert json.loads(decision.stdout)["route"] == "billing"


def test_describe_shows_bounds_paths_and_commands_that_work(rehear_cli):
    lines = rehear_cli("describe", "route-many").stdout.splitlines()
    assert {
        "requests list (1 to 500 items)",
        "routes object (1 to 254 entries)",
        "batchSize optional integer (1 to 50), default 20",
        "items.N.route by threshold text | null",
        "items.N.confidence metadata number",
        "items.N.suggestedRoute",
    } <= {" ".join(line.split()) for line in lines}
    decision, evaluation = (rehear_cli.json(*shlex.split(line)[1:]) for line in lines if line.startswith("  rehear "))
    assert (decision["requestCount"], evaluation["report"]["cases"]) == (2, 20)
    assert rehear_cli.json("describe", "handoff")["labelledPaths"] == ["checks.N.id", "checks.N.verdict"]


@pytest.mark.parametrize("name", catalog.FEATURED)
def test_the_sweep_of_a_catalog_recipe_skips_nothing_that_its_real_code_would_do(name):
    def varied(request):
        chance, response = random.Random(json.dumps(request)), system_one(request)
        for key, question in request["questions"].items():
            label = chance.choice(list(question["criteria"])) if question["type"] == "choice" else "yes"
            alone = {"state": f"{label} {chance.uniform(0.5, 1):.3f}", "questions": {key: question}}
            response["answers"] |= system_one(alone)["answers"]
        return response

    cases = catalog.dataset_folder(name) / "cases.jsonl"
    swept = {row.id: row for row in fixture_run(cases, name, client=varied).rows()}
    for threshold in (0.6, 0.72, 0.9):
        for row in fixture_run(cases, name, client=varied, min_confidence=threshold).rows():
            assert swept[row.id].outcome_under(rehear.Policy(threshold), 0) == row.outcome
            assert bool(row.branches) == bool(row.branch_under(rehear.Policy(threshold), 0))
