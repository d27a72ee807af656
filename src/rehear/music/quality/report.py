"""The report on one model's recommendations, read from its archive."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from rehear import ModelError, RehearError, Run
from rehear.archive.records import Row, now
from rehear.jsonio import Record, dumps, pretty
from rehear.models.chat import ChatWire
from rehear.models.exchange import Exchange
from rehear.models.protocols import wire_for
from rehear.music.quality.capture import Provenance, TokenUsage
from rehear.music.quality.suite import Suite
from rehear.reports.contract import ContractTally, codes_of, issues_of, metrics_of
from rehear.reports.report import ContractFigures, ContractTotals

LIMITATIONS = (
    "A pass shows that a list keeps the contract. It does not show that anyone would enjoy the artists.",
    "Expected neighbours are a rough check of plausibility: a list without one may still be good.",
    "Whether descriptions are true, and whether previews and delivery work, is for a person to record.",
)


class Judgments(Record):
    recommendation_fit: str = "unjudged"
    preview_availability: str = "unmeasured"
    delivery: str = "unmeasured"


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
    limitations: tuple[str, ...] = LIMITATIONS

    @property
    def passed(self) -> bool:
        return self.complete and self.passed_cases == self.evaluated_cases

    @property
    def figures(self) -> ContractFigures:
        return ContractFigures(totals=self.totals, cohorts=self.cohorts, invalid_fields=self.invalid_fields)


def quality_report(suite: Suite, source: Source, run: Run | None, order: Sequence[str]) -> QualityReport:
    """`order` lists the cases that were evaluated, and there is no run if it is empty."""
    tally, cases = ContractTally(), {}
    if run is not None:
        wire = wire_for(run.info.model_settings)
        assert isinstance(wire, ChatWire)
        for checkpoint, row in zip(run.checkpoints(), run.rows(), strict=True):
            tally.add(row)
            asked = next(exchange for exchange in checkpoint.exchanges if not exchange.usage.abandoned)
            cases[row.id, row.repeat] = _case_report(row, asked, wire)
    repeats = run.info.repeats if run else 1
    figures, failed, evaluated = tally.figures(), {case.case_id for case in cases.values() if not case.passed}, {*order}
    return QualityReport(
        **msgspec.structs.asdict(source),
        evaluated_at=now(),
        fixture_hash=suite.fixture_hash,
        prompt_hash=suite.prompt_hash,
        complete=len(order) == len(suite.fixtures),
        missing_cases=[name for name in suite.fixtures if name not in evaluated],
        passed_cases=len(order) - len(failed),
        evaluated_cases=len(order),
        **msgspec.structs.asdict(figures),
        runs=[cases[name, repeat] for name in order for repeat in range(repeats)],
    )


def _case_report(row: Row, asked: Exchange, wire: ChatWire) -> CaseReport:
    try:
        output = "" if asked.response is None else wire.reply(dumps(asked.response)).content
    except ModelError:  # The response is malformed, as the row says.
        output = ""
    counts = (UNSET if count is None else count for count in (asked.usage.input_tokens, asked.usage.output_tokens))
    usage = TokenUsage(*counts)
    return CaseReport(
        case_id=row.id,
        repeat=row.repeat or UNSET,
        output=output,
        elapsed_ms=asked.duration_ms or UNSET,
        usage=UNSET if usage == TokenUsage() else usage,
        cohort=row.metadata["cohort"],
        passed=row.correct,
        issues=[issue.detail for issue in issues_of(row)],
        codes=codes_of(row),
        metrics=metrics_of(row),
        lookups=row.result["lookups"] if isinstance(row.result, dict) else UNSET,
    )


def document(reports: Sequence[QualityReport]) -> Any:
    """One report as it is, and several under `reports`."""
    return reports[0] if len(reports) == 1 else {"schemaVersion": 1, "reports": reports}


def check_replaceable(path: Path) -> None:
    """A report may take the place of an earlier report, and of nothing else."""
    if path.exists() and not (path.is_file() and (not (data := path.read_bytes()) or b'"missingCases":' in data)):
        raise RehearError(f"{path} exists and is not an earlier report. Choose another name for the report.")
    if not (nearest := next(folder for folder in path.absolute().parents if folder.exists())).is_dir():
        raise RehearError(f"Cannot write the report {path}: {nearest} is not a folder.")


def write_reports(path: Path, reports: Sequence[QualityReport]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pretty(document(reports)))
