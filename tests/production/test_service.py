"""The whole loop, by the commands of the example's README and of docs/production.md, on a real server."""

import csv
import json
import os
import random
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from support.audits import fill_in, write_table
from support.docs import commands
from support.files import REPOSITORY

import rehear
from rehear.archive.decisions import DecisionLog
from rehear.catalog.demo import demo_cases

EXAMPLE = REPOSITORY / "examples" / "production_service"
LEARNT, NEVER_LEARNT = 14, 5


@contextmanager
def serving(policy):
    """Yields a function that sends requests, and gives each decision's id with its right queue and the one it got."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "service:app", "--app-dir", EXAMPLE, "--workers", "2"]
        server = subprocess.Popen(
            [*command, "--fd", str(listener.fileno()), "--no-access-log", "--timeout-worker-healthcheck", "120"],
            pass_fds=[listener.fileno()],
            env=os.environ | {"POLICY": policy},
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        try:
            for _ in range(2):
                assert any("startup complete" in line for line in server.stderr)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=url, headers={"connection": "close"}, timeout=120) as client:

                def ask(ticket):
                    answer = client.post("/route", json={"text": ticket["text"]}).raise_for_status().json()
                    return answer["id"], (ticket["category"], answer["queue"])

                assert client.post("/route", json={"text": " "}).status_code == 422
                with ThreadPoolExecutor(8) as pool:
                    yield lambda tickets: dict(pool.map(ask, tickets))
        finally:
            server.terminate()
            server.communicate()


def serve(policy, tickets):
    with serving(policy) as send:
        return send(tickets)


def audit(file, served):
    fill_in(file, lambda row: {"expected.suggestedRoute": served[row["id"]][0]})


@pytest.fixture
def banking(shared):
    """Tickets of some intents, and of some others, shuffled."""
    tickets = []
    for name in ("train.csv", "test.csv"):
        with (shared / "data" / "banking77" / name).open(encoding="utf-8", newline="") as file:
            tickets += csv.DictReader(file)
    chance = random.Random(0)
    intents = chance.sample(sorted({ticket["category"] for ticket in tickets}), LEARNT + NEVER_LEARNT)
    chance.shuffle(tickets)
    return [
        [ticket for ticket in tickets if ticket["category"] in some] for some in (intents[:LEARNT], intents[LEARNT:])
    ]


def test_what_the_workers_answer_is_what_is_sampled_and_monitored():
    cases = list(demo_cases())[:60]
    rehear.evaluate("route", cases, min_confidence=0.5, out="run")
    tickets = [{"text": case.input["request"], "category": case.expected["suggestedRoute"] or "null"} for case in cases]
    served = serve("run/policy.json", tickets)
    through = [right == got for right, got in served.values() if got]
    assert len(rehear.sample("decisions", size=60, out="audit.csv").ids) == len(through) > 10
    audit("audit.csv", served)
    found = rehear.monitor("decisions", target_accuracy=0.95)
    assert (found.decisions, found.promises[0].wrong, found.unlabelled) == (61, through.count(False), [])


def test_a_service_that_meets_new_intents_is_caught_refitted_and_certified_again(banking, rehear_cli):
    familiar, strange = banking
    write_table("tickets.csv", familiar[:1000])
    for words in commands(EXAMPLE / "README.md"):
        rehear_cli(*words)
    sample, monitor, sample_all, export, fit, evaluate, certify, _ = commands("production.md")

    served = serve("runs/first/policy.json", familiar[1000:1400])
    rehear_cli(*sample)
    audit("audit-1.csv", served)
    before = rehear_cli.json(*monitor)
    assert (before["decisions"], before["failed"], before["promises"][0]["sampled"]) == (401, 1, 200)
    assert len(DecisionLog("decisions").parts) == 2

    changed = familiar[1400:] + strange
    random.Random(0).shuffle(changed)
    served |= (later := serve("runs/first/policy.json", changed[300:]))
    unlabelled = rehear_cli.json(*monitor)
    assert unlabelled["status"] == before["status"]
    assert "confidence" in [signal["kind"] for signal in unlabelled["signals"]]

    rehear_cli(*sample_all)
    audit("audit-2.csv", served)
    write_table("desk.csv", [{"id": key, "queue": right} for key, (right, got) in later.items() if got != right])
    caught = rehear_cli.json(*export, status=1)
    assert 200 < caught["promises"][0]["alarmAt"] < 300
    assert caught["unsampled"]["ready"] == caught["unsampled"]["readyWrong"] > 0

    first, *cases = Path("new.jsonl").read_text(encoding="utf-8").splitlines(keepends=True)
    shared = json.loads(first)
    shared["sharedInputs"]["routes"] |= {ticket["category"]: ticket["category"].replace("_", " ") for ticket in strange}
    Path("new.jsonl").write_text("".join([json.dumps(shared), "\n", *cases]), encoding="utf-8")
    for words in (fit, evaluate, certify):
        rehear_cli(*words)
    assert rehear.Policy.read("runs/second").selected_on.certified_accuracy == 0.95

    served = serve("runs/second/policy.json", changed[:300])
    through = [right == got for right, got in served.values() if got]
    assert len(through) >= 150
    assert sum(through) / len(through) >= 0.92
    rehear.sample("decisions", size=300, out="audit-3.csv")
    audit("audit-3.csv", served)
    after = rehear_cli.json("monitor", "decisions")
    assert (after["promises"][0]["sampled"], after["promises"][0]["wrong"]) == (len(through), through.count(False))
    assert rehear.monitor("decisions", policy="runs/first").status == "broken"
