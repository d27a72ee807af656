import json
import sys
import time
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import genai_prices
import pytest
from genai_prices.data import providers
from hypothesis import given
from hypothesis import strategies as st
from support.cases import PRICE, case, mixed_cases, write_cases
from support.processes import EVALUATE
from support.runs import live_run
from support.server import Server, completion, message

import rehear
from rehear.models.exchange import Usage
from rehear.models.price_table import Pricing, Terms
from rehear.models.prices import Prices
from rehear.models.protocols import wire_for


@rehear.recipe(min_confidence=None)
async def chatting(given: dict, ctx: rehear.Context) -> dict:
    return {"suggestedRoute": await ctx.chat(given["request"])}


def echoing(tokens_in, tokens_out=0):
    """The requested model answers."""
    usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out}
    return lambda request: completion("billing", usage=usage) | {"model": request.body["model"]}


def list_price(model, provider, when=None, context=None, **usage):
    """What the table's own calculator gives."""
    found = genai_prices.calc_price(
        genai_prices.Usage(**usage), model, provider_id=provider, genai_request_timestamp=when, price_context=context
    )
    return pytest.approx(float(found.total_price))


def set_clock(monkeypatch, *moment):
    monkeypatch.setattr(time, "time", lambda: datetime(*moment, tzinfo=UTC).timestamp())


def test_jev_is_priced_and_budgeted_without_a_file_and_the_report_names_the_source(server, rehear_cli):
    write_cases(mixed_cases(10))
    shown = rehear_cli(*EVALUATE, "--budget", 1).stdout
    run = rehear.read_run("run")

    assert run.report.cost["estimated"] == pytest.approx(run.report.usage.input_tokens * 0.042 / 1e6)
    source = f"TypeSafe's list price in genai-prices {genai_prices.__version__}, assumed for TYPESAFE_BASE_URL"
    assert f"{source}, as of {run.info.created_at[:10]}" in " ".join(shown.split())
    assert f"genai-prices {genai_prices.__version__}" in rehear.report_html(run)


def test_a_run_keeps_its_prices_when_the_table_changes(server, monkeypatch):
    run = live_run(mixed_cases(10), out="run")
    entry = next(each for each in providers if each.id == "typesafe").find_model("jev-1.13.0")
    monkeypatch.setattr(entry.prices, "input_mtok", Decimal(42))

    assert rehear.replay("run", min_confidence=0.5).report.cost["estimated"] == run.report.cost["estimated"]
    assert rehear.audit("run").passed
    assert live_run(mixed_cases(10)).report.cost["estimated"] == pytest.approx(1000 * run.report.cost["estimated"])


def test_a_given_price_overrides_the_table_even_with_a_stray_space(server):
    report = live_run([case(1)], prices=PRICE | {"model": "jev-1.13.0 ", "inputPerMillion": 7}, budget=1).report
    assert (report.cost["inputPerMillion"], report.cost["source"]) == (7, PRICE["source"])


def test_a_given_price_for_another_model_is_not_named_as_a_source(server):
    assert "genai-prices" in live_run([case(1)], prices=PRICE | {"model": "other"}).report.cost["source"]


def test_the_table_does_not_price_the_answers_to_an_alias_that_has_a_given_price(server):
    server.respond = lambda request: echoing(10)(request) | {"model": "gpt-4o"}
    with pytest.raises(rehear.Stopped, match="'gpt-4o' answered for 'ours'"):
        live_run(mixed_cases(9), chatting, model="openai:ours", prices=PRICE | {"model": "ours"}, budget=1)


def test_a_model_at_the_users_own_url_does_not_get_the_vendors_price(server):
    server.respond = echoing(1000)
    own = rehear.Model("openai:gpt-4o", base_url=server.url)
    report = live_run([case(1)], chatting, model=own).report
    assert report.cost is None
    assert report.cost_unknown == "the price table does not cover the server of 'gpt-4o', so it needs --prices"
    with pytest.raises(rehear.RehearError, match=r"'gpt-4o': the price table does not cover .* are for 'jev-1.13.0'"):
        live_run([case(1)], chatting, model=own, budget=1, prices=PRICE)


def test_one_name_at_the_vendor_and_at_the_users_own_url_has_no_total(server):
    with Server(echoing(1000)) as other:

        @rehear.recipe(min_confidence=None)
        async def both(given: dict, ctx: rehear.Context) -> dict:
            await ctx.chat("Hi")
            return {"suggestedRoute": await ctx.chat("Ho", model=rehear.Model("openai:gpt-4o", base_url=other.url))}

        server.respond = echoing(1000)
        assert live_run([case(1)], both, model="openai:gpt-4o").report.cost is None


def test_a_second_model_is_priced_when_it_is_met_and_stays_priced_after_a_stop(server):
    @rehear.recipe(min_confidence=None)
    async def cascade(given: dict, ctx: rehear.Context) -> dict:
        if given["request"] == case(0)["input"]["request"]:
            await ctx.chat("Think.", model="openai:gpt-4o")
        return {"suggestedRoute": await ctx.chat(given["request"])}

    server.respond = echoing(1000, 10)
    cases = [case(number) for number in range(4)]
    options = {"model": "openai:gpt-4o-mini", "out": "run", "budget": 1, "concurrency": 1, "resume": True}
    with pytest.raises(rehear.Stopped):
        live_run(cases, cascade, max_requests=3, **options)
    report = live_run(cases, cascade, **options).report

    assert report.cost["estimated"] == pytest.approx((2500 + 100 + 4 * (150 + 6)) / 1e6)
    assert report.budget.committed == pytest.approx(report.cost["estimated"], abs=1e-8)


def test_a_dated_snapshot_with_a_price_of_its_own_is_not_priced_as_its_alias(server):
    server.respond = lambda request: echoing(1000)(request) | {"model": "gpt-4o-2024-05-13"}
    report = live_run([case(1)], chatting, model="openai:gpt-4o").report
    assert report.cost["estimated"] == list_price("gpt-4o-2024-05-13", "openai", input_tokens=1000) == 0.005


def test_each_call_pays_its_own_tier(server):
    sizes = iter([200_000, 200_000, 300_000])
    server.respond = lambda request: echoing(next(sizes))(request)
    report = live_run(mixed_cases(3), chatting, model="openai:gpt-5.5", concurrency=1).report
    assert report.cost["estimated"] == pytest.approx(0.4 * 5 + 0.3 * 10)


def test_a_long_prompt_is_reserved_at_its_tier(server):
    long = case(1) | {"input": {"request": "x" * 300_000}}
    model = rehear.Model("openai:gpt-5.5", options={"max_completion_tokens": 1})
    with pytest.raises(rehear.Stopped, match=r"could cost \$3\.0"):
        live_run([long], chatting, model=model, budget=2)
    assert server.requests == []


def test_a_dearer_service_tier_is_paid_for(server):
    server.respond = echoing(1000)
    model = rehear.Model("openai:gpt-4o", options={"service_tier": "priority"})
    report = live_run([case(1)], chatting, model=model, budget=1).report
    expected = list_price("gpt-4o", "openai", context={"service_tier": "priority"}, input_tokens=1000)
    assert report.budget.committed == expected == report.cost["estimated"] > 0.0025


def test_a_write_to_the_one_hour_cache_is_paid_for(server):
    usage = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 1000}
    server.respond = lambda request: message("billing", usage=usage) | {"model": "claude-sonnet-4-5"}
    model = rehear.Model("anthropic:claude-sonnet-4-5", options={"cache_control": {"type": "ephemeral", "ttl": "1h"}})
    assert live_run([case(1)], chatting, model=model).report.cost["estimated"] == 0.006


def test_a_price_that_rises_before_the_run_resumes_binds_the_budget(server, monkeypatch):
    """This model's introductory price, half the usual one, ended with 2026."""
    usage = {"input_tokens": 50_000, "output_tokens": 0}
    answer = server.respond
    server.respond = lambda request: answer(request) | {"model": "jev-1.16.0", "usage": usage}
    options = {"model": "jev-1.16.0", "out": "run", "budget": 1, "resume": True}
    set_clock(monkeypatch, 2026, 12, 30)
    with pytest.raises(rehear.Stopped):
        live_run(mixed_cases(4), max_requests=2, **options)
    set_clock(monkeypatch, 2027, 1, 2)
    report = live_run(mixed_cases(4), **options).report

    assert report.budget.committed == pytest.approx(0.1 * 0.021 + 0.1 * 0.042, abs=1e-8)
    assert report.cost["source"].endswith("at the dearest of the rates that applied")
    assert report.cost["inputPerMillion"] == 0.042


def test_a_call_just_before_a_rise_is_reserved_at_the_higher_price(monkeypatch):
    set_clock(monkeypatch, 2026, 12, 31, 23, 59, 59)
    assert rehear.estimate("route", [case(1)], model="jev-1.16.0").worst_case_cost == pytest.approx(65_536 * 0.042e-6)


@pytest.mark.parametrize(
    ("model", "source"),
    [
        (rehear.Model("jev-latest"), "TypeSafe's list price"),
        (rehear.Model("vercel:typesafe-ai/jev"), "assumed for Vercel"),
        (rehear.Model("openrouter:typesafe/jev-1.13"), "OpenRouter's list price"),
        (rehear.Model("anthropic:claude-haiku-4-5"), "Anthropic's list price"),
        (rehear.Model("openai:llama-3.3-70b-versatile", base_url="https://api.groq.com/openai/v1"), "Groq's list"),
        (rehear.Model("openai:gpt-4o", base_url="https://api.openai.com.example.org/v1"), None),
        (rehear.Model("openai:no-such-model"), None),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_dry_run_prices_a_model_by_its_host(model, source):
    estimate = rehear.estimate("route", [case(1)], model=model)
    if source:
        assert source in estimate.prices[0].source
        assert 0 < estimate.input_cost < estimate.worst_case_cost
    else:
        assert (estimate.input_cost, estimate.cost_unknown.endswith("needs --prices")) == (None, True)


def test_the_embedded_model_is_free_and_never_loads_the_table(rehear_cli, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = rehear_cli("evaluate", "route", "--cases", write_cases([case(1)]), "--out", "run", "--budget", 1, "--json")
    assert json.loads(done.stdout)["report"]["cost"]["estimated"] == 0
    assert "rehear.models.price_table" in done.stderr
    assert "genai_prices" not in done.stderr


def test_loading_the_table_during_a_case_is_no_part_of_the_recipes_identity(server, rehear_cli):
    Path("app.py").write_text(
        "import rehear\n\n@rehear.recipe(min_confidence=None)\n"
        "async def ask(given: dict, ctx: rehear.Context) -> dict:\n"
        "    return {'suggestedRoute': await ctx.chat('Hi', model='openai:gpt-4o')}\n",
        encoding="utf-8",
    )
    server.respond = echoing(10)
    command = ("evaluate", "app.py:ask", "--cases", write_cases([case(1)]))
    rehear_cli(*command, "--out", "listed", "--budget", 1)
    rehear_cli(*command, "--out", "unlimited")
    assert rehear.read_run("listed").info.identity == rehear.read_run("unlimited").info.identity


HOSTS = {"openai": "https://api.openai.com/v1", "openrouter": "https://openrouter.ai/api/v1"}
LISTED = [(each.id, model.id) for each in providers if each.id in HOSTS for model in each.models]
tokens = st.integers(0, 400_000)


@given(st.lists(st.sampled_from(LISTED), min_size=10, max_size=10), tokens, tokens, tokens)
def test_a_listed_price_costs_what_the_tables_own_calculator_says(models, fresh, cached, output):
    pricing = Pricing(Prices([], {}), rehear.Model(), {}, has_client=False)
    usage = Usage(input_tokens=fresh + cached, output_tokens=output, cached_tokens=cached)
    for provider, name in models:
        price = pricing.of(wire_for(rehear.Model(f"openai:{name}", base_url=HOSTS[provider])), Terms(), name)
        if not isinstance(price, str) and "dearest" not in price.source:
            counts = {"input_tokens": fresh + cached, "cache_read_tokens": cached, "output_tokens": output}
            assert price.cost(usage) == list_price(name, provider, **counts)
            assert price.cost(usage) <= price.ceiling(usage) * (1 + sys.float_info.epsilon * 8)
