"""What an audit finds, as data and in words."""

from typing import Literal

from rehear.evidence.recipe_evidence import Kind
from rehear.jsonio import Record
from rehear.phrasing import plural, some

_SECTIONS = {
    "Stale: intact, but about an earlier recipe or earlier cases": ("stale",),
    "Intact, but not checked against today's code": ("not-checked",),
    "Historical: kept, but not evidence under today's scoring": ("historical",),
    "Unfinished": ("unfinished",),
    "Intact, with something left unchecked or since revised": ("current", "checked"),
}
_CASES = 5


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


class AuditTotals(Record, kw_only=True):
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
    summary: AuditTotals
    errors: list[Damage]
    archives: list[ArchiveFinding]
    reports: list[SummaryFinding]
    page: str | None = None
    """The page that was given, if it is just what the archives give."""


def audit_text(audit: Audit) -> str:
    findings: list[ArchiveFinding | SummaryFinding] = [*audit.archives, *audit.reports]
    blocks = []
    for title, statuses in _SECTIONS.items():
        if entries := [_entry(found) for found in findings if found.status in statuses and _is_remarkable(found)]:
            blocks.append("\n".join([title, *entries]))
    if audit.errors:
        blocks.append("\n".join(["DAMAGED", *(_indented(error.path, [error.message]) for error in audit.errors)]))
    if audit.page:
        blocks.append(f"{audit.page} is unaltered: the archive gives the very same page.")
    totals = audit.summary
    damaged = sum(archive.status == "damaged" for archive in audit.archives)
    counts = {
        "stale": totals.stale,
        "not checked": totals.not_checked,
        "historical": totals.historical_archives,
        "unfinished": totals.unfinished,
    }
    parts = [f"{totals.current:,} current and replayed"] if totals.current or not totals.archives else []
    parts += [f"{count:,} {name}" for name, count in (counts | {"damaged": damaged}).items() if count]
    summaries = f"{totals.reports:,} {'summary' if totals.reports == 1 else 'summaries'}"
    verdict = "No damage found." if audit.passed else f"{plural(totals.errors, 'fault')} found."
    return "\n\n".join([*blocks, f"{plural(totals.archives, 'archive')} ({', '.join(parts)}), {summaries}. {verdict}"])


def _is_remarkable(finding: ArchiveFinding | SummaryFinding) -> bool:
    return bool(finding.unchecked or getattr(finding, "revised", None)) or finding.status not in ("current", "checked")


def _entry(finding: ArchiveFinding | SummaryFinding) -> str:
    remarks = [*finding.unchecked, *getattr(finding, "revised", ())]
    if isinstance(finding, ArchiveFinding) and (cases := finding.doubtful_cases):
        remarks.append(
            f"In {plural(len(cases), 'case')} the answer is an option that the model did not choose, through a rule of "
            f"the recipe or through an edit: {some(cases, _CASES)}"
        )
    return _indented(finding.path, remarks)


def _indented(path: str, remarks: list[str]) -> str:
    return "\n    ".join([f"  {path}", *(line for remark in remarks for line in remark.split("\n"))])
