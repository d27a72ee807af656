"""A real chat model behind a real server, over both chat protocols. The model is tiny, so accuracy is not asserted."""

import math

import anthropic
import openai
import pytest
from support.cases import PRICE, write_cases
from support.runs import every_byte, only_row, outcomes

import rehear

ROUTES = {"billing": "Charges, invoices and refunds", "shipping": "Parcels and deliveries"}
TICKETS = {"I was charged twice.": "billing", "Where is my parcel?": "shipping", "Send me an invoice.": "billing"}
CASES = [
    {"id": text, "input": {"request": text, "routes": ROUTES}, "expected": {"suggestedRoute": route}, "rationale": "r"}
    for text, route in TICKETS.items()
]
SHORT = {"max_tokens": 60}


def model(url, protocol, confidence=None, **settings):
    return rehear.Model(
        f"{protocol}:smol", base_url=f"{url}/v1", confidence=confidence, **{"options": SHORT} | settings
    )


def test_logprobs_from_the_command_line_to_replay_and_compare(rehear_cli, llama_server):
    flags = ("--model", "openai:smol", "--base-url", f"{llama_server}/v1", "--option", "max_tokens=60")
    report = rehear_cli.json("evaluate", "route", "--cases", write_cases(CASES), *flags, "--out", "run")["report"]
    rehear_cli("replay", "run", "--min-confidence", 0, "--out", "all")

    assert (report["completed"], report["evidence"]["confidenceSource"]) == (3, "logprobs")
    assert report["usage"]["input_tokens"] > 300
    for row in rehear.read_run("run").rows():
        assert 0 <= row.confidence < 1
        assert sum(row.result["probabilities"].values()) == pytest.approx(1)
    assert rehear_cli.json("compare", "run", "all")["delta"]["accuracy"] == 0


def test_real_tokens_give_a_confidence_that_they_bear_out(llama_server):
    given = CASES[0] | {"input": {"request": "billing", "routes": {"billing": "billing"}}}
    run = rehear.evaluate("route", [given], model=model(llama_server, "openai"))
    tokens = next(run.checkpoints()).exchanges[0].response["choices"][0]["logprobs"]["content"]
    first = next(token for token in tokens if token["token"].startswith("b"))
    for_other_answers = sum(math.exp(one["logprob"]) for one in first["top_logprobs"] if one["token"][:1] != "b")
    assert 0.5 < only_row(run).result["probabilities"]["billing"] <= 1 - for_other_answers


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
@pytest.mark.parametrize("source", ["votes", "stated"])
def test_a_decision_recipe_runs_replays_and_compares(llama_server, protocol, source):
    options = SHORT | ({"temperature": 0.3} if source == "votes" else {"temperature": 0})
    if protocol == "anthropic":
        options["output_config"] = None  # llama-server ignores it on this protocol.
    chosen = model(llama_server, protocol, source, samples=2 if source == "votes" else None, options=options)
    run = rehear.evaluate("route", CASES, model=chosen, prices=PRICE | {"model": "smol"}, budget=1)

    again = rehear.replay(run)

    assert (run.report.usage.failed_requests, run.report.usage.unknown_responses) == (0, 0)
    if (protocol, source) == ("anthropic", "stated"):
        # With no schema to hold it, this model names an option and leaves out its confidence. None is made up for it.
        assert run.report.completed == 0
        assert any("states no confidence" in row.error for row in run.rows())
    else:
        assert run.report.completed >= 1
    assert set(run.report.errors) <= {"malformed", "truncated"}
    assert outcomes(again) == outcomes(run)
    assert rehear.compare(run, again).changed == []


@rehear.recipe(min_confidence=None)
async def capital(given: dict, ctx: rehear.Context) -> dict:
    reply = await ctx.chat(f"What is the capital of {given['country']}?", system="Answer in one sentence.")
    return {"namesParis": "Paris" in reply}


def test_a_chat_recipe_gives_the_same_answer_over_both_protocols(llama_server):
    cases = [{"id": "france", "input": {"country": "France"}, "expected": {"namesParis": True}, "rationale": "r"}]
    runs = [
        rehear.evaluate(capital, cases, model=model(llama_server, protocol, options=SHORT | {"temperature": 0}))
        for protocol in ("openai", "anthropic")
    ]
    assert [rehear.replay(run).report.correct for run in runs] == [1, 1]
    assert runs[0].report.usage.input_tokens == runs[1].report.usage.input_tokens
    assert rehear.compare(*runs).changed == []


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_a_real_truncation_is_reported(llama_server, protocol):
    run = rehear.evaluate("route", CASES[:1], model=model(llama_server, protocol, "stated", options={"max_tokens": 2}))
    assert (run.report.errors, run.report.usage.output_tokens) == ({"truncated": 1}, 2)


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_a_wrapped_sdk_is_recorded_whole_and_streamed(llama_server, sdk):
    make, path = (openai.OpenAI, "/v1") if sdk == "openai" else (anthropic.Anthropic, "")
    client = rehear.wrap(make(base_url=llama_server + path, api_key="planted-5e1f0c9d7b"))

    def replies(request):
        asked = {"model": "smol", "max_tokens": 6, "messages": [{"role": "user", "content": request}]}
        if sdk == "anthropic":
            with client.messages.stream(**asked) as events:
                return ["".join(events.text_stream), client.messages.create(**asked).content[0].text]
        chunks = client.chat.completions.create(**asked, stream=True)
        events = client.responses.create(model="smol", input=request, max_output_tokens=6, stream=True)
        return [
            "".join(chunk.choices[0].delta.content or "" for chunk in chunks),
            "".join(event.delta for event in events if event.type == "response.output_text.delta"),
            client.chat.completions.create(**asked).choices[0].message.content,
        ]

    def classify(request):
        return {"suggestedRoute": "billing", "replies": replies(request)}

    run = rehear.evaluate(classify, CASES[:1], prices=PRICE | {"model": "smol"}, budget=1, out="run")
    assert all(only_row(run).result["replies"])
    assert (run.report.usage.unknown_responses, run.report.usage.models) == (0, ["smol"])
    assert run.report.cost["estimated"] > 0
    assert b"planted-5e1f0c9d7b" not in every_byte(".")
    assert rehear.audit("run").passed

    client.close()  # It can send nothing now.
    changed = rehear.replay(run, recipe=lambda request: classify(request), allow_changed_recipe=True)
    assert only_row(changed).result == only_row(run).result
