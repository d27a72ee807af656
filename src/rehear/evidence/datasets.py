"""A project and its datasets, each a folder that holds `dataset.json` and `cases.jsonl`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

from rehear.cases.case import Split
from rehear.cases.selection import SelectedCases
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError, Stopped
from rehear.evidence.acceptance import Criteria
from rehear.evidence.config import Config, DatasetOptions, Options, read_config, with_suggestion
from rehear.evidence.store import EvidenceFolder, read_summary
from rehear.extensions import Extensions
from rehear.jsonio import Record, read_file
from rehear.models.model import Model
from rehear.phrasing import did_you_mean
from rehear.policy import SourceMode
from rehear.project import project_root
from rehear.recipes.judge import Judge, settle_judge
from rehear.recipes.loading import RecipeSource, Subject, in_catalog, installed_recipes, load_subject
from rehear.recipes.matching import read_match
from rehear.recipes.recipe import Recipe
from rehear.running.settings import PathLike
from rehear.scoring.matchers import Matchers

T = TypeVar("T")

CARD, CASES = "dataset.json", "cases.jsonl"

_FEATURED = Extensions("rehear.datasets")
"""Functions that give the folders of the datasets which come with a catalog."""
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
    def match(self) -> dict[str, str]:
        """With a function's file taken from the project's root."""
        rules = self._own.match.items()
        return {path: str(self._root / rule) if _NAMES_A_FILE.fullmatch(rule) else rule for path, rule in rules}

    @cached_property
    def matchers(self) -> Matchers:
        if (matchers := read_match(self.match)).judged:
            matchers.judged_by(
                settle_judge(
                    self.judge, None, Model(self.options.model or "local", options=self.options.options or {})
                ).rule
            )
        return matchers

    @property
    def judge(self) -> Judge:
        own = self._own
        return Judge(Model(own.judge or "", own.judge_base_url, own.judge_api_key_env), own.rubric)

    @property
    def min_confidence(self) -> float | None:
        return self.card.acceptance.min_confidence if self.card.acceptance else None

    @cached_property
    def contents(self) -> SelectedCases:
        """The counts and fingerprints of both splits, once every case is known to be valid."""
        redactor = Redactor(environment())
        with SelectedCases(
            self.cases, self.recipe, "development", redactor, self.subject.signature, self.matchers
        ) as selection:
            selection.require_labelled(self.match)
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
            model = Model(api_key_env=self.flags.api_key_env or self._own.api_key_env, confidence=self._own.confidence)
        limits = ("concurrency", "timeout", "max_cases", "max_requests")
        given = {
            "recipe": self.evaluated,
            "cases": self.cases,
            "match": self.match,
            "judge": self.judge,
            "model": model,
            "mode": options.mode,
            "prices": options.prices and self._root / options.prices,
            **{name: getattr(options, name) for name in limits},
        }
        return {name: value for name, value in given.items() if value is not None}


class ServerOptions(TypedDict, total=False):
    """In place of those of the configuration."""

    base_url: str | None
    api_key_env: str | None
    prices: PathLike | None
    concurrency: int | None


class ModelOptions(ServerOptions, total=False):
    model: str | None
    mode: SourceMode | None


class Project:
    def __init__(self, **options: Unpack[ModelOptions]) -> None:
        self.root = project_root()
        config = read_config(self.root)
        self.is_configured = config is not None
        self.config = config or Config()
        results, guides = self.config.results, self.config.guides
        self.store = EvidenceFolder(self.root / self.config.evidence, self.root / results if results else None)
        self.guides = self.root / guides if guides else self.store.folder / "guides"
        given: dict[str, Any] = {
            **options,
            "prices": (prices := options.get("prices")) and str(Path(prices).absolute()),
        }
        self._flags = Options(**given)
        # Without a configuration, a folder called `evals` is somebody else's.
        top = self.root / self.config.datasets
        folders = {file.parent for name in (CARD, CASES) for file in top.glob(f"*/{name}")} if config else set()
        self.datasets = {folder.name: self.dataset(folder) for folder in sorted(folders)}

    def dataset(self, folder: Path) -> Dataset:
        own = self.config.dataset.get(folder.name, DatasetOptions())
        return Dataset(folder, self.root, self.config, own, self._flags)

    def shown(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def dataset_of(self, subject: Subject) -> Dataset | None:
        """The project's dataset for a recipe. For one of the catalog, no code of the project has to run."""

        def measures(dataset: Dataset) -> bool:
            try:
                return dataset.card.recipe == name if is_listed else dataset.subject.fingerprint == subject.fingerprint
            except RehearError:  # That is for the commands which run the dataset to report.
                return False

        name, is_listed = subject.recipe.name, in_catalog(subject.recipe)
        return min(filter(measures, self.datasets.values()), key=lambda dataset: dataset.name != name, default=None)

    def refuse_orphans(self) -> None:
        """Or a check of the whole project would pass without a dataset that was moved or deleted."""
        for file in sorted(self.store.baselines.glob("*.json")):
            if file.stem not in self.datasets and _is_of_own_dataset(file):
                raise RehearError(
                    f"{file} is the baseline of a dataset that is not in {self.config.datasets}/. "
                    "Restore the dataset, or delete that file."
                )

    def select(self, names: Sequence[str] = (), featured: bool = False) -> list[Dataset]:
        """The named datasets, or the featured ones, or else all the project's. Its own hide bundled ones."""
        if names and featured:
            raise RehearError("Name datasets or give --featured, not both.")
        bundled = {folder.name: self.dataset(folder) for folders in _FEATURED.values() for folder in folders()}
        known = bundled | self.datasets
        if name := min(self.config.dataset.keys() - known.keys(), default=None):
            raise RehearError(
                f"The configuration has [dataset.{name}], but no such dataset{did_you_mean(name, known)}."
            )
        chosen = list(dict.fromkeys(names or (bundled if featured else self.datasets)))
        where = f"A dataset is a folder in {self.config.datasets}/ with a {CARD} and a {CASES}."
        if not self.is_configured:
            where = "This project has no rehear.toml and no [tool.rehear]; `rehear init` starts one."
        if not chosen:
            raise RehearError(f"There are no datasets. {where}")
        for name in chosen:
            if name not in known:
                raise RehearError(f"Unknown dataset {name!r}{did_you_mean(name, known)}. {where}")
        return [known[name] for name in chosen]


def _is_of_own_dataset(baseline: Path) -> bool:
    """A dataset that comes with the catalog bears its recipe's name, and is in no project."""
    try:
        summary = read_summary(baseline)
    except RehearError:  # That is for an audit to report.
        return False
    return summary is not None and not (summary.recipe == baseline.stem and summary.recipe in installed_recipes())


def prepare_all(datasets: Sequence[Dataset], prepare: Callable[[Dataset], T]) -> list[T]:
    """Validate and prepare every dataset before any of them runs, and name all that are at fault."""
    prepared: list[T] = []
    faults: dict[str, list[str]] = {}
    for dataset in datasets:
        try:
            dataset.validate()
            prepared.append(prepare(dataset))
        except RehearError as error:
            faults.setdefault(error.message, []).append(dataset.name)
    if faults:
        lines = (f"{', '.join(names)}: {fault}" for fault, names in faults.items())
        raise RehearError("\n  ".join(["Nothing was run.", *lines]))
    return prepared


def refuse_live_options(offline: bool, *live_options: object) -> None:
    if offline and any(option is not None for option in live_options):
        raise RehearError("--offline calls no model, so it takes no model, server or budget.")


class SeriesResult(Record, kw_only=True, dict=True):
    """What came of running several datasets. Those that were paid for are worth showing even after a stop."""

    passed: bool = False
    stopped: str | None = None
    """Why the work ended early, if it did."""

    @cached_property
    def error(self) -> RehearError | None:
        """The exception behind `stopped`. A `Stopped` names the archive to go on from."""
        return None

    @contextmanager
    def collecting(self, finished: Sequence[Any]) -> Iterator[None]:
        try:
            yield
        except RehearError as error:
            if not (finished or isinstance(error, Stopped)):
                raise
            self.stopped, self.error = str(error), error
        else:
            self.passed = all(result.passed for result in finished)
