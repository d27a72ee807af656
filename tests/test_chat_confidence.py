import itertools
import json
from pathlib import Path

import pytest
from support.cases import PRICE, ROUTES, both_splits, case, mixed_cases, write_cases
from support.runs import live_run, only_row, outcomes
from support.server import completion, message, token

import rehear
from rehear.jsonio import digest


def decide(server, body, routes=ROUTES, **model):
    server.respond = body if callable(body) else lambda request: body
    return rehear.decide("route", {"request": "Hello", "routes": routes}, model=rehear.Model("openai:m", **model))


def spoken(*tokens):
    return completion("".join(part["token"] for part in tokens), logprobs=list(tokens))


def test_the_answer_gets_what_its_tokens_prove_and_its_rivals_get_the_rest(server):
    opening = token('{"answer":"', 0.2, {'{ "': 0.8})
    result = decide(
        server, spoken(opening, token("bill", 0.6, {"ship": 0.2, "The": 0.1}), token("ing", 0.5), token('"}'))
    )
    assert result.probabilities == pytest.approx(
        {"billing": 0.6, "shipping": 0.25, "legal": 0.075, "__review__": 0.075}
    )
    assert result.confidence == pytest.approx((0.6 - 0.25) / 0.75, abs=1e-6)


def test_labels_that_begin_alike_are_told_apart(server):
    routes = {"card": "x", "card_lost": "x", "card_fee": "x"}
    reply = spoken(token('{"answer":'), token(' "card'), token('"}', 0.5, {"_lost": 0.4, "_": 0.1}))
    assert decide(server, reply, routes).probabilities == pytest.approx(
        {"card": 0.5, "card_lost": 0.45, "card_fee": 0.05, "__review__": 0}
    )


def test_a_label_split_inside_a_character_is_followed_by_its_bytes(server):
    halves = [
        token("?", 0.8) | {"bytes": [0xC3], "top_logprobs": []},
        token("?", 0.5) | {"bytes": [0xA9], "top_logprobs": []},
    ]
    reply = completion('{"answer":"\xe9"}', logprobs=[token('{"answer":"'), *halves, token('"}')])
    assert decide(server, reply, {"\xe9": "x", "\xe8": "y"}).probabilities["\xe9"] == pytest.approx(0.4)


def test_a_bare_label_from_a_server_that_ignores_the_schema(server):
    result = decide(server, spoken(token("Shipping", 0.96), token(".")))
    assert (result.route, result.probabilities["shipping"]) == ("shipping", pytest.approx(0.96))


@pytest.mark.parametrize("source", ["logprobs", "votes", "stated"])
def test_255_options(server, source):
    routes = {f"route{n}": f"Route number {n}" for n in range(254)}
    item = case(1, expected="route25") | {"input": {"request": "route25 0.9", "routes": routes}}
    row = only_row(live_run([item], model=rehear.Model("openai:m", confidence=source)))
    assert (row.correct, row.ready, len(row.result["probabilities"])) == (True, True, 255)


def test_votes_count_separate_samples_and_replay_alike(server):
    answers = itertools.cycle(["billing", "billing", "legal", "billing"])
    server.respond = lambda request: completion(json.dumps({"answer": next(answers)}))
    run = live_run([case(1)], model=rehear.Model("openai:m", confidence="votes", samples=4))
    assert only_row(rehear.replay(run)).result["probabilities"] == {
        "billing": 0.75,
        "shipping": 0,
        "legal": 0.25,
        "__review__": 0,
    }
    assert "temperature" not in server.requests[0].body
    assert (len(server.requests), run.report.evidence.confidence_source) == (4, "votes")


def test_a_sample_that_names_no_option_counts_as_doubt(server):
    texts = itertools.cycle(['The answer is "legal", since', "Not billing, surely."])
    result = decide(server, lambda request: completion(next(texts)), confidence="votes", samples=4)
    assert (result.suggested_route, result.confidence) == ("legal", 0.5)
    with pytest.raises(rehear.ModelError, match="names none of the options"):
        decide(server, completion("Who knows?"), confidence="votes")


@pytest.mark.parametrize("text", ['legal", "confidence": 0.9}', '{"answer": "legal", "confidence": 0.9} and so on {}'])
def test_without_structured_outputs_the_anthropic_reply_is_begun_for_the_model(server, text):
    server.respond = lambda request: message(text)
    model = rehear.Model("anthropic:m", options={"output_config": None})
    assert rehear.decide("route", case(1)["input"], model=model).route == "legal"
    body = server.requests[0].body
    assert ("output_config" in body, body["messages"][-1]["role"]) == (False, "assistant")


@pytest.mark.parametrize("stated", [0.83, 0.1, 0, 1])
def test_a_stated_confidence_is_the_models_own_figure(server, stated):
    result = decide(
        server, completion(f'```json\n{{"answer": "legal", "confidence": {stated}}}\n```'), confidence="stated"
    )
    assert (result.suggested_route, result.confidence) == ("legal", stated)


@pytest.mark.parametrize(
    "text",
    [
        '{"answer": "legal"}',
        '{"answer": "legal", "confidence": 90}',
        '{"answer": "legal", "confidence": true}',
        "legal",
        "It is not billing.",
    ],
)
def test_a_confidence_or_an_answer_is_never_invented(server, text):
    with pytest.raises(rehear.ModelError) as caught:
        decide(server, completion(text), confidence="stated")
    assert caught.value.code == "malformed"


@pytest.mark.parametrize("logprobs", [None, {"content": None}, {"content": []}])
def test_missing_logprobs_stop_the_run_at_once_and_another_source_resumes_it(rehear_cli, server, logprobs):
    reply = completion('{"answer": "billing", "confidence": 0.9}')
    reply["choices"][0]["logprobs"] = logprobs
    server.respond = lambda request: reply
    command = ("evaluate", "route", "--cases", write_cases(mixed_cases(50)), "--model", "openai:m", "--out", "run")

    assert "no logprobs" in rehear_cli(*command, status=3).stderr
    assert len(server.requests) <= 4
    assert rehear_cli.json(*command, "--resume", "--confidence", "stated")["report"]["completed"] == 50


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (rehear.Model("anthropic:m", confidence="logprobs"), "has no logprobs"),
        (rehear.Model("openai:m", confidence="votes", options={"temperature": 0}), "always agree"),
        (rehear.Model("openai:m", confidence="votes", samples=1), "from 2 to 100"),
        (rehear.Model("openai:m", samples=3), "confidence='votes'"),
        (rehear.Model("openai:m", options={"stream": True}), "rehear's own"),
    ],
)
def test_settings_that_cannot_give_a_confidence_are_refused(server, model, cause):
    with pytest.raises(rehear.RehearError, match=cause):
        live_run([case(1)], model=model)


def test_the_source_and_the_options_are_frozen_with_the_policy(server):
    model = rehear.Model("openai:m", confidence="stated", options={"temperature": 0.3})
    policy = live_run(both_splits(), model=model, out="development").policy

    final = rehear.evaluate("route", both_splits(), split="held-out", policy=policy)

    assert (final.info.model_settings, server.requests[-1].body["temperature"]) == (model, 0.3)
    with pytest.raises(rehear.RehearError, match='confidence was "stated" and is now "logprobs"'):
        live_run(both_splits(), split="held-out", policy=policy, model=rehear.Model("openai:m", confidence="logprobs"))


def test_options_pass_through_and_are_recorded(rehear_cli, server):
    options = ["top_logprobs=2", "max_tokens=7", "response_format=null", "user=me", 'provider={"order": ["a"]}']
    flags = [part for option in options for part in ("--option", option)]
    rehear_cli(
        "evaluate", "route", "--cases", write_cases([case(1)]), "--model", "openai:m", "--out", "run", *flags, status=3
    )
    body = server.requests[0].body
    del body["messages"]
    sent = {"top_logprobs": 2, "max_tokens": 7, "user": "me", "provider": {"order": ["a"]}}
    assert body == {"model": "m", "temperature": 0, "logprobs": True, **sent}
    assert json.loads(Path("run/manifest.json").read_bytes())["run"]["modelSettings"]["options"] == sent | {
        "response_format": None
    }


def test_the_token_limits_name_follows_the_server_not_the_model(server):
    for model in (rehear.Model("openai:m"), rehear.Model("openai:m", base_url=f"{server.url}/v1")):
        live_run([case(1)], model=model)
    assert [next(name for name in request.body if name.startswith("max_")) for request in server.requests] == [
        "max_completion_tokens",
        "max_tokens",
    ]


def test_a_fallback_to_a_second_model_is_recorded_priced_and_replayed(server):
    @rehear.recipe
    async def cascade(given: dict, ctx: rehear.Context) -> dict:
        answer = await ctx.choose("?", ROUTES, state=given["request"])
        if not ctx.confident(answer.confidence):
            answer = await ctx.choose("?", ROUTES, state="billing 1", model="anthropic:chat-model")
        return {"suggestedRoute": answer.choice}

    run = live_run(
        mixed_cases(50), cascade, prices=[PRICE, PRICE | {"model": "chat-model", "inputPerMillion": 1}], budget=1
    )

    report = run.report
    assert (report.correct, report.model, report.usage.requests) == (50, "mixed", 80)
    assert report.cost["estimated"] == pytest.approx((50 * 0.042 + 30) * 100 / 1e6)
    assert outcomes(rehear.replay(run)) == outcomes(run)


def test_the_prompt_is_stable(server):
    """Replay matches whole requests, so new wording would orphan users' chat archives."""
    for model in ("openai:m", "anthropic:m"):
        live_run([case(1)], model=model)
    assert [digest(request.body)[:12] for request in server.requests] == ["cf758a94558a", "46b03c936776"]
