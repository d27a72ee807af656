"""Rules for when an answer counts as its label."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

import rehear
from rehear import RehearError
from rehear.evidence.audit.rows import RowAudit
from rehear.reports.wording import cautions
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import Matcher, Matchers


@dataclass
class Ticket:
    text: str


@dataclass
class Line:
    name: str
    price: float


@dataclass
class Tagged:
    tags: list[Literal["card", "fee"]]
    team: str
    codes: list[int]
    lines: list[Line]


def echo(answer, n):
    return {"label": answer, "confidence": 0.9}


def cases_of(*pairs, split="development", start=0):
    return [
        {"id": f"c{n}", "split": split, "input": {"answer": answer, "n": n}, "expected": {"label": label}}
        for n, (label, answer) in enumerate(pairs, start)
    ]


def verdicts(run):
    return [row.correct for row in sorted(run.rows(), key=lambda row: int(row.id[1:]))]


RULES = {
    "exact": ([("a", "a")], [("a", "A"), (["a", "b"], ["b", "a"])]),
    "text": (
        [("Café  Noir", " cafe\u0301 noir"), ("STRASSE", "straße"), ({"a": ["X"]}, {"a": ["x"]}), (None, None)],
        [("cafe", "café"), ("a.", "a"), ("", None), (["a", "b"], ["b", "a"]), ({"a": "x"}, {"A": "x"})],
    ),
    "set": (
        [(["a", "b"], ["b", "a", "a"]), ("a, b", ["b", "a"]), ("a", ["a"]), ([], None), ("1;2", [2.0, 1])],
        [(["a", "b"], ["a"]), (["a"], ["A"]), ([], ["a"]), ([1], [True]), (["a,b"], ["a", "b"])],
    ),
    "text+set": ([(["New York", "b"], ["B", "new  york"])], [(["a"], ["a", "b"])]),
    "any": (
        [(["a", "b"], "b"), ("a", "a"), (["a", None], None), (["1", "2"], 2), ([["a"], ["b"]], ["b"])],
        [(["a", "b"], "c"), (["a", "b"], ["a", "b"]), ("Paris, France", "France"), (["a"], "A")],
    ),
    "any+text": ([(["NYC", "New York"], "new york")], [(["NYC"], "york")]),
    "near:0.01": (
        [(1, 1.01), (1.0, 0.99), ("2.5", 2.509), ({"x": [1]}, {"x": [1.001]}), (None, None)],
        [(1, 1.0101), (0, None), (None, 0), (1, "one"), (10**30, 10**30 + 1)],
    ),
    "near:2%": ([(-200, -204), (0, 0)], [(200, 204.1), (0, 0.001)]),
    "any+near:1": ([([10, 20], 21)], [([10, 20], 15)]),
}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_accepts_what_it_names_and_nothing_else(rule):
    right, wrong = RULES[rule]
    run = rehear.evaluate(echo, cases_of(*right, *wrong), match={"label": rule}, out="run")
    assert verdicts(run) == [True] * len(right) + [False] * len(wrong)
    assert rehear.audit("run").archives[0].replay == "matched"


def test_a_development_run_is_scored_again_offline_and_says_so(rehear_cli):
    Path("app.py").write_text("def tags(text):\n    return text.split()[::-1], 0.9\n")
    Path("cases.tsv").write_text("text\ttags\na b\ta,b\nb c\tb; c\nc\tc\nd e\t['d', 'e']\n")
    table = ["--cases", "cases.tsv", "--input", "text=text", "--expected", "label=tags"]
    rehear_cli("evaluate", "app.py:tags", *table, "--out", "exact")
    rehear_cli("evaluate", "app.py:tags", *table, "--match", "label=set", "--out", "direct")
    rehear_cli("replay", "exact", "--match", "label=set", "--out", "again")
    exact, direct, again = map(rehear.Run, ("exact", "direct", "again"))
    assert [run.report.correct for run in (exact, direct, again)] == [0, 4, 4]
    assert [(each.kind, each.after) for each in again.info.amendments] == [("match", "label=set")]
    assert json.loads(Path("again/policy.json").read_text())["selectedOn"]["match"] == {"label": "set"}
    assert rehear.replay(again, min_confidence=0.5).report.correct == 4
    assert rehear.replay(again, match={"label": "exact"}).info.match == {}
    with pytest.raises(RehearError, match="different rules: exact equality and label=set"):
        rehear.compare(exact, again)


def test_a_held_out_run_takes_the_rules_of_its_policy_and_no_others():
    cases = cases_of(("a", "A")) + cases_of(("b", "B"), split="held-out", start=1)
    policy = rehear.evaluate(echo, cases, match={"label": "text"}, out="dev").policy
    with pytest.raises(RehearError, match="chosen under label=text, so it cannot be tested under label=any"):
        rehear.evaluate(echo, cases, split="held-out", policy=policy, match={"label": "any"})
    held_out = rehear.evaluate(echo, cases, split="held-out", policy=policy, out="test")
    assert (held_out.report.correct, held_out.report.evidence.match) == (1, {"label": "text"})
    with pytest.raises(RehearError, match="replays only under its policy's rules"):
        rehear.replay(held_out, match={"label": "exact"})


def test_a_run_resumes_only_under_its_own_rules():
    cases = cases_of(("a", "A"), ("b", "B"))
    with pytest.raises(rehear.Stopped):
        rehear.evaluate(echo, cases, match={"label": "text"}, out="run", max_requests=1)
    with pytest.raises(RehearError, match="`match` is another"):
        rehear.evaluate(echo, cases, out="run", resume=True)
    assert rehear.evaluate(echo, cases, match={"label": "text"}, out="run", resume=True).report.correct == 2


@pytest.mark.parametrize(
    ("match", "message"),
    [
        ({"lable": "text"}, r"no case labels \(did you mean 'label'\?\)"),
        ({"label": "txet"}, r"Unknown rule 'txet' \(did you mean 'text'\?\)"),
        ({"label": "near"}, "near takes one tolerance"),
        ({"label": "near:-1"}, "near takes one tolerance"),
        ({"label": "near:1"}, "needs a number"),
        ({"label": "set+any"}, "do not combine"),
        ({"label": "missing.py:check"}, "Cannot find the file"),
        ({"label": len}, r"a function of \(expected, actual\)"),
        ({"confidence": "near:1"}, "is metadata"),
        ("text", "match is a dict"),
    ],
)
def test_a_faulty_rule_is_refused_before_anything_runs(match, message):
    with pytest.raises(RehearError, match=message):
        rehear.evaluate(echo, cases_of(("a", "a")), match=match, out="run")
    assert not Path("run").exists()


@rehear.recipe
async def typed(given: Ticket, ctx: rehear.Context) -> Tagged:
    return Tagged(["fee", "card"], "billing", [1, 2], [Line("Tea ", 1.004), Line("milk", 2.0)])


@pytest.mark.parametrize(
    ("rule", "path", "cell", "label"),
    [
        ("set", "tags", "card,fee", ["card", "fee"]),
        ("set", "tags", "Card; FEE", ["card", "fee"]),
        ("set", "tags", "['card', 'fee']", ["card", "fee"]),
        ("set", "tags", "{'card', 'fee'}", ["card", "fee"]),
        ("set", "tags", "['card' 'fee']", ["card", "fee"]),
        ("set", "tags", "[card, fee]", ["card", "fee"]),
        ("set", "tags", "card", ["card"]),
        ("set", "tags", "", []),
        ("set", "codes", "2|1", [2, 1]),
        ("any", "team", "billing, sales", ["billing", "sales"]),
        ("any", "team", "Paris, France; billing", ["Paris, France", "billing"]),
        ("any", "team", '["a,b"]', ["a,b"]),
    ],
)
def test_a_cell_is_read_to_suit_its_rule(rule, path, cell, label):
    with Path("cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("input.text", f"expected.{path}"), ("hello", cell)])
    assert rehear.validate(typed, "cases.csv", match={path: rule}).development == 1
    assert rehear.read_cases("cases.csv", typed, match={path: rule})[0].expected == {path: label}


@pytest.mark.parametrize(
    ("match", "expected", "message"),
    [
        ({"tags": "set"}, {"tags": "card,fees"}, r"cannot be \"fees\" \(did you mean 'fee'"),
        ({"team": "any"}, {"team": ["billing", 3]}, "cannot be 3"),
        ({"team": "any"}, {"team": []}, "lists no accepted answer"),
        ({}, {"team": ["billing", "sales"]}, "the result has string there"),
        ({"teams": "any"}, {"team": "a"}, r"not in the recipe's result \(did you mean 'team'"),
        ({"lines.*.nam": "text"}, {"lines.0.name": "a"}, r"did you mean 'lines.\*.name'"),
    ],
)
def test_labels_are_held_to_the_type_under_their_rule(match, expected, message):
    with pytest.raises(RehearError, match=message):
        rehear.validate(typed, [{"id": "a", "input": {"text": "a"}, "expected": expected}], match=match)


def test_a_star_covers_every_position_and_a_closer_rule_wins():
    expected = {"lines.0.name": "tea", "lines.1.name": "MILK", "lines.0.price": 1, "lines.1.price": 2.1}
    match = {"lines.*.name": "text", "lines.1.name": "exact", "lines.*.price": "near:0.01"}
    run = rehear.evaluate(typed, [{"id": "a", "input": {"text": "a"}, "expected": expected}], match=match, client=dict)
    assert next(run.rows()).wrong == ["lines.1.name", "lines.1.price"]
    assert run.info.match == match


def test_choices_are_the_members_and_each_accepted_answer_must_be_offered():
    Path("cases.tsv").write_text("text\tteam\nA charge\tbilling,refunds\nA parcel\tshipping\n")
    columns, match = {"input": {"request": "text"}, "expected": {"suggestedRoute": "team"}}, {"suggestedRoute": "any"}
    first, _ = rehear.read_cases(rehear.CaseFile("cases.tsv", **columns, choices="routes"), "route", match=match)
    assert list(first.input["routes"]) == ["billing", "refunds", "shipping"]
    routes = {"routes": {"billing": "Charges", "shipping": "Parcels"}}
    with pytest.raises(RehearError, match="refunds"):
        rehear.validate("route", rehear.CaseFile("cases.tsv", **columns, constants=routes), match=match)


CHECKS = """from pathlib import Path

Path("loaded").touch()

def starts(expected, actual):
    return actual.startswith(expected)
"""


def test_a_function_scores_and_no_archive_makes_it_run():
    Path("checks.py").write_text(CHECKS)
    match = {"label": "checks.py:starts"}
    cases = cases_of(("a", "ab"), ("b", "ab")) + cases_of(("c", "cd"), split="held-out", start=2)
    run = rehear.evaluate(echo, cases, match=match, out="run")
    assert verdicts(run) == [True, False]
    Path("loaded").unlink()
    with pytest.raises(RehearError, match=r"Name it again, with match=\{'label': 'FILE.py:starts'\}"):
        rehear.replay("run")
    with pytest.raises(RehearError, match="Name it again"):
        rehear.evaluate(echo, cases, split="held-out", policy=run.policy)
    (finding,) = rehear.audit("run").archives
    assert finding.status == "not-checked"
    assert "Those verdicts were taken as stored" in finding.unchecked[0]
    rehear.report("run", html="page.html", csv="rows.csv", markdown="page.md", junit="cases.xml")
    assert not Path("loaded").exists()
    assert rehear.replay("run", match=match).info.amendments == []
    assert rehear.evaluate(echo, cases, split="held-out", policy=run.policy, match=match).report.correct == 1
    Path("checks.py").write_text(CHECKS.replace("startswith", "endswith"))
    with pytest.raises(RehearError, match="cannot be tested under"):
        rehear.evaluate(echo, cases, split="held-out", policy=run.policy, match=match)
    assert verdicts(rehear.replay("run", match=match)) == [False, True]


def test_two_functions_of_one_file_are_two_rules():
    def within(limit):
        return lambda expected, actual: abs(expected - actual) <= limit

    functions = [within(1), within(2), lambda a, b: a < b, lambda a, b: a > b, lambda a, b: a.real > b]
    rules = {rehear.evaluate(echo, cases_of((1, 2)), match={"label": each}).info.match["label"] for each in functions}
    assert len(rules) == len(functions)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda expected, actual: 1 / actual > 0, "<lambda> raised ZeroDivisionError"),
        (lambda expected, actual: actual > 0 or "no", "returned 'no', not True or False"),
    ],
)
def test_a_function_that_gives_no_verdict_fails_the_case_and_loses_no_answer(function, message):
    run = rehear.evaluate(echo, cases_of((1, 1), (0, 0)), match={"label": function}, out="run")
    assert (run.report.correct, run.report.errors, run.report.passed) == (1, {"matcher-error": 1}, False)
    assert message in run.report.failures[0].error
    assert rehear.audit("run").passed
    assert rehear.replay(run, match={"label": "exact"}).report.correct == 2


def test_a_verdict_from_outside_counts_only_for_a_path_that_waits_for_one():
    key = AnswerKey({}, matchers=Matchers(essay=Matcher(outside="elsewhere")))
    result, expected = {"essay": "a", "label": "x"}, {"essay": "a", "label": "y"}
    assert key.mark(result, expected).wrong == ["essay", "label"]
    assert key.mark(result, expected, {"essay": True, "label": True}).wrong == ["label"]


def test_the_audit_scores_again_by_the_stored_rule():
    run = rehear.evaluate(echo, cases_of(("a", "A")), match={"label": "text"}, out="run")
    run.info.scorer["match"] = {"label": "any"}
    assert "does not follow from its case and result" in next(RowAudit(run).faults())[1]


def test_a_datasets_rules_serve_baseline_check_suite_and_audit(rehear_cli):
    Path("app.py").write_text("def echo(answer, n):\n    return {'label': answer, 'confidence': 0.9}\n")
    Path("checks.py").write_text(CHECKS)
    folder = Path("evals/echo")
    folder.mkdir(parents=True)
    (folder / "dataset.json").write_text('{"recipe": "app.py:echo"}')
    cases = cases_of(("a", "A"), ("b", "bc"), ("c", "C")) + cases_of(("d", "de"), split="held-out", start=3)
    (folder / "cases.jsonl").write_text("".join(json.dumps(case | {"rationale": "So."}) + "\n" for case in cases))
    Path("rehear.toml").write_text('[dataset.echo]\nmatch = { label = "text" }\n')
    assert rehear.baseline().runs[0].summary.correct == 2
    assert rehear.check().passed
    Path("rehear.toml").write_text('[dataset.echo]\nmatch = { label = "checks.py:starts" }\n')
    assert "was scored by label=text" in rehear_cli("check", "--offline", status=2).stderr
    assert rehear.baseline(offline=True).runs[0].summary.correct == 1
    assert rehear.check(offline=True).checks[0].comparison.changed == []
    assert [each.replay for each in rehear.audit().archives] == ["matched", "matched"]
    assert [each.summary.correct for each in rehear.suite(out="suite", split="both").runs] == [1, 1]
    Path("rehear.toml").write_text("")
    assert rehear.baseline(offline=True).runs[0].summary.evidence.match == {}


@pytest.mark.parametrize(
    ("label", "answer", "before", "advised"),
    [
        ("a b", "a  b", "exact", "text"),
        ("Billing", "billing", "exact", "text"),
        ("a,b", "b, a", "exact", "set"),
        (["a", "b"], ["B", "a"], "exact", "set+text"),
        ("a,b", ["a", "b"], "exact", "set"),
        (["a", "b"], "b", "exact", "any"),
        (["a", "b"], "B", "any", "any+text"),
        (["a"], ["A"], "set", "set+text"),
    ],
)
def test_a_near_miss_names_the_rule_that_mends_it(label, answer, before, advised):
    run = rehear.evaluate(echo, cases_of((label, answer)), match={"label": before})
    assert f"`rehear replay RUN --match label={advised}`" in " ".join(cautions(run.report))
    assert rehear.replay(run, match={"label": advised}).report.correct == 1


@pytest.mark.parametrize(
    ("app", "file", "columns", "rule"),
    [
        ("plain", "accepted-answers.jsonl", ("input", "ideal"), "any"),
        ("tags", "multi-label.jsonl", ("text", "labels"), "set"),
        ("tag_set", "multi-label.jsonl", ("text", "labels"), "set"),
        ("tags", "comma-labels.tsv", ("text", "labels"), "set"),
        ("title_case", "tickets.csv", ("text", "team"), "text"),
        ("plain", "assertions.csv", ("text", "__expected"), lambda cell, got: cell.split(":")[-1].strip() in got),
    ],
)
def test_other_peoples_files_come_out_right(shared, app, file, columns, rule):
    folder = shared / "faults/inputs"
    cases = rehear.CaseFile(folder / file, input={"text": columns[0]}, expected={"label": columns[1]})
    exact = rehear.evaluate(f"{folder}/apps.py:{app}", cases)
    assert exact.report.accuracy < 1
    assert rehear.replay(exact, match={"label": rule}).report.accuracy == 1
    assert rehear.evaluate(f"{folder}/apps.py:{app}", cases, match={"label": rule}).report.accuracy == 1
