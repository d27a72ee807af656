"""The measurements that have a target."""

import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from speed import peers
from speed.measure import REHEAR, evaluate, evaluation, heading, in_turn, job, row, size, timed
from speed.workload import route_cases, write_lines


def _versus(work, our_job, peer, their_job, target, rounds=3):
    ours, theirs = in_turn(our_job, their_job, rounds)
    ratio = theirs.seconds / ours.seconds
    verdict = "" if target is None else f"{target:g}x: {'met' if ratio >= target else 'MISSED'}"
    row(
        work,
        f"{ours.seconds:.2f} s, {ours.mebibytes:.0f} MiB",
        f"{peer} {theirs.seconds:.2f} s",
        f"{ratio:.1f}x",
        verdict,
    )


def against_peers(options):
    heading("Beside the peers", "Work", "rehear", "Peer", "Ratio", "Target")
    count = 10_000
    live = evaluation(write_lines("usual.jsonl", route_cases(count)), "usual")
    jev_eval, cache = peers.jev_eval_run(count)
    jevassert, pack, predictions = peers.jevassert_record(count)
    pydantic_live, pydantic_rescore = peers.pydantic_evals(count)
    _versus("evaluate", live, "jev-eval run", jev_eval, 2, rounds=5)
    _versus("evaluate", live, "jevassert record", jevassert, None)
    _versus("evaluate", live, "pydantic-evals", pydantic_live, 10)
    if shutil.which("promptfoo"):
        _versus("evaluate", live, "promptfoo", peers.promptfoo(count), 30, rounds=1)

    replay = job(REHEAR, "replay", "usual", "--min-confidence", 0.9, "--out", "again", fresh=["again"])
    check = job(peers.BIN / "jevassert", "check", pack, "-p", predictions)
    thresholds = job(peers.BIN / "jev-eval", "thresholds", "--cache", cache, "--target-accuracy", 0.9, "--out", "-")
    _versus("replay --out", replay, "jevassert check", check, 10)
    _versus("replay --out", replay, "jev-eval thresholds", thresholds, 10)
    _versus("replay --out", replay, "pydantic-evals re-score", pydantic_rescore, 3)
    _versus("--help", job(REHEAR, "--help"), "jevassert", job(peers.BIN / "jevassert", "--help"), 0.67, rounds=9)
    ours, theirs = size("usual") / count, size(predictions) / count
    verdict = "met" if theirs / ours >= 2 else "MISSED"
    row("bytes a case", f"{ours:.0f}", f"jevassert {theirs:.0f}", f"{theirs / ours:.1f}x", f"2x: {verdict}")

    count = 100_000
    evaluate(write_lines("large.jsonl", route_cases(count)), "large", runs=1)
    timed(REHEAR, "replay", "large", "--min-confidence", 0.9, "--out", "large-again", runs=1)
    (jev_eval, cache), (jevassert, pack, predictions) = peers.jev_eval_run(count), peers.jevassert_record(count)
    jev_eval()
    jevassert()
    report = job(peers.BIN / "jev-eval", "report", "--cache", cache)
    compare = job(peers.BIN / "jevassert", "compare", pack, "--a", predictions, "--b", predictions)
    _versus("report, 100,000", job(REHEAR, "report", "large"), "jev-eval report", report, 2)
    _versus("compare, 100,000", job(REHEAR, "compare", "large", "large-again"), "jevassert compare", compare, 2)


def against_limits(options):
    heading("Beside what is possible", "Work", "rehear", "Limit", "Share", "Target")

    def report(work, ours, limit, name):
        share = limit / ours.seconds
        row(
            work,
            f"{ours.seconds:.2f} s",
            f"{name} {limit:.2f} s",
            f"{share:.1%}",
            f"85%: {'met' if share >= 0.85 else 'MISSED'}",
        )

    slow = os.environ["TYPESAFE_BASE_URL"].removesuffix("/0") + "/50"
    ours = evaluate(write_lines("slow.jsonl", route_cases(50_000)), "slow", "--base-url", slow, concurrency=256)
    report("50,000 cases, 50 ms latency, concurrency 256", ours, 50_000 / 5120, "5,120 calls a second")
    if options.banking:
        loop = job(sys.executable, Path(__file__).with_name("bare_onnx.py"), options.banking)
        ours, bare = in_turn(evaluation(options.banking, "banking", model="local"), loop, rounds=5)
        report("embedded model on Banking77", ours, bare.seconds, "bare loop")


def by_phase(options):
    columns = ("numpy", "scipy", "Other imports", "Until the first result", "The other cases", "Report and sealing")
    heading("Where the time goes, in seconds", "Work", *columns)
    evaluate(write_lines("usual.jsonl", route_cases(10_000)), "phases", runs=1)
    cases_for = dict.fromkeys(("evaluate", "bare HTTP", "replay"), "usual.jsonl")
    if options.banking:
        cases_for |= dict.fromkeys(("embedded model", "bare embedding"), options.banking)
    for work, cases in cases_for.items():
        command = [sys.executable, Path(__file__).with_name("phases.py"), cases, "phases", work]
        runs = [map(float, subprocess.check_output(command).split()) for _ in range(7)]
        row(work, *(f"{statistics.median(seconds):.2f}" for seconds in zip(*runs, strict=True)))


def at_scale(options):
    heading("Growth", "Cases", "evaluate", "replay --out", "compare", "audit")
    for count in (50, 10_000, 100_000, 1_000_000):
        first, second, runs = f"scale-{count}", f"scale-{count}-again", 3 if count <= 10_000 else 1
        timings = [
            evaluate(write_lines("scale.jsonl", route_cases(count)), first, runs=runs),
            timed(REHEAR, "replay", first, "--min-confidence", 0.9, "--out", second, fresh=[second], runs=runs),
            timed(REHEAR, "compare", first, second, runs=runs),
            timed(REHEAR, "audit", first, runs=runs),
        ]
        row(f"{count:,}", *(f"{timing.seconds:.2f} s, {timing.mebibytes:.0f} MiB" for timing in timings))
