"""Several runs that are made in turn: all checked before the first starts, kept to one budget, and resumed as one."""

import os
import re
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rehear.archive.files import replacing
from rehear.archive.folder import MANIFEST, Folder, archives_in
from rehear.archive.records import RunInfo
from rehear.archive.writer import BUDGET_LEDGER, refuse_existing, temporary_folder
from rehear.errors import DamagedArchive, RehearError, Stopped
from rehear.jsonio import Record, pretty, read_file
from rehear.project import runs_folder
from rehear.reports.run import Run, RunSource, as_runs, read_run
from rehear.running.engine import run_blocking
from rehear.running.evaluate import evaluate
from rehear.running.plan import Plan, changes_between
from rehear.running.settings import PathLike, RequestCount, Settings

INDEX = "workflow.json"
NAME = re.compile(r"\w[\w-]{0,63}")
"""Of a run in an index, and so of its folder."""
_FORMAT = "rehear-workflow/1"


class Series:
    """`add` each run, then iterate to make them. `options` are those of `evaluate` that all the runs have.

    A `budget` covers them together. With `share`, so does `max_requests`, and no request is sent twice. With `resume`,
    the prices and the budget of the runs in `out` also bind those that had not yet started.
    """

    def __init__(self, out: PathLike, *, share: bool = False, **options: Any) -> None:
        self.out = Path(out)
        self._share = share
        self._runs: dict[str, dict[str, Any]] = {}
        kept: dict[str, Any] = {}
        for folder in map(Folder, archives_in(out) if options.get("resume") else ()):
            if prices := folder.info().prices:
                kept["prices"] = prices
            if budget := folder.manifest().budget:
                kept |= {"budget": budget.dollars, "budget_ledger": budget.ledger}
        self._options = options | {name: value for name, value in kept.items() if options.get(name) is None}
        if self._options.get("budget") is None:
            self._options.pop("budget_ledger", None)
        elif self._options.get("budget_ledger") is None:
            self._options["budget_ledger"] = self.out / BUDGET_LEDGER

    @staticmethod
    def names_for(models: Iterable[str]) -> list[str]:
        """A folder's name for each model, numbered where two would be the same."""
        names: list[str] = []
        for model in models:
            name = stem = re.sub(r"[^a-z0-9.]+", "-", model.lower())[:80].strip("-.") or "model"
            number = 1
            while name in names:
                number += 1
                name = f"{stem}-{number}"
            names.append(name)
        return names

    def add(self, name: str, **arguments: Any) -> RunInfo:
        """Raises whatever `evaluate` would before its first call. The run goes in `out/NAME` unless it has an `out`."""
        with Plan(Settings(**self.add_unchecked(name, **arguments))) as plan:
            for run in as_runs(plan.settings.reuse):
                Folder(run).manifest()
            model = plan.open(plan.wire).ready()
            run_blocking(model.close())
            info = plan.describe(model.endpoint)
            _require_resumable(Folder(self._runs[name]["out"]), info, plan)
            return info

    def add_unchecked(self, name: str, **arguments: Any) -> dict[str, Any]:
        """For a run that needs the policy which an earlier one will freeze."""
        self._runs[name] = self._options | {"out": self.out / name} | arguments
        return self._runs[name]

    def __iter__(self) -> Iterator[tuple[str, Run]]:
        made: list[Run] = []
        sent = RequestCount()
        for name, arguments in self._runs.items():
            if self._share:
                arguments |= {"share": list(made), "sent": sent}
            try:
                made.append(run := evaluate(**arguments))
            except Stopped as error:
                raise Stopped(f"{name}: {error.message}", error.archive) from None
            yield name, run


def _require_resumable(folder: Folder, asked: RunInfo, plan: Plan) -> None:
    if not (plan.settings.resume and (folder.path / MANIFEST).exists()):
        return
    if folder.manifest().status == "complete":
        folder.verify()
    elif not folder.has_answers():  # A setting that stopped it may be put right.
        return
    if changes := changes_between(folder.info(), asked, plan.subject):
        raise RehearError(
            f"Cannot resume {folder.path}, which holds another run: {'; '.join(changes)}. Choose a new --out."
        )


def destination(out: PathLike | None, names: Collection[str], options: Mapping[str, Any]) -> tuple[Path, Any]:
    """The folder for runs of these names. A temporary one comes with the object whose lifetime it shares."""
    if out is None:
        if options.get("resume"):
            raise RehearError("--resume needs the --out of the comparison to continue.")
        return temporary_folder() if mode_of(options) == "fixture" else (runs_folder() / str(uuid.uuid4()), None)
    path = Path(out)
    if not options.get("resume"):
        refuse_existing(path, resumable=True)
    elif others := {entry.name for entry in path.glob("[!.]*")} - {INDEX, *names}:
        raise RehearError(f"Cannot resume {path}: it holds {min(others)!r}, which is none of {', '.join(names)}.")
    return path, None


def mode_of(options: Mapping[str, Any]) -> str:
    return options.get("mode") or ("fixture" if options.get("client") or options.get("source") else "live")


def runs_in(reuse: RunSource | Sequence[RunSource]) -> list[RunSource]:
    """Each run, and the runs inside each folder of them, finished or not."""
    return [run for folder in as_runs(reuse) for run in archives_in(folder) or [Path(folder)]]


class _Index(Record):
    format: str
    strategies: dict[str, str]
    """Each run's id, in the order in which they ran. Figures are always rebuilt from the runs."""


def write_index(runs: Mapping[str, Run], out: Path) -> None:
    """Bind finished runs together, so that none can be swapped for another."""
    with replacing(out / INDEX) as file:
        file.write(pretty(_Index(_FORMAT, {name: run.run_id for name, run in runs.items()})))


def read_index(out: str | os.PathLike[str]) -> dict[str, Run]:
    path = Path(out)
    if not (path / INDEX).is_file():
        cause = f"it has no {INDEX}" if path.is_dir() else "there is no such folder"
        raise RehearError(f"{path} is not a finished comparison of strategies: {cause}.")
    index: _Index = read_file(path / INDEX, _Index, "index of strategies")
    if index.format != _FORMAT:
        raise RehearError(f"{path} has the format {index.format!r}. Upgrade rehear to read it.")
    if not index.strategies or not all(map(NAME.fullmatch, index.strategies)):
        raise DamagedArchive(f"{path / INDEX} is damaged: it must name the folders of its strategies.")
    runs = {name: read_run(path / name) for name in index.strategies}
    if replaced := [name for name, run in runs.items() if run.run_id != index.strategies[name]]:
        raise DamagedArchive(f"The comparison in {path} is damaged: {', '.join(replaced)} holds another run.")
    return runs
