import asyncio
import importlib
import json
import subprocess
import sys
import threading
from typing import Annotated

import pydantic
import pytest
from support.cases import ROUTES, case, mixed_cases, system_one, write_cases
from support.files import write
from support.runs import fixture_run, live_run, only_row
from support.server import Reply
from support.triage import TRIAGE

import rehear
from rehear.catalog.route import RouteInput, RouteResult, route

PACKAGE = {
    "shop/__init__.py": "",
    "shop/rules.py": "from shop import deep\n",
    "shop/deep.py": "LIMIT = 1\n",
    "shop/unrelated.py": "",
    "shop/prompt.txt": "Which?\n",
    "shop/triage.py": "from . import rules\n"
    + TRIAGE.replace("@rehear.recipe", '@rehear.recipe(files=["prompt.txt"])'),
}


@pytest.fixture
def package():
    for name, text in PACKAGE.items():
        write(name, text)


@pytest.mark.parametrize("name", PACKAGE)
def test_the_fingerprint_covers_what_the_recipe_imports_and_declares(rehear_cli, package, name):
    before = rehear_cli.json("describe", "shop.triage:triage")["fingerprint"]
    write(name, PACKAGE[name] + "# changed\n")
    after = rehear_cli.json("describe", "shop.triage:triage")["fingerprint"]
    assert (before == after) == (name == "shop/unrelated.py")


def test_a_module_and_its_file_are_one_recipe(rehear_cli, package, server):
    write_cases([case(1)])
    rehear_cli("evaluate", "shop.triage:triage", "--cases", "cases.jsonl", "--model", "jev-1.13.0", "--out", "run")
    assert rehear_cli.json("replay", "run")["report"]["correct"] == 1
    assert rehear_cli.json("describe", "shop/triage.py:triage") == rehear_cli.json("describe", "shop.triage:triage")


def test_a_factorys_settings_are_fingerprinted():
    def make(banned):
        @rehear.recipe
        async def banning(given: dict, ctx: rehear.Context) -> dict:
            return {"status": "review" if given["request"] == banned else "ready"}

        return banning

    assert make("a").fingerprint == make("a").fingerprint != make("b").fingerprint


def test_a_recipe_with_no_file_is_fingerprinted_with_its_constants():
    def fingerprint(prompt):
        program = (
            f"import rehear\nPROMPT = {prompt!r}\n"
            "@rehear.recipe\nasync def typed(given, ctx): return {'text': await ctx.chat(PROMPT)}\n"
            "print(typed.fingerprint)"
        )
        return subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout

    assert fingerprint("a") == fingerprint("a") != fingerprint("b")


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("", "rout", "did you mean 'route'"),
        ("", "missing.py:triage", "Cannot find the file"),
        ("", "no.such:triage", "Cannot find the module"),
        (TRIAGE, "own.py:triag", "did you mean"),
        ("def broken(:", "own.py:triage", "SyntaxError"),
        ("import nowhere", "own.py:triage", r"No module named 'nowhere' \(own.py, line 1\)"),
        ("triage = 3", "own.py:triage", "A recipe or a function is needed"),
        (TRIAGE.replace("async def", "def").replace("await", ""), "own.py:triage", "async def triage"),
        (TRIAGE.replace("-> Triage", "-> str"), "own.py:triage", "must return an object"),
        (TRIAGE.replace("-> Triage", "-> 'Missing'"), "own.py:triage", "Cannot read the annotations"),
        (TRIAGE.replace("ticket: Ticket", "ticket: rehear.Context"), "own.py:triage", "not JSON"),
    ],
)
def test_a_recipe_that_cannot_be_used_is_explained(source, name, message):
    write("own.py", source)
    with pytest.raises(rehear.RehearError, match=message):
        fixture_run([case(1)], name)


@rehear.recipe
async def three_questions(given: dict, ctx: rehear.Context) -> dict:
    answers = await ctx.ask(
        {
            "team": rehear.Choose("Which team?", ROUTES),
            "urgency": rehear.Score("How urgent?", ["Can wait", "Today", "Now"]),
            "angry": rehear.YesNo("Is the writer angry?"),
        },
        state=given["request"],
    )
    return {"suggestedRoute": answers["team"].choice, "level": answers["urgency"].level, "angry": answers["angry"].yes}


def test_several_questions_share_one_request():
    run = fixture_run([case(1)], three_questions)
    assert (run.report.usage.requests, only_row(run).result) == (
        1,
        {"suggestedRoute": "billing", "level": 0, "angry": True},
    )


def test_a_recipe_can_be_a_step_of_another():
    @rehear.recipe
    async def outer(given: RouteInput, ctx: rehear.Context) -> RouteResult:
        return await route(given, ctx)

    assert fixture_run(mixed_cases(50), outer).report.ready == 20


class TestProduction:
    @pytest.fixture
    def policy(self, server):
        write("triage.py", TRIAGE)
        live_run(mixed_cases(5), "triage.py:triage", min_confidence=0.95, out="run")
        return "run/policy.json"

    def test_the_policy_supplies_the_threshold_and_the_model(self, rehear_cli, server, policy):
        given = json.dumps(case(1, confidence=0.9)["input"])
        for how in ({"input": given}, {}):
            flags = () if how else ("--input", write("input.json", given))
            result = json.loads(rehear_cli("run", "triage.py:triage", "--policy", policy, *flags, **how).stdout)
            assert result == {"suggestedRoute": "billing", "confidence": 0.9, "status": "review"}
        assert server.requests[-1].body["model"] == "jev-1.13.0"

    def test_an_async_application_gets_the_recipes_own_type(self, policy):
        async def serve():
            async with rehear.Decider("triage.py:triage", policy=policy) as decide:
                return await asyncio.gather(*(decide(case(1, confidence=c)["input"]) for c in (0.94, 0.95)))

        assert [result.status for result in asyncio.run(serve())] == ["review", "ready"]

    def test_one_refused_call_does_not_stop_the_next(self, server, policy):
        replies = [Reply({"error": "who?"}, 401)]
        server.respond = lambda request: replies.pop() if replies else system_one(request.body)

        async def serve():
            async with rehear.Decider("triage.py:triage", policy=policy) as decide:
                with pytest.raises(rehear.ModelError, match="HTTP 401"):
                    await decide(case(1)["input"])
                return await decide(case(1)["input"])

        assert asyncio.run(serve()).suggestedRoute == "billing"

    def test_the_evidence_must_be_about_the_shipped_code(self, policy):
        with pytest.raises(rehear.RehearError, match="another model"):
            rehear.decide("triage.py:triage", case(1)["input"], policy=policy, model="jev-latest")
        write("triage.py", TRIAGE + "# changed\n")
        with pytest.raises(rehear.RehearError, match="has changed since this policy was frozen"):
            rehear.decide("triage.py:triage", case(1)["input"], policy=policy)

    def test_a_policy_typed_by_hand_will_do(self):
        policy = write("policy.json", '\ufeff{"minConfidence": 0.5}')
        assert (
            rehear.decide("route", case(1, confidence=0.5)["input"], policy=policy, client=system_one).route
            == "billing"
        )

    def test_bad_input_makes_no_call(self, rehear_cli, server):
        done = rehear_cli("run", "route", "--model", "jev-1.13.0", "--input", '{"request": "x"}', status=2)
        assert "missing required field `routes`" in done.stderr
        assert server.requests == []


@pytest.mark.parametrize("recipe", ["route", "cmd:cat"])
def test_a_decider_serves_many_event_loops_on_many_threads(server, recipe):
    script = """
import asyncio, concurrent.futures, sys, msgspec, rehear

model = "jev-1.13.0" if sys.argv[1] == "route" else None
decider = rehear.Decider(sys.argv[1], model=model, concurrency=1)
given = {"request": "billing 0.9", "routes": {"billing": "Payments"}} | ({} if model else {"confidence": 0.9})
with concurrent.futures.ThreadPoolExecutor(3) as threads:
    results = threads.map(lambda number: asyncio.run(decider(given)), range(12))
    print(*(msgspec.to_builtins(result)["status"] for result in results))
asyncio.run(decider.close())
"""
    done = subprocess.run([sys.executable, "-c", script, recipe], capture_output=True, timeout=60, check=True)
    assert done.stdout.split() == [b"ready"] * 12


def test_a_pydantic_input_reaches_the_recipe_as_it_was_given():
    class Order(pydantic.BaseModel):
        cents: Annotated[int, pydantic.AfterValidator(lambda dollars: dollars * 100)] = pydantic.Field(
            validation_alias="dollars"
        )

    @rehear.recipe
    async def total(order: Order, ctx):
        return {"cents": order.cents}

    for given in (Order(dollars=3), {"dollars": 3}):
        assert rehear.decide(total, given, client=system_one) == {"cents": 300}


def test_a_recipe_with_no_file_is_fingerprinted_with_the_recipes_that_are_its_steps():
    def fingerprint(label):
        cell = {"rehear": rehear}
        exec(f"@rehear.recipe\nasync def step(given, ctx): return {{'label': {label!r}}}", cell)
        exec("@rehear.recipe\nasync def whole(given, ctx): return await step(given, ctx)", cell)
        return cell["whole"].fingerprint

    assert fingerprint("a") == fingerprint("a") != fingerprint("b")


def test_threads_that_come_and_go_share_a_deciders_connection(server, monkeypatch):
    accepted, accept = [], server.get_request
    monkeypatch.setattr(server, "get_request", lambda: accepted.append(1) or accept())
    decider = rehear.Decider("route", model="jev-1.13.0")
    for number in range(5):
        thread = threading.Thread(target=asyncio.run, args=(decider(case(number)["input"]),))
        thread.start()
        thread.join()
    assert (len(server.requests), len(accepted)) == (5, 1)


def test_a_module_that_was_edited_after_its_import_is_refused_until_reloaded():
    sys.path.insert(0, "")  # As in a notebook.
    write("desk_rules.py", "ROUTE = 'billing'\n")
    write("desk.py", f"import desk_rules\n{TRIAGE}".replace("Triage(answer.choice", "Triage(desk_rules.ROUTE"))
    assert fixture_run([case(1)], "desk.py:triage").report.correct == 1
    write("desk_rules.py", "ROUTE = 'legal'\n")
    with pytest.raises(rehear.RehearError, match="changed since Python imported it"):
        fixture_run([case(1)], "desk.py:triage")
    importlib.reload(sys.modules["desk_rules"])
    assert only_row(fixture_run([case(1)], "desk.py:triage")).actual == {"suggestedRoute": "legal"}


def test_one_declared_file_needs_no_list():
    prompt = str(write("prompt.txt", "Which team?").resolve())

    async def ask(given, ctx): ...

    assert rehear.recipe(files=prompt)(ask).fingerprint == rehear.recipe(files=[prompt])(ask).fingerprint
