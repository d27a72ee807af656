"""Checking recipes against their baselines, live or from the recorded responses."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rehear.archive.records import SCORING_REVISION
from rehear.archive.writer import BUDGET_LEDGER, refuse_existing
from rehear.errors import RehearError
from rehear.evidence.config import Tolerance
from rehear.evidence.datasets import Dataset
from rehear.evidence.regression import Checked, judge_change
from rehear.evidence.repository import prepare_all
from rehear.evidence.store import Store
from rehear.evidence.summary import read_summary
from rehear.models.model import Model
from rehear.recipes.identity import application_changes
from rehear.recipes.loading import RecipeSource
from rehear.reports.run import Run
from rehear.running.recording import Unrecorded
from rehear.running.replay import ChangedCalls, replay
from rehear.running.series import Series
from rehear.running.settings import OnProgress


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
        series = Series(out or scratch, budget=budget, budget_ledger=Path(scratch, BUDGET_LEDGER), progress=progress)

        def prepare(dataset: Dataset) -> Run:
            baseline = read_baseline(dataset, store)
            if baseline.info.dataset_fingerprint != dataset.fingerprint("development"):
                raise RehearError(
                    f"The development cases in {dataset.cases.name} have changed since the baseline. Run "
                    f"`rehear baseline {dataset.name}`; with --offline it is free if only labels were corrected."
                )
            if not offline:
                series.add(dataset.name, **_as_baseline(dataset, baseline))
            return baseline

        baselines, live = prepare_all(datasets, prepare), iter(series)
        for dataset, baseline in zip(datasets, baselines, strict=True):
            name, tolerance = dataset.name, dataset.options.tolerance
            if offline:
                options = {"out": series.out / name, "progress": progress}
                checked = check_recorded(name, baseline, dataset.evaluated, tolerance, **options)
            else:
                checked = judge_change(name, baseline, next(live)[1], tolerance)
            checked.notes += _unchecked_settings(dataset, baseline)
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
    name: str, baseline: Run, recipe: RecipeSource | None, tolerance: Tolerance | None, **options: Any
) -> Checked:
    """Run today's code on a run's recorded responses. Without a `recipe`, it is the one that the run names."""
    try:
        candidate = replay(baseline, recipe=recipe, allow_changed_recipe=True, **options)
    except (Unrecorded, ChangedCalls) as error:
        finding = error.finding if isinstance(error, Unrecorded) else str(error)
        return Checked(name=name, status="needs-responses", problems=[finding])
    checked = judge_change(name, baseline, candidate, tolerance)
    info = baseline.info
    if not checked.passed or info.model_settings.vendor != "black-box":
        return checked
    is_here = recipe is not None or application_changes(info.identity) is not None
    if info.requested_model.startswith("black-box:http") or not is_here or (info.identity and info.identity.is_unseen):
        unseen = "rehear cannot see this application's code, so its recorded answers say nothing of it today."
        return Checked(name=name, status="not-checked", problems=[unseen])
    if info.identity is None:
        checked.notes.append("This baseline does not list the files that the application read. A new one would.")
    elif info.identity.outside:
        checked.status = "code-unchanged"
        checked.notes.append("Its code and files are as they were. What it gets from outside them was not checked.")
    return checked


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
