"""The page of one run."""

from contextlib import closing
from typing import Any

from rehear.reports.case_list import CaseList
from rehear.reports.found import figures_of
from rehear.reports.html import cases, plots
from rehear.reports.html.anonymous import anonymous
from rehear.reports.html.confusion import confusions
from rehear.reports.html.listing import MAX_CASES, Listing, listing
from rehear.reports.html.page import render, script_json
from rehear.reports.html.verdict import run_verdict
from rehear.reports.report import Report
from rehear.reports.review_wording import review_figures, review_findings, review_sentence
from rehear.reports.run import Run, RunSource, labelled_run
from rehear.reports.text.contract import COUNTS, contract_lines
from rehear.reports.text.found import measured_fields
from rehear.scoring.stored import answer_key_of


def report_html(run: RunSource, *, case_text: bool = True) -> str:
    """A run's report as one HTML document. Without `case_text` it holds only figures, for sharing."""
    run = labelled_run(run)
    report = run.reviewed_report() if case_text else anonymous(run, run.reviewed_report())
    lists = report.contract is not None
    return render(
        "report.html",
        styles=["report.css"],
        scripts=["slider.js", "cases.js"],
        report=report,
        lists=lists,
        verdict=run_verdict(report),
        thresholds=_thresholds(report) if report.thresholds else None,
        confusions=None if lists else confusions(report),
        measured={path: figures_of(field) for path, field in measured_fields(report).items()},
        listing=_listing(run) if case_text else None,
        review=_review(report),
        checks=report.contract and {"lines": contract_lines(report.contract), "counts": COUNTS},
        unit=plots.Axis(0, 1),
    )


def _thresholds(report: Report) -> dict[str, Any]:
    rows, axis = report.thresholds, plots.risk_axis(report)
    stops = [plots.slider_stop(report, row, axis) for row in rows]

    def position(threshold: float | None) -> int | None:
        return next((index for index, row in enumerate(rows) if row.min_confidence == threshold), None)

    certified, own = position(report.suggested_min_confidence), position(report.min_confidence)
    nearest = min(range(len(rows)), key=lambda index: abs(rows[index].min_confidence - (report.min_confidence or 0)))
    return {
        "stops": stops,
        "data": script_json(stops),
        "certified": certified,
        "own": own,
        "start": nearest if certified is None else certified,
        "scale": {threshold: position(threshold) for threshold in (0, 0.25, 0.5, 0.75, 0.99, 1)},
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


def _listing(run: Run) -> Listing:
    with closing(CaseList(run, limit=MAX_CASES)) as book:
        constant, identity = book.constant_inputs(), run.info.scorer.get("identity")
        key = answer_key_of(run.info.scorer)
        return listing(
            (
                cases.line(entry, constant, identity, key),
                cases.mismatch_parts(entry, key) + cases.case_parts(entry) + cases.answer_parts(entry),
            )
            for entry in book
        )
