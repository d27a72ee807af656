"""The catalog's pages, as Markdown guides and as a static site. They depend on no clock and no machine."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from msgspec import UNSET, UnsetType

from rehear.errors import RehearError
from rehear.evidence.acceptance import Criteria
from rehear.evidence.datasets import Dataset, Project, prepare_all
from rehear.evidence.recipe_evidence import RecipeEvidence, recipe_evidence
from rehear.jsonio import Record
from rehear.reports.exports.markdown import code, prose
from rehear.reports.wording import percent, span
from rehear.running.settings import PathLike

MARK = "<!-- Written by `rehear docs`. Edit the dataset, not this page. -->\n"

Entries = Sequence[tuple[Dataset, RecipeEvidence]]
Pages = dict[Path, str]


class Guides(Record, kw_only=True):
    passed: bool
    stale: list[str] | UnsetType = UNSET
    """With `check`, the pages that are not as they would be written."""
    updated: list[str] | UnsetType = UNSET
    evidence: dict[str, RecipeEvidence]


def docs(*, check: bool = False, site: PathLike | None = None) -> Guides:
    """Write a guide to each of the project's recipes, and a static site in `site`. With `check`, write nothing."""
    project = Project()
    entries = prepare_all(project.select(), lambda dataset: (dataset, recipe_evidence(dataset, project.store)))
    _refuse_name(entries, "README")
    pages = {project.guides / "README.md": MARK + _index(entries)}
    pages |= {project.guides / f"{each.name}.md": MARK + _guide(each, evidence) for each, evidence in entries}
    if site:
        pages |= _site_pages(project, entries, Path(site).absolute())
    stale, evidence = _stale(pages), {dataset.name: found for dataset, found in entries}
    names = [project.shown(file) for file in stale]
    if check:
        return Guides(passed=not stale, stale=names, evidence=evidence)
    for file in stale:
        if file in pages:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(pages[file], encoding="utf-8", newline="\n")
        else:
            file.unlink()
    return Guides(passed=True, updated=names, evidence=evidence)


def _site_pages(project: Project, entries: Entries, folder: Path) -> Pages:
    from rehear.evidence.site import Listed, site_pages

    _refuse_name(entries, "index")
    own = [
        Listed(each.name, each.card.collection or "this-project", each.recipe, each, evidence, _facts(each))
        for each, evidence in entries
    ]
    return {folder / name: html for name, html in site_pages(project, own, MARK)}


def _stale(pages: Pages) -> list[Path]:
    """Those that are missing or differ, and those that were generated for a dataset that has gone."""
    folders = {(page.parent, page.suffix) for page in pages}
    present = {file: _read(file) for folder, suffix in folders for file in folder.glob(f"*{suffix}") if file.is_file()}
    for file in sorted(pages.keys() & present.keys()):
        if MARK not in present[file][:200]:
            raise RehearError(f"{file} was not written by `rehear docs`, and will not be replaced. Move it away.")
    generated = {file for file, text in present.items() if MARK in text[:200]}
    return sorted(file for file in pages.keys() | generated if pages.get(file) != present.get(file))


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")


def _refuse_name(entries: Entries, index: str) -> None:
    if clash := next((dataset.name for dataset, _ in entries if dataset.name.casefold() == index.casefold()), None):
        raise RehearError(f"The page of a dataset called {clash} would take the index's place. Rename its folder.")


def _index(entries: Entries) -> str:
    accepted = sum(not evidence.experimental for _, evidence in entries)
    lines = [
        "# Recipes and their evidence\n",
        f"Accepted: {accepted:,} of {len(entries):,}. A recipe is accepted when fresh held-out cases met the policy "
        "that its dataset declared before the run. That is a finding about those cases and that model, and no more.\n",
        "| recipe | status | evidence | split | cases | accuracy | ready | ready accuracy | 95% interval |",
        "|---|---|---|---|---:|---:|---:|---:|---:|",
    ]
    for dataset, evidence in entries:
        name = code(dataset.name).replace("|", "\\|")
        cells = [f"[{name}]({quote(dataset.name + '.md')})", evidence.status, evidence.kind]
        if found := evidence.measurement:
            cells += [found.split, f"{found.cases:,}", percent(found.accuracy), f"{found.ready:,}"]
            cells += [percent(found.ready_accuracy), span(found.ready_accuracy_interval95)]
        lines.append(f"| {' | '.join(cells + ['-'] * (9 - len(cells)))} |")
    if models := sorted({evidence.measurement.model for _, evidence in entries if evidence.measurement}):
        lines.append(f"\nMeasured on {', '.join(map(code, models))}.")
    return "\n".join(lines) + "\n"


def _facts(dataset: Dataset) -> list[tuple[str, str]]:
    card, counts = dataset.card, dataset.contents.counts
    sizes = f"{counts['development']:,} development and {counts['held-out']:,} held-out."
    facts = {
        "Split": f"{sizes} {card.family_split or ''}",
        "Labels": card.provenance,
        "Acceptance": card.acceptance and _criteria(card.acceptance),
    }
    return [(name, text) for name, text in facts.items() if text] + [("Limit", text) for text in card.limitations]


def _guide(dataset: Dataset, evidence: RecipeEvidence) -> str:
    purpose = dataset.recipe.purpose
    blocks = [
        f"# {code(dataset.name)}",
        purpose and f"Purpose: {prose(purpose)}",
        f"## Evidence: {evidence.status}",
        "\n".join(f"- {prose(sentence)}" for sentence in evidence.sentences()),
        "## Cases",
        "\n".join(f"- {name}: {prose(text)}" for name, text in _facts(dataset)),
        "[All recipes](README.md)",
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _criteria(criteria: Criteria) -> str:
    threshold = "the recipe's own threshold" if criteria.min_confidence is None else f"{criteria.min_confidence:g}"
    return (
        f"at {threshold}, at least {criteria.minimum_held_out_ready_cases:,} ready held-out cases, "
        f"{percent(criteria.minimum_ready_accuracy)} of them right with a lower bound of "
        f"{percent(criteria.minimum_ready_accuracy_lower_bound)}, and at most "
        f"{criteria.maximum_provider_failures:,} failed."
    )
