"""From one model's archive to the report on its recommendations."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec import UNSET

from rehear import ModelError, Run
from rehear.archive.judgements import Judgement
from rehear.archive.records import Row, now
from rehear.jsonio import dumps
from rehear.models.chat import ChatWire
from rehear.models.exchange import Exchange
from rehear.models.protocols import wire_for
from rehear.music.quality.capture import TokenUsage
from rehear.music.quality.report import CaseReport, Judgments, QualityReport, Source
from rehear.music.quality.suite import Suite
from rehear.reports.contract import ContractTally, codes_of, issues_of, metrics_of
from rehear.reports.human_review import HumanReview, human_review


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
    review = (run.reviewed_report().human_review or None) if run else None
    for case_id, judgments in _judgments(review).items():
        if first := cases.get((case_id, 0)):  # Of repeats, only the first is reviewed.
            first.judgments = judgments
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
        human_review=review or UNSET,
    )


def _judgments(review: HumanReview | None) -> dict[str, Judgments]:
    by_case: defaultdict[str, list[Judgement]] = defaultdict(list)
    for judgement in review.judgements if review else ():
        by_case[judgement.case_id].append(judgement)
    return {
        case_id: Judgments(
            found.fits if found.fits.judged else "unjudged",
            found.preview if found.preview.judged else "unmeasured",
            found.exported if found.exported.judged else "unmeasured",
        )
        for case_id, judgements in by_case.items()
        if (found := human_review(judgements, ignored_lines=0).lists)
    }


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
