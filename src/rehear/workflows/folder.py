"""A workflow's folder: an ordinary archive for each strategy, and an index that binds them together."""

import os
import re
from functools import cached_property
from pathlib import Path

from rehear.archive.files import replacing
from rehear.errors import DamagedArchive, RehearError
from rehear.jsonio import Record, pretty, read_file
from rehear.reports.run import Run, read_run
from rehear.workflows.build import build_report
from rehear.workflows.report import WorkflowReport

FORMAT = "rehear-workflow/1"
INDEX = "workflow.json"
NAME = re.compile(r"\w[\w-]{0,63}")
"""A strategy's name is also its folder's."""


class _Index(Record):
    format: str
    strategies: dict[str, str]
    """Each strategy's run id, in the order in which they ran. The figures are always rebuilt from those runs."""


class Workflow:
    """A finished comparison. It can stand wherever the path of one can."""

    def __init__(self, runs: dict[str, Run], path: Path, holder: object = None) -> None:
        self.runs = runs
        """Each strategy's archive, with its own report and its frozen policy."""
        self.path = path.absolute()
        for run in runs.values():
            run.folder.holder = holder or run.folder.holder

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __repr__(self) -> str:
        return f"<rehear comparison of {', '.join(self.runs)}, in {self.path}>"

    @cached_property
    def report(self) -> WorkflowReport:
        return build_report(self.runs)


WorkflowSource = Workflow | str | os.PathLike[str]


def write_index(runs: dict[str, Run], path: Path) -> None:
    with replacing(path / INDEX) as file:
        file.write(pretty(_Index(FORMAT, {name: run.run_id for name, run in runs.items()})))


def read_workflow(source: WorkflowSource) -> Workflow:
    """Open a finished comparison, after checking each of its archives. No recipe code runs."""
    if isinstance(source, Workflow):
        return Workflow({name: read_run(run) for name, run in source.runs.items()}, source.path)
    path = Path(source)
    if not (path / INDEX).is_file():
        cause = f"it has no {INDEX}" if path.is_dir() else "there is no such folder"
        raise RehearError(f"{path} is not a finished comparison of strategies: {cause}.")
    index: _Index = read_file(path / INDEX, _Index, "index of strategies")
    if index.format != FORMAT:
        raise RehearError(f"{path} has the format {index.format!r}. Upgrade rehear to read it.")
    if not index.strategies or not all(map(NAME.fullmatch, index.strategies)):
        raise DamagedArchive(f"{path / INDEX} is damaged: it must name the folders of its strategies.")
    runs = {name: read_run(path / name) for name in index.strategies}
    if replaced := [name for name, run in runs.items() if run.run_id != index.strategies[name]]:
        raise DamagedArchive(f"The comparison in {path} is damaged: {', '.join(replaced)} holds another run.")
    return Workflow(runs, path)
