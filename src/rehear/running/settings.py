"""What a caller can ask of a run."""

import functools
import inspect
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ParamSpec, TypeVar, get_args

from rehear.archive.records import CaseKey
from rehear.cases.case import Split
from rehear.cases.source import CaseSource
from rehear.errors import RehearError
from rehear.models.exchange import Exchange
from rehear.models.model import Model
from rehear.models.prices import PriceSource
from rehear.policy import DEFAULT_TARGET_ACCURACY, Policy, SourceMode, check_target
from rehear.recipes.loading import RecipeSource
from rehear.reports.run import RunSource
from rehear.running.placement import Placement

P = ParamSpec("P")
S = TypeVar("S")
R = TypeVar("R")

PathLike = str | os.PathLike[str]
OnProgress = Callable[[int, int], None]
"""Called with the number of cases done, and the total."""

MAX_CONCURRENCY = 1024


@dataclass(frozen=True)
class CallSettings:
    """What evaluation and production share: which recipe, which model, which policy, and how to call."""

    recipe: RecipeSource
    _: KW_ONLY
    model: Model | str | None = None
    """The frozen policy's model if there is one, and otherwise `local`."""
    policy: Policy | PathLike | None = None
    min_confidence: float | None = None
    """Short for `policy=Policy(min_confidence)`."""
    concurrency: int = 4
    retries: int = 2
    timeout: float = 60
    """Seconds for each attempt."""
    client: Callable[[dict[str, Any]], Any] | None = None
    """A function, sync or async, from a request's body to a response's. It takes the place of every model."""

    def __post_init__(self) -> None:
        if self.policy is not None and self.min_confidence is not None:
            raise RehearError("Give --policy or --min-confidence, not both.")
        if not isinstance(self.policy, Policy | str | os.PathLike | None):
            raise RehearError("policy must be a rehear.Policy, such as `run.policy`, or the path of one.")
        if self.client is not None and not callable(self.client):
            raise RehearError("client must be a function from a request to a response.")
        _check_count("--concurrency", self.concurrency, 1, MAX_CONCURRENCY)
        _check_count("--retries", self.retries, 0, 20)
        if not 0 < self.timeout <= 86_400:
            raise RehearError(f"--timeout must be above 0 and at most 86,400 seconds, not {self.timeout!r}.")


@dataclass(frozen=True)
class Settings(CallSettings, Placement):
    cases: CaseSource
    """A case file, or `Case` objects or dicts."""
    _: KW_ONLY
    out: PathLike | None = None
    """A new folder for the archive. Without it, a live run goes under `.rehear/runs` and a fixture is temporary."""
    split: Split = "development"
    mode: SourceMode | None = None
    """`fixture` when there is a `client`, and otherwise `live`."""
    prices: PriceSource | None = None
    target_accuracy: float = DEFAULT_TARGET_ACCURACY
    max_cases: int = 1000
    max_requests: int = 1000
    """New logical calls in this invocation. Retries and reused responses do not count."""
    budget: float | None = None
    """Dollars."""
    budget_ledger: PathLike | None = None
    """A file through which several runs share the budget."""
    repeats: int = 1
    resume: bool = False
    reuse: RunSource | Sequence[RunSource] = ()
    share: Sequence[RunSource] = ()
    """Like `reuse`, except that a request which failed there fails here too, so that the runs can be compared."""
    looks: PathLike | None = None
    """The ledger of held-out looks; `rehear-looks.jsonl` in the project's root by default."""
    imported: Callable[[CaseKey], Exchange] | None = None
    """Each case's one exchange with the model, as another tool captured it. The model is then `capture:NAME`."""
    acceptance: dict[str, Any] | None = None
    """Criteria to archive before the first call, as `rehear suite` does with those of `dataset.json`."""
    progress: OnProgress | None = None
    on_spend: Callable[[float], None] | None = None
    """Called with the dollars that each new response cost, where `prices` can tell."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_placement()
        if self.split not in get_args(Split):
            raise RehearError(f"--split is development or held-out, not {self.split!r}.")
        if self.mode not in (None, *get_args(SourceMode)):
            raise RehearError(f"--mode is live or fixture, not {self.mode!r}.")
        _check_count("--max-cases", self.max_cases, 1)
        _check_count("--max-requests", self.max_requests, 0)
        _check_count("--repeats", self.repeats, 1, 1000)
        check_target(self.target_accuracy)
        if self.budget is not None and not 0 < self.budget <= 1e9:
            raise RehearError(f"--budget must be a number of dollars above 0, not {self.budget!r}.")
        if self.budget_ledger is not None and self.budget is None:
            raise RehearError("--budget-ledger needs --budget.")
        if self.resume and self.out is None:
            raise RehearError("--resume needs the --out of the run to continue.")


def _check_count(name: str, value: int, least: int, most: float = math.inf) -> None:
    if type(value) is not int or not least <= value <= most:
        bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise RehearError(f"{name} must be a whole number, {bounds}, not {value!r}.")


def taking(settings: Callable[P, S]) -> Callable[[Callable[[S], R]], Callable[P, R]]:
    """Let callers pass the fields of a settings class as a function's own arguments, with their types intact."""

    def decorate(function: Callable[[S], R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            return function(settings(*args, **kwargs))

        returns = inspect.signature(function).return_annotation
        vars(call)["__signature__"] = inspect.signature(settings).replace(return_annotation=returns)
        return call

    return decorate
