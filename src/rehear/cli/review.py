"""Recording human judgements."""

import contextlib
import getpass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import rehear
from rehear.cli.flags import JsonFlag, RunArgument
from rehear.cli.output import command, running_user_code, say, say_json
from rehear.errors import RehearError
from rehear.phrasing import plural


def review(
    run: RunArgument,
    /,
    *,
    reviewer: str | None = None,
    order: Literal["mistakes", "random"] = "mistakes",
    port: int = 0,
    launch: Annotated[bool, Parameter(name="--open", show_default=False)] = False,
    export: Path | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Work through a run's cases on a local page: check labels, or judge recommendations.

    Args:
        reviewer: The name to record. By default, your login name.
        order: Confident mistakes first, or a random order for a fair sample.
        port: The port on 127.0.0.1. By default, a free one.
        launch: Open the page in your browser.
        export: Serve nothing; write all the cases, with their corrections, to this new file.
    """
    import webbrowser

    from rehear.reports.text.details import review_blocks
    from rehear.review import Review, ReviewServer

    if export:
        _export(run, export, as_json=as_json)
        return
    with (
        Review(run, _login() if reviewer is None else reviewer, order=order) as session,
        ReviewServer(session, port) as server,
    ):
        log = session.run.judgement_log.path
        with contextlib.suppress(KeyboardInterrupt):
            if as_json:
                say_json({"url": server.url, "log": str(log), "reviewer": session.reviewer})
            else:
                say(f"Open {server.url}\nEach judgement is saved at once in {log}. Press Ctrl-C to finish.")
            if launch:
                webbrowser.open(server.url)
            with running_user_code():  # A correction is checked by the recipe's own rules.
                server.serve_forever()
    if not as_json:
        report = session.run.reviewed_report()
        found = report.human_review
        corrected = found and found.labels and found.labels.corrected
        next_step = ("review", run, "--export", "reviewed.jsonl") if corrected else ("report", run)
        say(*review_blocks(report, limit=5), f"Next: {command(*next_step)}" if found else "Nothing was recorded.")


def _export(run: Path, file: Path, *, as_json: bool) -> None:
    from rehear.reports.review_wording import HELD_OUT_LABELS
    from rehear.review import export_cases

    source = rehear.read_run(run)
    export_cases(source, file)
    found = source.reviewed_report().human_review
    corrected = found.labels.corrected if found and found.labels else 0
    if as_json:
        say_json({"file": str(file), "cases": source.info.cases, "corrected": corrected})
        return
    held_out = source.info.split == "held-out"
    next_step = HELD_OUT_LABELS if held_out else f"Next: {command('replay', run, '--cases', file, '--out', 'DIR')}"
    say(f"Wrote {plural(source.info.cases, 'case')} to {file}, {corrected:,} of them corrected.\n{next_step}")


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise RehearError("Your login name is unknown. Say who is reviewing with --reviewer NAME.") from None
