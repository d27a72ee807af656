"""Any number of runs: verdicts, the margin, each run's certified policy, and `--model` more than once."""

import json
import shlex
from pathlib import Path

import pytest
from support.cases import PRICE, case, system_one, write_cases
from support.docs import blocks, commands
from support.files import write
from support.pages import MARKUP, fits_its_window, headline, opening
from support.runs import fixture_run

import rehear
from rehear.catalog.demo import demo_cases
from rehear.jsonio import dumps

CASES = [case(n) for n in range(200)]


def answer(request, unsure=0, wrong=0):
    """The first `unsure` cases are wrong at a low confidence, and the last `wrong` at a high one."""
    number = int(request["state"]["request"].partition("#")[2])
    said = "legal 0.5" if number < unsure else "legal 0.9" if number >= len(CASES) - wrong else "billing 0.9"
    return system_one(request | {"state": said})


def run(out, *, price=None, seconds=0.001, **faults):
    """A case has 100 tokens of input, so 1,000 decisions cost a tenth of `price`."""

    def source(request):
        return rehear.Response(answer(request.body, **faults), duration_ms=seconds * 1000)

    prices = None if price is None else PRICE | {"model": "jev-0.1", "inputPerMillion": price}
    return fixture_run(CASES, model="jev-0.1", source=source, prices=prices, out=out)


def by_name(many):
    return {each.name: each.certified for each in many.runs}


def test_verdicts_allow_for_the_number_of_comparisons():
    base, worse, same, clearly = run("base"), run("worse", wrong=9), run("same"), run("clearly", wrong=30)
    alone = rehear.compare(base, worse).tests.accuracy
    many = rehear.compare(base, worse, same, clearly)
    among = many.candidates["worse"].tests.accuracy
    assert (alone.verdict, among.verdict) == ("worse", "not-distinguishable")
    assert among.adjusted_p_value == pytest.approx(3 * alone.adjusted_p_value)
    assert many.candidates["clearly"].tests.accuracy.verdict == "worse"
    assert (many.passed, many.winner) == (True, None)


def test_every_run_must_keep_the_margin(rehear_cli):
    run("base"), run("same"), run("too"), run("worse", wrong=30)
    assert "Shown: no run is worse than base" in rehear_cli("compare", "base", "same", "too", "--margin", 0.05).stdout
    failed = rehear_cli("compare", "base", "worse", "same", "--margin", 0.05, status=1)
    assert "Not shown: worse may be worse than base by more than 5 points." in failed.stdout


def test_each_run_is_shown_at_its_certified_policy():
    runs = [
        run("large", price=10, unsure=10),
        run("small", price=1, unsure=50),
        run("old", price=20, unsure=50),
        run("quick", price=20, unsure=50, seconds=0),
        run("bad", price=0, wrong=60),
    ]
    many = rehear.compare(*runs, target_accuracy=0.95)
    found = by_name(many)
    assert found.pop("bad") is None
    assert {name: (each.automation, each.cost_per_thousand, each.dominated_by) for name, each in found.items()} == {
        "large": (0.95, 1, []),
        "small": (0.75, 0.1, []),
        "old": (0.75, 2, ["large", "small"]),
        "quick": (0.75, 2, ["large", "small"]),
    }
    assert (many.winner, many.passed) == ("large", True)


def test_a_quicker_run_is_not_dominated():
    runs = run("slow", price=1, seconds=2), run("quick", price=2, seconds=1), run("dawdling", price=2, seconds=1.5)
    found = by_name(rehear.compare(*runs, target_accuracy=0.95))
    assert [each.dominated_by for each in found.values()] == [[], [], ["quick"]]
    assert found["slow"].latency_ms.p50 == pytest.approx(2000, abs=200)


def test_an_unknown_cost_is_neither_zero_nor_dominating(rehear_cli):
    runs = run("unpriced"), run("priced", price=1), run("poor", price=5, unsure=50), run("vague", unsure=50)
    many = rehear.compare(*runs, target_accuracy=0.95)
    assert [each.dominated_by for each in by_name(many).values()] == [[], [], ["priced"], []]
    assert (by_name(many)["unpriced"].cost_per_thousand, many.winner) == (None, "priced")
    assert (
        "The cost of unpriced is unknown" in rehear_cli("compare", "unpriced", "poor", "--target-accuracy", 0.95).stdout
    )


def test_a_log_has_neither_cost_nor_latency():
    rows = [{"id": each["id"], "team": "billing", "guess": "billing", "sure": 0.9} for each in CASES]
    log = rehear.certify(rows, label="team", prediction="guess", confidence="sure", id="id", out="log")
    found = by_name(rehear.compare(run("model", price=1, unsure=5), log, target_accuracy=0.95))["log"]
    assert (found.automation, found.cost_per_thousand, found.latency_ms) == (1, None, None)


def test_a_run_that_only_just_passes_alone_is_not_certified_among_several(rehear_cli):
    cases = CASES[:65]  # 0.95 ** 65 is 3.6%.
    first, _ = fixture_run(cases, out="a"), fixture_run(cases, out="b")
    assert first.report.suggested_min_confidence is not None
    printed = rehear_cli.json("compare", "a", "b", "--target-accuracy", 0.95, status=1)
    assert (printed["winner"], [each["certified"] for each in printed["runs"]]) == (None, [None, None])


def test_the_printed_command_freezes_the_winners_policy(rehear_cli):
    runs = run("runs/small", unsure=50), run("runs/my large", unsure=10)
    printed = rehear_cli("compare", "runs", "--target-accuracy", 0.95).stdout
    rehear_cli(*shlex.split(printed.splitlines()[-1])[1:])
    frozen, shown = rehear.Policy.read("chosen"), by_name(rehear.compare(*runs, target_accuracy=0.95))["my large"]
    assert (frozen.min_confidence, frozen.selected_on.certified_accuracy) == (shown.policy.min_confidence, 0.95)
    assert rehear.report("chosen").ready == shown.ready == 190


CASCADE = """
import rehear

@rehear.recipe(min_confidence=1)
async def cascade(ticket: dict, ctx: rehear.Context) -> dict:
    answer = await ctx.choose("Which?", ticket["routes"], state={"request": ticket["request"]})
    if not (ready := ctx.confident(answer.confidence, gate="small")):
        answer = await ctx.choose("Which?", ticket["routes"], state={"request": ticket["request"]}, model="jev-0.2")
        ready = ctx.confident(answer.confidence, gate="large")
    return {"suggestedRoute": answer.choice, "confidence": answer.confidence, "status": "ready" if ready else "review"}
"""


def test_a_cascade_costs_what_its_certified_policy_asks_for_and_no_recipe_runs():
    def source(request):
        is_small = request.model == "jev-0.1"
        return rehear.Response(answer(request.body, unsure=50 * is_small), duration_ms=100 if is_small else 5000)

    prices = [PRICE | {"model": f"jev-0.{n}", "inputPerMillion": price} for n, price in ((1, 1), (2, 20))]
    file = write("cascade.py", CASCADE)
    recorded = fixture_run(CASES, "cascade.py:cascade", model="jev-0.1", source=source, prices=prices, out="cascade")
    file.unlink()
    found = by_name(rehear.compare(run("large", price=20), "cascade", target_accuracy=0.95))
    assert recorded.report.cost["estimated"] * 5 == pytest.approx(2.1)
    assert (found["cascade"].automation, found["cascade"].cost_per_thousand) == (1, 0.1 + 2 / 4)
    assert (found["cascade"].latency_ms.p50, found["cascade"].latency_ms.p95) == pytest.approx((100, 5100), abs=200)
    write("cascade.py", CASCADE)
    chosen = rehear.replay("cascade", target_accuracy=0.95, among=2)
    assert (chosen.policy.unfrozen, chosen.report.cost["estimated"]) == (found["cascade"].policy, 0.6 / 5)


def test_what_cannot_be_compared_is_refused_by_name():
    cases = [*CASES[:5], case(900, split="held-out")]
    a, b = fixture_run(cases, out="x/run"), fixture_run(cases, out="y/run")
    finals = [fixture_run(cases, split="held-out", policy=each.policy) for each in (a, b)]
    assert [each.name for each in rehear.compare(a, b, target_accuracy=0.95).runs] == ["x/run", "y/run"]
    for runs, target, message in [
        ((a, b, fixture_run(CASES[:4], out="z/run")), None, "only in the baseline.*the candidate is z/run"),
        ((a, b, "x/../x/run"), None, "x/run is given twice"),
        ((a,), 0.9, "at least two runs"),
        ((a, b), 95, "between 0 and 1"),
        (finals, 0.9, "already chosen"),
    ]:
        with pytest.raises(rehear.RehearError, match=message):
            rehear.compare(*runs, target_accuracy=target)


def test_the_page_and_the_markdown_show_the_table(browser):
    name = MARKUP.replace("/", "")
    runs = (
        run(name, price=10, unsure=10),
        run("free", price=0, unsure=50),
        run("old", price=900, unsure=50),
        run("vague", unsure=20),
    )
    rehear.compare(*runs, run("bad", wrong=60), target_accuracy=0.95, html="many.html", markdown="many.md")
    html = Path("many.html").read_text(encoding="utf-8")

    assert "| free | 75.0% | 0 | `$0.00` |" in Path("many.md").read_text(encoding="utf-8")
    assert headline(html)[1].endswith("automates 95.0% at 95% accuracy")
    with opening(browser, html, viewport={"width": 360, "height": 700}) as page:
        assert fits_its_window(page)
        assert page.eval_on_selector_all(".scroll", "all => all.every(box => box.scrollWidth <= box.clientWidth)")
        dots = page.eval_on_selector_all(
            "#frontier circle", "all => all.map(dot => [dot.getBBox().x, dot.textContent, dot.classList[0]])"
        )
    assert [dot[1:] for dot in sorted(dots)] == [
        ["free", "other"],
        [name, "winner"],
        ["old", "dominated"],
        ["vague", "other"],
    ]


def test_a_page_without_case_text_has_none():
    cases = [case(n, id=f"private-{n}") for n in range(3)]

    def shouting(request, routes):
        return {"suggestedRoute": "BILLING", "confidence": 0.9}

    runs = fixture_run(cases), fixture_run(cases), rehear.evaluate(shouting, cases)
    for no_case_text in (False, True):
        rehear.compare(*runs, html="page.html", no_case_text=no_case_text)
        assert ("BILLING" in Path("page.html").read_text(encoding="utf-8")) != no_case_text


@pytest.fixture
def evaluate(server):
    server.respond = lambda request: answer(request.body, unsure=20 if request.body["model"] == "jev-0.1" else 5)
    write("prices.json", json.dumps([PRICE | {"model": f"jev-0.{n}", "inputPerMillion": 10**n} for n in (1, 2)]))
    models = "--model", "jev-0.1", "--model", "jev-0.2"
    return "evaluate", "route", "--cases", write_cases(CASES[:100]), *models, "--prices", "prices.json", "--out", "out"


def test_several_models_share_a_limit_resume_and_end_in_the_comparison(evaluate, server, rehear_cli):
    dry = rehear_cli.json(*evaluate, "--dry-run", "--max-requests", 150)
    assert (dry["requests"], [each["estimate"]["stopsAt"] for each in dry["models"]]) == (200, [None, 150])
    assert (server.requests, Path("out").exists()) == ([], False)

    stopped = rehear_cli(*evaluate, "--max-requests", 150, status=3)
    assert "jev-0.2: Stopped after 50 of 100 cases. The limit of 150 requests" in stopped.stderr
    assert "Together: 50 new requests" in rehear_cli(*evaluate, "--resume", "--dry-run").stdout
    printed = rehear_cli(*evaluate, "--resume", "--max-requests", 50, "--target-accuracy", 0.95).stdout

    assert len(server.requests) == 200
    assert printed == "Saved in out.\n\n" + rehear_cli("compare", "out", "--target-accuracy", 0.95).stdout
    again = rehear_cli.json(*evaluate[:-1], "again", "--reuse", "out")
    assert (again["comparison"]["winner"], len(server.requests)) == ("jev-0.2", 200)
    assert [each["archive"] for each in again["runs"]] == ["again/jev-0.1", "again/jev-0.2"]
    assert [each["certified"]["costPerThousand"] for each in again["comparison"]["runs"]] == [1, 10]


def test_several_models_share_a_budget(evaluate, server, rehear_cli):
    """The first costs $0.10 and the second $1, which alone would fit."""
    rehear_cli(*evaluate, "--budget", 1.09, "--concurrency", 1, status=3)
    spent = sum(10 ** int(request.body["model"][-1]) * 100 / 1e6 for request in server.requests)
    assert 0.1 < spent <= 1.09
    rehear_cli(*evaluate, "--resume", "--budget", 100)
    assert len(server.requests) == 200


def test_a_local_model_takes_no_flag_of_the_others_and_none_of_their_limit(server, rehear_cli, monkeypatch):
    monkeypatch.setattr("rehear.running.sources.USUAL_LIMIT", 8)
    runs = rehear.evaluate("route", iter(CASES[:4]), model=["jev-0.1", "local", "jev-0.2"])
    assert [each.info.requested_model for each in runs] == ["jev-0.1", "local", "jev-0.2"]
    models = "--model", "local", "--model", "openai:chat", "--base-url", server.url, "--option", "top_p=0.5"
    rehear_cli("evaluate", "route", "--cases", write_cases(CASES[:4]), *models, "--out", "out")
    assert server.requests[-1].body["top_p"] == 0.5


def test_several_models_are_refused_before_any_call(server, rehear_cli):
    for models, options, message in [
        (["jev-0.1", "jev-0.1"], {}, "given twice"),
        (["jev-0.1", "opnai:chat"], {}, "Unknown model"),
        (["jev-0.1", "jev-0.2"], {"split": "held-out"}, "the one model that was chosen"),
        (["jev-0.1", "jev-0.2"], {"match": {"suggestedRoute": "judge"}}, "judge its own answers"),
        ([], {}, "empty"),
    ]:
        with pytest.raises(rehear.RehearError, match=message):
            rehear.evaluate("route", CASES[:2], model=models, out="out", **options)
    models = "--model", "openai:a", "--model", "anthropic:b", "--api-key-env", "OPENAI_API_KEY"
    refused = rehear_cli("evaluate", "route", "--cases", write_cases(CASES[:2]), *models, "--out", "out", status=2)
    assert "one key to several providers" in refused.stderr
    assert (server.requests, Path("out").exists()) == ([], False)


def test_the_examples_of_the_docs_run(server, rehear_cli, capsys):
    def on_the_stand_in(text):
        return text.replace("openai:NAME", "jev-1.13.0")

    write_cases(json.loads(dumps(list(demo_cases()))), "tickets.jsonl")
    printed = [rehear_cli(*map(on_the_stand_in, words)).stdout for words in commands("comparing.md")]
    assert "rehear replay models/local --target-accuracy 0.75 --among 2 --out chosen" in printed[1]
    exec(on_the_stand_in(blocks("comparing.md", "python")[0]), {})
    assert capsys.readouterr().out.startswith("local 0.")
