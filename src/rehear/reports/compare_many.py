"""Comparing any number of runs: each with the first, and each at its own certified policy."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import astuple

from rehear.archive.folder import MANIFEST, archives_in
from rehear.archive.jev import jev_file
from rehear.errors import RehearError
from rehear.policy import check_target
from rehear.reports.choosing import certified_choice
from rehear.reports.compare import compare_aligned
from rehear.reports.comparison import Certified, ComparedRun, Comparison, Metric, MultiComparison
from rehear.reports.found_comparison import SIGNIFICANCE
from rehear.reports.numbers import rounded
from rehear.reports.pairing import align
from rehear.reports.run import Run, RunSource, labelled_run, read_run
from rehear.reports.spending import Spending, with_calls

_SLOWER_BY = 1.2
_SLOWER_BY_MS = 20
"""Two runs of one model differ in latency too. A median counts as slower only past both of these."""


def compare_many(
    sources: Sequence[RunSource],
    *,
    target: float | None,
    margin: float | None = None,
    on: Sequence[Metric] | None = None,
) -> MultiComparison:
    """One source alone is a folder of runs."""
    if target is not None:
        check_target(target)
    runs = _named([labelled_run(source) for source in (sources if len(sources) > 1 else _runs_in(sources[0]))])
    (first, baseline), *others = runs.items()
    if target is not None and baseline.info.split == "held-out":
        raise RehearError(
            "Held-out runs test policies that are already chosen. Compare them without --target-accuracy."
        )
    comparisons = []
    for name, run in others:
        try:
            aligned = align(baseline, run)
        except RehearError as error:
            raise RehearError(f"{error.message} The baseline is {first}, and the candidate is {name}.") from None
        comparisons.append(_among(compare_aligned(baseline, aligned, margin, on), len(others)))
    certified = {name: found for name, run in runs.items() if target and (found := _certified(run, target, len(runs)))}
    for own in certified.values():
        own.dominated_by = [name for name, other in certified.items() if _dominates(other, own)]
    winner = min(certified, key=lambda name: _best_first(certified[name]), default=None)
    return MultiComparison(
        cases=baseline.info.cases,
        split=baseline.info.split,
        runs=[
            ComparedRun(name=name, archive=_short(run.path), run_id=run.run_id, certified=certified.get(name))
            for name, run in runs.items()
        ],
        comparisons=comparisons,
        target_accuracy=target,
        winner=winner,
        margin=margin,
        passed=all(comparison.passed for comparison in comparisons) and (target is None or winner is not None),
    )


def _runs_in(folder: RunSource) -> list[Run]:
    """In the order in which they were made."""
    found = {*archives_in(folder), *filter(jev_file, Path(folder).glob("*/"))}
    if Path(folder, MANIFEST).exists() or len(found) < 2:
        raise RehearError(f"Give at least two runs to compare, or a folder of them, which {os.fspath(folder)} is not.")
    return sorted(map(read_run, sorted(found)), key=lambda run: run.info.created_at)


def _named(runs: Sequence[Run]) -> dict[str, Run]:
    paths = [Path(os.path.normpath(run.path)) for run in runs]
    if len(set(paths)) < len(paths):
        raise RehearError(f"{_short(max(paths, key=paths.count))} is given twice.")
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return {"/".join(path.parts[-depth:]): run for path, run in zip(paths, runs, strict=True)}


def _short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _among(comparison: Comparison, comparisons: int) -> Comparison:
    """Bonferroni's correction, of the verdicts alone: a margin must be kept by every run, and so needs none."""
    for test in (
        *astuple(comparison.tests),
        *(test for field in comparison.fields.values() for test in field.values()),
        *(comparison.graded.figures.values() if comparison.graded else ()),
    ):
        if test.adjusted_p_value is not None:
            test.adjusted_p_value = rounded(min(test.adjusted_p_value * comparisons, 1.0), 6)
            if test.adjusted_p_value >= SIGNIFICANCE:
                test.verdict = "not-distinguishable"
    return comparison


def _certified(run: Run, target: float, among: int) -> Certified | None:
    if (choice := certified_choice(run, target, among=among)) is None:
        return None
    spending = Spending.of(run.info)
    for row, checkpoint in zip(run.folder.rows(skim=True), run.folder.checkpoints(skim=True), strict=True):
        if not row.repeat:
            spending.add(with_calls(row, checkpoint, choice.calls(row)))
    cost, latency = spending.cost(), spending.latency()
    return Certified(
        policy=choice.policy,
        automation=rounded(choice.ready / choice.cases, 4),
        ready=choice.ready,
        ready_correct=choice.ready_correct,
        cost_per_thousand=rounded(cost.known["estimated"] * 1000 / run.info.cases, 8) if cost.known else None,
        cost_unknown="a log does not hold it" if run.info.log else cost.unknown_because,
        latency_ms=latency if latency.total_case_time else None,
    )


def _dominates(one: Certified, other: Certified) -> bool:
    """What is unknown may be anything, so it settles nothing either way."""
    if one.cost_per_thousand is None or other.cost_per_thousand is None or not (one.latency_ms and other.latency_ms):
        return False
    gains = (
        one.automation - other.automation,
        other.cost_per_thousand - one.cost_per_thousand,
        _is_slower(other.latency_ms.p50, one.latency_ms.p50) - _is_slower(one.latency_ms.p50, other.latency_ms.p50),
    )
    return min(gains) >= 0 and max(gains) > 0


def _is_slower(one_ms: float, other_ms: float) -> bool:
    return one_ms > max(other_ms * _SLOWER_BY, other_ms + _SLOWER_BY_MS)


def _best_first(certified: Certified) -> tuple[float, float, bool]:
    cost = certified.cost_per_thousand
    return -certified.automation, math.inf if cost is None else cost, bool(certified.dominated_by)
