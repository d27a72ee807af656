"""Reports and comparisons, with the files that a user asks to have them in."""

import os
from collections.abc import Callable, Sequence
from typing import TextIO

from rehear.archive.outputs import check_output, output_file
from rehear.errors import RehearError
from rehear.reports.comparison import Comparison, Metric
from rehear.reports.report import Report
from rehear.reports.run import RunSource, labelled_run, read_run

PathLike = str | os.PathLike[str]
Output = tuple[PathLike | None, str, Callable[[TextIO], object]]
"""A file if it was asked for, how every file of its kind starts, and what writes it."""


def report(
    run: RunSource,
    *,
    html: PathLike | None = None,
    no_case_text: bool = False,
    label_names: bool = False,
    markdown: PathLike | None = None,
    junit: PathLike | None = None,
    csv: PathLike | None = None,
) -> Report:
    """A run's report with its reviewers' judgements, which is also written to each file that is named."""
    found, case_text = read_run(run), _case_text(no_case_text, html, markdown, junit, csv)
    if html or markdown or junit or csv:  # The renderers take longer to load than a report does to read.
        if markdown or junit or csv:
            labelled_run(found)
        from rehear.reports.exports import junit as xml
        from rehear.reports.exports import markdown as text
        from rehear.reports.exports import spreadsheet
        from rehear.reports.html import page
        from rehear.reports.html.report import report_html

        write_outputs(
            (
                html,
                page.OPENING,
                lambda file: file.write(report_html(found, case_text=case_text, label_names=label_names)),
            ),
            (markdown, text.OPENING, lambda file: file.write(text.report_markdown(found))),
            (junit, xml.OPENING, lambda file: xml.write_junit([xml.run_suite(found)], file)),
            (csv, spreadsheet.OPENING, lambda file: spreadsheet.write_csv(found.folder, file)),
        )
    return found.reviewed_report()


def compare(
    baseline: RunSource,
    candidate: RunSource,
    *,
    margin: float | None = None,
    on: Sequence[Metric] | None = None,
    html: PathLike | None = None,
    no_case_text: bool = False,
    markdown: PathLike | None = None,
) -> Comparison:
    """Tell a change from noise. With a `margin`, `passed` says whether the candidate is shown no worse by more."""
    from rehear.reports.compare import compare as compare_runs  # It loads numpy, which `report` can do without.

    found, case_text = compare_runs(baseline, candidate, margin=margin, on=on), _case_text(no_case_text, html, markdown)
    if html or markdown:
        from rehear.reports.exports import markdown as text
        from rehear.reports.html import comparison, page

        runs = baseline, candidate
        write_outputs(
            (html, page.OPENING, lambda file: file.write(comparison.comparison_html(found, runs, case_text=case_text))),
            (markdown, text.OPENING, lambda file: file.write(text.comparison_markdown(found))),
        )
    return found


def _case_text(left_out: bool, html: PathLike | None, *others: PathLike | None) -> bool:
    if left_out and (html is None or any(others)):
        raise RehearError("--no-case-text applies only to --html FILE. Write other formats in a command of their own.")
    return not left_out


def require_writable(*outputs: Output) -> None:
    places = [check_output(path, opening) for path, opening, _ in outputs if path]
    if len(set(places)) < len(places):
        raise RehearError("Each format needs a file of its own.")


def write_outputs(*outputs: Output) -> None:
    """Check every file before writing the first."""
    require_writable(*outputs)
    for path, opening, write in outputs:
        if path:
            with output_file(path, opening) as file:
                write(file)
