"""The page of a comparison."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, get_args

from msgspec.structs import astuple

from rehear.errors import RehearError
from rehear.phrasing import plural
from rehear.reports.case_list import CaseList, ListedCase
from rehear.reports.comparison import CHANGE_KINDS, Change, Comparison, Metric
from rehear.reports.contract import has_contract
from rehear.reports.html import cases, plots
from rehear.reports.html.anonymous import Anonymous
from rehear.reports.html.links import Links
from rehear.reports.html.listing import MAX_CASES, Entry, Listing
from rehear.reports.html.page import Stamp, render
from rehear.reports.html.text import label, shown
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
from rehear.reports.text.graded import change_phrase, comparison_tables, named_grades
from rehear.reports.wording import cautions, held_out_sentence
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.stored import answer_key_of

_LIST_KINDS = {"newly-wrong-ready": "newly-broken", "newly-right": "newly-passed"}


def comparison_html(comparison: Comparison, runs: tuple[RunSource, RunSource], *, case_text: bool = True) -> str:
    """A comparison as one HTML document. `runs` are its baseline and candidate, which hold the cases."""
    baseline, candidate = map(read_run, runs)
    if (ids := [baseline.run_id, candidate.run_id]) != [comparison.baseline.run_id, comparison.candidate.run_id]:
        raise RehearError("These are not the runs that were compared. Give the baseline, and then the candidate.")
    comparison = comparison if case_text else Anonymous(baseline).comparison(comparison)
    rates = zip(get_args(Metric), astuple(comparison.tests), strict=True)
    gated = [metric for metric, test in rates if test.no_worse is not None]
    before, after = comparison.baseline.report, comparison.candidate.report
    tests = named_tests(comparison) | named_figures(comparison)
    bounds = [abs(bound) for test in tests.values() for bound in test.interval95 or ()]
    reach = math.ceil(max([*bounds, comparison.margin or 0, 0.01]) * 52) / 50
    axis = plots.risk_axis(before, after) if before.thresholds and after.thresholds else None
    return render(
        "comparison.html",
        styles=["report.css"],
        scripts=["view.js", "search.js", "cases.js"],
        stamp=Stamp(ids, case_text, margin=comparison.margin, on=gated),
        comparison=comparison,
        reports={"baseline": before, "candidate": after},
        verdict=_verdict(comparison),
        cautions=list(dict.fromkeys(cautions(before) + cautions(after))),
        tests=tests,
        graded=comparison_tables(comparison),
        differences=plots.Axis(-reach, reach),
        axis=axis,
        curves=axis and {"baseline": plots.risk_curve(before, axis), "candidate": plots.risk_curve(after, axis)},
        groups=Counter(name for change in comparison.changed for name in _groups(change)),
        link=Links(has_cases=case_text),
        list_cases=partial(_listing, comparison, baseline, candidate) if case_text else None,
        unsearched=cases.shared_tables(baseline.info),
        unit=plots.Axis(0, 1),
    )


def _verdict(comparison: Comparison) -> Headline:
    tests: dict[str, Any] = {name.lower(): test for name, test in named_tests(comparison).items()}
    tests |= {f"F1 at {path}": figures["microF1"] for path, figures in comparison.fields.items()}
    tests |= {name: test for name, test in named_grades(comparison).items() if not name.startswith("Recall")}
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
    if comparison.graded and (ndcg := comparison.graded.figures.get("ndcg")) and ndcg.difference:
        moved = f"On these cases, {change_phrase(comparison.graded, 'ndcg')}"
        is_news = ndcg.verdict == "one-family" and comparison.margin is None and not comparison.newly_failed
        headline, reasons = (moved, reasons) if is_news else (headline, [f"{moved}.", *reasons])
    if not comparison.passed:
        return Headline("bad", headline, reasons)
    if comparison.margin is None and (worse or comparison.newly_failed):
        return Headline("bad", headline, [*reasons, "With no `--margin` nothing is a gate, so the command exits 0."])
    live = before.evidence.source_mode == after.evidence.source_mode == "live"
    shown = comparison.margin is not None or (better and unseen[1] <= unseen[0])
    return Headline("good" if live and shown and not worse else "open", headline, reasons)


def _headline(comparison: Comparison, better: str, worse: str) -> str:
    """Whatever speaks against the candidate comes first."""
    if comparison.newly_failed:
        return new_failures(comparison)
    change = f"worse on {worse}" + (f", and better on {better}" if better else "")
    if not comparison.passed:
        return "The candidate is not shown to be within the margin" + (f": it is {change}" if worse else "")
    within = "" if comparison.margin is None else "The candidate is within the margin"
    if worse:
        return f"{within}, though {change}" if within else f"The candidate is {change}"
    if better:
        return f"The candidate is better on {better}"
    return mended_failures(comparison) if comparison.mended else within or "These cases cannot tell the runs apart"


def _groups(change: Change) -> list[str]:
    """Those named after a rate hold the cases that moved it."""
    before, after = change.before, change.after
    is_fixed = after.correct and not before.correct
    groups = {
        "got worse": change.is_worse,
        "new mistakes": CHANGE_KINDS[change.rank] == "newly-wrong-ready",
        "fixed": is_fixed,
        "changed in another way": not (change.is_worse or is_fixed),
        "moved accuracy": before.correct != after.correct,
        "moved ready accuracy": before.ready != after.ready or (after.ready and before.correct != after.correct),
        "moved review rate": before.ready != after.ready and before.error is after.error is None,
    }
    return [name for name, belongs in groups.items() if belongs]


def _listing(comparison: Comparison, baseline: Run, candidate: Run) -> Listing:
    changes = {change.id: change for change in comparison.changed}
    lists, key = has_contract(baseline.info), answer_key_of(baseline.info.scorer)
    unsearched = cases.shared_tables(baseline.info)

    def kind(change: Change) -> str:
        name = CHANGE_KINDS[change.rank]
        return _LIST_KINDS.get(name, name) if lists else name

    def entries(ids: Iterable[str]) -> Iterator[Entry]:
        ranks = {case_id: changes[case_id].worst_first for case_id in ids}
        later_ranks = {changes[case_id].candidate_id or case_id: rank for case_id, rank in ranks.items()}
        with (
            closing(CaseList(baseline, lambda row: ranks.get(row.id), MAX_CASES)) as earlier,
            closing(CaseList(candidate, lambda row: later_ranks.get(row.id), MAX_CASES)) as later,
        ):
            constant = later.constant_inputs()
            for before, after in zip(earlier, later, strict=True):
                change, line = changes[before.row.id], cases.line(after, constant, baseline.info.scorer.get("identity"))
                line.outcomes.insert(0, cases.outcome(before.row, lists=lists))
                line.kind = kind(change)
                if not lists:
                    _keep_what_differs(line, (before, after), key)
                parts = cases.case_parts(after) + cases.paired_parts(before, after)
                text = cases.searched_text([before, after], unsearched, key)
                yield Entry(change.id, line, parts, text, _groups(change))

    listing = Listing(entries(changes))
    if listing.worst < len(changes):
        listing.add_examples(((each.id, kind(each), _groups(each)) for each in changes.values()), entries)
    return listing


def _keep_what_differs(line: cases.CaseLine, sides: tuple[ListedCase, ListedCase], key: AnswerKey | None) -> None:
    """Of several paths, only those that either run has wrong. Of a set or an object, only the parts that differ."""
    rows, expected = [side.row for side in sides], sides[0].row.expected
    paths = [path for path in expected if any(path in row.wrong for row in rows)]

    def at_paths(values: dict[str, Any]) -> str:
        return shown("; ".join(f"{path}: {label(values.get(path, '(absent)'))}" for path in paths), 300)

    if is_part := bool(paths) and len(expected) > 1:
        line.expected = at_paths(expected)
    for outcome, row in zip(line.outcomes, rows, strict=True):
        differing = mismatches(row, key)
        if any(each.missing or each.extra or each.path not in expected for each in differing):
            outcome.answer = shown("; ".join(map(mismatch_sentence, differing)), 300)
        elif is_part and row.actual is not None:
            outcome.answer = at_paths(row.actual)
