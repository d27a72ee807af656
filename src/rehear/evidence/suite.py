"""Many recipes under one budget that lasts across both splits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from rehear.archive.records import RunInfo
from rehear.cases.case import Split
from rehear.errors import RehearError
from rehear.evidence.datasets import Dataset
from rehear.evidence.measured import Measured, require_evidence
from rehear.evidence.repository import prepare_all
from rehear.evidence.store import Store
from rehear.reports.run import read_run
from rehear.running.series import Series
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
        # Without retries, each failure is counted and each request is paid for at most once.
        options: dict[str, Any] = {"retries": 0, "resume": True, "progress": self.progress}
        series = {
            split: Series(self.out, budget=self.budget, budget_ledger=self.out / LEDGER, **options)
            for split in self.splits
        }

        def prepare(dataset: Dataset) -> None:
            for split in self.splits:
                self._add(dataset, split, series[split])

        prepare_all(datasets, prepare)
        for name, run in chain(*series.values()):
            require_evidence(name, run)
            if self.store:
                if run.info.split == "held-out":  # An audit follows the policy back to the run that chose it.
                    self.store.add(name, read_run(run.path.with_name("development")))
                run = self.store.publish(name, run)
            yield Measured.of(name, run, published=self.store is not None)

    def _add(self, dataset: Dataset, split: Split, series: Series) -> None:
        development = self.out / dataset.name / "development"
        arguments = dataset.arguments()
        arguments |= {"split": split, "out": self.out / dataset.name / split}
        if split == "development":
            arguments["min_confidence"] = dataset.min_confidence
        else:
            arguments |= {"policy": development, "acceptance": msgspec.to_builtins(dataset.card.acceptance)}
        if split == "development" or (development / "policy.json").exists():
            self._require_budget(series.add(dataset.name, **arguments))
        elif "development" not in self.splits:
            raise RehearError(f"There is no complete run in {development}. Run the development split first.")
        elif 0 < (count := dataset.contents.counts[split]) <= Settings(**arguments).max_cases:
            series.add_unchecked(dataset.name, **arguments)
        else:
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


def _require_declared_threshold(dataset: Dataset, development: RunInfo) -> None:
    """Or the held-out cases would be used up on a run that cannot be accepted."""
    if dataset.min_confidence not in (None, development.min_confidence):
        raise RehearError(
            f"The development run froze the threshold {development.min_confidence}, but the acceptance policy now "
            f"says {dataset.min_confidence}. Run the development split again, with a new --out."
        )
