"""A workflow's folder: an ordinary archive for each strategy, and an index that binds them together."""

import os
from functools import cached_property
from pathlib import Path

from rehear.reports.run import Run, read_run
from rehear.running.series import read_index
from rehear.workflows.build import build_report
from rehear.workflows.report import WorkflowReport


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


def read_workflow(source: WorkflowSource) -> Workflow:
    """Open a finished comparison, after checking each of its archives. No recipe code runs."""
    if isinstance(source, Workflow):
        return Workflow({name: read_run(run) for name, run in source.runs.items()}, source.path)
    return Workflow(read_index(source), Path(source))
