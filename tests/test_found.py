"""Precision, recall and F1 for sets of tags and for extracted values."""

import csv
import json
import random
import shutil
import subprocess
import sys
from itertools import dropwhile
from pathlib import Path
from typing import Literal, TypedDict

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer
from support.docs import blocks, commands

import rehear
from rehear.evidence.acceptance import unmet
from rehear.reports.build import build_report
from rehear.reports.text.comparison import comparison_text
from rehear.reports.text.details import details

ROUNDING = 0.00051
SET = {"tags": "set"}


def run_of(labels, answers, match=None, family=None, returns=dict, **options):
    def application(n):
        return answers[n] | {"confidence": 0.99}

    application.__annotations__["return"] = returns
    cases = [
        {"id": f"c{n}", "family": family and family(n), "input": {"n": n}, "expected": label}
        for n, label in enumerate(labels)
    ]
    return rehear.evaluate(application, cases, match=match, max_cases=9999, max_requests=9999, **options)


def under(path, values):
    return [{path: value} for value in values]


def assert_equals_sklearn(field, labels, answers, averages=("micro", "macro")):
    binarizer = MultiLabelBinarizer().fit([*labels, *answers, ["~", "~~"]])
    tags = [tag for tag in binarizer.classes_ if not tag.startswith("~")]  # One column alone would be taken as binary.
    tables = binarizer.transform(labels), binarizer.transform(answers)
    scores = {
        average: precision_recall_fscore_support(*tables, labels=range(len(tags)), average=average, zero_division=0)
        for average in averages
    }
    for average in filter(None, averages):
        ours = [getattr(field, f"{average}_{measure}") or 0 for measure in ("precision", "recall", "f1")]
        assert ours == pytest.approx(scores[average][:3], abs=ROUNDING)
    if None in averages:
        rows = {row.label: (row.precision or 0, row.recall or 0, row.f1, row.cases) for row in field.labels}
        assert list(rows) == tags
        for tag, *theirs in zip(tags, *scores[None], strict=True):
            assert rows[tag] == pytest.approx(theirs, abs=ROUNDING)


TAGS = st.lists(st.sampled_from("abcde"), max_size=4)
VALUE = st.sampled_from([None, None, "x", "y", "z"])


@settings(max_examples=20)
@given(st.lists(st.tuples(TAGS, TAGS, VALUE, VALUE), max_size=20))
def test_figures_equal_scikit_learns_on_any_data(rows):
    tags, guessed, values, found = zip(*rows, (["a"], [], "x", "y"), strict=True)
    labels = [{"tags": each, "date": value} for each, value in zip(tags, values, strict=True)]
    answers = [{"tags": each, "date": value} for each, value in zip(guessed, found, strict=True)]
    fields = run_of(labels, answers, SET | {"date": "text"}).report.fields
    assert_equals_sklearn(fields["tags"], tags, guessed, ("micro", "macro", None))
    assert_equals_sklearn(fields["date"], *([[x] if x else [] for x in side] for side in (values, found)), ["micro"])


def test_figures_equal_scikit_learns_on_nlupp(shared):
    rows = [*map(json.loads, (shared / "data/nlupp/banking.jsonl").read_text(encoding="utf-8").splitlines())]
    dice = random.Random(0)
    labels = [{"tags": row["intents"], "slots": row["slots"], "date": row["slots"].get("date")} for row in rows]
    answers = []
    for row in rows:
        other = dice.choice(rows) if dice.random() < 0.3 else {"intents": [], "slots": {}}
        slots = {name: text for name, text in row["slots"].items() if dice.random() < 0.8} | other["slots"]
        tags = [tag for tag in reversed(row["intents"]) if dice.random() < 0.8] + other["intents"][:1]
        answers.append({"tags": tags, "slots": slots, "date": slots.get("date")})
    report = run_of(labels, answers, SET).report

    def sides(items):
        return ([items(each) for each in side] for side in (labels, answers))

    assert_equals_sklearn(report.fields["tags"], *sides(lambda x: x["tags"]), ("micro", "macro", None))
    assert_equals_sklearn(report.fields["slots"], *sides(lambda x: [*map(repr, x["slots"].items())]), ["micro"])
    assert_equals_sklearn(report.fields["date"], *sides(lambda x: [x["date"]] if x["date"] else []), ["micro"])
    by_key = next(row for row in report.fields["slots"].labels if row.label == "date")
    assert by_key.f1 == report.fields["date"].micro_f1
    assert (report.fields["date"].labels, report.confusion) == ([], {})


DATES = [f"{n} May" if n % 40 == 0 else None for n in range(400)]


def test_an_extractor_that_finds_nothing_does_not_look_good():
    run = run_of(under("date", DATES), under("date", [None] * 400), out="run")
    report, field = run.report, run.report.fields["date"]
    assert (report.accuracy, field.micro_precision, field.micro_recall, field.micro_f1) == (0.975, None, 0, 0)
    assert (report.suggested_min_confidence, report.certification.status) == (None, "seldom-found")
    with pytest.raises(rehear.NotCertified, match="hold 0 of the 10 values"):
        rehear.replay(run, target_accuracy=0.9)
    assert "its answers find nothing" in unmet(report, [])
    rehear.report(run, html="page.html")
    assert "<h1>Not yet: recall at date is 0.0%</h1>" in Path("page.html").read_text(encoding="utf-8")
    assert rehear.audit("run").archives[0].replay == "matched"


def test_losing_what_was_found_is_within_no_margin():
    labels = under("date", [f"{n} May" if n % 30 == 0 else None for n in range(600)])
    comparison = rehear.compare(run_of(labels, labels), run_of(labels, under("date", [None] * 600)), margin=0.08)
    assert comparison.tests.accuracy.no_worse
    assert not comparison.passed
    assert "F1 at 'date' is worse by more than 8 points" in comparison_text(comparison)


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        (Literal["a", "b"] | None, ["a", "b", None], "classes"),
        (bool, [True, False], "classes"),
        (str, ["a", "b"], "classes"),
        (str | None, ["a", "b", "b", None], "extracted"),
        (float, [1.5, 1.5], "extracted"),
        (str, [f"sentence {n}" for n in range(12)], "extracted"),
    ],
)
def test_the_declared_type_says_whether_values_are_classes(kind, values, expected):
    returns = TypedDict("Result", {"value": kind, "confidence": float})  # noqa: UP013
    report = run_of(under("value", values), under("value", values), returns=returns).report
    assert report.fields["value"].kind == expected
    assert bool(report.confusion) == bool(report.fields["value"].labels) == (expected == "classes")


def test_copies_in_a_family_are_little_more_evidence_and_order_changes_nothing():
    labels, answers = under("tags", [["a"], ["b"]] * 10), under("tags", [["a"], ["b"], ["b"], []] * 5)
    once = run_of(labels, answers, SET).report.fields["tags"].intervals95
    related = run_of(labels * 8, answers * 8, SET, family=lambda n: f"f{n % 20}")
    unrelated = run_of(labels * 8, answers * 8, SET).report.fields["tags"].intervals95
    for name, (low, high) in related.report.fields["tags"].intervals95.items():
        assert high - low >= 0.95 * (once[name][1] - once[name][0])
        assert high - low > 1.5 * (unrelated[name][1] - unrelated[name][0])
    assert build_report(related.info, [*related.rows()][::-1]).fields == related.report.fields


def test_a_failed_case_misses_its_tags():
    report = run_of(under("tags", [["a"], ["a", "b"]]), [{"tags": ["a"]}, {"error": "down"}], SET).report
    assert (report.fields["tags"].micro_precision, report.fields["tags"].micro_recall) == (1, 0.333)


def test_a_gain_in_recall_shows_though_no_more_cases_are_right():
    labels = under("tags", [["a", "b", "c"]] * 40)
    before, after = (run_of(labels, under("tags", [tags] * 40), SET) for tags in (["a"], ["a", "b"]))
    comparison = rehear.compare(before, after, html="page.html", markdown="page.md")
    figures = comparison.fields["tags"]
    assert (figures["microF1"].baseline, figures["microF1"].candidate) == (0.5, 0.8)
    assert [figures[name].verdict for name in ("microF1", "macroRecall")] == ["better", "better"]
    assert comparison.tests.accuracy.verdict == figures["microPrecision"].verdict == "not-distinguishable"
    for text in (comparison_text(comparison), *(Path(name).read_text("utf-8") for name in ("page.html", "page.md"))):
        assert "tags: micro F1" in text
        assert "tags=set" in text


def test_every_format_has_the_figures_the_rules_and_only_what_differs():
    label = {"tags": ["kept", "lost"], "slots": {"day": "same", "hour": "nine"}, "team": "alike"}
    answer = {"tags": ["odd", "kept"], "slots": {"day": "same", "hour": "ten"}, "team": "alike"}
    run = run_of([label], [answer], SET)
    rehear.report(run, html="page.html", markdown="page.md", junit="cases.xml", csv="rows.csv")
    rehear.report(run, html="bare.html", no_case_text=True)
    page, markdown, junit, bare = (
        Path(name).read_text("utf-8") for name in ("page.html", "page.md", "cases.xml", "bare.html")
    )
    assert msgspec.to_builtins(run.report.failures[0].mismatches) == [
        {"path": "tags", "missing": ["lost"], "extra": ["odd"]},
        {"path": "slots.hour", "expected": "nine", "actual": "ten"},
    ]
    for text in (details(run.report), markdown):
        assert 'tags: missing "lost"; slots.hour: "nine"' in text
        assert "50.0% (" in text
    assert "tags: extra odd; slots.hour: ten" in page
    assert "Micro F1" in bare
    assert not any(word in bare for word in ('"lost"', ">lost<", ">odd<", "nine"))
    assert 'tags: missing ["lost"], extra ["odd"]\nslots.hour: expected "nine", got "ten"' in junit
    assert 'name="fields.tags.microF1" value="0.5"' in junit
    assert all("tags=set" in text for text in (details(run.report), page, markdown, junit))
    (row,) = csv.DictReader(Path("rows.csv").read_text("utf-8-sig").splitlines())
    assert (row["match.tags"], row["missing.tags"], row["extra.tags"]) == ("set", '["lost"]', '["odd"]')


def test_the_example_of_a_function_runs():
    subprocess.run([sys.executable, "-c", blocks("scoring.md", "python")[0]], check=True)


def test_the_worked_example_goes_from_a_file_of_tags_to_a_certified_threshold(shared, rehear_cli):
    shutil.copy(shared / "data/nlupp/banking.jsonl", ".")
    subprocess.run([sys.executable, "-c", blocks("scoring.md", "python")[-1]], check=True)
    for words in dropwhile(lambda words: words[0] != "split", commands("scoring.md")):
        rehear_cli(*words)
    final = rehear.Run("runs/held-out")
    assert final.info.policy.selected_on.certified_accuracy == 0.8
    assert final.report.held_out.target != "missed"
    assert final.report.fields["detected"].micro_f1 > 0.85
    rows = list(final.rows())
    sides = ([getattr(row, side)["detected"] for row in rows] for side in ("expected", "actual"))
    assert_equals_sklearn(final.report.fields["detected"], *sides, ("micro", "macro", None))


def test_an_empty_object_is_a_label_that_earns_nothing():
    report = run_of(under("slots", [{}, {}, {"day": "today"}]), under("slots", [{}] * 3)).report
    assert (report.correct, report.fields["slots"].micro_recall, report.causes[0].code) == (2, 0, "seldom-found")
