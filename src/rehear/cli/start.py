"""The commands of the first steps: demo, init, list and describe."""

import shlex
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import rehear
from rehear.cli.flags import JsonFlag, RecipeArgument
from rehear.cli.output import command, in_project, progress_bar, running_user_code, say, say_json

_TICKET = '{"request": "I was charged twice"}'
_AFTER_INIT = """\
  rehear baseline           measure the recipe on the embedded model, and keep its responses
  rehear docs               write its guide
  rehear check --offline    after each change: did any decision get worse?"""


def demo(
    *,
    out: Annotated[Path | None, Parameter(help="A new folder; by default the next free one in rehear-demo.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate, replay, compare and test on held-out cases, with no key and no set-up."""
    from rehear.reports.text.comparison import comparison_text
    from rehear.reports.text.layout import paragraph
    from rehear.reports.text.summary import headline, summary
    from rehear.reports.wording import certificate_sentence

    def step(title: str, *words: object) -> None:
        say(f"\n== {title}\n$ {command(*words)}\n")

    if not as_json:
        say(
            "Can a small embedded model route the support tickets of an invented shop?\n"
            "The tickets are synthetic and model-labelled. The first run downloads the model (90 MB)."
        )
    with progress_bar() as progress:
        found = rehear.demo(out=out, progress=progress)
    if as_json:
        say_json(found)
        return
    folder, promise = Path(found.folder), found.chosen
    cases, first, chosen = folder / "tickets.jsonl", folder / "development", folder / "chosen"
    policy, looks, held_out = chosen / "policy.json", folder / "looks.jsonl", folder / "held-out"
    goal = ("--min-confidence", promise.min_confidence)
    if promise.certification and promise.suggested_min_confidence is not None:
        goal = ("--target-accuracy", promise.certification.target_accuracy)
    step("1. Evaluate the development cases, once", "evaluate", "route", "--cases", cases, "--out", first)
    say(summary(found.development))
    step("2. Replay offline, to find what can be promised", "replay", first, *goal, "--out", chosen)
    say(headline(promise), paragraph(certificate_sentence(promise)))
    step("3. Compare the two policies", "compare", first, chosen)
    say(comparison_text(rehear.compare(first, chosen), limit=3))
    words = ("--cases", cases, "--split", "held-out", "--policy", policy, "--looks", looks, "--out", held_out)
    step("4. Test the frozen policy on cases that played no part in choosing it", "evaluate", "route", *words)
    say(summary(found.held_out))
    step("5. Write a page to explore and to share", "report", chosen, "--html", found.html)
    say(f"Open {Path(found.html).absolute().as_uri()}")
    say(
        "\n== Try next\n"
        f"See the mistakes:    {command('report', first)}\n"
        f"Try a threshold:     {command('replay', first, '--min-confidence', 0.6)}\n"
        f"Make one decision:   {command('run', 'route', '--policy', policy, '--input', _TICKET)}\n"
        f"Check the labels:    {command('review', first)}\n"
        f"Use your own cases:  write them like {cases}, then {command('validate', 'route', '--cases', 'FILE')}"
    )


def init(
    folder: Annotated[Path, Parameter(help="The project's folder.", show_default=False)] = Path(),
    /,
    *,
    as_json: JsonFlag = False,
) -> None:
    """Start a project: a recipe, its cases, the configuration and a CI workflow."""
    from rehear.starting.project import WORKFLOW

    made = rehear.init(folder)
    move = "" if folder.samefile(".") else f"  cd {shlex.quote(str(folder))}\n"
    blocks = ["\n  ".join(["Wrote", *made.files]), f"Next:\n{move}{_AFTER_INIT}"]
    if made.install is None:
        blocks.append(
            f"CI cannot fetch rehear from where this copy came. Edit the step that installs it in {WORKFLOW}."
        )
    say_json(made) if as_json else say(*blocks)


def list_recipes(*, as_json: JsonFlag = False) -> None:
    """List the catalog's recipes, with their evidence."""
    from rehear.reports.text.layout import table

    with in_project():
        found = rehear.list_recipes()
    width = max(len(entry.name) for entry in found.recipes)
    blocks = [
        f"{title}\n"
        + table("<<<", [(entry.name.ljust(width), entry.evidence.status, entry.purpose) for entry in group])
        for title, group in groupby(found.recipes, lambda entry: entry.collection)
    ]
    next_step = f"For a recipe's input, result, example and evidence: {command('describe', 'NAME')}"
    say_json(found) if as_json else say(*blocks, next_step)


def describe(recipe: RecipeArgument, /, *, as_json: JsonFlag = False) -> None:
    """Show a recipe's input, its result, the paths that a case may label, its evidence and an example."""
    from rehear.jsonio import dumps
    from rehear.recipes.loading import load_subject
    from rehear.starting.recipes import describe_loaded

    with running_user_code():  # Its path starts here, and those of the project's datasets at the root.
        subject = load_subject(recipe)
    with in_project():
        found = describe_loaded(subject)
    blocks = [*_outline(subject.recipe), "\n  ".join(["Evidence", *found.evidence.sentences()])]
    if found.example is not None:
        blocks.append(f"Example\n  {command('run', recipe, '--input', dumps(found.example).decode())}")
    if cases := found.cases:
        blocks.append(f"Bundled cases\n  {command('evaluate', recipe, '--cases', cases, '--out', f'runs/{recipe}')}")
    say_json(found) if as_json else say(*blocks)


def _outline(recipe: "rehear.Recipe[Any, Any]") -> list[str]:
    from rehear.recipes.outline import labelled_paths, outline, role
    from rehear.reports.text.layout import table

    anything = [("any JSON object", "", "")]
    inputs = [(field.path, "optional" if field.optional else "", field.type) for field in outline(recipe.input_schema)]
    roles = {"label": "", "metadata": "metadata", "gated": "by threshold"}
    results = [(field.path, roles[role(recipe, field)], field.type) for field in outline(recipe.result_schema)]
    threshold = (
        "It has no threshold." if recipe.min_confidence is None else f"Default threshold: {recipe.min_confidence}"
    )
    return [
        f"{recipe.name}{recipe.purpose and ': '}{recipe.purpose}\n{threshold}",
        "Input\n" + table("<<<", inputs or anything),
        "Result\n" + table("<<<", results or anything),
        "Paths that a case can label\n" + table("<", [(path,) for path in labelled_paths(recipe) or ["any"]]),
    ]
