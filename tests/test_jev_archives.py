import csv
import gzip
import json
import math
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from support.cases import PRICE, case, mixed_cases, system_one, write_cases
from support.docs import commands
from support.needs import required

import rehear
from rehear.archive import jev
from rehear.stats.grid import Outcome, outcome_of

TEN = [step / 100 for step in range(50, 100, 5)]
REVIEW = [Outcome.REVIEW_CORRECT, Outcome.REVIEW_WRONG]
DATE = "2026-10-04T20:42:53.964Z"
NAME = "jev-recipes 0.9.0, archive format 2, scoring revision 2"


def route(given, threshold):
    answer, confidence = given["request"].split()[:2]
    suggested = None if answer == "unclear" else answer
    is_ready = suggested is not None and float(confidence) >= threshold
    return {"status": "ready" if is_ready else "review", "suggestedRoute": suggested, "confidence": float(confidence)}


def archive(cases, recipe=route, split="development", **fields):
    """What their evaluator would store of a recipe, which is a function of an input and a threshold."""

    def judged(each, threshold):
        result = recipe(each["input"], threshold)
        actual = {path: result[path] for path in each["expected"]}
        return result, actual, {"ready": result["status"] == "ready", "correct": actual == each["expected"]}

    def row(each):
        result, actual, flags = judged(each, 0.8)
        response = {"model": "jev-1.13.0", "answers": {}, "usage": {"input_tokens": 400, "output_tokens": 40}}
        return flags | {
            "id": each["id"],
            "expected": each["expected"],
            "durationMs": 110.5,
            "exchanges": [{"request": {"state": each["input"]}, "durationMs": 110.5, "response": response}],
            "decisions": [{"minConfidence": value} | judged(each, value)[2] for value in thresholds],
            "result": result,
            "actual": actual,
            "confidence": result.get("confidence"),
        }

    thresholds = TEN if split == "development" else []
    selected_on = {"selectedOn": {"runId": "earlier", "datasetFingerprint": "d" * 64}} if split == "held-out" else {}
    return {
        "format": 2,
        "scoringRevision": 2,
        "runId": "0a1b2c3d-run",
        "createdAt": DATE,
        "evaluatedAt": DATE,
        "mode": "live",
        "sourceMode": "live",
        "packageVersion": "0.9.0",
        "recipe": "route",
        "recipeFingerprint": "f" * 64,
        "split": split,
        "requestedModel": "jev-1.13.0",
        "policy": {"minConfidence": 0.8} | selected_on,
        "cases": [each | {"split": split} for each in cases],
        "thresholds": thresholds,
        "rows": list(map(row, cases)),
        "report": {},
    } | fields


def first_format(document):
    later = ("scoringRevision", "sourceMode", "evaluatedAt")
    return {name: value for name, value in document.items() if name not in later} | {"format": 1}


def save(document, name="theirs/run.json"):
    path, data = Path(name), json.dumps(document, indent=2).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def test_the_real_archive_gives_its_own_figures(shared, rehear_cli):
    folder = shared / "data" / "jev-recipes-run"
    stored, report = json.loads((folder / "run.json").read_bytes())["report"], rehear_cli.json("report", folder)
    assert len(stored) == 9
    assert {name: report[name] for name in stored} == stored
    assert report["evidence"]["converted"] == {"version": "0.8.3", "format": 1, "scoringRevision": 1}
    assert (report["thresholds"], report["thresholdEvaluation"]) == ([], "frozen-policy")


@pytest.mark.parametrize("name", ["run.json", "run.json.gz"])
@pytest.mark.parametrize("written", [dict, first_format])
def test_each_format_opens_by_its_file_or_folder_and_is_left_alone(name, written):
    file = save(written(archive(mixed_cases(50), price=PRICE)), f"theirs/{name}")
    save({"status": "complete", "runId": "0a1b2c3d-run"}, "theirs/manifest.json")
    before = file.read_bytes()
    for source in (file, "theirs", rehear.read_run("theirs")):
        report = rehear.report(source)
        assert (report.cases, report.correct, report.ready, report.ready_correct) == (50, 40, 20, 20)
        assert (report.cost["estimated"], report.evidence.evaluated_at) == (0.00084, DATE)
    assert file.read_bytes() == before
    assert sorted(path.name for path in file.parent.iterdir()) == ["manifest.json", name]
    assert [each.status for each in rehear.audit("theirs").archives] == ["historical"]


def test_every_form_of_the_report_shows_the_origin(rehear_cli):
    save(archive(mixed_cases(50)))
    rehear.report("theirs", html="r.html", markdown="r.md", junit="r.xml", csv="r.csv")
    rehear.report("theirs", html="bare.html", no_case_text=True)
    texts = [Path(name).read_text(encoding="utf-8") for name in ("r.html", "bare.html", "r.md", "r.xml", "r.csv")]
    for text in (*texts, rehear_cli("report", "theirs").stdout):
        plain = " ".join(text.replace("\\", "").split())
        assert [part for part in (NAME, "live", "2026-10-04", "jev-1.13.0") if part not in plain] == []
    assert len(list(csv.DictReader(texts[-1].splitlines()))) == 50


def test_a_stored_report_that_the_rows_do_not_give_is_named(rehear_cli):
    table = [{"minConfidence": 0.5, "readyCases": 49, "readyAccuracy": 0.8, "readyAccuracyInterval95": [0, 1]}]
    stored = {"cases": 50, "accuracy": 0.9, "usage": {"input_tokens": 1}, "thresholds": table}
    report = rehear.report(save(archive(mixed_cases(50), report=stored | {"suggestedMinConfidence": 0.55})))
    assert report.evidence.converted.disagreements == [
        "accuracy 0.9 against 0.8",
        "usage.input_tokens 1 against 20000",
        "thresholds.0.readyCases 49 against 50",
    ]
    assert "disagrees with its rows" in rehear_cli("report", "theirs").stdout


def test_failed_cases_and_copies_count_as_in_any_run():
    document = archive([*mixed_cases(4, start=40), case(41, confidence=0.91) | {"id": "copy"}], price=PRICE)
    failed = {"correct": False, "ready": False, "decisions": [], "error": "529 overloaded"}
    document["rows"][0] |= failed | {"exchanges": [{"request": {}, "durationMs": 1, "error": "529 overloaded"}]}
    document["rows"][2] |= failed | {"exchanges": [{"request": {}, "durationMs": 1, "response": {"usage": "?"}}]}
    report = rehear.report(save(document))
    assert (report.failed, report.correct, report.families, report.cost) == (2, 3, 4, None)
    assert (report.usage.failed_requests, report.usage.unknown_responses) == (1, 1)
    assert {row.failed_cases for row in report.thresholds} == {2}


def test_it_compares_with_another_and_with_a_rehear_run_of_the_same_cases():
    cases = mixed_cases(50)
    save(archive(cases), "runs/a/run.json")
    stricter = archive(cases, lambda given, threshold: route(given, threshold + 0.095), runId="later")
    save(first_format(stricter), "runs/b/run.json.gz")
    assert len(rehear.compare("runs/a", "runs/b", html="c.html").changed) == 10
    assert [run.name for run in rehear.compare("runs").runs] == ["a", "b"]
    own = rehear.evaluate("route", write_cases(cases), client=system_one)
    comparison = rehear.compare("runs/a", own)
    assert comparison.changed == []
    assert f'evaluator: "{NAME}" -> "rehear"' in comparison.differences
    with pytest.raises(rehear.RehearError, match="different cases"):
        rehear.compare("runs/a", save(archive(mixed_cases(49))))


def test_a_choice_among_archives_does_not_advise_a_replay(rehear_cli):
    save(archive(mixed_cases(200)), "runs/a/run.json.gz")
    save(archive(mixed_cases(200), lambda given, _: route(given, 1)), "runs/never-ready/run.json.gz")
    shown = rehear_cli("compare", "runs", "--target-accuracy", "0.9", "--html", "c.html", "--no-case-text").stdout
    assert "rehear replay" not in shown
    assert NAME in Path("c.html").read_text(encoding="utf-8")


def test_the_certificate_is_that_of_a_rehear_run_and_only_about_their_recipe(rehear_cli):
    cases = mixed_cases(400)
    save(archive(cases))
    own = rehear.evaluate("route", write_cases(cases), client=system_one).report
    found = rehear_cli.json("certify", "theirs", "--out", "kept")
    assert found["policy"]["minConfidence"] == own.suggested_min_confidence == 0.59
    assert rehear.report("kept").thresholds == own.thresholds
    assert [each.status for each in rehear.audit("kept").archives] == ["historical"]
    with pytest.raises(rehear.RehearError, match="route is not jev-recipes' route"):
        rehear.Decider("route", policy="kept/policy.json", client=system_one)
    uncertified = rehear_cli.json("certify", "theirs", "--target-accuracy", "0.999", status=1)
    assert (uncertified["policy"], uncertified["archive"]) == ({}, None)


def test_a_confident_case_that_always_goes_to_review_is_never_counted_as_ready():
    cases = [case(n, "unclear", 0.99, None) for n in range(200)] + [case(n, confidence=0.9) for n in range(200, 210)]
    report = rehear.certify(save(archive(cases))).report
    assert report.suggested_min_confidence is None
    assert max(row.ready_cases for row in report.thresholds) == 10


def test_a_recipe_that_gates_on_something_else_is_known_only_where_it_was_tried(rehear_cli):
    def cautious(given, threshold):
        return route(given, threshold + 0.075)

    report = rehear.certify(save(archive(mixed_cases(400), cautious))).report
    assert [row.min_confidence for row in report.thresholds if not row.unknown_cases] == TEN
    assert report.suggested_min_confidence == 0.55
    assert "do not follow from the confidences" in " ".join(rehear_cli("report", "theirs").stdout.split())


def assert_never_wrong(cases, recipe, tried):
    """Wherever an outcome is said to be known, it is the recipe's own. Gives the share that is known."""
    run, known = rehear.read_run(save(archive(cases, recipe))), 0
    assert run.info.converted.ungated_cases == 0
    for each, row in zip(cases, run.rows(), strict=True):
        for threshold in tried:
            result = recipe(each["input"], threshold)
            is_correct = all(result[path] == label for path, label in each["expected"].items())
            real = [outcome_of(True, is_correct)] if result["status"] == "ready" else REVIEW
            assert row.outcome_at(threshold) in (real if threshold in TEN else [*real, Outcome.UNKNOWN])
            known += row.outcome_at(threshold) in real
    return known / len(cases) / len(tried)


@pytest.mark.parametrize("rule", [min, max, lambda confidences: confidences[0]])
def test_outcomes_with_several_confidences_are_the_recipes_own_or_unknown(rule):
    def batch(given, threshold):
        items = [{"confidence": confidence} for confidence in given["of"]]
        return {
            "status": "ready" if rule(given["of"]) >= threshold else "review",
            "items": items,
            "suggestedRoute": "a",
        }

    draw = random.Random(1)
    inputs = [{"of": [draw.randint(30, 100) / 100 for _ in range(draw.randint(1, 6))]} for _ in range(150)]
    cases = [case(n, expected=draw.choice("ab"), input=given) for n, given in enumerate(inputs)]
    hundredths = [step / 100 for step in range(101)]
    assert 0.7 < assert_never_wrong(cases, batch, [*hundredths, *(math.nextafter(x, 1) for x in hundredths)]) < 1


REAL_RECIPE = """
const [name, inputs, thresholds] = JSON.parse(process.argv[1]);
const recipe = (await import(`jev-recipes/${name}`))[name], results = [];
for (const input of inputs) for (const minConfidence of thresholds) {
  const script = JSON.parse(input.request);
  const answer = ([key, {criteria}], at) => {
    const labels = Object.keys(criteria), [pick, confidence] = script[at], choice = labels[pick];
    const probabilities = Object.fromEntries(labels.map((label) => [label, Number(label === choice)]));
    return [key, {type: 'choice', choice, confidence, probabilities}];
  };
  const systemOne = async ({questions}) => ({
    model: 'stand-in', usage: {input_tokens: 1, output_tokens: 1},
    answers: Object.fromEntries(Object.entries(questions).map(answer)),
  });
  results.push(await recipe({...input, minConfidence}, {client: {systemOne}}));
}
console.log(JSON.stringify(results));
"""
RULES = [{"id": name, "description": name} for name in "abc"]


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("route", {"routes": {"a": "A", "b": "B"}}, {"suggestedRoute": "a"}),
        ("handoff", {"rules": RULES}, {"decision": "human"}),
        ("clarify", {"requirements": RULES}, {"missing": []}),
    ],
)
def test_outcomes_are_those_of_the_real_packages_recipes_or_unknown(name, given, expected):
    modules = required(shutil.which("node") and os.environ.get("REHEAR_TEST_JEV_RECIPES"), "node and jev-recipes")
    Path("node_modules").symlink_to(modules)
    draw, tried = random.Random(2), [step / 100 for step in range(101)]
    scripts = [[[draw.randrange(3), draw.randint(35, 100) / 100] for _ in RULES] for _ in range(60)]
    inputs = [given | {"request": json.dumps(script)} for script in scripts]
    node = ["node", "--input-type=module", "-e", REAL_RECIPE, json.dumps([name, inputs, tried])]
    results = iter(json.loads(subprocess.run(node, capture_output=True, check=True).stdout))
    real = {(each["request"], threshold): next(results) for each in inputs for threshold in tried}
    cases = [case(number, input=each) | {"expected": expected} for number, each in enumerate(inputs)]
    assert assert_never_wrong(cases, lambda each, threshold: real[each["request"], threshold], tried) > 0.7


@pytest.mark.parametrize(
    ("document", "reason", "shown"),
    [
        (archive(mixed_cases(9), split="held-out"), "is held-out", "had been seen before"),
        (archive(mixed_cases(9), mode="fixture", sourceMode="fixture"), "holds fixtures", "responses are fixtures"),
        (archive(mixed_cases(9), mode="replay", sourceMode="fixture"), "holds fixtures", "responses are fixtures"),
        (first_format(archive(mixed_cases(9), mode="replay")), "is a replay", "responses may be fixtures"),
    ],
)
def test_what_is_no_evidence_for_a_threshold_is_reported_as_such_and_not_certified(document, reason, shown):
    with pytest.raises(rehear.RehearError, match=reason):
        rehear.certify(save(document), out="kept")
    assert not Path("kept").exists()
    report = rehear.report("theirs", html="page.html")
    assert shown in Path("page.html").read_text(encoding="utf-8")
    assert bool(report.thresholds) == (document["split"] == "development")


def test_a_recipe_without_a_threshold_has_none_to_certify():
    document = archive(mixed_cases(9), thresholds=[], policy={})
    document["rows"] = [row | {"decisions": []} for row in document["rows"]]
    assert rehear.report(save(document)).min_confidence is None
    with pytest.raises(rehear.RehearError, match="takes none"):
        rehear.certify("theirs")


def test_replay_says_what_to_do_instead(rehear_cli):
    save(archive(mixed_cases(9)))
    assert "jev-recipes replay" in rehear_cli("replay", "theirs", "--out", "new", status=2).stderr
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda run: run.update(format=3), "format 3. Upgrade"),
        (lambda run: run.update(scoringRevision=3), "scoringRevision 3. Upgrade"),
        (lambda run: run.pop("format"), "is not a run"),
        (lambda run: run.update(cases=[], rows=[]), "damaged.*cases"),
        (lambda run: run.update(sourceMode="fixture"), "live run cannot have fixture"),
        (lambda run: run.update(split="held-out"), "where its policy was chosen"),
        (lambda run: run["rows"].pop(), "'case-19' does not have one case and one row"),
        (lambda run: run["cases"].pop(), "'case-19' does not have one case and one row"),
        (lambda run: run["rows"].append(run["rows"][0]), "'case-0' does not have one case"),
        (lambda run: run["cases"].append(run["cases"][0]), "the same id"),
        (lambda run: run["cases"][0].update(split="held-out"), "is a held-out case"),
        (lambda run: run["cases"][0].update(expected={"suggestedRoute": "legal"}), "different labels"),
        (lambda run: run["cases"][0]["input"].update(minConfidence="high"), "not a number"),
        (lambda run: run["rows"][0].update(correct=True), "does not follow from its result"),
        (lambda run: run["rows"][15].update(correct=False), "does not follow from its result"),
        (lambda run: run["rows"][0].update(ready=True), "does not follow from its result"),
        (lambda run: run["rows"][0]["decisions"].pop(), "one decision for each threshold"),
        (lambda run: [each.update(correct=True) for each in run["rows"][0]["decisions"]], "at its own threshold"),
        (lambda run: run["rows"][0].update(ready="yes"), r"rows\[0\].ready"),
    ],
)
def test_a_damaged_or_newer_archive_is_refused(edit, message):
    document = archive(mixed_cases(20))
    edit(document)
    with pytest.raises(rehear.RehearError, match=message):
        rehear.read_run(save(document))


@pytest.mark.parametrize("name", ["run.json", "run.json.gz"])
def test_a_truncated_or_oversized_file_is_refused(name, monkeypatch):
    file = save(archive(mixed_cases(20)), name)
    whole = file.read_bytes()
    for damaged in (whole[: len(whole) // 2], b"", b"\xff" * 99, whole[:30] + bytes(20) + whole[50:]):
        file.write_bytes(damaged)
        with pytest.raises(rehear.RehearError, match="is damaged"):
            rehear.read_run(file)
    monkeypatch.setattr(jev, "MAX_BYTES", 2**20)
    with pytest.raises(rehear.RehearError, match="more than the limit of 1 MiB"):
        rehear.read_run(save(" " * 2**21, name))


def test_an_unfinished_archive_is_named_as_such():
    save({"status": "running", "metadata": {"format": 2}}, "theirs/manifest.json")
    with pytest.raises(rehear.RehearError, match="jev-recipes did not finish"):
        rehear.read_run("theirs")


def test_certify_tells_a_log_from_an_archive(rehear_cli):
    save(archive(mixed_cases(9)))
    Path("log.csv").write_text("a,b,c\nx,x,1\n")
    assert "for prediction, confidence" in rehear_cli("certify", "log.csv", "--label", "a", status=2).stderr
    for source, flags in (("log.csv", {}), ("theirs", {"family": "customer"})):
        with pytest.raises(rehear.RehearError, match="column for label"):
            rehear.certify(source, **flags)


def test_the_commands_of_the_docs_run(rehear_cli):
    save(archive(mixed_cases(200)), "runs/before/run.json")
    save(archive(mixed_cases(200)), "runs/after/run.json.gz")
    *_, certified = (rehear_cli(*words) for words in commands("jev-recipes.md"))
    assert "In jev-recipes, set minConfidence to 0." in certified.stdout
