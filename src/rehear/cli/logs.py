"""The command for predictions that were made and logged elsewhere."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import rehear
from rehear.cli.archives import HtmlFlag
from rehear.cli.flags import JsonFlag, LayoutFlags, table_file
from rehear.cli.output import command, running_user_code, say, say_json

ColumnFlag = Annotated[str, Parameter(show_default=False)]


def certify(
    log: Annotated[Path, Parameter(help="A table or JSON file with a row for each prediction, or a jev-recipes run.")],
    /,
    *,
    label: ColumnFlag = "",
    prediction: ColumnFlag = "",
    confidence: ColumnFlag = "",
    out: Path | None = None,
    target_accuracy: float = 0.95,
    family: str | None = None,
    id: str | None = None,
    text: str | None = None,
    probability_of: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    application: str | None = None,
    html: HtmlFlag = None,
    layout: LayoutFlags | None = None,
    as_json: JsonFlag = False,
) -> int:
    """Certify a threshold on logged predictions, and keep them as a run. Exit 1 if none can be certified.

    Args:
        label: The column of right answers. A row without one is left out.
        prediction: The column of the model's answers.
        confidence: The column that says, from 0 to 1, how sure the model was of its own answer.
        out: A new folder for the run and its frozen policy.
        target_accuracy: The ready accuracy for which to certify a threshold.
        family: A column whose value related rows share, such as a customer or a conversation.
        id: A column that names each row.
        text: A column with what the model saw, to show beside its mistakes.
        probability_of: With two classes: the one whose probability the confidence column holds.
        application: The file.py:name, URL or 'cmd:PROGRAM' that made the predictions, for the policy to gate.
    """
    from rehear.reports.text.summary import summary

    with running_user_code():
        run = rehear.certify(
            table_file(log, layout or LayoutFlags()),
            label=label,
            prediction=prediction,
            confidence=confidence,
            family=family,
            id=id,
            text=text,
            probability_of=probability_of,
            out=out,
            html=html,
            target_accuracy=target_accuracy,
            application=application,
        )
    is_certified = run.report.suggested_min_confidence is not None
    if as_json:
        say_json({"archive": out and str(out), "policy": run.policy, "report": run.report})
    else:
        say(summary(run.report), _closing(run, out, html))
    return 0 if is_certified else 1


def _closing(run: "rehear.Run", out: Path | None, html: Path | None) -> str:
    threshold, sentences = run.report.suggested_min_confidence, []
    if threshold is not None and run.info.converted:
        sentences.append(f"In jev-recipes, set minConfidence to {threshold}, and test it on held-out cases.")
    if out is None:
        sentences.append("Add --out DIR to keep this run and its policy.")
    else:
        policy = "" if threshold is None else f", with the certified policy in {out / 'policy.json'}"
        sentences.append(f"Saved in {out}{policy}.")
    if html or out:
        sentences.append(f"Wrote {html}." if html else f"Next:\n  {command('report', out, '--html', f'{out}.html')}")
    return " ".join(sentences)
