"""The commands for the two document recipes."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from rehear.cli.flags import JsonFlag, RunArgument
from rehear.cli.output import command, say, say_json

app = App(name="documents", help="Make cases from Markdown, and measure a model on them against simple rules.")


@app.command(sort_key=0)
def cases(
    folder: Path,
    /,
    *,
    out: Path,
    name: str | None = None,
    url: str | None = None,
    licence: Annotated[Path | None, Parameter(alias="--license")] = None,
    per_kind: int = 3,
    as_json: JsonFlag = False,
) -> None:
    """Build text-block-role and paragraph-boundary cases from a folder of Markdown, offline.

    Args:
        folder: Holds .md, .markdown or .md.gz files, at any depth.
        out: A new folder for the case files, the sources' hashes and the licence.
        name: What the cases call these documents; the folder's name by default.
        url: Where the documents are published. It is recorded, not fetched.
        licence: Their licence file; by default the folder's LICENSE or COPYING.
        per_kind: The most cases of one kind, such as headings, from each document.
    """
    from rehear.documents import build_cases
    from rehear.documents.examples import ROLE
    from rehear.documents.text import corpus_text

    corpus = build_cases(folder, out, name=name, url=url, licence=licence, per_kind=per_kind)
    if as_json:
        say_json({"folder": str(out), "corpus": corpus})
    else:
        evaluate = command("evaluate", ROLE, "--cases", out / f"{ROLE}.jsonl", "--out", "roles")
        say(corpus_text(corpus), f"Saved in {out}. Next:\n  {evaluate}\n  {command('documents', 'report', 'roles')}")


@app.command(sort_key=1)
def report(run: RunArgument, /, *, check: bool = False, as_json: JsonFlag = False) -> int:
    """Set a run against the frozen rules, label by label, with intervals over documents.

    Args:
        check: Exit 1 unless the acceptance policy is met.
    """
    from rehear.documents import document_report
    from rehear.documents.text import report_text

    found = document_report(run)
    say_json(found) if as_json else say(report_text(found))
    return 1 if check and not (found.acceptance and found.acceptance.met) else 0
