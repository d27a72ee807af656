"""The web starter, as a real process on a port of its own."""

import csv
import http.client
import json
import re
import signal
import subprocess
import sys
import threading
import tomllib
from collections import Counter
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.cases import system_one
from support.files import write
from support.pages import PHONE, click, fits_its_window, visiting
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


def test_in_chromium_the_fitted_model_asks_then_routes(start, browser):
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


def outcome_of(port, message):
    _, reply = post(port, {"request": message})
    return reply["route"] or {"propose_question": "question", "review": "person"}[reply["action"]]


def test_ordinary_messages_that_it_never_learnt_end_as_they_should(start):
    messages = tomllib.loads(Path(__file__).with_name("ordinary_messages.toml").read_text(encoding="utf-8"))
    with Path("train.csv").open(encoding="utf-8") as file:
        learnt = {row["request"].casefold().strip(".?!") for row in csv.DictReader(file)}
    wanted = {message: outcome for outcome, some in messages.items() for message in some}
    evaluated = [json.loads(line)["input"]["request"] for line in Path("cases.jsonl").read_bytes().splitlines()]
    assert not learnt & {message.casefold().strip(".?!") for message in [*wanted, *evaluated]}
    port = start()

    got = {message: outcome_of(port, message) for message in wanted}

    missed = {message: outcome for message, outcome in got.items() if outcome != wanted[message]}
    assert set(missed.values()) <= {"question", "person"}, "None may go to the wrong queue."
    assert max(Counter(map(wanted.get, missed)).values(), default=0) <= 2, missed
    assert not missed.keys() & {"I was charged twice", "I can't log in", "I'd like to order a pizza"}


def test_it_fits_once_and_again_when_its_cases_change_and_serves_what_was_measured(start):
    def fitted():
        return {folder: folder.stat().st_mtime_ns for folder in Path(".rehear").iterdir()}

    rows = Path("train.csv").read_text(encoding="utf-8").splitlines(keepends=True)[::4]
    write("train.csv", "".join(rows))
    model = subprocess.check_output([sys.executable, "learning.py"], encoding="utf-8").strip()
    compare_strategies(["route", "strategies.py:primary"], "cases.jsonl", model=model, out="run")
    assert outcome_of(start("--policy", "run/primary/policy.json"), "Please refund the double charge") == "billing"
    first = fitted()
    assert outcome_of(start(), "The llama ate my quota") != "billing"
    assert fitted() == first

    write("train.csv", "".join([*rows, *(f"The llama ate {whose} quota,billing,\n" for whose in ("our", "the", "a"))]))
    assert outcome_of(start(), "The llama ate my quota") == "billing"
    assert first.items() < fitted().items()


def test_a_hanging_model_ends_the_turn_with_a_person(start, server):
    released = threading.Event()
    server.respond = lambda request: released.wait(60) and system_one(request.body)
    port = start("--model", "jev-1.13.0", "--desk", write("hasty.toml", "max_seconds = 0.2" + DESK))
    try:
        _, reply = post(port, {"request": "present 0.9"})
    finally:
        released.set()
    assert (reply["action"], reply["reason"]) == ("review", "timed-out")


def test_the_page_says_so_when_the_model_hangs_and_sends_a_double_click_once(start, server, each_browser):
    released = threading.Event()
    server.respond = lambda request: released.wait(60) and system_one(request.body)
    port = start("--model", "jev-1.13.0", "--desk", write("hasty.toml", "max_seconds = 1" + DESK))
    try:
        with visiting(each_browser, f"http://127.0.0.1:{port}/", viewport=PHONE) as page:
            page.fill("#text", "present 0.9")
            click(page, "#send", times=2)
            expect(page.locator("#log p")).to_have_text(
                ["present 0.9", "A person should read this. The model took too long."], timeout=30_000
            )
            assert fits_its_window(page)
    finally:
        released.set()
    assert len(server.requests) == 1


def test_a_real_chat_model_answers_clarify(start, llama_server):
    """The model is tiny, so its verdict is not asserted, only that the turn follows from it."""
    desk = write("desk.toml", Path("desk.toml").read_text(encoding="utf-8").replace("seconds = 15", "seconds = 30"))
    port = start("--model", "openai:smol", "--base-url", f"{llama_server}/v1", "--desk", desk)
    for message in ("I need help", "I was charged twice and want a refund"):
        status, reply = post(port, {"request": message})
        check, *routing = reply["trace"]
        assert (status, check["stage"], check["requirementId"]) == (200, "clarify", "topic")
        assert 0 <= check["confidence"] <= 1
        if check["confidence"] < 0.8:
            assert (reply["reason"], routing) == ("clarification-uncertain", [])
        elif check["verdict"] == "present":
            assert [stage["stage"] for stage in routing] == ["primary"]
        else:
            assert (reply["action"], reply["reason"]) == ("propose_question", f"{check['verdict']}-information")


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
    ("file", "content", "message"),
    [
        ("desk.toml", "routes = {}", "routes"),
        ("desk.toml", "routes = [", "Cannot start"),
        ("desk.toml", DESK, "the expected route 'account'"),
        ("desk.toml", DESK.replace('"Faults"', '"Faults", account = "Logins"'), "must both name 'when'"),
        ("train.csv", "request,route,lacks\nHello, a refund,billing,\n", "train.csv, line 2"),
        ("train.csv", "request,route,lacks\nThe café's bill,billing,\n", "as UTF-8"),
    ],
    ids=["no routes", "not TOML", "unknown route", "untaught requirement", "stray comma", "encoding"],
)
def test_a_faulty_desk_is_named_at_start_up(file, content, message):
    Path(file).write_text(content, encoding="cp1252")
    done = subprocess.run(
        [sys.executable, "serve.py", "--port", "0"], capture_output=True, encoding="utf-8", timeout=60
    )
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)
