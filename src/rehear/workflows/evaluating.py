"""Evaluating and replaying several strategies, each through the ordinary engine and into an ordinary archive."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from rehear.archive.writer import refuse_existing, temporary_folder
from rehear.cases.source import CaseSource
from rehear.errors import RehearError, Stopped
from rehear.phrasing import did_you_mean
from rehear.recipes.loading import RecipeSource, load_subject
from rehear.reports.run import Run, RunSource, read_run
from rehear.running.replay import replay
from rehear.running.series import INDEX, NAME, Series, destination, mode_of, read_index, runs_in, write_index
from rehear.running.settings import OnProgress, PathLike
from rehear.workflows.build import build_report
from rehear.workflows.report import StrategiesReport

Strategies = Mapping[str, RecipeSource] | Iterable[RecipeSource]
"""Recipes by name. In a list, each goes by its own name unless it is written as `NAME=RECIPE`."""


class StrategyRuns:
    """The finished runs of some strategies. It can stand wherever the path of one can."""

    def __init__(self, runs: dict[str, Run], path: Path, holder: object = None) -> None:
        self.runs = runs
        """Each strategy's archive, with its own report and its frozen policy."""
        self.path = path.absolute()
        for run in runs.values():
            run.folder.holder = holder or run.folder.holder

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __repr__(self) -> str:
        return f"<rehear runs of {', '.join(self.runs)}, in {self.path}>"

    @cached_property
    def report(self) -> StrategiesReport:
        return build_report(self.runs)


StrategyRunsSource = StrategyRuns | str | os.PathLike[str]


def read_workflow(source: StrategyRunsSource) -> StrategyRuns:
    """Open a finished comparison, after checking each of its archives. No recipe code runs."""
    if isinstance(source, StrategyRuns):
        return StrategyRuns({name: read_run(run) for name, run in source.runs.items()}, source.path)
    return StrategyRuns(read_index(source), Path(source))


def compare_strategies(
    strategies: Strategies,
    cases: CaseSource,
    *,
    out: PathLike | None = None,
    policy: StrategyRunsSource | None = None,
    reuse: RunSource | Sequence[RunSource] = (),
    **options: Any,
) -> StrategyRuns:
    """Evaluate recipes in turn on the same cases. A request that an earlier one made is never sent again.

    `policy` is the development comparison whose frozen policies apply, and `reuse` takes comparisons as well as runs.
    The other options are those of `evaluate`; `max_requests` and `budget` cover all the strategies together.
    """
    recipes = _named(strategies)
    if len(recipes) < 2:
        raise RehearError("Give at least two strategies. For one recipe, use `rehear evaluate`.")
    frozen = _frozen_policies(policy, recipes, options.get("split"))
    if out is not None and options.get("resume"):
        _require_same_strategies(out, recipes)
    path, holder = destination(out, recipes, options)
    options |= {"cases": list(cases) if isinstance(cases, Iterator) else cases, "reuse": runs_in(reuse)}
    series = Series(path, share=True, **options)
    for name, recipe in recipes.items():
        series.add(name, policy=frozen.get(name), **_arguments(recipe, options))
    try:
        runs = dict(series)
    except Stopped as error:
        raise Stopped(f"The strategy {error.message}", path) from None
    if not (path / INDEX).exists():
        write_index(runs, path)
    return StrategyRuns(runs, path, holder)


def replay_strategies(
    workflow: StrategyRunsSource,
    *,
    min_confidence: float | None = None,
    out: PathLike | None = None,
    strategies: Strategies = (),
    allow_changed_recipe: bool = False,
    progress: OnProgress | None = None,
) -> StrategyRuns:
    """Run every strategy again on its recorded responses, offline. A response that was never recorded is refused.

    `strategies` names the recipes that are no longer where their archives say.
    """
    source, moved = read_workflow(workflow), _named(strategies)
    _require_among(moved, source)
    path, holder = temporary_folder() if out is None else (Path(out), None)
    refuse_existing(path)
    runs: dict[str, Run] = {}
    try:
        for name, run in source.runs.items():
            try:
                runs[name] = replay(
                    run,
                    min_confidence=None if run.info.default_min_confidence is None else min_confidence,
                    out=path / name,
                    recipe=moved.get(name),
                    allow_changed_recipe=allow_changed_recipe,
                    progress=progress,
                )
            except RehearError as error:
                raise RehearError(f"Cannot replay the strategy {name}. {error}") from None
        write_index(runs, path)
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise
    return StrategyRuns(runs, path, holder)


def _arguments(source: RecipeSource, options: dict[str, Any]) -> dict[str, Any]:
    """The recipe, with those of the common options unset that mean nothing to it."""
    recipe, _, black_box = load_subject(source)
    if black_box:
        return {"recipe": source, "model": None, "client": None, "mode": mode_of(options)}
    return {"recipe": recipe} | ({"min_confidence": None} if recipe.min_confidence is None else {})


def _frozen_policies(
    policy: StrategyRunsSource | None, recipes: dict[str, RecipeSource], split: Any
) -> dict[str, Path]:
    if policy is None:
        if split == "held-out":
            raise RehearError(
                "A held-out comparison needs policies that were frozen on a development one. "
                "Compare on the development split first, then pass its folder: --policy DIR."
            )
        return {}
    development = read_workflow(policy)
    _require_among(recipes, development)
    return {name: run.path for name, run in development.runs.items()}


def _require_same_strategies(out: PathLike, recipes: dict[str, RecipeSource]) -> None:
    if Path(out, INDEX).exists() and list(done := read_workflow(out).runs) != list(recipes):
        raise RehearError(f"{out} is a finished comparison of {', '.join(done)}. Use --reuse {out} and a new --out.")


def _named(strategies: Strategies) -> dict[str, RecipeSource]:
    if isinstance(strategies, str):
        strategies = [strategies]
    pairs = strategies.items() if isinstance(strategies, Mapping) else map(_with_name, strategies)
    found: dict[str, RecipeSource] = {}
    for name, source in pairs:
        if not NAME.fullmatch(name):
            raise RehearError(f"{name!r} cannot name a strategy: use up to 64 letters, digits, - and _.")
        if name.casefold() in map(str.casefold, found):  # Their folders would be one on macOS and Windows.
            raise RehearError(f"Two strategies are called {name!r}. Give each its own name, as in NAME=RECIPE.")
        found[name] = source
    return found


def _require_among(recipes: dict[str, RecipeSource], workflow: StrategyRuns) -> None:
    for name in recipes:
        if name not in workflow.runs:
            raise RehearError(
                f"The comparison in {workflow.path} has no strategy {name!r}{did_you_mean(name, workflow.runs)}. "
                f"It has {', '.join(workflow.runs)}."
            )


def _with_name(source: RecipeSource) -> tuple[str, RecipeSource]:
    if isinstance(source, str):
        name, equals, recipe = source.partition("=")
        if equals and NAME.fullmatch(name):
            return name, recipe
    return load_subject(source).recipe.name, source
