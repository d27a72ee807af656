"""The evidence folder: archives that are only ever added, and the small summaries that point at them."""

import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from rehear.archive.files import replacing, sha256
from rehear.archive.folder import MANIFEST, SEALED_FILES
from rehear.cases.case import Split
from rehear.errors import DamagedArchive, RehearError
from rehear.evidence.acceptance import Acceptance, judge
from rehear.jsonio import Record, pretty, read_file
from rehear.policy import SourceMode
from rehear.recipes.identity import Identity
from rehear.reports.report import Evidence, Group, HeldOut
from rehear.reports.run import Run, read_run

ARCHIVES, BASELINES, RESULTS = "archives", "baselines", "results"

_ATTRIBUTES = b"# An archive's hashes cover its line ends, so git must not convert them.\n** -text linguist-generated\n"
_FORMATS = {"rehear/1": "rehear-summary/1", "rehear/2": "rehear-summary/2"}
"""By the format of the archive."""


class RunSummary(Group, kw_only=True):
    """All of it follows from the archive, so an audit can work it out again."""

    format: str
    manifest_sha256: str
    """Ties the summary to every byte of its archive."""
    recipe: str
    model: str
    min_confidence: float | None
    held_out: HeldOut | None
    acceptance: Acceptance | None
    evidence: Evidence
    identity: Identity | UnsetType = UNSET

    @property
    def split(self) -> Split:
        return self.evidence.split


class _Heading(Record):
    format: Any = None


def summarise(run: Run) -> RunSummary:
    report = run.report
    return RunSummary(
        **msgspec.structs.asdict(msgspec.convert(report, Group, from_attributes=True)),
        format=_FORMATS[run.info.format],
        manifest_sha256=sha256(run.path / MANIFEST),
        recipe=report.recipe,
        model=report.model,
        min_confidence=report.min_confidence,
        held_out=report.held_out,
        acceptance=judge(run),
        evidence=report.evidence,
        identity=run.info.identity or UNSET,
    )


def read_summary(file: Path) -> RunSummary | None:
    """None for a report that something else wrote, whose origin cannot be known."""
    written = read_file(file, _Heading, "summary").format
    if not str(written).startswith("rehear-summary/"):
        return None
    if written not in _FORMATS.values():
        raise RehearError(f"{file} has the format {written!r}. Upgrade rehear to read it.")
    summary: RunSummary = read_file(file, RunSummary, "summary")
    return summary


class EvidenceFolder:
    def __init__(self, folder: Path, results: Path | None = None) -> None:
        self.folder = folder
        self.archives = folder / ARCHIVES
        self.baselines = folder / BASELINES
        self.results = results or folder / RESULTS

    def summary_file(self, name: str, split: Split) -> Path:
        return (self.baselines if split == "development" else self.results) / f"{name}.json"

    def first_summary_file(self, name: str, *splits: Split) -> Path | None:
        return next((file for split in splits if (file := self.summary_file(name, split)).exists()), None)

    def archive(self, name: str, split: Split, run_id: str) -> Path:
        if not re.fullmatch(r"[\w-]{1,64}", run_id):
            raise DamagedArchive(f"{run_id[:80]!r} is not a run id.")
        return self.archives / name / f"{split}-{run_id}"

    def run_behind(self, name: str, summary: RunSummary) -> Run:
        """The archive from which a summary was made, with its hashes verified."""
        path = self.archive(name, summary.split, summary.evidence.run_id)
        if not path.is_dir():
            raise DamagedArchive(f"Its archive, {path}, is missing.")
        run = read_run(path)
        if sha256(path / MANIFEST) != summary.manifest_sha256:
            raise DamagedArchive(f"{path / MANIFEST} is not the one from which the summary was made.")
        return run

    def require_writable(self, name: str, split: Split, mode: SourceMode) -> None:
        file = self.summary_file(name, split)
        if not file.exists():
            return
        if (current := read_summary(file)) is None:
            raise RehearError(f"{file} was not written by rehear, and will not be replaced. Move it away.")
        if mode == "fixture" and current.evidence.source_mode == "live":
            raise RehearError(f"{file} is a live measurement, which a fixture does not replace.")

    def add(self, name: str, run: Run) -> Run:
        """Copy a run in. One that is there already is left as it is."""
        path = self.archive(name, run.info.split, run.run_id)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not (attributes := self.archives / ".gitattributes").exists():
                attributes.write_bytes(_ATTRIBUTES)
            with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as draft:
                copy = Path(draft, "run")
                copy.mkdir(mode=0o700)
                for file in (MANIFEST, *SEALED_FILES):
                    (copy / file).parent.mkdir(mode=0o700, exist_ok=True)
                    shutil.copy(run.path / file, copy / file)
                copy.rename(path)
        if sha256(path / MANIFEST) != sha256(run.path / MANIFEST):
            raise DamagedArchive(f"{path} holds another run with the same id, and is never replaced.")
        return read_run(path)

    def publish(self, name: str, run: Run) -> Run:
        """Add a run, and make it the baseline or, if it is held out, the published result."""
        kept = self.add(name, run)
        file = self.summary_file(name, kept.info.split)
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file, public=True) as draft:  # It holds no case, and may be packaged for others to read.
            draft.write(pretty(summarise(kept)))
        return kept
