"""The report on one model's recommendations, as data."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from rehear.jsonio import Record
from rehear.music.quality.capture import Provenance, TokenUsage
from rehear.reports.human_review import HumanReview, Tally
from rehear.reports.report import ContractFigures, ContractTotals

LIMITATIONS = (
    "A pass shows that a list keeps the contract. It does not show that anyone would enjoy the artists.",
    "Expected neighbours are a rough check of plausibility: a list without one may still be good.",
    "Whether descriptions are true, and whether previews and delivery work, is for a person to record.",
)


class Judgments(Record):
    """What reviewers answered about one list's rows."""

    recommendation_fit: Tally | Literal["unjudged"] = "unjudged"
    preview_availability: Tally | Literal["unmeasured"] = "unmeasured"
    delivery: Tally | Literal["unmeasured"] = "unmeasured"


class CaseReport(Record, kw_only=True):
    case_id: str
    repeat: int | UnsetType = UNSET
    output: str
    elapsed_ms: float | UnsetType = UNSET
    usage: TokenUsage | UnsetType = UNSET
    cohort: str
    passed: bool = msgspec.field(name="pass")
    issues: list[str]
    codes: list[str]
    metrics: dict[str, Any]
    lookups: dict[str, str] | UnsetType = UNSET
    judgments: Judgments = msgspec.field(default_factory=Judgments)


class Source(Record, kw_only=True):
    """Where the outputs came from."""

    schema_version: Literal[1] = 1
    provider: str
    model: str
    captured_at: str
    capture_fixture_hash: str | None
    capture_prompt_hash: str | None
    provenance: Provenance
    changed_prompts: list[str] = []
    """The cases whose prompt, as the export shows it, is not the current one."""
    archive: str | None = None


class QualityReport(Source, kw_only=True):
    evaluated_at: str
    fixture_hash: str
    prompt_hash: str
    complete: bool
    missing_cases: list[str]
    passed_cases: int
    """With repeats, those that passed every time."""
    evaluated_cases: int
    totals: ContractTotals
    """Over all the runs, as are the cohorts."""
    cohorts: dict[str, ContractTotals]
    invalid_fields: dict[str, int]
    runs: list[CaseReport]
    human_review: HumanReview | UnsetType = UNSET
    limitations: tuple[str, ...] = LIMITATIONS

    @property
    def passed(self) -> bool:
        return self.complete and self.passed_cases == self.evaluated_cases

    @property
    def figures(self) -> ContractFigures:
        return ContractFigures(totals=self.totals, cohorts=self.cohorts, invalid_fields=self.invalid_fields)
