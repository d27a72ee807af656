"""Choosing an executor."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from rehear.errors import RehearError
from rehear.recipes.loading import Subject
from rehear.running.executor import Executor
from rehear.running.trial import Trial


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


@contextlib.contextmanager
def executor_for(placement: Placement, trial: Trial, subject: Subject, timeout: float = 60) -> Iterator[Executor]:
    if placement.executor == "local":
        yield Executor(trial)
        return
    from rehear.running.cluster.driver import RayExecutor
    from rehear.running.cluster.instance import ray_session

    with ray_session(placement.ray_address, placement.workers) as session:
        yield RayExecutor(trial, subject, session, placement.workers, timeout)
