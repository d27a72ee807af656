"""The commands that get a case file ready, without calling a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import rehear
from rehear.cli.flags import (
    CasesFlag,
    JsonFlag,
    MatchFlag,
    RecipeArgument,
    TableFlags,
    case_source,
    match_rules,
    match_words,
)
from rehear.cli.output import command, complain, running_user_code, say, say_json
from rehear.errors import InvalidCases
from rehear.phrasing import plural

if TYPE_CHECKING:
    from rehear.preparing.validate import Validation

TargetFlag = Annotated[float, Parameter(help="The ready accuracy that there should be enough cases to certify.")]


def validate(
    recipe: RecipeArgument,
    /,
    *,
    cases: CasesFlag,
    match: MatchFlag = None,
    target_accuracy: TargetFlag = 0.95,
    table: TableFlags | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Check a case file against a recipe, name every problem, and point out what weakens its evidence."""
    try:
        with running_user_code():
            found = rehear.validate(
                recipe, case_source(cases, table), target_accuracy=target_accuracy, match=match_rules(match)
            )
    except InvalidCases as error:
        complain("\n  ".join([f"The cases have {plural(len(error.problems), 'problem')}:", *error.faults]))
        if as_json:
            say_json({"valid": False, "problems": error.problems})
        return error.exit_status
    if as_json:
        say_json({"valid": True} | _fields(found))
    else:
        say(f"Valid for {found.recipe}: {_counts(found)}.", *_advice(found))
    return 0


def split(
    recipe: RecipeArgument,
    /,
    *,
    cases: CasesFlag,
    out: Path,
    held_out: float | None = None,
    train: float = 0,
    by: str | None = None,
    seed: int = 0,
    keep: Path | None = None,
    match: MatchFlag = None,
    target_accuracy: TargetFlag = 0.95,
    table: TableFlags | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Divide cases into development, held-out and train splits, by family and evenly for each label.

    Args:
        out: A new case file, ending in .jsonl.
        held_out: The share of the cases to hold out; by default half of those that are not for training.
        train: The share of the cases for `rehear fit` to learn from. They are never evaluated.
        by: A column of dates or numbers. The earliest cases are for training, and the latest are held out.
        seed: Another number gives another division.
        keep: An earlier result of split. Its cases, and their relatives, stay in their splits.
    """
    source = case_source(cases, table)
    with running_user_code():
        found = rehear.split(
            recipe,
            source,
            out=out,
            held_out=held_out,
            train=train,
            by=by,
            seed=seed,
            keep=keep,
            match=match_rules(match),
            target_accuracy=target_accuracy,
        )
    if as_json:
        say_json({"cases": str(out)} | _fields(found))
        return
    verb, folder = ("fit", "model") if found.train else ("evaluate", "runs/development")
    next_step = command(verb, recipe, "--cases", out, *match_words(match), "--out", folder)
    say(f"Wrote {_counts(found)} to {out}.", *_advice(found), f"Next:\n  {next_step}")


def _fields(found: "Validation") -> dict[str, object]:
    from msgspec import to_builtins

    return dict(to_builtins(found))


def _counts(found: "Validation") -> str:
    train = f"{found.train:,} train, " if found.train else ""
    return f"{train}{found.development:,} development and {found.held_out:,} held-out cases"


def _advice(found: "Validation") -> list[str]:
    from rehear.reports.text.layout import paragraph

    notes = [advice.message for advice in found.advice]
    if found.unused_columns:
        notes.append(
            f"Not read: {', '.join(map(repr, found.unused_columns))}. "
            "To slice reports by a column, add --column metadata.NAME=COLUMN."
        )
    return [paragraph(f"Note: {note}") for note in notes]
