"""`evaluate` and `estimate` with a list of models: one run for each, under one budget and one limit of requests."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from msgspec.structs import replace

from rehear.cases.source import CaseSource
from rehear.errors import RehearError, Stopped
from rehear.models.model import Model
from rehear.recipes.loading import RecipeSource
from rehear.reports.run import Run
from rehear.running.estimate import Estimate
from rehear.running.estimate import estimate as estimate_one
from rehear.running.evaluate import evaluate as evaluate_one
from rehear.running.series import Series, destination, runs_in
from rehear.running.settings import RequestCount

P = ParamSpec("P")
R = TypeVar("R")

Models = list[str] | list[Model] | list[Model | str] | tuple[Model | str, ...]


class _OneOrSeveral(Protocol[P, R]):
    @overload
    def __call__(self, recipe: RecipeSource, cases: CaseSource, *, model: Models, **options: Any) -> list[R]: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


def _either(one: Callable[P, R], several: Callable[..., list[R]]) -> _OneOrSeveral[P, R]:
    @functools.wraps(one)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (several if isinstance(kwargs.get("model"), list | tuple) else one)(*args, **kwargs)

    return call


def _evaluate_each(recipe: RecipeSource, cases: CaseSource, *, model: Models, **options: Any) -> list[Run]:
    models, out = _named(model, options), options.pop("out", None)
    path, holder = destination(out, models, options)
    series = Series(path, share=True, **_for_all(recipe, cases, options))
    judges = [series.add(name, model=each).judge for name, each in models.items()]
    if any(judge != judges[0] for judge in judges):
        raise RehearError("Each model would judge its own answers. Name one for them all with --judge.")
    try:
        runs = [run for _, run in series]
    except Stopped as error:
        raise Stopped(error.message, path) from None
    for run in runs:
        run.folder.holder = holder
    return runs


def _estimate_each(recipe: RecipeSource, cases: CaseSource, *, model: Models, **options: Any) -> list[Estimate]:
    models, out = _named(model, options), options.pop("out", None)
    options = _for_all(recipe, cases, options) | {"sent": RequestCount()}
    return [estimate_one(model=each, out=out and Path(out, name), **options) for name, each in models.items()]


def _for_all(recipe: RecipeSource, cases: CaseSource, options: dict[str, Any]) -> dict[str, Any]:
    cases = list(cases) if isinstance(cases, Iterator) else cases
    return options | {"recipe": recipe, "cases": cases, "reuse": runs_in(options.get("reuse", ()))}


def _named(given: Models, options: dict[str, Any]) -> dict[str, Model]:
    models = [Model(model) if isinstance(model, str) else model for model in given]
    if not models:
        raise RehearError("The list of models is empty.")
    if twice := [model.name for model in models if models.count(model) > 1]:
        raise RehearError(f"The model {twice[0]} is given twice. To ask it again, use --repeats.")
    if options.get("split") == "held-out":
        raise RehearError("Held-out cases test the one model that was chosen, so they take one --model.")
    return dict(zip(Series.names_for(model.name for model in models), models, strict=True))


def with_each_name(settings: Model, names: Sequence[str]) -> list[Model]:
    """The same settings for several models, apart from a local one, which takes none."""
    models = [Model(name) if Model(name).vendor == "local" else replace(settings, name=name) for name in names]
    if settings.api_key_env and not settings.base_url and len({model.vendor for model in models} - {"local"}) > 1:
        raise RehearError("--api-key-env would send one key to several providers. Leave it out: each has its own.")
    return models


evaluate = _either(evaluate_one, _evaluate_each)
estimate = _either(estimate_one, _estimate_each)
