"""What a caller can ask of a run, and the recipe, model and policy that come of it."""

import functools
import inspect
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, ParamSpec, TypeVar, get_args

import msgspec

from rehear.cases.case import Split
from rehear.cases.source import CaseSource
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError
from rehear.jsonio import differences, preview
from rehear.models.endpoints import open_transport
from rehear.models.exchange import Request, Response
from rehear.models.model import CLIENT_DEFAULT, KEY_VARIABLES, ConfidenceSource, Model
from rehear.models.prices import PriceSource
from rehear.models.protocols import wire_for
from rehear.models.transport import FunctionTransport, Places, Transport
from rehear.models.wire import Wire
from rehear.phrasing import some
from rehear.policy import DEFAULT_TARGET_ACCURACY, LOG_ALONE, Policy, SelectedOn, SourceMode, check_target
from rehear.recipes.calling import adapt
from rehear.recipes.judge import Judge
from rehear.recipes.loading import RecipeSource, Subject, load_subject
from rehear.recipes.matching import Match
from rehear.reports.run import RunSource

P = ParamSpec("P")
S = TypeVar("S")
R = TypeVar("R")

PathLike = str | os.PathLike[str]
OnProgress = Callable[[int, int], None]
"""Called with the number of cases done, and the total."""

MAX_CONCURRENCY = 1024
USUAL_LIMIT = 1000
"""Of cases and of calls, where they may cost money."""
_TIMEOUT_SECONDS = 60
_CHAT_TIMEOUT_SECONDS = 600
"""As in the vendors' SDKs. A slow reply that is given up on is still billed."""


@dataclass(frozen=True, kw_only=True)
class Placement:
    executor: Literal["local", "ray"] = "local"
    """`ray` spreads recipes, plain functions and the embedded model over processes or machines."""
    ray_address: str | None = None
    """A cluster to join. Without it, a private instance is started."""
    workers: int | None = None
    """How many Ray workers; one for each CPU by default."""

    def check_placement(self) -> None:
        if self.executor not in ("local", "ray"):
            raise RehearError(f"--executor is local or ray, not {self.executor!r}.")
        if self.executor == "local" and (self.ray_address is not None or self.workers is not None):
            raise RehearError("--ray-address and --workers need --executor ray.")
        if self.workers is not None and not 1 <= self.workers <= 10_000:
            raise RehearError(f"--workers must be from 1 to 10,000, not {self.workers!r}.")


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
    timeout: float | None = None
    """Seconds for each attempt, and for a recipe to hang. By default 600 for a chat model, and otherwise 60."""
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
        if self.timeout is not None and not 0 < self.timeout <= 86_400:
            raise RehearError(f"--timeout must be above 0 and at most 86,400 seconds, not {self.timeout!r}.")


@dataclass
class RequestCount:
    """The calls that have counted towards a limit."""

    requests: int = 0


@dataclass(frozen=True)
class Settings(CallSettings, Placement):
    cases: CaseSource
    """A case file, or `Case` objects or dicts."""
    _: KW_ONLY
    out: PathLike | None = None
    """A new folder for the archive. Without it, a live run goes under `.rehear/runs` and a fixture is temporary."""
    split: Split = "development"
    sample: int | None = None
    """Evaluate only a seeded sample of whole development families, with at most this many cases."""
    match: Match | None = None
    """When an answer counts as its label, by result path, as in `{"tags": "set"}`. A frozen policy brings its own."""
    judge: Judge | None = None
    """The model and the rubric for the paths whose rule is `judge`."""
    mode: SourceMode | None = None
    """`fixture` when there is a `client` or a `source`, and otherwise `live`."""
    prices: PriceSource | None = None
    target_accuracy: float = DEFAULT_TARGET_ACCURACY
    max_cases: int | None = None
    """A larger split is refused. By default 1,000, unless the model is local and so costs nothing."""
    max_requests: int | None = None
    """New calls in this invocation, without retries. By default 1,000 of those that are not to a local model."""
    budget: float | None = None
    """Dollars."""
    budget_ledger: PathLike | None = None
    """A file through which several runs share the budget."""
    repeats: int = 1
    resume: bool = False
    reuse: RunSource | Sequence[RunSource] = ()
    share: Sequence[RunSource] = ()
    """Like `reuse`, except that a request which failed there fails here too, so that the runs can be compared."""
    sent: RequestCount = field(default_factory=RequestCount)
    """Runs that are given the same one share `max_requests`."""
    looks: PathLike | None = None
    """The ledger of held-out looks; `rehear-looks.jsonl` in the project's root by default."""
    source: Callable[[Request], Response | None] | None = None
    """Responses that were had elsewhere, as from a batch job or a cache. Where it gives None, the model is asked."""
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
        if self.sample is not None:
            _check_count("--sample", self.sample, 1)
            if self.split == "held-out":
                raise RehearError("--sample is for development cases. Even a glance at held-out ones spends them.")
        if self.max_cases is not None:
            _check_count("--max-cases", self.max_cases, 1)
        if self.max_requests is not None:
            _check_count("--max-requests", self.max_requests, 0)
        _check_count("--repeats", self.repeats, 1, 1000)
        check_target(self.target_accuracy)
        if self.budget is not None and not 0 < self.budget <= 1e9:
            raise RehearError(f"--budget must be a number of dollars above 0, not {self.budget!r}.")
        if self.budget_ledger is not None and self.budget is None:
            raise RehearError("--budget-ledger needs --budget.")
        if self.resume and self.out is None:
            raise RehearError("--resume needs the --out of the run to continue.")


def most_cases(settings: Settings, model: Model) -> float:
    return settings.max_cases or (math.inf if model.vendor == "local" and not settings.client else USUAL_LIMIT)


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


class Setup:
    """The recipe, model and policy that will run, with every mismatch between them refused."""

    def __init__(self, settings: CallSettings, *, watched: bool) -> None:
        self.settings = settings
        self.variables = environment()
        self.redactor = Redactor(self.variables)
        try:
            self.subject = load_subject(settings.recipe, watched=watched)
        except RehearError as error:  # It may have loaded a key before it failed.
            raise RehearError(Redactor(os.environ).text(str(error))) from None
        self.subject.share_secrets(self.redactor)
        self.recipe = self.subject.recipe
        self.policy = policy_of(settings)
        self.wire = wire_for(_model(settings, self.subject, self.policy.selected_on))
        self.redactor.spare(self.wire.model.name)
        if self.policy.unfrozen != Policy() and self.recipe.min_confidence is None:
            raise RehearError(f"The recipe {self.recipe.name} has no threshold, so it takes no minimum confidence.")

    @property
    def model_is_default(self) -> bool:
        """Whether it is the embedded model only because nobody chose one."""
        given = self.settings.model
        is_named = given if isinstance(given, str) else given and given.name
        return self.wire.model.name == "local" and not (is_named or self.policy.selected_on)

    @property
    def model_computes(self) -> bool:
        """Whether the run's own model works its answers out here, rather than fetching them."""
        black_box = self.subject.black_box
        computes = black_box.function if black_box else self.wire.model.vendor == "local"
        return bool(computes) and self.settings.client is None

    def timeout_for(self, wire: Wire | None) -> float:
        """For an attempt at a model, or with None for the user's own code."""
        is_chat = wire and wire.model.confidence in get_args(ConfidenceSource) and self.settings.client is None
        return self.settings.timeout or (_CHAT_TIMEOUT_SECONDS if is_chat else _TIMEOUT_SECONDS)

    def do_without_keys(self) -> None:
        """For a run that will send nothing."""
        names = filter(None, [*KEY_VARIABLES, self.wire.model.api_key_env])
        self.variables = dict.fromkeys(names, "unset") | self.variables

    def open(self, wire: Wire) -> Transport:
        settings, timeout, variables = self.settings, self.timeout_for(wire), self.variables
        if settings.client is not None:
            return FunctionTransport(settings.client, "client", timeout, Places(settings.concurrency))
        black_box = self.subject.black_box if wire is self.wire else None
        if black_box and black_box.function:
            return FunctionTransport(adapt(black_box.function), black_box.name, timeout, Places(settings.concurrency))
        if black_box and black_box.arguments:
            from rehear.models.command import CommandTransport
            from rehear.relaying.loopback import Upstream

            return CommandTransport(black_box.arguments, black_box.name, timeout, Upstream(variables, timeout))
        opener = black_box.open if black_box and black_box.open else open_transport
        return opener(wire, variables, self.redactor, timeout)

    def require_frozen_match(self, selected_on: SelectedOn, mode: SourceMode) -> None:
        """A frozen policy is evidence about one recipe and one model, and about no other."""
        if selected_on.source_mode == "fixture" and mode == "live":
            raise RehearError("This policy was chosen on fixtures. Choose one on a live development run.")
        if selected_on.model.startswith(LOG_ALONE):
            raise RehearError(
                "This policy was certified on a log, and does not say what made the predictions. "
                "Certify the log again with --application, which ties the policy to that code."
            )
        advice = "Freeze a new policy on a development run"
        if not self.subject.black_box:
            advice += "; `rehear replay RUN --allow-changed-recipe --out DIR` is free if the requests are the same"
        if selected_on.recipe_fingerprint != self.recipe.fingerprint:
            is_same = selected_on.recipe == self.recipe.name
            change = "has changed since" if is_same else f"is not {selected_on.recipe}, for which"
            raise RehearError(f"The recipe {self.recipe.name} {change} this policy was frozen. {advice}.")
        was, now = selected_on.model_settings, self.wire.model
        # A folder may be moved. `require_frozen_model` holds it to what it contains.
        is_moved = was.name.startswith("local:") and now.name.startswith("local:") and not self.settings.client
        if not is_moved and (change_of_model := model_difference(was, now)):
            raise RehearError(f"This policy was frozen for another model: {change_of_model}.")
        if changes := self.subject.changes(selected_on):
            what = "The application" if self.subject.black_box else f"The recipe {self.recipe.name}"
            raise RehearError(f"{what} has changed since this policy was frozen ({some(changes, 3)}). {advice}.")

    def require_frozen_model(self, selected_on: SelectedOn, endpoint: str) -> None:
        """A local model is known before it answers: by a digest of its files, which ends its endpoint."""
        measured = [name.rpartition("@")[2] for name in selected_on.returned_models if "@" in name]
        is_known = self.wire.model.name.startswith("local:") and "@" in endpoint and measured
        if is_known and endpoint.rpartition("@")[2] not in measured:
            raise RehearError(
                f"This policy was frozen for another model: {self.wire.model.name} is now {endpoint}, and the policy "
                f"measured {', '.join(selected_on.returned_models)}. Freeze a new policy on a development run."
            )


def model_difference(before: Model, after: Model) -> str | None:
    for path, *values in differences(before.identity(), after.identity()):
        was, now = ("unset" if value is msgspec.UNSET else preview(value, 200) for value in values)
        return f"its {path} was {was} and is now {now}"
    return None


def policy_of(settings: CallSettings) -> Policy:
    if settings.policy is None:
        return Policy(settings.min_confidence)
    if isinstance(settings.policy, Policy):
        settings.policy.verify()
        return settings.policy
    return Policy.read(settings.policy)


def _model(settings: CallSettings, subject: Subject, selected_on: SelectedOn | None) -> Model:
    given = Model(settings.model) if isinstance(settings.model, str) else settings.model or Model()
    frozen = selected_on.model_settings if selected_on else None
    if subject.black_box:
        if given != Model(api_key_env=given.api_key_env, confidence=given.confidence) or settings.client:
            raise RehearError("A black box is its own model: it takes no --model, model option or client.")
        if given.confidence in get_args(ConfidenceSource):
            raise RehearError("For a black box, --confidence is a path in its answer, such as intent.confidence.")
        path = given.confidence or (frozen.confidence if frozen and frozen.vendor == "black-box" else None)
        return msgspec.structs.replace(given, name=subject.black_box.name, confidence=path)
    if frozen is None or given.name not in ("", frozen.name):
        return msgspec.structs.replace(given, name=given.name or (CLIENT_DEFAULT if settings.client else "local"))
    # A file never decides where a key or a case is sent.
    if frozen.base_url and not (given.base_url or settings.client):
        raise RehearError(f"This policy was frozen on {frozen.base_url}. Say where that model is now with --base-url.")
    return msgspec.structs.replace(
        given,
        name=frozen.name,
        options=given.options or frozen.options,
        confidence=given.confidence or frozen.confidence,
        samples=given.samples or (frozen.samples if given.confidence in (None, frozen.confidence) else None),
    )
