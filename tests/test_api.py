"""The library as a caller sees it: its types, a function for each command, and what it leaves alone."""

import csv
import dataclasses
import gc
import inspect
import json
import os
import pkgutil
import re
import socket
import subprocess
import sys
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import msgspec
import pytest
from support.cases import case, mixed_cases, system_one
from support.docs import DOCS
from support.evidence import add_dataset, start
from support.files import edit, write
from support.runs import fixture_run
from support.triage import TRIAGE

import rehear
from rehear.cli import parser_for
from rehear.cli.commands import COMMANDS
from rehear.production.decide import DecideOptions
from rehear.running.settings import CallSettings

USERS_CODE = """
from typing import Any, assert_type

from rehear.review import Review


@rehear.recipe(min_confidence=0.9)
async def untyped_input(ticket: dict[str, Any], ctx: rehear.Context) -> Triage:
    return Triage("billing", 1, "ready")


def black_box(text: str, channel: str) -> dict[str, str]:
    return {}


async def use() -> None:
    assert_type(rehear.decide(triage, {}, min_confidence=0.9), Triage)
    assert_type(rehear.decide(untyped_input, {}), Triage)
    assert_type(rehear.decide("route", {}), Any)
    assert_type(rehear.decide(black_box, {}), Any)
    assert_type(await rehear.Decider("route")({}), Any)
    async with rehear.Decider(triage, policy="policy.json") as decider:
        assert_type(await decider({}), Triage)
    assert_type(rehear.report("run"), rehear.Report)
    assert_type(rehear.compare("a", "b"), rehear.Comparison)
    assert_type(rehear.compare("a", "b", target_accuracy=0.9), rehear.MultiComparison)
    assert_type(rehear.compare("a", "b", "c"), rehear.MultiComparison)
    assert_type(rehear.evaluate("route", "cases.jsonl", model="local"), rehear.Run)
    assert_type(rehear.evaluate("route", "cases.jsonl", model=["local", "jev-latest"]), list[rehear.Run])
    assert_type(next(rehear.read_run("run").rows()), rehear.Row)
    assert_type(rehear.review("run", port=8000).url, str)
    assert_type(rehear.review("run", export="cases.jsonl").corrected, int)
    assert_type(Review("run", "me").reviewer, str)
    rehear.decide(triage, {}, min_confidense=0.9)  # call-arg
    rehear.Decider(triage, polcy="policy.json")  # call-arg
    rehear.decide(triage, {}, retries="2")  # arg-type
    rehear.decide(triage, {}).suggested_route  # attr-defined
    rehear.evalute("route", "cases.jsonl")  # attr-defined
    rehear.stats.certify_treshold  # attr-defined
    rehear.check(concurency=8)  # call-arg
"""

NAMED_OTHERWISE = {
    "list": "list_recipes",
    "run": "decide",
    "strategies evaluate": "workflows.compare_strategies",
    "strategies replay": "workflows.replay_strategies",
    "strategies report": "workflows.read_workflow",
    "documents cases": "documents.build_cases",
    "documents report": "documents.document_report",
    "recs prepare": "music.quality.prepare.prepare",
    "recs run": "music.quality.runs.run_models",
    "recs replay": "music.quality.runs.replay_capture",
    "recs init": "music.quality.dataset.add_dataset",
    "recs backtest": "music.backtest.save_backtest",
    "recs profile": "music.personal.save_profile",
    "recs seeds": "music.personal.choose_seeds",
    "recs playlist": "music.jobs.make_playlist",
    "recs generation": "music.jobs.read_generation",
    "recs check": "music.checks.run_checks",
}
# Python has `Model`, `CaseFile`, `estimate` and its own values for these.
SPELT_OTHERWISE = {
    "replay": {"policy"},  # It is for a log, whose function is replay_log.
    "evaluate": {"base_url", "api_key_env", "option", "confidence", "samples", "dry_run"}
    | {"rubric", "judge_base_url", "judge_api_key_env", "judge_option"},
    "fit": {"from"},
    "run": {"base_url", "api_key_env", "option", "confidence", "samples", "input"},
}


def test_mypy_knows_the_results_and_refuses_misspellings():
    source = TRIAGE + USERS_CODE
    command = [sys.executable, "-m", "mypy", "--strict", write("user.py", source)]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8").stdout
    marked = [(str(number), *line.split("  # ")[1:]) for number, line in enumerate(source.splitlines(), 1)]
    assert re.findall(r"user.py:(\d+): error: .*\[(.*)\]", shown) == [pair for pair in marked if pair[1:]], shown


def test_decide_takes_every_setting_of_a_call():
    settings = {field.name for field in dataclasses.fields(CallSettings)} | {"log", "log_text", "log_labels"}
    assert settings == {"recipe", *DecideOptions.__annotations__}


def options_of(function):
    for name, parameter in inspect.signature(function).parameters.items():
        is_group = typing.get_origin(parameter.annotation) is typing.Unpack
        yield from typing.get_args(parameter.annotation)[0].__annotations__ if is_group else [name]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_a_typed_function_with_its_options(name):
    app = parser_for(name)[name]
    inner = [f"{name} {word}" for word in app if not word.startswith("-")]
    for command in inner or [name]:
        path = NAMED_OTHERWISE.get(command, command)
        function = pkgutil.resolve_name(f"rehear.{path}") if inner else getattr(rehear, path)
        assert inspect.signature(function).return_annotation not in (inspect.Signature.empty, typing.Any, None)
    if not inner:
        flags = {
            argument.name.removeprefix("--").replace("-", "_")
            for argument in app.assemble_argument_collection()
            if argument.name.startswith("--") and argument.keys[:1] != ("*",) and argument.field_info.name != "as_json"
            if "Reading a spreadsheet" not in [group.name for group in argument.parameter.group]
        }
        assert flags - set(options_of(function)) == SPELT_OTHERWISE.get(name, set())


def test_the_functions_return_what_the_commands_print(server, rehear_cli):
    def plain(result):
        return json.loads(msgspec.json.encode(result))

    made = rehear.init("new")
    assert plain(made) == json.loads(rehear_cli("init", "other", "--json").stdout.replace("other", "new"))
    start()
    (saved,) = rehear.baseline(concurrency=2).runs
    assert (saved.published, saved.summary.correct) == (True, 40)
    both = rehear.suite(out="suite", split="both", budget=1, write_evidence=True)
    assert [run.summary.split for run in both.runs] == ["development", "held-out"]
    assert plain(both) == rehear_cli.json(
        "suite", "--out", "suite", "--split", "both", "--budget", 1, "--write-evidence"
    )
    assert plain(rehear.docs(check=True)) == rehear_cli.json("docs", "--check", status=1)
    assert rehear.docs().updated == ["evidence/guides/README.md", "evidence/guides/triage.md"]
    for result, words in (
        (rehear.list_recipes(), ["list"]),
        (rehear.describe("triage.py:triage"), ["describe", "triage.py:triage"]),
        (rehear.report(saved.archive), ["report", saved.archive]),
        (rehear.audit(), ["audit"]),
    ):
        assert plain(result) == rehear_cli.json(*words)

    edit("triage.py", "ready = ctx", "ready = '#49' not in ticket.request and ctx")
    found = rehear.check(offline=True, markdown="check.md")
    assert (found.passed, found.stopped, [case.id for case in found.checks[0].worse]) == (False, None, ["case-49"])
    assert plain(found).keys() == rehear_cli.json("check", "--offline", status=1).keys()
    assert "case-49" in Path("check.md").read_text(encoding="utf-8")


def test_a_stop_keeps_the_runs_that_were_finished(server):
    start("max-requests = 30")
    add_dataset("a-small-one", mixed_cases(5))
    made = rehear.baseline()
    assert (made.passed, [run.name for run in made.runs]) == (False, ["a-small-one"])
    assert made.stopped.startswith("triage: ")
    assert "--" not in made.stopped
    assert rehear.baseline("triage", reuse=made.error.archive).passed
    assert len(server.requests) == 55


def test_review_serves_until_it_is_closed():
    from rehear.review import Review

    run = fixture_run(mixed_cases(3), out="run")
    with rehear.review(run, reviewer="Ann") as page:
        with urlopen(page.url) as reply:
            assert b"reviewing as Ann" in reply.read()
        assert msgspec.to_builtins(page).keys() == {"url", "log", "reviewer"}
    with pytest.raises(OSError, match="refused"):
        urlopen(page.url)
    with Review(run, "Ann") as review:
        review.correct("case-0", {"suggestedRoute": "shipping"})
    assert rehear.review(run, export="cases.jsonl").corrected == 1


def host():
    return Path.cwd(), dict(os.environ), list(sys.path), gc.get_threshold(), gc.isenabled(), csv.field_size_limit()


def test_library_calls_leave_the_process_as_it_was(server, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    start()
    seen = set()

    def note_folder(done, total):
        seen.add(Path.cwd())

    monkeypatch.chdir("evals")
    write(".env", "FROM_THE_FILE=1\n")
    before = host()
    for call in (
        lambda: rehear.baseline(progress=note_folder),
        lambda: rehear.check(offline=True, progress=note_folder),
        lambda: rehear.suite(out="suite", budget=1, progress=note_folder),
        lambda: rehear.evaluate("route", mixed_cases(2), out="embedded"),
        lambda: rehear.report("embedded", html="page.html", csv="rows.csv"),
        lambda: rehear.decide("../triage.py:triage", case(1)["input"], client=system_one),
        lambda: rehear.describe("../triage.py:triage"),
        rehear.docs,
        rehear.audit,
    ):
        call()
        assert host() == before, inspect.getsource(call)
    assert seen == {before[0]}


def test_reading_a_spreadsheet_leaves_the_csv_modules_limit():
    file = write("cases.csv", "text,team\nI was charged twice,billing\nWhere is my parcel,shipping\n")
    cases = rehear.CaseFile(
        file, input={"request": "text"}, expected={"suggestedRoute": "team"}, choices="routes", rationale="Made up."
    )
    earlier = csv.field_size_limit(100_000)
    assert rehear.validate("route", cases).development == 2
    assert csv.field_size_limit(earlier) == 100_000


def test_another_thread_keeps_the_network_during_an_audit(server, monkeypatch):
    start()
    edit("triage.py", "@rehear.recipe", "import sys\nsys.modules['meeting']()\n\n@rehear.recipe")
    monkeypatch.setitem(sys.modules, "meeting", lambda: None)
    rehear.baseline()
    address, reached = ("127.0.0.1", int(server.url.rpartition(":")[2])), []

    def connect():
        try:
            socket.create_connection(address).close()
        except rehear.RehearError:
            return False
        return True

    with ThreadPoolExecutor(1) as application:
        assert application.submit(connect).result()
        # The audit calls this as it loads the recipe.
        sys.modules["meeting"] = lambda: reached.append((connect(), application.submit(connect).result()))
        assert rehear.audit().passed
    assert set(reached) == {(False, True)}


def test_the_reference_pages_are_up_to_date():
    subprocess.run([sys.executable, DOCS / "reference/generate.py", "."], check=True)
    stale = [
        name for name in ("cli.md", "python.md") if Path(name).read_bytes() != (DOCS / "reference" / name).read_bytes()
    ]
    assert not stale, "Run `python docs/reference/generate.py`."
