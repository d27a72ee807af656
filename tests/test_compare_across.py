"""Runs of the same cases by other recipes, applications, logs and wordings."""

import random

import pytest
from support.cases import ROUTES, case, mixed_cases, scripted
from support.files import write
from support.pages import case_data
from support.runs import fixture_run
from support.triage import TRIAGE

import rehear

TEXTS = [f"{'legal' if n < 5 else 'billing'} 0.9 #{n}" for n in range(40)]


def reworded(cases, wording="Charges and refunds"):
    return [each | {"input": each["input"] | {"routes": ROUTES | {"billing": wording}}} for each in cases]


def classify(text):
    return scripted(text, ROUTES)


def sheet(**columns):
    """It has no ids, so rehear makes them up from the inputs and their names."""
    file = write("tickets.csv", "text,team\n" + "".join(f"{text},billing\n" for text in TEXTS))
    return rehear.CaseFile(file, **columns)


def routed():
    return fixture_run(
        sheet(input={"request": "text"}, expected={"suggestedRoute": "team"}, constants={"routes": ROUTES})
    )


def logged(rows, **columns):
    return rehear.certify(rows, label="team", prediction="guess", confidence="sure", **columns)


def log_rows(wrong=5):
    rows = enumerate(TEXTS)
    return [
        {"id": n, "text": text, "team": "billing", "guess": "legal" if n < wrong else "billing", "sure": 0.9}
        for n, text in rows
    ]


def test_another_recipe_is_compared_and_named():
    write("triage.py", TRIAGE)
    cases = [case(1), case(2, "legal")]
    found = rehear.compare(fixture_run(cases), fixture_run(cases, "triage.py:triage"))
    assert (found.recipe, found.differences[0]) == ("route and triage", 'recipe: "route" -> "triage"')
    assert [(change.id, change.after.ready) for change in found.changed] == [("case-2", False)]


def test_another_wording_is_compared_and_named_without_its_text():
    cases = mixed_cases(20)
    found = rehear.compare(fixture_run(cases), fixture_run(reworded(cases)))
    assert [line.partition(":")[0] for line in found.differences] == ["inputs", "shared input routes"]
    assert "Charges" not in "".join(found.differences)
    assert (found.changed, found.tests.accuracy.candidate_counts) == ([], (10, 20))


def test_another_wording_hides_no_other_case_or_label():
    base = fixture_run([case(1), case(2)])
    for cases, message in [
        ([case(1), case(2, confidence=0.5)], r"1 case with another input \('case-2'\)"),
        ([case(1), case(2, expected="legal")], r"1 case with another answer key \('case-2'\)"),
        ([case(1), case(2), case(3)], r"1 case only in the candidate \('case-3'\)"),
        ([case(1), case(2, id="other"), case(3, id="case-2")], r"another input \('case-2'\)"),
    ]:
        with pytest.raises(rehear.RehearError, match=message):
            rehear.compare(base, fixture_run(reworded(cases)))


def test_a_black_box_is_paired_whatever_it_calls_the_input_and_the_answer():
    def mended(text):
        return classify(text.replace("legal 0.9 #0", "billing 0.9"))

    before, after = routed(), rehear.evaluate(mended, sheet(input={"text": "text"}, expected={"label": "team"}))
    found = rehear.compare(before, after, html="page.html")

    (change,) = found.changed
    assert (change.before.actual, change.after.actual) == ({"suggestedRoute": "legal"}, {"suggestedRoute": "billing"})
    assert {row.id: row.correct for row in after.rows()}[change.candidate_id]
    assert found.differences[-1] == "answer path: suggestedRoute -> label"
    assert "legal 0.9 #0" in str(case_data(rehear.comparison_html(found, (before, after))))


def test_a_run_may_be_given_more_of_each_case_but_not_something_else():
    def given(**fields):
        inputs = [{name: f"{start} {n}" for name, start in fields.items()} for n in range(3)]
        cases = [
            {"id": str(n), "input": each, "expected": {"label": "a"}, "rationale": "-"} for n, each in enumerate(inputs)
        ]
        return rehear.evaluate(lambda ticket: ("a", 0.9), cases)

    more = given(body="Hello", channel="mail")
    assert rehear.compare(given(text="Hello"), more).differences[-1] == "input channel: none -> given"
    for other in (given(body="Hello", channel="chat"), given(text="Goodbye")):
        with pytest.raises(rehear.RehearError, match="3 cases with another input"):
            rehear.compare(more, other)


@pytest.mark.parametrize("seed", range(3))
def test_a_log_is_paired_by_its_text_in_any_order(seed):
    rows = log_rows(wrong=2)
    random.Random(seed).shuffle(rows)
    for baseline in (routed(), logged(log_rows(), text="text")):
        found = rehear.compare(baseline, logged(rows, text="text"))
        assert sum(change.after.correct and not change.before.correct for change in found.changed) == 3
        assert all(change.after.correct >= change.before.correct for change in found.changed)


def test_a_log_without_text_is_paired_by_its_ids():
    baseline = fixture_run([case(n, id=str(n)) for n in range(40)])
    found = rehear.compare(baseline, logged(log_rows(), id="id"))
    assert [change.id for change in found.changed if not change.after.correct] == list("01234")
    assert found.differences[-1] == "input request: given -> none"
    with pytest.raises(rehear.RehearError, match="paired by its ids alone"):
        rehear.compare(baseline, logged(log_rows()))


def test_families_count_whichever_run_knows_of_them():
    related = [row | {"customer": row["id"] // 10} for row in log_rows(wrong=10)]
    runs = logged(log_rows(wrong=0), id="id"), logged(related, id="id", family="customer")
    assert rehear.compare(runs[0], logged(related, id="id")).tests.accuracy.verdict == "worse"
    assert rehear.compare(*runs).tests.accuracy.verdict == "not-distinguishable"
    assert rehear.compare(*runs[::-1]).tests.accuracy.verdict == "not-distinguishable"


def test_tags_at_another_path_are_compared():
    def tagging(path, tags):
        cases = [
            {"id": str(n), "input": {"text": f"#{n}"}, "expected": {path: ["a", "b"]}, "rationale": "-"}
            for n in range(30)
        ]
        return rehear.evaluate(lambda text: {path: tags, "confidence": 0.9}, cases, match={path: "set"})

    recall = rehear.compare(tagging("tags", ["a", "b"]), tagging("topics", ["a"])).fields["tags"]["microRecall"]
    assert (recall.baseline, recall.candidate, recall.verdict) == (1, 0.5, "worse")
