"""The page of a comparison."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from rehear.errors import RehearError
from rehear.reports.casebook import Casebook
from rehear.reports.comparison import CHANGE_KINDS, Comparison
from rehear.reports.contract import has_contract
from rehear.reports.html import cases, plots
from rehear.reports.html.listing import MAX_CASES, listing
from rehear.reports.html.page import render
from rehear.reports.html.verdict import comparison_verdict
from rehear.reports.run import Run, RunSource, read_run
from rehear.reports.text.comparison import named_tests
from rehear.reports.wording import cautions

_LIST_KINDS = {"newly-wrong-ready": "newly-broken", "newly-right": "newly-passed"}


def comparison_html(comparison: Comparison, runs: tuple[RunSource, RunSource], *, case_text: bool = True) -> str:
    """A comparison as one HTML document. `runs` are its baseline and candidate, which hold the cases."""
    before, after = comparison.baseline.report, comparison.candidate.report
    tests = named_tests(comparison)
    bounds = [abs(bound) for test in tests.values() for bound in test.interval95 or ()]
    reach = math.ceil(max([*bounds, comparison.margin or 0, 0.01]) * 52) / 50
    axis = plots.risk_axis(before, after) if before.thresholds and after.thresholds else None
    kinds = Counter(CHANGE_KINDS[change.rank] for change in comparison.changed)
    return render(
        "comparison.html",
        styles=["report.css"],
        scripts=["cases.js"],
        comparison=comparison,
        reports={"baseline": before, "candidate": after},
        verdict=comparison_verdict(comparison),
        cautions=list(dict.fromkeys(cautions(before) + cautions(after))),
        tests=tests,
        differences=plots.Axis(-reach, reach),
        axis=axis,
        curves=axis and {"baseline": plots.risk_curve(before, axis), "candidate": plots.risk_curve(after, axis)},
        kinds=kinds,
        listing=listing(_changed_cases(comparison, *map(read_run, runs))) if case_text else None,
        unit=plots.Axis(0, 1),
    )


def _changed_cases(
    comparison: Comparison, baseline: Run, candidate: Run
) -> Iterator[tuple[cases.Line, list[cases.Part]]]:
    if (baseline.run_id, candidate.run_id) != (comparison.baseline.run_id, comparison.candidate.run_id):
        raise RehearError("These are not the runs that were compared. Give the baseline, and then the candidate.")
    ranks = {change.id: change.worst_first for change in comparison.changed}
    lists = has_contract(baseline.info)
    with (
        closing(Casebook(baseline, lambda row: ranks.get(row.id), MAX_CASES)) as earlier,
        closing(Casebook(candidate, lambda row: ranks.get(row.id), MAX_CASES)) as later,
    ):
        constant = later.constant_inputs()
        for before, after in zip(earlier, later, strict=True):
            line = cases.line(after, constant, baseline.info.scorer.get("identity"))
            line.outcomes.insert(0, cases.outcome(before.row, lists=lists))
            kind = CHANGE_KINDS[ranks[after.row.id][1]]
            line.kind = _LIST_KINDS.get(kind, kind) if lists else kind
            yield line, cases.case_parts(after) + cases.paired_parts(before, after)
