"""A dataset: a folder that holds `dataset.json` and `cases.jsonl`."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from rehear.cases.case import Split
from rehear.cases.selection import Selection
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError
from rehear.evidence.acceptance import Criteria
from rehear.evidence.config import DatasetOptions, Options, with_suggestion
from rehear.jsonio import Record, read_file
from rehear.models.model import Model
from rehear.phrasing import did_you_mean
from rehear.recipes.loading import RecipeSource, Subject, load_subject
from rehear.recipes.recipe import Recipe

CARD, CASES = "dataset.json", "cases.jsonl"

_NAMES_A_FILE = re.compile(r"(?!cmd:|https?:).*\.(toml|py:[\w.]+)", re.IGNORECASE)


class Card(Record, kw_only=True):
    """`dataset.json`. Any other key is the author's own."""

    recipe: str
    """As on the command line, with a file's path taken from the project's root."""
    collection: str | None = None
    cases: int | None = None
    development: int | None = None
    held_out: int | None = None
    family_split: str | None = None
    provenance: str | None = None
    limitations: list[str] = []
    acceptance: Criteria | None = None


class Dataset:
    def __init__(self, folder: Path, root: Path, project: Options, own: DatasetOptions, flags: Options) -> None:
        self.name = folder.name
        self.folder = folder
        self.cases = root / own.cases if own.cases else folder / CASES
        self.options = project.under(own).under(flags)
        self.flags = flags
        self._own = own
        self._root = root

    @cached_property
    def card(self) -> Card:
        try:
            card: Card = read_file(self.folder / CARD, Card, "dataset description")
        except RehearError as error:
            raise RehearError(with_suggestion(error, list(Criteria.__struct_encode_fields__))) from None
        if card.acceptance is None:  # Misspelt, it would be the author's own key, and a held-out look would be wasted.
            for key in read_file(self.folder / CARD, dict, "dataset description"):
                if key != "acceptance" and key.lower().startswith("ac") and (hint := did_you_mean(key, ["acceptance"])):
                    raise RehearError(f"{CARD} has the key {key!r}{hint}, and no acceptance policy.")
        return card

    @property
    def source(self) -> str:
        recipe = self.card.recipe
        return str(self._root / recipe) if _NAMES_A_FILE.fullmatch(recipe) else recipe

    @cached_property
    def subject(self) -> Subject:
        return load_subject(self.source)

    @property
    def recipe(self) -> Recipe[Any, Any]:
        return self.subject.recipe

    @property
    def evaluated(self) -> RecipeSource:
        """For `evaluate` and `replay`. A recipe is not loaded a second time."""
        return self.source if self.subject.black_box else self.recipe

    @property
    def min_confidence(self) -> float | None:
        return self.card.acceptance.min_confidence if self.card.acceptance else None

    @cached_property
    def contents(self) -> Selection:
        """The counts and fingerprints of both splits, once every case is known to be valid."""
        with Selection(self.cases, self.recipe, "development", Redactor(environment())) as selection:
            return selection

    def fingerprint(self, split: Split) -> str:
        return self.contents.fingerprints[split].dataset

    def validate(self) -> None:
        counts, card = self.contents.counts, self.card
        for key, declared, found in (
            ("cases", card.cases, counts.total()),
            ("development", card.development, counts["development"]),
            ("heldOut", card.held_out, counts["held-out"]),
        ):
            if declared not in (None, found):
                raise RehearError(f'{CARD} says "{key}": {declared}, but {self.cases.name} has {found}.')

    def arguments(self) -> dict[str, Any]:
        """For `evaluate`."""
        options = self.options
        model = Model(
            options.model or "",
            options.base_url,
            options.api_key_env,
            options.options or {},
            options.confidence,
            options.samples,
        )
        if self.subject.black_box:  # It is its own model, and must not be sent the key of the project's.
            model = Model(api_key_env=self.flags.api_key_env or self._own.api_key_env)
        limits = ("concurrency", "timeout", "max_cases", "max_requests")
        given = {
            "recipe": self.evaluated,
            "cases": self.cases,
            "model": model,
            "mode": options.mode,
            "prices": options.prices and self._root / options.prices,
            **{name: getattr(options, name) for name in limits},
        }
        return {name: value for name, value in given.items() if value is not None}
