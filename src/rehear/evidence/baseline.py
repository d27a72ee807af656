"""Saving development baselines, with their responses."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rehear.archive.writer import BUDGET_LEDGER
from rehear.evidence.check import read_baseline
from rehear.evidence.datasets import Dataset
from rehear.evidence.measured import Measured, require_evidence
from rehear.evidence.repository import Repository, prepare_all
from rehear.project import runs_folder
from rehear.reports.run import Run
from rehear.running.replay import replay
from rehear.running.series import Series
from rehear.running.settings import OnProgress


@dataclass(kw_only=True)
class BaselineSettings:
    write: bool = True
    offline: bool = False
    """Decide again from the present baseline's responses, with today's code and labels."""
    min_confidence: float | None = None
    budget: float | None = None
    reuse: Sequence[Path] = ()
    progress: OnProgress | None = None


def save_baselines(
    datasets: Sequence[Dataset], repository: Repository, settings: BaselineSettings
) -> Iterator[Measured]:
    store = repository.store
    with tempfile.TemporaryDirectory(prefix="rehear-") as scratch:
        # What is paid for must outlive a crash, so it waits in the project until it is in the store.
        work = runs_folder() if settings.write else Path(scratch)

        series = Series(work, budget=settings.budget, budget_ledger=Path(scratch, BUDGET_LEDGER), reuse=settings.reuse)
        replayed: list[tuple[str, Run]] = []

        def prepare(dataset: Dataset) -> None:
            threshold = dataset.min_confidence if settings.min_confidence is None else settings.min_confidence
            arguments: dict[str, Any] = {"min_confidence": threshold, "progress": settings.progress}
            if settings.offline:  # It is free, so it is done now: a miss in one dataset then changes no other.
                arguments |= {"recipe": dataset.evaluated, "allow_changed_recipe": True, "cases": dataset.cases}
                replayed.append((dataset.name, replay(read_baseline(dataset, store), **arguments)))
                return
            info = series.add(dataset.name, out=work / str(uuid.uuid4()), **arguments, **dataset.arguments())
            if settings.write:
                store.require_writable(dataset.name, "development", info.source_mode)

        prepare_all(datasets, prepare)
        for name, run in replayed or series:
            if not settings.write:
                yield Measured.of(name, run, kept=False, published=False)
                continue
            require_evidence(name, run)
            kept = store.publish(name, run)
            shutil.rmtree(run.path)
            with suppress(OSError):  # Unless they hold other runs.
                work.rmdir()
                work.parent.rmdir()
            yield Measured.of(name, kept, published=True)
