"""The report on one model's recommendations: as data, from an archive, and in words."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal, cast

import msgspec
from msgspec import UNSET, UnsetType

from rehear import ModelError, Row, Run, Usage, toolkit
from rehear.music.quality.capture import CaptureProvenance, TokenUsage
from rehear.music.quality.suite import PromptSuite
from rehear.toolkit import ChatWire, ContractFigures, ContractTally, HumanReview, Record, Tally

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


class QualityReport(ContractFigures, kw_only=True):
    """The totals and the cohorts are over all the runs. The graded figures are the archive's, of the first repeat."""

    schema_version: Literal[1] = 1
    provider: str
    model: str
    captured_at: str
    capture_fixture_hash: str | None
    capture_prompt_hash: str | None
    provenance: CaptureProvenance
    changed_prompts: list[str] = []
    """The cases whose prompt, as the export shows it, is not the current one."""
    archive: str | None = None
    evaluated_at: str
    fixture_hash: str
    prompt_hash: str
    complete: bool
    missing_cases: list[str]
    passed_cases: int
    """With repeats, those that passed every time."""
    evaluated_cases: int
    runs: list[CaseReport]
    human_review: HumanReview | UnsetType = UNSET
    limitations: tuple[str, ...] = LIMITATIONS

    @property
    def passed(self) -> bool:
        return self.complete and self.passed_cases == self.evaluated_cases


def quality_report(suite: PromptSuite, run: Run | None, order: Sequence[str], **source: Any) -> QualityReport:
    """`order` lists the cases that were evaluated, and there is no run if it is empty. `source` says who answered."""
    tally, cases = ContractTally(), {}
    if run is not None:
        wire = cast(ChatWire, toolkit.wire_for(run.info.model_settings))
        for checkpoint, row in zip(run.checkpoints(), run.rows(), strict=True):
            tally.add(row)
            asked = next(exchange for exchange in checkpoint.exchanges if not exchange.usage.abandoned)
            cases[row.id, row.repeat] = _case_report(row, _output(asked.response, wire), asked.usage, asked.duration_ms)
    review = (run.reviewed_report().human_review or None) if run else None
    if review:
        for case_id in order:
            cases[case_id, 0].judgments = _judgments(review, case_id)  # Of repeats, only the first is reviewed.
    repeats = run.info.repeats if run else 1
    figures, failed, evaluated = tally.figures(), {case.case_id for case in cases.values() if not case.passed}, {*order}
    figures.graded = run.report.contract.graded if run and run.report.contract else None
    return QualityReport(
        **source,
        evaluated_at=datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        fixture_hash=suite.fixture_hash,
        prompt_hash=suite.prompt_hash,
        complete=len(order) == len(suite.fixtures),
        missing_cases=[name for name in suite.fixtures if name not in evaluated],
        passed_cases=len(order) - len(failed),
        evaluated_cases=len(order),
        **msgspec.structs.asdict(figures),
        runs=[cases[name, repeat] for name in order for repeat in range(repeats)],
        human_review=review or UNSET,
    )


def _judgments(review: HumanReview, case_id: str) -> Judgments:
    own = [judgement for judgement in review.judgements if judgement.case_id == case_id]
    if not (found := toolkit.human_review(own, ignored_lines=0).lists):
        return Judgments()
    return Judgments(
        found.fits if found.fits.judged else "unjudged",
        found.preview if found.preview.judged else "unmeasured",
        found.exported if found.exported.judged else "unmeasured",
    )


def _output(response: Any, wire: ChatWire) -> str:
    try:
        return "" if response is None else wire.reply(toolkit.dumps(response)).content
    except ModelError:  # The response is malformed, as the row says.
        return ""


def _case_report(row: Row, output: str, used: Usage, elapsed_ms: float) -> CaseReport:
    usage = TokenUsage(*(UNSET if count is None else count for count in (used.input_tokens, used.output_tokens)))
    return CaseReport(
        case_id=row.id,
        repeat=row.repeat or UNSET,
        output=output,
        elapsed_ms=elapsed_ms or UNSET,
        usage=UNSET if usage == TokenUsage() else usage,
        cohort=row.metadata["cohort"],
        passed=row.correct,
        issues=[issue.detail for issue in toolkit.issues_of(row)],
        codes=sorted({issue.code for issue in toolkit.issues_of(row)}),
        metrics=toolkit.metrics_of(row),
        lookups=row.result["lookups"] if isinstance(row.result, dict) else UNSET,
    )


def quality_text(reports: Sequence[QualityReport]) -> str:
    blocks = [block for report in reports for block in _blocks(report)]
    if len(reports) > 1:
        rows = [(_name(one), _score(one), _ndcg(one), toolkit.counted(one.totals.codes)) for one in reports]
        blocks.append("Side by side\n" + toolkit.table("<>><", [("", "passed", "nDCG", "failed checks"), *rows]))
    if not any("foundCount" in report.totals.metrics for report in reports):
        blocks.append("No artist was looked up, so an invented one passes: see --musicbrainz.")
    if any(report.graded and not report.graded.lists for report in reports):
        blocks.append("No case has labels, so nothing shows that a list is good: see `rehear recs backtest`.")
    return "\n\n".join(blocks)


def _name(report: QualityReport) -> str:
    return f"{report.provider}:{report.model}"


def _score(report: QualityReport) -> str:
    return f"{report.passed_cases:,}/{report.evaluated_cases:,}"


def _ndcg(report: QualityReport) -> str:
    return "-" if not report.graded or report.graded.ndcg is None else f"{report.graded.ndcg:.1%}"


def _blocks(report: QualityReport) -> list[str]:
    missing = len(report.missing_cases)
    heading = f"{_name(report)}: {_score(report)} passed, {missing:,} missing, provenance {report.provenance}"
    lines = toolkit.contract_lines(report)
    named = {"Missing": report.missing_cases, "Other prompt": report.changed_prompts}
    lines += [(what, toolkit.preview(cases, 90)) for what, cases in named.items() if cases]
    if len(report.runs) > report.evaluated_cases:
        lines.append(("Repeats", "a case passes if every repeat does; the counts are over all repeats"))
    if failed := next((run for run in report.runs if not run.passed), None):
        lines.append(("For example", f"{failed.case_id}: {failed.issues[0][:200]}"))
    if (review := report.human_review) and (findings := toolkit.review_lines(review)):
        lines += [("Human review", f"{review.cases:,} of {toolkit.plural(report.evaluated_cases, 'case')}"), *findings]
    else:
        lines.append(("Human review", "none, so fit is unjudged, and preview and delivery are unmeasured"))
    graded = toolkit.graded_text(toolkit.run_tables(report.graded))
    return [f"{heading}\n{toolkit.table('<<', lines)}", *graded, *toolkit.cohort_table(report)]
