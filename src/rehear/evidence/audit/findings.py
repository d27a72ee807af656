"""What an audit finds."""

from typing import Literal

from rehear.evidence.standing import Kind
from rehear.jsonio import Record


class ArchiveFinding(Record, kw_only=True):
    path: str
    run_id: str | None = None
    recipe: str | None = None
    cases: int | None = None
    status: Literal["current", "stale", "not-checked", "historical", "unfinished", "damaged"] = "damaged"
    replay: Literal["matched", "differed", "not-requested", "not-supported"] = "not-requested"
    unchecked: list[str] = []
    """What the audit could not establish, and why."""
    revised: list[str] = []
    """The figures that today's rehear works out better than the one which wrote the archive, and why."""
    doubtful_cases: list[str] = []
    """With no recipe to replay: the cases whose answer is an option that the model was offered and did not choose."""


class SummaryFinding(Record, kw_only=True):
    path: str
    recipe: str | None = None
    kind: Kind = "unknown"
    experimental: bool = True
    status: Literal["checked", "stale", "historical", "damaged"] = "damaged"
    unchecked: list[str] = []


class Damage(Record):
    path: str
    message: str


class Totals(Record, kw_only=True):
    archives: int
    reports: int
    errors: int
    historical_archives: int
    historical_reports: int
    current: int
    stale: int
    not_checked: int
    unfinished: int
    replayed: int


class Audit(Record, kw_only=True):
    passed: bool
    """False only for damage. Stale and historical evidence is still honest evidence of something."""
    summary: Totals
    errors: list[Damage]
    archives: list[ArchiveFinding]
    reports: list[SummaryFinding]
