import csv
import json
import random
import subprocess
import sys
from pathlib import Path

import pandas
import polars
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.docs import blocks, commands
from support.files import write

import rehear
from rehear.jsonio import dumps, loads
from rehear.review import Review

COLUMNS = {"label": "team", "prediction": "predicted", "confidence": "score"}
FLAGS = ("--label", "team", "--prediction", "predicted", "--confidence", "score")
APP = "def classify(text):\n    return 'billing', 0.99 if 'charged' in text else 0.3\n"


def log(count=600, seed=0, classes=("billing", "shipping", "account")):
    """A calibrated model."""
    chance, rows = random.Random(seed), []
    for number in range(count):
        label, other = chance.sample(classes, 2)
        score = round(1 - chance.random() ** 4 / 2, 3)
        predicted = label if chance.random() < score else other
        rows.append({"message": f"Ticket {number}.", "team": label, "predicted": predicted, "score": score})
    return rows


def saved(rows, name="log.csv"):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return name


def table(*rows):
    return write("log.csv", "\n".join(["team,predicted,score", *rows]) + "\n")


def plain(value, *left_out):
    found = loads(dumps(value))
    return {key: part for key, part in found.items() if key not in left_out}


def figures(run):
    return plain(run.report, "evidence", "latencyMs")


scores = st.sampled_from([None, 0, 0.07, 0.5, 0.8, 0.99995, 1]) | st.floats(0, 1)
alphabets = st.sampled_from([("a", "b", "A", "1", "é \u2028", "true"), (0, 1, 2), (True, False)])


@st.composite
def logs(draw):
    classes = draw(alphabets)
    labels, guesses = st.sampled_from(classes), st.sampled_from([*classes, None, "?"])
    rows = draw(st.lists(st.tuples(labels, guesses, scores, st.sampled_from([None, None, "f", "g"])), max_size=20))
    rows += [(classes[0], classes[0], draw(st.floats(0.5, 1)), None)] * draw(st.sampled_from([1, 70]))
    return [dict(zip(("team", "predicted", "score", "customer"), row, strict=True)) for row in rows]


@settings(max_examples=25)
@given(logs(), st.sampled_from([0.5, 0.8, 0.95]))
def test_the_archive_is_what_evaluate_makes_of_a_function_that_gives_those_predictions(rows, target):
    def application(row):
        logged = rows[row - 1]
        confidence = None if logged["predicted"] is None or logged["score"] is None else float(logged["score"])
        return {"label": logged["predicted"], "confidence": confidence}

    run = rehear.certify(rows, **COLUMNS, family="customer", target_accuracy=target)
    cases = [
        {"id": f"row-{n}", "family": row["customer"], "input": {"row": n}, "expected": {"label": row["team"]}}
        | {"rationale": "The file gives no rationale."}
        for n, row in enumerate(rows, 1)
    ]
    threshold = run.report.suggested_min_confidence
    live = rehear.evaluate(application, cases, min_confidence=threshold, target_accuracy=target, concurrency=1)

    def untimed(checkpoint):
        return plain(checkpoint, "durationMs") | {"exchanges": [plain(x, "durationMs") for x in checkpoint.exchanges]}

    assert [dumps(plain(row, "durationMs")) for row in run.rows()] == [
        dumps(plain(row, "durationMs")) for row in live.rows()
    ]
    assert list(map(untimed, run.checkpoints())) == list(map(untimed, live.checkpoints()))
    assert figures(run) == figures(live)
    of_the_run = ("runId", "createdAt", "evaluatedAt", "recording")
    of_the_source = ("requestedModel", "modelSettings", "endpoint", "identity", "signature", "log")
    assert plain(run.info, *of_the_run, *of_the_source) == plain(live.info, *of_the_run, *of_the_source)
    assert run.policy.selected_on.certified_accuracy == live.policy.selected_on.certified_accuracy


def test_the_page_of_the_docs_goes_from_a_log_to_production(rehear_cli):
    saved(log())
    write("app.py", APP)
    first, _, decision = (rehear_cli(*words) for words in commands("logs.md"))

    policy, rows = rehear.Policy.read("runs/log"), log()
    expected = rehear.stats.certify_threshold(
        [row["score"] for row in rows], [row["team"] == row["predicted"] for row in rows]
    )
    assert (policy.min_confidence, policy.selected_on.certified_accuracy) == (expected.min_confidence, 0.95)
    assert f"Certified threshold: {expected.min_confidence:g}." in first.stdout
    assert "logged responses" in Path("log.html").read_text(encoding="utf-8")
    assert json.loads(decision.stdout) == {"label": "billing", "confidence": 0.99, "status": "ready"}
    subprocess.run([sys.executable, write("example.py", blocks("logs.md", "python")[0])], check=True)


def test_a_log_that_proves_nothing_exits_1_and_keeps_its_run(rehear_cli):
    found = rehear_cli.json("certify", saved(log(20)), *FLAGS, "--out", "run", status=1)
    assert (found["archive"], found["policy"]["selectedOn"]["certifiedAccuracy"]) == ("run", None)
    assert found["report"]["certification"]["status"] == "too-few-cases"


def test_a_page_inside_the_run_is_refused_before_the_run_is_made(rehear_cli):
    rehear_cli("certify", saved(log(20)), *FLAGS, "--out", "run", "--html", "run/page.html", status=2)
    assert not Path("run").exists()


def test_replay_review_compare_and_audit_take_it_as_any_run():
    rows = [row | {"id": name} for row, name in zip(log(), ["aB", "Ab", *range(598)], strict=True)]
    run = rehear.certify(rows, **COLUMNS, id="id", out="runs/first")
    looser = rehear.replay(run, target_accuracy=0.85, out="runs/looser")
    assert figures(looser) == figures(rehear.certify(rows, **COLUMNS, id="id", target_accuracy=0.85))
    assert looser.report.ready > run.report.ready

    mistake = run.report.failures[0]
    with Review("runs/first", "a test") as review:
        review.correct(mistake.id, mistake.actual)
    rehear.review("runs/first", export="reviewed.jsonl")
    corrected = rehear.replay(run, cases="reviewed.jsonl", out="runs/corrected")
    assert (corrected.report.correct, corrected.report.families) == (run.report.correct + 1, 600)

    flawless = [row | {"predicted": row["team"]} for row in reversed(rows)]
    assert rehear.compare(run, rehear.certify(flawless, **COLUMNS, id="id")).tests.accuracy.verdict == "better"
    audit = rehear.audit("runs")
    assert (audit.passed, [each.replay for each in audit.archives]) == (True, ["matched"] * 3)


def test_a_file_and_both_kinds_of_frame_give_one_run():
    rows = log(200, classes=(0, 1, 2))
    rows[3]["score"] = rows[5]["predicted"] = rows[8]["team"] = None
    frame = pandas.DataFrame(rows)
    frame.to_csv("pandas.csv")
    frame.to_parquet("log.parquet")
    sources = (saved(rows), "pandas.csv", "log.parquet", frame, frame.convert_dtypes(), polars.DataFrame(rows))
    first, *others = (rehear.certify(source, **COLUMNS, text="message") for source in sources)

    assert (first.report.cases, first.report.correct) == (199, sum(row["team"] == row["predicted"] for row in rows))
    assert [(figures(run), run.info.dataset_fingerprint) for run in others] == [
        (figures(first), first.info.dataset_fingerprint)
    ] * 5


def test_equal_rows_are_no_family_and_rows_with_no_family_are_each_their_own(rehear_cli):
    rows = [{"message": "Hi", "team": "a", "predicted": "a", "score": 0.9, "customer": "c"} for _ in range(100)]
    assert rehear.certify(rows, **COLUMNS, text="message").report.families == 100
    assert rehear.certify(rows, **COLUMNS, family="customer").report.suggested_min_confidence is None

    for row, missing in zip(rows, ["", "<NA>", "nan"] * 30, strict=False):
        row["customer"] = missing
    shown = rehear_cli("certify", saved(rows), *FLAGS, "--family", "customer", "--out", "run", status=1).stdout
    assert "100 development cases in 91 families" in shown
    assert "Rows of the log with no family: 90." in shown


@pytest.mark.parametrize(
    ("rows", "right"),
    [
        (["1,1.0,0.9", "0,0.0,0.9", "1,0.0,0.9"], 2),
        (["True,1,0.9", "FALSE,0.0,0.9", "True,no,0.9"], 2),
        (["1.0,true,0.9", "0.0,False,0.9", "1.0,0.5,0.9", "1.0,timeout,0.9"], 2),
        (["250.0,250.00,0.9", "250.01,250.01,0.9"], 1),
        (["007,7,0.9", "7,7,0.9"], 1),
        (["NA,NA,0.9", "EU,NA,0.9"], 1),
    ],
)
def test_numbers_and_booleans_match_in_any_spelling_and_codes_only_in_their_own(rows, right):
    run = rehear.certify(table(*rows), **COLUMNS, out="run")
    assert (run.report.cases, run.report.correct) == (len(rows), right)
    assert rehear.audit("run").passed


def test_what_is_missing_never_goes_through_and_is_counted():
    rows = ["a,a,1.0000001", 'a,a,"0,9"', "a,a,", "a,a,NaN", "a,a,NA", "a,,0.99", ",a,0.99", "b,b,-1e-9"]
    run = rehear.certify(table(*rows), **COLUMNS)
    assert [(row.confidence, row.ready) for row in run.rows()] == [
        (1, True),
        (0.9, True),
        *[(None, False)] * 4,
        (0, False),
    ]
    assert plain(run.report.evidence.log) == {"unlabelled": 1, "withoutPrediction": 1}
    assert [(cause.code, cause.cases) for cause in run.report.causes] == [("no-confidence", 4)]


def test_a_word_that_may_mean_no_label_must_be_settled():
    file = table("a,a,0.9", "None,a,0.9")
    with pytest.raises(rehear.RehearError, match="may be a class"):
        rehear.certify(file, **COLUMNS)
    assert [rehear.certify(rehear.CaseFile(file, null=null), **COLUMNS).report.cases for null in ("None", "")] == [1, 2]


@pytest.mark.parametrize(
    ("rows", "options", "problem"),
    [
        (["a,a,0.5", "a,a,97.5"], {}, r"log.csv:3: the confidence is 97.5.* percentages"),
        (["a,a,0.5%"], {}, "It is a percentage"),
        (["a,a,-2.3"], {}, "logits.* log-probabilities"),
        (["a,a,inf"], {}, "must be from 0 to 1"),
        (["a,a,high"], {}, '"high" is not a number'),
        (["Billing,billing,0.9"], {}, "only in letter case"),
        (["spam,1,0.9", "ham,0,0.9"], {}, 'labels are "ham", "spam", and the predictions "0", "1"'),
        ([",a,0.9"], {}, "No row of log.csv has a label"),
        (["a,a,0.9", "a,a"], {}, "log.csv:3: has 2 cells"),
        ([], {}, "no rows"),
        (["a,a,0.9"], {"prediction": "Team"}, "three different columns"),
        (["a,a,0.9"], {"family": "teams"}, "has no column 'teams'"),
        (["a,a,0.9", "a,a,0.9"], {"id": "team"}, "log.csv:3: repeats the id"),
        (["a,a,0.9", "b,c,0.9"], {"probability_of": "a"}, "one of two classes"),
        (["a,a,0.9", "a,sk-planted-0123456789/abcdef,0.9"], {}, "log.csv:3: holds a credential"),
    ],
)
def test_a_log_that_cannot_be_meant_is_refused_with_its_cause(rows, options, problem, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted-0123456789/abcdef")
    with pytest.raises(rehear.RehearError, match=problem):
        rehear.certify(table(*rows), **COLUMNS | options, out="run")
    assert not Path("run").exists()


def test_the_probability_of_one_class_is_named_and_can_be_converted(rehear_cli):
    own = log(classes=(0, 1))
    of_one = [row | {"score": row["score"] if row["predicted"] else round(1 - row["score"], 3)} for row in own]
    intended = rehear.certify(own, **COLUMNS)
    assert intended.report.evidence.log.probability_of is None

    shown = rehear_cli("certify", saved(of_one), *FLAGS, "--target-accuracy", 0.999, "--out", "run", status=1).stdout
    assert "certify again with --probability-of 1." in " ".join(shown.split())
    assert "not accurate enough" not in " ".join(shown.split())
    assert figures(rehear.certify(of_one, **COLUMNS, probability_of=1)) == figures(intended)


def test_the_policy_gates_only_the_application_that_was_named_and_only_as_it_was():
    write("app.py", APP + "LOG = 'log.csv'\n")
    untied = rehear.certify(saved(log()), **COLUMNS)
    tied = rehear.certify("log.csv", **COLUMNS, application="app.py:classify")
    with pytest.raises(rehear.RehearError, match=r"again with .*application"):
        rehear.Decider("app.py:classify", policy=untied.policy)

    saved(log(700))
    assert rehear.decide("app.py:classify", {"text": "Hello"}, policy=tied.policy)["status"] == "review"
    write("app.py", APP.replace("0.3", "0.98"))
    with pytest.raises(rehear.RehearError, match="frozen for another model"):
        rehear.Decider("app.py:classify", policy=tied.policy)


def test_a_logged_text_is_no_held_out_case():
    write("app.py", APP.replace("text", "body"))
    run = rehear.certify(log(), **COLUMNS, text="message", application="app.py:classify", out="run")

    def held_out(*texts):
        rest = {"split": "held-out", "expected": {"label": "billing"}, "rationale": "Money."}
        cases = [{"id": text, "input": {"body": text}} | rest for text in texts]
        return rehear.evaluate("app.py:classify", cases, split="held-out", policy=run.policy)

    assert held_out("I was charged", "Hello").report.ready == 1
    with pytest.raises(rehear.RehearError, match=r"held 1 case of the held-out split.*ticket 7"):
        held_out("ticket 7.", "Hello")
