"""Evaluating several strategies in turn, each through the ordinary engine."""

import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rehear.archive.writer import refuse_existing
from rehear.cases.source import CaseSource
from rehear.errors import RehearError, Stopped
from rehear.project import runs_folder
from rehear.recipes.loading import RecipeSource, load_subject
from rehear.reports.run import RunSource, as_runs
from rehear.running.engine import temporary_folder
from rehear.running.series import INDEX, Series, archives_in, write_index
from rehear.running.settings import PathLike
from rehear.workflows.folder import Workflow, WorkflowSource, read_workflow
from rehear.workflows.strategies import Strategies, named, require_among


def compare_strategies(
    strategies: Strategies,
    cases: CaseSource,
    *,
    out: PathLike | None = None,
    policy: WorkflowSource | None = None,
    reuse: RunSource | Sequence[RunSource] = (),
    **options: Any,
) -> Workflow:
    """Evaluate recipes in turn on the same cases. A request that an earlier one made is never sent again.

    `policy` is the development comparison whose frozen policies apply, and `reuse` takes comparisons as well as runs.
    The other options are those of `evaluate`; `max_requests` and `budget` cover all the strategies together.
    """
    recipes = named(strategies)
    if len(recipes) < 2:
        raise RehearError("Give at least two strategies. For one recipe, use `rehear evaluate`.")
    frozen = _frozen_policies(policy, recipes, options.get("split"))
    path, holder = _destination(out, recipes, options)
    options |= {"cases": list(cases) if isinstance(cases, Iterator) else cases, "reuse": _runs_in(reuse)}
    series = Series(path, share=True, **options)
    for name, recipe in recipes.items():
        series.add(name, policy=frozen.get(name), **_arguments(recipe, options))
    try:
        runs = dict(series)
    except Stopped as error:
        raise Stopped(f"The strategy {error.message}", path) from None
    if not (path / INDEX).exists():
        write_index(runs, path)
    return Workflow(runs, path, holder)


def _arguments(source: RecipeSource, options: dict[str, Any]) -> dict[str, Any]:
    """The recipe, with those of the common options unset that mean nothing to it."""
    recipe, _, black_box = load_subject(source)
    if black_box:
        return {"recipe": source, "model": None, "client": None, "mode": _mode(options)}
    return {"recipe": recipe} | ({"min_confidence": None} if recipe.min_confidence is None else {})


def _mode(options: dict[str, Any]) -> str:
    return options.get("mode") or ("fixture" if options.get("client") else "live")


def _frozen_policies(policy: WorkflowSource | None, recipes: dict[str, RecipeSource], split: Any) -> dict[str, Path]:
    if policy is None:
        if split == "held-out":
            raise RehearError(
                "A held-out comparison needs policies that were frozen on a development one. "
                "Compare on the development split first, then pass its folder: --policy DIR."
            )
        return {}
    development = read_workflow(policy)
    require_among(recipes, development)
    return {name: run.path for name, run in development.runs.items()}


def _destination(out: PathLike | None, recipes: dict[str, RecipeSource], options: dict[str, Any]) -> tuple[Path, Any]:
    if out is None:
        if options.get("resume"):
            raise RehearError("--resume needs the --out of the comparison to continue.")
        if _mode(options) == "fixture":
            return temporary_folder()
        return runs_folder() / str(uuid.uuid4()), None
    path = Path(out)
    if not options.get("resume"):
        refuse_existing(path, resumable=True)
    elif (path / INDEX).exists() and list(done := read_workflow(path).runs) != list(recipes):
        raise RehearError(f"{path} is a finished comparison of {', '.join(done)}. Use --reuse {path} and a new --out.")
    elif others := {entry.name for entry in path.glob("[!.]*")} - {INDEX, *recipes}:
        raise RehearError(f"Cannot resume {path}: it holds {min(others)!r}, which is none of these strategies.")
    return path, None


def _runs_in(reuse: RunSource | Sequence[RunSource]) -> list[RunSource]:
    """Each run, and the runs inside each comparison, finished or not."""
    return [run for folder in as_runs(reuse) for run in archives_in(folder) or [Path(folder)]]
