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
    },
    "From labels to a policy that you can ship": {
        "split": Command("preparation", "split", "Divide cases into train, development and held-out splits."),
        "fit": Command("fitting", "fit", "Learn a local model from labels, or from a run's answers."),
        "evaluate": Command("evaluation", "evaluate", "Evaluate cases, and keep every request and response."),
        "replay": Command("archives", "replay", "Certify and freeze a policy, or try one, offline."),
        "report": Command("archives", "report", "Show a run's report, or write it as a page or a file."),
        "certify": Command("logs", "certify", "Certify a threshold on logged predictions, with no model."),
        "compare": Command("archives", "compare", "Tell whether runs really differ, and which to choose."),
        "review": Command("archives", "review", "Record a person's judgements on a local page."),
    },
    "In production": {
        "run": Command("evaluation", "run", "Make one decision, as in production."),
        "sample": Command("production", "sample", "Draw logged decisions at random, to be labelled."),
        "monitor": Command("production", "monitor", "Exit 1 if the labels show that a policy's promise is broken."),
    },
    "Keep evidence in a repository": {
        "baseline": Command("evidence", "baseline", "Save the run that `check` holds a recipe to."),
        "check": Command("evidence", "check", "Exit 1 if a recipe got worse than its baseline."),
        "audit": Command("evidence", "audit", "Work evidence out again from its raw responses."),
        "docs": Command("evidence", "docs", "Write a guide to each recipe, with its evidence."),
    },
    "More": {
        "list": Command("start", "list_recipes", "List the catalog's recipes, with their evidence."),
        "describe": Command("start", "describe", "Show a recipe's input, result and evidence."),
        "validate": Command("preparation", "validate", "Check a case file, and name every problem."),
        "suite": Command("evidence", "suite", "Run many recipes under one budget."),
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
            "Find how much of a model's decisions you can automate, at an accuracy you can promise.",
            *groups,
            "Exit status: 0 fine, 1 a gate failed, 2 bad input, 3 stopped, 130 interrupted.",
        ]
    )
