"""rehear and each peer in turn, on the same work."""

import shutil
from pathlib import Path

from speed import peers
from speed.measure import REHEAR, evaluate, evaluation, in_turn, job, size, timed
from speed.workload import route_cases, write_lines

COLUMNS = ("Work", "rehear", "Peer", "Ratio")


def _versus(work, our_job, peer, their_job, rounds=3):
    ours, theirs = in_turn(our_job, their_job, rounds)
    return work, ours, f"{peer} {theirs.seconds:.2f} s", f"{theirs.seconds / ours.seconds:.1f}x"


def usual_runs(count=10_000):
    yield COLUMNS
    cases = write_lines("usual.jsonl", route_cases(count))
    live = evaluation(cases, "usual")
    shutil.copy(Path(__file__).with_name("own_recipe.py"), ".")  # Into the project, where a user would have it.
    own = evaluation(cases, "own", recipe="own_recipe.py:triage")
    jev_eval, cache = peers.jev_eval_run(count)
    jevassert, pack, predictions = peers.jevassert_record(count)
    pydantic_live, pydantic_rescore = peers.pydantic_evals(count)
    yield _versus("evaluate", live, "jev-eval run", jev_eval, rounds=5)
    yield _versus("evaluate, your own recipe", own, "jev-eval run", jev_eval)
    yield _versus("evaluate", live, "jevassert record", jevassert)
    yield _versus("evaluate", live, "pydantic-evals", pydantic_live)
    if shutil.which("promptfoo"):
        yield _versus("evaluate", live, "promptfoo", peers.promptfoo(count), rounds=1)

    replay = job(REHEAR, "replay", "usual", "--min-confidence", 0.9, "--out", "again", fresh=["again"])
    check = job(peers.BIN / "jevassert", "check", pack, "-p", predictions)
    thresholds = job(peers.BIN / "jev-eval", "thresholds", "--cache", cache, "--target-accuracy", 0.9, "--out", "-")
    yield _versus("replay --out", replay, "jevassert check", check)
    yield _versus("replay --out", replay, "jev-eval thresholds", thresholds)
    yield _versus("replay --out", replay, "pydantic-evals re-score", pydantic_rescore)
    yield _versus("--help", job(REHEAR, "--help"), "jevassert", job(peers.BIN / "jevassert", "--help"), rounds=9)
    ours, theirs = size("usual") / count, size(predictions) / count
    yield "bytes a case", f"{ours:.0f}", f"jevassert {theirs:.0f}", f"{theirs / ours:.1f}x"


def large_runs(count=100_000):
    yield COLUMNS
    evaluate(write_lines("large.jsonl", route_cases(count)), "large", runs=1)
    timed(REHEAR, "replay", "large", "--min-confidence", 0.9, "--out", "large-again", runs=1)
    (jev_eval, cache), (jevassert, pack, predictions) = peers.jev_eval_run(count), peers.jevassert_record(count)
    jev_eval()
    jevassert()
    report = job(peers.BIN / "jev-eval", "report", "--cache", cache)
    compare = job(peers.BIN / "jevassert", "compare", pack, "--a", predictions, "--b", predictions)
    yield _versus("report", job(REHEAR, "report", "large"), "jev-eval report", report)
    yield _versus("compare", job(REHEAR, "compare", "large", "large-again"), "jevassert compare", compare)
