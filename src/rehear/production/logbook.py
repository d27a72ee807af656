"""What is logged of a decision."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from rehear.archive.decision_writer import DecisionWriter
from rehear.archive.decisions import Decision, DecisionRecord, Deployment
from rehear.archive.records import Checkpoint, Row
from rehear.cases.case import Case
from rehear.errors import RehearError
from rehear.models.connection import MAX_ERROR_LENGTH
from rehear.recipes.decided import DecidedPaths
from rehear.recipes.loading import locate
from rehear.running.case_runner import failure_of
from rehear.running.recording import RecipeRun
from rehear.running.settings import PathLike, Setup
from rehear.scoring.stored import spec_of
from rehear.version import VERSION

_LOG = logging.getLogger("rehear")
_NO_LABELS = (
    "Any part of the result of %s might quote a case, so a log without text cannot say what was decided. "
    "Name the paths that hold only labels in log_labels."
)


@dataclass
class Attempt:
    """A decision, as far as it got."""

    input: dict[str, Any] = field(default_factory=dict)
    run: RecipeRun | None = None
    is_unmeasured: bool = False


class Logbook:
    def __init__(self, path: PathLike, setup: Setup, endpoint: str, *, text: bool, labels: Sequence[str]) -> None:
        if not isinstance(text, bool):  # The word "false", from a variable of the environment, would log the text.
            raise RehearError(f"log_text is True or False, not {text!r}.")
        self._setup = setup
        self._has_text = text
        self._has_warned = False
        recipe, selected_on = setup.recipe, setup.policy.selected_on
        named = [labels] if isinstance(labels, str) else list(labels)
        certified = (selected_on and selected_on.paths) or ()
        self._labels = DecidedPaths(recipe.scorer, [*named, *filter(None, [setup.policy.label_path])], only=certified)
        for pattern in named:
            if problem := self._labels.key.path_problem(pattern.replace("*", "0")):
                raise RehearError(f"log_labels names the path {pattern!r}, which {problem}.")
        self._shared_names = set(_names_in(selected_on.shared_inputs if selected_on else None))
        deployment = Deployment(
            package_version=VERSION,
            source_mode="fixture" if setup.settings.client else "live",
            recipe=recipe.name,
            recipe_location=locate(recipe),
            recipe_fingerprint=recipe.fingerprint,
            recipe_settings=recipe.settings,
            signature=setup.subject.signature,
            identity=(selected_on and selected_on.identity) or setup.subject.code.identity(),
            scorer=spec_of(recipe.scorer),
            model_settings=setup.wire.model.public(),
            endpoint=endpoint,
            timeout=setup.timeout_for(None),
            policy=setup.policy,
            default_min_confidence=recipe.min_confidence,
            has_text=text,
        )
        self.writer = DecisionWriter(path, deployment, setup.redactor)

    @contextmanager
    def entry(self, decision_id: str) -> Iterator[Attempt]:
        """Log the attempt however it ends, and never be the reason that it fails."""
        attempt, failure = Attempt(), None
        try:
            yield attempt
        except BaseException as error:
            failure = error
            raise
        finally:
            try:
                self._add(decision_id, attempt, failure)
            except Exception as error:
                self.writer.count_unlogged(error)

    def _add(self, decision_id: str, attempt: Attempt, failure: BaseException | None) -> None:
        run = attempt.run
        exchanges = run.recording.exchanges if run else []
        case = Case(id=decision_id, input=attempt.input if self._has_text else {}, expected={})
        row = Row.unscored(case, 0, "", exchanges, round(run.duration_ms, 2) if run else 0)
        if failure:
            message, row.code = self._failure(failure, run)
            row.error = self._setup.redactor.text(message)[:MAX_ERROR_LENGTH] if self._has_text else ""
        elif run:
            mark = self._labels.key.mark(run.result, {})
            row.ready, row.confidence = mark.ready, mark.confidence
            if self._has_text:
                row.result, row.actual = run.result, self._labels.of(run.result)
            else:
                row.actual = self._labels.without_text(run.result, self._shared_names)
            if not (row.actual or self._has_text or self._has_warned):
                self._has_warned = True
                _LOG.warning(_NO_LABELS, self._setup.recipe.name)
            row.code = "unmeasured" if attempt.is_unmeasured else None
        models = tuple(dict.fromkeys(call.model for call in row.calls if call.model))
        self.writer.add(
            Decision(decision_id, 0, row.status, row.confidence, row.actual or {}, models, row.code),
            DecisionRecord(Checkpoint(case, exchanges if self._has_text else [], row.duration_ms), row),
        )

    def _failure(self, error: BaseException, run: RecipeRun | None) -> tuple[str, str]:
        if isinstance(error, asyncio.CancelledError | KeyboardInterrupt) and not (run and run.error):
            return "The application gave up on the decision.", "cancelled"
        message, code = failure_of(error, self._setup.recipe)
        return message, code if run else "invalid-input"


def _names_in(shared: Any) -> Iterator[str]:
    """The keys and the listed words of the inputs that a policy supplies, such as the names of its routes."""
    for value in shared.values() if isinstance(shared, dict) else ():
        if isinstance(value, dict | list):
            yield from (name for name in value if isinstance(name, str))
