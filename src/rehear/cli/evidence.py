"""The commands about a project's evidence that call no model: init, audit and docs."""

import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import rehear
from rehear.cli.datasets import in_repository, shown
from rehear.cli.flags import JsonFlag
from rehear.cli.output import say, say_json
from rehear.phrasing import plural

_NEXT = """\
  rehear baseline           measure the recipe on the embedded model, and keep its responses
  rehear docs               write its guide
  rehear check --offline    after each change: did any decision get worse?"""


def init(
    folder: Annotated[Path, Parameter(help="The project's folder.", show_default=False)] = Path(),
    /,
    *,
    as_json: JsonFlag = False,
) -> None:
    """Start a project: a recipe, its cases, the configuration and a CI workflow."""
    from rehear.catalog.demo import demo_cases
    from rehear.evidence.starter import WORKFLOW, start_project
    from rehear.evidence.starter.installing import install_command

    install = install_command()
    written = [str(file) for file in start_project(folder, demo_cases(), install)]
    move = "" if folder.samefile(".") else f"  cd {shlex.quote(str(folder))}\n"
    blocks = ["\n  ".join(["Wrote", *written]), f"Next:\n{move}{_NEXT}"]
    if install is None:
        blocks.append(
            f"CI cannot fetch rehear from where this copy came. Edit the step that installs it in {WORKFLOW}."
        )
    say_json({"files": written, "install": install}) if as_json else say(*blocks)


def audit(path: Path | None = None, /, *, out: Path | None = None, as_json: JsonFlag = False) -> int:
    """Work evidence out again from its raw responses, offline, and exit 1 if any of it is damaged.

    Args:
        path: A run, or a folder to search. By default, the project's evidence.
        out: A new file for the detailed audit, as JSON.
    """
    from rehear.archive.outputs import check_output, output_file
    from rehear.archive.writer import refuse_existing
    from rehear.evidence.audit.text import audit_text
    from rehear.jsonio import pretty

    if out is not None:
        refuse_existing(out)
        check_output(out)
    path = path and path.absolute()
    with in_repository():
        found = rehear.audit(path)
    if out is not None:
        with output_file(out) as file:
            file.write(pretty(found).decode())
    say_json(found) if as_json else say(audit_text(found))
    return 0 if found.passed else 1


def docs(*, check: bool = False, site: Path | None = None, as_json: JsonFlag = False) -> int:
    """Write a guide to each of the project's recipes, with its evidence.

    Args:
        check: Write nothing, and exit 1 if a page is stale.
        site: Also build the pages as a static site in this folder.
    """
    from rehear.evidence import guides
    from rehear.evidence.repository import prepare_all
    from rehear.evidence.standing import standing

    site = site and site.absolute()
    with in_repository() as repository:
        entries = prepare_all(repository.select(), lambda dataset: (dataset, standing(dataset, repository.store)))
        pages = guides.guide_pages(entries, repository.guides) | (guides.site_pages(entries, site) if site else {})
    stale = [shown(file) for file in (guides.stale_pages if check else guides.update_pages)(pages)]
    if as_json:
        evidence = {dataset.name: found for dataset, found in entries}
        say_json({"passed": not (check and stale), "stale" if check else "updated": stale, "evidence": evidence})
    elif not stale:
        say(f"{plural(len(pages), 'page')} up to date.")
    else:
        say("\n  ".join(["Stale; run `rehear docs` and commit:" if check else "Updated", *stale]))
    return 1 if check and stale else 0
