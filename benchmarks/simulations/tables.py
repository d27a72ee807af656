"""The settings that are simulated, printed as Markdown tables."""

from itertools import product

import numpy as np

from simulations import policies
from simulations.found import FIGURES, Tagger, measure_found
from simulations.populations import resampled, synthetic
from simulations.rates import Design, measure_comparisons, measure_intervals
from simulations.thresholds import measure_advice, measure_resampled, measure_thresholds
from simulations.verdicts import JUDGES, measure_correction
from simulations.winners import measure_winners

CASES = (50, 100, 300, 1_000, 3_000, 5_000)
FAMILIES = (10, 30, 100)
CORRELATIONS = (0, 0.1, 0.3, 0.7)
RELATED_SIZES = ("5", "20", "geometric, mean 5", "1, a fifth 20")


def print_resampled(confidence: np.ndarray, correct: np.ndarray, samples: int) -> None:
    _head(
        f"{len(correct):,} real outcomes, resampled",
        *("Target", "Cases", "Certified", "Misses", "Naive rule misses", "Share of best automation"),
        *("Told to add cases", "Certified after adding them"),
    )
    for target, cases in product((0.9, 0.95), CASES):
        found = measure_resampled(confidence, correct, cases=cases, target=target, samples=samples)
        advice = measure_advice(resampled(confidence, correct), cases=cases, target=target, samples=samples)
        rates = (found.certified_rate, found.miss_rate, found.naive_miss_rate, found.share_of_best)
        _row(target, f"{cases:,}", *map(_percent, (*rates, advice.advised_rate, advice.success_rate)))


def print_synthetic(samples: int) -> None:
    _head(
        "Synthetic models at target 0.95: misses (share of best automation)",
        *("Model", *(f"{cases:,}" for cases in CASES), "Naive rule misses, worst"),
    )
    for name, population in synthetic().items():
        figures = [measure_thresholds(population, cases=cases, samples=samples) for cases in CASES]
        cells = (
            _percent(found.miss_rate) + (f" ({found.share_of_best:.0%})" if found.share_of_best else "")
            for found in figures
        )
        _row(name, *cells, _percent(max(found.naive_miss_rate for found in figures)))


def print_winners(samples: int) -> None:
    fields, populations = (2, 4, 10), synthetic()
    _head("The winner misses (if each run is certified alone)", "Model", *(f"Among {runs}" for runs in fields))
    for name in ("flat, just under the target", "families of 5, just under", "accuracy rises with confidence"):
        found = [measure_winners(populations[name], runs=runs, cases=1_000, samples=samples) for runs in fields]
        _row(name, *(f"{_percent(own.miss_rate)} ({_percent(alone.miss_rate)})" for own, alone in found))
        _row("automated", *(f"{_percent(own.automation)} ({_percent(alone.automation)})" for own, alone in found))


def print_policies(samples: int) -> None:
    settings = list(product(("flat", "rising"), policies.FAMILY_SIZES))
    _head("Policies on 3,000 cases: misses (automated)", "Policy", *(f"{model}, {sizes}" for model, sizes in settings))
    for name, trial in policies.TRIALS.items():
        traffic = (policies.synthetic(*setting, labels="stricter" in name) for setting in settings)
        figures = (policies.measure(trial, each, cases=3000, samples=samples) for each in traffic)
        _row(name, *(f"{_percent(found.miss_rate)} ({found.automated:.0%})" for found in figures))


def print_advice(samples: int) -> None:
    sizes = (20, 100, 300)
    _head("Told to add cases (certified after adding them)", "Model", *map(str, sizes))
    populations = synthetic()
    for name in (
        "accuracy rises with confidence",
        "flat, well over the target",
        "flat, just under the target",
        "flat, well under the target",
        "ties: votes of 5",
        "families of 5, rising",
    ):
        figures = (measure_advice(populations[name], cases=cases, samples=samples) for cases in sizes)
        _row(name, *(f"{_percent(found.advised_rate)} ({_percent(found.success_rate)})" for found in figures))


def print_intervals(samples: int) -> None:
    methods = ("rehear", "Korn-Graubard", "Wilson")
    _head("Lowest coverage of 95% intervals (mean width)", "Families", "Sizes", *methods)
    for families, sizes in product(FAMILIES, RELATED_SIZES):
        informative = (False,) if sizes.isdigit() else (False, True)
        settings = product(CORRELATIONS, (0.5, 0.8, 0.9, 0.95, 0.98), informative)
        # The lowest of many estimates is biased downwards, so each gets more samples.
        figures = [measure_intervals(Design(families, sizes, *setting), samples=2 * samples) for setting in settings]
        cells = (
            f"{_percent(min(found[method].coverage for found in figures))}"
            f" ({np.mean([found[method].width for found in figures]):.2f})"
            for method in methods
        )
        _row(families, sizes, *cells)


def print_corrections(samples: int) -> None:
    counts = (30, 100, 300)
    _head("Corrected accuracy: lowest coverage (width beside people's alone)", "Judge", "Sizes", *map(str, counts))
    in_families = product(("lenient on 15% of all cases", "harsh on 15% of all cases"), ("5", "1, a fifth 20"))
    for judge, sizes in (*product(JUDGES, "1"), *in_families, ("useless", "5")):
        cells = []
        for verdicts in counts:
            found = [measure_correction(judge, rate, verdicts, sizes, samples=samples) for rate in (0.6, 0.8, 0.98)]
            widths = [each.width for each in found]
            cells.append(f"{_percent(min(each.coverage for each in found))} ({min(widths):.2f} to {max(widths):.2f})")
        _row(judge, sizes, *cells)


def print_comparisons(samples: int) -> None:
    _head(
        "Equal systems called different, at worst",
        *("Families", "Sizes", "Accuracy", "Ready accuracy", "McNemar, ignoring families"),
    )
    for families, sizes in product(FAMILIES, ("1", *RELATED_SIZES)):
        designs = [Design(families, sizes, *setting) for setting in product((0, 0.3, 0.7), (0.6, 0.9))]
        whole, ready = (
            [
                measure_comparisons(design, redrawn=redrawn, ready_shares=shares, samples=2 * samples)
                for design, redrawn in product(designs, (0.2, 1))
            ]
            for shares in ((1, 1), (0.4, 0.9))
        )
        _row(
            families,
            sizes,
            _percent(max(found.called_different for found in whole)),
            _percent(max(found.called_different for found in ready)),
            _percent(max(found.mcnemar_called_different for found in whole)),
        )


def print_power(samples: int) -> None:
    _head("A gain of 10 points on 70% accuracy", "Families", "Sizes", "Found", "Exact McNemar finds", "Coverage")
    for families, sizes in product((*FAMILIES, 300), ("1", "5", "1, a fifth 20")):
        found = measure_comparisons(Design(families, sizes, 0.3, 0.7), redrawn=0.3, gain=0.1, samples=2 * samples)
        mcnemar = found.mcnemar_called_different if sizes == "1" else None
        _row(families, sizes, *map(_percent, (found.called_different, mcnemar, found.coverage)))


def print_found(samples: int) -> None:
    _head(
        "Tags: lowest coverage (equal systems called different, at worst)",
        *("Families", "Sizes", *(f"{average} {measure}" for measure, average in FIGURES)),
    )
    for families, sizes in ((30, "1"), (30, "5"), (100, "1, a fifth 20"), (600, "1")):
        taggers = (Tagger(families, sizes, tags, recall, 0.7) for tags, recall in product((5, 40), (0.6, 0.95)))
        figures = [measure_found(tagger, samples=samples) for tagger in taggers]
        cells = (
            f"{_percent(min(found[figure][0] for found in figures))}"
            f" ({_percent(max(found[figure][1] for found in figures))})"
            for figure in FIGURES
        )
        _row(families, sizes, *cells)


def _head(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    _row(*columns)
    print("|" + "---|" * len(columns))


def _row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
