"""Many recipes under one budget that lasts across both splits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from rehear.archive.folder import MANIFEST, Folder
from rehear.archive.records import RunInfo
from rehear.cases.case import Split
from rehear.errors import RehearError
from rehear.evidence.datasets import Dataset
from rehear.evidence.evaluating import evaluate_dataset, shared_budget
from rehear.evidence.measured import Measured, require_evidence
from rehear.evidence.repository import prepare_all
from rehear.evidence.store import Store
from rehear.reports.run import read_run
from rehear.running.plan import changes_between
from rehear.running.series import preflight
from rehear.running.settings import OnProgress, Settings

LEDGER = "budget.db"


@dataclass(kw_only=True)
class Suite:
    """Each run goes in `out/NAME/SPLIT`. One that is complete is kept, and one that stopped is continued."""

    out: Path
    splits: Sequence[Split]
    budget: float | None = None
    store: Store | None = None
    """Where to publish the runs, if anywhere."""
    progress: OnProgress | None = None

    def run(self, datasets: Sequence[Dataset]) -> Iterator[Measured]:
        if self.budget is None and (self.out / LEDGER).exists():
            raise RehearError(
                f"The suite in {self.out} has a budget. Give --budget again, for all of its runs together."
            )
        prepare_all(datasets, self._validate)
        for split in self.splits:
            for dataset in datasets:
                yield self._measure(dataset, split)

    def _arguments(self, dataset: Dataset, split: Split) -> dict[str, Any]:
        # Without retries, each failure is counted and each request is paid for at most once.
        arguments = dataset.arguments()
        arguments |= {"split": split, "retries": 0, "resume": True, "progress": self.progress}
        arguments["out"] = self.out / dataset.name / split
        if split == "development":
            arguments["min_confidence"] = dataset.min_confidence
        else:
            arguments["policy"] = self.out / dataset.name / "development"
            arguments["acceptance"] = msgspec.to_builtins(dataset.card.acceptance)
        return arguments | shared_budget(self.budget, self.out / LEDGER)

    def _validate(self, dataset: Dataset) -> None:
        development = self.out / dataset.name / "development"
        for split in self.splits:
            arguments = self._arguments(dataset, split)
            if split == "development" or (development / "policy.json").exists():
                info = preflight(arguments)
                self._require_budget(info)
                _require_resumable(arguments["out"], info, dataset)
            elif "development" not in self.splits:
                raise RehearError(f"There is no complete run in {development}. Run the development split first.")
            elif not 0 < (count := dataset.contents.counts[split]) <= Settings(**arguments).max_cases:
                raise RehearError(f"The held-out split has {count:,} cases; it needs from 1 to max-cases.")
            if self.store:
                self.store.require_writable(dataset.name, split, dataset.options.mode or "live")
        if "development" not in self.splits:
            _require_declared_threshold(dataset, read_run(development).info)

    def _require_budget(self, info: RunInfo) -> None:
        model = info.model_settings
        is_paid = model.provider.key_variables and (model.api_key_env or not model.base_url)
        if self.budget is None and is_paid and info.source_mode == "live":
            raise RehearError(f"A suite on {model.name} needs --budget, in dollars, and --prices.")

    def _measure(self, dataset: Dataset, split: Split) -> Measured:
        run = read_run(evaluate_dataset(dataset.name, self._arguments(dataset, split)))
        require_evidence(dataset.name, run)
        if self.store:
            if split == "held-out":  # An audit follows the policy back to the run that chose it.
                self.store.add(dataset.name, read_run(run.path.with_name("development")))
            run = self.store.publish(dataset.name, run)
        return Measured.of(dataset.name, run, published=self.store is not None)


def _require_resumable(path: Path, asked: RunInfo, dataset: Dataset) -> None:
    if not (path / MANIFEST).exists():
        return
    folder = Folder(path)
    if folder.manifest().status == "complete":
        folder.verify()
    elif not folder.checkpoint_log.exists():  # Nothing was answered, so a setting that stopped it may be put right.
        return
    if changes := changes_between(folder.info(), asked, dataset.subject):
        raise RehearError(f"{path} holds another run: {'; '.join(changes)}. Choose a new --out.")


def _require_declared_threshold(dataset: Dataset, development: RunInfo) -> None:
    """Or the held-out cases would be used up on a run that cannot be accepted."""
    if dataset.min_confidence not in (None, development.min_confidence):
        raise RehearError(
            f"The development run froze the threshold {development.min_confidence}, but the acceptance policy now "
            f"says {dataset.min_confidence}. Run the development split again, with a new --out."
        )
