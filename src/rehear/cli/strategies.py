"""The commands that compare several strategies for one decision."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from rehear.cli.case_flags import TableFlags, case_source
from rehear.cli.evaluation import RunFlags, saving_on_stop
from rehear.cli.flags import CallFlags, CasesFlag, JsonFlag
from rehear.cli.output import command, progress_bar, running_user_code, say, say_json

if TYPE_CHECKING:
    from rehear.workflows import StrategyRuns

app = App(name="strategies", help="Compare several recipes over the same cases and the same responses.")

_Folder = Annotated[Path, Parameter(help="A comparison's folder.")]


@app.command(sort_key=0)
def evaluate(
    strategies: Annotated[list[str], Parameter(json_list=False)],
    /,
    *,
    cases: CasesFlag,
    out: Path,
    call: CallFlags | None = None,
    run: RunFlags | None = None,
    table: TableFlags | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Evaluate strategies in turn. A request that an earlier one made is never sent again.

    Here --policy is the folder of a development comparison, and the limits cover all the strategies together.

    Args:
        strategies: Two or more recipes, simplest first, each as RECIPE or NAME=RECIPE.
        out: A new folder, which gets an ordinary archive for each strategy.
    """
    from rehear.workflows import compare_strategies

    options = (call or CallFlags()).arguments() | asdict(run or RunFlags())
    with saving_on_stop(out, as_json), running_user_code(), progress_bar() as progress:
        workflow = compare_strategies(strategies, case_source(cases, table), out=out, progress=progress, **options)
    return _show(workflow, out, as_json, _saved(workflow, out))


@app.command(sort_key=1)
def replay(
    folder: _Folder,
    /,
    *,
    min_confidence: float | None = None,
    out: Path | None = None,
    recipe: Annotated[list[str] | None, Parameter(json_list=False)] = None,
    allow_changed_recipe: bool = False,
    as_json: JsonFlag = False,
) -> int:
    """Decide again from the recorded responses, offline. A fallback that was never called is refused.

    Args:
        min_confidence: The threshold to try, for each strategy that has one.
        out: A new folder to keep the replay in, with its frozen policies.
        recipe: NAME=RECIPE, for a strategy that is no longer where its run says.
        allow_changed_recipe: Replay changed code, which must still make the recorded requests.
    """
    from rehear.workflows import replay_strategies

    with running_user_code(), progress_bar() as progress:
        workflow = replay_strategies(
            folder,
            min_confidence=min_confidence,
            out=out,
            strategies=recipe or (),
            allow_changed_recipe=allow_changed_recipe,
            progress=progress,
        )
    return _show(
        workflow, out, as_json, _saved(workflow, out) if out else "Nothing was saved. Add --out DIR to keep it."
    )


@app.command(sort_key=2)
def report(folder: _Folder, /, *, as_json: JsonFlag = False) -> None:
    """Show a comparison again, from its archives."""
    from rehear.workflows import read_workflow

    workflow = read_workflow(folder)
    _show(workflow, folder, as_json, f"For one strategy: {command('report', folder / list(workflow.runs)[-1])}")


def _saved(workflow: "StrategyRuns", out: Path) -> str:
    if workflow.report.evidence.split == "held-out":
        return f"Saved in {out}."
    return f"Saved in {out}. To test these policies, evaluate with --split held-out --policy {out} and a new --out."


def _show(workflow: "StrategyRuns", folder: Path | None, as_json: bool, next_step: str) -> int:
    from rehear.workflows.text import strategies_text

    if as_json:
        say_json({"archive": folder and str(folder), "report": workflow.report})
    else:
        say(strategies_text(workflow.report), next_step)
    return 0 if workflow.report.passed else 1
