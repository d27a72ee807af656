"""The commands that run a project's datasets: baseline, check and suite."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from cyclopts import Parameter

from rehear.cli.datasets import (
    BudgetFlag,
    FeaturedFlag,
    ModelFlags,
    NamesArgument,
    ServerFlags,
    in_repository,
    select,
    shown,
)
from rehear.cli.exports import MarkdownFlag, check_exports, export_check, require_writable
from rehear.cli.flags import JsonFlag
from rehear.cli.output import complain, progress_bar, say, say_json
from rehear.errors import RehearError, Stopped

if TYPE_CHECKING:
    from rehear.evidence.measured import Measured

T = TypeVar("T")

_RESUME = "What was answered is saved. Repeat the command to go on."


def baseline(
    *names: NamesArgument,
    featured: FeaturedFlag = False,
    no_write: bool = False,
    offline: bool = False,
    min_confidence: float | None = None,
    budget: BudgetFlag = None,
    reuse: Annotated[list[Path] | None, Parameter(json_list=False)] = None,
    flags: ModelFlags | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Evaluate the development cases, and save the run as the baseline that `check` holds the recipe to.

    Args:
        no_write: Show the figures and change nothing.
        offline: Decide again from the present baseline's responses, with today's code and labels.
        min_confidence: The threshold. By default, that of the acceptance policy, or else the recipe's.
        reuse: An earlier run whose responses answer identical requests for free.
    """
    from rehear.evidence.baseline import BaselineSettings, save_baselines

    _refuse_live_flags(offline, flags, budget, reuse)
    settings = BaselineSettings(write=not no_write, offline=offline, min_confidence=min_confidence, budget=budget)
    settings.reuse = [run.absolute() for run in reuse or ()]
    with in_repository(flags) as repository, progress_bar() as settings.progress:
        runs, stop = _collect(save_baselines(select(repository, names, featured), repository, settings))
    closing = (
        "Nothing was saved."
        if no_write
        else f"Saved in {shown(repository.store.folder)}, with every case and response. Commit it, and run "
        "`rehear check --offline` after each change."
    )
    return _show(runs, stop, closing, as_json, lambda kept: f"To go on, repeat the command with --reuse {shown(kept)}.")


def check(
    *names: NamesArgument,
    featured: FeaturedFlag = False,
    offline: bool = False,
    budget: BudgetFlag = None,
    out: Path | None = None,
    markdown: MarkdownFlag = None,
    junit: Path | None = None,
    flags: ServerFlags | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Run recipes with their baselines' model and policy, and exit 1 if any got worse.

    Args:
        offline: Answer from the baselines' recorded responses: free, and with no key.
        out: A new folder in which to keep the runs. Without it, none is kept.
        junit: Write JUnit XML to this file.
    """
    from rehear.evidence import check_reports
    from rehear.evidence.check import check as check_datasets

    _refuse_live_flags(offline, flags, budget)
    require_writable(check_exports([], markdown, junit))
    out = out and out.absolute()
    with in_repository(flags) as repository, progress_bar() as progress:
        datasets = select(repository, names, featured)
        if not (names or featured):
            repository.refuse_orphans()
        checks = check_datasets(datasets, repository.store, offline=offline, budget=budget, out=out, progress=progress)
        results, stop = _collect(checks)
    passed = stop is None and all(checked.passed for checked in results)
    if as_json:
        say_json({"passed": passed, "offline": offline, "checks": results, "stopped": stop and str(stop)})
    elif results:
        closing = [] if stop else [" ".join([check_reports.verdict(results), *check_reports.next_steps(results)])]
        say("\n".join(map(check_reports.check_text, results)), *closing)
    if stop:
        raise stop
    export_check(results, markdown, junit)
    return 0 if passed else 1


def suite(
    *names: NamesArgument,
    out: Path,
    featured: FeaturedFlag = False,
    split: Literal["development", "held-out", "both"] = "development",
    budget: BudgetFlag = None,
    write_evidence: bool = False,
    flags: ModelFlags | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Run many recipes under one budget, with no retries, and judge the held-out runs for acceptance.

    Args:
        out: The suite's folder. Give the same one to go on after a stop, and for the held-out split.
        split: The held-out split runs under the policy that the development split froze.
        write_evidence: Add the runs to the project's evidence, as baselines and as published results.
    """
    from rehear.evidence.suite import Suite

    planned = Suite(out=out.absolute(), splits=("development", "held-out") if split == "both" else (split,))
    planned.budget = budget
    try:
        with in_repository(flags) as repository, progress_bar() as planned.progress:
            planned.store = repository.store if write_evidence else None
            runs, stop = _collect(planned.run(select(repository, names, featured)))
    except KeyboardInterrupt:
        complain(f"Interrupted. {_RESUME}")
        raise
    closing = (
        f"Added to {shown(repository.store.folder)}. Next: rehear docs"
        if write_evidence
        else f"Saved in {out}. Repeat the command with --write-evidence to publish these runs, at no further cost."
    )
    return _show(runs, stop, closing, as_json, lambda kept: _RESUME)


def _refuse_live_flags(offline: bool, *live_flags: object) -> None:
    if offline and any(flag is not None for flag in live_flags):
        raise RehearError("--offline calls no model, so it takes no flag about a model, a server or a budget.")


def _collect(results: Iterator[T]) -> tuple[list[T], RehearError | None]:
    """What was finished, and what ended the work early. Those that were paid for are still worth showing."""
    finished: list[T] = []
    try:
        for result in results:
            finished.append(result)  # noqa: PERF402 - a stop must not lose them
    except RehearError as error:
        if not (finished or isinstance(error, Stopped)):
            raise
        return finished, error
    return finished, None


def _show(
    runs: "list[Measured]", stop: RehearError | None, closing: str, as_json: bool, go_on: Callable[[Path], str]
) -> int:
    from rehear.evidence.measured import measured_text

    passed = stop is None and all(run.passed for run in runs)
    if as_json:
        say_json({"passed": passed, "runs": runs, "stopped": stop and str(stop)})
    elif runs:
        say(measured_text(runs), *[closing] * (stop is None))
    if isinstance(stop, Stopped) and stop.archive and stop.archive.exists():
        raise Stopped(f"{stop}\n{go_on(stop.archive)}")
    if stop:
        raise stop
    return 0 if passed else 1
