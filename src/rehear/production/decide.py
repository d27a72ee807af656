"""The same recipe in production: one decision at a time, on the terms of a frozen policy."""

import asyncio
import logging
import re
import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypedDict, Unpack, cast

from typing_extensions import TypeVar

from rehear.archive.records import CaseKey
from rehear.archive.revisions import gates_unmeasured
from rehear.cases.case import recipe_input
from rehear.cases.selection import input_problem
from rehear.errors import ModelError, RehearError, Stopped
from rehear.jsonio import dumps, loads
from rehear.models.exchange import OUTSIDE, Exchange
from rehear.models.model import Model
from rehear.phrasing import some
from rehear.policy import Policy
from rehear.production.logbook import Attempt, Logbook
from rehear.recipes.context import Threshold
from rehear.recipes.identity import Identity, changed_files, located
from rehear.recipes.loading import RecipeSource, in_catalog
from rehear.recipes.modules import importable
from rehear.recipes.recipe import Recipe
from rehear.recipes.watching import stamp_of
from rehear.running.case_runner import decide_under, threshold_for
from rehear.running.engine import run_blocking
from rehear.running.recording import Callee, RecipeRun, Recording
from rehear.running.settings import CallSettings, PathLike, Setup
from rehear.running.sources import Connections, Live
from rehear.running.watchdog import Watchdog
from rehear.scoring.answer_key import is_ready, value_at

Result = TypeVar("Result", default=Any)

_LOG = logging.getLogger("rehear")
_CONCURRENCY = 64
"""An application's own traffic sets the pace, so the cautious default of an evaluation would only queue it."""
_VERDICT = re.compile(
    r"(?<![a-z])(un|in|dis)?(allow|deny|denie|approve|reject|accept|block|permit|refuse|decline|safe|valid|pass|fail"
    r"|grant|correct|complete|match|eligible|compliant|supported|toxic|harmful|harmless|destructive|dangerous|risky"
    r"|proceed|stop|run|execute|escalate|review|flag|ok|yes|no|not|true|false|ask)(e?d|es)?(?![a-z])",
    re.IGNORECASE,
)
_ASKS_WHETHER = re.compile(
    r"\W*(should|may|can|must|is|are|does|do|did|has|have|will|would)\b(?!.* or )", re.IGNORECASE
)
_NO_JUDGE = (
    "{} is a judgement, and the default model only tells topics apart: it would be sure and wrong. "
    "Name a model, or a frozen policy that has measured one. The model `local` may be named too."
)


class _Function(Protocol):
    __name__: str


NameOrBlackBox = PathLike | Callable[[Any], Any] | _Function
"""A recipe's name, or a black box. `Callable[..., Any]` would match a `Recipe` too, and so lose its result's type."""


class DecideOptions(TypedDict, total=False):
    """As for `evaluate`, apart from those of the log."""

    model: Model | str | None
    policy: Policy | PathLike | None
    min_confidence: float | None
    concurrency: int
    retries: int
    timeout: float | None
    client: Callable[[dict[str, Any]], Any] | None
    log: PathLike | None
    """A folder in which to record every decision. Several processes can share it."""
    log_text: bool
    """False leaves out inputs, requests, responses, error messages, and whatever in a result may quote them."""
    log_labels: Sequence[str]
    """Result paths that hold a label although their type does not say so. They are logged even without text."""


@dataclass(frozen=True)
class Decided(Generic[Result]):
    id: str
    """By which the log knows the decision, and a label can be joined to it."""
    result: Result


class Decider(Generic[Result]):
    """A recipe that is ready to decide, for an async application. Make one at start-up, and await it for each input.

    It refuses a frozen policy whose recipe or model is not this one.
    """

    def __init__(self, recipe: Recipe[Any, Result] | NameOrBlackBox, **options: Unpack[DecideOptions]) -> None:
        options.setdefault("concurrency", _CONCURRENCY)
        log, text, labels = options.pop("log", None), options.pop("log_text", True), options.pop("log_labels", ())
        settings = CallSettings(cast(RecipeSource, recipe), **cast(Any, options))
        self._setup = setup = Setup(settings, watched=False)
        self._selected_on = selected_on = setup.policy.selected_on
        if selected_on:
            setup.require_frozen_match(selected_on, "fixture" if settings.client else "live")
        if setup.model_is_default and in_catalog(setup.recipe) and not setup.recipe.topical:
            raise RehearError(_NO_JUDGE.format(f"The recipe {setup.recipe.name}"))
        files = selected_on.identity.read if selected_on and selected_on.identity else {}
        paths = {name: located(name, setup.subject.code.folder) for name in files}
        self._stamps = {name: (path, stamp_of(path)) for name, path in paths.items()}
        model = setup.open(setup.wire).ready()
        if selected_on:
            setup.require_frozen_model(selected_on, model.endpoint)
        self._connections = {threading.current_thread(): Connections(setup, model)}
        self._lock = threading.Lock()
        self._warned: set[str] = set()
        self._logbook = None if log is None else Logbook(log, setup, model.endpoint, text=text, labels=labels)

    async def __call__(self, given: Any, *, id: str | None = None) -> Result:
        """The recipe's own result. `given` is a dict or a value of the recipe's input type.

        The log knows the decision by `id`, such as a ticket's, or else by a random one.
        """
        if self._logbook is None:
            return await self._decide(given, Attempt())
        with self._logbook.entry(_id_or_new(id)) as attempt:
            return await self._decide(given, attempt)

    async def decide(self, given: Any, *, id: str | None = None) -> Decided[Result]:
        """The same, with the decision's id beside its result."""
        id = _id_or_new(id)
        return Decided(id, await self(given, id=id))

    @property
    def unlogged(self) -> int:
        """How many decisions this process could not log, as when the disk was full."""
        return self._logbook.writer.unlogged if self._logbook else 0

    async def _decide(self, given: Any, attempt: Attempt) -> Result:
        setup = self._setup
        fields = loads(dumps(given))
        if not isinstance(fields, dict):
            raise RehearError("The input must be a JSON object.")
        attempt.input = fields  # As it was given, should the next line refuse it.
        attempt.input = fields = self._with_shared_inputs(fields)
        # A pydantic model need not read back its own dump: aliases may differ, and validators would run twice.
        validated = type(given) is setup.recipe.input_type and hasattr(given, "model_dump")
        if not validated and (problem := input_problem(fields, setup.recipe)[1]):
            raise RehearError(setup.redactor.text(f"Cannot decide: {problem}"))
        threshold = threshold_for(setup.recipe, fields, setup.policy)
        topics_only = setup.model_is_default and (setup.subject.is_built_in or not setup.recipe.topical)
        terms = _Terms(Live(self._own_connections()), threshold, self._unmeasured, topics_only)
        if edited := self._edited():
            terms.breach(f"{some(edited, 3)} has changed since the policy was frozen.")
        recording = Recording(("", 0), setup.redactor)
        watchdog = None if setup.subject.is_built_in else Watchdog(setup.timeout_for(None))

        async def run_under(threshold: Threshold) -> RecipeRun:
            attempt.run = run = RecipeRun(setup.wire, recording, threshold, terms)
            await run.run(setup.recipe, given if validated else recipe_input(fields), watchdog)
            return run

        with importable(setup.subject.code.import_path):
            first = await run_under(threshold)
            run = await decide_under(setup.policy, first, setup.recipe, run_under)
        if run is not first and value_at(first.result, path := setup.policy.label_path, ...) is ...:
            self._warn(f"The result has nothing at {path}, where the policy looks for its label.")
        if terms.refusal:
            raise RehearError(terms.refusal)
        if isinstance(run.error, Stopped):  # There is no run to stop, only this decision.
            raise ModelError(run.error.message)
        if run.error:
            raise run.error
        if terms.breached_by:
            attempt.is_unmeasured = True
            self._keep_from_going_through(run.result, terms.breached_by)
        return cast(Result, run.returned)

    def _with_shared_inputs(self, fields: dict[str, Any]) -> dict[str, Any]:
        if not (self._selected_on and (shared := self._selected_on.shared_inputs)):
            return fields
        if other := self._selected_on.other_input(shared | fields):
            # A value of the input's type spells out the defaults that the cases left out.
            typed = loads(dumps(input_problem(fields | shared, self._setup.recipe)[0])) or {}
            if any(fields.get(name, value) not in (value, typed.get(name, value)) for name, value in shared.items()):
                raise RehearError(f"Cannot decide: {other} Leave it out, and the policy supplies it.")
        return fields | shared

    def _edited(self) -> list[str]:
        """The files that were measured, and have been changed under the running application."""
        touched = [name for name, (path, stamp) in self._stamps.items() if stamp_of(path) != stamp]
        if not (touched and self._selected_on):
            return []
        if not (changes := changed_files(self._selected_on.identity or Identity(), self._setup.subject.code.folder)):
            self._stamps = {name: (path, stamp_of(path)) for name, (path, _) in self._stamps.items()}
        return changes

    def _unmeasured(self, exchange: Exchange) -> str | None:
        if self._selected_on is None or exchange.response is None or exchange.target == OUTSIDE:
            return None
        if gates_unmeasured(self._selected_on, exchange):
            return "The policy was frozen by a release that found no usable confidence in such an answer."
        measured, model = self._selected_on.returned_models, exchange.usage.model
        if model in measured or (model is None and (not measured or exchange.target or self._setup.subject.black_box)):
            return None
        names = ", ".join(measured) or "an unnamed model"
        return f"The answer came from {model or 'an unnamed model'}, but the policy measured only {names}."

    def _keep_from_going_through(self, result: Any, reason: str) -> None:
        """`ctx.confident` has said no since the breach. A recipe that went ahead without asking cannot be trusted."""
        reason = self._setup.redactor.text(reason)
        if is_ready(self._setup.recipe.scorer, result):
            raise ModelError(f"{reason} The decision does not go through.", "unmeasured")
        self._warn(reason)

    def _warn(self, reason: str) -> None:
        if reason not in self._warned:
            self._warned.add(reason)
            _LOG.warning("%s Such decisions go to review until a new policy is frozen.", reason)

    def _own_connections(self) -> Connections:
        """Queues belong to one event loop, so each thread has its own, which it leaves to a later one."""
        if (thread := threading.current_thread()) not in self._connections:
            with self._lock:
                ended = next((other for other in self._connections if not other.is_alive()), None)
                setup = self._setup
                own = self._connections.pop(ended) if ended else Connections(setup, setup.open(setup.wire))
                self._connections[thread] = own
        return self._connections[thread]

    async def close(self) -> None:
        """Close the connections, and give the log a few seconds to write what is waiting."""
        if self._logbook:
            await asyncio.to_thread(self._logbook.writer.flush)
        await self._disconnect()

    async def _disconnect(self) -> None:
        for connections in list(self._connections.values()):
            await connections.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


@dataclass
class _Terms:
    """The source of one decision's responses. Once anything is not as it was measured, nothing is confident."""

    live: Live
    threshold: Threshold
    unmeasured: Callable[[Exchange], str | None]
    topics_only: bool
    breached_by: str | None = None
    refusal: str | None = None

    def breach(self, reason: str) -> None:
        self.breached_by = self.breached_by or reason
        self.threshold.close()

    async def answer(self, case: CaseKey, callee: Callee, request: bytes, exchange: Exchange) -> None:
        if self.topics_only and exchange.target is None and not _is_topical(loads(request)):
            self.refusal = _NO_JUDGE.format("A yes or no, a score, or a choice among verdicts")
            exchange.abandon(self.refusal)
            return
        await self.live.answer(case, callee, request, exchange)
        if reason := self.unmeasured(exchange):
            self.breach(reason)

    def keep(self, case: CaseKey, exchange: Exchange) -> None:
        """Nothing is stored."""


def _id_or_new(given: object) -> str:
    return str(uuid.uuid4() if given in (None, "") else given)


def _is_topical(request: Any) -> bool:
    questions = request.get("questions") if isinstance(request, dict) else None
    for question in questions.values() if isinstance(questions, dict) else ():
        match question:
            case {"type": "choice", "criteria": dict(options), "instructions": asked}:
                verdicts = sum(bool(_VERDICT.search(label)) for label in options)
                if verdicts >= max(2, len(options) / 2) or _ASKS_WHETHER.match(str(asked)):
                    return False
            case _:
                return False
    return True


def decide(
    recipe: Recipe[Any, Result] | NameOrBlackBox, given: Any, *, id: str | None = None, **options: Unpack[DecideOptions]
) -> Result:
    """Make one decision from ordinary code, and return the recipe's own result."""
    decider = Decider(recipe, **options)

    async def once() -> Result:
        try:
            return await decider(given, id=id)
        finally:
            await decider._disconnect()  # To close it would be to wait for the log's disk.

    return run_blocking(once())
