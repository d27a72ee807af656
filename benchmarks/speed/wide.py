"""rehear by itself: as a run grows, with each feature at two sizes, and on Ray."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

from speed.measure import REHEAR, evaluate, timed
from speed.workload import ROUTES, answer, labelled, route_cases, tickets, write_lines

SUBJECTS = Path(__file__).with_name("subjects.py")
PRICE = {"model": "jev-1.13.0", "inputPerMillion": 0.042, "outputPerMillion": 0}
USUAL = {"model": "jev-1.13.0", "concurrency": 32, "max_cases": 10**7, "max_requests": 10**8}


def at_scale():
    yield "Cases", "evaluate", "replay --out", "compare", "audit"
    for count in (50, 10_000, 100_000, 1_000_000):
        first, second, runs = f"scale-{count}", f"scale-{count}-again", 3 if count <= 10_000 else 1
        yield (
            f"{count:,}",
            evaluate(write_lines("scale.jsonl", route_cases(count)), first, runs=runs),
            timed(REHEAR, "replay", first, "--min-confidence", 0.9, "--out", second, fresh=[second], runs=runs),
            timed(REHEAR, "compare", first, second, runs=runs),
            timed(REHEAR, "audit", first, runs=runs),
        )


def logs():
    yield "Rows", "three columns", "with id, family and text"
    for count in (50, 10_000, 1_000_000):
        with Path("log.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(("id", "customer", "text", "label", "prediction", "confidence"))
            writer.writerows(
                (f"t{n}", n // 3, text, *answer(text, list(ROUTES))) for n, text in enumerate(tickets(count))
            )
        command = (REHEAR, "certify", "log.csv", "--label", "label", "--prediction", "prediction", "--out", "log")
        command += ("--confidence", "confidence")
        options = {"fresh": ["log"], "statuses": (0, 1), "runs": 3 if count <= 10_000 else 1}
        more = ("--id", "id", "--family", "customer", "--text", "text")
        yield f"{count:,}", timed(*command, **options), timed(*command, *more, **options)


def download_embedded_model():
    """There is no network later. In a process of its own, since a child's peak memory starts from its parent's."""
    given = json.dumps({"request": "Hello", "routes": ROUTES})
    subprocess.run([REHEAR, "run", "route", "--input", given], check=True, stdout=subprocess.DEVNULL)


def _batches(count):
    texts, labels = tickets(count * 500), list(ROUTES)
    for number in range(count):
        requests = [{"id": str(item), "text": next(texts)} for item in range(500)]
        expected = {f"items.{item}.suggestedRoute": answer(f"request_{item % 20}", labels)[0] for item in range(500)}
        given = {"requests": requests, "routes": ROUTES}
        yield {"id": str(number), "input": given, "expected": expected, "rationale": "Generated."}


def _sheet(count):
    with Path("cases.csv").open("w", encoding="utf-8", newline="") as file:
        rows = ((name, text, json.dumps(ROUTES), label) for name, text, label in labelled(count))
        csv.writer(file).writerows([("id", "input.request", "input.routes", "expected.suggestedRoute"), *rows])
    return "cases.csv"


def _file(cases):
    return str(write_lines("cases.jsonl", cases))


def _routing(count, **options):
    return {"recipe": "route", "cases": _file(route_cases(count))} | options


def _budgeted(count):
    write_lines("price.json", [PRICE | {"currency": "USD", "date": "2026-09-27", "source": "Made up."}])
    return _routing(count, prices="price.json", budget=100)


def _reusing(count):
    evaluate(_file(route_cases(count)), "earlier", runs=1)
    return _routing(count, reuse="earlier")


def _lists(count):
    cases = (case | {"expected": {"exclude": ["Act 99"], "neighbors": ["Act 3"]}} for case in route_cases(count))
    return {"recipe": f"{SUBJECTS}:listing", "cases": _file(cases), "model": "openai:chat"}


MANY_ROUTES = {f"route-{number}": f"Requests of kind {number}" for number in range(254)}
EVALUATIONS = {
    "plain routing": (1000, _routing),
    "embedded model": (1000, lambda n: _routing(n, model="local")),
    "254 routes": (1000, lambda n: {"recipe": "route", "cases": _file(route_cases(n, MANY_ROUTES))}),
    "500-item batches": (10, lambda n: {"recipe": "route-many", "cases": _file(_batches(n))}),
    "100 KB inputs": (100, lambda n: {"recipe": "route", "cases": _file(route_cases(n, words=19_000))}),
    "chat model, logprobs": (1000, lambda n: _routing(n, model="openai:chat")),
    "two gates": (1000, lambda n: _routing(n, recipe=f"{SUBJECTS}:two_gates")),
    "chat recipe": (1000, lambda n: _routing(n, recipe=f"{SUBJECTS}:chatting", model="openai:chat")),
    "list contract": (1000, _lists),
    "pydantic types": (1000, lambda n: _routing(n, recipe=f"{SUBJECTS}:with_pydantic")),
    "black box: function": (1000, lambda n: _routing(n, recipe=f"{SUBJECTS}:classify", model=None)),
    "black box: command": (
        1000,
        lambda n: _routing(n, recipe=f"cmd:{sys.executable} {SUBJECTS}", model=None, concurrency=2),
    ),
    "CSV": (1000, lambda n: {"recipe": "route", "cases": _sheet(n)}),
    "--budget": (1000, _budgeted),
    "--reuse": (1000, _reusing),
    "--repeats 5": (1000, lambda n: _routing(n, repeats=5)),
    "families of two": (
        10_000,
        lambda n: {
            "recipe": "route",
            "cases": _file(case | {"family": str(at // 2)} for at, case in enumerate(route_cases(n))),
        },
    ),
}


def _both_ways(options):
    """The same evaluation from the command line and from Python."""
    options = {name: value for name, value in (USUAL | options | {"out": "run"}).items() if value is not None}
    flags = [
        part for name, value in options.items() if name != "recipe" for part in (f"--{name.replace('_', '-')}", value)
    ]
    by_command = timed(REHEAR, "evaluate", options["recipe"], *flags, fresh=["run"], runs=1)
    return by_command, timed(
        sys.executable, "-c", f"import rehear; rehear.evaluate(**{options!r})", fresh=["run"], runs=1
    )


def _row(work, size, usual, larger):
    cells = [f"{by_command.seconds:.2f} / {by_python.seconds:.2f} s" for by_command, by_python in (usual, larger)]
    return work, f"{size:,}", *cells, f"{larger[0].seconds / usual[0].seconds:.1f}x", f"{larger[0].mebibytes:.0f} MiB"


def other_shapes():
    yield "Work", "Size", "At that size", "At ten times", "Growth", "Peak"
    for work, (size, prepare) in EVALUATIONS.items():
        yield _row(work, size, _both_ways(prepare(size)), _both_ways(prepare(size * 10)))
    for work, (size, measure) in OTHERS.items():
        yield _row(work, size, measure(size), measure(size * 10))


def _page(count):
    evaluate(_file(route_cases(count)), "run", runs=1)
    by_command = timed(REHEAR, "report", "run", "--html", "page.html", fresh=["page.html"], runs=1)
    return by_command, timed(sys.executable, "-c", "import rehear; rehear.report_html('run')", runs=1)


def _replaying(*flags, recipe="route", **options):
    def measure(count):
        evaluate(_file(route_cases(count)), "run", recipe=recipe, runs=1)
        by_command = timed(REHEAR, "replay", "run", "--recipe", recipe, *flags, runs=1)
        program = f"import rehear; rehear.replay('run', recipe={recipe!r}, **{options!r})"
        return by_command, timed(sys.executable, "-c", program, runs=1)

    return measure


def _comparing(count):
    runs, cases = [f"run-{number}" for number in range(4)], _file(route_cases(count))
    for run in runs:
        evaluate(cases, run, runs=1)
    program = f"import rehear; rehear.compare(*{runs!r}, target_accuracy=0.9)"
    return timed(REHEAR, "compare", *runs, "--target-accuracy", 0.9, runs=1), timed(
        sys.executable, "-c", program, runs=1
    )


def _listening(count):
    with Path("plays.json").open("w", encoding="utf-8") as file:
        for number in range(count):
            when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_400_000_000 + 200 * number))
            play = {"ts": when, "ms_played": 200_000, "master_metadata_album_artist_name": f"Act {number**2 % 40_009}"}
            file.write(("," if number else "[") + json.dumps(play))
        file.write("]")
    by_command = timed(REHEAR, "recs", "profile", "plays.json", "--out", "me.json", fresh=["me.json"], runs=1)
    program = (
        "from rehear.music import exports, listening; listening.analyze(exports.read_exports('plays.json').snapshots)"
    )
    return by_command, timed(sys.executable, "-c", program, runs=1)


def _slow_server(count):
    usual = os.environ["TYPESAFE_BASE_URL"]
    with patch.dict(os.environ, TYPESAFE_BASE_URL=usual.removesuffix("/0") + "/50"):
        return _both_ways(_routing(count, concurrency=256))


OTHERS = {
    "50 ms latency, concurrency 256": (5000, _slow_server),
    "replay two gates as they ran": (1000, _replaying(recipe=f"{SUBJECTS}:two_gates")),
    "replay and search two gates": (
        1000,
        _replaying("--target-accuracy", 0.8, recipe=f"{SUBJECTS}:two_gates", target_accuracy=0.8),
    ),
    "replay with a stricter label": (
        1000,
        _replaying(
            "--target-accuracy=0.8", "--target-accuracy=billing=0.9", target_accuracy={"*": 0.8, "billing": 0.9}
        ),
    ),
    "replay --max-review-rate": (1000, _replaying("--max-review-rate", 0.2, max_review_rate=0.2)),
    "compare four runs at a target": (1000, _comparing),
    "report --html": (10_000, _page),
    "listening history, in plays": (100_000, _listening),
}


def on_ray():
    yield "In one process", "On two Ray workers", "Ratio"
    cases, recipe = _file(route_cases(3000)), f"{SUBJECTS}:cpu_bound"
    alone = evaluate(cases, "alone", recipe=recipe, runs=1)
    spread = evaluate(cases, "spread", "--executor", "ray", "--workers", 2, recipe=recipe, runs=1)
    yield f"{alone.seconds:.1f} s", f"{spread.seconds:.1f} s", f"{alone.seconds / spread.seconds:.2f}x"
