"""The page of a comparison."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from rehear.errors import RehearError
from rehear.phrasing import plural
from rehear.reports.case_list import CaseList
from rehear.reports.comparison import CHANGE_KINDS, Comparison
from rehear.reports.contract import has_contract
from rehear.reports.html import cases, plots
from rehear.reports.html.listing import MAX_CASES, listing
from rehear.reports.html.page import render
from rehear.reports.html.text import shown
from rehear.reports.html.verdict import Headline
from rehear.reports.mismatches import mismatch_sentence, mismatches
from rehear.reports.run import Run, RunSource, read_run
from rehear.reports.text.comparison import (
    failure_sentences,
    margin_sentence,
    mended_failures,
    named_figures,
    named_tests,
    new_failures,
)
from rehear.reports.wording import cautions, held_out_sentence
from rehear.scoring.stored import answer_key_of

_LIST_KINDS = {"newly-wrong-ready": "newly-broken", "newly-right": "newly-passed"}


def comparison_html(comparison: Comparison, runs: tuple[RunSource, RunSource], *, case_text: bool = True) -> str:
    """A comparison as one HTML document. `runs` are its baseline and candidate, which hold the cases."""
    before, after = comparison.baseline.report, comparison.candidate.report
    tests = named_tests(comparison) | named_figures(comparison)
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
        verdict=_verdict(comparison),
        cautions=list(dict.fromkeys(cautions(before) + cautions(after))),
        tests=tests,
        differences=plots.Axis(-reach, reach),
        axis=axis,
        curves=axis and {"baseline": plots.risk_curve(before, axis), "candidate": plots.risk_curve(after, axis)},
        kinds=kinds,
        listing=listing(_changed_cases(comparison, *map(read_run, runs))) if case_text else None,
        unit=plots.Axis(0, 1),
    )


def _verdict(comparison: Comparison) -> Headline:
    tests: dict[str, Any] = {name.lower(): test for name, test in named_tests(comparison).items()}
    tests |= {f"F1 at {path}": figures["microF1"] for path, figures in comparison.fields.items()}
    better, worse = (
        " and ".join(name for name, test in tests.items() if test.verdict == verdict) for verdict in ("better", "worse")
    )
    headline = _headline(comparison, better, worse)
    reasons = [f"{len(comparison.changed):,} of {plural(comparison.cases, 'case')} changed."]
    if any(test.verdict == "not-distinguishable" for test in named_tests(comparison).values()):
        reasons[0] += " A rate that is not distinguishable may still differ by as much as its interval allows."
    if comparison.delta.failed > 0:
        reasons.append(
            f"The candidate gave no answer in {plural(comparison.delta.failed, 'more case')} than the baseline."
        )
    reasons += [sentence for sentence in failure_sentences(comparison) if sentence != f"{headline}."]
    before, after = (side.report for side in (comparison.baseline, comparison.candidate))
    unseen = [report.ready - report.ready_correct for report in (before, after)]
    fewer_by_failing = unseen[1] < unseen[0] and comparison.newly_failed
    if unseen[0] != unseen[1] and not (after.contract or fewer_by_failing):
        reasons.append(f"Mistakes that go through unreviewed went from {unseen[0]:,} to {unseen[1]:,}.")
    reasons += filter(None, [margin_sentence(comparison), held_out_sentence(after)])
    if worse or comparison.newly_failed or not comparison.passed:
        return Headline("bad", headline, reasons)
    live = before.evidence.source_mode == after.evidence.source_mode == "live"
    shown = comparison.margin is not None or (better and unseen[1] <= unseen[0])
    return Headline("good" if live and shown else "open", headline, reasons)


def _headline(comparison: Comparison, better: str, worse: str) -> str:
    """Whatever speaks against the candidate comes first."""
    if comparison.newly_failed:
        return new_failures(comparison)
    if worse:
        return f"The candidate is worse on {worse}" + (f", and better on {better}" if better else "")
    if not comparison.passed:
        return "The candidate is not shown to be within the margin"
    if better:
        return f"The candidate is better on {better}"
    return mended_failures(comparison) if comparison.mended else "These cases cannot tell the runs apart"


def _changed_cases(
    comparison: Comparison, baseline: Run, candidate: Run
) -> Iterator[tuple[cases.CaseLine, list[cases.Part]]]:
    if (baseline.run_id, candidate.run_id) != (comparison.baseline.run_id, comparison.candidate.run_id):
        raise RehearError("These are not the runs that were compared. Give the baseline, and then the candidate.")
    ranks = {change.id: change.worst_first for change in comparison.changed}
    later_ranks = {change.candidate_id or change.id: change.worst_first for change in comparison.changed}
    lists, key = has_contract(baseline.info), answer_key_of(baseline.info.scorer)
    with (
        closing(CaseList(baseline, lambda row: ranks.get(row.id), MAX_CASES)) as earlier,
        closing(CaseList(candidate, lambda row: later_ranks.get(row.id), MAX_CASES)) as later,
    ):
        constant = later.constant_inputs()
        for before, after in zip(earlier, later, strict=True):
            line = cases.line(after, constant, baseline.info.scorer.get("identity"))
            line.outcomes.insert(0, cases.outcome(before.row, lists=lists))
            for outcome, entry in zip(line.outcomes, (before, after), strict=True):
                if differing := mismatches(entry.row, key):
                    outcome.answer = shown("; ".join(map(mismatch_sentence, differing)), 200)
            kind = CHANGE_KINDS[ranks[before.row.id][1]]
            line.kind = _LIST_KINDS.get(kind, kind) if lists else kind
            yield line, cases.case_parts(after) + cases.paired_parts(before, after)
