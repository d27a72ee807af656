"""Writing reports and comparisons to the files that a user names."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

from cyclopts import Parameter

from rehear.errors import RehearError

if TYPE_CHECKING:
    from rehear.reports.comparison import Comparison
    from rehear.reports.run import Run

MarkdownFlag = Annotated[Path | None, Parameter(help="Write a summary for a pull request to this file.")]

_Export = tuple[Path | None, str, Callable[[TextIO], object]]
"""A file if it was asked for, how every file of its kind starts, and what writes it."""


@Parameter(name="*")
@dataclass(kw_only=True)
class ExportFlags:
    markdown: MarkdownFlag = None
    junit: Path | None = None
    """Write JUnit XML, with a test for each case, to this file."""
    csv: Path | None = None
    """Write a row for each case, for a spreadsheet, to this file."""


def export_run(run: "Run", flags: ExportFlags) -> list[Path]:
    from rehear.reports import flat, junit, markdown

    return _write(
        [
            (flags.markdown, markdown.OPENING, lambda file: file.write(markdown.report_markdown(run))),
            (flags.junit, junit.OPENING, lambda file: junit.write_junit([junit.run_suite(run)], file)),
            (flags.csv, flat.OPENING, lambda file: flat.write_csv(run.folder, file)),
        ]
    )


def export_comparison(comparison: "Comparison", path: Path | None) -> list[Path]:
    from rehear.reports.markdown import OPENING, comparison_markdown

    return _write([(path, OPENING, lambda file: file.write(comparison_markdown(comparison)))])


def wrote(paths: Sequence[Path]) -> list[str]:
    return [f"Wrote {', '.join(map(os.fspath, paths))}."] if paths else []


def _write(exports: Sequence[_Export]) -> list[Path]:
    """Check every file before writing the first."""
    from rehear.archive.outputs import check_output, output_file

    wanted = [(path, opening, write) for path, opening, write in exports if path]
    if len({check_output(path, opening) for path, opening, _ in wanted}) < len(wanted):
        raise RehearError("Each format needs a file of its own.")
    for path, opening, write in wanted:
        with output_file(path, opening) as file:
            write(file)
    return [path for path, _, _ in wanted]
