"""The small file that makes a run a baseline or a published result."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from rehear.archive.files import sha256
from rehear.archive.folder import MANIFEST
from rehear.cases.case import Split
from rehear.errors import RehearError
from rehear.evidence.acceptance import Acceptance, judge
from rehear.jsonio import Record, read_file
from rehear.recipes.identity import Identity
from rehear.reports.report import Evidence, Group, HeldOut
from rehear.reports.run import Run

_FORMATS = {"rehear/1": "rehear-summary/1", "rehear/2": "rehear-summary/2"}
"""By the format of the archive."""


class Summary(Group, kw_only=True):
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


def summarise(run: Run) -> Summary:
    report = run.report
    return Summary(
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


def read_summary(file: Path) -> Summary | None:
    """None for a report that something else wrote, whose origin cannot be known."""
    written = read_file(file, _Heading, "summary").format
    if not str(written).startswith("rehear-summary/"):
        return None
    if written not in _FORMATS.values():
        raise RehearError(f"{file} has the format {written!r}. Upgrade rehear to read it.")
    summary: Summary = read_file(file, Summary, "summary")
    return summary
