"""The audit of a page that was shared: it is written again from the archives, and must come out the same."""

from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path

from msgspec import DecodeError

from rehear.errors import RehearError
from rehear.reports.compare import compare
from rehear.reports.html.comparison import comparison_html
from rehear.reports.html.page import Stamp
from rehear.reports.html.report import report_html
from rehear.reports.run import Run
from rehear.version import VERSION

_AROUND = 40


def page_fault(file: Path, sound_runs: Mapping[str, Run]) -> str | None:
    """`sound_runs` are the archives that passed their own audit, by run id."""
    try:
        page = file.read_text(encoding="utf-8-sig")
        stamp = Stamp.of(page)
    except OSError as error:
        raise RehearError(f"Cannot read {file}: {error.strerror}.") from None
    except (UnicodeDecodeError, DecodeError):
        raise RehearError(f"{file} is not the page of a run, or of two, as this rehear writes them.") from None
    if stamp.version != VERSION:
        raise RehearError(f"{file} says that rehear {stamp.version!r} wrote it. Only that version can check it.")
    if missing := [run_id for run_id in stamp.runs if run_id not in sound_runs]:
        return f"It is about the run {missing[0]!r}, which is not among the intact archives here."
    run, *other = (sound_runs[run_id] for run_id in stamp.runs)
    if other:
        comparison = compare(run, other[0], margin=stamp.margin, on=stamp.on)
        honest = comparison_html(comparison, (run, other[0]), case_text=stamp.case_text)
    else:
        honest = report_html(run, case_text=stamp.case_text, label_names=stamp.label_names)
    if page == honest:
        return None
    if Stamp.of(honest).reviewed != stamp.reviewed:
        return "It does not show the run's review as it now stands. Write the page again."
    at = next(at for at, (one, other) in enumerate(zip_longest(page, honest)) if one != other)
    theirs, ours = (text[max(at - _AROUND, 0) : at + _AROUND] for text in (page, honest))
    return f"It was altered. It has\n  {theirs!r}\nwhere the archive gives\n  {ours!r}"
