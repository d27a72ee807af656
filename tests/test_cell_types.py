"""Cells take the types that a function declares, and a label matches the answer that it spells."""

import json
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec
import numpy
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import write

import rehear
from rehear.archive.revisions import revision_of
from rehear.scoring.spellings import spelt
from rehear.scoring.stored import restore_scorer

TEXT = {"input": {"text": "text"}, "expected": {"label": "label"}}
REFUNDS = "amount,member,label\n20,True,approve\n900,False,refuse\n40,False,refuse\n"
AMOUNTS = {"input": {"amount": "amount", "member": "member"}, "expected": {"label": "label"}}


def labelled(*labels):
    rows = "".join(f't{number},"{label}"\n' for number, label in enumerate(labels))
    return rehear.CaseFile(write("a.csv", f"text,label\n{rows}"), **TEXT)


def returning(kind):
    def function(text): ...

    function.__annotations__["return"] = kind
    return function


@dataclass
class Prediction:
    label: list[str]
    confidence: float


class Pair(NamedTuple):
    label: bool
    confidence: float


@pytest.mark.parametrize(
    ("kind", "cell", "label"),
    [
        (tuple[int, float], "1", 1),
        (tuple[int, float | None], "1.0", 1),
        (int, "True", 1),
        ("tuple[bool, float]", "FALSE", False),
        (Pair, "1.0", True),
        (int | None, "None", None),
        (Literal["spam", "ham"], "Spam", "spam"),
        (tuple[str, float], "1", "1"),
        (str, "['a']", "['a']"),
        (Prediction, "['a', 'b']", ["a", "b"]),
        (list[str], "['a' 'b']", ["a", "b"]),
        (list[str], "[np.str_('a'), np.str_('b')]", ["a", "b"]),
        (dict[str, float], "billing", "billing"),
        (list[dict], "billing", "billing"),
        (tuple[list[str], numpy.ndarray], "billing", "billing"),
        ("NotImported", "007", "007"),
    ],
)
def test_a_label_takes_the_return_type(kind, cell, label):
    (case,) = rehear.read_cases(labelled(cell), returning(kind))
    assert repr(case.expected["label"]) == repr(label)


@pytest.mark.parametrize(
    ("kind", "cell", "message"),
    [
        (int, "spam", "must be integer"),
        (int, "nan", "the label is empty"),
        (bool, "<NA>", "the label is empty"),
        (list[str], "a,b", "must be array"),
        (list[int], "[0 1 ... 8 9]", "not valid JSON"),
    ],
)
def test_a_label_that_cannot_be_of_the_return_type_is_refused(kind, cell, message):
    with pytest.raises(rehear.InvalidCases, match=message):
        rehear.validate(returning(kind), labelled(cell))


@given(
    st.lists(st.text("ab ,'\"\\\né[", max_size=4), max_size=30)
    | st.lists(st.integers(-99, 99))
    | st.lists(st.booleans())
)
def test_a_list_is_read_as_python_and_numpy_write_it(items):
    for text in (str(items), str(numpy.array(items)), str(list(numpy.array(items, dtype=object))), json.dumps(items)):
        assert spelt(text) == items


def untyped(amount, member):
    return "approve" if member and amount < 100 else "refuse", 0.9


def by_parameters(amount: "float", member: "bool", client: "NotImported" = None):  # noqa: F821
    return untyped(amount, member)


@dataclass
class Refund:
    amount: float
    member: bool


class Claim(pydantic.BaseModel, strict=True):
    amount: float
    member: bool


def by_dataclass(refund: Refund):
    return untyped(refund.amount, refund.member)


class ByModel:
    def __call__(self, claim: "Claim | None"):
        return untyped(claim.amount, claim.member)


@pytest.mark.parametrize("function", [by_parameters, by_dataclass, ByModel()])
def test_inputs_take_the_types_of_the_parameters(function):
    cases = rehear.CaseFile(write("a.csv", REFUNDS), **AMOUNTS)
    assert rehear.evaluate(function, cases, out="run").report.correct == 3
    write("a.csv", REFUNDS.replace("40,False,refuse", "40,False,approve"))
    assert rehear.replay("run", cases=cases).report.correct == 2  # Without the function.
    write("a.csv", REFUNDS.replace("900", ""))
    with pytest.raises(rehear.InvalidCases, match=r"a\.csv:3: the column 'amount' is empty"):
        rehear.validate(function, cases)


def test_a_column_whose_meaning_is_unclear_is_named_before_anything_runs(rehear_cli):
    write("app.py", "def app(amount, member):\n    return 'approve' if member else 'refuse', 0.9\n")
    write("a.csv", REFUNDS)
    words = ["app.py:app", "--cases", "a.csv", "--input", "amount=amount", "--input", "member=member"]
    words += ["--expected", "label=label", "--text-column", "amount"]
    for command in (["validate"], ["evaluate", "--out", "run"]):
        message = rehear_cli(*command, *words, status=2).stderr
        assert "the column 'member' (such as True)" in message
        assert "add --json-column member to" in message
    assert rehear_cli.json("evaluate", *words, "--json-column", "member", "--out", "run")["report"]["correct"] == 3


@pytest.mark.parametrize("cells", [["1", "2,5", "unknown"], ["['a']", "[]"], ["TRUE", "nan", "nan"]])
def test_a_few_other_cells_do_not_make_a_column_text(cells):
    write("a.tsv", "text\tlabel\n" + "".join(f"{cell}\tx\n" for cell in cells))
    with pytest.raises(rehear.RehearError, match=r"json_columns=\['text'\]"):
        rehear.validate(returning(str), rehear.CaseFile("a.tsv", **TEXT))


@pytest.mark.parametrize("cells", [["hello", "42", "nan", "thanks"], ["007", "0042"], ["yes", "no"]])
def test_text_with_a_few_numbers_in_it_is_text(cells):
    write("a.csv", "text,label\n" + "".join(f"{cell},x\n" for cell in cells))
    assert [case.input["text"] for case in rehear.read_cases(rehear.CaseFile("a.csv", **TEXT), returning(str))] == cells


def answering(*answers):
    return lambda text: {"label": answers[int(text[1:])], "confidence": 0.9}


@pytest.mark.parametrize(
    ("yes", "no", "answers"),
    [
        ("1", "0", (1, 0)),
        ("1.0", "0.0", (1, 0)),
        ("4", "12", (4.0, 12.0)),
        ("4.0", "12.0", (4, 12)),
        ("True", "False", (True, False)),
        ("TRUE", "FALSE", (1, 0)),
        ("1", "0", (True, False)),
        ("yes", "no", (True, False)),
    ],
)
def test_an_untyped_answer_matches_the_label_that_spells_it(yes, no, answers):
    run = rehear.evaluate(answering(*answers, answers[1]), labelled(yes, no, yes), out="run")
    rows = sorted((row.expected["label"], row.actual["label"], row.correct) for row in run.rows())
    assert rows == sorted([(yes, yes, True), (no, no, True), (yes, no, False)])


def test_a_text_answer_matches_the_label_that_it_spells_and_nothing_looser():
    pairs = [(1, "1", True), (True, "true", True), (["a"], "['a']", True), (1, "2", False), (1, True, False)]
    pairs += [("007", 7, False), ("None", None, False), ("1.0", "1", False), (2, "true", False)]
    cases = [{"id": str(n), "input": {"text": f"t{n}"}, "expected": {"label": pair[0]}} for n, pair in enumerate(pairs)]
    run = rehear.evaluate(answering(*(answer for _, answer, _ in pairs)), cases, out="run")
    assert [row.correct for row in sorted(run.rows(), key=lambda row: row.id)] == [right for *_, right in pairs]


def test_an_archive_is_scored_again_by_the_rule_that_it_was_scored_by(rehear_cli):
    run = rehear.evaluate(answering(1, 0), labelled("1", "0"), out="run")
    rehear_cli("audit", "run")
    earlier = {key: value for key, value in run.info.scorer.items() if key in ("kind", "schema")}
    marks = [restore_scorer(spec).mark({"label": 1}, {"label": "1"}) for spec in (run.info.scorer, earlier)]
    assert [mark.correct for mark in marks] == [True, False]
    first = msgspec.structs.replace(run.info, format="rehear/1")
    assert "spells" in revision_of(first, next(run.checkpoints()))  # So an audit does not take it for damage.


def test_numbers_in_json_are_labels_for_a_recipe_that_wants_text():
    write("a.jsonl", '{"text": "a", "label": 1}\n{"text": 2024, "label": 0.0}\n')
    file = rehear.CaseFile("a.jsonl", input={"request": "text"}, expected={"suggestedRoute": "label"}, choices="routes")
    assert [(case.input["request"], case.expected["suggestedRoute"]) for case in rehear.read_cases(file, "route")] == [
        ("a", "1"),
        ("2024", "0"),
    ]


def test_null_is_a_label_where_the_user_says_so_and_no_input_where_the_type_forbids_it():
    cases = rehear.read_cases(rehear.CaseFile(labelled("1", "").path, **TEXT, null=""), returning(int))
    assert [case.expected["label"] for case in cases] == [1, None]
    for written, message in [("null", "the key 'amount' is null, but must be number"), ("NaN", "JSON has no NaN")]:
        write("a.jsonl", f'{{"amount": {written}, "member": true, "label": "x"}}')
        with pytest.raises(rehear.InvalidCases, match=message):
            rehear.validate(by_parameters, rehear.CaseFile("a.jsonl", **AMOUNTS))
