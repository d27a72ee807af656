import json
import sys
from dataclasses import dataclass

import msgspec
import numpy as np
import pytest
from support.cases import write_cases
from support.files import write
from support.runs import only_row
from support.server import Server

import rehear
from rehear.policy import Policy

NAN = float("nan")


def cases(count=1, expected=None, **fields):
    expected = expected or {"label": "billing"}
    return [
        {"id": f"case-{n}", "input": {"text": f"refund {n}"}, "expected": expected, "rationale": "r"} | fields
        for n in range(count)
    ]


def scored(label, score):
    return {"label": label, "score": score}


RANKING = [scored("legal", 0.02), scored("billing", 0.97), scored("shipping", 0.01)]


@pytest.mark.parametrize(
    ("answer", "confidence"),
    [
        (scored("billing", 0.97), 0.97),
        ([scored("billing", 0.97)], 0.97),
        ([{"label": "billing", "confidence": 0.97, "took": 3}], 0.97),
        (RANKING, 0.97),
        ([RANKING], 0.97),
        ([("legal", 0.03), ("billing", 0.97)], 0.97),
        ([("billing", 0.97)], 0.97),
        ((("billing",), np.array([0.97])), 0.97),
        ((np.array(["billing"]), np.array([1.00001])), 1),
        (scored(np.str_("billing"), np.float16(0.875)), 0.875),
        (("billing", 1.0000001), 1),
        (("billing", -1e-9), 0),
        (scored("billing", 0.1) | {"confidence": 0.97}, 0.97),
        (("billing", None), None),
        (("billing", NAN), None),
        (("billing", np.float32("inf")), None),
        (scored("billing", NAN), None),
        (scored("billing", 4.2), None),
        (scored("billing", 0.97) | {"confidence": None}, None),
        ({"label": "billing", "language": {"code": "en", "confidence": 0.99}}, None),
    ],
)
def test_an_ordinary_answer_is_gated_and_calibrated_on_one_confidence(answer, confidence):
    def classify(text):
        return answer

    row, is_ready = only_row(rehear.evaluate(classify, cases())), (confidence or 0) >= 0.8
    assert (row.correct, row.ready, row.confidence) == (True, is_ready, confidence)
    decided = rehear.decide(classify, {"text": "refund"})
    assert (decided["label"], decided["status"]) == ("billing", "ready" if is_ready else "review")


def test_a_score_is_a_confidence_only_beside_a_label():
    row = only_row(rehear.evaluate(lambda text: {"toxic": True, "score": 0.9}, cases(expected={"toxic": True})))
    assert (row.correct, row.ready, row.confidence) == (True, False, None)


@pytest.mark.parametrize("label", [["a", "b"], [], [{"name": "a", "start": 0}], [["a", 0], ["b", 4]], [7, 8, 9]])
def test_a_list_can_still_be_the_label_itself(label):
    assert only_row(rehear.evaluate(lambda text: label, cases(expected={"label": label}))).correct


@dataclass
class Tagged:
    label: frozenset
    confidence: float


@pytest.mark.parametrize("wrap", [lambda tags: (set(tags), 0.9), lambda tags: Tagged(frozenset(tags), 0.9)])
@pytest.mark.parametrize("tags", [list("abcdefgh"), [2, 10, 1024, 4096]])
def test_a_set_is_sorted(wrap, tags):
    assert only_row(rehear.evaluate(lambda text: wrap(tags), cases(expected={"label": tags}))).correct


def test_pythons_nan_from_a_url_or_a_command_means_review():
    line = json.dumps(scored("billing", NAN))
    write("app.py", f"import sys\nfor _ in sys.stdin:\n    print({line!r})\n")
    with Server(lambda request: line.encode()) as endpoint:
        for application in (endpoint.url, f"cmd:{sys.executable} app.py"):
            report = rehear.evaluate(application, cases(3)).report
            assert (report.correct, report.review) == (3, 3)


NESTED = """
def classify(text):
    sure = int(text.split()[-1]) % 2
    return {"intent": {"name": "billing", "confidence": 0.97 if sure else 0.3}, "language": {"confidence": 0.99}}
"""


def test_a_named_confidence_holds_from_the_run_to_production(rehear_cli):
    write("app.py", NESTED)
    labelled = cases(8, {"intent.name": "billing"})
    write_cases(labelled[:4] + [each | {"split": "held-out"} for each in labelled[4:]])
    evaluate = ("evaluate", "app.py:classify", "--cases", "cases.jsonl")

    unnamed = rehear_cli.json(*evaluate, "--out", "unnamed")["report"]
    assert (unnamed["ready"], unnamed["reliability"]) == (0, None)
    assert unnamed["causes"][0]["example"]["found"] == "intent.confidence"

    named = rehear_cli.json(*evaluate, "--out", "named", "--confidence", "intent.confidence", "--reuse", "unnamed")
    assert (named["report"]["ready"], named["report"]["usage"]["reusedRequests"]) == (2, 4)
    assert {row.confidence for row in rehear.read_run("named").rows()} == {0.3, 0.97}
    assert rehear.replay("named", min_confidence=0.2).report.ready == 4

    held_out = (*evaluate, "--split", "held-out", "--policy", "named", "--out", "final")
    assert "its confidence was" in rehear_cli(*held_out, "--confidence", "language.confidence", status=2).stderr
    assert rehear_cli.json(*held_out)["report"]["ready"] == 2
    decided = [rehear.decide("app.py:classify", {"text": f"refund {n}"}, policy="named") for n in (0, 1)]
    assert [(each["status"], each["confidence"]) for each in decided] == [("review", 0.3), ("ready", 0.97)]
    assert [found.status for found in rehear.audit(".").archives] == ["current"] * 3


def test_a_named_confidence_that_is_absent_is_not_replaced_by_another():
    run = rehear.evaluate(lambda text: ("billing", 0.9), cases(), model=rehear.Model(confidence="intent.confidence"))
    assert (only_row(run).ready, only_row(run).confidence) == (False, None)


def test_a_chat_models_source_of_confidence_is_no_path():
    with pytest.raises(rehear.RehearError, match="is a path in its answer"):
        rehear.evaluate(lambda text: "billing", cases(), model=rehear.Model(confidence="votes"))


def test_a_policy_of_the_first_release_lets_through_only_what_it_measured():
    def classify(text):
        return scored("billing", 0.97) if text == "scored" else ("billing", 0.97)

    selected_on = rehear.evaluate(classify, cases()).policy.selected_on
    old = Policy(0.8).frozen_on(
        msgspec.structs.replace(selected_on, identity=msgspec.UNSET, shared_inputs=msgspec.UNSET)
    )
    statuses = [rehear.decide(classify, {"text": text}, policy=old)["status"] for text in ("scored", "pair")]
    assert statuses == ["review", "ready"]


@pytest.mark.parametrize("count", [1, 4, 200])
@pytest.mark.parametrize(
    "answer",
    [[{"generated_text": "billing"}], ("billing", 0.9, "because"), ("billing", "0.9"), [0.1, 0.2, 0.7], [[0.1, 0.9]]],
)
def test_an_unknown_shape_stops_the_run_at_its_first_case(answer, count):
    asked = []
    with pytest.raises(rehear.Stopped, match="unknown shape") as stopped:
        rehear.evaluate(lambda text: asked.append(text) or answer, cases(count), concurrency=1)
    assert json.dumps(answer, separators=(",", ":")) in str(stopped.value)
    assert asked == ["refund 0"]


def test_an_unknown_shape_among_known_ones_fails_only_its_case():
    report = rehear.evaluate(lambda text: [{}] if text == "refund 7" else ("billing", 0.9), cases(10)).report
    assert (report.correct, report.errors) == (9, {"unknown-shape": 1})
