"""Rules for when an answer counts as its label."""

import json
from pathlib import Path

import pytest

import rehear
from rehear import RehearError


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
