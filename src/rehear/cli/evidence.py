"""The commands that keep a project's evidence: baseline, check, suite, audit and docs."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import rehear
from rehear.cli.flags import JsonFlag, MarkdownFlag
from rehear.cli.output import complain, in_project, progress_bar, say, say_json
from rehear.errors import Stopped
from rehear.phrasing import plural

if TYPE_CHECKING:
    from rehear.evidence.measuring import DatasetRuns

_RESUME = "What was answered is saved. Repeat the command to go on."

NamesArgument = Annotated[str, Parameter(help="Datasets of the project or the catalog. By default, all the project's.")]
FeaturedFlag = Annotated[bool, Parameter(help="Take the catalog's featured recipes.")]
BudgetFlag = Annotated[float | None, Parameter(help="Stop before all the runs together spend more dollars than this.")]


@Parameter(name="*", group="In place of the configuration")
@dataclass(kw_only=True)
class ServerFlags:
    base_url: str | None = None
    """Any compatible server. It gets no key unless --api-key-env names one."""
    api_key_env: str | None = None
    """The name of the environment variable that holds the key."""
    prices: Path | None = None
    """A JSON file of token prices, which override the built-in table."""
    concurrency: int | None = None
    """Calls in flight, up to 1024."""


@Parameter(name="*", group="In place of the configuration")
@dataclass(kw_only=True)
class ServerAndModelFlags(ServerFlags):
    model: str | None = None
    """As for evaluate."""
    mode: Literal["live", "fixture"] | None = None
    """Mark the runs as fixtures when their server is only a stand-in."""


def baseline(
    *names: NamesArgument,
    featured: FeaturedFlag = False,
    no_write: bool = False,
    offline: bool = False,
    min_confidence: float | None = None,
    budget: BudgetFlag = None,
    reuse: Annotated[list[Path] | None, Parameter(json_list=False)] = None,
    flags: ServerAndModelFlags | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Evaluate the development cases, and save the run as the baseline that `check` holds the recipe to.

    Args:
        no_write: Show the figures and change nothing.
        offline: Decide again from the present baseline's responses, with today's code and labels.
        min_confidence: The threshold. By default, that of the acceptance policy, or else the recipe's.
        reuse: An earlier run whose responses answer identical requests for free.
    """
    options = _options(
        flags, reuse=[run.absolute() for run in reuse or ()], min_confidence=min_confidence, budget=budget
    )
    with in_project(), progress_bar() as progress:
        made = rehear.baseline(
            *names, featured=featured, no_write=no_write, offline=offline, progress=progress, **options
        )
    closing = (
        "Nothing was saved."
        if no_write
        else f"Saved in {_evidence_folder()}, with every case and response. Commit it, and run "
        "`rehear check --offline` after each change."
    )
    return _show(made, closing, as_json, lambda kept: f"To go on, repeat the command with --reuse {_shown(kept)}.")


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
    from rehear.evidence.checking import check_text, next_steps, verdict

    options = _options(flags, out=out, markdown=markdown, junit=junit)
    with in_project(), progress_bar() as progress:
        found = rehear.check(*names, featured=featured, offline=offline, budget=budget, progress=progress, **options)
    if as_json:
        say_json(found)
    elif checks := found.checks:
        closing = [] if found.stopped else [" ".join([verdict(checks), *next_steps(checks)])]
        say("\n".join(map(check_text, checks)), *closing)
    if found.error:
        raise found.error
    return 0 if found.passed else 1


def suite(
    *names: NamesArgument,
    featured: FeaturedFlag = False,
    out: Path | None = None,
    split: Literal["development", "held-out", "both"] = "development",
    budget: BudgetFlag = None,
    write_evidence: bool = False,
    flags: ServerAndModelFlags | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Run many recipes under one budget, with no retries, and judge the held-out runs for acceptance.

    Args:
        out: The suite's folder, by default .rehear/suite. Use the same one after a stop, and for the held-out split.
        split: The held-out split runs under the policy that the development split froze.
        write_evidence: Add the runs to the project's evidence, as baselines and as published results.
    """
    from rehear.project import suite_folder

    options = _options(flags, out=out, split=split, budget=budget)
    try:
        with in_project(), progress_bar() as progress:
            made = rehear.suite(*names, featured=featured, write_evidence=write_evidence, progress=progress, **options)
    except KeyboardInterrupt:
        complain(f"Interrupted. {_RESUME}")
        raise
    closing = (
        f"Added to {_evidence_folder()}. Next: rehear docs"
        if write_evidence
        else f"Saved in {out or _shown(suite_folder())}. Repeat the command with --write-evidence to publish these "
        "runs, at no further cost."
    )
    return _show(made, closing, as_json, lambda kept: _RESUME)


def audit(
    path: Path | None = None, /, *, page: Path | None = None, out: Path | None = None, as_json: JsonFlag = False
) -> int:
    """Work evidence out again from its raw responses, offline, and exit 1 if any of it is damaged.

    Args:
        path: A run, or a folder to search. By default, the project's evidence.
        page: A page of `report` or `compare`, which must be just what those archives give.
        out: A new file for the detailed audit, as JSON.
    """
    from rehear.evidence.audit.findings import audit_text

    options = _options(path=path, page=page, out=out)
    with in_project():
        found = rehear.audit(**options)
    say_json(found) if as_json else say(audit_text(found))
    return 0 if found.passed else 1


def docs(*, check: bool = False, site: Path | None = None, as_json: JsonFlag = False) -> int:
    """Write a guide to each of the project's recipes, with its evidence.

    Args:
        check: Write nothing, and exit 1 if a page is stale.
        site: Also build the pages as a static site in this folder.
    """
    site = site and site.absolute()
    with in_project():
        found = rehear.docs(check=check, site=site)
    if as_json:
        say_json(found)
    elif changed := found.stale or found.updated:
        say("\n  ".join(["Stale; run `rehear docs` and commit:" if check else "Updated", *changed]))
    else:
        guides = plural(len(found.evidence) + 1, "page")  # With the index.
        say(f"{guides}{' and the site' if site else ''} up to date.")
    return 0 if found.passed else 1


def _options(flags: ServerFlags | None = None, **others: Any) -> dict[str, Any]:
    """With paths that still lead to the same place from the project's root."""
    given = (asdict(flags) if flags else {}) | others
    return {name: value.absolute() if isinstance(value, Path) else value for name, value in given.items()}


def _evidence_folder() -> Path:
    from rehear.evidence.datasets import Project

    return _shown(Project().store.folder)


def _shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _show(made: "DatasetRuns", closing: str, as_json: bool, go_on: Callable[[Path], str]) -> int:
    from rehear.evidence.measuring import runs_text

    if as_json:
        say_json(made)
    elif made.runs:
        say(runs_text(made.runs), *([] if made.stopped else [closing]))
    if isinstance(stop := made.error, Stopped) and stop.archive and stop.archive.exists():
        raise Stopped(f"{stop}\n{go_on(stop.archive)}")
    if stop:
        raise stop
    return 0 if made.passed else 1
