import asyncio
import functools
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support.cases import write_cases
from support.files import write
from support.runs import only_row
from support.server import Reply, Server

import rehear


def cases(count=1, **fields):
    return [
        {"id": f"case-{n}", "input": {"text": f"refund {n}"}, "expected": {"label": "billing"}, "rationale": "r"}
        | fields
        for n in range(count)
    ]


@dataclass
class Ticket:
    text: str


def by_field(text):
    return "billing", 0.9 * text.startswith("refund")


def by_position(message: str):
    return {"label": "billing", "confidence": 0.9 * message.startswith("refund")}


def whole_input(given):
    return np.str_("billing"), np.float32(0.9) * given["text"].startswith("refund")


async def typed(ticket: Ticket):
    await asyncio.sleep(0)
    return "billing", 0.9 * ticket.text.startswith("refund")


def with_setting(text, *, confidence):
    return "billing", confidence


class Classifier:
    def __call__(self, text):
        return by_field(text)


@pytest.mark.parametrize(
    "function",
    [
        by_field,
        by_position,
        whole_input,
        typed,
        functools.partial(with_setting, confidence=0.9),
        Classifier(),
        Classifier().__call__,
    ],
)
def test_a_function_is_called_as_it_was_written_and_gated(function):
    run = rehear.evaluate(function, cases())
    assert (run.report.correct, run.report.ready, run.report.cost) == (1, 1, None)
    assert rehear.replay(run, min_confidence=0.95).report.ready == 0


@pytest.mark.parametrize(
    ("output", "ready", "code"),
    [
        ("billing", False, None),
        ({"label": "billing", "confidence": 1, "status": "review"}, False, None),
        ({"label": "billing", "confidence": 90}, False, "malformed"),
        ({"label": "billing", "confidence": True}, False, "malformed"),
        ({"error": "Model not loaded"}, False, "provider-error"),
        (object(), False, "call-failed"),
    ],
)
def test_nothing_is_ready_without_a_sound_confidence(output, ready, code):
    row = only_row(rehear.evaluate(lambda text: output, cases()))
    assert (row.ready, row.code, row.correct) == (ready, code, code is None)


def test_a_function_that_hangs_times_out():
    assert only_row(rehear.evaluate(lambda text: threading.Event().wait(30), cases(), timeout=0.05)).code == "timeout"


def test_two_versions_are_compared_and_replay_without_their_code(rehear_cli):
    write_cases(cases(3) + cases(5, split="held-out")[3:])
    for version, label in enumerate(("billing", "legal")):
        write("app.py", f"def classify(text):\n    return {label!r}, 0.9\n")
        rehear_cli("evaluate", "app.py:classify", "--cases", "cases.jsonl", "--out", f"v{version}")
    held_out = ("evaluate", "app.py:classify", "--cases", "cases.jsonl", "--split", "held-out", "--out", "final")

    assert "another model" in rehear_cli(*held_out, "--policy", "v0", status=2).stderr
    rehear_cli(*held_out, "--policy", "v1")
    Path("app.py").unlink()
    assert rehear_cli.json("replay", "v0")["report"]["correct"] == 3
    assert len(rehear_cli.json("compare", "v0", "v1")["changed"]) == 3


def test_the_file_that_sets_a_borrowed_function_up_is_part_of_its_name(rehear_cli):
    write("library.py", "class Model:\n    def predict(self, text):\n        return self.label, 0.9\n")
    write_cases(cases())
    for label, reuse in (("billing", ()), ("legal", ("--reuse", "billing"))):
        write("app.py", f"import library\nmodel = library.Model()\nmodel.label = {label!r}\n")
        rehear_cli("evaluate", "app.py:model.predict", "--cases", "cases.jsonl", "--out", label, *reuse)
    assert only_row(rehear.read_run("legal")).actual == {"label": "legal"}


def test_a_misspelt_field_and_a_missing_confidence_are_pointed_out(rehear_cli):
    write("app.py", "def classify(text):\n    return {'category': 'billing', 'score': 0.9}\n")
    printed = rehear_cli("evaluate", "app.py:classify", "--cases", write_cases(cases()), "--out", "run").stdout
    assert "No result has the expected path 'label'" in printed
    assert "gave no confidence" in printed


def test_an_http_endpoint_gets_the_input_and_is_retried(rehear_cli, monkeypatch):
    monkeypatch.setenv("APP_ACCESS", "let-me-in-123")
    replies = [{"label": "billing", "confidence": 0.9}, Reply({}, 503, {"retry-after-ms": 0})]
    with Server(lambda request: replies.pop()) as endpoint:
        flags = ("--cases", write_cases(cases()), "--out", "run", "--api-key-env", "APP_ACCESS")
        report = rehear_cli.json("evaluate", f"{endpoint.url}/classify", *flags)["report"]
    request = endpoint.requests[-1]
    assert (request.path, request.body, request.headers["authorization"]) == (
        "/classify",
        {"text": "refund 0"},
        "Bearer let-me-in-123",
    )
    assert (report["ready"], report["usage"]["attempts"]) == (1, 2)


ANSWER = """print(json.dumps({"label": json.loads(line)["text"], "confidence": 0.9}))"""


def run_program(body, count=12, **options):
    write(
        "app.py",
        f"import json, os, sys, time\nos.mkdir(f'started-{{os.getpid()}}')\nfor line in sys.stdin:\n    {body}\n",
    )
    own_text = [item | {"expected": {"label": item["input"]["text"]}} for item in cases(count)]
    return rehear.evaluate(f"cmd:{sys.executable} app.py", own_text, **options)


def test_a_command_is_started_once_for_each_call_in_flight(project):
    assert run_program(ANSWER, 50, concurrency=2).report.correct == 50
    assert len(list(project.glob("started-*"))) == 2


def test_a_command_may_end_after_each_answer():
    assert run_program(f"{ANSWER}; break").report.correct == 12


def test_a_shell_script_serves_too():
    script = write("app.sh", "#!/bin/sh\nwhile read -r line; do echo '[\"billing\", 0.9]'; done\n")
    script.chmod(0o700)
    assert rehear.evaluate("cmd:./app.sh", cases(3)).report.ready == 3


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("sys.exit('Out of memory')", "ended without an answer. Out of memory"),
        ("print('Loading...')", "not JSON: Loading..."),
        ("print('[INFO] Loading')", "not JSON: [INFO] Loading"),
        ("time.sleep(60)", "must flush its output"),
    ],
)
def test_a_commands_fault_fails_one_case_and_shifts_no_other_answer(fault, error):
    run = run_program(f"if 'refund 3' in line: {fault}\n    {ANSWER}", concurrency=1, timeout=3)
    (failure,) = run.report.failures
    assert failure.id == "case-3"
    assert error in failure.error


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [("cmd:no-such-program x", {}, "Cannot find the program"), (by_field, {"model": "openai:m"}, "its own model")],
)
def test_a_black_box_that_cannot_run_is_refused(recipe, options, message):
    with pytest.raises(rehear.RehearError, match=message):
        rehear.evaluate(recipe, cases(), **options)


def test_an_object_with_arguments_of_its_own_is_no_partial():
    classifier = Classifier()
    classifier.args, classifier.func = object(), None
    assert rehear.evaluate(classifier, cases()).report.correct == 1


def test_a_partial_is_the_same_model_wherever_its_arguments_are_in_memory():
    def classify(model, text):
        return model(text)

    models = [Classifier(), Classifier()]
    first, second = (rehear.evaluate(functools.partial(classify, model), cases()) for model in models)
    assert first.info.requested_model == second.info.requested_model


@pytest.mark.parametrize(
    ("parameters", "text"),
    [
        ("text, /", "text"),
        ("text: str | None", "text"),
        ("message: str | None", "message"),
        ("text: typing.Any", "text"),
        ("text: typing.Annotated[str, 'A ticket']", "text"),
        ("text: typing.Literal['refund 0']", "text"),
        ("text: 'typing.Missing'", "text"),
        ("text: dict", "text['text']"),
        ("message: str = ''", "message"),
        ("given=None", "given['text']"),
        ("*args", "args[0]['text']"),
        ("**fields", "fields['text']"),
    ],
)
def test_a_function_gets_its_input_whatever_its_signature(parameters, text):
    write("app.py", f"import typing\ndef classify({parameters}):\n    return {text}, 0.9\n")
    assert only_row(rehear.evaluate("app.py:classify", cases())).actual == {"label": "refund 0"}


def test_what_a_child_process_prints_stays_out_of_the_json(rehear_cli):
    write("app.py", "import os\ndef classify(text):\n    os.system('echo loading')\n    return 'billing', 0.9\n")
    printed = rehear_cli.json("evaluate", "app.py:classify", "--cases", write_cases(cases()), "--out", "run")
    assert printed["report"]["correct"] == 1


def test_one_lambda_is_not_answered_with_anothers_responses():
    first = rehear.evaluate(lambda text: ("billing", 0.9), cases())
    assert only_row(rehear.evaluate(lambda text: ("legal", 0.9), cases(), reuse=first)).actual == {"label": "legal"}


@pytest.mark.parametrize(
    "log",
    [
        "{'level': 30, 'time': 1, 'msg': 'handling'}",
        "{'event': 'classified', 'level': 'info', 'label': 'other', 'confidence': 0.5}",
        "{'status': 'warming up'}",
        "{'error': 'cache miss'}",
        "'working'",
        "42",
    ],
)
@pytest.mark.parametrize("when", ["True", "'refund 3' in line"])
def test_a_commands_log_line_shifts_no_answer(log, when):
    run = run_program(f"if {when}: print(json.dumps({log})); time.sleep(0.01)\n    {ANSWER}", concurrency=2)
    assert (run.report.correct, run.report.unrepeatable) == (12, None)


def test_a_log_line_after_each_answer_shifts_none():
    assert run_program(f"{ANSWER}; print(json.dumps({{'took': 3}}))", concurrency=1).report.correct == 12


def test_answers_with_no_confidence_are_told_from_log_lines():
    logged = "print(json.dumps({'level': 'info', 'message': 'handling'}))"
    assert run_program(f"{logged}; print(json.dumps({{'label': json.loads(line)['text']}}))").report.correct == 12


def test_a_line_that_cannot_be_told_from_an_answer_leaves_no_certificate_and_nothing_to_reuse():
    body = f"if 'refund 3' in line: print(json.dumps({{'label': 'draft', 'confidence': 0.1}}))\n    {ANSWER}"
    run = run_program(body, concurrency=1)
    assert "more answers than it was given inputs" in run.report.unrepeatable.finding
    assert (run.report.passed, run.report.thresholds) == (False, [])
    assert run_program(body, concurrency=1, reuse=run).report.usage.reused_requests == 0


@pytest.mark.parametrize("through", ["black box", "ctx.call"])
def test_the_concurrency_holds_after_a_timeout(through):
    inside, counts = set(), []

    def slow(text):
        inside.add(text)
        counts.append(len(inside))
        time.sleep(0.15)
        inside.remove(text)

    @rehear.recipe
    async def calling(given: dict, ctx: rehear.Context) -> dict:
        return await ctx.call("slow", slow, given["text"])

    subject = {"recipe": slow} if through == "black box" else {"recipe": calling, "client": print}
    assert rehear.evaluate(cases=cases(4), concurrency=1, timeout=0.03, **subject).report.errors == {"timeout": 4}
    assert counts == [1] * 4


def test_a_command_that_times_out_takes_its_children_with_it():
    write("app.sh", "(sleep 0.6; touch survived) & wait\n")
    assert only_row(rehear.evaluate("cmd:sh app.sh", cases(), timeout=0.1)).code == "timeout"
    time.sleep(0.8)
    assert not Path("survived").exists()
