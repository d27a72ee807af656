"""The commands of the first steps: demo, init, list and describe."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import rehear
from rehear.cli.flags import JsonFlag, RecipeArgument
from rehear.cli.output import command, in_project, progress_bar, running_user_code, say, say_json

if TYPE_CHECKING:
    from rehear.starting.demo import Demo

_OWN_SHEET = "--input request=TEXT --expected suggestedRoute=LABEL --choices routes --train 0.5 --out cases.jsonl"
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
    """Evaluate a model, fit it, certify a threshold and test that on held-out cases, with no key and no set-up."""
    if not as_json:
        say(
            "Can a small embedded model learn to route the support tickets of an invented shop?\n"
            "The tickets are synthetic and model-labelled. The first run downloads the model (90 MB)."
        )
    with progress_bar() as progress:
        found = rehear.demo(out=out, progress=progress)
    say_json(found) if as_json else say("\n" + "\n\n".join(_story(found)))


def _story(found: "Demo") -> Iterator[str]:
    from rehear.reports.text.comparison import comparison_rows
    from rehear.reports.text.layout import paragraph, table
    from rehear.reports.text.summary import headline
    from rehear.reports.wording import certificate_sentence, target_sentence

    def step(title: str, *commands: Sequence[object]) -> str:
        return "\n".join([f"== {title}", *(f"$ {command(*words)}" for words in commands)])

    folder, promise = Path(found.folder), found.chosen
    before, after, chosen = folder / "before", folder / "development", folder / "chosen"
    tickets, policy = folder / "tickets.jsonl", chosen / "policy.json"
    evaluate = ("evaluate", "route", "--cases", tickets)
    goal = ("--min-confidence", promise.min_confidence)
    if promise.certification and promise.suggested_min_confidence is not None:
        goal = ("--target-accuracy", promise.certification.target_accuracy)
    frozen = ("--split", "held-out", "--policy", policy, "--looks", folder / "looks.jsonl")

    yield step("1. Evaluate the model as it is", (*evaluate, "--out", before))
    yield headline(found.before)
    yield paragraph(certificate_sentence(found.before))
    yield step(
        f"2. Fit it to {found.fitted.cases:,} other tickets, and compare",
        ("fit", "route", "--cases", tickets, "--out", folder / "model"),
        (*evaluate, "--model", found.fitted.model, "--out", after),
        ("compare", before, after),
    )
    yield table("<>>>><", comparison_rows(rehear.compare(before, after))[:4])  # The header and three rates.
    if found.development.suggested_min_confidence is None:
        yield paragraph(certificate_sentence(found.development))
    yield step("3. Freeze the best promise that these cases support", ("replay", after, *goal, "--out", chosen))
    yield paragraph(certificate_sentence(promise))
    yield step("4. Test it on tickets that played no part so far", (*evaluate, *frozen, "--out", folder / "held-out"))
    yield headline(found.held_out)
    yield from map(paragraph, filter(None, [target_sentence(found.held_out)]))
    yield step("5. Write a page to explore and to share", ("report", chosen, "--html", found.html))
    yield f"Open {Path(found.html).absolute().as_uri()}"
    yield (
        "== Try next\n"
        f"See the mistakes:    {command('report', chosen)}\n"
        f"Try a threshold:     {command('replay', after, '--min-confidence', 0.6)}\n"
        f"Make one decision:   {command('run', 'route', '--policy', policy, '--input', _TICKET)}\n"
        f"Check the labels:    {command('review', after)}\n"
        f"Use your own sheet:  {command('split', 'route', '--cases', 'FILE.csv', *_OWN_SHEET.split())}"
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
