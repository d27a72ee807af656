"""The commands that work offline on archives."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import rehear
from rehear.cli.flags import (
    JsonFlag,
    MarkdownFlag,
    MatchFlag,
    PlacementFlags,
    Repeated,
    RunArgument,
    TableFlags,
    case_source,
    match_rules,
    shares,
)
from rehear.cli.output import command, progress_bar, running_user_code, say, say_json
from rehear.phrasing import plural

if TYPE_CHECKING:
    from rehear.review.export import ExportedCases

HtmlFlag = Annotated[Path | None, Parameter(help="Write one self-contained web page to this file.")]
NoCaseTextFlag = Annotated[bool, Parameter(show_default=False, help="Leave all case text out of that page.")]
_LOG_FLAGS = "A log takes only --policy, --min-confidence, --recipe, --allow-changed-recipe, --out and --json."
LabelNamesFlag = Annotated[
    bool, Parameter(show_default=False, help="With --no-case-text, keep the names of labels that many cases share.")
]


def replay(
    run: Annotated[Path, Parameter(help="A run's folder, or a log of decisions.")],
    /,
    *,
    min_confidence: Repeated = None,
    policy: Path | None = None,
    target_accuracy: Repeated = None,
    max_review_rate: float | None = None,
    among: int = 1,
    out: Path | None = None,
    recipe: str | None = None,
    allow_changed_recipe: bool = False,
    cases: Path | None = None,
    match: MatchFlag = None,
    placement: PlacementFlags | None = None,
    table: TableFlags | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Decide again from a run's recorded responses, offline and for free.

    Args:
        min_confidence: The threshold to try, or GATE=X for a named gate. By default, the run's own.
        policy: For a log, the policy to try.
        target_accuracy: Use the policy certified for this ready accuracy, or exit 1 if there is none. Repeat it as
            LABEL=0.99 for a stricter promise about one label.
        max_review_rate: Use the policy with the best accuracy that can be certified within this review rate.
        among: If this run was picked as the best of several: how many.
        out: A new folder to keep the replay in, with its frozen policy. For a log, a file of every change.
        recipe: The recipe, if it is no longer where the run says.
        allow_changed_recipe: Replay changed code, which must still make the recorded requests.
        cases: The same cases with corrected labels.
    """
    from rehear.archive.decisions import is_decision_log
    from rehear.reports.text.summary import summary

    if policy or is_decision_log(run):
        from rehear.cli.log_replay import log_replay_text

        if target_accuracy or max_review_rate is not None or among != 1 or cases or match or placement or table:
            raise rehear.RehearError(_LOG_FLAGS)
        with running_user_code():
            changes = rehear.replay_log(
                run,
                policy=policy,
                min_confidence=shares("--min-confidence", min_confidence),
                recipe=recipe,
                allow_changed_recipe=allow_changed_recipe,
                out=out,
            )
        say_json(changes) if as_json else say(*log_replay_text(changes, out))
        return 0
    if table and not cases:
        raise rehear.RehearError("The flags that describe a case file need --cases.")
    with running_user_code(), progress_bar() as progress:
        replayed = rehear.replay(
            run,
            min_confidence=shares("--min-confidence", min_confidence),
            target_accuracy=shares("--target-accuracy", target_accuracy),
            max_review_rate=max_review_rate,
            among=among,
            out=out,
            recipe=recipe,
            allow_changed_recipe=allow_changed_recipe,
            cases=case_source(cases, table) if cases else None,
            match=match_rules(match),
            progress=progress,
            **asdict(placement or PlacementFlags()),
        )
    info, closing = replayed.info, f"Saved in {out}."
    if out is None:
        closing = "Nothing was saved. Add --out DIR to keep this replay and its policy."
    elif info.split == "development" and not info.log:
        policy = out / "policy.json"
        closing += f"\nNext, repeat your evaluate command with --split held-out --policy {policy} and a new --out."
    fields = {"archive": out and str(out), "sourceRun": info.source_run, "policy": info.policy}
    say_json(fields | {"report": replayed.report}) if as_json else say(summary(replayed.report), closing)
    return 0 if replayed.report.passed else 1


def compare(
    *runs: Annotated[Path, Parameter(required=True)],
    target_accuracy: float | None = None,
    margin: float | None = None,
    on: Annotated[list[Literal["accuracy", "ready-accuracy", "review-rate"]] | None, Parameter(json_list=False)] = None,
    html: HtmlFlag = None,
    no_case_text: NoCaseTextFlag = False,
    markdown: MarkdownFlag = None,
    as_json: JsonFlag = False,
) -> int:
    """Tell whether runs of the same cases really differ, and which to choose.

    Args:
        runs: Two or more runs, of which the first is the baseline. Or one folder of runs.
        target_accuracy: Show automation, cost and latency at each run's certified policy, or exit 1 if none has one.
        margin: Exit 1 unless every other run is shown to be no worse than the first by more than this, as in 0.02.
        on: A rate to which the margin applies. By default, all three.
    """
    from rehear.reports.text.comparison import comparison_text
    from rehear.reports.text.multi_comparison import multi_comparison_text

    found: rehear.Comparison | rehear.MultiComparison = rehear.compare(
        *runs,
        target_accuracy=target_accuracy,
        margin=margin,
        on=on,
        html=html,
        no_case_text=no_case_text,
        markdown=markdown,
    )
    if as_json:
        say_json(found)
    else:
        text = comparison_text(found) if isinstance(found, rehear.Comparison) else multi_comparison_text(found)
        say(text, *_wrote(html, markdown))
    return 0 if found.passed else 1


def report(
    run: RunArgument,
    /,
    *,
    html: HtmlFlag = None,
    no_case_text: NoCaseTextFlag = False,
    label_names: LabelNamesFlag = False,
    markdown: MarkdownFlag = None,
    junit: Annotated[Path | None, Parameter(help="Write JUnit XML, with a test for each case, to this file.")] = None,
    csv: Annotated[Path | None, Parameter(help="Write a row for each case, for a spreadsheet, to this file.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show a run's whole report: thresholds, calibration, labels, slices and mistakes."""
    from rehear.reports.text.details import details

    found = rehear.report(
        run, html=html, no_case_text=no_case_text, label_names=label_names, markdown=markdown, junit=junit, csv=csv
    )
    say_json(found) if as_json else say(*_wrote(html, markdown, junit, csv) or [details(found)])


def _wrote(*files: Path | None) -> list[str]:
    return [f"Wrote {', '.join(str(file) for file in files if file)}."] if any(files) else []


def _export_lines(run: Path, written: "ExportedCases") -> Iterator[str]:
    from rehear.reports.review_wording import HELD_OUT_LABELS
    from rehear.review.export import is_sheet

    info, file = rehear.read_run(run).info, written.file
    yield f"Wrote {plural(written.cases, 'case')} to {file}, {written.corrected:,} of them corrected."
    if is_sheet(file):
        yield "It is a sheet for people to read. For cases that rehear reads back, export to a .jsonl file."
    elif written.are_chosen:
        yield "They were chosen for their confidence, so they are in the train split: to learn from, not to measure."
        yield f"Next: {command('fit', 'RECIPE', '--cases', file, '--out', 'DIR')}"
    elif written.unlabelled:
        yield (
            f"Left out, since they have no label yet: {written.unlabelled:,} of the run's {info.cases:,}. "
            "If the hard ones were skipped, the rest will flatter the model."
        )
        yield f"Next: {command('evaluate', 'RECIPE', '--cases', file, '--reuse', run, '--out', 'DIR')}"
    elif info.split == "held-out":
        yield HELD_OUT_LABELS
    elif not info.converted:
        yield f"Next: {command('replay', run, '--cases', file, '--out', 'DIR')}"


def review(
    run: RunArgument,
    /,
    *,
    reviewer: str | None = None,
    order: Literal["mistakes", "random"] | None = None,
    labels: Annotated[bool, Parameter(show_default=False)] = False,
    path: Annotated[list[str] | None, Parameter(negative=())] = None,
    target_accuracy: float | None = None,
    port: int = 0,
    launch: Annotated[bool, Parameter(name="--open", show_default=False)] = False,
    export: Path | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Work through a run's cases on a local page: give or check labels, check a judge, or judge recommendations.

    Args:
        reviewer: The name to record. By default, your login name.
        order: Confident mistakes first, or a random order for a fair sample. A judged or unlabelled run is random.
        labels: In a judged run, check the labels, and not the answers.
        path: In a run without labels, a part of the result to label. Repeatable. By default, all of the decision.
        target_accuracy: In a run without labels, choose the cases that do most to certify this, and say when to stop.
        port: The port on 127.0.0.1. By default, a free one.
        launch: Open the page in your browser.
        export: Serve nothing; write the reviewed cases to this new .jsonl file, or a .csv for people to read.
    """
    from rehear.reports.text.details import review_blocks

    if export:
        written = rehear.review(run, export=export)
        say_json(written) if as_json else say("\n".join(_export_lines(run, written)))
        return
    what: dict[str, Any] = {"order": order, "labels": labels, "path": path or (), "target_accuracy": target_accuracy}
    page = rehear.review(run, reviewer=reviewer, port=port, open=launch, **what)
    with page, contextlib.suppress(KeyboardInterrupt):
        text = f"Open {page.url}\nEach judgement is saved at once in {page.log}. Press Ctrl-C to finish."
        say_json(page) if as_json else say(text)
        with running_user_code():  # A correction is checked by the recipe's own rules.
            while True:
                time.sleep(1)
    if not as_json:
        reviewed = rehear.report(run)
        found = reviewed.human_review
        corrected = found and found.labels and (found.labels.corrected or not reviewed.labelled)
        next_step: tuple[Any, ...] = ("review", run, "--export", "reviewed.jsonl") if corrected else ("report", run)
        if target_accuracy is not None:
            next_step = ("replay", run, "--target-accuracy", target_accuracy, "--out", f"{run}-certified")
        say(*review_blocks(reviewed, limit=5), f"Next: {command(*next_step)}" if found else "Nothing was recorded.")
