"""The commands that work offline on archives."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import rehear
from rehear.cli.case_flags import TableFlags, case_source
from rehear.cli.exports import ExportFlags, HtmlFlag, MarkdownFlag, NoCaseTextFlag, export_comparison, export_run, wrote
from rehear.cli.flags import JsonFlag, PlacementFlags, RunArgument
from rehear.cli.output import progress_bar, running_user_code, say, say_json


def replay(
    run: RunArgument,
    /,
    *,
    min_confidence: float | None = None,
    target_accuracy: float | None = None,
    out: Path | None = None,
    recipe: str | None = None,
    allow_changed_recipe: bool = False,
    cases: Path | None = None,
    placement: PlacementFlags | None = None,
    table: TableFlags | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Decide again from a run's recorded responses, offline and for free.

    Args:
        min_confidence: The threshold to try. By default, the run's own.
        target_accuracy: Use the threshold certified for this ready accuracy, or exit 1 if there is none.
        out: A new folder to keep the replay in, with its frozen policy.
        recipe: The recipe, if it is no longer where the run says.
        allow_changed_recipe: Replay changed code, which must still make the recorded requests.
        cases: The same cases with corrected labels.
    """
    from rehear.reports.text.summary import summary

    if table and not cases:
        raise rehear.RehearError("The flags that describe a case file need --cases.")
    with running_user_code(), progress_bar() as progress:
        replayed = rehear.replay(
            run,
            min_confidence=min_confidence,
            target_accuracy=target_accuracy,
            out=out,
            recipe=recipe,
            allow_changed_recipe=allow_changed_recipe,
            cases=case_source(cases, table) if cases else None,
            progress=progress,
            **asdict(placement or PlacementFlags()),
        )
    if as_json:
        info = replayed.info
        say_json(
            {
                "archive": out and str(out),
                "sourceRun": info.source_run,
                "policy": info.policy,
                "report": replayed.report,
            }
        )
    elif out is None:
        say(summary(replayed.report), "Nothing was saved. Add --out DIR to keep this replay and its policy.")
    elif replayed.info.split == "development":
        next_step = (
            f"Next, repeat your evaluate command with --split held-out --policy {out / 'policy.json'} and a new --out."
        )
        say(summary(replayed.report), f"Saved in {out}.\n{next_step}")
    else:
        say(summary(replayed.report), f"Saved in {out}.")
    return 0 if replayed.report.passed else 1


def compare(
    baseline: RunArgument,
    candidate: RunArgument,
    /,
    *,
    margin: float | None = None,
    on: Annotated[list[Literal["accuracy", "ready-accuracy", "review-rate"]] | None, Parameter(json_list=False)] = None,
    html: HtmlFlag = None,
    no_case_text: NoCaseTextFlag = False,
    markdown: MarkdownFlag = None,
    as_json: JsonFlag = False,
) -> int:
    """Tell whether two runs of the same cases really differ, and which cases changed.

    Args:
        margin: Exit 1 unless the candidate is shown to be no worse by more than this, as in 0.02.
        on: A rate to which the margin applies. By default, all three.
    """
    from rehear.reports.text.comparison import comparison_text

    comparison = rehear.compare(baseline, candidate, margin=margin, on=on)
    written = export_comparison(
        comparison, (baseline, candidate), ExportFlags(html=html, no_case_text=no_case_text, markdown=markdown)
    )
    say_json(comparison) if as_json else say(comparison_text(comparison), *wrote(written))
    return 0 if comparison.passed else 1


def report(run: RunArgument, /, *, files: ExportFlags | None = None, as_json: JsonFlag = False) -> None:
    """Show a run's whole report: thresholds, calibration, labels, slices and mistakes."""
    from rehear.reports.text.details import details

    found = rehear.read_run(run)
    written = export_run(found, files or ExportFlags())
    say_json(found.reviewed_report()) if as_json else say(*wrote(written) or [details(found.reviewed_report())])
