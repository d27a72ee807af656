"""The default request works, or the run stops at once and names the flag that mends it."""

import contextlib
import json
import shlex

import pytest
from support.cases import PRICE, ROUTES, case, mixed_cases, write_cases
from support.files import REPOSITORY, read_json
from support.runs import live_run, only_row
from support.server import Reply, answer_anything, completion, message

import rehear
from rehear.jsonio import dumps
from rehear.models.protocols import wire_for


def error(status, text, **fields):
    return Reply({"error": {"message": text, **fields}}, status)


def refusing(field, reply):
    return lambda request: reply if field in request.body else answer_anything(request)


def reasoning_model(request, can_stop_reasoning=True):
    body = request.body
    reasons = body.get("reasoning_effort") != "none"
    if "max_tokens" in body:
        return error(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
    if not reasons and not can_stop_reasoning:
        return error(400, "This model does not take 'none'.", param="reasoning_effort")
    if reasons and "temperature" in body:
        return error(400, "Only the default value is supported.", param="temperature")
    return error(403, "You may not request logprobs") if reasons and "logprobs" in body else answer_anything(request)


def thinking_model(request):
    if request.body["max_tokens"] > 3000:
        return answer_anything(request)
    usage = {"prompt_tokens": 100, "completion_tokens": request.body["max_tokens"]}
    return completion("", finish="length", reasoning="Hmm", usage=usage)


@rehear.recipe(min_confidence=None)
async def greeting(given: dict, ctx: rehear.Context) -> dict:
    return {"suggestedRoute": await ctx.chat(given["request"])}


@pytest.mark.parametrize("source", ["logprobs", "stated"])
@pytest.mark.parametrize("elsewhere", [False, True], ids=["OpenAI", "Azure"])
def test_openais_reasoning_models_take_the_default_request(server, source, elsewhere):
    server.respond = reasoning_model
    model = rehear.Model("openai:gpt-6-luna", server.url if elsewhere else None, confidence=source)
    assert live_run([case(1)], model=model).report.correct == 1


GEMINI = Reply([{"error": {"code": 400, "message": 'Unknown name "logprobs".\nUnknown name "top_logprobs".'}}], 400)
RELAYED = {"error": {"code": 400, "message": "Provider returned error", "metadata": {"raw": "no log probabilities"}}}
SCHEMA = {"properties": {"answer": {"enum": list(ROUTES)}, "confidence": {}}}
STATED = "--confidence stated"
REFUSALS = {
    "must reason": ("openai:gpt-6-astra", lambda request: reasoning_model(request, False), STATED),
    "named deployment": ("openai:prod", reasoning_model, f"--option max_completion_tokens=25000 {STATED}"),
    "temperature": ("openai:m", refusing("temperature", error(400, "Temperature must be 1")), STATED),
    "403": ("openai:m", refusing("logprobs", error(403, "You may not request logprobs")), STATED),
    "in an array": ("openai:m", refusing("logprobs", GEMINI), STATED),
    "relayed in a 200": ("openrouter:m", refusing("logprobs", RELAYED), STATED),
    "no provider": (
        "openrouter:m",
        refusing("provider", error(404, "No endpoints found that can handle the requested parameters.")),
        STATED,
    ),
    "422": (
        "openai:m",
        refusing("top_logprobs", Reply({"detail": [{"loc": ["body", "top_logprobs"], "msg": "Extra input"}]}, 422)),
        STATED,
    ),
    "schema": (
        "openai:m",
        refusing("response_format", error(400, "This model has no structured outputs")),
        "--option response_format=null",
    ),
    "Anthropic's schema": (
        "anthropic:m",
        refusing("output_config", error(400, "This model does not support output format.")),
        "--option output_config=null",
    ),
    "long reasoning": ("openai:m", thinking_model, "--option max_tokens=25000"),
}


@pytest.mark.parametrize(("model", "respond", "flags"), REFUSALS.values(), ids=REFUSALS)
def test_a_refused_setting_stops_the_run_and_the_flag_that_it_names_resumes_it(
    rehear_cli, server, model, respond, flags
):
    def with_or_without_schema(request):
        reply = respond(request)
        if isinstance(reply, dict) and "Hello." in json.dumps(reply):
            request.body["response_format"] = {"json_schema": {"schema": SCHEMA}}
            return answer_anything(request)
        return reply

    server.respond = with_or_without_schema
    cases = write_cases(mixed_cases(30))
    command = ("evaluate", "route", "--cases", cases, "--model", model, "--base-url", server.url, "--out", "run")

    said = rehear_cli(*command, status=3).stderr

    assert (flags in " ".join(said.split()), "API key" in said) == (True, False), said
    assert len(server.requests) <= 4
    assert rehear_cli.json(*command, "--resume", *shlex.split(flags))["report"]["completed"] == 30


@pytest.mark.parametrize(
    ("model", "options", "said", "advice"),
    [
        ("openai:m", {"top_k": 3}, "Unrecognized request argument supplied: top_k", "leave out --option top_k"),
        ("openai:m", {"n": 1}, "Unsupported parameter: 'n'", "leave out --option n"),
        ("anthropic:m", {"temperature": 0.2}, "`temperature` is deprecated", "leave out --option temperature"),
        ("jev-1.13.0", {"effort": 2}, "effort: not permitted", "leave out --option effort"),
        ("openai:m", {}, "Unknown field max_completion_tokens", "add --option max_tokens=1024"),
        ("openai:m", {"max_tokens": 9}, "Use max_completion_tokens", "use --option max_completion_tokens=9 in"),
        ("anthropic:m", {}, "max_tokens: 1024 > 512", "set another with --option max_tokens=N"),
        ("openai:m", {"max_tokens": 9000}, "The maximum context length is 4096", "lower it with --option max_tokens=N"),
    ],
)
def test_a_refused_option_or_limit_is_named(server, model, options, said, advice):
    server.respond = lambda request: error(400, said)
    with pytest.raises(rehear.Stopped) as stopped:
        live_run(mixed_cases(20), model=rehear.Model(model, options=options))
    assert advice in stopped.value.message
    assert "--" not in str(stopped.value)
    assert len(server.requests) <= 4


@pytest.mark.parametrize(
    ("position", "said"),
    [
        (1, "The input and `max_tokens` exceed the context limit"),
        (1, "The prompt was filtered by the content management policy. It mentions temperature."),
        (1, "The user message is empty"),
        (3, "Invalid schema for response_format"),
    ],
)
def test_a_refusal_that_is_one_cases_own_fails_only_that_case(server, position, said):
    server.respond = lambda request: error(400, said) if len(server.requests) == position else answer_anything(request)
    cases = [item | {"input": {"request": f"{item['id']} " * 200, "routes": ROUTES}} for item in mixed_cases(5)]
    report = live_run(cases, model=rehear.Model("openai:m", options={"user": "me"}), concurrency=1).report
    assert (report.failed, report.completed) == (1, 4)


def gemini_throttle(delay, quota):
    details = [{"violations": [{"quotaId": f"GenerateRequests{quota}PerProject"}]}, {"retryDelay": delay}]
    return Reply([{"error": {"code": 429, "message": "Over the quota", "details": details}}], 429)


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (gemini_throttle("90s", "PerMinute"), r"a wait of 90 s\): Over the quota"),
        (gemini_throttle("5s", "PerDay"), "the day's quota is spent"),
        (Reply([{"error": {"message": "API key not valid."}}], 400), r"check the API key\): API key not valid"),
    ],
)
def test_geminis_errors_are_read(server, reply, advice):
    server.respond = lambda request: reply
    with pytest.raises(rehear.Stopped, match=advice):
        live_run([case(1)], model="openai:gemini")
    assert len(server.requests) == 1


def test_the_wait_in_geminis_body_is_taken(server):
    throttle = gemini_throttle("0.9s", "PerMinute")
    server.respond = lambda request: throttle if len(server.requests) == 1 else answer_anything(request)
    run = live_run([case(1)], model="openai:gemini")
    assert run.report.correct == 1
    assert next(run.checkpoints()).exchanges[0].duration_ms >= 900


def test_openrouter_is_told_to_use_only_providers_with_logprobs_and_a_lapse_is_retried(server):
    def respond(request):
        reply = answer_anything(request)
        if len(server.requests) == 2:
            reply["choices"][0]["logprobs"] = None
        return reply

    server.respond = respond
    model = rehear.Model("openrouter:m", server.url, options={"provider": {"order": ["a"]}})
    assert live_run(mixed_cases(3), model=model, concurrency=1).report.completed == 3
    assert [request.body["provider"] for request in server.requests] == [
        {"require_parameters": True, "order": ["a"]}
    ] * 4


@pytest.mark.parametrize("label", ['12" pizza', "two\nlines"])
def test_a_label_that_a_strict_schema_cannot_hold_is_still_offered(server, label):
    def respond(request):
        if request.body["response_format"]["json_schema"]["strict"]:
            return error(400, "Invalid schema: that is not allowed in string literals")
        return completion(json.dumps({"answer": label, "confidence": 0.9}))

    server.respond = respond
    given = {"request": "Hello", "routes": {label: "x", "other": "y"}}
    assert rehear.decide("route", given, model=rehear.Model("openai:m", confidence="stated")).route == label


@pytest.mark.parametrize(
    ("model", "options", "limits"),
    [
        ("openai:gpt-5.4-mini", {}, [1024, 4096]),
        ("openai:gpt-5.4-mini", {"reasoning_effort": "low"}, [25_000, 25_000]),
        ("openai:gpt-6-luna", {}, [1024, 25_000]),
        ("openai:gpt-6-luna", {"reasoning_effort": "none"}, [1024, 4096]),
        ("openai:gpt-6-luna", {"max_tokens": 70}, [70, 70]),
        ("openai:gemini-3.5-flash", {}, [25_000, 25_000]),
        ("openai:gemini-3.5-flash-lite", {}, [1024, 4096]),
        ("openai:llama3.2", {}, [1024, 4096]),
        ("anthropic:claude-haiku-4-5", {}, [1024, 4096]),
        ("anthropic:claude-haiku-4-5", {"thinking": {"type": "enabled", "budget_tokens": 2000}}, [16_000, 16_000]),
        ("anthropic:claude-sonnet-5-5", {}, [16_000, 16_000]),
    ],
)
def test_only_a_model_that_reasons_gets_room_to(server, model, options, limits):
    for recipe in ("route", greeting):
        live_run([case(1)], recipe, model=rehear.Model(model, options=options))
    field = "max_tokens" if model.startswith("anthropic") else "max_completion_tokens"
    assert [request.body[field] for request in server.requests] == limits


def test_a_small_budget_serves_a_model_that_does_not_reason(server):
    price = PRICE | {"model": "gpt-5.4-mini", "inputPerMillion": 0.75, "outputPerMillion": 4.5}
    server.respond = lambda request: answer_anything(request) | {"model": "gpt-5.4-mini"}
    assert live_run(mixed_cases(100), model="openai:gpt-5.4-mini", prices=price, budget=0.05).report.completed == 100


@pytest.mark.parametrize(
    ("reply", "code", "said"),
    [
        (message('{"answer": "billing", "confidence": 1}', stop="schema_enforcement_failed"), "malformed", "discard"),
        (message(None, stop="refusal") | {"stop_details": {"explanation": "Not this."}}, "refused", "Not this."),
    ],
)
def test_anthropics_reason_to_discard_a_reply_is_heeded_and_shown(server, reply, code, said):
    server.respond = lambda request: reply
    row = only_row(live_run([case(1)], model="anthropic:m"))
    assert (row.code, said in row.error) == (code, True)


def long_case(words):
    return case(1) | {"id": "long", "input": {"request": "billing 0.99" + ", word" * words, "routes": ROUTES}}


def reading(tokens, **fields):
    def respond(request):
        count = tokens if ", word" in json.dumps(request.body) else 100
        usage = {"prompt_tokens": count, "completion_tokens": 5, "input_tokens": count, "output_tokens": 5}
        return answer_anything(request) | {"usage": usage} | fields

    return respond


@pytest.mark.parametrize(
    ("model", "words", "respond", "errors"),
    [
        ("openai:m", 5000, reading(3000), {"prompt-cut": 1}),
        ("anthropic:m", 5000, reading(3000), {"prompt-cut": 1}),
        ("openai:m", 1900, reading(2050), {"prompt-cut": 1}),
        ("openai:m", 2000, reading(4096, system_fingerprint="fp_ollama"), {"prompt-cut": 1}),
        ("anthropic:m", 1000, reading(2048, id="msg_" + "3f" * 12), {"prompt-cut": 1}),
        ("openai:m", 2000, reading(4096), {}),
        ("openai:m", 950, reading(2050, system_fingerprint="fp_ollama"), {}),
        ("openai:m", 5000, reading(0), {}),
    ],
)
def test_an_answer_to_a_prompt_that_the_server_cut_does_not_go_through(server, model, words, respond, errors):
    server.respond = respond
    run = live_run([case(0), long_case(words)], model=model, concurrency=1)
    assert run.report.errors == rehear.replay(run).report.errors == errors


def test_a_context_too_small_from_the_start_stops_the_run_until_it_is_raised(server):
    server.respond = reading(2050)
    with pytest.raises(rehear.Stopped, match=r"only 2,050 tokens.*OLLAMA_CONTEXT_LENGTH"):
        live_run([long_case(5000)], model="openai:m", out="run")
    server.respond = reading(10_100)
    assert live_run([long_case(5000)], model="openai:m", out="run", resume=True).report.correct == 1


@rehear.recipe(min_confidence=None)
async def one_request(given: dict, ctx: rehear.Context) -> dict:
    if "labels" in given:
        await ctx.choose("Which?", dict.fromkeys(given["labels"]), state="x")
    else:
        await ctx.chat("Hello", system="Be brief.", schema=given.get("schema"))
    return {}


def test_the_first_releases_requests_upgrade_to_todays_byte_for_byte(server):
    """The file holds what that release sent for `one_request`, with each model and input."""
    changed = 0
    for entry in read_json(REPOSITORY / "tests/first_release_requests.json"):
        url = server.url if entry["elsewhere"] else None
        model = rehear.Model(entry["model"], url, options=entry["options"], confidence=entry["confidence"])
        with contextlib.suppress(rehear.ModelError):  # Without a schema, the stand-in names no option.
            rehear.decide(one_request, entry["input"], model=model)
        wire, earlier, today = wire_for(model), entry["request"], server.requests[-1].body
        assert dumps(wire.upgraded(earlier)) == dumps(wire.upgraded(today)) == dumps(today)
        hand_made = earlier | {"metadata": {"mine": "yes"}}
        assert wire.upgraded(hand_made) == hand_made
        changed += earlier != today
    assert changed >= 10
