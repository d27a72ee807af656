"""What logging adds to a decision, and how fast a log is read. docs/decision-log.md has the figures."""

import asyncio
import contextlib
import statistics
import tempfile
import time
from itertools import islice
from pathlib import Path

from speed import server
from speed.workload import ROUTES, route_cases, tickets

import rehear
from rehear.archive.decision_writer import flush_log
from rehear.archive.decisions import DecisionLog

TURNS = 15


async def timed(decider, texts, log):
    """CPU seconds for each decision, with all those of the log's thread."""
    started = time.process_time()
    for text in texts:
        await decider({"request": text, "routes": ROUTES})
    flush_log(Path(log))
    return (time.process_time() - started) / len(texts)


async def overhead(name, log, count, **options):
    """With and without a log in turn, since a machine's speed drifts."""
    deciders, texts = [rehear.Decider("route", log=each, **options) for each in (None, log)], tickets(10**7)
    turns = [[await timed(each, list(islice(texts, count)), log) for each in deciders] for _ in range(TURNS)]
    plain = statistics.median(without for without, _ in turns)
    added = statistics.median(logged - without for without, logged in turns)
    print(f"| {name} | {plain * 1000:.2f} ms | {added * 1000:.2f} ms | {added / plain:.0%} |", flush=True)


def reading(log):
    count, size = sum(1 for _ in DecisionLog(log).skim()), sum(file.stat().st_size for file in Path(log).glob("*/*"))
    print(f"{count:,} decisions, {size / count:.0f} bytes each")
    for name, read in (
        ("skim", lambda: sum(1 for _ in DecisionLog(log).skim())),
        ("replay", lambda: rehear.replay_log(log, min_confidence=0.9)),
    ):
        started = time.process_time()
        read()
        print(f"{name}: {count / (time.process_time() - started):,.0f} a second")


async def main():
    await overhead("the embedded model", "embedded", 100, model="local")
    fitted = rehear.fit("route", list(route_cases(300)), out="model")
    await overhead("a fitted model", "fitted", 100, model=fitted.model)
    with server.running() as url:
        model = rehear.Model("jev-1.13.0", base_url=f"{url}/0")
        await overhead("a stand-in server that answers at once", "served", 1500, model=model)
    reading("served")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        asyncio.run(main())
