"""The audit of a folder: every archive and summary in it, and how they fit together."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rehear.archive import looks
from rehear.archive.folder import CHECKPOINTS, MANIFEST, ROWS
from rehear.archive.jev import jev_file
from rehear.archive.outputs import check_output, output_file
from rehear.archive.writer import refuse_existing
from rehear.errors import RehearError, describe_error
from rehear.evidence.audit.archive import ArchiveAudit
from rehear.evidence.audit.findings import Audit, AuditTotals, Damage, SummaryFinding
from rehear.evidence.audit.rows import first_difference
from rehear.evidence.datasets import Project
from rehear.evidence.recipe_evidence import evidence_from
from rehear.evidence.store import ARCHIVES, BASELINES, RESULTS, EvidenceFolder, RunSummary, read_summary, summarise
from rehear.jsonio import pretty
from rehear.recipes import watching
from rehear.recipes.loading import load_located, located_file
from rehear.recipes.recipe import Recipe
from rehear.reports.run import Run
from rehear.running.settings import PathLike


def audit(path: PathLike | None = None, *, page: PathLike | None = None, out: PathLike | None = None) -> Audit:
    """Verify a run, or all the evidence in a folder; by default, the project's. It needs no network.

    `passed` is false only if something is damaged. What could not be checked is listed with each archive. It writes
    nothing but `out`, a new file for the result. A `page` of a report or a comparison is damaged unless the archives
    give the very same one.
    """
    if out is not None:
        refuse_existing(Path(out))
        check_output(out)
    project = Project()
    top = project.store.folder if path is None else Path(path)
    if not top.is_dir():
        advice = " Name a folder to audit, or run `rehear baseline` first." if path is None else ""
        raise RehearError(f"There is no folder {top}.{advice}")
    with watching.offline():
        found = _Tree(top.resolve(), project).audit(Path(page) if page else None)
    if out is not None:
        with output_file(out) as file:
            file.write(pretty(found).decode())
    return found


class _Tree:
    def __init__(self, top: Path, project: Project) -> None:
        self._top = top
        self._project = project
        self._shown = project.shown
        self._archives: dict[Path, ArchiveAudit] = {}
        self._damage: list[Damage] = []

    def audit(self, page: Path | None) -> Audit:
        stores = list(self._walk())
        for archive in self._archives.values():
            archive.perform()
        self._relate_archives()
        reports = [
            self._audit_summary(file, store)
            for store in stores
            for folder in (store.baselines, store.results)
            for file in sorted(folder.glob("*.json"))
        ]
        archives = [archive.finding for archive in self._archives.values()]
        if not (archives or reports):
            raise RehearError(f"There is no run and no summary in {self._top}.")
        unaltered = self._shown(page) if page and self._audit_page(page) else None
        errors = [damage for archive in self._archives.values() for damage in archive.damage] + self._damage
        statuses = Counter(finding.status for finding in archives)
        totals = AuditTotals(
            archives=len(archives),
            reports=len(reports),
            errors=len(errors),
            historical_archives=statuses["historical"],
            historical_reports=sum(finding.status == "historical" for finding in reports),
            current=statuses["current"],
            stale=statuses["stale"],
            not_checked=statuses["not-checked"],
            unfinished=statuses["unfinished"],
            replayed=sum(finding.replay == "matched" for finding in archives),
        )
        return Audit(
            passed=not errors, summary=totals, errors=errors, archives=archives, reports=reports, page=unaltered
        )

    def _audit_page(self, page: Path) -> bool:
        from rehear.evidence.audit.page import page_fault  # The renderers are slow to load.

        if fault := page_fault(page, {archive.run.run_id: archive.run for archive in self._sound()}):
            self._damage.append(Damage(self._shown(page), fault))
        return not fault

    def _sound(self) -> list[ArchiveAudit]:
        return [each for each in self._archives.values() if each.finding.status in ("current", "stale", "not-checked")]

    def _walk(self) -> Iterator[EvidenceFolder]:
        """Note each archive, and yield each evidence folder."""
        own, ledger = self._project.store, self._project.root / looks.DEFAULT_NAME

        def unreadable(error: OSError) -> None:
            self._damage.append(Damage(self._shown(Path(error.filename)), f"It cannot be read: {error.strerror}."))

        for parent, folders, _ in os.walk(self._top, onerror=unreadable):
            here = Path(parent)
            if _is_archive(here):
                match = dataset.match if (dataset := self._project.datasets.get(here.parent.name)) else {}
                self._archives[here] = ArchiveAudit(here, self._shown(here), ledger, self._find_recipe, match)
                if not jev_file(here):
                    folders.clear()
            elif here == own.folder.resolve():
                yield EvidenceFolder(here, own.results)
            elif ARCHIVES in folders and {BASELINES, RESULTS}.intersection(folders):
                yield EvidenceFolder(here)
            folders[:] = sorted(name for name in folders if name not in (".git", ".venv", "node_modules"))

    def _find_recipe(self, run: Run) -> Recipe[Any, Any]:
        """A recipe that the project's configuration names, or else one of the catalog or of the project."""
        if (dataset := self._project.datasets.get(run.path.parent.name)) and dataset.recipe.name == run.info.recipe:
            return dataset.recipe
        root, location = self._project.root, run.info.recipe_location
        if located_file(location).is_relative_to(self._top) and not root.is_relative_to(self._top):
            raise RehearError("Its recipe came in the folder under audit, and is not run.")
        return load_located(location, run.path, run.info.recipe_settings)

    def _relate_archives(self) -> None:
        first_by_id: dict[str, ArchiveAudit] = {}
        sound = self._sound()
        for archive in sound:
            first = first_by_id.setdefault(archive.run.run_id, archive)
            if first is not archive and not _is_published_copy(first.run, archive.run):
                archive.blame("run.json", f"Its run id is also that of {first.finding.path}.")
        for archive in sound:
            info = archive.run.info
            if info.split != "held-out" or not (selected_on := info.policy.selected_on):
                continue
            if (development := first_by_id.get(selected_on.run_id)) is None:
                archive.finding.unchecked.append("The development run that chose its policy is not in this audit.")
            elif difference := first_difference(info.policy, development.run.policy):
                archive.blame("policy.json", f"It is not the policy of {development.finding.path}: {difference}.")

    def _audit_summary(self, file: Path, store: EvidenceFolder) -> SummaryFinding:
        finding = SummaryFinding(path=self._shown(file))
        try:
            if (summary := read_summary(file)) is None:
                finding.status, finding.unchecked = "historical", ["rehear did not write it, so it was only listed."]
                return finding
            finding.recipe = summary.recipe
            archive = self._archive_behind(file, summary, store)
        except Exception as error:  # Forged criteria, for one, may be of any shape.
            self._damage.append(Damage(finding.path, describe_error(error)))
            return finding
        statuses: dict[str, Any] = {"current": "checked", "not-checked": "checked"}
        finding.status = statuses.get(archive.finding.status, archive.finding.status)
        dataset = self._project.datasets.get(file.stem) if store.results == self._project.store.results else None
        found = None
        with suppress(RehearError):
            found = evidence_from(dataset, summary) if dataset else None
        if found is None:
            finding.unchecked.append("This project has no valid dataset of its name to hold it against.")
            return finding
        finding.kind, finding.experimental = found.kind, found.experimental
        if found.kind == "earlier" and finding.status != "historical":
            finding.status, finding.unchecked = "stale", [f"{found.label}."]
        return finding

    def _archive_behind(self, file: Path, summary: RunSummary, store: EvidenceFolder) -> ArchiveAudit:
        if file.parent == store.baselines and summary.split != "development":
            raise RehearError("It is a held-out report in a baseline's place.")
        run = store.run_behind(file.stem, summary)
        archive = self._archives.get(run.path)
        if archive is None or archive.damage:
            raise RehearError(f"Its archive, {self._shown(run.path)}, is {'damaged' if archive else 'only a link'}.")
        if archive.finding.status != "historical" and (difference := first_difference(summary, summarise(run))):
            raise RehearError(f"It does not follow from its archive: {difference}.")
        return archive


def _is_archive(folder: Path) -> bool:
    """By any of its files, since one may be what is missing. Many other things have a `manifest.json`."""
    if any((folder / name).exists() for name in (ROWS, CHECKPOINTS, "run.json", "run.json.gz")):
        return True
    return (folder / MANIFEST).is_file() and b'"rehear/' in (folder / MANIFEST).read_bytes()


def _is_published_copy(first: Run, second: Run) -> bool:
    """`suite --write-evidence` keeps a run both where it was made and in the evidence folder."""
    stored = sum(run.path.parent.parent.name == ARCHIVES for run in (first, second))
    return stored == 1 and first.folder.manifest() == second.folder.manifest()
