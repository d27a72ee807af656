"""Every decision is logged, and the log never gets in a decision's way."""

import asyncio
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import ROUTES, mixed_cases, system_one
from support.files import edit, write
from support.runs import every_byte, fixture_run, zstd
from support.server import KEY, Reply

import rehear
from rehear.archive import decision_writer
from rehear.archive.decisions import DecisionLog

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and file modes")

SERVICE = """\
import asyncio, os, resource, signal, sys, time
import rehear

async def answer(given):
    return {"label": "billing", "confidence": 0.9}

decider = rehear.Decider(answer, log="log")

def decide(*ids):
    async def each():
        for name in ids:
            assert (await decider({"text": os.urandom(500).hex()}, id=name))["status"] == "ready"
    asyncio.run(each())

def flush():
    asyncio.run(decider.close())
"""


def serve(script):
    command = [sys.executable, write("service.py", SERVICE + script)]
    return subprocess.run(command, check=True, capture_output=True, encoding="utf-8", timeout=120)


def ask(text):
    return {"request": text, "routes": ROUTES}


def decide(text="billing 0.9", **options):
    return rehear.decide("route", ask(text), **{"client": system_one, "log": "log"} | options)


def skimmed():
    return [decision for decision, _ in DecisionLog("log").skim()]


def ids():
    return [decision.id for decision in skimmed()]


def test_a_decision_is_logged_with_its_id_time_policy_model_and_exchanges():
    policy = fixture_run(mixed_cases(20), min_confidence=0.7).policy

    async def two():
        async with rehear.Decider("route", policy=policy, client=system_one, log="log") as decider:
            return await decider.decide({"request": "shipping 0.9"}), await decider(ask("legal 0.5"), id="ticket-7")

    before = time.time()
    decided, result = asyncio.run(two())
    assert (decided.result.route, result.status) == ("shipping", "review")
    first, second = DecisionLog("log").fetch()
    assert before <= first.decision.time <= second.decision.time <= time.time()
    assert [(each.id, each.status, each.confidence, each.labels, each.models) for each in skimmed()] == [
        (decided.id, "ready", 0.9, {"suggestedRoute": "shipping"}, (decided.result.model,)),
        ("ticket-7", "review", 0.5, {"suggestedRoute": "legal"}, (result.model,)),
    ]
    assert first.deployment.policy == policy
    assert first.checkpoint.case.input == ask("shipping 0.9")
    assert first.checkpoint.exchanges[0].response["answers"]["route"]["choice"] == "shipping"
    assert first.row.result["route"] == "shipping"
    assert [each.row.id for each in DecisionLog("log").fetch({"ticket-7", "unknown"})] == ["ticket-7"]


def test_every_way_of_failing_is_logged(server):
    async def never(request):
        await asyncio.Event().wait()

    async def given_up():
        await asyncio.wait_for(rehear.Decider("route", client=never, log="log")(ask("billing")), 0.01)

    @rehear.recipe
    async def broken(given: dict, ctx: rehear.Context) -> dict:
        return given["absent"]

    server.respond = lambda request: Reply({"error": "no"}, 500)
    with pytest.raises(rehear.ModelError):
        decide(client=None, model="jev-1.13.0", retries=0)
    with pytest.raises(rehear.RehearError, match="blank"):
        decide(" ")
    with pytest.raises(TimeoutError):
        asyncio.run(given_up())
    with pytest.raises(KeyError):
        rehear.decide(broken, {}, client=system_one, log="log")
    failed = list(DecisionLog("log").fetch())
    assert {each.decision.status for each in failed} == {"failed"}
    assert [each.decision.code for each in failed][1:] == ["invalid-input", "cancelled", "recipe-error"]
    assert "500" in failed[0].row.error
    assert failed[0].checkpoint.exchanges[0].code == failed[0].decision.code


def test_a_decision_that_was_held_back_for_an_unmeasured_model_says_so():
    decide(policy=fixture_run(mixed_cases(20)).policy, client=lambda request: system_one(request) | {"model": "new"})
    assert [(each.status, each.code, each.models) for each in skimmed()] == [("review", "unmeasured", ("new",))]


def test_what_the_application_does_with_a_result_does_not_reach_the_log():
    decide().probabilities.clear()
    assert next(DecisionLog("log").fetch()).row.result["probabilities"]["billing"] > 0.5


@posix_only
def test_a_log_is_private_and_holds_no_key(server):
    decide(f"billing 0.9 my key is {KEY}", client=None, model="jev-1.13.0", id=f"of {KEY}")
    assert ids() == ["of [redacted]"]
    assert KEY.encode() not in every_byte("log")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (Path("log"), *Path("log").rglob("*"))} == {0o700, 0o600}


@dataclass
class Item:
    verdict: Literal["keep", "drop"]
    quote: str


@dataclass
class Reading:
    team: str
    urgent: bool
    items: list[Item]
    seen: dict[str, bool]
    amount: int
    confidence: float


@rehear.recipe
async def reading(given: dict, ctx: rehear.Context) -> Reading:
    text = given["text"]
    answer = await ctx.choose("Which?", ["billing", text], state=text)
    await ctx.call("look-up", lambda asked: {"about": asked}, text)
    if "fail" in text:
        raise ValueError(text)
    return Reading(answer.choice, True, [Item("keep", text)], {text: True}, 9876543210, answer.confidence)


def test_without_text_nothing_that_could_quote_a_case_is_kept():
    def refusing(request):
        raise ValueError(f"cannot read {request}")

    options = {"log": "log", "log_text": False, "client": system_one}
    rehear.decide(reading, {"text": "Quillfeather"}, **options, log_labels=["team"])
    rehear.decide(
        lambda text: {text: True, "label": text, "confidence": 1}, {"text": "Quillfeather"}, log="log", log_text=False
    )
    for text, client in (("Quillfeather fails", system_one), ("Quillfeather", refusing)):
        with pytest.raises((ValueError, rehear.ModelError), match="Quillfeather"):
            rehear.decide(reading, {"text": text}, **options | {"client": client, "retries": 0})
    assert [(each.status, each.confidence, each.labels) for each in skimmed()] == [
        ("ready", 0.9, {"team": "billing", "urgent": True, "items.0.verdict": "keep"}),
        ("ready", 1, {}),
        *[("failed", None, {})] * 2,
    ]
    assert b"Quillfeather" not in every_byte("log")
    assert b"9876543210" not in every_byte("log")


def test_without_text_the_routes_of_a_frozen_policy_are_still_labels():
    decide("shipping 0.9", policy=fixture_run(mixed_cases(20)).policy, log_text=False)
    assert skimmed()[0].labels == {"suggestedRoute": "shipping"}


def test_a_label_can_be_named_inside_an_untyped_result():
    def application(text):
        return {"intent": {"name": "refund", "quote": text}, "parts": [{"kind": "sum", "quote": text}], "confidence": 1}

    rehear.decide(
        application, {"text": "Private"}, log="log", log_text=False, log_labels=["intent.name", "parts.*.kind"]
    )
    assert skimmed()[0].labels == {"intent.name": "refund", "parts.0.kind": "sum"}


def test_any_text_and_any_layout_of_a_response_take_one_line(server):
    server.respond = lambda request: Reply(json.dumps(system_one(request.body), indent=2).encode())
    texts = ["billing\n0.9", "lone \ud83d", "breaks \u2028\r\x85"]
    for text in texts:
        decide(text, id=text, client=None, model="jev-1.13.0")
    assert [(each.decision.id, each.checkpoint.case.input["request"]) for each in DecisionLog("log").fetch()] == [
        (text, text) for text in texts
    ]


def test_a_log_without_any_label_is_pointed_out(caplog):
    decide(log_text=False)
    assert "log_labels" in caplog.text


def test_a_place_or_a_label_that_cannot_be_is_refused_at_start_up():
    run = fixture_run(mixed_cases(2), out="run")
    for options, cause in (
        ({"log": write("file", "")}, "Cannot log to file"),
        ({"log": run.path}, "inside the run"),
        ({"log": "log", "log_text": False, "log_labels": ["sugestedRoute"]}, "did you mean 'suggestedRoute'"),
    ):
        with pytest.raises(rehear.RehearError, match=cause):
            rehear.Decider("route", client=system_one, **options)


def test_threads_and_single_decisions_share_one_part():
    decider = rehear.Decider("route", client=system_one, log="log")
    with ThreadPoolExecutor(4) as threads:
        made = list(threads.map(lambda _: asyncio.run(decider.decide(ask("billing"))).id, range(200)))
    decide(id="last")
    assert sorted(ids()) == sorted([*made, "last"])
    assert len(set(made)) == 200
    assert [each.time for each in skimmed()] == sorted(each.time for each in skimmed())
    assert len(DecisionLog("log").parts) == 1


@posix_only
def test_forked_workers_share_a_log_and_write_everything_before_they_end():
    serve("""
import multiprocessing
decide("before")
fork = multiprocessing.get_context("fork")
workers = [fork.Process(target=decide, args=[f"{worker}-{n}" for n in range(50)]) for worker in "abc"]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
decide("after")
""")
    first, *between, last = ids()
    assert (first, last) == ("before", "after")
    assert sorted(between) == sorted(f"{worker}-{n}" for worker in "abc" for n in range(50))
    assert [each.time for each in skimmed()] == sorted(each.time for each in skimmed())
    assert len(DecisionLog("log").parts) == 4


@posix_only
def test_twenty_kills_leave_a_readable_log_without_gaps():
    serve("""
import itertools, random
from rehear.archive import decision_writer
decision_writer._GATHER_SECONDS = 0  # So that it is nearly always writing when it is killed.
for worker in range(20):
    ready, told = os.pipe()
    if not (child := os.fork()):
        decide(f"{worker}-0")
        flush()
        os.write(told, b".")
        for start in itertools.count(1, 10):
            decide(*(f"{worker}-{n}" for n in range(start, start + 10)))
    os.read(ready, 1)
    time.sleep(random.Random(worker).uniform(0, 0.1))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
""")
    log, numbers = DecisionLog("log"), {}
    for each in log.fetch():
        assert each.decision.id == each.row.id
        worker, number = each.row.id.split("-")
        numbers.setdefault(worker, []).append(int(number))
    assert len(numbers) == 20
    assert all(own == list(range(len(own))) for own in numbers.values())
    assert sum(map(len, numbers.values())) == len(ids()) > 20
    assert not log.damaged


@posix_only
def test_a_decision_reaches_the_disk_with_no_later_one_and_no_close():
    script = SERVICE + "decide('only')\nsys.stdin.read()"
    with subprocess.Popen([sys.executable, write("service.py", script)], stdin=subprocess.PIPE) as service:
        while service.poll() is None and not any(file.stat().st_size for file in Path().glob("log/*/decisions.*")):
            time.sleep(0.02)
        service.send_signal(signal.SIGKILL)
    assert ids() == ["only"]


@posix_only
def test_a_full_disk_fails_no_decision_and_what_it_cost_is_counted():
    done = serve("""
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
def with_room(size, *ids):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    decide(*ids)
    flush()
with_room(0, "lost before any part")
with_room(resource.RLIM_INFINITY, "first")
with_room(100, "lost", "lost too")
with_room(resource.RLIM_INFINITY, "second")
with_room(100, "lost at the end")
print(decider.unlogged)
""")
    log = DecisionLog("log")
    assert ([each.row.id for each in log.fetch()], log.unlogged, done.stdout) == (["first", "second"], 4, "4\n")
    assert done.stderr.count("Decisions are missing from") == 1
    assert len(list(Path("log").iterdir())) == 1


def test_a_write_that_fails_half_way_leaves_both_files_in_step(monkeypatch):
    def half(path, lines):
        if path.name.startswith("records"):
            return add_frame(path, lines)
        with path.open("ab") as file:
            file.write(zstd.compress(b"".join(lines))[:20])
        raise OSError(28, "No space left on device")

    add_frame = decision_writer.add_frame
    for name, write_frame in (("first", add_frame), ("lost", half), ("second", add_frame)):
        monkeypatch.setattr(decision_writer, "add_frame", write_frame)
        decide(id=name)
        log = DecisionLog("log")
    assert [(each.decision.id, each.row.id) for each in log.fetch()] == [("first", "first"), ("second", "second")]
    assert (log.unlogged, log.damaged) == (1, set())


def test_a_disk_that_does_not_answer_holds_up_no_decision_and_takes_bounded_memory(monkeypatch):
    answers, fsync = threading.Event(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (answers.wait(), fsync(file)))
    monkeypatch.setattr(decision_writer, "_MOST_WAITING_BYTES", 20_000)
    try:
        assert {decide().route for _ in range(40)} == {"billing"}
        unlogged = rehear.Decider("route", client=system_one, log="log").unlogged
    finally:
        answers.set()
    assert 20 < unlogged < 40
    assert (len(ids()), DecisionLog("log").unlogged) == (40 - unlogged, unlogged)


def test_parts_rotate_by_age_and_size_and_can_be_deleted(monkeypatch):
    start = time.time()
    for name, seconds in (("a", 0), ("b", 10), ("c", 3700), ("clock set back", 5)):
        monkeypatch.setattr(time, "time", lambda seconds=seconds: start + seconds)
        decide(id=name)
        log = DecisionLog("log")
    assert (ids(), len(log.parts)) == (["a", "b", "c", "clock set back"], 2)
    shutil.rmtree("log")
    decide(id="d")
    assert ids() == ["d"]
    monkeypatch.setattr(decision_writer, "_PART_BYTES", 100)
    monkeypatch.setattr(time, "time", lambda: start + 3800)
    decide(id="e")
    assert (ids(), len(DecisionLog("log").parts)) == (["d", "e"], 2)


@given(st.floats(0, 1))
def test_a_file_that_is_cut_anywhere_gives_the_decisions_before_the_cut(share):
    if not Path("log").exists():
        for number in range(3):
            decide("billing 0.9" + ", and so on" * 30_000, id=number)
            DecisionLog("log")
    (file,) = Path("log").glob("*/decisions.*")
    whole = file.read_bytes()
    file.write_bytes(whole[: int(len(whole) * share)])
    log = DecisionLog("log")
    found = [each.row.id for each in log.fetch()]
    file.write_bytes(whole)
    assert found == ["0", "1", "2"][: len(found)]
    assert int(3 * share - 0.1) <= len(found) <= 3 * share + 0.2
    assert not log.damaged


def test_damage_is_reported_and_the_other_parts_are_read(caplog):
    decide(id="damaged", min_confidence=0.5)
    decide(id="sound")
    file = DecisionLog("log").parts[0].path / "decisions.jsonl.zst"
    file.write_bytes(bytes(100))
    assert ids() == ["sound"]
    assert f"{file} is damaged" in caplog.text


def test_a_later_format_and_a_folder_of_another_kind_are_named(rehear_cli):
    decide()
    assert "it is a log of decisions" in rehear_cli("report", DecisionLog("log").path, status=2).stderr
    edit(next(Path("log").glob("*/part.json")), "rehear-decisions/1", "rehear-decisions/9")
    for path, cause in (("log", "Upgrade rehear"), (".git", "holds no decisions"), ("absent", "no such folder")):
        with pytest.raises(rehear.RehearError, match=cause):
            DecisionLog(path)


def test_under_a_frozen_policy_only_the_paths_that_it_measured_are_a_decisions_labels():
    source = "def answer(text):\n    return {'team': 'billing', 'why': text, 'confidence': 0.9}\n"
    application = f"{write('app.py', source)}:answer"
    run = rehear.evaluate(
        application, [{"id": "1", "input": {"text": "a"}, "expected": {"team": "billing"}}], out="run"
    )
    rehear.decide(application, {"text": "Private words"}, policy=run.policy, log="log")
    assert [decision.labels for decision, _ in DecisionLog("log").skim()] == [{"team": "billing"}]
