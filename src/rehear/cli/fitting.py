"""The command that learns a local model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import rehear
from rehear.cli.flags import JsonFlag, MatchFlag, RecipeArgument, TableFlags, case_source, match_rules, match_words
from rehear.cli.output import command, progress_bar, running_user_code, say, say_json
from rehear.phrasing import plural, some

if TYPE_CHECKING:
    from rehear.fitting.fit import Fitted

_SHOWN = 5


def fit(
    recipe: RecipeArgument,
    /,
    *,
    out: Path,
    cases: Path | None = None,
    runs: Annotated[list[Path] | None, Parameter(name="--from", json_list=False)] = None,
    match: MatchFlag = None,
    encoder: str | None = None,
    max_requests: int = 1000,
    table: TableFlags | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Learn to answer a recipe's questions, with no key and nothing to tune.

    Args:
        out: A new folder, to use as --model local:FOLDER.
        cases: A case file. Its train split is learnt, or all of it if it is not split.
        runs: A run or a log of decisions, whose answers are learnt except where a reviewer has given a label.
        encoder: A sentence encoder's hub name or folder, such as a multilingual one.
        max_requests: How many of the recipe's own ctx.call requests may be made.
    """
    source = case_source(cases, table) if cases else None
    with running_user_code(), progress_bar() as progress:
        fitted = rehear.fit(
            recipe,
            source,
            out=out,
            from_runs=runs or (),
            match=match_rules(match),
            encoder=encoder,
            max_requests=max_requests,
            progress=progress,
        )
    if as_json:
        say_json(fitted)
        return
    others = cases if fitted.from_train_split else "OTHER_CASES"
    next_step = command(
        "evaluate", recipe, "--cases", others, "--model", fitted.model, *match_words(match), "--out", "runs/fitted"
    )
    say(*_summary(fitted), f"Saved in {out}. Next, on cases that it has not learnt from:\n  {next_step}")


def _summary(fitted: "Fitted") -> list[str]:
    from rehear.reports.text.layout import paragraph
    from rehear.reports.wording import percent

    figures = [each.accuracy for each in fitted.questions if each.accuracy is not None]
    spread = " to ".join(dict.fromkeys(map(percent, (min(figures), max(figures)))))
    lines = [
        f"Learnt{f' {len(figures):,} questions' if figures[1:] else ''} from {plural(fitted.cases, 'case')}. "
        f"Cross-validation found {spread} of its answers right, which is a guide and no evidence."
    ]
    lines += [
        f"Note: {plural(each.cases, 'case')}, such as {each.example!r}, taught nothing: {each.reason}."
        for each in fitted.left_out
    ]
    if unlabelled := [repr(each.question[:60]) for each in fitted.questions if not each.examples]:
        lines.append(
            f"Note: no label shows the answer to {some(unlabelled, _SHOWN)}, which is left to similarity alone. "
            "Label the part of the result that it decides."
        )
    if unseen := [repr(label) for each in fitted.questions for label in each.without_examples]:
        lines.append(f"Note: no case is an example of {some(unseen, _SHOWN)}, so it will seldom be a confident answer.")
    return list(map(paragraph, lines))
