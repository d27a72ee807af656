"""The audit of one archive. Each step relies on the one before it, so the first that finds damage is the last."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from rehear.archive import revisions
from rehear.archive.files import sha256
from rehear.archive.folder import MANIFEST, ROWS, SEALED_FILES, Folder
from rehear.archive.jev import jev_file
from rehear.archive.judgements import AnswerFinding
from rehear.archive.looks import Looks
from rehear.archive.records import FIRST_FORMAT, SCORING_REVISION, Manifest
from rehear.errors import RehearError, describe_error
from rehear.evidence.audit.findings import ArchiveFinding, Damage
from rehear.evidence.audit.rows import RowAudit, first_difference
from rehear.jsonio import differences, dumps, loads, pretty, preview
from rehear.phrasing import plural, some
from rehear.policy import Policy
from rehear.recipes.gating import gated
from rehear.recipes.identity import application_changes
from rehear.recipes.loading import NotInProject, load_subject
from rehear.recipes.matching import Match, read_match
from rehear.recipes.recipe import Recipe
from rehear.reports.build import build_report
from rehear.reports.report import Report
from rehear.reports.run import Run
from rehear.reports.verdicts import JudgedPaths
from rehear.running.engine import frozen_policy
from rehear.running.replay import Replayer, ReplaySettings
from rehear.scoring.matchers import Matchers
from rehear.version import VERSION

Faults = Iterator[tuple[str, str]]
"""The name of a file in the archive, and what is wrong with it."""

_MAX_FAULTS = 20
_LEFT_BY_FILE_BROWSERS = (".DS_Store", "Thumbs.db", "desktop.ini")
_CONVERTED = " Its line ends were converted, as git does without a `-text` line in .gitattributes."
_NOT_REPLAYED = "so nothing shows that each result follows from its responses."


class ArchiveAudit:
    def __init__(
        self, path: Path, shown: str, ledger: Path, find_recipe: Callable[[Run], Recipe[Any, Any]], configured: Match
    ) -> None:
        """`configured` are the rules of the project's dataset, which alone may name a function to run."""
        self._configured = configured
        self.run = Run(path)
        self.finding = ArchiveFinding(path=shown)
        self.damage: list[Damage] = []
        self._ledger = ledger
        self._find_recipe = find_recipe
        self._doubtful_cases: list[str] = []
        self._scoring = ""
        self._copies: dict[str, str] = {}

    def perform(self) -> None:
        steps = ((MANIFEST, self._files), ("run.json", self._identity), (ROWS, self._rows))
        review = (f"../{self.run.path.resolve().name}.review.jsonl", self._review)
        for file, step in (*steps, ("report.json", self._documents), (ROWS, self._looks), review, (ROWS, self._replay)):
            try:
                for name, message in islice(step(), _MAX_FAULTS):
                    self.blame(name, message)
            except Exception as error:  # Forged data can break any assumption of the code that reads it.
                self.blame(file, describe_error(error))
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
        if jev_file(path):
            self.finding.replay = "not-supported"
            return self._set_aside("historical", "Another evaluator wrote it, so it was only listed.")
        if (path / MANIFEST).is_symlink():
            yield MANIFEST, "It is a link, not a file."
            return
        manifest = Folder(path).manifest()
        if manifest.status != "complete" and manifest.run:
            return self._set_aside("unfinished", "It is not sealed, so it has no hashes and no report to check.")
        yield from _file_faults(self.run.folder, manifest)
        if manifest.status != "complete":
            yield MANIFEST, f"It says {manifest.status}, but does not say what was being run."

    def _identity(self) -> Faults:
        info, manifest, finding = self.run.info, self.run.folder.manifest(), self.finding
        finding.run_id, finding.recipe, finding.cases = info.run_id, info.recipe, info.cases
        if manifest.run or (manifest.run_id, manifest.format) != (info.run_id, info.format):
            yield MANIFEST, "It does not name the run and the format that run.json does."
        elif info.converted:
            finding.replay = "not-supported"
            self._set_aside("historical", "Another evaluator scored it: only hashes were checked.")
        elif info.mode not in ("replay", info.source_mode) or (info.mode == "replay") != (info.source_run is not None):
            yield "run.json", f"A {info.mode} run cannot have the origin that it gives."
        elif info.scoring_revision != SCORING_REVISION:
            finding.replay = "not-supported"
            self._set_aside("historical", f"It has scoring revision {info.scoring_revision}: only hashes were checked.")

    def _rows(self) -> Faults:
        rows = RowAudit(self.run)
        yield from rows.faults()
        self._scoring = "Its rows were re-scored as stored." if rows.is_rescored else "Its scorer is the recipe's own."
        self._doubtful_cases, self._copies = rows.doubtful_cases, rows.copies
        if rows.is_imported:
            self.finding.unchecked.append("It was imported with no raw responses, so its usage is the capture's claim.")

    def _documents(self) -> Faults:
        run = self.run
        is_old = run.info.format == FIRST_FORMAT
        # Format 1 gave every replay the cost of its whole recording.
        rows = (replace(row, unused=[]) if is_old else row for row in run.folder.rows(skim=True))
        report = build_report(run.info, rows)
        documents = {
            "report.json": (run.report, report),
            "policy.json": (run.folder.document("policy.json", Policy), frozen_policy(run.info, report)),
        }
        for name, (read, rebuilt) in documents.items():
            # A later release may add figures to a report; it may not change those that are there.
            difference = first_difference(run.folder.document(name, dict), rebuilt, additions_allowed=True)
            if run.info.package_version == VERSION and not is_old:
                difference = difference or first_difference(read, rebuilt)
            if difference:
                yield name, f"It does not follow from run.json and {ROWS}: {difference}."
        run.info.policy.verify("The policy in run.json")
        if is_old and not self.damage:
            self._note_revisions(report)

    def _note_revisions(self, report: Report) -> None:
        run = self.run
        if any(row.unused for row in run.folder.rows(skim=True)):
            self._note_revised(revisions.REPLAY_COST, report, build_report(run.info, run.folder.rows(skim=True)))
        if copies := self._copies:
            rows = (
                replace(row, family=copies.get(row.id, row.family), unused=[]) for row in run.folder.rows(skim=True)
            )
            self._note_revised(revisions.COPIES, report, build_report(run.info, rows))

    def _note_revised(self, rule: str, stored: Report, today: Report) -> None:
        if changed := differences(loads(dumps(stored)), loads(dumps(today))):
            figures = [
                f"{path} {preview(was)} is now {preview(now)}" for path, was, now in changed if UNSET not in (was, now)
            ]
            self.finding.revised.append(f"Since it was written, {rule}: {some(figures, 3)}.")

    def _looks(self) -> Faults:
        info = self.run.info
        if info.split != "held-out" or info.source_mode != "live":
            return
        looks = Looks(
            self._ledger,
            info,
            lambda: (checkpoint.case for checkpoint in self.run.folder.checkpoints(skim=True)),
            shared={},
            same_application=[origin.run_id for origin in self.run.report.usage.reused_from],
            before=info.recording.created_at,
        )
        if looks.agrees is None:
            self.finding.unchecked.append(f"{self._ledger.name} does not list it, so its freshness is its own claim.")
        elif not looks.agrees:
            yield "run.json", f"Its recipe, model, threshold, criteria or cases are not those in {self._ledger.name}."
        elif seen := next((row for row in self.run.rows() if looks.was_seen(row.input_hash) and not row.seen), None):
            yield ROWS, f"It calls case {seen.id!r} fresh, but {self._ledger.name} shows an earlier look at it."

    def _review(self) -> Faults:
        """Each verdict in the log beside the run must be about one of its cases, and the answer that it gave."""
        log, paths = self.run.judgement_log, JudgedPaths(self.run.info)
        judgements, ignored = log.read()
        if ignored:
            self.finding.unchecked.append(f"{log.path.name} has {plural(ignored, 'line')} torn or of another run.")
        if not (reviewed := {judgement.case_id for judgement in judgements}):
            return
        rows = (row for row in self.run.folder.rows(skim=True) if row.id in reviewed and not row.repeat)
        shown = {row.id: paths.shown(row) for row in rows}
        for each in judgements:
            if each.case_id not in shown:
                yield f"../{log.path.name}", f"It has a verdict on case {each.case_id!r}, which the run does not."
            elif isinstance(each.finding, AnswerFinding) and each.finding.shown != shown[each.case_id]:
                yield f"../{log.path.name}", f"Its verdict on case {each.case_id!r} is about another answer."

    def _replay(self) -> Faults:
        run, info = self.run, self.run.info
        if run.report.unrepeatable:
            return self._set_aside("not-checked", f"It says that its recording does not repeat, {_NOT_REPLAYED}")
        is_application = info.model_settings.vendor == "black-box"
        try:
            subject = load_subject(self._find_recipe(run))
            info.model_settings.resolved()  # Its provider may come from a package that is not installed here.
            changes = subject.changes(info) if not is_application or subject.recipe is not gated else []
            obstacle = "The recipe has changed," if changes else None
        except RehearError as error:
            obstacle = f"{error.finding if isinstance(error, NotInProject) else str(error).rstrip('.')},"
        if obstacle:
            self.finding.doubtful_cases = self._doubtful_cases
            return self._set_aside("stale", f"{obstacle} {_NOT_REPLAYED} {self._scoring}")
        if (match := self._own_functions()) is None:
            return
        self.finding.replay = "differed"
        replayed = Replayer(run, subject, ReplaySettings(run, match=match), expects_the_same=False).run(
            info.policy, None
        )
        if (subject.recipe.name, subject.recipe.min_confidence) != (info.recipe, info.default_min_confidence):
            yield "run.json", "Its recipe's name or default threshold is not that of the recipe with this fingerprint."
        yield from self._replayed_rows(replayed)
        if not self.damage:
            self.finding.status, self.finding.replay = "current", "matched"
            if is_application:
                self._application()

    def _own_functions(self) -> Match | None:
        """The user's functions by which the run was scored. None, and a finding, unless the project names them all."""
        needed = {path: rule for path, rule in Matchers.restore(self.run.info.match).items() if rule.is_function}
        named = {path: self._configured[path] for path in needed if path in self._configured}
        with suppress(RehearError):
            if read_match(named) == needed:
                return named
        functions = ", ".join(f"{path}={rule}" for path, rule in needed.items())
        self._set_aside(
            "not-checked",
            f"It was scored by a function ({functions}) that this project's configuration does not name as it was. "
            f"Those verdicts were taken as stored, and the run was not replayed, {_NOT_REPLAYED}",
        )
        return None

    def _replayed_rows(self, replayed: Run) -> Faults:
        run, revised = self.run, defaultdict[str, list[str]](list)
        is_old = run.info.format == FIRST_FORMAT
        for stored, again, checkpoint in zip(
            run.rows(), replayed.rows(), run.folder.checkpoints(skim=True), strict=True
        ):
            # The words of an exception vary with the release of Python, and those of rehear with its own.
            is_other_release = is_old or run.info.package_version != VERSION
            if again.error and stored.error and (again.code == "recipe-error" or is_other_release):
                again.error = stored.error
            if is_old:
                again.family, again.swallowed, again.unrepeatable = stored.family, [], None
                again.outcomes, again.branches, again.on_grid = revisions.on_the_grid(again), [], False
            if not (difference := first_difference(stored, again)):
                continue
            if rule := revisions.revision_of(run.info, checkpoint):
                revised[rule].append(f"{stored.id!r} ({difference})")
            elif again.error and not stored.error:
                yield ROWS, f"The recipe now fails on case {stored.id!r}: {again.error}"
            else:
                yield ROWS, f"The recipe decides case {stored.id!r} otherwise on its recorded responses: {difference}."
        for rule, cases in revised.items():
            self.finding.revised.append(
                f"Since it was written, {rule}: {plural(len(cases), 'case')}, such as {cases[0]}."
            )

    def _application(self) -> None:
        """Its rows follow from its answers. Whether those are still the application's shows only in its files."""
        if changes := application_changes(self.run.info.identity):
            self._set_aside("stale", f"The application has changed since ({some(changes, 3)}).")
        elif changes is None:
            self._set_aside("not-checked", "The application's code is not known here, so it was not checked.")


def _entries(archive: Path) -> dict[str, Path]:
    """Every file and link, hidden ones included. No link is followed."""
    found = {}
    for parent, folders, files in os.walk(archive):
        for path in (Path(parent, name) for name in (*files, *folders)):
            if (path.is_symlink() or not path.is_dir()) and path.name not in _LEFT_BY_FILE_BROWSERS:
                found[path.relative_to(archive).as_posix()] = path
    return found


def _file_faults(folder: Folder, manifest: Manifest) -> Faults:
    """Each file that is not as it was sealed, with what is wrong."""
    found = _entries(folder.path)
    # No hash covers the manifest, but there is only one way to write it.
    if (written := (folder.path / MANIFEST).read_bytes()) != pretty(manifest):
        yield MANIFEST, "It is not as rehear wrote it." + (_CONVERTED if b"\r\n" in written else "")
    for name in sorted({*found, *manifest.files, *SEALED_FILES} - {MANIFEST}):
        path, listed = found.get(name), manifest.files.get(name)
        if path is None:
            yield name, f"It is missing, though {MANIFEST} lists it." if listed else "It is missing."
        elif name not in SEALED_FILES:
            yield name, "It is an extra file, which rehear did not write."
        elif path.is_symlink() or not path.is_file():
            yield name, "It is a link or a device, not a file."
        elif sha256(path) != listed:
            yield (
                name,
                f"It does not match its hash in {MANIFEST}." + (_CONVERTED if _was_converted(path, listed) else ""),
            )


def _was_converted(file: Path, listed: str | None) -> bool:
    return file.suffix == ".json" and hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest() == listed
