"""A project's configuration, datasets and evidence."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from rehear.errors import RehearError
from rehear.evidence.config import Config, DatasetOptions, Options, read_config
from rehear.evidence.datasets import CARD, CASES, Dataset
from rehear.evidence.store import Store
from rehear.evidence.summary import read_summary
from rehear.phrasing import did_you_mean
from rehear.project import project_root
from rehear.recipes.loading import Subject, catalog

T = TypeVar("T")


class Repository:
    def __init__(self, flags: Options | None = None) -> None:
        self.root = project_root()
        config = read_config(self.root)
        self.is_configured = config is not None
        self.config = config or Config()
        results, guides = self.config.results, self.config.guides
        self.store = Store(self.root / self.config.evidence, self.root / results if results else None)
        self.guides = self.root / guides if guides else self.store.folder / "guides"
        self._flags = flags or Options()
        # Without a configuration, a folder called `evals` is somebody else's.
        top = self.root / self.config.datasets
        folders = {file.parent for name in (CARD, CASES) for file in top.glob(f"*/{name}")} if config else set()
        self.datasets = {folder.name: self.dataset(folder) for folder in sorted(folders)}

    def dataset(self, folder: Path) -> Dataset:
        own = self.config.dataset.get(folder.name, DatasetOptions())
        return Dataset(folder, self.root, self.config, own, self._flags)

    def dataset_of(self, subject: Subject, *, in_catalog: bool) -> Dataset | None:
        """The project's dataset for a recipe. For one of the catalog, no code of the project has to run."""

        def measures(dataset: Dataset) -> bool:
            try:
                return dataset.card.recipe == name if in_catalog else dataset.subject.fingerprint == subject.fingerprint
            except RehearError:  # That is for the commands which run the dataset to report.
                return False

        name = subject.recipe.name
        return min(filter(measures, self.datasets.values()), key=lambda dataset: dataset.name != name, default=None)

    def refuse_orphans(self) -> None:
        """Or a check of the whole project would pass without a dataset that was moved or deleted."""
        for file in sorted(self.store.baselines.glob("*.json")):
            if file.stem not in self.datasets and _is_of_own_dataset(file):
                raise RehearError(
                    f"{file} is the baseline of a dataset that is not in {self.config.datasets}/. "
                    "Restore the dataset, or delete that file."
                )

    def select(
        self, names: Sequence[str] = (), *, bundled: Sequence[Path] = (), featured: Sequence[str] | None = None
    ) -> list[Dataset]:
        """The named datasets, or the featured ones, or else all the project's. Its own hide bundled ones."""
        if names and featured is not None:
            raise RehearError("Name datasets or give --featured, not both.")
        known = {folder.name: self.dataset(folder) for folder in bundled} | self.datasets
        if bundled and (unused := self.config.dataset.keys() - known.keys()):
            name = min(unused)
            raise RehearError(
                f"The configuration has [dataset.{name}], but no such dataset{did_you_mean(name, known)}."
            )
        chosen = list(dict.fromkeys(names or featured or self.datasets))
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
    return summary is not None and not (summary.recipe == baseline.stem and summary.recipe in catalog())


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
