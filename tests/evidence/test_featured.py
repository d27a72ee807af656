"""A good model can be accepted on each featured dataset, and a poor one cannot."""

import json
from collections import Counter

import pytest
from support.answers import answering

import rehear
from rehear import catalog

YES = {"present", "keep", "stalled", "retry", "same"}
LEVELS = {
    "intent": ["none", "curious", "evaluating", "ready", "committed"],
    "fidelity": ["poor", "low", "fair", "high", "exact"],
    "effort": ["low", "medium", "high"],
}
FOR_REVIEW = {"unclear", "ambiguous", "__review__"}


def right_answers(case, request):
    """The answer that the case's labels call for, to each labelled question of one request."""
    answers, questions, batch = {}, request["questions"], request["state"].get("requests")
    first = next(iter(questions))
    start = case["input"]["requests"].index(batch[0]) if batch else 0  # Each batch numbers its questions from 0.
    for path, label in case["expected"].items():
        if path == "suggestedSelection":
            ids = [item["id"] for value in case["input"].values() if isinstance(value, list) for item in value]
            answers[first] = case["expected"]["verdict"] if label is None else f"candidate_{ids.index(label)}"
        elif path in LEVELS:
            answers[path if path in questions else first] = str(LEVELS[path].index(label))
        elif label != "matched":
            part = path.split(".")[1] if "." in path else first
            ending = f"_{int(part) - start}" if part.isdigit() else part
            for name in (name for name in questions if name.endswith(ending)):
                is_gate = questions[name]["type"] == "noul"
                answers[name] = ("yes" if label in YES else "no") if is_gate else label or "__review__"
    return answers


def with_a_mistake(answers, questions):
    """The first answer is changed to one that a recipe acts on."""
    name, right = next(iter(answers.items()))
    offered = {"noul": ["yes", "no"], "score": ["0", "1"]}.get(questions[name]["type"]) or questions[name]["criteria"]
    return answers | {name: next(label for label in offered if label not in {right, *FOR_REVIEW})}


def asked(request):
    return json.dumps([request["state"], request["questions"]], sort_keys=True)


@pytest.mark.parametrize("name", catalog.FEATURED)
def test_one_confident_mistake_is_accepted_and_one_in_ten_is_not(server, name):
    cases = {}
    for case in map(json.loads, (catalog.dataset_folder(name) / "cases.jsonl").read_bytes().splitlines()):
        rehear.decide(name, case["input"], client=(client := answering()))
        cases |= dict.fromkeys(map(asked, client.requests), case)

    def held_out_run(out, wrong=()):
        def respond(request):
            case = cases[asked(request.body)]
            answers = right_answers(case, request.body)
            answers = with_a_mistake(answers, request.body["questions"]) if case["id"] in wrong else answers
            return answering(**{question: f"{label} 0.99" for question, label in answers.items()})(request.body)

        server.respond = respond
        _, run = rehear.suite(name, out=out, split="both", model="jev-1.13.0", budget=5).runs
        rows = list(rehear.read_run(run.archive).rows())
        assert {row.id for row in rows if not row.correct} == set(wrong)
        return rows, run.summary.acceptance.unmet

    rows, unmet = held_out_run("always-right")
    assert unmet == []

    # What a mistake costs depends only on how many ready cases its family has, and whether it was one of them.
    ready = Counter(row.family for row in rows if row.ready)
    for case_id in {(ready[row.family], row.ready): row.id for row in rows}.values():
        assert held_out_run(case_id, [case_id])[1] == [], case_id

    _, unmet = held_out_run("worse", sorted(row.id for row in rows if row.ready)[::10])
    assert any("ready cases right" in reason for reason in unmet)


def test_the_featured_suite_needs_no_project_prices_or_folder(server, rehear_cli):
    command = ["suite", "--featured", "--model", "jev-1.13.0", "--budget", 5]
    assert "Saved in .rehear/suite." in rehear_cli(*command).stdout
    sent = len(server.requests)
    runs = rehear_cli.json(*command)["runs"]
    assert [(run["name"], run["passed"]) for run in runs] == [(name, True) for name in catalog.FEATURED]
    assert len(server.requests) == sent
