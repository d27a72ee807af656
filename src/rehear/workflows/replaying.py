"""Deciding a comparison again from its recorded responses."""

import shutil
from pathlib import Path

from rehear.archive.writer import refuse_existing
from rehear.errors import RehearError
from rehear.reports.run import Run
from rehear.running.engine import temporary_folder
from rehear.running.replay import replay
from rehear.running.series import write_index
from rehear.running.settings import OnProgress, PathLike
from rehear.workflows.folder import Workflow, WorkflowSource, read_workflow
from rehear.workflows.strategies import Strategies, named, require_among


def replay_strategies(
    workflow: WorkflowSource,
    *,
    min_confidence: float | None = None,
    out: PathLike | None = None,
    strategies: Strategies = (),
    allow_changed_recipe: bool = False,
    progress: OnProgress | None = None,
) -> Workflow:
    """Run every strategy again on its recorded responses, offline. A response that was never recorded is refused.

    `strategies` names the recipes that are no longer where their archives say.
    """
    source, moved = read_workflow(workflow), named(strategies)
    require_among(moved, source)
    path, holder = temporary_folder() if out is None else (Path(out), None)
    refuse_existing(path)
    runs: dict[str, Run] = {}
    try:
        for name, run in source.runs.items():
            try:
                runs[name] = replay(
                    run,
                    min_confidence=None if run.info.default_min_confidence is None else min_confidence,
                    out=path / name,
                    recipe=moved.get(name),
                    allow_changed_recipe=allow_changed_recipe,
                    progress=progress,
                )
            except RehearError as error:
                raise RehearError(f"Cannot replay the strategy {name}. {error}") from None
        write_index(runs, path)
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise
    return Workflow(runs, path, holder)
