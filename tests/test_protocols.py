"""What we send and how we read replies, with each vendor's own SDK as the oracle on a local server."""

import json

import anthropic
import openai
import pytest
import typesafe_sdk
from support.cases import PRICE, ROUTES, case, system_one
from support.runs import live_run, only_row
from support.server import KEY, Reply, completion, message

import rehear
from rehear.models.endpoints import model_url
from rehear.models.protocols import wire_for

CHAT_MODELS = ["openai:chat-model", "anthropic:chat-model"]


def through_sdk(model, body, retries=0):
    if model.startswith("openai"):
        return openai.OpenAI(max_retries=retries).chat.completions.create(**body)
    if model.startswith("anthropic"):
        return anthropic.Anthropic(max_retries=retries).messages.create(**body)
    client = typesafe_sdk.TypeSafeClient(retry=typesafe_sdk.RetryPolicy(max_retries=retries), compression=False)
    return client.system_one(**body)


@rehear.recipe
async def every_question(given: dict, ctx: rehear.Context) -> dict:
    answers = await ctx.ask(
        {
            "team": rehear.Choose("Which team?", ROUTES | {"other": None}),
            "urgency": rehear.Score("How urgent?", ["Can wait", "Today", "Now"]),
            "angry": rehear.YesNo("Is the writer angry?", {"true": "Shouts", "false": "Calm"}),
        },
        state={"request": given["request"]},
    )
    return {"suggestedRoute": answers["team"].choice, "level": answers["urgency"].level, "angry": answers["angry"].yes}


@rehear.recipe(min_confidence=None)
async def greeting(given: dict, ctx: rehear.Context) -> dict:
    return {"suggestedRoute": await ctx.chat(given["request"], system="Be brief.")}


@pytest.mark.parametrize(
    ("model", "recipe"),
    [
        ("jev-1.13.0", every_question),
        *((model, recipe) for model in CHAT_MODELS for recipe in (every_question, greeting)),
    ],
)
def test_we_send_what_the_vendors_sdk_sends(server, model, recipe):
    assert live_run([case(1)], recipe, model=model).report.failed == 0
    for ours in list(server.requests):
        through_sdk(model, ours.body)
        theirs = server.requests[-1]
        assert (ours.path, ours.body) == (theirs.path, theirs.body)
        for header in ("authorization", "anthropic-version", "content-type"):
            assert ours.headers.get(header) == theirs.headers.get(header)


SMALLEST = {
    "jev-1.13.0": {"state": "x", "questions": {"q": {"type": "noul", "instructions": "?"}}},
    "openai:chat-model": {"model": "m", "messages": []},
    "anthropic:chat-model": {"model": "m", "messages": [], "max_tokens": 1},
}


@pytest.mark.parametrize("model", SMALLEST)
@pytest.mark.parametrize("status", [400, 401, 403, 404, 408, 413, 422, 429, 500, 503, 529])
def test_we_retry_what_the_vendors_sdk_retries(server, model, status):
    server.respond = lambda request: Reply({"error": {"message": "the cause"}}, status, {"retry-after-ms": 1})
    with pytest.raises(Exception, match="the cause"):
        through_sdk(model, SMALLEST[model], retries=1)
    theirs = len(server.requests)

    try:
        said = only_row(live_run([case(1)], model=model, retries=1)).error
    except rehear.Stopped as stop:
        said = str(stop)

    assert len(server.requests) == 2 * theirs
    assert f"HTTP {status}" in said
    assert said.endswith(": the cause")


@pytest.mark.parametrize(
    "body",
    [
        "plain words",
        {"error": "in error"},
        {"message": "in message"},
        {"detail": "in detail"},
        {"detail": {"message": "nested", "error_type": "max_tokens_exceeded"}},
        {
            "detail": [
                {"loc": ["body", "questions", 0], "msg": "is wrong", "type": "x"},
                {"loc": ["body"], "msg": "too"},
            ]
        },
    ],
)
def test_we_find_the_message_that_typesafes_sdk_finds(server, body):
    server.respond = lambda request: Reply(body, 422)
    with pytest.raises(typesafe_sdk.TypeSafeAPIError) as caught:
        through_sdk("jev-1.13.0", SMALLEST["jev-1.13.0"])
    assert only_row(live_run([case(1)])).error.removeprefix("HTTP 422: ") == str(caught.value).partition("422 ")[2]


@pytest.mark.parametrize(
    ("model", "url"),
    [
        ("jev-1.13.0", "https://api.typesafe.ai/v1/systemone"),
        ("vercel:typesafe-ai/jev", "https://ai-gateway.vercel.sh/typesafe/v1/systemone"),
        ("vercel:google/gemini-2.5-flash-lite", "https://ai-gateway.vercel.sh/v1/chat/completions"),
        ("openrouter:~typesafe/jev-latest", "https://openrouter.ai/api/v1/systemone"),
        ("openrouter:meta/llama:free", "https://openrouter.ai/api/v1/chat/completions"),
        ("openai:gpt", "https://api.openai.com/v1/chat/completions"),
        ("anthropic:claude", "https://api.anthropic.com/v1/messages"),
        (
            rehear.Model("anthropic:claude", base_url="http://127.0.0.1/prefix/v1/"),
            "http://127.0.0.1/prefix/v1/messages",
        ),
        (
            rehear.Model("openai:x", base_url="http://127.0.0.1/v1?api-version=1"),
            "http://127.0.0.1/v1/chat/completions?api-version=1",
        ),
    ],
)
def test_each_providers_url(model, url):
    assert model_url(wire_for(model), {}) == url


@pytest.mark.parametrize("name", ["vercel:typesafe-ai/jev", "openrouter:typesafe/jev-1.13"])
def test_a_gateway_speaks_system_one_and_its_extra_fields_are_archived(server, name):
    server.respond = lambda request: system_one(request.body) | {"provider_metadata": {"cost": "0.1"}}
    run = live_run([case(1)], model=rehear.Model(name, base_url=server.url, api_key_env="OPENAI_API_KEY"))
    (request,) = server.requests
    assert (request.body["model"], request.headers["authorization"]) == (name.partition(":")[2], f"Bearer {KEY}")
    assert next(run.checkpoints()).exchanges[0].response["provider_metadata"] == {"cost": "0.1"}


def test_a_gateway_never_falls_back_to_another_vendors_key(server, monkeypatch):
    monkeypatch.setenv("VERCEL_GATEWAY_API_KEY", " ")
    with pytest.raises(rehear.RehearError, match="needs VERCEL_GATEWAY_API_KEY or AI_GATEWAY_API_KEY"):
        rehear.Decider("route", model="vercel:typesafe-ai/jev")
    monkeypatch.setenv("AI_GATEWAY_API_KEY", KEY)
    rehear.Decider("route", model="vercel:typesafe-ai/jev")


def spoilt(**change):
    def respond(request):
        response = system_one(request.body)
        response["answers"]["route"] |= change
        return response

    return respond


@pytest.mark.parametrize(
    "respond",
    [
        spoilt(choice="nowhere"),
        spoilt(choice="legal"),
        spoilt(confidence=1.2),
        spoilt(type="noul", noul=0.5),
        spoilt(probabilities={"billing": 1}),
        spoilt(probabilities=dict.fromkeys([*ROUTES, "__review__"], 0.3)),
        lambda request: system_one(request.body) | {"answers": {}},
    ],
)
def test_an_invalid_system_one_answer_fails_its_case_and_is_still_evidence(server, respond):
    server.respond = respond
    run = live_run([case(1)])
    assert (only_row(run).code, run.report.review, run.report.usage.input_tokens) == ("malformed", 0, 100)
    assert next(run.checkpoints()).exchanges[0].response == respond(server.requests[0])


def test_probabilities_that_were_rounded_one_by_one_are_accepted(server):
    server.respond = spoilt(probabilities={"billing": 0.33, "shipping": 0.33, "legal": 0.33, "__review__": 0})
    assert only_row(live_run([case(1)])).correct


THINKING = {"type": "thinking", "thinking": "billing", "signature": ""}


@pytest.mark.parametrize(
    ("model", "body", "code"),
    [
        ("openai:m", completion(None), "empty"),
        ("openai:m", completion("Half an ans", finish="length"), "truncated"),
        ("openai:m", completion(None, finish="length", reasoning="billing"), "truncated"),
        ("openai:m", completion("", reasoning_content="billing"), "reasoning-only"),
        ("openai:m", completion("<think>billing</think>\n"), "reasoning-only"),
        ("openai:m", completion(None, refusal="No."), "refused"),
        ("openai:m", completion("x", finish="content_filter"), "refused"),
        ("openai:m", completion("x") | {"choices": []}, "malformed"),
        ("anthropic:m", message(None), "empty"),
        ("anthropic:m", message("Half", stop="max_tokens"), "truncated"),
        ("anthropic:m", message(None, blocks=[THINKING]), "reasoning-only"),
        ("anthropic:m", message(None, stop="refusal"), "refused"),
    ],
)
def test_a_200_with_no_answer_has_its_own_code_and_its_cost_still_counts(server, model, body, code):
    server.respond = lambda request: body
    run = live_run([case(1)], greeting, model=model, prices=PRICE | {"model": "chat-model"})
    assert (only_row(run).code, len(server.requests), run.report.cost["estimated"]) == (code, 1, 0.0000042)
    assert only_row(rehear.replay(run)).code == code


@pytest.mark.parametrize(
    ("model", "body"),
    [
        ("openai:m", completion("<think>legal</think>billing")),
        ("openai:m", completion("billing", reasoning_content="legal")),
        ("anthropic:m", message("billing", blocks=[THINKING])),
    ],
)
def test_reasoning_is_archived_but_kept_out_of_the_answer(server, model, body):
    server.respond = lambda request: body
    run = live_run([case(1)], greeting, model=model)
    assert only_row(run).correct
    assert next(run.checkpoints()).exchanges[0].response == body


@pytest.mark.parametrize(
    ("error", "attempts"), [({"code": 429, "message": "Slow down"}, 2), ({"code": 400, "message": "Slow down"}, 1)]
)
@pytest.mark.parametrize("inside_choice", [False, True])
def test_an_error_in_a_200_is_classified_by_its_own_code(server, error, attempts, inside_choice):
    body = {"choices": [{"error": error}]} if inside_choice else {"error": error}
    server.respond = lambda request: body
    run = live_run([case(1)], greeting, model="openai:m", retries=1)
    assert (only_row(run).error, len(server.requests)) == ("Error in a 200 response: Slow down", attempts)
    assert json.loads(next(run.checkpoints()).exchanges[0].error_body) == body


RATES = {"model": "chat-model", "inputPerMillion": 10, "outputPerMillion": 100, "cachedInputPerMillion": 1}


@pytest.mark.parametrize(
    ("model", "usage", "tokens", "millionths"),
    [
        (
            "openai:m",
            {
                "prompt_tokens": 100,
                "completion_tokens": 50,
                "total_tokens": 150,
                "prompt_tokens_details": {"cached_tokens": 80},
                "completion_tokens_details": {"reasoning_tokens": 40},
            },
            (100, 50, 80, 40),
            20 * 10 + 80 + 50 * 100,
        ),
        (
            "openai:m",
            {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115},
            (10, 105, 0, 100),
            100 + 105 * 100,
        ),
        ("openai:m", {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": None}, (10, 5, 0, 0), 600),
        (
            "anthropic:m",
            {"input_tokens": 10, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 10, "output_tokens": 5},
            (100, 5, 80, 0),
            10 * 10 + 80 + 10 * 20 + 5 * 100,
        ),
    ],
    ids=["subsets", "extra reasoning", "null details", "disjoint"],
)
def test_cached_and_reasoning_tokens_are_counted_once(server, model, usage, tokens, millionths):
    server.respond = lambda request: (completion if model == "openai:m" else message)("billing", usage=usage)
    report = live_run([case(1)], greeting, model=model, prices=PRICE | RATES | {"cacheWritePerMillion": 20}).report
    found = report.usage
    assert (found.input_tokens, found.output_tokens, found.cached_tokens, found.reasoning_tokens) == tokens
    assert report.cost["estimated"] == millionths / 1e6


def test_a_cache_write_with_no_rate_has_an_unknown_cost(server):
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 10, "output_tokens": 5}
    server.respond = lambda request: message("billing", usage=usage)
    assert (
        "cacheWritePerMillion"
        in live_run([case(1)], greeting, model="anthropic:m", prices=PRICE | RATES).report.cost_unknown
    )


def test_a_decision_model_cannot_chat(server):
    assert "not a chat model" in only_row(live_run([case(1)], greeting)).error
