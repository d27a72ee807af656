import asyncio
import json
import random
import resource
import signal
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from support.cases import ROUTES, case, mixed_cases, system_one, write_cases
from support.files import write
from support.processes import EVALUATE, wait_for
from support.runs import fixture_run, live_run, outcomes
from support.server import Reply, answer_anything
from support.triage import TRIAGE

import rehear
from rehear.archive.writer import Writer


def test_killed_at_20_random_points_it_ends_as_if_never_killed(rehear_cli, server):
    cases = write_cases(mixed_cases(1000))
    chance = random.Random(20)
    reached, allowed = threading.Event(), [0]

    def respond(request):
        if len(server.requests) >= allowed[0]:
            reached.set()
            time.sleep(0.02)  # Keeps the process from running far past the point before the signal lands.
        return answer_anything(request)

    def repeated():
        return len(server.requests) - len({request.body["state"]["request"] for request in server.requests})

    server.respond = respond
    for point in sorted(chance.sample(range(1, 950), 20)):
        allowed[0], before = point, repeated()
        reached.clear()
        process = rehear_cli.start(*EVALUATE, "--resume", "--concurrency", 8)
        wait_for(reached.is_set, process)
        time.sleep(chance.random() / 40)
        process.kill()
        process.communicate()
        assert repeated() - before <= 8

    allowed[0] = 10**6
    rehear_cli(*EVALUATE, "--resume")
    assert repeated() <= 20 * 8
    assert outcomes(rehear.read_run("run")) == outcomes(fixture_run(cases))


@pytest.mark.parametrize(("concurrency", "sent"), [(1, signal.SIGINT), (8, signal.SIGINT), (8, signal.SIGTERM)])
def test_ctrl_c_keeps_the_calls_in_flight(rehear_cli, server, concurrency, sent):
    write_cases(mixed_cases(200))
    server.respond = lambda request: time.sleep(0.05) or answer_anything(request)
    process = rehear_cli.start(*EVALUATE, "--concurrency", concurrency)
    wait_for(lambda: len(server.requests) >= 3, process)

    process.send_signal(sent)

    stderr = process.communicate()[1]
    assert (process.returncode, "--resume" in stderr, "Traceback" in stderr) == (130, True, False)
    assert len(server.requests) < 100
    assert json.loads(Path("run/manifest.json").read_bytes())["status"] == "stopped"
    server.respond = answer_anything
    assert rehear_cli.json(*EVALUATE, "--resume")["report"]["completed"] == len(server.requests) == 200


def test_a_second_ctrl_c_does_not_wait_and_fails_no_case(rehear_cli, server):
    write_cases(mixed_cases(10))
    released = threading.Event()
    server.respond = lambda request: released.wait(60) and answer_anything(request)
    process = rehear_cli.start(*EVALUATE)
    wait_for(lambda: len(server.requests) == 4, process)
    for _ in range(2):
        process.send_signal(signal.SIGINT)
        time.sleep(0.2)
    assert "Traceback" not in process.communicate()[1]
    released.set()
    usage = rehear_cli.json(*EVALUATE, "--resume")["report"]["usage"]
    assert (process.returncode, usage["requests"], usage["attempts"], usage["unknownAttempts"]) == (130, 10, 14, 4)


def test_the_request_limit_stops_the_run_and_operational_settings_may_change(rehear_cli, server):
    write_cases(mixed_cases(30))
    assert "after 12 of 30" in rehear_cli(*EVALUATE, "--max-requests", 12, status=3).stderr
    assert len(server.requests) == 12
    assert "--resume" in rehear_cli("report", "run", status=2).stderr
    assert "--resume" in rehear_cli(*EVALUATE, status=2).stderr

    finished = rehear_cli.json(*EVALUATE, "--resume", "--max-requests", 18, "--concurrency", 2, "--retries", 0)

    assert rehear_cli.json(*EVALUATE, "--resume") == finished
    assert len(server.requests) == finished["report"]["completed"] == 30


def test_a_full_disk_stops_the_run_resumably(rehear_cli, server):
    write_cases(mixed_cases(100))
    done = rehear_cli(
        *EVALUATE, status=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
    )
    assert "Cannot write" in done.stderr
    assert not Path("run/cases/checkpoints.jsonl").read_bytes().endswith(b"\n")
    assert rehear_cli.json(*EVALUATE, "--resume")["report"]["completed"] == 100
    assert len(server.requests) <= 104


@pytest.mark.parametrize(
    ("name", "spoil", "repeated"),
    [
        ("cases/checkpoints.jsonl", lambda data: data[:-20], 1),
        ("cases/checkpoints.jsonl", lambda data: data + b"\0" * 50 + b"\n", 0),
        ("rows.jsonl", lambda data: data[: len(data) // 2], 0),
    ],
    ids=["torn checkpoint", "zeros after a power cut", "lost rows"],
)
def test_a_spoilt_tail_costs_no_more_than_it_must(server, name, spoil, repeated):
    with pytest.raises(rehear.Stopped):
        live_run(mixed_cases(20), out="run", max_requests=10)
    Path("run", name).write_bytes(spoil(Path("run", name).read_bytes()))
    assert outcomes(live_run(mixed_cases(20), out="run", resume=True)) == outcomes(fixture_run(mixed_cases(20)))
    assert len(server.requests) == 20 + repeated


@pytest.mark.parametrize("step", ["run.json", "policy.json", "complete"])
def test_a_crash_while_sealing_resumes_without_a_call(server, monkeypatch, step):
    write_document = Writer._write

    def crashing(self, name, document):
        if step in (name, getattr(document, "status", None)):
            raise OSError(28, "No space left on device")
        write_document(self, name, document)

    with monkeypatch.context() as patch:
        patch.setattr(Writer, "_write", crashing)
        with pytest.raises(rehear.Stopped):
            live_run(mixed_cases(5), out="run")
    assert (
        rehear.read_run(live_run(mixed_cases(5), out="run", resume=True)).report.completed == len(server.requests) == 5
    )


@rehear.recipe
async def three_calls(given: dict, ctx: rehear.Context) -> dict:
    try:
        first = await ctx.choose("First", ROUTES, state=given["request"])
        await asyncio.gather(*(ctx.choose(step, ROUTES, state=given["request"]) for step in ("Second", "Third")))
    except Exception:  # A stop must not pass for the recipe's own answer.
        return {"suggestedRoute": None}
    return {"suggestedRoute": first.choice}


def test_a_case_that_is_stopped_halfway_keeps_the_calls_it_made():
    sent = Counter()

    def client(request):
        sent[json.dumps(request)] += 1
        return system_one(request)

    cases = [case(n) for n in range(6)]
    for _ in range(8):
        with pytest.raises(rehear.Stopped):
            fixture_run(cases, three_calls, client=client, out="run", resume=True, max_requests=2)
    report = fixture_run(cases, three_calls, client=client, out="run", resume=True, max_requests=2).report
    assert (report.correct, report.usage.requests, list(sent.values())) == (6, 18, [1] * 18)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cases": mixed_cases(9)}, "the cases have changed"),
        ({"model": "jev-latest"}, "the model is another"),
        ({"min_confidence": 0.9}, "the policy is another"),
        ({"repeats": 2}, "`repeats` is another"),
        ({"mode": "fixture"}, "the mode is another"),
        ({"recipe": "changed.py:triage"}, "the recipe has changed"),
    ],
)
def test_whatever_affects_answers_must_be_unchanged(server, change, message):
    write("triage.py", TRIAGE)
    write("changed.py", TRIAGE + "\n# changed")
    settings = {"cases": mixed_cases(10), "recipe": "triage.py:triage", "out": "run"}
    with pytest.raises(rehear.Stopped):
        live_run(**settings, max_requests=5)
    with pytest.raises(rehear.RehearError, match=message):
        live_run(**settings | change, resume=True)
    assert (
        live_run(**settings | {"cases": mixed_cases(10)[::-1]}, resume=True).report.completed
        == len(server.requests)
        == 10
    )


def test_two_processes_cannot_write_one_archive(rehear_cli, server):
    write_cases(mixed_cases(5))
    released = threading.Event()
    server.respond = lambda request: released.wait(60) and answer_anything(request)
    first = rehear_cli.start(*EVALUATE)
    wait_for(lambda: server.requests, first)
    refused = rehear_cli(*EVALUATE, "--resume", status=2)
    released.set()
    first.communicate()
    assert "Another process is writing" in refused.stderr
    assert (first.returncode, len(server.requests)) == (0, 5)


def test_a_journal_that_cannot_be_written_stops_the_run_and_fails_no_case(monkeypatch):
    @rehear.recipe
    async def twice(given, ctx):
        await ctx.choose("First?", ROUTES, state=given["request"])
        return {"suggestedRoute": (await ctx.choose("Second?", ROUTES, state=given["request"])).choice}

    def full(*arguments):
        raise OSError(28, "No space left on device")

    cases = [case(number) for number in range(3)]
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "add_unfinished", full)
        with pytest.raises(rehear.Stopped, match="No space left"):
            fixture_run(cases, twice, out="run")
    assert fixture_run(cases, twice, out="run", resume=True).report.correct == 3


def test_an_empty_folder_that_a_run_starts_in_becomes_private():
    Path("run").mkdir(mode=0o755)
    assert fixture_run([case(1)], out="run", resume=True).path.stat().st_mode & 0o777 == 0o700


def test_a_file_that_a_kill_left_half_written_is_cleared_away():
    with pytest.raises(rehear.Stopped):
        fixture_run(mixed_cases(10), out="run", max_requests=5)
    for folder in ("run", "run/cases"):
        Path(folder, f".{'0' * 32}.draft").write_bytes(b"half")

    fixture_run(mixed_cases(10), out="run", resume=True)
    assert rehear.audit("run").passed


@pytest.mark.parametrize(
    ("log", "harm", "lost"),
    [
        ("cases/checkpoints.jsonl", lambda line: b"X" + line[1:], 1),
        ("cases/checkpoints.jsonl", lambda line: line[:20] + b"\xff\x00" + line[22:], 1),
        ("cases/checkpoints.jsonl", lambda line: line[:-1], 2),
        ("cases/checkpoints.jsonl", lambda line: b"", 1),
        ("rows.jsonl", lambda line: b"X" + line[1:], 0),
        ("rows.jsonl", lambda line: b"", 0),
    ],
)
def test_a_damaged_line_costs_only_its_own_call(server, log, harm, lost):
    with pytest.raises(rehear.Stopped):
        live_run(mixed_cases(50), out="run", max_requests=40)
    lines = Path("run", log).read_bytes().splitlines(keepends=True)
    lines[4] = harm(lines[4])
    Path("run", log).write_bytes(b"".join(lines))

    assert live_run(mixed_cases(50), reuse="run").report.usage.reused_requests == 40 - lost
    server.requests.clear()
    resumed = live_run(mixed_cases(50), out="run", resume=True)

    assert len(server.requests) == 10 + lost
    assert outcomes(resumed) == outcomes(fixture_run(mixed_cases(50)))
    assert rehear.audit("run").passed


def test_a_request_that_every_case_is_refused_for_stops_the_run_and_can_be_put_right(server):
    server.respond = lambda request: Reply({"error": "No."}, 422) if "odd" in request.body else answer_anything(request)
    with pytest.raises(rehear.Stopped, match="HTTP 422"):
        live_run(mixed_cases(100), model=rehear.Model("jev-1.13.0", options={"odd": 1}), out="run")
    assert len(server.requests) < 10
    assert live_run(mixed_cases(100), out="run", resume=True).report.completed == 100
