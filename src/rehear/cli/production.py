"""The commands that check a policy's promise against its decisions in production."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import rehear
from rehear.cli.archives import HtmlFlag
from rehear.cli.flags import JsonFlag, LayoutFlags, MarkdownFlag, table_file
from rehear.cli.output import command, say, say_json
from rehear.phrasing import plural

PolicyFlag = Annotated[Path | None, Parameter(help="The policy whose decisions count. By default, the log's latest.")]


def sample(
    log: Annotated[Path, Parameter(help="The folder that a Decider logs to.")],
    /,
    *,
    size: int,
    out: Path,
    policy: PolicyFlag = None,
    since: str | None = None,
    with_review: Annotated[bool, Parameter(show_default=False)] = False,
    as_json: JsonFlag = False,
) -> None:
    """Draw at random from the decisions that went through since the last sample, and never the same one twice.

    Args:
        size: How many to draw. If the new ones are too few, earlier ones make up the number.
        out: A new .csv or .jsonl file to label, or a new folder to label with `rehear review`.
        since: Draw evenly from this date or time on, as in 2026-03-01T09:30. It is in UTC unless it has a zone.
        with_review: Draw from those that went to review too, as the cases for a new certificate need.
    """
    from rehear.reports.text.layout import paragraph

    drawn = rehear.sample(log, size=size, out=out, policy=policy, since=since, with_review=with_review)
    if as_json:
        say_json(drawn)
        return
    how = (
        "yes under correct, or else the right answer" if with_review else "yes or no under correct, or the right answer"
    )
    sentences = [
        f"Drew {plural(len(drawn.ids), 'decision')} into {out}"
        + (f", {drawn.earlier:,} of them older than the last sample." if drawn.earlier else "."),
        "" if drawn.left else "No more are left.",
        f"Passed over {plural(drawn.other_policies, 'decision')} under other policies." if drawn.other_policies else "",
        f"For each one, put {how} under expected." if out.suffix else "",
    ]
    steps = [command("review", out)] if not out.suffix else []
    steps.append(command("monitor", log, *(["--policy", policy] if policy else [])))
    say(paragraph(" ".join(filter(None, sentences))), "\n  ".join(["Next:", *steps]))


def monitor(
    log: Annotated[Path, Parameter(help="The folder that a Decider logs to, or a file of predictions, oldest first.")],
    /,
    *,
    policy: PolicyFlag = None,
    labels: Annotated[list[Path] | None, Parameter(json_list=False)] = None,
    target_accuracy: float | None = None,
    id: str | None = None,
    label: str | None = None,
    prediction: str | None = None,
    confidence: str | None = None,
    family: str | None = None,
    probability_of: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    export: Path | None = None,
    cases: Path | None = None,
    html: HtmlFlag = None,
    markdown: MarkdownFlag = None,
    layout: LayoutFlags | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Say whether a policy's promise is holding, broken, or short of evidence. Exit 1 if it is broken.

    Args:
        labels: A file of labels by decision id; repeat it for more. Samples are read where they are without it.
        target_accuracy: The ready accuracy to hold the policy to. By default, the one that it was certified for.
        id: The column of ids, in --labels or in the predictions.
        label: The column of right answers, in --labels or in the predictions.
        prediction: For a file of predictions, the column of the model's answers.
        confidence: For a file of predictions, the column that says how sure the model was.
        family: For a file of predictions, a column whose value related rows share. Only the first of them counts.
        probability_of: With two classes: the one whose probability the confidence column holds.
        export: Write the labelled decisions as cases, to this new .jsonl file.
        cases: Your earlier case file. All but its held-out cases go into --export too, to be learnt from.
    """
    from rehear.reports.text.monitoring import monitoring_text

    layout = layout or LayoutFlags()
    found = rehear.monitor(
        table_file(log, layout),
        policy=policy,
        labels=[table_file(path, layout) for path in labels or ()],
        target_accuracy=target_accuracy,
        id=id,
        label=label,
        prediction=prediction,
        confidence=confidence,
        family=family,
        probability_of=probability_of,
        export=export,
        cases=cases,
        html=html,
        markdown=markdown,
    )
    written = [f"Wrote {path}." for path in (html, markdown) if path]
    if found.exported:
        written.append(f"Wrote {plural(found.exported, 'case')} to {export}.")
    say_json(found) if as_json else say(*monitoring_text(found), *written)
    return 1 if found.status == "broken" else 0
