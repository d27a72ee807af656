"""Every command, so that the overview imports none of them and running one imports only its own."""

from typing import NamedTuple


class Command(NamedTuple):
    module: str
    attribute: str
    summary: str


GROUPS = {
    "Start": {
        "demo": Command("start", "demo", "See the whole story on bundled cases, with no key."),
        "init": Command("start", "init", "Start a project with a recipe, cases and a CI workflow."),
        "list": Command("start", "list_recipes", "List the catalog's recipes, with their evidence."),
        "describe": Command("start", "describe", "Show a recipe's input, result and evidence."),
    },
    "Measure": {
        "validate": Command("preparation", "validate", "Check a case file, and name every problem."),
        "split": Command("preparation", "split", "Divide cases into development and held-out splits."),
        "fit": Command("fitting", "fit", "Learn a local model from labels, or from a run's answers."),
        "evaluate": Command("evaluation", "evaluate", "Evaluate cases, and keep every request and response."),
        "certify": Command("logs", "certify", "Certify a threshold on logged predictions, with no model."),
        "replay": Command("archives", "replay", "Decide again from a run's responses, offline."),
        "compare": Command("archives", "compare", "Tell whether runs really differ, and which to choose."),
        "report": Command("archives", "report", "Show a run's report, or write it as a page or a file."),
        "review": Command("archives", "review", "Record a person's judgements on a local page."),
        "run": Command("evaluation", "run", "Make one decision, as in production."),
    },
    "Keep the promise in production": {
        "sample": Command("production", "sample", "Draw logged decisions at random, to be labelled."),
        "monitor": Command("production", "monitor", "Exit 1 if the labels show that a policy's promise is broken."),
    },
    "Keep evidence in a repository": {
        "baseline": Command("evidence", "baseline", "Save the run that `check` holds a recipe to."),
        "check": Command("evidence", "check", "Exit 1 if a recipe got worse than its baseline."),
        "suite": Command("evidence", "suite", "Run many recipes under one budget."),
        "audit": Command("evidence", "audit", "Work evidence out again from its raw responses."),
        "docs": Command("evidence", "docs", "Write a guide to each recipe, with its evidence."),
    },
    "More": {
        "strategies": Command("strategies", "app", "Compare several recipes on the same responses."),
        "documents": Command("documents", "app", "Make cases from Markdown, and measure a model against rules."),
        "recs": Command("recs", "app", "Check music recommendations, from listening history to playlist."),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}


def overview() -> str:
    groups = (
        "\n".join([f"{title}:", *(f"  {name:<12}{command.summary}" for name, command in group.items())])
        for title, group in GROUPS.items()
    )
    return "\n\n".join(
        [
            "Usage: rehear COMMAND [--help]",
            "Evaluate a model's decisions once, keep the evidence, and replay any policy offline.",
            *groups,
            "Exit status: 0 fine, 1 a gate failed, 2 bad input, 3 stopped, 130 interrupted.",
        ]
    )
