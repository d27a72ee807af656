"""Running a project's datasets for its evidence: development baselines, and suites of both splits."""

import shutil
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, Literal, Self, Unpack

import msgspec

from rehear.archive.records import RunInfo
from rehear.archive.writer import BUDGET_LEDGER
from rehear.cases.case import Split
from rehear.errors import RehearError
from rehear.evidence.checking import read_baseline
from rehear.evidence.datasets import Dataset, ModelOptions, Project, SeriesResult, prepare_all, refuse_live_options
from rehear.evidence.store import RunSummary, summarise
from rehear.jsonio import Record
from rehear.models.model import Model
from rehear.project import runs_folder, suite_folder
from rehear.reports.report import Graded
from rehear.reports.run import Run, RunSource, read_run
from rehear.reports.text.graded import graded_of, graded_text, run_tables
from rehear.reports.text.layout import table
from rehear.reports.wording import cautions, percent, unrepeatable_sentence
from rehear.running.replay import replay
from rehear.running.series import Series
from rehear.running.settings import OnProgress, PathLike, Settings, most_cases

_SUITE_LEDGER = "budget.db"


class DatasetRun(Record):
    name: str
    archive: str | None
    """None if the run was not kept."""
    published: bool
    """Whether it became the baseline or the published result."""
    passed: bool
    """False if a case failed or the model changed between splits. Missing acceptance is only a measurement."""
    cautions: list[str]
    summary: RunSummary
    graded: Graded | None = None

    @classmethod
    def of(cls, name: str, run: Run, *, kept: bool = True, published: bool) -> Self:
        report = run.report
        archive = str(run.path) if kept else None
        return cls(name, archive, published, report.passed, cautions(report), summarise(run), graded_of(report))


class DatasetRuns(SeriesResult, kw_only=True):
    runs: list[DatasetRun] = []


class NotEvidence(RehearError):
    """A run that measures nothing. The next one would probably fare no better."""

    exit_status = 1


def _require_evidence(name: str, run: Run) -> None:
    if not run.report.completed:
        raise NotEvidence(f"{name}: every case failed, so the run is not evidence. The first: {next(run.rows()).error}")
    if (graded := graded_of(run.report)) and graded.hits == 0:
        raise NotEvidence(f"{name}: no list has a single hit, so no later one could be found to be worse.")
    if sentence := unrepeatable_sentence(run.report):
        raise NotEvidence(f"{name}: {sentence}")


def runs_text(runs: Sequence[DatasetRun]) -> str:
    rows: list[Sequence[object]] = [("", "split", "cases", "accuracy", "ready", "ready accuracy", "failed", "")]
    remarks = []
    for run in runs:
        summary, verdict = run.summary, ""
        if summary.split == "held-out":
            unmet = summary.acceptance.unmet if summary.acceptance else ["it declares no acceptance policy"]
            verdict = "experimental" if unmet else "accepted"
            if unmet:
                remarks.append(f"{run.name} is experimental: {'; '.join(unmet)}.")
        rates = percent(summary.accuracy), summary.ready, percent(summary.ready_accuracy)
        rows.append((run.name, summary.split, summary.cases, *rates, summary.failed, verdict))
        remarks += [f"Caution, {run.name}: {caution}" for caution in run.cautions]
    models = f"Answered by {', '.join(sorted({run.summary.model for run in runs}))}."
    graded = [each._replace(title=f"{run.name}: {each.title}") for run in runs for each in run_tables(run.graded)]
    return "\n\n".join([table("<<>>>>><", rows), *graded_text(graded), "\n".join([models, *dict.fromkeys(remarks)])])


def baseline(
    *names: str,
    featured: bool = False,
    no_write: bool = False,
    offline: bool = False,
    min_confidence: float | None = None,
    budget: float | None = None,
    reuse: RunSource | Sequence[RunSource] = (),
    progress: OnProgress | None = None,
    **options: Unpack[ModelOptions],
) -> DatasetRuns:
    """Evaluate the development cases of the named datasets, or of all the project's, and save each run as a baseline.

    `offline` decides again from the present baseline's responses, with today's code and labels.
    """
    refuse_live_options(offline, budget, reuse or None, *options.values())
    project, result = Project(**options), DatasetRuns()
    with result.collecting(result.runs), tempfile.TemporaryDirectory(prefix="rehear-") as scratch:
        # What is paid for must outlive a crash, so it waits in the project until it is in the store.
        work = Path(scratch) if no_write else runs_folder()
        series = Series(work, budget=budget, budget_ledger=Path(scratch, BUDGET_LEDGER), reuse=reuse)
        replayed: list[tuple[str, Run]] = []

        def prepare(dataset: Dataset) -> None:
            threshold = dataset.min_confidence if min_confidence is None else min_confidence
            arguments: dict[str, Any] = {"min_confidence": threshold, "progress": progress}
            if offline:  # It is free, so it is done now: a miss in one dataset then changes no other.
                arguments |= {"recipe": dataset.evaluated, "allow_changed_recipe": True, "cases": dataset.cases}
                recorded = read_baseline(dataset, project.store)
                arguments["match"] = dict.fromkeys(recorded.info.match) | dataset.match
                replayed.append((dataset.name, replay(recorded, **arguments)))
                return
            info = series.add(dataset.name, out=work / str(uuid.uuid4()), **arguments, **dataset.arguments())
            if not no_write:
                project.store.require_writable(dataset.name, "development", info.source_mode)

        prepare_all(project.select(names, featured), prepare)
        for name, run in replayed or series:
            if no_write:
                result.runs.append(DatasetRun.of(name, run, kept=False, published=False))
                continue
            _require_evidence(name, run)
            result.runs.append(DatasetRun.of(name, project.store.publish(name, run), published=True))
            shutil.rmtree(run.path)
            with suppress(OSError):  # Unless they hold other runs.
                work.rmdir()
                work.parent.rmdir()
    return result


def suite(
    *names: str,
    featured: bool = False,
    out: PathLike | None = None,
    split: Split | Literal["both"] = "development",
    budget: float | None = None,
    write_evidence: bool = False,
    progress: OnProgress | None = None,
    **options: Unpack[ModelOptions],
) -> DatasetRuns:
    """Run many datasets under one budget that lasts across both splits.

    Each run goes in `out/NAME/SPLIT`, where `out` is by default the project's `.rehear/suite`. One that is complete is
    kept, and one that stopped is continued.
    """
    out = out or suite_folder()
    project, result, ledger = Project(**options), DatasetRuns(), Path(out, _SUITE_LEDGER).absolute()
    if budget is None and ledger.exists():
        raise RehearError(f"The suite in {out} has a budget. Give --budget again, for all of its runs together.")
    # Without retries, each failure is counted and each request is paid for at most once.
    shared: dict[str, Any] = {"budget": budget, "budget_ledger": ledger, "retries": 0, "resume": True}
    splits: Sequence[Split] = ("development", "held-out") if split == "both" else (split,)
    series = {each: Series(ledger.parent, progress=progress, **shared) for each in splits}

    def prepare(dataset: Dataset) -> None:
        for each in splits:
            info = _add(series[each], dataset, each, with_development="development" in splits)
            if info and budget is None and _is_paid(info):
                raise RehearError(f"A suite on {info.model_settings.name} needs --budget, in dollars.")
            if write_evidence:
                project.store.require_writable(dataset.name, each, dataset.options.mode or "live")

    prepare_all(project.select(names, featured), prepare)
    with result.collecting(result.runs):
        for name, run in chain(*series.values()):
            _require_evidence(name, run)
            if write_evidence:
                if run.info.split == "held-out":  # An audit follows the policy back to the run that chose it.
                    project.store.add(name, read_run(run.path.with_name("development")))
                run = project.store.publish(name, run)
            result.runs.append(DatasetRun.of(name, run, published=write_evidence))
    return result


def _add(series: Series, dataset: Dataset, split: Split, *, with_development: bool) -> RunInfo | None:
    """None for a held-out run whose policy is yet to be frozen."""
    development = series.out / dataset.name / "development"
    arguments: dict[str, Any] = dataset.arguments() | {"split": split, "out": development.with_name(split)}
    if split == "development":
        return series.add(dataset.name, min_confidence=dataset.min_confidence, **arguments)
    arguments |= {"policy": development, "acceptance": msgspec.to_builtins(dataset.card.acceptance)}
    if (development / "policy.json").exists():
        info = series.add(dataset.name, **arguments)
        if not with_development:
            _require_declared_threshold(dataset, read_run(development).info)
        return info
    if not with_development:
        raise RehearError(f"There is no complete run in {development}. Run the development split first.")
    model = Model(dataset.options.model or ("" if dataset.subject.black_box else "local"))
    if not 0 < (count := dataset.contents.counts[split]) <= most_cases(Settings(**arguments), model):
        raise RehearError(f"The held-out split has {count:,} cases; it needs from 1 to max-cases.")
    series.add_unchecked(dataset.name, **arguments)
    return None


def _is_paid(info: RunInfo) -> bool:
    model = info.model_settings
    return info.source_mode == "live" and bool(
        model.provider.key_variables and (model.api_key_env or not model.base_url)
    )


def _require_declared_threshold(dataset: Dataset, development: RunInfo) -> None:
    """Or the held-out cases would be used up on a run that cannot be accepted."""
    if dataset.min_confidence not in (None, development.min_confidence):
        raise RehearError(
            f"The development run froze the threshold {development.min_confidence}, but the acceptance policy now "
            f"says {dataset.min_confidence}. Run the development split again, with a new --out."
        )
