"""Checking recipes against their baselines, live or from the recorded responses."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rehear.archive.records import SCORING_REVISION
from rehear.archive.writer import BUDGET_LEDGER, refuse_existing
from rehear.errors import RehearError
from rehear.evidence.config import Tolerance
from rehear.evidence.datasets import Dataset
from rehear.evidence.evaluating import evaluate_dataset, shared_budget
from rehear.evidence.regression import Checked, judge_change
from rehear.evidence.repository import prepare_all
from rehear.evidence.store import Store
from rehear.evidence.summary import read_summary
from rehear.models.model import Model
from rehear.recipes.loading import Subject
from rehear.reports.run import Run
from rehear.running import network
from rehear.running.replay import replay
from rehear.running.series import preflight
from rehear.running.settings import OnProgress
from rehear.running.unrecorded import Unrecorded


class _Job(NamedTuple):
    dataset: Dataset
    baseline: Run
    arguments: dict[str, Any]


class ChangedApplication(RehearError):
    """A black box's recorded answers say nothing about its new code."""


def check(
    datasets: Sequence[Dataset],
    store: Store,
    *,
    offline: bool = False,
    budget: float | None = None,
    out: Path | None = None,
    progress: OnProgress | None = None,
) -> Iterator[Checked]:
    """Check each dataset, once all are known to be checkable. Nothing is kept unless there is an `out`."""
    if out is not None:
        refuse_existing(out)
    with tempfile.TemporaryDirectory(prefix="rehear-") as scratch:

        def prepare(dataset: Dataset) -> _Job:
            baseline = read_baseline(dataset, store)
            if baseline.info.dataset_fingerprint != dataset.fingerprint("development"):
                raise RehearError(
                    f"The development cases in {dataset.cases.name} have changed since the baseline. Run "
                    f"`rehear baseline {dataset.name}`; with --offline it is free if only labels were corrected."
                )
            arguments: dict[str, Any] = {"out": (out or Path(scratch)) / dataset.name, "progress": progress}
            if not offline:
                arguments |= _as_baseline(dataset, baseline) | shared_budget(budget, Path(scratch, BUDGET_LEDGER))
                preflight(arguments)
            return _Job(dataset, baseline, arguments)

        for job in prepare_all(datasets, prepare):
            dataset, tolerance = job.dataset, job.dataset.options.tolerance
            if offline:
                checked = check_recorded(dataset.name, job.baseline, dataset.subject, tolerance, **job.arguments)
            else:
                candidate = evaluate_dataset(dataset.name, job.arguments, kept=out is not None)
                checked = judge_change(dataset.name, job.baseline, candidate, tolerance)
            checked.notes += _unchecked_settings(dataset, job.baseline)
            yield checked


def read_baseline(dataset: Dataset, store: Store) -> Run:
    advice = f"Run `rehear baseline {dataset.name}`."
    file = store.first_summary_file(dataset.name, "development", "held-out")
    if file is None:
        raise RehearError(f"There is no baseline. {advice}")
    if (summary := read_summary(file)) is None:
        raise RehearError(f"{file} does not say which cases and responses it comes from. {advice}")
    if summary.split == "held-out":
        raise RehearError(f"{file} is a held-out report, and checking against it would use its cases up. {advice}")
    run = store.run_behind(dataset.name, summary)
    if run.info.scoring_revision != SCORING_REVISION:
        raise RehearError(
            f"The baseline has scoring revision {run.info.scoring_revision}, not {SCORING_REVISION}. {advice}"
        )
    if run.info.recipe != dataset.recipe.name:
        raise RehearError(f"The baseline is of the recipe {run.info.recipe}, not {dataset.recipe.name}. {advice}")
    return run


def check_recorded(
    name: str, baseline: Run, subject: Subject | None, tolerance: Tolerance | None, **options: Any
) -> Checked:
    """Run today's code on a run's recorded responses. Without a `subject`, it is the recipe that the run names."""
    try:
        candidate = replay_changed(baseline, subject, **options)
    except (Unrecorded, ChangedApplication) as error:
        finding = error.finding if isinstance(error, Unrecorded) else str(error)
        return Checked(name=name, status="needs-responses", problems=[finding])
    checked = judge_change(name, baseline, candidate, tolerance)
    if baseline.info.requested_model.startswith("black-box:http"):
        checked.notes.append("An endpoint's answers were recorded; only a live check can see that it has changed.")
    return checked


def replay_changed(run: Run, subject: Subject | None, **options: Any) -> Run:
    if subject and subject.black_box and subject.black_box.name != run.info.requested_model:
        raise ChangedApplication(
            f"The application has changed since its answers were recorded: it was {run.info.requested_model} "
            f"and is now {subject.black_box.name}."
        )
    with network.blocked():
        return replay(run, recipe=subject.recipe if subject else None, allow_changed_recipe=True, **options)


def _as_baseline(dataset: Dataset, baseline: Run) -> dict[str, Any]:
    """The baseline's policy supplies the model. Where that is served, and with which key, is never up to an archive."""
    arguments = dataset.arguments()
    configured: Model = arguments["model"]
    server = configured if configured.name in ("", baseline.info.requested_model) else dataset.flags
    model = Model(base_url=server.base_url, api_key_env=server.api_key_env)
    limits = {"max_cases": baseline.info.cases, "max_requests": max(1000, 2 * baseline.report.usage.requests)}
    return limits | arguments | {"model": model, "policy": baseline.policy, "mode": baseline.info.source_mode}


def _unchecked_settings(dataset: Dataset, baseline: Run) -> list[str]:
    """A reader could take a passed check for approval of a setting that it did not use."""
    info, threshold = baseline.info, dataset.min_confidence
    if threshold in (None, info.min_confidence) and dataset.recipe.min_confidence != info.default_min_confidence:
        # A baseline with no threshold of its own follows the recipe's.
        threshold = None if info.policy.min_confidence is None else dataset.recipe.min_confidence
    return [
        f"The check used the baseline's {what}, {used}, not the configured {configured}."
        for what, used, configured in (
            ("model", info.requested_model, None if dataset.subject.black_box else dataset.options.model),
            ("threshold", info.min_confidence, threshold),
        )
        if configured not in (None, used)
    ]
