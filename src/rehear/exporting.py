"""Reports and comparisons, with the files that a user asks to have them in."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TextIO, TypedDict, Unpack, overload

from rehear.archive.outputs import check_output, output_file
from rehear.errors import RehearError
from rehear.reports.comparison import Comparison, Metric, MultiComparison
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


class _CompareOptions(TypedDict, total=False):
    margin: float | None
    on: Sequence[Metric] | None
    html: PathLike | None
    no_case_text: bool
    markdown: PathLike | None


@overload
def compare(baseline: RunSource, candidate: RunSource, **options: Unpack[_CompareOptions]) -> Comparison: ...
@overload
def compare(
    *runs: RunSource, target_accuracy: float | None = None, **options: Unpack[_CompareOptions]
) -> MultiComparison: ...
def compare(  # type: ignore[misc]
    baseline: RunSource,
    candidate: RunSource | None = None,
    *others: RunSource,
    target_accuracy: float | None = None,
    margin: float | None = None,
    on: Sequence[Metric] | None = None,
    html: PathLike | None = None,
    no_case_text: bool = False,
    markdown: PathLike | None = None,
) -> Comparison | MultiComparison:
    """Tell a change from noise. With a `margin`, `passed` says whether each candidate is shown no worse by more.

    Two runs give a `Comparison`. More, a folder of runs, or a `target_accuracy` give a `MultiComparison`.
    """
    case_text = _case_text(no_case_text, html, markdown)
    if candidate is not None and not others and target_accuracy is None:
        from rehear.reports.compare import compare as compare_two  # It loads numpy, which `report` can do without.

        baseline, candidate = read_run(baseline), read_run(candidate)  # Once, for an archive that is converted.
        found = compare_two(baseline, candidate, margin=margin, on=on)
        if html or markdown:
            from rehear.reports.exports.markdown import comparison_markdown
            from rehear.reports.html.comparison import comparison_html

            page = partial(comparison_html, found, (baseline, candidate), case_text=case_text)
            _write_comparison(html, page, markdown, partial(comparison_markdown, found))
        return found
    from rehear.reports.compare_many import compare_many

    runs = [run for run in (baseline, candidate, *others) if run is not None]
    many = compare_many(runs, target=target_accuracy, margin=margin, on=on)
    if html or markdown:
        from rehear.reports.exports.markdown import multi_comparison_markdown
        from rehear.reports.html.multi_comparison import multi_comparison_html

        page = partial(multi_comparison_html, many, case_text=case_text)
        _write_comparison(html, page, markdown, partial(multi_comparison_markdown, many))
    return many


def _write_comparison(
    html: PathLike | None, as_page: Callable[[], str], markdown: PathLike | None, as_text: Callable[[], str]
) -> None:
    from rehear.reports.exports import markdown as text
    from rehear.reports.html import page

    write_outputs(
        (html, page.OPENING, lambda file: file.write(as_page())),
        (markdown, text.OPENING, lambda file: file.write(as_text())),
    )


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
