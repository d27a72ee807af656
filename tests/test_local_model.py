"""The embedded model, for real: on the demo's tickets and on Banking77."""

import asyncio
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from packaging.requirements import Requirement
from simulations.thresholds import measure_resampled
from support.cases import case
from support.files import REPOSITORY, write
from support.needs import required
from support.runs import only_row
from support.server import Reply, Server

import rehear
from rehear.catalog.demo import demo_cases, train_cases

ROUTES = {"billing": "Charges, invoices and refunds", "shipping": "Parcels and deliveries"}
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
PARCEL, LAWSUIT = "The courier left my parcel next door. ", "Our lawyers will take you to court. "


def downloaded(name):
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", name, revision=REVISION)


def refusal_in_a_new_process(preamble=""):
    script = f"""{preamble}
import rehear
try:
    rehear.evaluate("route", {[case(1)]!r}, model="local")
except rehear.RehearError as error:
    print(error)
"""
    return subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8", check=True).stdout


def test_the_demo_tells_the_whole_story_and_its_commands_retell_it(rehear_cli):
    def reports():
        names = ("before", "development", "chosen", "held-out")
        return [rehear.read_run(f"rehear-demo/1/{name}").report for name in names]

    story = rehear_cli("demo").stdout

    before, fitted, chosen, final = told = reports()
    assert before.accuracy + 0.2 < fitted.accuracy
    assert f"{before.correct}  of  {before.cases}" in story
    assert f"{final.ready_correct}  of  {final.ready}" in story
    assert final.ready_accuracy >= chosen.certification.target_accuracy >= 0.9
    assert Path("rehear-demo/1/report.html").absolute().as_uri() in story

    Path("rehear-demo/1").rename("told")
    Path("rehear-demo/1").mkdir()
    shutil.copy("told/tickets.jsonl", "rehear-demo/1")
    for line in re.findall(r"(?m)^(?:\$|(?:See|Try|Make) .*?:) +rehear (.*)", story):
        rehear_cli(*shlex.split(line))
    assert [(each.correct, each.ready) for each in reports()] == [(each.correct, each.ready) for each in told]
    write("FILE.csv", "TEXT,LABEL\n" + "".join(f"Ticket {n},{'ab'[n % 2]}\n" for n in range(20)))
    assert "10 train" in rehear_cli(*shlex.split(story.rpartition(" rehear ")[2])).stdout


def test_the_demo_takes_the_next_free_folder(rehear_cli):
    Path("rehear-demo/1").mkdir(parents=True)
    found = rehear_cli.json("demo")
    assert (found["folder"], found["tests"]["accuracy"]["verdict"]) == ("rehear-demo/2", "better")
    assert found["fitted"]["cases"] == len(list(train_cases()))
    assert Path(found["html"]).read_text(encoding="utf-8") == rehear.report_html("rehear-demo/2/chosen")


def test_the_demo_cases_are_varied_and_honestly_labelled():
    cases = [*train_cases(), *demo_cases()]
    assert len({item.input["request"].casefold().strip(".?!") for item in cases}) == len(cases)
    assert any(item.expected["suggestedRoute"] is None for item in cases)
    assert {(item.provenance.method, "model-labelled" in item.provenance.source) for item in cases} == {
        ("author-synthetic", True)
    }


def test_every_kind_of_question_and_any_text():
    @rehear.recipe
    async def questions(given: dict, ctx: rehear.Context) -> dict:
        text = "My parcel is on fire, this is an emergency! \ud800" + " help" * 1000
        team = await ctx.choose("Which team?", ["parcels", "invoices"], state={"nested": [text[:17], 1, None]})
        urgency = await ctx.score("How urgent?", ["A calm remark", "An emergency"], state=text)
        fire = await ctx.yes_no(
            "Is there a fire?", state=text[:21], yes="Something is burning", no="A question on billing"
        )
        bare = await ctx.yes_no("Is there a fire?", state="")
        return {
            "suggestedRoute": team.choice,
            "level": urgency.level,
            "fire": fire.yes,
            "bare": 0.5 <= bare.confidence <= 1,
        }

    assert only_row(rehear.evaluate(questions, [case(1)])).result == {
        "suggestedRoute": "parcels",
        "level": 1,
        "fire": True,
        "bare": True,
    }


def test_an_answer_does_not_depend_on_its_batch_mates():
    cases = [item for item in demo_cases() if item.split == "development"][:40]
    together = {row.id: row.confidence for row in rehear.evaluate("route", cases).rows()}
    assert rehear.decide("route", cases[0].input).confidence == pytest.approx(together[cases[0].id], abs=1e-4)


def test_a_folder_can_stand_in_for_the_download():
    given = {"request": "I was charged twice", "routes": ROUTES}
    from_hub = rehear.decide("route", given)
    Path("copy").mkdir()
    for name in ("onnx/model.onnx", "tokenizer.json"):
        Path("copy", Path(name).name).symlink_to(downloaded(name))
    from_folder = rehear.decide("route", given, model="local:copy")
    assert (from_folder.route, from_folder.confidence) == ("billing", from_hub.confidence)
    assert from_folder.model.startswith("copy@")


def test_banking77_from_evaluation_to_a_held_out_result(rehear_cli, shared):
    with Path("banking.jsonl").open("wb") as file:
        subprocess.run([sys.executable, shared / "tools/banking_cases.py"], stdout=file, check=True)
    evaluate = ("evaluate", "route", "--cases", "banking.jsonl")

    base = rehear_cli.json(*evaluate, "--out", "base")["report"]
    chosen = rehear_cli.json("replay", "base", "--target-accuracy", 0.9, "--out", "chosen")["report"]
    comparison = rehear_cli.json("compare", "base", "chosen")
    final = rehear_cli.json(*evaluate, "--split", "held-out", "--policy", "chosen/policy.json", "--out", "final")[
        "report"
    ]

    assert base["accuracy"] >= 0.60
    assert len(comparison["changed"]) == abs(base["ready"] - chosen["ready"])
    assert final["readyAccuracy"] >= 0.9
    assert final["ready"] > 400

    rows = [row for name in ("base", "final") for row in rehear.read_run(name).rows()]
    confidence, correct = np.array([row.confidence for row in rows]), np.array([row.correct for row in rows])
    for cases, target in ((1000, 0.9), (3000, 0.95)):
        found = measure_resampled(confidence, correct, cases=cases, target=target, samples=200)
        assert found.miss_rate <= 0.05 < found.naive_miss_rate
        assert found.share_of_best >= 0.75


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(source):
    def run(*command):
        return subprocess.run(list(map(str, command)), check=True, capture_output=True, encoding="utf-8").stdout

    required(shutil.which("uv"), "uv")
    if source == "wheel":
        run("uv", "build", "--wheel", "--out-dir", "dist", REPOSITORY)
    else:
        required((REPOSITORY / ".git").exists(), "a git checkout")
    requirement = next(Path("dist").glob("*.whl")) if source == "wheel" else f"git+{REPOSITORY.as_uri()}"
    run("uv", "venv", "--python", sys.executable, "installed")
    run("uv", "pip", "install", "--python", "installed", requirement)
    assert "== Try next" in run("installed/bin/rehear", "demo")


@pytest.mark.parametrize("body", [{}, {"state": "", "questions": {"q": {"type": "box"}}}])
def test_a_malformed_request_fails_live_and_in_a_replay(body):
    @rehear.recipe
    async def careless(given, ctx):
        await ctx.send(body)
        return {"suggestedRoute": "billing"}

    run = rehear.evaluate(careless, [case(1)])
    assert only_row(run).code == only_row(rehear.replay(run)).code == "provider-error"


def test_a_folder_that_holds_no_model_is_refused_before_a_run_is_made():
    Path("broken").mkdir()
    Path("broken/tokenizer.json").symlink_to(downloaded("tokenizer.json"))
    Path("broken/model.onnx").write_bytes(b"not a model")
    with pytest.raises(rehear.RehearError, match="Cannot load the local model"):
        rehear.evaluate("route", [case(1)], model="local:broken", out="run")
    with pytest.raises(rehear.RehearError, match="Cannot load the local model"):
        rehear.Decider("route", model="local:broken")
    assert not Path("run").exists()

    Path("broken/model.onnx").unlink()
    Path("broken/model.onnx").symlink_to(downloaded("onnx/model.onnx"))
    assert rehear.evaluate("route", [case(1)], model="local:broken").report.completed == 1


def test_a_cancelled_decision_spoils_neither_its_neighbour_nor_the_next_event_loop():
    decider = rehear.Decider("route")

    def given(name):
        return {"request": "I was charged twice", "routes": ROUTES | {name: f"All about {name}"}}

    async def cancel_one(name, *, with_neighbour):
        doomed = asyncio.create_task(decider(given(name)))
        neighbour = asyncio.create_task(decider(given(name))) if with_neighbour else None
        await asyncio.sleep(0)
        doomed.cancel()
        return neighbour and await asyncio.wait_for(neighbour, 30)

    assert asyncio.run(cancel_one("gardens", with_neighbour=True)).suggested_route == "billing"
    asyncio.run(cancel_one("weather", with_neighbour=False))
    assert asyncio.run(asyncio.wait_for(decider(given("weather")), 30)).suggested_route == "billing"


def test_a_decider_outlives_the_cancelling_of_every_task():
    given = {"request": "I was charged twice", "routes": ROUTES}

    async def main(steps):
        decider = rehear.Decider("route")
        doomed = asyncio.create_task(decider(given))
        for _ in range(steps):
            await asyncio.sleep(0)
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.wait([doomed])
        return await asyncio.wait_for(decider(given), 30)

    assert [asyncio.run(main(steps)).suggested_route for steps in (1, 2, 3)] == ["billing"] * 3


def test_a_paid_call_is_on_disk_while_its_case_waits_among_hundreds():
    unsaved = []

    @rehear.recipe(min_confidence=None)
    async def paying(given: dict, ctx: rehear.Context) -> dict:
        await ctx.call("paid", len, given["request"])
        journal = Path("run/cases/unfinished.jsonl")
        unsaved.append(not journal.exists() or f'{given["request"]}"'.encode() not in journal.read_bytes())
        return {"suggestedRoute": "billing"}

    rehear.evaluate(paying, [case(number) for number in range(20)], out="run")
    assert len(unsaved) >= 20
    assert not any(unsaved)


def test_texts_of_every_length_get_their_own_answers():
    words = {"billing": "My invoice shows a wrong charge. ", "shipping": "My parcel was never delivered. "}
    cases = [
        case(f"{route}-{times}", expected=route) | {"input": {"request": text * times, "routes": ROUTES}}
        for times in range(1, 60)
        for route, text in words.items()
    ]
    assert rehear.evaluate("route", cases).report.correct == len(cases)


def routed(request, routes):
    return only_row(rehear.evaluate("route", [case(1) | {"input": {"request": request, "routes": routes}}]))


@pytest.mark.parametrize("text", [PARCEL * 35 + LAWSUIT * 90, LAWSUIT * 90 + PARCEL * 35], ids=["last", "first"])
def test_a_long_text_is_judged_by_all_of_it(text):
    assert routed(text, ROUTES | {"legal": "Lawsuits and lawyers"}).actual == {"suggestedRoute": "legal"}


def test_a_long_description_is_read_to_its_end():
    routes = {"billing": PARCEL * 35 + "Refund my invoice. " * 90, "legal": PARCEL * 35 + LAWSUIT * 90}
    assert routed("I am going to sue", routes).actual == {"suggestedRoute": "legal"}


@pytest.mark.parametrize(("words", "windows"), [(254, 1), (255, 2), (508, 2), (509, 3)])
def test_every_token_is_read_once(words, windows):
    @rehear.recipe(min_confidence=None)
    async def counting(given: dict, ctx: rehear.Context) -> dict:
        question = {"type": "noul", "instructions": "Is it late?"}
        return (await ctx.send({"state": "parcel " * words, "questions": {"q": question}}))["usage"]

    assert only_row(rehear.evaluate(counting, [case(1)])).result["input_tokens"] == words + 2 * windows


@pytest.mark.parametrize("long", ["the text to judge", "an option's description"])
def test_a_text_past_the_limit_fails_its_case(long):
    text = "x " * 50_001
    row = routed(text, ROUTES) if "judge" in long else routed("x", ROUTES | {"legal": text})
    assert f"at most 100,000 characters, and {long} has 100,002" in row.error


def test_without_onnx_runtime_the_model_is_said_to_be_missing():
    refusal = refusal_in_a_new_process("import sys; sys.modules['onnxruntime'] = None")
    assert "The embedded model is missing" in refusal
    assert "`model`" in refusal


@pytest.mark.parametrize(
    ("system", "machine", "release", "python", "wanted"),
    [
        ("linux", "x86_64", "6.1.0-13-amd64", "3.11", True),
        ("linux", "aarch64", "5.22.0-1-generic", "3.14", True),
        ("linux", "x86_64", "6.1.0", "3.15", False),
        ("linux", "ppc64le", "6.1.0", "3.12", False),
        ("win32", "AMD64", "11", "3.13", True),
        ("win32", "x86", "10", "3.13", False),
        ("darwin", "arm64", "23.6.0", "3.12", True),
        ("darwin", "arm64", "22.6.0", "3.12", False),
        ("darwin", "x86_64", "24.1.0", "3.12", False),
    ],
)
def test_onnx_runtime_is_required_only_where_it_has_a_wheel(system, machine, release, python, wanted):
    listed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    there = {"sys_platform": system, "platform_machine": machine, "platform_release": release, "python_version": python}
    markers = [each.marker for each in map(Requirement, listed) if each.name == "onnxruntime"]
    assert any(marker.evaluate(there) for marker in markers) == wanted


@pytest.fixture
def no_download_yet(monkeypatch):
    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(Path("hub").absolute()))


def test_an_unreachable_hub_is_named(no_download_yet, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", hub := f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert f"Cannot connect to {hub}: " in refusal_in_a_new_process()


def test_the_pinned_revision_is_asked_for_through_the_proxy_in_dotenv(no_download_yet, monkeypatch):
    with Server() as hub, Server(lambda request: Reply(status=404)) as proxy:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        Path(".env").write_text(f"HTTP_PROXY={proxy.url}", encoding="utf-8")
        assert "Cannot download the local model" in refusal_in_a_new_process()
    assert f"{hub.url}/Xenova/all-MiniLM-L6-v2/resolve/{REVISION}/tokenizer.json" in [
        each.path for each in proxy.requests
    ]
    assert hub.requests == []
