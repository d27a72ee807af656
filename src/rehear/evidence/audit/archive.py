"""The audit of one archive. Each step relies on the one before it, so the first that finds damage is the last."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from rehear.archive.folder import MANIFEST, ROWS, Folder
from rehear.archive.looks import Looks
from rehear.archive.records import SCORING_REVISION
from rehear.errors import RehearError, describe
from rehear.evidence.audit.files import file_faults
from rehear.evidence.audit.findings import ArchiveFinding, Damage
from rehear.evidence.audit.rows import RowAudit, first_difference
from rehear.policy import Policy
from rehear.recipes.loading import NotInProject
from rehear.recipes.recipe import Recipe
from rehear.reports.build import build_report
from rehear.reports.run import Run
from rehear.running.replay import replay
from rehear.running.sealing import frozen_policy
from rehear.version import VERSION

Faults = Iterator[tuple[str, str]]
"""The name of a file in the archive, and what is wrong with it."""

_MAX_FAULTS = 20
_NOT_REPLAYED = "so nothing shows that each result follows from its responses. Its rows were re-scored as stored."


class ArchiveAudit:
    def __init__(self, path: Path, shown: str, ledger: Path, find_recipe: Callable[[Run], Recipe[Any, Any]]) -> None:
        self.run = Run(path)
        self.finding = ArchiveFinding(path=shown)
        self.damage: list[Damage] = []
        self._ledger = ledger
        self._find_recipe = find_recipe
        self._doubtful_cases: list[str] = []

    def perform(self) -> None:
        steps = ((MANIFEST, self._files), ("run.json", self._identity), (ROWS, self._rows))
        for file, step in (*steps, ("report.json", self._documents), (ROWS, self._looks), (ROWS, self._replay)):
            try:
                for name, message in islice(step(), _MAX_FAULTS):
                    self.blame(name, message)
            except Exception as error:  # Forged data can break any assumption of the code that reads it.
                self.blame(file, describe(error))
            if self.damage or self.finding.status != "damaged":
                return

    def blame(self, name: str, message: str) -> None:
        self.finding.status = "damaged"
        self.damage.append(Damage(f"{self.finding.path}/{name}", message))

    def _set_aside(self, status: Any, reason: str) -> None:
        self.finding.status = status
        self.finding.unchecked.append(reason)

    def _files(self) -> Faults:
        path = self.run.path
        if is_foreign(path):
            self.finding.replay = "not-supported"
            return self._set_aside("historical", "Another evaluator wrote it, so it was only listed.")
        if (path / MANIFEST).is_symlink():
            yield MANIFEST, "It is a link, not a file."
            return
        manifest = Folder(path).manifest()
        if manifest.status != "complete" and manifest.run:
            return self._set_aside("unfinished", "It is not sealed, so it has no hashes and no report to check.")
        yield from file_faults(self.run.folder, manifest)
        if manifest.status != "complete":
            yield MANIFEST, f"It says {manifest.status}, but does not say what was being run."

    def _identity(self) -> Faults:
        info, manifest, finding = self.run.info, self.run.folder.manifest(), self.finding
        finding.run_id, finding.recipe, finding.cases = info.run_id, info.recipe, info.cases
        if manifest.run or (manifest.run_id, manifest.format) != (info.run_id, info.format):
            yield MANIFEST, "It does not name the run and the format that run.json does."
        elif info.mode not in ("replay", info.source_mode) or (info.mode == "replay") != (info.source_run is not None):
            yield "run.json", f"A {info.mode} run cannot have the origin that it gives."
        elif info.scoring_revision != SCORING_REVISION:
            finding.replay = "not-supported"
            self._set_aside("historical", f"It has scoring revision {info.scoring_revision}: only hashes were checked.")

    def _rows(self) -> Faults:
        rows = RowAudit(self.run)
        yield from rows.faults()
        self._doubtful_cases = rows.doubtful_cases
        if rows.is_imported:
            self.finding.unchecked.append("It was imported with no raw responses, so its usage is the capture's claim.")

    def _documents(self) -> Faults:
        run = self.run
        report = build_report(run.info, run.folder.rows(skim=True))
        documents = {
            "report.json": (run.report, report),
            "policy.json": (run.folder.document("policy.json", Policy), frozen_policy(run.info, report)),
        }
        for name, (read, rebuilt) in documents.items():
            # A later release may add figures to a report; it may not change those that are there.
            difference = first_difference(run.folder.document(name, dict), rebuilt, additions_allowed=True)
            if run.info.package_version == VERSION:
                difference = difference or first_difference(read, rebuilt)
            if difference:
                yield name, f"It does not follow from run.json and {ROWS}: {difference}."
        run.info.policy.verify("The policy in run.json")

    def _looks(self) -> Faults:
        info = self.run.info
        if info.split != "held-out" or info.source_mode != "live":
            return
        looks = Looks(self._ledger, info, (row.input_hash for row in self.run.rows()), before=info.recording.created_at)
        if looks.agrees is None:
            self.finding.unchecked.append(f"{self._ledger.name} does not list it, so its freshness is its own claim.")
        elif not looks.agrees:
            yield "run.json", f"Its recipe, model, threshold, criteria or cases are not those in {self._ledger.name}."
        elif seen := next((row for row in self.run.rows() if looks.was_seen(row.input_hash) and not row.seen), None):
            yield ROWS, f"It calls case {seen.id!r} fresh, but {self._ledger.name} shows an earlier look at it."

    def _replay(self) -> Faults:
        run = self.run
        try:
            recipe = self._find_recipe(run)
            obstacle = None if recipe.fingerprint == run.info.recipe_fingerprint else "The recipe has changed,"
        except RehearError as error:
            obstacle = f"{error.finding if isinstance(error, NotInProject) else str(error).rstrip('.')},"
        if obstacle:
            self.finding.doubtful_cases = self._doubtful_cases
            return self._set_aside("stale", f"{obstacle} {_NOT_REPLAYED}")
        self.finding.replay = "differed"
        replayed = replay(run, recipe=recipe)
        if (recipe.name, recipe.min_confidence) != (run.info.recipe, run.info.default_min_confidence):
            yield "run.json", "Its recipe's name or default threshold is not that of the recipe with this fingerprint."
        for stored, again in zip(run.rows(), replayed.rows(), strict=True):
            # The words of an exception vary with the release of Python, and those of rehear with its own.
            if again.error and stored.error and (again.code == "recipe-error" or run.info.package_version != VERSION):
                again.error = stored.error
            if again.error and not stored.error:
                yield ROWS, f"The recipe now fails on case {stored.id!r}: {again.error}"
            elif difference := first_difference(stored, again):
                yield ROWS, f"The recipe decides case {stored.id!r} otherwise on its recorded responses: {difference}."
        if not self.damage:
            self.finding.status, self.finding.replay = "current", "matched"


def is_foreign(path: Path) -> bool:
    """One file is all that jev-recipes' evaluator keeps of a run."""
    if (path / MANIFEST).exists() or (path / ROWS).exists():
        return False
    plain = path / "run.json"
    return (path / "run.json.gz").is_file() or (plain.is_file() and b'"rehear/' not in plain.read_bytes())
