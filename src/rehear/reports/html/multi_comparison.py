"""The page of a comparison of any number of runs, with its plot of automation against cost."""

import math
from typing import NamedTuple

from rehear.reports.comparison import ComparedRun, MultiComparison
from rehear.reports.html.anonymous import Anonymous
from rehear.reports.html.page import render
from rehear.reports.html.plots import Axis
from rehear.reports.html.verdict import Headline
from rehear.reports.run import read_run
from rehear.reports.text import multi_comparison as words
from rehear.reports.wording import percent

_NEAR = 0.07
"""Dots within this share of the plot's sides would have their numbers overlap."""


def multi_comparison_html(many: MultiComparison, *, case_text: bool = True) -> str:
    many = many if case_text else Anonymous(read_run(many.runs[0].archive)).many(many)
    costs = CostAxis([run.certified.cost_per_thousand for run in many.runs if run.certified])
    return render(
        "multi_comparison.html",
        styles=["report.css", "multi-comparison.css"],
        scripts=[],
        many=many,
        words=words,
        reports=many.reports,
        verdict=_verdict(many),
        costs=costs,
        unit=Axis(0, 1),
        dots=_dots(many, costs),
    )


def _verdict(many: MultiComparison) -> Headline:
    is_live = all(report.evidence.source_mode == "live" for report in many.reports.values())
    reasons = [] if many.target_accuracy is None else [words.choice_sentence(many)]
    reasons += words.test_sentences(many)
    if freeze := words.freeze_command(many):
        reasons.append(f"To freeze the winner's policy: `{freeze}`")
    if not all(comparison.passed for comparison in many.comparisons):
        return Headline("bad", "Not every run is shown to be within the margin", reasons)
    if many.target_accuracy is None:
        verdicts = [{t.verdict for t in words.all_tests(each).values() if t.difference} for each in many.comparisons]
        differing = sum(bool(found - {"not-distinguishable"}) for found in verdicts)
        return Headline(
            "measured", f"Runs that differ from {many.runs[0].name}: {differing} of {len(verdicts)}", reasons
        )
    if best := next((run.certified for run in many.runs if run.name == many.winner), None):
        headline = f"{many.winner} automates {percent(best.automation)} at {words.target_phrase(many)}"
        return Headline("good" if is_live else "open", headline, reasons)
    return Headline("open", "No run is certified", reasons)


class CostAxis:
    """Logarithmic, since prices differ by powers of ten. Free and unknown each have a place of their own."""

    def __init__(self, costs: list[float | None]) -> None:
        powers = [math.log10(cost) for cost in costs if cost]
        self.ticks = ["free"] if 0 in costs else []
        self._first = len(self.ticks)
        if powers:
            self._low, high = math.floor(min(powers)), math.floor(max(powers)) + 1
            self._step = math.ceil((high - self._low) / 2)
            for power in range(self._low, high + self._step, self._step):
                self.ticks.append(f"${10.0**power:,.{max(-power, 0)}f}")
        self.ticks += ["unknown"] if None in costs else []

    def across(self, cost: float | None) -> float:
        if cost is None:
            return self.at(len(self.ticks) - 1)
        return self.at(self._first + (math.log10(cost) - self._low) / self._step if cost else 0)

    def at(self, tick: float) -> float:
        return (tick + 0.5) / len(self.ticks)


class Dot(NamedTuple):
    number: int
    run: ComparedRun
    x: float
    y: float
    radius: float
    crowding: int
    """How many earlier dots are near it."""


def _dots(many: MultiComparison, costs: CostAxis) -> list[Dot]:
    medians = {
        run.name: run.certified.latency_ms.p50 for run in many.runs if run.certified and run.certified.latency_ms
    }
    slowest = max(medians.values(), default=0) or 1
    dots: list[Dot] = []
    for number, run in enumerate(many.runs, 1):
        if run.certified:
            x, y = costs.across(run.certified.cost_per_thousand), 1 - run.certified.automation
            crowding = sum(abs(dot.x - x) < _NEAR and abs(dot.y - y) < _NEAR for dot in dots)
            radius = max(14 * math.sqrt(medians.get(run.name, 0) / slowest), 4)
            dots.append(Dot(number, run, x, y, round(radius, 1), crowding))
    return dots
