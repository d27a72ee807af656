"""Writing reports and comparisons to the files that a user names."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

from cyclopts import Parameter

from rehear.errors import RehearError

if TYPE_CHECKING:
    from rehear.evidence.regression import Checked
    from rehear.reports.comparison import Comparison
    from rehear.reports.run import Run

MarkdownFlag = Annotated[Path | None, Parameter(help="Write a summary for a pull request to this file.")]
HtmlFlag = Annotated[Path | None, Parameter(help="Write one self-contained web page to this file.")]
NoCaseTextFlag = Annotated[bool, Parameter(show_default=False, help="Leave all case text out of that page.")]

_Export = tuple[Path | None, str, Callable[[TextIO], object]]
"""A file if it was asked for, how every file of its kind starts, and what writes it."""


@Parameter(name="*")
@dataclass(kw_only=True)
class ExportFlags:
    html: HtmlFlag = None
    no_case_text: NoCaseTextFlag = False
    markdown: MarkdownFlag = None
    junit: Path | None = None
    """Write JUnit XML, with a test for each case, to this file."""
    csv: Path | None = None
    """Write a row for each case, for a spreadsheet, to this file."""


def export_run(run: "Run", flags: ExportFlags) -> list[Path]:
    from rehear.reports.exports import junit, markdown, spreadsheet
    from rehear.reports.html import page, report

    case_text = _case_text(flags.no_case_text, flags.html, flags.markdown, flags.junit, flags.csv)
    return _write(
        [
            (flags.html, page.OPENING, lambda file: file.write(report.report_html(run, case_text=case_text))),
            (flags.markdown, markdown.OPENING, lambda file: file.write(markdown.report_markdown(run))),
            (flags.junit, junit.OPENING, lambda file: junit.write_junit([junit.run_suite(run)], file)),
            (flags.csv, spreadsheet.OPENING, lambda file: spreadsheet.write_csv(run.folder, file)),
        ]
    )


def export_comparison(comparison: "Comparison", runs: tuple[Path, Path], flags: ExportFlags) -> list[Path]:
    from rehear.reports.exports import markdown
    from rehear.reports.html import page
    from rehear.reports.html.comparison import comparison_html

    case_text = _case_text(flags.no_case_text, flags.html, flags.markdown)
    return _write(
        [
            (flags.html, page.OPENING, lambda file: file.write(comparison_html(comparison, runs, case_text=case_text))),
            (flags.markdown, markdown.OPENING, lambda file: file.write(markdown.comparison_markdown(comparison))),
        ]
    )


def _case_text(left_out: bool, html: Path | None, *others: Path | None) -> bool:
    if left_out and (html is None or any(others)):
        raise RehearError("--no-case-text applies only to --html FILE. Write other formats in a command of their own.")
    return not left_out


def check_exports(results: "Sequence[Checked]", to_markdown: Path | None, to_junit: Path | None) -> list[_Export]:
    from rehear.evidence.check_reports import check_markdown, check_suite
    from rehear.reports.exports import junit, markdown

    return [
        (to_markdown, markdown.OPENING, lambda file: file.write(check_markdown(results))),
        (to_junit, junit.OPENING, lambda file: junit.write_junit(map(check_suite, results), file)),
    ]


def export_check(results: "Sequence[Checked]", markdown: Path | None, junit: Path | None) -> list[Path]:
    return _write(check_exports(results, markdown, junit))


def wrote(paths: Sequence[Path]) -> list[str]:
    return [f"Wrote {', '.join(map(os.fspath, paths))}."] if paths else []


def require_writable(exports: Sequence[_Export]) -> None:
    from rehear.archive.outputs import check_output

    places = [check_output(path, opening) for path, opening, _ in exports if path]
    if len(set(places)) < len(places):
        raise RehearError("Each format needs a file of its own.")


def _write(exports: Sequence[_Export]) -> list[Path]:
    """Check every file before writing the first."""
    from rehear.archive.outputs import output_file

    require_writable(exports)
    wanted = [(path, opening, write) for path, opening, write in exports if path]
    for path, opening, write in wanted:
        with output_file(path, opening) as file:
            write(file)
    return [path for path, _, _ in wanted]
