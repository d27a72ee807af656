import base64
import json
import os
import sys
from pathlib import Path

import pytest
from support.cases import both_splits, case, mixed_cases, system_one, write_cases, write_price
from support.files import write
from support.processes import EVALUATE
from support.runs import every_byte, fixture_run, live_run, only_row
from support.server import KEY, Reply, Server, answer_anything
from support.tickets import tickets, write_recipe
from support.triage import TRIAGE

import rehear

TRACE = "0123456789"
"""Part of the key that survives any escaping of it."""


def echoing(request):
    """Repeats the credentials in every way that a careless server might."""
    secret = request.headers.get("x-api-key") or request.headers.get("authorization", "")
    number = len(json.dumps(request.body)) + sum(json.dumps(request.body).encode())
    escaped = json.dumps(answer_anything(request) | {"debug": secret}).replace("/", "\\/").replace("sk-", "\\u0073k-")
    return [
        Reply(escaped.encode()),
        answer_anything(request) | {"model": secret, secret: 1},
        Reply({"error": {"message": f"Bad request with {secret}"}}, 400),
        Reply(json.dumps({"unexpected": secret}).replace("/", "\\/").encode(), 400),
        Reply(b"x" * 480 + secret.encode(), 500, {"retry-after-ms": 0}),
        {"error": f"No use for {secret}"},
    ][number % 6]


@pytest.mark.parametrize("model", ["jev-1.13.0", "openai:m", "anthropic:m"])
def test_a_planted_key_is_in_no_output_of_any_command(rehear_cli, server, model):
    server.respond = echoing
    leaky = (
        "    import os\n    if '#3' in ticket.request: raise ValueError(os.environ['OPENAI_API_KEY'])\n    answer = "
    )
    write("triage.py", TRIAGE.replace("    answer = ", leaky))
    write_cases(both_splits(30, 12))
    price = write_price(model=model.rpartition(":")[2])
    evaluate = ("evaluate", "triage.py:triage", "--cases", "cases.jsonl", "--model", model)
    evaluate += ("--prices", price)
    commands = [
        (*evaluate, "--out", "stopped", "--budget", 5, "--max-requests", 9),
        (*evaluate, "--out", "run", "--reuse", "stopped", "--json"),
        (*evaluate, "--out", "final", "--split", "held-out", "--policy", "run"),
        ("replay", "run", "--min-confidence", 0.6, "--out", "again"),
        ("compare", "run", "again", "--json"),
        ("report", "run"),
        ("run", "triage.py:triage", "--model", model, "--input", json.dumps(case(3)["input"])),
        (*evaluate, "--out", "never", "--api-key-env", KEY),
        (*evaluate, "--out", "never", "--api-key", KEY),
    ]

    printed = "".join(text for command in commands for text in rehear_cli.start(*command).communicate())

    stored = every_byte(".")
    assert all(Path(name, "report.json").exists() for name in ("run", "final", "again"))
    assert b"[redacted]" in stored
    assert "[redacted]" in printed
    assert TRACE not in printed
    assert TRACE.encode() not in stored


def test_credentials_in_a_url_are_sent_but_never_stored(rehear_cli, server):
    server.respond = lambda request: (
        answer_anything(request) | {"seen": [request.path, request.headers["authorization"]]}
    )
    url = server.url.replace("//", "//user:p4ssw0rd-in-url@") + "?key=t0ken-in-query"
    write_cases([case(1)])
    found = rehear_cli(*EVALUATE, "--base-url", url, "--json").stdout.encode() + every_byte("run")

    basic = base64.b64encode(b"user:p4ssw0rd-in-url")
    assert (server.requests[0].path, server.requests[0].headers["authorization"]) == (
        "/v1/systemone?key=t0ken-in-query",
        f"Basic {basic.decode()}",
    )
    assert not [secret for secret in (b"p4ssw0rd", b"t0ken", basic) if secret in found]


@pytest.mark.parametrize("model", ["jev-1.13.0", "anthropic:m"])
@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(server, model, status):
    with Server() as elsewhere:
        server.respond = lambda request: Reply(b"", status, {"Location": elsewhere.url + request.path})
        with pytest.raises(rehear.Stopped, match="redirects are not followed"):
            live_run([case(1)], model=model)
    assert elsewhere.requests == []


@pytest.mark.parametrize("model", ["jev-1.13.0", "openai:m", "anthropic:m", "openrouter:m", "vercel:m"])
def test_a_vendors_key_does_not_go_to_another_url(server, monkeypatch, model):
    for name in ("OPENROUTER_API_KEY", "AI_GATEWAY_API_KEY"):
        monkeypatch.setenv(name, KEY)
    assert live_run([case(1)], model=rehear.Model(model, base_url=server.url)).report.correct == 1
    assert TRACE not in str(server.requests[0].headers)


def test_a_policy_never_decides_where_a_request_goes(server):
    policy = live_run([case(1)], model=rehear.Model("openai:m", base_url=server.url)).policy
    with pytest.raises(rehear.RehearError, match="base_url="):
        rehear.Decider("route", policy=policy)
    assert (
        rehear.decide("route", case(1)["input"], policy=policy, model=rehear.Model(base_url=server.url)).route
        == "billing"
    )


def test_dotenv_is_read_under_the_environment(rehear_cli, server, monkeypatch):
    monkeypatch.delenv("TYPESAFE_API_KEY")
    Path(".env").write_bytes(
        b'\xef\xbb\xbfexport TYPESAFE_API_KEY = "from-the-file-0123456789"\r\nTYPESAFE_BASE_URL=nonsense\r\n'
    )
    server.respond = lambda request: Reply({"error": request.headers["authorization"][7:]}, 400)
    row = only_row(live_run([case(1)]))
    assert (server.requests[0].headers["authorization"], row.error) == (
        "Bearer from-the-file-0123456789",
        "HTTP 400: [redacted]",
    )
    assert "TYPESAFE_API_KEY" not in os.environ


def test_a_malformed_key_is_refused_without_being_shown(server, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", f"{KEY}\r\nX-Other: header")
    with pytest.raises(rehear.RehearError, match="cannot be part of a key") as caught:
        live_run([case(1)])
    assert TRACE not in str(caught.value)


def test_a_placeholder_key_does_not_rewrite_answers(server, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "billing")
    monkeypatch.setenv("DATABASE_PASSWORD", "shipping")
    assert live_run(mixed_cases(50)).report.correct == 40


def test_a_case_or_an_option_that_holds_a_key_is_refused(server):
    with pytest.raises(rehear.InvalidCases, match="holds a credential") as caught:
        live_run([case(1, rationale=f"Uses {KEY}")])
    assert TRACE not in str(caught.value)
    with pytest.raises(rehear.RehearError, match="Options are recorded"):
        live_run([case(1)], model=rehear.Model("openai:m", options={"api_key": "x"}))


def test_a_key_passed_to_an_outside_call_is_redacted_and_still_replays(server):
    @rehear.recipe
    async def own_sdk(given: dict, ctx: rehear.Context) -> dict:
        return await ctx.call(
            "sdk", lambda key: {"suggestedRoute": "billing", "length": len(key)}, os.environ["OPENAI_API_KEY"]
        )

    run = fixture_run([case(1)], own_sdk, client=system_one)
    assert TRACE.encode() not in every_byte(run)
    assert only_row(rehear.replay(run)).result["length"] == len(KEY)


def test_a_commands_arguments_are_not_stored():
    write("app.py", "for line in __import__('sys').stdin: print('{\"suggestedRoute\": \"billing\"}')")
    run = rehear.evaluate(f"cmd:{sys.executable} app.py --token unknown-{TRACE}", [case(1)])
    assert run.report.correct == 1
    assert TRACE.encode() not in every_byte(run)


PLANTED = f"pLaNt3d{TRACE}xyz"
LOADERS = {
    "dotenv at import": "import dotenv\ndotenv.load_dotenv('conf/.env')\ndef key(): return os.environ['MY_API_KEY']",
    "dotenv in a call": "import dotenv\ndef key():\n"
    "    dotenv.load_dotenv('conf/.env')\n    return os.environ['MY_API_KEY']",
    "dotenv's values": "import dotenv\ndef key(): return dotenv.dotenv_values('conf/.env')['MY_API_KEY']",
    "a global": "API_KEY = open('conf/a.txt', 'rb').read().decode()\ndef key(): return API_KEY",
    "a client": "import types\nclient = types.SimpleNamespace(api_key=open('conf/a.txt', 'rb').read().decode())\n"
    "def key(): return client.api_key",
    "a file of secrets": "def key(): return open('conf/token.txt', 'rb').read().decode()",
}


@pytest.mark.parametrize("loader", LOADERS)
def test_a_key_that_the_users_code_loads_reaches_no_file(rehear_cli, loader):
    write("conf/.env", f"MY_API_KEY={PLANTED}\n")
    for name in ("a", "token"):
        write(f"conf/{name}.txt", PLANTED)
    body = "if '1' in text: raise RuntimeError('401 for ' + key())\n    return {'label': 'a', 'sent': key()}"
    write("app.py", f"import os\n{LOADERS[loader]}\ndef classify(text):\n    {body}\n")
    printed = rehear_cli("evaluate", "app.py:classify", "--cases", write_cases(tickets(3)), "--out", "run", status=1)
    assert "401 for [redacted]" in printed.stdout
    assert TRACE.encode() not in every_byte("run")


@pytest.mark.parametrize(
    "arguments",
    [
        "text, SECRET",
        "text, api_key=SECRET",
        "text, token=SECRET",
        "text, headers={'Authorization': 'Bearer ' + SECRET}",
        "text, headers=[('x-api-key', SECRET)]",
        "text, dsn=f'postgresql://desk:{SECRET}@db.internal/tickets'",
        "text, dsn=f'Server=db;Uid=desk;Pwd={SECRET};'",
        "text, dsn=f'host=db user=desk password={SECRET}'",
        "text, url=f'https://db.internal/lookup?key={SECRET}&n=1'",
        "text, headers={'Authorization': 'DeepL-Auth-Key ' + SECRET}",
        "text, password='two words ' + SECRET",
        "text, dsn=f'postgresql://desk:a/{SECRET}@db.internal/tickets'",
        "text, params={'appid': SECRET}",
        "text, url=f'https://chat.internal/bot12345:{SECRET}/send'",
        "text, settings={'db': {'password': SECRET}}",
    ],
)
def test_a_key_passed_to_an_outside_call_reaches_no_file(arguments):
    top = """
        def lookup(text, password=None, **settings):
            if '1' in text: raise RuntimeError(f'Refused: {password} {settings}')
            return text.split()[-1]
    """
    body = f"SECRET = {PLANTED[::-1]!r}[::-1]\nlabel = await ctx.call('lookup', lookup, {arguments})"
    run = rehear.evaluate(write_recipe(body, top), tickets(3), client=system_one)
    assert (run.report.correct, run.report.failed, run.report.unrepeatable) == (2, 1, None)
    assert TRACE.encode() not in every_byte(run)
    assert rehear.replay(run).report.correct == 2


def test_arguments_that_only_sound_like_keys_stay_and_keep_calls_apart():
    top = "def lookup(key, queues): return 'shipping' if key.endswith('1') else 'billing'"
    queues = "{'password': 'Resets and sign-in'}"
    body = f"label = await ctx.call('lookup', lookup, key='customer-0000000' + text.split()[1], queues={queues})"
    recipe = write_recipe(body, top)
    first = rehear.evaluate(recipe, tickets(1), client=system_one)
    second = rehear.evaluate(recipe, tickets(2)[1:], client=system_one, reuse=first)
    assert (first.report.correct, second.report.correct) == (1, 1)
    assert b"Resets and sign-in" in every_byte(first)


def test_a_replay_needs_none_of_the_keys_that_were_passed(monkeypatch):
    body = "label = await ctx.call('sdk', sdk, text, api_key=os.environ.get('DESK'))"
    monkeypatch.setenv("DESK", PLANTED)
    run = rehear.evaluate(write_recipe(body, "def sdk(text, api_key): return 'billing'"), tickets(1), client=system_one)
    monkeypatch.delenv("DESK")
    assert rehear.replay(run).report.correct == 1


def test_ordinary_constants_are_not_taken_for_keys(server):
    top = "MODEL_KEY = 'jev-mini-2026-07-18'\nINBOX = {'password': 'helpdesk2@example.com'}"
    recipe = write_recipe("label = INBOX['password'] + ' ' + MODEL_KEY", top)
    run = rehear.evaluate(recipe, tickets(1), model="jev-mini-2026-07-18")
    assert only_row(run).actual == {"label": "helpdesk2@example.com jev-mini-2026-07-18"}
    assert run.policy.selected_on.model == "jev-mini-2026-07-18"
