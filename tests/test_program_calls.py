"""The calls that a `cmd:` program makes to models, through the loopback recorder."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support.applications import COST, PRICES, echo, failure, tickets
from support.docs import commands
from support.files import REPOSITORY, edit, write
from support.needs import required
from support.runs import every_byte, only_row
from support.server import KEY, RESET, Reply, Server

import rehear

PROGRAM = """
import http.client, json, os, sys, urllib.error, urllib.parse, urllib.request
BASE = os.environ["OPENAI_BASE_URL"]

def asking(text):
    return json.dumps({"model": "chat-model", "max_tokens": 9, "messages": [{"content": text}]}).encode()

def chat(text):
    headers = {"Authorization": "Bearer " + "literal-" + "4f9c2e7a1b", "Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(BASE + "/chat/completions", asking(text), headers)) as reply:
        label, confidence, _ = json.load(reply)["choices"][0]["message"]["content"].split()
    return {"label": label, "confidence": float(confidence)}

def raw(target, body=asking("a"), **headers):
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(BASE).netloc)
    connection.request("POST", target, body, headers)
    return connection.getresponse()

PATH = urllib.parse.urlsplit(BASE).path
%s
for line in sys.stdin:
    print(json.dumps(answer(json.loads(line)["text"])))
"""


@pytest.fixture(autouse=True)
def echoing(server):
    server.respond = echo


def program(code="answer = chat"):
    return f"cmd:{shlex.quote(sys.executable)} {write('app.py', PROGRAM % code)}"


def test_each_call_is_recorded_with_its_own_case_and_a_changed_program_replays(server):
    run = rehear.evaluate(program(), tickets(12), prices=PRICES, budget=1, out="run")
    assert (run.report.correct, run.report.cost["estimated"]) == (12, pytest.approx(12 * COST))
    for checkpoint in run.checkpoints():
        assert checkpoint.exchanges[1].request["messages"] == [{"content": checkpoint.case.input["text"]}]
    assert {request.headers["authorization"] for request in server.requests} == {"Bearer literal-4f9c2e7a1b"}
    assert {request.headers["content-type"] for request in server.requests} == {"application/json"}
    assert b"4f9c2e7a1b" not in every_byte("run")
    assert rehear.audit("run").passed

    changed = program("answer = lambda text: chat(text) | {'label': 'shipping'}")
    assert rehear.replay(run, recipe=changed, allow_changed_recipe=True).report.correct == 0
    assert rehear.evaluate(changed, tickets(12), reuse=run).report.usage.reused_requests == 12
    with pytest.raises(rehear.RehearError, match="never recorded"):
        rehear.replay(run, recipe=program("answer = lambda text: chat(text + '!')"), allow_changed_recipe=True)
    assert len(server.requests) == 12


def test_the_budget_stops_a_program_which_then_resumes(server):
    with pytest.raises(rehear.Stopped, match="after 2 of 5 cases"):
        rehear.evaluate(program(), tickets(5), prices=PRICES, budget=0.0015, concurrency=1, out="run")
    assert rehear.evaluate(program(), tickets(5), prices=PRICES, budget=1, out="run", resume=True).report.correct == 5
    assert len(server.requests) == 5


def test_the_recorder_needs_its_token_and_reaches_only_the_endpoint(server):
    with Server(echo) as other:
        host = other.url.removeprefix("http://")
        code = f"""
def answer(text):
    refused = ["/openai/v1/chat/completions", "/wrong/openai/v1/chat/completions", "{other.url}" + PATH, "/"]
    root = PATH.removesuffix("/v1")
    statuses = [raw(target).status for target in refused]
    statuses += [raw(root + path, Host="{host}").status for path in ("//{host}/a", "/@{host}/b", "/../../c")]
    return {{"label": "billing", "statuses": statuses, "base": BASE}}
"""
        rows = list(rehear.evaluate(program(code), tickets(2), concurrency=2).rows())
        assert not other.requests
    assert [row.result["statuses"] for row in rows] == [[404] * 4 + [200] * 3] * 2
    assert {request.headers["host"] for request in server.requests} == {server.url.removeprefix("http://")}
    assert len({row.result["base"].split("/")[3] for row in rows}) == 2
    assert all(row.result["base"].startswith("http://127.0.0.1:") for row in rows)


def test_a_redirect_is_not_followed(server):
    with Server(echo) as other:
        server.respond = lambda request: Reply({}, 302, {"Location": f"{other.url}/v1/models"})
        with pytest.raises(rehear.Stopped, match="redirects are not followed"):
            rehear.evaluate(program(), tickets(1))
        assert not other.requests


def test_a_proxy_carries_the_call_but_never_sees_the_token(server, monkeypatch):
    with Server(echo) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert rehear.evaluate(program(), tickets(1)).report.correct == 1
    assert [request.path for request in proxy.requests] == [f"{server.url}/v1/chat/completions"]


@pytest.mark.parametrize(("reply", "raised"), [(failure(503), "HTTPError"), (RESET, "RemoteDisconnected")])
def test_a_programs_own_retries_send_nothing(server, reply, raised):
    code = """
def answer(text):
    for _ in range(3):
        try:
            return chat(text)
        except OSError as error:
            failure = type(error).__name__
    return {"label": failure}
"""
    server.respond = lambda request: reply
    assert only_row(rehear.evaluate(program(code), tickets(1), retries=1)).result["label"] == raised
    assert len(server.requests) == 2


def test_a_chunked_request_is_recorded_and_audio_is_passed_on(server):
    code = """
def answer(text):
    assert raw(PATH + "/audio/speech").read() == b"\\xff\\xfb sound"
    reply = raw(PATH + "/chat/completions", iter([asking(text)[:9], asking(text)[9:]]))
    return [json.load(reply)["choices"][0]["message"]["content"].split()[0], 0.9]
"""
    run = rehear.evaluate(program(code), tickets(1), prices=PRICES, budget=1)
    assert (run.report.correct, run.report.usage.input_tokens) == (1, 100)
    assert (run.report.cost, run.info.budget.unpriced_calls) == (None, 1)


def test_the_vendors_sdks_stream_through_it(server):
    code = """
import anthropic
def answer(text):
    with anthropic.Anthropic().messages.stream(**json.loads(asking(text))) as events:
        return [events.get_final_text().split()[0], 0.9]
"""
    report = rehear.evaluate(program(code), tickets(2), prices=PRICES, concurrency=1).report
    assert (report.correct, report.cost["estimated"]) == (2, pytest.approx(2 * COST))


@pytest.fixture
def jev_recipes():
    """The example, beside the real package. `.ci/run` installs it."""
    modules = required(shutil.which("node") and os.environ.get("REHEAR_TEST_JEV_RECIPES"), "node and jev-recipes")
    shutil.copytree(REPOSITORY / "examples/jev-recipes", ".", dirs_exist_ok=True)
    Path("node_modules").symlink_to(modules)
    return Path(modules, "jev-recipes")


def test_the_real_jev_recipes_is_evaluated_and_replayed_with_the_server_gone(server, rehear_cli, jev_recipes):
    server.respond = lambda request: echo(request) | {"model": "jev-1.13.0"}
    live, *replays = commands("../examples/jev-recipes/README.md")
    report = rehear_cli.json(*live)["report"]
    assert (report["completed"], report["correct"], report["usage"]["input_tokens"]) == (4, 2, 400)
    assert report["cost"]["estimated"] > 0
    assert KEY.encode() not in every_byte("run")

    server.__exit__()
    assert [rehear_cli.json(*replay)["report"]["ready"] for replay in replays] == [4, 4]
    edit("adapter.mjs", "Number(minConfidence)", "0.95")
    assert rehear_cli.json(*replays[-1][:-1], "stricter")["report"]["ready"] == 0


def test_another_recipe_of_jev_recipes_has_only_rehears_retries(server, jev_recipes):
    given = json.loads((jev_recipes / "dist/recipes/answerability/demo.json").read_bytes())["input"]
    cases = [{"id": "demo", "input": given, "expected": {"verdict": "sufficient"}, "rationale": "r"}]
    assert rehear.evaluate("cmd:node adapter.mjs answerability", cases).report.correct == 1

    server.respond = lambda request: failure(500)
    assert "It went wrong" in only_row(rehear.evaluate("cmd:node adapter.mjs answerability", cases, retries=1)).error
    assert len(server.requests) == 1 + 2


def test_a_program_keeps_its_own_default_where_no_base_url_is_set(server, monkeypatch):
    for vendor in ("OPENAI", "ANTHROPIC", "TYPESAFE"):
        monkeypatch.delenv(f"{vendor}_BASE_URL")
    own_default = PROGRAM.replace('environ["OPENAI_BASE_URL"]', f'getenv("OPENAI_BASE_URL", "{server.url}/own")')
    command = f"cmd:{shlex.quote(sys.executable)} {write('app.py', own_default % 'answer = chat')}"

    run = rehear.evaluate(command, tickets(3))

    assert (run.report.correct, run.info.relays) == (3, False)
    assert {request.path for request in server.requests} == {"/own/chat/completions"}
    with pytest.raises(rehear.RehearError, match="set the vendor's base URL"):
        rehear.evaluate(command, tickets(3), budget=1)
