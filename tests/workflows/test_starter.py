"""The web starter, as a real process on a port of its own."""

import http.client
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.cases import system_one
from support.files import write
from support.server import Reply, answer_anything

import rehear
from rehear.workflows import compare_strategies

pytestmark = pytest.mark.usefixtures("example")

DESK = """
max_questions = 1
routes = { billing = "Payments", technical = "Faults" }
requirements = [
    { id = "topic", description = "The topic", question = "About what?" },
    { id = "when", description = "The date", question = "Since when?" },
]
"""


@pytest.fixture
def start():
    processes = []

    def start(*flags):
        command = [sys.executable, "serve.py", "--port", "0", *flags]
        processes.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8"))
        return int(re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1])

    yield start
    for process in processes:
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=30)
        assert process.returncode == 0


def post(port, body, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    connection.request("POST", "/api/turn", data, {"Content-Type": "application/json"} | headers)
    response = connection.getresponse()
    assert response.headers["Cache-Control"] == "no-store"
    return response.status, json.loads(response.read())


def test_in_chromium_the_embedded_model_asks_then_routes(start, browser):
    from playwright.sync_api import expect

    page = browser.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.goto(f"http://127.0.0.1:{start()}/")

    def say(label, text, reply):
        page.get_by_label(label).fill(text)
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_role("main")).to_contain_text(reply, timeout=30_000)

    say("What do you need help with?", "   ", "The request or an answer is blank.")
    say("What do you need help with?", "I need help", "What were you trying to do")
    say("Your answer", "I was charged twice on my invoice and want a <b>refund</b>", "Proposed queue: billing")
    expect(page.get_by_role("log")).to_contain_text("<b>refund</b>")
    page.get_by_role("button", name="New request").click()
    say("What do you need help with?", "Hello?", "What were you trying to do")
    say("Your answer", "Please just help me", "A person should read this. The answer did not settle")
    assert problems == []


def test_each_way_a_turn_can_end(start, server):
    checks = []

    def respond(request):
        if "questions" not in request.body:
            return answer_anything(request)
        if "route" in request.body["questions"]:
            return system_one(request.body)
        if not checks:
            return Reply({"error": "private detail"}, status=400)
        response = system_one(request.body)
        for (name, question), script in zip(request.body["questions"].items(), checks, strict=True):
            response["answers"] |= system_one({"state": script, "questions": {name: question}})["answers"]
        return response

    server.respond = respond
    port = start("--model", "jev-1.13.0", "--strategy", "cascade", "--desk", write("two.toml", DESK))
    yes, no, answered = "present 0.9", "missing 0.9", [{"requirementId": "topic", "text": "A bill"}]
    for scripts, text, answers, outcome in [
        ([no, no], "x", [], ("propose_question", "missing-information", "topic")),
        ([yes, "ambiguous 0.9"], "x", [], ("propose_question", "ambiguous-information", "when")),
        ([no, "present 0.79"], "x", [], ("review", "clarification-uncertain", None)),
        ([no, no], "x", answered, ("review", "unresolved-answer", None)),
        ([yes, no], "x", answered, ("review", "question-limit", None)),
        ([yes, yes], "technical 0.9", answered, ("propose_route", "primary-ready", "technical")),
        ([yes, yes], "technical 0.5", [], ("review", "fallback-review", None)),
        ([yes, yes], "__review__ 0.9", [], ("review", "no-clear-route", None)),
        ([], "x", [], ("review", "clarification-failed", None)),
    ]:
        checks[:] = scripts
        _, reply = post(port, {"request": text, "answers": answers})
        assert (reply["action"], reply["reason"], reply["route"] or reply["requirementId"]) == outcome
        assert "private detail" not in json.dumps(reply)


def test_it_serves_a_strategy_under_its_frozen_policy(start, server):
    compare_strategies(
        ["route", "strategies.py:primary"], "cases.jsonl", model="jev-1.13.0", min_confidence=0.6, out="run"
    )
    routes = rehear.Policy.read("run/primary").selected_on.shared_inputs["routes"]
    desk = write("plain.toml", "[routes]\n" + "".join(f'{name} = "{text}"\n' for name, text in routes.items()))
    port = start("--policy", "run/primary/policy.json", "--desk", desk)
    assert [post(port, {"request": f"technical {sure}"})[1]["route"] for sure in (0.6, 0.59)] == ["technical", None]


def test_foreign_pages_and_bad_input_are_refused_before_any_model_call(start, server):
    port = start("--model", "jev-1.13.0")
    turn, answer = {"request": "Hello"}, {"requirementId": "topic", "text": "A bill"}
    for status, body, headers in [
        (403, turn, {"Host": f"elsewhere.example:{port}"}),
        (403, turn, {"Origin": "http://elsewhere.example"}),
        (403, turn, {"Origin": "null"}),
        (415, turn, {"Content-Type": "text/plain"}),
        (413, b"", {"Content-Length": "1000000000"}),
        (411, b"", {"Content-Length": "-1"}),
        (400, b"{", {}),
        (400, b'{"request": "\xff"}', {}),
        (400, b"[" * 60_000, {}),
        (400, {"request": "x" * 12_001}, {}),
        (400, turn | {"routes": {}}, {}),
        (400, turn | {"answers": [answer, answer]}, {}),
        (400, turn | {"answers": [answer | {"requirementId": "other"}]}, {}),
    ]:
        assert post(port, body, **headers)[0] == status, (body, headers)
    assert server.requests == []
    assert post(port, turn, Origin=f"http://127.0.0.1:{port}")[0] == 200


@pytest.mark.parametrize(
    ("desk", "message"),
    [("routes = {}", "routes"), ("routes = [", "Cannot start"), (DESK, "needs `present` and `missing` examples")],
)
def test_a_faulty_desk_is_named_at_start_up(desk, message):
    Path("desk.toml").write_text(desk, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "serve.py", "--port", "0"], capture_output=True, encoding="utf-8", timeout=60
    )
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)
