"""Every feature at its usual size and at ten times that, through the command line and through Python."""

import csv
import json
import sys
import time
from pathlib import Path

from speed.measure import REHEAR, evaluate, heading, row, timed
from speed.workload import ROUTES, answer, labelled, route_cases, tickets, write_lines

SUBJECTS = Path(__file__).with_name("subjects.py")
PRICE = {"model": "jev-1.13.0", "inputPerMillion": 0.042, "outputPerMillion": 0}
USUAL = {"model": "jev-1.13.0", "concurrency": 32, "max_cases": 10**7, "max_requests": 10**8}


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
    "254 routes": (1000, lambda n: {"recipe": "route", "cases": _file(route_cases(n, MANY_ROUTES))}),
    "500-item batches": (10, lambda n: {"recipe": "route-many", "cases": _file(_batches(n))}),
    "100 KB inputs": (100, lambda n: {"recipe": "route", "cases": _file(route_cases(n, words=19_000))}),
    "chat model, logprobs": (1000, lambda n: _routing(n, model="openai:chat")),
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


def _report(work, size, usual, larger):
    cells = [f"{by_command.seconds:.2f} / {by_python.seconds:.2f} s" for by_command, by_python in (usual, larger)]
    row(work, f"{size:,}", *cells, f"{larger[0].seconds / usual[0].seconds:.1f}x", f"{larger[0].mebibytes:.0f} MiB")


def other_shapes(options):
    heading("Other shapes (command line / Python)", "Work", "Size", "At that size", "At ten times", "Growth", "Peak")
    for work, (size, prepare) in EVALUATIONS.items():
        _report(work, size, _both_ways(prepare(size)), _both_ways(prepare(size * 10)))
    for work, (size, measure) in OTHERS.items():
        _report(work, size, measure(size), measure(size * 10))


def _page(count):
    evaluate(_file(route_cases(count)), "run", runs=1)
    by_command = timed(REHEAR, "report", "run", "--html", "page.html", fresh=["page.html"], runs=1)
    return by_command, timed(sys.executable, "-c", "import rehear; rehear.report_html('run')", runs=1)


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


OTHERS = {"report --html": (10_000, _page), "listening history, in plays": (100_000, _listening)}


def on_ray(options):
    heading("A CPU-bound recipe, 3,000 cases of about 15 ms", "In one process", "On two Ray workers", "Ratio", "Target")
    cases, recipe = _file(route_cases(3000)), f"{SUBJECTS}:cpu_bound"
    alone = evaluate(cases, "alone", recipe=recipe, runs=1)
    spread = evaluate(cases, "spread", "--executor", "ray", "--workers", 2, recipe=recipe, runs=1)
    ratio = alone.seconds / spread.seconds
    row(
        f"{alone.seconds:.1f} s",
        f"{spread.seconds:.1f} s",
        f"{ratio:.2f}x",
        f"1.6x: {'met' if ratio >= 1.6 else 'MISSED'}",
    )
