"""Recipes that users declare with a shape, in TOML or in Python."""

import importlib
import sys
import tomllib
from pathlib import Path

import pytest
from support.answers import answering, decided, items, labelled
from support.cases import write_cases
from support.docs import blocks
from support.files import write
from support.runs import fixture_run

import rehear
from rehear import shapes
from rehear.recipes.loading import load_located

TONE = """shape = "choice"
question = "What is the tone?"
[input]
message = "text"
[options]
calm = "Calm"
angry = "Angry"
"""
FIELDS = 'name="tone", question="What is the tone?", input={"message": "text"}, options={"calm": "C", "angry": "A"}'
SUBCLASS = f"""from rehear import shapes
class Wary(shapes.Choice):
    def conclude(self, given, answers, ctx):
        return super().conclude(given, answers, ctx) | ({{"status": "review"}} if "!" in given["message"] else {{}})
tone = Wary({FIELDS}).recipe()
"""
CASES = [labelled({"message": f"angry 0.{n}"}, {"verdict": "angry"}, n) for n in (6, 9)]


@pytest.mark.parametrize(
    ("name", "text"),
    [("own/tone.toml", TONE), ("own/tone.py:tone", f"from rehear import shapes\ntone = shapes.choice({FIELDS})")],
)
def test_a_declared_recipe_replays_freezes_and_runs(rehear_cli, server, name, text):
    file = write(name.partition(":")[0], text)
    write_cases(CASES)
    rehear_cli("evaluate", name, "--cases", "cases.jsonl", "--model", "jev-1.13.0", "--out", "run")
    assert rehear_cli.json("replay", "run", "--min-confidence", "0.6", "--out", "frozen")["report"]["ready"] == 2
    in_production = ("run", name, "--policy", "frozen", "--input", '{"message": "angry 0.6"}')
    assert rehear_cli.json(*in_production)["status"] == "ready"

    write(file, text.replace("the tone?", "its tone?"))
    assert "has changed" in rehear_cli(*in_production, status=2).stderr
    assert "has changed" in rehear_cli("replay", "run", status=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        f"import rehear\ntone = rehear.shapes.choice({FIELDS})",
        f"import rehear.shapes as forms\ntone: object = forms.choice({FIELDS})",
        f"from rehear.shapes import choice as pick\ntone = pick({FIELDS})",
        "from rehear import shapes\ntone = shapes.read_toml('tone.toml')",
        SUBCLASS,
    ],
)
def test_an_imported_declaration_is_found_again(project, monkeypatch, text):
    write("tone.toml", TONE)
    write("declarations.py", text)
    monkeypatch.syspath_prepend(project)
    try:
        run = fixture_run(CASES, importlib.import_module("declarations").tone, out="run")
    finally:
        del sys.modules["declarations"]
    assert run.info.recipe_location == "declarations.py:tone"
    assert rehear.replay("run", min_confidence=0.5).report.ready == 2


@pytest.mark.parametrize(
    ("location", "text"),
    [
        ("other.py:tone", "import shutil as shapes\ntone = shapes.which('x')"),
        ("other.py:tone", "from rehear import shapes\ntone = print()"),
        ("other.py:tone", "import os\ntone = os.recipe()"),
        ("other.py:another", f"from rehear import shapes\ntone = shapes.choice({FIELDS})"),
        ("run/own.py:tone", f"from rehear import shapes\ntone = shapes.choice({FIELDS})"),
        ("run/tone.toml", TONE),
    ],
)
def test_an_archive_cannot_name_what_is_not_a_projects_recipe(location, text):
    write(location.partition(":")[0], text + ("" if "toml" in location else "\nopen('ran', 'wb').close()"))
    with pytest.raises(rehear.RehearError, match="not a recipe of this project"):
        load_located(location, Path("run"))
    assert not Path("ran").exists()


def test_the_fingerprint_follows_behaviour_and_not_presentation():
    def of(text):
        return shapes.read_toml(write("tone.toml", text)).fingerprint

    fields = tomllib.loads(TONE)
    del fields["shape"]
    assert of(TONE) == shapes.choice(name="tone", **fields).fingerprint
    assert of(TONE) == of("\ufeff# A note\npurpose = 'Tone'\nmin_confidence = 0.8\n" + TONE.replace("\n", "\r\n"))
    reordered = TONE.replace('calm = "Calm"\n', "") + 'calm = "Calm"'
    changed = [TONE, reordered, "review_on = ['angry']\n" + TONE, "min_confidence = 0.7\n" + TONE]
    assert len({of(text) for text in [*changed, TONE.replace("choice", "gate")]}) == 5


def test_a_users_subclass_is_fingerprinted_by_its_source():
    write("own.py", SUBCLASS)
    run = fixture_run(CASES, "own.py:tone")
    assert decided("own.py:tone", {"message": "angry 1!"})["status"] == "review"
    write("own.py", SUBCLASS.replace('"!"', '"?"'))
    assert fixture_run(CASES, "own.py:tone").info.recipe_fingerprint != run.info.recipe_fingerprint


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shape = ", "is not TOML"),
        ("a = " + "[" * 5000, "is not TOML"),
        ("#" * 2**20 + "\n", "over the limit"),
        ("", "names no shape"),
        ("shape = [1]", "unknown shape"),
        (TONE.replace("choice", "chose"), "did you mean 'choice'"),
        (TONE.replace("question", "questoin"), "did you mean 'question'"),
        ("minConfidence = 0.9\n" + TONE, "did you mean 'min_confidence'"),
        ("min_confidence = 80\n" + TONE, "<= 1"),
        ("min_confidence = nan\n" + TONE, "min_confidence"),
        (TONE + "min_confidence = 0.9", r"min_confidence stands inside \[options\]"),
        (TONE.replace("question =", "#") + "question = 'Which?'", r"question stands inside \[options\]"),
        (TONE.replace("question =", "#"), "question must be given"),
        (TONE.replace('"text"', '"txt"'), "did you mean 'text'"),
        (TONE.replace('message = "text"', ""), "at least one field"),
        (TONE.replace("message", '"a.b"'), "must start with a letter"),
        (TONE.replace("message", 'a_b = "text"\naB'), "too alike"),
        (TONE.replace('"Calm"', "3"), "options.calm must be text"),
        (TONE.replace('"Calm"', '" "'), "options.calm is blank"),
        (TONE.replace('calm = "Calm"', ""), "length >= 2"),
        ("review_on = ['angy']\n" + TONE, "did you mean 'angry'"),
        ("example = {mesage = 'Hi'}\n" + TONE, "example is not a valid input"),
        (TONE.replace("choice", "gate") + "sad = 'Sad'", "takes two options"),
        (TONE.replace("choice", "comparison"), "must be first, second"),
        ("field = 'score'\n" + TONE.replace("choice", "score").replace("options", "levels"), "field cannot be"),
        ("each = 'message'\n" + TONE.replace("choice", "checks"), "of the kind items or criteria"),
        (TONE.replace("choice", "labels").replace("options", "labels") + "status = 'S'", "cannot be named 'status'"),
        (TONE.replace("choice", "labels").replace("options", "labels") + "sad = {yes = 'S'}", "present and absent"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_faulty_file_is_explained(text, message):
    with pytest.raises(rehear.RehearError, match=f"tone.toml.*{message}"):
        fixture_run(CASES, write("tone.toml", text), out="run")
    assert not Path("run").exists()


def test_an_unreadable_file_is_explained(rehear_cli):
    assert "Cannot read the recipe absent.toml" in rehear_cli("describe", "absent.toml", status=2).stderr
    Path("wide.toml").write_text(TONE, encoding="utf-16")
    assert "not TOML in UTF-8" in rehear_cli("describe", "wide.toml", status=2).stderr


def test_every_kind_of_input():
    kinds = {"from": "text", "total": "number?", "isNew": "boolean", "extra": "json?"}
    recipe = shapes.gate(name="g", input=kinds, question="Is it?", options={"y": "Y", "n": "N"}, review_on=["y"])
    for fields in ({"from": "a", "isNew": False}, {"from": "a", "total": 2, "isNew": True, "extra": None}):
        client = answering(gate="yes 1")
        assert rehear.decide(recipe, fields, client=client).status == "review"
        assert client.requests[0]["state"] == fields


def test_a_comparison_is_ready_unless_unclear():
    recipe = shapes.comparison(name="c", input={"first": "text", "second": "text"}, question="Which is clearer?")
    verdicts = ["first", "second", "tie", "neither", "unclear"]
    results = [decided(recipe, {"first": "a", "second": "b"}, decision=f"{verdict} 1") for verdict in verdicts]
    assert [result["verdict"] for result in results] == verdicts
    assert [result["status"] for result in results] == ["ready"] * 4 + ["review"]


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ("option_1 0.8", ("ready", "y", "y")),
        ("option_1 0.79", ("review", None, "y")),
        ("rest 0.8", ("ready", None, None)),
        ("ambiguous 1", ("review", None, None)),
    ],
)
def test_one_unsure_or_ambiguous_slot_sends_assignments_to_review(answer, outcome):
    kinds = {"vans": "items", "jobs": "items"}
    recipe = shapes.assignments(name="a", input=kinds, each="vans", among="jobs", question="Which job?")
    fields = {"vans": items("a", "b"), "jobs": items("x", "y")}
    result = decided(recipe, fields, slot_1=answer)
    assert (
        result["status"],
        result["assignments"][1]["action"],
        result["assignments"][1]["suggestedAction"],
    ) == outcome
    with pytest.raises(rehear.InvalidCases, match="not among the input's jobs"):
        rehear.validate(recipe, [labelled(fields, {"assignments.0.suggestedAction": "z"})])


def test_batching_gives_each_item_a_verdict():
    options = {"ok": "Fine", "unclear": "Unclear"}
    recipe = shapes.batching(
        name="b", input={"posts": "items"}, each="posts", question="?", options=options, batch_size=2
    )
    result = decided(recipe, {"posts": items("a", "b", "c")}, item_1="unclear 1")
    assert [item["verdict"] for item in result["items"]] == ["ok", "unclear", "ok"]
    assert (result["status"], result["requestsMade"]) == ("review", 2)


def test_a_declared_recipe_can_be_a_step_of_another():
    tone = shapes.read_toml(write("tone.toml", TONE))

    @rehear.recipe
    async def outer(given: dict, ctx: rehear.Context) -> dict:
        return {"verdict": (await tone({"message": given["message"]}, ctx)).verdict}

    assert fixture_run(CASES, outer).report.correct == 2


DESCRIBED = TONE.replace('"Calm"', '"It is calm."').replace('"Angry"', '"It is angry."')


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ('name = "tone-2"', r"name stands inside \[options\]"),
        ('[example]\nmessage = "Hi"\nmin_confidence = 0.9', r"min_confidence stands inside \[example\]"),
        ('[example]\nmessage = "Hi"\npurpose = "Tell the tone."', r"purpose stands inside \[example\]"),
    ],
)
def test_an_optional_setting_below_a_table_is_refused(lines, complaint):
    with pytest.raises(rehear.RehearError, match=complaint):
        shapes.read_toml(write("tone.toml", DESCRIBED + lines))


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (DESCRIBED + 'name = "It gives a name."', "name"),
        (DESCRIBED + 'name = "Name"', "name"),
        (TONE + 'name = "Surname"', "name"),
        (DESCRIBED + 'purpose = "It states an aim."', "purpose"),
    ],
)
def test_an_option_may_be_called_as_a_setting_is(text, label):
    assert decided(shapes.read_toml(write("tone.toml", text)), {"message": f"{label} 0.9"})["verdict"] == label


def test_an_input_may_be_called_as_a_setting_is():
    text = TONE.replace('message = "text"', 'name = "text"') + '[example]\nname = "Hi"'
    assert shapes.read_toml(write("tone.toml", text)).example == {"name": "Hi"}


@pytest.mark.parametrize("text", blocks("catalog.md", "toml"), ids=lambda text: text[:20])
def test_the_toml_in_the_docs_decides_its_example(text):
    recipe = shapes.read_toml(write("documented.toml", text))
    assert decided(recipe, recipe.example)["status"] == "ready"


def test_the_python_in_the_docs_runs():
    write("documented.py", "\n".join(blocks("catalog.md", "python")))
    assert decided("documented.py:refund", {"request": "approve 1", "amount": 500})["status"] == "ready"
    assert decided("documented.py:refund", {"request": "approve 1", "amount": 501})["status"] == "review"
