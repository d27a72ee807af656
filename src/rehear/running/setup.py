"""From settings to the recipe, model and policy that will run, with every mismatch between them refused."""

import msgspec

from rehear.credentials import Redactor, environment
from rehear.errors import RehearError
from rehear.jsonio import differences, preview
from rehear.models.model import CLIENT_DEFAULT, KEY_VARIABLES, Model
from rehear.models.protocols import wire_for
from rehear.policy import Policy, SelectedOn, SourceMode
from rehear.recipes.loading import Subject, load_subject
from rehear.running.connections import Connections
from rehear.running.settings import CallSettings


class Setup:
    def __init__(self, settings: CallSettings) -> None:
        self.variables = environment()
        self.redactor = Redactor(self.variables)
        self.subject = load_subject(settings.recipe)
        self.recipe = self.subject.recipe
        self.policy = _policy(settings)
        self.wire = wire_for(_model(settings, self.subject, self.policy.selected_on))
        self._settings = settings
        if self.policy.min_confidence is not None and self.recipe.min_confidence is None:
            raise RehearError(f"The recipe {self.recipe.name} has no threshold, so it takes no minimum confidence.")

    def connect(self, *, needs_keys: bool = True) -> Connections:
        variables = self.variables
        if not needs_keys:
            variables = dict.fromkeys([*KEY_VARIABLES, self.wire.model.api_key_env or ""], "unset") | variables
        return Connections(self.subject, self.wire, self._settings, variables, self.redactor)

    def require_frozen_match(self, selected_on: SelectedOn, mode: SourceMode) -> None:
        """A frozen policy is evidence about one recipe and one model, and about no other."""
        if selected_on.source_mode == "fixture" and mode == "live":
            raise RehearError("This policy was chosen on fixtures. Choose one on a live development run.")
        if selected_on.recipe_fingerprint != self.recipe.fingerprint:
            change = (
                "has changed since"
                if selected_on.recipe == self.recipe.name
                else f"is not {selected_on.recipe}, for which"
            )
            raise RehearError(
                f"The recipe {self.recipe.name} {change} this policy was frozen. Freeze a new policy on a development "
                "run; `rehear replay RUN --allow-changed-recipe --out DIR` is free if the requests are the same."
            )
        if change_of_model := model_difference(selected_on.model_settings, self.wire.model):
            raise RehearError(f"This policy was frozen for another model: {change_of_model}.")


def model_difference(before: Model, after: Model) -> str | None:
    for path, *values in differences(before.identity(), after.identity()):
        was, now = ("unset" if value is msgspec.UNSET else preview(value, 200) for value in values)
        return f"its {path} was {was} and is now {now}"
    return None


def _policy(settings: CallSettings) -> Policy:
    if settings.policy is None:
        return Policy(settings.min_confidence)
    if isinstance(settings.policy, Policy):
        settings.policy.verify()
        return settings.policy
    return Policy.read(settings.policy)


def _model(settings: CallSettings, subject: Subject, selected_on: SelectedOn | None) -> Model:
    given = Model(settings.model) if isinstance(settings.model, str) else settings.model or Model()
    if subject.black_box:
        if given != Model(api_key_env=given.api_key_env) or settings.client:
            raise RehearError("A black box is its own model: it takes no --model, model option or client.")
        return msgspec.structs.replace(given, name=subject.black_box.name)
    frozen = selected_on.model_settings if selected_on else None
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
