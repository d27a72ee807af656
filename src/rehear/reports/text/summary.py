"""What someone needs after a run: the outcome, the threshold, the cost and any caution."""

from rehear.phrasing import plural
from rehear.reports.numbers import rate
from rehear.reports.report import Report, ThresholdRow
from rehear.reports.text.contract import contract_summary
from rehear.reports.text.found import FOUND_ALIGNMENT, found_rows
from rehear.reports.text.layout import inert, paragraph, table
from rehear.reports.wording import (
    budget_phrase,
    cautions,
    certificate_sentence,
    contradiction_sentence,
    cost_phrase,
    held_out_sentence,
    judge_phrase,
    number,
    percent,
    policy_phrase,
    prices_phrase,
    span,
    target_sentence,
    under_target_sentence,
)
from rehear.scoring.matchers import rules_phrase

_LANDMARKS = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def summary(report: Report) -> str:
    blocks = ["\n".join([*heading(report), *map(inert, filter(None, [rules_sentence(report)]))])]
    blocks += map(paragraph, filter(None, [contradiction_sentence(report)]))
    blocks += contract_summary(report, report.contract) if report.contract else [headline(report)]
    if rows := found_rows(report):
        blocks.append(table(FOUND_ALIGNMENT, rows))
    if report.thresholds:
        is_shared = not (report.certification and report.certification.gates)  # Each gate has its own.
        blocks += [table(">>>>>><", threshold_rows(report))] if is_shared else []
        blocks.append(paragraph(certificate_sentence(report)))
    if not report.labelled:
        blocks.append(paragraph(certificate_sentence(report)))
    blocks += map(
        paragraph, filter(None, [target_sentence(report), held_out_sentence(report), under_target_sentence(report)])
    )
    blocks += [] if report.evidence.log else [table("<<", resource_rows(report))]
    if first := next((failure for failure in report.failures if failure.error), None):
        counts = ", ".join(f"{count:,} {code}" for code, count in report.errors.items())
        blocks.append(paragraph(f"Failures: {counts}. For example, case {first.id!r}: {first.error}"))
    blocks += [paragraph(f"Caution: {caution}") for caution in cautions(report)]
    return "\n\n".join(blocks)


def heading(report: Report) -> tuple[str, str]:
    """What was evaluated, and on which model."""
    evidence = report.evidence
    origin = f"replay of {evidence.origin}" if evidence.mode == "replay" and not evidence.imported else evidence.origin
    families = f" in {report.families:,} families" if report.families < report.cases else ""
    threshold = policy_phrase(evidence.policy, report.min_confidence)
    returned = (
        f", answered by {', '.join(report.models)}" if report.models not in ([], [evidence.requested_model]) else ""
    )
    source = f", confidence: {evidence.confidence_source}" if evidence.confidence_source and not report.contract else ""
    return (
        f"{report.recipe}: {plural(report.cases, f'{evidence.split} case')}{families}, {threshold}",
        f"Model {evidence.requested_model}{returned}{source} ({origin} responses of {evidence.evaluated_at[:10]})",
    )


def rules_sentence(report: Report) -> str | None:
    return f"Matched by {rules_phrase(report.evidence.match)}" if report.evidence.match else None


def headline(report: Report) -> str:
    def line(name: str, part: int, whole: int, share: float | None, note: str = "") -> tuple[object, ...]:
        return name, part, "of", whole, percent(share), note

    def interval(bounds: tuple[float, float] | None) -> str:
        return f"95% interval {span(bounds)}" if bounds else ""

    majority = f"; always the commonest answer: {percent(report.majority_baseline.accuracy)}"
    rows = [
        line("Correct", report.correct, report.cases, report.accuracy, interval(report.accuracy_interval95) + majority),
        line("Ready", report.ready, report.cases, rate(report.ready, report.cases), "go through without review"),
        line(
            "  and right",
            report.ready_correct,
            report.ready,
            report.ready_accuracy,
            interval(report.ready_accuracy_interval95),
        ),
        line("Review", report.review, report.completed, report.review_rate),
        line("Failed", report.failed, report.cases, rate(report.failed, report.cases)),
    ]
    return table(
        "<><>><", rows if report.labelled else [row for row in rows if row[0] in ("Ready", "Review", "Failed")]
    )


def threshold_rows(report: Report) -> list[tuple[object, ...]]:
    marks = {} if report.evidence.policy.finer_thresholds else {report.min_confidence: ["this run"]}
    marks.setdefault(report.suggested_min_confidence, []).append("certified")

    def line(row: ThresholdRow) -> tuple[object, ...]:
        name, mark = number(row.min_confidence), ", ".join(marks.get(row.min_confidence, ()))
        if row.unknown_cases:
            return name, "?", "?", "?", "?", f"{row.unknown_cases:,} unknown", mark
        accuracy, interval = percent(row.ready_accuracy), span(row.ready_accuracy_interval95)
        return name, row.ready_cases, row.wrong_ready_cases, row.review_cases, accuracy, interval, mark

    shown = [row for row in report.thresholds if row.min_confidence in (*_LANDMARKS, *marks)]
    header = ("threshold", "ready", "wrong", "review", "ready accuracy", "95% interval", "")
    return [header, *map(line, shown)]


def resource_rows(report: Report) -> list[tuple[str, str]]:
    usage, latency = report.usage, report.latency_ms
    extras = [f"{usage.reused_requests:,} reused"] if usage.reused_requests else []
    extras += [plural(usage.attempts, "attempt")] if usage.attempts != usage.requests - usage.reused_requests else []
    extras += [f"{usage.failed_requests:,} failed"] if usage.failed_requests else []
    calls = plural(usage.requests, "request") + (f" ({', '.join(extras)})" if extras else "")
    tokens = f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out"
    if usage.unknown_responses:
        tokens = f"{tokens} where known" if usage.input_tokens else "tokens unknown"
    rows = [
        ("Usage", f"{calls}, {tokens}"),
        ("Latency", f"{latency.p50:,.1f} ms at the median, {latency.p95:,.1f} ms at the 95th percentile"),
        ("Cost", cost_phrase(report)),
    ]
    if sources := prices_phrase(report):
        rows.append(("Prices", sources))
    if report.judge:
        rows.append(("Judge", judge_phrase(report.judge)))
    if budget := report.budget:
        rows.append(("Budget", budget_phrase(budget)))
    if repeats := report.repeats:
        flips = f"{percent(repeats.flip_rate)} of cases changed answer and {percent(repeats.ready_flip_rate)} readiness"
        overall = f"{percent(repeats.accuracy)} correct and {repeats.failed:,} failed over all"
        if report.contract:
            flips = f"{percent(repeats.flip_rate)} of cases changed their failure codes"
            overall = f"{percent(repeats.accuracy)} passed over all"
        rows.append(("Repeats", f"{repeats.repeats}: {flips}; {overall}"))
    return rows
