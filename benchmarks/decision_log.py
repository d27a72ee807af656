"""What logging adds to a decision, and how fast a log is read. docs/decision-log.md has the figures."""

import asyncio
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from speed import server
from speed.workload import ROUTES, route_cases, tickets

import rehear
from rehear.archive.decision_writer import flush_log
from rehear.archive.decisions import DecisionLog

TURNS = 9
SECONDS = 0.6


async def timed(decider, texts, log):
    """Seconds of waiting and of CPU for each decision. The CPU time includes all of the log's thread."""
    count, wall, cpu = 0, time.perf_counter(), time.process_time()
    while time.perf_counter() < wall + SECONDS:
        await decider({"request": next(texts), "routes": ROUTES})
        count += 1
    waited = time.perf_counter() - wall
    flush_log(Path(log))
    return waited / count, (time.process_time() - cpu) / count


async def overhead(name, log, **options):
    """With and without a log in turn, since a machine's speed drifts."""
    deciders, texts = [rehear.Decider("route", log=each, **options) for each in (None, log)], tickets(10**7)
    turns = [[await timed(decider, texts, log) for decider in deciders] for _ in range(TURNS + 1)][1:]
    cells = []
    for kind in (0, 1):
        plain = statistics.median(without[kind] for without, _ in turns)
        added = statistics.median(logged[kind] - without[kind] for without, logged in turns)
        cells.append(f"{plain * 1000:.2f} ms | {added * 1e6:+.0f} µs ({added / plain:+.1%})")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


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
    await overhead("the embedded model", "embedded", model="local")
    await overhead("a fitted model", "fitted", model=rehear.fit("route", list(route_cases(300)), out="model").model)
    with server.running() as url:
        for latency in (20, 0):
            model = rehear.Model("jev-1.13.0", base_url=f"{url}/{latency}")
            await overhead(f"a stand-in server that answers in {latency} ms", f"after-{latency}", model=model)
    reading("after-0")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        asyncio.run(main())
