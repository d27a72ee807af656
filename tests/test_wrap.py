"""The vendors' real SDKs, wrapped, against a stand-in."""

import asyncio
import contextvars
import json
import runpy
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import httpx2
import openai
import pydantic
import pytest
import typesafe_sdk
from hypothesis import given
from hypothesis import strategies as st
from support.applications import COST, PRICES, asking, chunk, echo, failure, parse, stream, tickets
from support.cases import write_cases
from support.docs import blocks, commands
from support.files import edit, write
from support.processes import wait_for
from support.runs import every_byte, only_row
from support.server import RESET, Reply, Server, completion

import rehear
from rehear.jsonio import dumps, loads
from rehear.relaying import streams

QUESTIONS = {"queue": {"type": "choice", "instructions": "Which?", "criteria": {"billing": None, "shipping": None}}}


@pytest.fixture(autouse=True)
def echoing(server):
    server.respond = echo


@pytest.fixture
def client(server):
    return rehear.wrap(openai.OpenAI())


def chat(client, text, **fields):
    return parse(client.chat.completions.create(**asking(text, **fields)).choices[0].message.content)


async def chat_async(client, text):
    return parse((await client.chat.completions.create(**asking(text))).choices[0].message.content)


def chat_stream(client, text):
    chunks = client.chat.completions.create(**asking(text), stream=True)
    return parse("".join(each.choices[0].delta.content for each in chunks))


def chat_helper(client, text):
    with client.chat.completions.stream(**asking(text)) as events:
        return parse(events.get_final_completion().choices[0].message.content)


class Answer(pydantic.BaseModel):
    said: str


def chat_parse(client, text):
    reply = client.chat.completions.parse(**asking(json.dumps({"said": text})), response_format=Answer)
    return parse(reply.choices[0].message.parsed.said)


def responses(client, text):
    return parse(client.responses.create(model="chat-model", input=text, max_output_tokens=20).output_text)


def responses_helper(client, text):
    with client.responses.stream(model="chat-model", input=text, max_output_tokens=20) as events:
        return parse(events.get_final_response().output_text)


def messages(client, text):
    return parse(client.messages.create(**asking(text)).content[0].text)


def messages_helper(client, text):
    with client.messages.stream(**asking(text)) as events:
        return parse("".join(events.text_stream))


async def messages_helper_async(client, text):
    async with client.messages.stream(**asking(text)) as events:
        return parse(await events.get_final_text())


def system_one(client, text):
    """The state is long enough to be compressed."""
    reply = client.system_one(text + " ." * 1000, QUESTIONS, model="chat-model")
    assert reply.request_id
    return reply.choices["queue"].choice, reply.choices["queue"].confidence


async def system_one_async(client, text):
    answer = (await client.system_one(text, QUESTIONS, model="chat-model")).choices["queue"]
    return answer.choice, answer.confidence


def application(client, ask):
    async def classify_async(text):
        return await ask(client, text)

    def classify(text):
        return ask(client, text)

    return classify_async if asyncio.iscoroutinefunction(ask) else classify


def azure(server):
    return openai.AzureOpenAI(azure_endpoint=server.url, api_key="azure-key-1", api_version="2026-01-01")


@pytest.mark.parametrize(
    ("make", "ask"),
    [
        *((openai.OpenAI, ask) for ask in (chat, chat_stream, chat_helper, chat_parse, responses, responses_helper)),
        (openai.AsyncOpenAI, chat_async),
        (lambda: openai.OpenAI(http_client=httpx.Client()), chat_stream),
        (azure, chat),
        (anthropic.Anthropic, messages),
        (anthropic.Anthropic, messages_helper),
        (anthropic.AsyncAnthropic, messages_helper_async),
        (typesafe_sdk.TypeSafeClient, system_one),
        (typesafe_sdk.AsyncTypeSafeClient, system_one_async),
    ],
)
def test_calls_are_recorded_costed_audited_and_reused(server, make, ask):
    bare = make(server) if make is azure else make()
    wrapped = rehear.wrap(bare)
    assert type(wrapped) is type(bare)
    assert rehear.wrap(wrapped) is wrapped
    classify = application(wrapped, ask)

    run = rehear.evaluate(classify, tickets(3), prices=PRICES, budget=5, out="run")
    assert [(row.correct, row.confidence) for row in run.rows()] == [(True, 0.9)] * 3
    assert run.report.cost["estimated"] == pytest.approx(3 * COST)
    assert (run.report.usage.requests, run.report.usage.output_tokens, len(server.requests)) == (3, 15, 3)
    assert rehear.audit("run").passed

    again = rehear.evaluate(classify, tickets(4), reuse=run)
    assert (again.report.correct, again.report.usage.reused_requests, len(server.requests)) == (4, 3, 4)


def test_the_original_is_untouched_and_its_settings_are_kept(server):
    with Server(echo) as proxy:
        http = httpx2.Client(proxy=proxy.url)
        bare = openai.OpenAI(base_url=f"{server.url}/own/v1", default_headers={"x-team": "a"}, http_client=http)
        run = rehear.evaluate(application(rehear.wrap(bare).with_options(timeout=7), chat), tickets(1))
        (sent,) = proxy.requests
        assert sent.path == f"{server.url}/own/v1/chat/completions"
        assert (sent.headers["x-team"], sent.headers["x-stainless-read-timeout"]) == ("a", "7")
        assert next(run.checkpoints()).exchanges[1].request["$route"] == "POST /chat/completions"
        assert len(next(rehear.evaluate(application(bare, chat), tickets(1)).checkpoints()).exchanges) == 1


def test_outside_a_run_the_sdk_retries_and_streams_by_itself(server, client):
    server.respond = lambda request: failure(500)
    with pytest.raises(openai.InternalServerError):
        chat(client, "billing 0.9 #0")
    assert len(server.requests) == 3

    first = stream(chunk("so far"))  # The rest never comes.
    server.respond = lambda request: Reply(first.body, headers=first.headers | {"Content-Length": 10_000})
    with client.chat.completions.create(**asking("a"), stream=True) as chunks:
        assert next(chunks).choices[0].delta.content == "so far"
    assert "stream_options" not in server.requests[-1].body


@pytest.mark.parametrize("value", [None, openai.OpenAI, httpx.Client])
def test_anything_else_is_refused(value):
    with pytest.raises(rehear.RehearError, match="takes a client of the openai"):
        rehear.wrap(value)


def caught(client, ask):
    def classify(text):
        try:
            return ask(client, text)
        except Exception as error:
            return {"label": type(error).__name__, "said": str(error)}

    return classify


@pytest.mark.parametrize(
    ("make", "ask", "reply", "raised", "attempts"),
    [
        (openai.OpenAI, chat, failure(400), "BadRequestError", 1),
        (openai.OpenAI, chat, failure(404), "NotFoundError", 1),
        (openai.OpenAI, chat, failure(429), "RateLimitError", 2),
        (openai.OpenAI, chat, RESET, "APIConnectionError", 2),
        (openai.OpenAI, chat_stream, stream(chunk("bil"), {"error": {"message": "It went wrong."}}), "APIError", 1),
        (
            openai.OpenAI,
            chat_stream,
            stream(*[chunk("b")] * 999, {"error": {"message": "It went wrong."}}),
            "APIError",
            1,
        ),
        (anthropic.Anthropic, messages, failure(500), "InternalServerError", 2),
        (typesafe_sdk.TypeSafeClient, system_one, failure(500), "TypeSafeInternalServerError", 2),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_are_the_sdks_own_live_and_replayed_and_only_rehear_retries(server, make, ask, reply, raised, attempts):
    server.respond = lambda request: reply
    wrapped = rehear.wrap(make(max_retries=1) if reply is RESET else make())
    run = rehear.evaluate(caught(wrapped, ask), tickets(1), retries=1, out="run")
    result = only_row(run).result
    assert (result["label"], len(server.requests)) == (raised, attempts)
    assert reply is RESET or "It went wrong." in result["said"]
    assert "--option" not in result["said"]

    changed = rehear.replay(run, recipe=lambda text: caught(wrapped, ask)(text), allow_changed_recipe=True)
    assert (only_row(changed).result, len(server.requests)) == (result, attempts)
    assert rehear.audit("run").passed


def test_the_clients_own_timeout_holds(server):
    over = threading.Event()
    server.respond = lambda request: over.wait()
    client = rehear.wrap(openai.OpenAI(timeout=0.05, max_retries=0))
    assert only_row(rehear.evaluate(caught(client, chat), tickets(1), retries=0)).result["label"] == "APITimeoutError"
    over.set()


@pytest.mark.parametrize(("make", "ask"), [(openai.OpenAI, chat), (anthropic.Anthropic, messages)])
def test_a_stop_that_the_application_swallows_is_no_answer(server, make, ask):
    classify = caught(rehear.wrap(make()), ask)
    with pytest.raises(rehear.Stopped, match=r"after 2 of 9 cases. The budget"):
        rehear.evaluate(classify, tickets(9), prices=PRICES, budget=0.0015, concurrency=1, out="run")
    assert rehear.evaluate(classify, tickets(9), prices=PRICES, budget=1, out="run", resume=True).report.correct == 9
    assert len(server.requests) == 9


def test_a_reply_is_not_held_to_what_rehear_asks_of_its_own(server, client):
    server.respond = lambda request: completion("billing 0.9 #0", finish="length", reasoning="Hm.")
    run = rehear.evaluate(lambda text: chat(client, text * 900, logprobs=True, top_logprobs=5), tickets(1))
    assert run.report.correct == 1


def test_a_stream_shows_its_usage_only_to_an_application_that_asks(server, client):
    def chunks(text, **fields):
        return [each.to_dict() for each in client.chat.completions.create(**asking(text), stream=True, **fields)]

    def both(text):
        return {"label": "billing", "seen": [chunks(text), chunks(text, stream_options={"include_usage": True})]}

    run = rehear.evaluate(both, tickets(1))
    assert only_row(run).result["seen"] == both("billing 0.9 #0")["seen"]
    assert run.report.usage.input_tokens == 200


def test_a_server_that_refuses_stream_options_is_asked_without(server, client):
    server.respond = lambda request: (
        failure(422, "stream_options") if "stream_options" in request.body else echo(request)
    )
    report = rehear.evaluate(application(client, chat_stream), tickets(3), concurrency=1).report
    assert (report.correct, report.usage.unknown_responses, len(server.requests)) == (3, 3, 4)


@given(st.lists(st.text("a: \r\n\u2028\ufeff") | st.none()))
def test_any_stream_is_given_back_as_it_came(values):
    events = [{"event": "delta", "data": value} for value in values] + [{"text": "[DONE]\nand more"}]
    assert list(streams.events_in(streams.as_sent(loads(dumps({streams.EVENTS: events}))))) == events


def test_other_json_endpoints_are_recorded_by_their_path(server, client):
    claude = rehear.wrap(anthropic.Anthropic())

    def classify(text):
        body = {"model": "chat-model", "messages": asking(text)["messages"]}
        model = client.models.list().data[0].id
        assert claude.messages.count_tokens(**body).input_tokens == 7
        return "billing", client.embeddings.create(model=model, input=text, encoding_format="float").data[0].embedding[
            0
        ]

    run = rehear.evaluate(classify, tickets(1), prices=PRICES, budget=1, out="run")
    routes = [made.request["$route"] for made in next(run.checkpoints()).exchanges[1:]]
    assert routes == ["GET /models", "POST /v1/messages/count_tokens", "POST /embeddings"]
    assert run.report.cost["estimated"] == pytest.approx(100 / 1e6)
    assert (rehear.evaluate(classify, tickets(1), reuse=run).report.correct, len(server.requests)) == (1, 3)
    assert rehear.audit("run").passed


def test_what_is_not_json_is_passed_on_and_counted_as_unpriced(server, client):
    def classify(text):
        sound = client.audio.speech.create(model="voice", voice="a", input=text).content
        assert sound == b"\xff\xfb sound"
        return chat(client, client.audio.transcriptions.create(model="ear", file=sound).text)

    run = rehear.evaluate(classify, tickets(3), prices=PRICES, budget=1, concurrency=1)
    assert (run.report.correct, run.report.cost, run.info.budget.unpriced_calls) == (3, None, 3)
    with pytest.raises(rehear.RehearError, match="audio/speech, which is not JSON"):
        rehear.replay(run, recipe=lambda text: classify(text), allow_changed_recipe=True)
    assert len(server.requests) == 9


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"max_tokens": None}, "has no token limit"),
        ({"model": "gpt-4o-mini", "max_tokens": None}, r"could cost \$0.07"),  # Its whole context, at the list price.
        ({"n": 1000}, r"could cost \$0.10"),
        ({"web_search_options": {}}, "not paid for by the tokens of one reply"),
        ({"messages": [{"content": [{"image_url": {"url": "https://a.example/b.png"}}]}]}, "refers to content by url"),
    ],
)
def test_a_budget_sends_nothing_that_it_cannot_bound(server, client, fields, said):
    with pytest.raises(rehear.Stopped, match=said):
        rehear.evaluate(lambda text: chat(client, text, **fields), tickets(1), prices=PRICES, budget=0.05)
    assert not server.requests


def test_a_budget_prices_by_the_clients_endpoint_and_not_the_environments():
    with Server(echo) as other:
        client = rehear.wrap(openai.OpenAI(base_url=other.url))
        with pytest.raises(rehear.Stopped, match="does not cover the server"):
            rehear.evaluate(lambda text: chat(client, text, model="gpt-4o-mini"), tickets(1), budget=1)
        assert not other.requests


HOLDER = """
class App:
    def classify(self, text):
        return self.ask(self.clients[0], text)
"""


def test_a_budget_finds_a_client_that_an_object_holds(client):
    app = runpy.run_path(str(write("app.py", HOLDER)))["App"]()
    app.ask, app.clients = chat, [client.with_options(timeout=9)]
    assert rehear.evaluate(app.classify, tickets(1), prices=PRICES, budget=1).report.correct == 1


def test_ray_is_refused_before_it_is_started(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(rehear.RehearError, match="no Ray worker is given"):
        rehear.evaluate(caught(client, chat), tickets(1), executor="ray")


def test_no_key_is_stored_though_it_is_in_no_variable(server):
    key, for_tools = "literal-" + "4f9c2e7a1b", "tool-" + "77d1e0c3aa"
    tools = [{"type": "mcp", "headers": {"Authorization": f"Bearer {for_tools}"}}]

    def respond(request):
        said = f"billing 0.9 {request.headers['authorization'].split()[1]}"
        return failure(400, said) if "#0" in str(request.body) else completion(said)

    def classify(text):
        return chat(rehear.wrap(openai.OpenAI(api_key="literal-" + "4f9c2e7a1b")), text, tools=tools)

    server.respond = respond
    assert rehear.evaluate(classify, tickets(2), out="run").report.correct == 1
    stored = every_byte("run")
    assert b"billing 0.9 [redacted]" in stored
    assert key.encode() not in stored
    assert for_tools.encode() not in stored


@pytest.mark.parametrize("way", ["async", "sync", "call", "thread", "own loop"])
def test_a_recipe_uses_a_wrapped_client_and_replays_at_any_threshold(server, client, way):
    beside = rehear.wrap(openai.AsyncOpenAI())

    def on_own_loop(text):
        return asyncio.run(chat_async(rehear.wrap(openai.AsyncOpenAI()), text))

    @rehear.recipe(definition={"way": way})
    async def triage(given: dict, ctx: rehear.Context) -> dict:
        text = given["text"]
        label, confidence = (
            chat(client, text)
            if way == "sync"
            else await {
                "async": lambda: chat_async(beside, text),
                "call": lambda: ctx.call("ask", lambda text: chat(client, text), text),
                "thread": lambda: asyncio.to_thread(chat, client, text),
                "own loop": lambda: ctx.call("ask", on_own_loop, text),
            }[way]()
        )
        return {"label": label, "confidence": confidence, "status": "ready" if ctx.confident(confidence) else "review"}

    run = rehear.evaluate(
        triage, tickets(5), model="jev-1.13.0", prices=[*PRICES, PRICES[0] | {"model": "jev-1.13.0"}], budget=1
    )
    assert (run.report.ready, run.info.unrepeatable, [row.unrepeatable for row in run.rows()]) == (5, None, [None] * 5)
    assert run.report.cost["estimated"] == pytest.approx(5 * COST)
    assert (rehear.replay(run, min_confidence=0.95).report.ready, len(server.requests)) == (0, 5)


@pytest.mark.parametrize("budget", [1, 0.0015])
def test_a_sync_client_inside_async_def_waits_for_no_call_in_flight(server, client, budget):
    beside, seen, released = rehear.wrap(openai.AsyncOpenAI()), set(), threading.Event()

    def fail_once(request):
        text = request.body["messages"][0]["content"]
        released.wait()
        return echo(request) if text in seen else seen.add(text) or failure(429)

    async def classify(text):
        other = asyncio.create_task(chat_async(beside, f"{text}a"))
        while not server.requests:
            await asyncio.sleep(0.001)
        released.set()  # The other call holds the only place, and cannot end until this one has.
        return chat(client, text) and await other

    server.respond = fail_once
    settings = {"prices": PRICES, "concurrency": 1, "out": "run"}
    if budget < 1:
        with pytest.raises(rehear.Stopped, match="inside `async def` cannot wait"):
            rehear.evaluate(classify, tickets(1), budget=budget, **settings)
    assert rehear.evaluate(classify, tickets(1), budget=1, resume=budget < 1, **settings).report.correct == 1
    assert len(server.requests) == 4


def test_an_application_and_its_call_count_as_one_request(server, client):
    assert rehear.evaluate(application(client, chat), tickets(6), max_requests=6).report.correct == 6
    with pytest.raises(rehear.Stopped, match="limit of 3 requests"):
        rehear.evaluate(lambda text: chat(client, text) and chat(client, text), tickets(6), max_requests=3)
    assert len(server.requests) == 6 + 3


def test_an_async_def_that_waits_for_its_thread_is_stopped(client, monkeypatch):
    monkeypatch.setattr("rehear.running.relay._PATIENCE_SECONDS", 1)

    async def classify(text):
        with ThreadPoolExecutor() as pool:
            return pool.submit(contextvars.copy_context().run, caught(client, chat), text).result()

    with pytest.raises(rehear.Stopped, match=r"asyncio\.to_thread"):
        rehear.evaluate(classify, tickets(1))


def test_calls_from_a_pool_that_a_case_starts_are_that_cases(server, client):
    def classify(text):
        with ThreadPoolExecutor(3) as pool:
            return max(pool.map(lambda mark: chat(client, text + mark), "abc"))

    run = rehear.evaluate(classify, tickets(6))
    for checkpoint in run.checkpoints():
        asked = sorted(made.request["messages"][0]["content"] for made in checkpoint.exchanges[1:])
        assert asked == [checkpoint.case.input["text"] + mark for mark in "abc"]
    assert rehear.replay(run, recipe=lambda text: classify(text), allow_changed_recipe=True).report.correct == 6
    assert len(server.requests) == 18


def test_a_pool_that_cases_share_stops_the_run_unless_it_is_given_their_context(server, client):
    ask = caught(client, chat)
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(rehear.Stopped, match=r"after 1 of 3 .* cannot be traced to a case"):
            rehear.evaluate(lambda text: pool.submit(ask, text).result(), tickets(3), concurrency=1)
        assert len(server.requests) == 1
        run = rehear.evaluate(lambda text: pool.submit(contextvars.copy_context().run, ask, text).result(), tickets(3))
    assert (run.report.correct, run.report.usage.input_tokens) == (3, 300)


def test_a_hosts_thread_goes_its_own_way_during_a_run(server, client):
    with ThreadPoolExecutor(1) as host:
        host.submit(int).result()

        def classify(text):
            assert host.submit(chat, client, "other 0.5 host").result() == ("other", 0.5)
            return chat(client, text)

        run = rehear.evaluate(classify, tickets(2))
    assert (run.report.correct, run.report.usage.requests, len(server.requests)) == (2, 2, 4)


def test_in_production_the_policy_holds_and_the_application_may_fall_back(server, client):
    claude = rehear.wrap(anthropic.Anthropic())

    def classify(text):
        try:
            return chat(client, text)
        except openai.AuthenticationError:
            return messages(claude, text)

    policy = rehear.evaluate(classify, tickets(2)).policy
    server.respond = lambda request: failure(401) if "completions" in request.path else echo(request)
    assert rehear.decide(classify, {"text": "billing 0.9 #"}, policy=policy)["status"] == "ready"
    server.respond = lambda request: echo(request) | {"model": "another"}
    assert rehear.decide(classify, {"text": "billing 0.9 #"}, policy=policy)["status"] == "review"


def test_a_task_that_outlives_its_decision_still_reaches_the_model(server):
    client, later, decided = rehear.wrap(openai.AsyncOpenAI()), [], asyncio.Event()

    async def afterwards():
        await decided.wait()
        return await chat_async(client, "later 0.5 #")

    async def classify(text):
        later.append(asyncio.create_task(afterwards()))
        return await chat_async(client, text)

    async def serve():
        async with rehear.Decider(classify) as decider:
            result = await decider({"text": "billing 0.9 #"})
        decided.set()
        return result["status"], await later[0]

    assert asyncio.run(serve()) == ("ready", ("later", 0.5))


def test_the_docs_application_has_its_parser_fixed_for_free(server, rehear_cli):
    server.respond = lambda request: completion("Billing 0.9") | {"model": "gpt-4o-mini"}
    write("app.py", blocks("applications.md", "python")[0])
    write_cases(tickets(3))
    first, replayed, reused, *_ = commands("applications.md")
    report = rehear_cli.json(*first)["report"]
    assert (report["correct"], report["cost"]["estimated"]) == (0, pytest.approx(3 * (100 * 0.15 + 5 * 0.6) / 1e6))

    edit("app.py", "return label,", "return label.lower(),")
    assert rehear_cli.json(*replayed)["report"]["correct"] == 3
    assert rehear_cli.json(*reused)["report"]["correct"] == 3
    edit("app.py", "Answer with", "Reply with")
    refused = rehear_cli(*replayed[:-1], "other", status=2)
    assert "first differs at messages" in refused.stderr
    assert len(server.requests) == 3


TWO_CALLS = """
import openai, rehear
client = rehear.wrap(openai.OpenAI())
def classify(text):
    for mark in "ab":
        client.chat.completions.create(model="chat-model", messages=[{"role": "user", "content": text + mark}])
    return "billing", 0.9
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_ended_resumes_without_paying_twice(server, rehear_cli, ending):
    ended = threading.Event()
    server.respond = lambda request: (len(server.requests) == 4 and ended.wait(), echo(request))[1]
    write("app.py", TWO_CALLS)
    command = ("evaluate", "app.py:classify", "--cases", write_cases(tickets(3)), "--concurrency", 1, "--out", "run")
    process = rehear_cli.start(*command)
    wait_for(lambda: len(server.requests) == 4, process)
    process.send_signal(ending)
    if ending == signal.SIGKILL:
        process.wait()
    ended.set()
    assert "Traceback" not in process.communicate()[1]

    report = rehear_cli.json(*command, "--resume")["report"]
    assert (report["correct"], report["usage"]["input_tokens"]) == (3, 600)
    assert len(server.requests) == 6 + (ending == signal.SIGKILL)  # The call in flight died with the process.


def test_an_offline_check_runs_a_changed_application_on_its_baseline(server):
    write("rehear.toml", "")
    write("evals/app/dataset.json", '{"recipe": "app.py:classify"}')
    write_cases(tickets(2), "evals/app/cases.jsonl")
    write(
        "app.py",
        TWO_CALLS.replace("import ", "import os, ").replace('"chat-model"', 'os.getenv("MODEL", "chat-model")'),
    )
    rehear.baseline()

    def checked():
        return [dataset.status for dataset in rehear.check(offline=True).checks]

    assert checked() == ["code-unchanged"]  # It reads the environment.
    edit("app.py", "0.9", "0.95")
    assert checked() == ["passed"]
    edit("app.py", '"billing"', '"shipping"')
    assert checked() == ["regressed"]
    edit("app.py", '"ab"', '"ac"')
    assert checked() == ["needs-responses"]
    assert len(server.requests) == 4
