"""The page of one run."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

from rehear.archive.records import Row
from rehear.errors import RehearError
from rehear.reports.case_list import CaseList, mistakes_first
from rehear.reports.figures import figures_of
from rehear.reports.html import cases, plots
from rehear.reports.html.anonymous import Anonymous, Names
from rehear.reports.html.confusion import Pair, confusions
from rehear.reports.html.links import Links, Membership, group
from rehear.reports.html.listing import MAX_CASES, Entry, Listing
from rehear.reports.html.page import Stamp, render, script_json
from rehear.reports.html.text import answer
from rehear.reports.html.verdict import own_policy_phrase, own_row, run_verdict
from rehear.reports.report import Report
from rehear.reports.review_wording import review_figures, review_findings, review_sentence
from rehear.reports.run import Run, RunSource, read_run
from rehear.reports.text.contract import COUNTS, contract_lines
from rehear.reports.text.found import measured_fields
from rehear.reports.text.graded import graded_of, run_tables
from rehear.scoring.stored import answer_key_of

_MAX_ANSWERS = 10_000


def report_html(run: RunSource, *, case_text: bool = True, label_names: bool = False) -> str:
    """A run's report as one HTML document.

    Without `case_text` it holds only figures, for sharing. `label_names` then keeps the labels that many cases share.
    """
    if case_text and label_names:
        raise RehearError("--label-names goes with --no-case-text. Without that, a page holds every name and text.")
    run = read_run(run)
    names, whole = Names() if case_text else Anonymous(run, label_names=label_names), run.reviewed_report()
    report, link = names.report(whole), Links(has_cases=case_text)
    lists = report.contract is not None
    reviewed = report.human_review.last_at if report.human_review else None
    return render(
        "report.html",
        styles=["report.css"],
        scripts=["view.js", "slider.js", "search.js", "cases.js"],
        stamp=Stamp([run.run_id], case_text, label_names, reviewed=reviewed),
        report=report,
        lists=lists,
        verdict=run_verdict(report),
        own_policy=own_policy_phrase(report),
        thresholds=_thresholds(report) if report.thresholds else None,
        confusions=confusions(whole, answer_key_of(run.info.scorer), names) if report.labelled and not lists else None,
        answers=_commonest_answers(run) if case_text and not report.labelled else None,
        measured={path: figures_of(field) for path, field in measured_fields(report).items()},
        link=link,
        group=group,
        Pair=Pair,
        list_cases=partial(_listing, run, link) if case_text else None,
        unsearched=cases.shared_tables(run.info),
        review=_review(report),
        graded=run_tables(graded_of(report)),
        checks=report.contract and {"lines": contract_lines(report.contract), "counts": COUNTS},
        unit=plots.Axis(0, 1),
    )


def _thresholds(report: Report) -> dict[str, Any]:
    rows, axis = report.thresholds, plots.risk_axis(report)
    stops = [plots.slider_stop(report, row, axis) for row in rows]
    positions = {row.min_confidence: index for index, row in enumerate(rows)}
    certified = None if report.suggested_min_confidence is None else positions[report.suggested_min_confidence]
    nearest = positions[min(positions, key=lambda threshold: abs(threshold - (report.min_confidence or 0)))]
    return {
        "stops": stops,
        "data": script_json(stops),
        "certified": certified,
        "own": nearest if own_row(report) else None,
        "start": nearest if certified is None else certified,
        "scale": sorted({0, len(rows) // 2, len(rows) - 1}),
        "axis": axis,
        "curve": plots.risk_curve(report, axis),
    }


def _review(report: Report) -> dict[str, Any] | None:
    if not (review := report.human_review):
        return None
    return {
        "sentence": review_sentence(report, review),
        "figures": review_figures(review),
        "findings": review_findings(review),
    }


def _commonest_answers(run: Run) -> list[tuple[str, int, int]]:
    """Each with its cases, and how many of those are ready."""
    key, given, ready = answer_key_of(run.info.scorer), Counter[str](), Counter[str]()
    for row in run.rows():
        if row.error is None and not row.repeat:
            text = answer(cases.answer_alone(row, key))
            if text in given or len(given) < _MAX_ANSWERS:
                given[text] += 1
                ready[text] += row.ready
    return [(text, given[text], ready[text]) for text in sorted(given, key=lambda text: (-given[text], text))]


def _listing(run: Run, link: Links) -> Listing:
    """The template asks for it after its last link, since a case is marked only with the groups that have one."""
    info, report, key = run.info, run.report, answer_key_of(run.info.scorer)
    membership, unsearched = Membership(report, key, link.groups), cases.shared_tables(info)
    stops = [row.min_confidence for row in report.thresholds]

    def sweep(row: Row) -> str:
        digits = ""
        for start, outcome in row.outcomes:
            kept = bisect_left(stops, start)
            digits = digits[:kept] + str(outcome) * (len(stops) - kept)
        return digits

    def entries(only: set[str] | None = None) -> Iterator[Entry]:
        def rank(row: Row) -> tuple[Any, ...] | None:
            return mistakes_first(row) if only is None or row.id in only else None

        with closing(CaseList(run, rank, MAX_CASES)) as listed:
            constant = listed.constant_inputs()
            for case in listed:
                yield Entry(
                    case.row.id,
                    cases.line(case, constant, info.scorer.get("identity"), key),
                    cases.mismatch_parts(case, key) + cases.case_parts(case) + cases.answer_parts(case),
                    cases.searched_text([case], unsearched, key),
                    membership.of(case.row),
                    sweep(case.row),
                )

    listing = Listing(entries())
    if listing.worst < report.cases:
        rows = (row for row in run.folder.rows(skim=report.labelled) if not row.repeat)
        lists = report.contract is not None
        listing.add_examples(((row.id, cases.kind_of(row, lists=lists), membership.of(row)) for row in rows), entries)
    return listing
