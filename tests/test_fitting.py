"""`fit`, on the real embedded model."""

import asyncio
import itertools
import json
import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from support.files import read_json, snapshot, write
from support.runs import every_byte

import rehear
from rehear import shapes
from rehear.archive.judgements import FORMAT, Judgement, LabelFinding

# The teams' names and descriptions say nothing, so only learning can route to them.
THINGS = {
    "amber": ["invoice", "refund", "card payment", "receipt", "monthly fee", "direct debit"],
    "birch": ["parcel", "courier", "delivery van", "tracking number", "shipment", "package"],
    "cedar": ["password", "login code", "username", "sign-in link", "account lock", "profile"],
}
FRAMES = [
    "There is a problem with my {}",
    "Can you look into the {} for me",
    "I have a question about this {}",
    "Nobody has explained the {}",
    "Please sort out my {}",
    "What happened to the {}",
]
ENDINGS = ["", " from last week", " today", " again", " as soon as you can"]
ROUTES = {team: f"Team {number}" for number, team in enumerate(THINGS)}
ALL = [
    (frame.format(thing) + ending, team)
    for team, things in THINGS.items()
    for thing, frame, ending in itertools.product(things, FRAMES, ENDINGS)
]
random.Random(0).shuffle(ALL)
TRAIN, FRESH = ALL[:90], ALL[90:240]


def cases(pairs, given=lambda text: {"request": text, "routes": ROUTES}, label=lambda team: {"suggestedRoute": team}):
    return [
        {"id": f"{n}: {text}", "input": given(text), "expected": label(team)} for n, (text, team) in enumerate(pairs)
    ]


def text_cases(pairs, label):
    return cases(pairs, lambda text: {"text": text}, label)


def accuracy(recipe, train, fresh):
    fitted = rehear.fit(recipe, train, out="model")
    assert fitted.left_out == []
    return rehear.evaluate(recipe, fresh, model=fitted.model).report.accuracy


@pytest.fixture(scope="module")
def shared_model(tmp_path_factory):
    return rehear.fit("route", cases(TRAIN), out=tmp_path_factory.mktemp("fitted") / "model").model.partition(":")[2]


@pytest.fixture
def model(shared_model):
    shutil.copytree(shared_model, "model")
    return "local:model"


def routed(text, model, routes=ROUTES, **options):
    return rehear.decide("route", {"request": text, "routes": routes}, model=model, **options)


def test_from_a_sheet_to_a_certified_decision(rehear_cli):
    write("tickets.csv", "\n".join(["text,team", *(f"{text},{team}" for text, team in ALL[:400])]))
    columns = ["--input", "request=text", "--expected", "suggestedRoute=team", "--choices", "routes"]
    assert (
        "rehear fit route"
        in rehear_cli("split", "route", "--cases", "tickets.csv", "--out", "t.jsonl", "--train", 0.4, *columns).stdout
    )
    fitted = rehear_cli.json("fit", "route", "--cases", "t.jsonl", "--out", "model")
    evaluate = ("evaluate", "route", "--cases", "t.jsonl")

    before = rehear.evaluate("route", "t.jsonl").report
    after = rehear_cli.json(*evaluate, "--model", fitted["model"], "--out", "fitted")["report"]
    policy = rehear.replay("fitted", target_accuracy=0.95).policy
    final = rehear.evaluate(
        "route", "t.jsonl", split="held-out", policy=rehear.replay("fitted", target_accuracy=0.95, out="chosen").policy
    )

    assert (fitted["cases"], after["model"], after["causes"]) == (160, fitted["name"], [])
    assert before.accuracy < 0.6 < 0.97 < after["accuracy"]
    assert final.report.ready > 0.9 * final.report.cases
    assert rehear.decide("route", {"request": "where has the courier got to?"}, policy=policy).route == "birch"
    assert rehear.audit(".").passed


def test_the_folder_is_small_plain_and_the_same_whatever_the_order(model):
    again = rehear.fit("route", cases(TRAIN)[::-1], out="again")

    assert [path.read_bytes() for path in sorted(Path("again").iterdir())] == [
        path.read_bytes() for path in sorted(Path("model").iterdir())
    ]
    assert routed("my invoice", model).model == again.name
    assert len(stored := every_byte("model")) < 500_000
    assert not any(word.encode() in stored for word in ("invoice", "courier", "Nobody", "amber"))
    assert {array.dtype.kind for array in np.load("model/weights.npz", allow_pickle=False).values()} == {"f", "u"}


@pytest.mark.parametrize("text", ["I'd like to order a pizza", "how tall is Everest", "jhgjhg kjh", "hi there"])
def test_what_fits_no_label_does_not_go_through_at_any_threshold(model, text):
    assert routed(text, model, min_confidence=0).suggested_route is None


def test_without_a_way_out_what_fits_no_label_has_no_confidence():
    @rehear.recipe
    async def plain(given: dict, ctx: rehear.Context) -> dict:
        answer = await ctx.choose("Which team?", list(THINGS), state=given["text"])
        return {"team": answer.choice, "confidence": answer.confidence}

    fitted = rehear.fit(plain, text_cases(TRAIN, lambda team: {"team": team}), out="model")

    assert rehear.decide(plain, {"text": "how tall is Everest"}, model=fitted.model)["confidence"] < 0.2
    assert rehear.decide(plain, {"text": "my invoice is wrong"}, model=fitted.model)["confidence"] > 0.8


def test_probabilities_are_calibrated_when_a_fifth_of_the_labels_are_random():
    chance = random.Random(1)
    noisy = [(text, chance.choice(list(THINGS)) if chance.random() < 0.2 else team) for text, team in ALL]
    fitted = rehear.fit("route", cases(noisy[:300]), out="model")

    rows = list(rehear.evaluate("route", cases(noisy[300:]), model=fitted.model).rows())

    stated = np.mean([max(row.result["probabilities"].values()) for row in rows])
    assert stated == pytest.approx(np.mean([row.correct for row in rows]), abs=0.06)
    assert stated < 0.92


def test_two_examples_of_a_label_none_of_another_and_nine_tenths_of_a_third():
    common = [pair for pair in ALL if pair[1] == "amber"][:72]
    rare = [("my parcel has not come", "birch"), ("the courier lost my package", "birch")]
    routes = ROUTES | {"legal": "Lawsuits, solicitors and court claims"}
    train = cases(
        common + rare + [pair for pair in ALL if pair[1] == "cedar"][:6],
        lambda text: {"request": text, "routes": routes},
    )

    fitted = rehear.fit("route", train, out="model")

    assert fitted.questions[0].without_examples == ["legal"]
    for text, team in [
        ("my parcel is lost", "birch"),
        ("my solicitor will bring a lawsuit", "legal"),
        ("wrong invoice", "amber"),
    ]:
        assert routed(text, fitted.model, routes).suggested_route == team


def test_a_tree_of_questions_whose_options_are_not_the_labels():
    @rehear.recipe
    async def tree(given: dict, ctx: rehear.Context) -> dict:
        if (await ctx.yes_no("Front office?", state=given)).yes:
            return {"desk": "AMBER"}
        side = await ctx.choose("Which side?", ["left", "right"], state={"message": given["text"], "shop": "ours"})
        return {"desk": {"left": "BIRCH", "right": "CEDAR"}[side.choice]}

    assert accuracy(tree, *(text_cases(part, lambda team: {"desk": team.upper()}) for part in (TRAIN, FRESH))) > 0.95


def test_a_score_and_a_rule_over_two_answers():
    @rehear.recipe
    async def urgent(given: dict, ctx: rehear.Context) -> dict:
        level = await ctx.score("How much?", ["little", "some", "much"], state=given["text"])
        other = await ctx.yes_no("Is it so?", state=given["text"])
        return {"level": level.level, "both": other.yes and level.level > 0}

    def label(team):
        return {"level": list(THINGS).index(team), "both": team == "cedar"}

    assert accuracy(urgent, text_cases(TRAIN, label), text_cases(FRESH, label)) > 0.95


def test_a_question_that_holds_the_text_and_a_lookup_through_the_context():
    lookups = []

    @rehear.recipe
    async def worded(given: dict, ctx: rehear.Context) -> dict:
        text = await ctx.call("fetch", lambda key: lookups.append(key) or ALL[key][0], given["key"])
        return {"team": (await ctx.choose(f"Who takes this? {text}", list(THINGS), state="")).choice}

    keyed = [{"id": str(n), "input": {"key": n}, "expected": {"team": team}} for n, (_, team) in enumerate(ALL)]
    fitted = rehear.fit(worded, keyed[:90], out="model")

    assert sorted(lookups) == list(range(90))
    assert rehear.evaluate(worded, keyed[90:200], model=fitted.model).report.accuracy > 0.95
    assert b"Who takes" not in every_byte("model")


def test_many_tags_to_a_message_in_any_order():
    words = [thing for things in THINGS.values() for thing in things][:12]
    names = {word: word.replace(" ", "_").replace("-", "_") for word in words}
    tagger = shapes.labels(
        name="tags", input={"text": "text"}, labels={name: f"Tag {n}" for n, name in enumerate(names.values())}
    )
    pairs = [
        (f"Help with my {one} and the {other}", [names[one], names[other]])
        for one, other in itertools.permutations(words, 2)
    ]
    random.Random(0).shuffle(pairs)

    fitted = rehear.fit(tagger, text_cases(pairs[:100], lambda tags: {"detected": tags}), out="model")
    rows = list(
        rehear.evaluate(tagger, text_cases(pairs[100:], lambda tags: {"detected": tags}), model=fitted.model).rows()
    )

    assert (fitted.cases, len(fitted.questions), len(read_json("model/model.json")["regressions"])) == (100, 12, 1)
    assert np.mean([set(row.actual["detected"]) == set(row.expected["detected"]) for row in rows]) > 0.9


def test_a_batch_teaches_each_of_its_items():
    def batches(pairs, size):
        return [
            {
                "id": f"{size}-{start}",
                "input": {
                    "requests": [{"id": str(n), "text": text} for n, (text, _) in enumerate(part)],
                    "routes": ROUTES,
                },
                "expected": {f"items.{n}.suggestedRoute": team for n, (_, team) in enumerate(part)},
            }
            for start in range(0, len(pairs), size)
            if (part := pairs[start : start + size])
        ]

    fitted = rehear.fit("route-many", batches(TRAIN[:60], 30) + batches(TRAIN[60:], 3), out="model")
    report = rehear.evaluate(
        "route-many", batches([*FRESH, ("how tall is Everest", None)], 8), model=fitted.model
    ).report

    assert fitted.questions[0].examples == 90
    assert report.item_accuracy > 0.97
    assert next(label for label in report.fields["items.*.suggestedRoute"].labels if label.label is None).correct == 1


def test_candidates_that_change_places_are_known_by_their_text():
    picker = shapes.selection(name="pick", input={"text": "text", "teams": "items"}, among="teams", question="Which?")
    chance = random.Random(2)

    def given(text):
        return {"text": text, "teams": chance.sample([{"id": team, "text": ROUTES[team]} for team in ROUTES], 3)}

    assert (
        accuracy(picker, *(cases(part, given, lambda team: {"suggestedSelection": team}) for part in (TRAIN, FRESH)))
        > 0.9
    )


def test_what_was_learnt_never_counts_however_it_is_spelt_or_named(model):
    copies = [(f"  {text.upper()}\n", team) for text, team in TRAIN]

    run = rehear.evaluate("route", cases(copies + FRESH[:30]), model=model, out="run")

    assert run.report.accuracy > 0.97
    assert (run.report.certification.status, run.report.suggested_min_confidence) == ("learnt", None)
    assert [(cause.code, cause.cases) for cause in run.report.causes] == [("learnt", 90)]
    with pytest.raises(rehear.NotCertified, match="fitted on these cases"):
        rehear.replay(run, target_accuracy=0.9 + 0.02)
    assert sum(row.learnt for row in rehear.replay(run, min_confidence=0.5).rows()) == 90
    assert rehear.audit("run").passed


def test_the_families_of_what_was_learnt_do_not_count_either():
    rehear.fit("route", [case | {"family": f"customer {n % 9}"} for n, case in enumerate(cases(TRAIN))], out="model")
    named = [case | {"family": f"customer {n}"} for n, case in enumerate(cases(FRESH[:20]))]
    joined = [case | {"family": "new"} for case in cases([TRAIN[0], *FRESH[20:24]])]

    development = rehear.evaluate("route", named + joined, model="local:model", out="run")
    held_out = [case | {"split": "held-out"} for case in cases(TRAIN[1:4] + FRESH[30:40])]
    final = rehear.evaluate("route", held_out, split="held-out", policy=development.policy).report

    assert [(cause.code, cause.cases) for cause in development.report.causes] == [("learnt", 9 + 5)]
    assert (final.held_out.seen_cases, final.held_out.fresh.cases) == (3, 10)


def test_a_policy_follows_the_models_content_and_not_its_folder(model):
    policy = rehear.evaluate("route", cases(FRESH[:20]), model=model, out="run").policy
    Path("model").rename("deployed")
    rehear.fit("route", cases(TRAIN[:-1]), out="model")

    assert routed("my invoice", "local:deployed", policy=policy).route == "amber"
    with pytest.raises(rehear.RehearError, match="frozen for another model"):
        rehear.Decider("route", policy=policy)
    with pytest.raises(rehear.RehearError, match="frozen for another model"):
        rehear.evaluate("route", [cases(FRESH[30:31])[0] | {"split": "held-out"}], split="held-out", policy=policy)
    assert rehear.evaluate("route", cases(FRESH[:20]), model=model, reuse="run").report.usage.reused_requests == 0


def teacher(request):
    ((name, question),) = request["questions"].items()
    team = dict(ALL)[request["state"]["request"]]
    answer = {
        "type": "choice",
        "choice": team,
        "confidence": 1,
        "probabilities": {each: int(each == team) for each in question["criteria"]},
    }
    return {"model": "dear", "answers": {name: answer}, "usage": {"input_tokens": 1, "output_tokens": 1}}


def test_a_dearer_models_answers_are_learnt_with_no_labels(rehear_cli):
    sheet = write("pool.csv", "\n".join(["text", *(text for text, _ in TRAIN)]))
    pool = rehear.CaseFile(sheet, input={"request": "text"}, constants={"routes": ROUTES}, unlabelled=True)
    paid = rehear.evaluate("route", pool, client=teacher, out="paid")

    rehear_cli("fit", "route", "--from", "paid", "--out", "model")

    assert (paid.report.accuracy, paid.report.correct, paid.report.certification) == (None, 0, None)
    assert "Correct" not in rehear_cli("report", "paid").stdout
    assert "has no labels" in rehear_cli("compare", "paid", "paid", status=2).stderr
    assert rehear.audit("paid").passed
    assert rehear.evaluate("route", cases(FRESH), model="local:model").report.accuracy > 0.97
    assert routed("how tall is Everest", "local:model", min_confidence=0).route is None
    write("labelled.csv", "\n".join(["text,team", *(f"{text},{team}" for text, team in TRAIN)]))
    labels = rehear.CaseFile(
        "labelled.csv", input=pool.input, constants=pool.constants, expected={"suggestedRoute": "team"}
    )
    assert rehear.replay(paid, cases=labels).report.accuracy == 1


def test_a_runs_labels_are_ignored_and_its_reviewers_are_not():
    paid = rehear.evaluate("route", cases([(text, "amber") for text, _ in TRAIN]), client=teacher, out="paid")
    for row in paid.rows():
        if row.actual["suggestedRoute"] == "cedar":
            finding = LabelFinding(verdict="corrected", was=row.expected, expected={"suggestedRoute": "birch"})
            paid.judgement_log.append(
                Judgement(format=FORMAT, run_id=paid.run_id, case_id=row.id, reviewer="a", at="1", finding=finding)
            )

    fitted = rehear.fit("route", from_runs=paid, out="model")

    assert [routed(f"Help with my {thing}", fitted.model).route for thing in ("refund", "parcel", "password")] == [
        "amber",
        "birch",
        "birch",
    ]


def test_a_cascade_pays_only_when_the_fitted_model_is_unsure(server):
    server.respond = lambda request: teacher(request.body)

    @rehear.recipe
    async def cascade(given: dict, ctx: rehear.Context) -> dict:
        question = ("Which team?", given["routes"])
        answer = await ctx.choose(*question, state={"request": given["request"]}, model="local:model")
        if not ctx.confident(answer.confidence):
            answer = await ctx.choose(*question, state={"request": given["request"]})
        return {"suggestedRoute": answer.choice, "status": "ready" if ctx.confident(answer.confidence) else "review"}

    rehear.fit(cascade, cases(TRAIN), out="model")
    assert server.requests == []
    report = rehear.evaluate(cascade, cases(TRAIN[:5] + FRESH), model="jev-1.13.0").report

    assert len(server.requests) < 0.1 * len(FRESH)
    assert report.ready_accuracy > 0.97
    assert [(cause.code, cause.cases) for cause in report.causes] == [("learnt", 5)]


def test_a_question_that_was_not_fitted_is_not_guessed_at(model):
    @rehear.recipe
    async def other(given: dict, ctx: rehear.Context) -> dict:
        return {"spam": (await ctx.yes_no("Is it spam?", state=given)).yes}

    with pytest.raises(rehear.Stopped, match='not fitted for the question "Is it spam'):
        rehear.evaluate(other, text_cases(FRESH, lambda team: {"spam": False}), model=model)


@rehear.recipe
async def chatting(given: dict, ctx: rehear.Context) -> dict:
    return {"suggestedRoute": await ctx.chat(given["request"], model="openai:any")}


@rehear.recipe
async def mislabelled(given: dict, ctx: rehear.Context) -> dict:
    return {"suggestedRoute": (await ctx.choose("Which?", ["one", "two"], state=given)).choice}


@pytest.mark.parametrize(
    ("recipe", "given", "options", "cause"),
    [
        ("route", None, {}, "needs `cases` with labels"),
        ("route", cases([pair for pair in TRAIN if pair[1] == "amber"]), {}, "same answer"),
        (
            "route",
            [case | {"split": "held-out" if n % 2 else "development"} for n, case in enumerate(cases(TRAIN))],
            {},
            "none is in the train split",
        ),
        ("route", cases([("hello", "nobody")]), {}, "not among the input's routes"),
        ("route", cases(TRAIN), {"encoder": "missing"}, "no folder 'missing'"),
        (len, cases(TRAIN), {}, "asks no model"),
        (chatting, cases(TRAIN), {}, "Only ctx.choose"),
        (mislabelled, cases(TRAIN), {}, "no answer of the model gives its label"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_folder(recipe, given, options, cause):
    with pytest.raises(rehear.RehearError, match=cause):
        rehear.fit(recipe, given, out="model", **options)
    assert [path.name for path in Path().iterdir()] == [".git"]


def test_a_folder_is_never_overwritten_and_a_damaged_one_is_refused(model):
    before = snapshot("model")
    with pytest.raises(rehear.RehearError, match="already exists"):
        rehear.fit("route", cases(TRAIN), out="model")
    assert snapshot("model") == before

    write("model/model.json", json.dumps(read_json("model/model.json") | {"encoder": "other@1234567"}))
    with pytest.raises(rehear.RehearError, match="was fitted on the encoder other@"):
        routed("hello", model)
    Path("model/weights.npz").write_bytes(b"PK")
    with pytest.raises(rehear.RehearError, match="is damaged"):
        routed("hello", model)


def test_a_local_model_is_not_held_to_the_limits_that_guard_money(model):
    many = cases([(f"{text} {number}", team) for number, (text, team) in enumerate(ALL * 2)])

    assert rehear.evaluate("route", many, model=model).report.completed == 1080
    with pytest.raises(rehear.Stopped, match="limit of 3 requests"):
        rehear.evaluate("route", many, model=model, max_requests=3)
    with pytest.raises(rehear.RehearError, match="more than"):
        rehear.evaluate("route", many, client=teacher)


def test_it_fits_inside_a_running_loop():
    async def notebook():
        return rehear.fit("route", cases(TRAIN[:12]), out="model")

    assert asyncio.run(notebook()).cases == 12


@pytest.mark.parametrize("name", ["tool-call-gate", "followup-link", "action-effects", "model-route", "handoff"])
def test_the_catalogs_recipes_learn_from_all_their_cases(name):
    labelled = rehear.read_cases(Path(rehear.__file__).parent / "catalog/datasets" / name / "cases.jsonl")
    train = [case for case in labelled if case.split == "development"]

    fitted = rehear.fit(name, train, out="model")
    report = rehear.evaluate(name, train, model=fitted.model).report

    assert (fitted.cases, report.failed, report.certification.status) == (len(train), 0, "learnt")
    calibrations = [head["calibration"] for head in read_json("model/model.json")["heads"].values() if head]
    assert min(each[name] for each in calibrations for name in ("slope", "power")) >= 0


def test_an_interrupted_fit_leaves_nothing_and_logs_nothing(caplog):
    many = cases([(f"{text} {number}", team) for number, (text, team) in enumerate(ALL * 4)])

    def interrupt_soon(done, total):
        asyncio.get_running_loop().call_later(0.02, signal.raise_signal, signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        rehear.fit("route", many, out="model", progress=interrupt_soon)

    assert ([path.name for path in Path().iterdir()], caplog.records) == ([".git"], [])
