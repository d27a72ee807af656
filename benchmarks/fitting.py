"""What `rehear fit` reaches on Banking77 and NLU++, and how long it takes. docs/fitting.md has the method."""

import argparse
import asyncio
import csv
import json
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from simulations import policies as simulated
from simulations.thresholds import measure_resampled
from speed.measure import REHEAR, Timing, timed

import rehear
from rehear import shapes, stats

COLUMNS = ["--input", "request=text", "--expected", "suggestedRoute=category", "--choices", "routes"]


def read(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]


def routing(pairs, labels):
    """A message whose intent is not among the labels fits no route."""
    routes = {label: label.replace("_", " ") for label in sorted(labels)}
    return [
        rehear.Case(
            id=str(number),
            input={"request": text, "routes": routes},
            expected={"suggestedRoute": label if label in routes else None},
        )
        for number, (text, label) in enumerate(pairs)
    ]


def fitted(recipe, cases=None, **options):
    shutil.rmtree("model", ignore_errors=True)
    return rehear.fit(recipe, cases, out="model", **options).model


def half_splits(run, count=20):
    """For each random half: the other half's rows, and those of them that pass the threshold certified on the first."""
    rows = sorted((row for row in run.rows() if not row.learnt), key=lambda row: row.id)
    for seed in range(count):
        random.Random(seed).shuffle(rows)
        chosen_on, tested_on = (
            [row for row in half if row.actual["suggestedRoute"]] for half in (rows[::2], rows[1::2])
        )
        found = stats.certify_threshold([row.confidence for row in chosen_on], [row.correct for row in chosen_on])
        least = 2 if found.min_confidence is None else found.min_confidence
        yield rows[1::2], [row for row in tested_on if row.confidence >= least]


def accuracy_and_automation(train, test):
    labels = {label for _, label in train}
    run = rehear.evaluate("route", routing(test, labels), model=fitted("route", routing(train, labels)))
    accuracy = np.mean([row.correct for row in run.rows() if not row.learnt])
    return accuracy, np.mean([len(through) / len(rows) for rows, through in half_splits(run)])


def some_of_each(pairs, count, seed):
    by_label = defaultdict(list)
    for pair in random.Random(seed).sample(pairs, len(pairs)):
        by_label[pair[1]].append(pair)
    return [pair for some in by_label.values() for pair in some[:count]]


def quality(options):
    train, test = read(options.banking / "train.csv"), read(options.banking / "test.csv")
    yield "all of train.csv", "accuracy {:.1%}, automated {:.1%}".format(*accuracy_and_automation(train, test))
    draws = [accuracy_and_automation(some_of_each(train, 10, seed), test) for seed in range(3)]
    yield "ten examples a label", "accuracy {:.1%}, automated {:.1%}".format(*np.mean(draws, axis=0))
    halves = [some_of_each(test, 20, seed) for seed in range(3)]
    draws = [accuracy_and_automation(half, sorted(set(test) - set(half))) for half in halves]
    yield "test.csv alone, split three ways", "accuracy {:.1%}, automated {:.1%}".format(*np.mean(draws, axis=0))


def unknown_intents(options):
    train, test = read(options.banking / "train.csv"), read(options.banking / "test.csv")
    known = set(random.Random(0).sample(sorted({label for _, label in train}), 60))
    model = fitted("route", routing([pair for pair in train if pair[1] in known], known))
    halves = list(half_splits(run := rehear.evaluate("route", routing(test, known), model=model)))

    def unknown(rows):
        return sum(row.expected["suggestedRoute"] is None for row in rows)

    figures = [
        (len(through) / len(rows), np.mean([row.correct for row in through]), unknown(through) / unknown(rows))
        for rows, through in halves
        if through
    ]
    automated, right, passing = np.mean(figures, axis=0)
    yield "60 intents learnt, 17 not", f"certified on {len(figures)} of 20 halves"
    yield "  on those", f"automated {automated:.1%}, {right:.1%} right, {passing:.1%} of the unknown go through"
    # A half is too small to show the true accuracy, so samples are drawn from all the cases, taken as the truth.
    routed = [(row.confidence, row.correct) for row in run.rows() if row.actual["suggestedRoute"] and not row.learnt]
    found = measure_resampled(
        *map(np.array, zip(*routed, strict=True)), cases=len(routed) // 2, target=0.95, samples=1000
    )
    yield "  certificates that miss 95%", f"{found.miss_rate:.1%} of 1,000 samples"


def tags(options):
    messages = [json.loads(line) for line in options.nlupp.read_text(encoding="utf-8").splitlines()]
    intents = sorted({intent for message in messages for intent in message["intents"]})
    tagger = shapes.labels(name="tags", input={"text": "text"}, labels={name: name for name in intents})
    train, test = (
        [
            rehear.Case(id=str(number), input={"text": message["text"]}, expected={"detected": message["intents"]})
            for number, message in enumerate(messages)
            if (message["fold"] < 14) == is_train
        ]
        for is_train in (True, False)
    )
    rows = rehear.evaluate(tagger, test, model=fitted(tagger, train)).rows()
    pairs = [(set(row.expected["detected"]), set(row.actual["detected"])) for row in rows if not row.learnt]
    f1 = (
        2
        * sum(len(wanted & given) for wanted, given in pairs)
        / sum(len(wanted) + len(given) for wanted, given in pairs)
    )
    yield "NLU++ banking", f"micro-F1 {f1:.3f}, whole set right {np.mean([a == b for a, b in pairs]):.1%}"


@rehear.recipe
async def choosing(given: dict, ctx: rehear.Context) -> dict:
    return {"suggestedRoute": (await ctx.choose("Which route?", given["routes"], state=given["request"])).choice}


@rehear.recipe
async def one_gate(given: dict, ctx: rehear.Context) -> dict:
    answer = await ctx.choose("Which route?", given["routes"], state=given["request"])
    status = "ready" if ctx.confident(answer.confidence) else "review"
    return {"suggestedRoute": answer.choice, "confidence": answer.confidence, "status": status}


@rehear.recipe
async def cascade(given: dict, ctx: rehear.Context) -> dict:
    answer = await ctx.choose("Which route?", given["routes"], state=given["request"], model="local:model")
    if not ctx.confident(answer.confidence):
        answer = await ctx.choose("Which route?", given["routes"], state=given["request"])
    return {"suggestedRoute": answer.choice, "status": "ready" if ctx.confident(answer.confidence) else "review"}


def paid_calls(options):
    """The dear model is a stand-in that answers with the labels, and the fitted one learns only from its answers."""
    train, test = read(options.banking / "train.csv"), read(options.banking / "test.csv")
    truth, labels = dict(train + test), {label for _, label in train}

    def dear(request):
        label, offered = truth[request.body["state"]], request.body["questions"]["decision"]["criteria"]
        shares = {each: int(each == label) for each in offered}
        answer = {"type": "choice", "choice": label, "confidence": 1, "probabilities": shares}
        return rehear.Response({"model": "dear", "answers": {"decision": answer}})

    os.environ["TYPESAFE_API_KEY"] = "never-sent"
    settings = {"model": "jev-1.13.0", "max_cases": 20_000, "max_requests": 20_000}
    settings["source"] = lambda request: None if request.model.startswith("local") else dear(request)
    fitted(choosing, from_runs=rehear.evaluate(choosing, routing(train, labels), **settings))
    rehear.split(cascade, routing(test, labels), out="halves.jsonl")
    chosen = rehear.replay(rehear.evaluate(cascade, "halves.jsonl", min_confidence=1, **settings), target_accuracy=0.95)
    final = rehear.evaluate(cascade, "halves.jsonl", split="held-out", policy=chosen.policy, **settings)
    paid = sum(call.model == "dear" for row in final.rows() for call in row.calls)
    fewer, right = 1 - paid / final.report.cases, final.report.held_out.fresh.ready_accuracy
    yield "a cascade", f"{fewer:.1%} fewer paid calls, {right:.1%} right, at threshold {chosen.policy.min_confidence}"


@rehear.recipe
async def two_gates(given: dict, ctx: rehear.Context) -> dict:
    for model in ("small", "large"):
        answer = await ctx.choose("Which route?", given["routes"], state=given["request"], model=f"local:{model}")
        if ctx.confident(answer.confidence, gate=model):
            return {"suggestedRoute": answer.choice, "status": "ready"}
    return {"suggestedRoute": answer.choice, "status": "review"}


def policies(options):
    """The small model has learnt from ten examples a label, and the large one from all."""
    train, test = read(options.banking / "train.csv"), read(options.banking / "test.csv")
    labels, runs = {label for _, label in train}, []
    for name, examples in (("small", some_of_each(train, 10, 0)), ("large", train)):
        model = rehear.fit(choosing, routing(examples, labels), out=name).model
        runs.append(rehear.evaluate(one_gate, routing(test, labels), model=model))
    both = rehear.evaluate(two_gates, routing(test, labels), model="local:large", max_requests=10_000)
    alone, chosen = (rehear.replay(run, target_accuracy=0.95) for run in (runs[1], both))
    reached = np.mean([not row.unused for row in chosen.rows()])
    automated = (f"{run.report.ready / run.report.cases:.1%}" for run in (chosen, alone))
    yield "two gates", "automated {}, the large model alone {}; it is asked on {:.1%}".format(*automated, reached)

    rows = [sorted(run.rows(), key=lambda row: row.id) for run in runs]
    confidence = np.array([[row.confidence for row in each] for each in rows]).T
    correct = np.array([[row.correct for row in each] for each in rows]).T
    for name, trial in (("two gates", simulated.promises(2, labels=False)), ("large alone", simulated.one_threshold)):
        found = simulated.measure(trial, simulated.Traffic.of(confidence, correct), cases=1540, samples=1000)
        yield f"  {name}, on samples of 1,540", f"automated {found.automated:.1%}, missed {found.miss_rate:.1%}"
    for model in (0, 1):
        traffic = simulated.Traffic.of(confidence[:, [model]], correct[:, [model]])
        ranked = correct[np.argsort(-confidence[:, model]), model]
        best = (np.flatnonzero(ranked.cumsum() >= 0.95 * np.arange(1, len(ranked) + 1)).max() + 1) / len(ranked)
        for count in (150, 300):
            found = simulated.measure(simulated.chosen_labels(count), traffic, cases=3000, samples=1000)
            drawn = simulated.measure(simulated.one_threshold, traffic, cases=count, samples=1000)
            shares = f"chosen {found.automated / best:.2f}, missed {found.miss_rate:.1%}"
            yield f"{count} labels, {ranked.mean():.0%} right", f"{shares}; random {drawn.automated / best:.2f}"


def whole_job(options):
    train, test = options.banking / "train.csv", options.banking / "test.csv"
    steps = [
        ("fit", "route", "--cases", train, *COLUMNS, "--out", "whole"),
        ("split", "route", "--cases", test, *COLUMNS, "--out", "test.jsonl"),
        ("evaluate", "route", "--cases", "test.jsonl", "--model", "local:whole", "--out", "first"),
        ("replay", "first", "--target-accuracy", 0.95, "--out", "chosen"),
        ("evaluate", "route", "--cases", "test.jsonl", "--split", "held-out", "--policy", "chosen", "--out", "final"),
    ]
    timings = [timed(REHEAR, *step, runs=1) for step in steps]
    total = Timing(sum(each.seconds for each in timings), max(each.mebibytes for each in timings))
    yield "the whole job, five commands", f"{total}, of which fit {timings[0].seconds:.1f} s"

    async def decisions():
        async with rehear.Decider("route", policy="chosen") as decider:
            for text, _ in read(test)[:300]:
                started = time.perf_counter()
                await decider({"request": text})
                yield time.perf_counter() - started

    async def median():
        return statistics.median([seconds async for seconds in decisions()])

    yield "one decision", f"{asyncio.run(median()) * 1000:.1f} ms"
    if options.peer:
        yield "the peer's whole job", str(timed(*options.peer, train, test, runs=1))


def growth(options):
    """More examples are made by adding two words of other messages to each."""
    train, chance = read(options.banking / "train.csv"), random.Random(0)
    words = " ".join(text for text, _ in train).split()
    for count in (1000, 10_000, 100_000):
        with Path("many.csv").open("w", encoding="utf-8", newline="") as file:
            rows = (
                (" ".join([text, *chance.sample(words, 2)]), label) for text, label in chance.choices(train, k=count)
            )
            csv.writer(file).writerows([("text", "category"), *rows])
        timing = timed(REHEAR, "fit", "route", "--cases", "many.csv", *COLUMNS, "--out", "many", fresh=["many"], runs=1)
        yield f"fit on {count:,} examples", str(timing)


# Those that time other processes come first, since a child's peak memory starts from its parent's.
PARTS = {part.__name__: part for part in (growth, whole_job, quality, unknown_intents, tags, paid_calls, policies)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("banking", type=lambda text: Path(text).resolve(), help="the folder of train.csv and test.csv")
    parser.add_argument("nlupp", type=lambda text: Path(text).resolve(), help="JSON lines of text, intents and fold")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--peer", nargs="+", help="a command to time beside the whole job, given the two CSV files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in options.only:
            for work, result in PARTS[name](options):
                print(f"{work}: {result}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
