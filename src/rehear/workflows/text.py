"""A comparison of strategies in tables."""

from collections.abc import Callable

from rehear.phrasing import plural
from rehear.reports.text.layout import answer, paragraph, section, table
from rehear.reports.wording import dollars, percent, points, span
from rehear.workflows.report import Decision, Step, StrategiesReport, StrategyFigures

_GROUPS_SHOWN = 20
_LINES: dict[str, Callable[[StrategyFigures], object]] = {
    "Ready and right": lambda summary: summary.correct_ready,
    "Ready and wrong": lambda summary: summary.wrong_ready,
    "Review, as required": lambda summary: summary.correct_review,
    "Review, unresolved": lambda summary: summary.review - summary.correct_review,
    "Failed": lambda summary: summary.failed,
    "Coverage": lambda summary: percent(summary.coverage),
    "Ready accuracy": lambda summary: percent(summary.ready_accuracy),
    "  95% interval": lambda summary: span(summary.ready_accuracy_interval95),
    "Must-review let through": lambda summary: (
        f"{summary.inappropriate_routing:,} of {summary.required_review_cases:,}"
    ),
    "Calls (failed)": lambda summary: f"{summary.calls:,} ({summary.failed_calls:,})",
    "  to a fallback": lambda summary: f"{summary.fallback_calls:,} ({summary.fallback_failures:,})",
    "Latency, median": lambda summary: f"{summary.latency_ms.p50:,.1f} ms",
    "Latency, 95th percentile": lambda summary: f"{summary.latency_ms.p95:,.1f} ms",
    "Tokens in / out": lambda summary: (
        f"{summary.usage.input_tokens:,} / {summary.usage.output_tokens:,}" if summary.usage else "unknown"
    ),
    "Cost": lambda summary: "unknown" if summary.cost is None else dollars(summary.cost),
}


def strategies_text(report: StrategiesReport, limit: int = 10) -> str:
    names, evidence = list(report.strategies), report.evidence
    alignment = "<" + ">" * len(names)
    rows = [
        ("", *names),
        ("Threshold", *("-" if value is None else f"{value:g}" for value in evidence.min_confidence.values())),
        *((title, *map(figure, report.strategies.values())) for title, figure in _LINES.items()),
    ]
    blocks = [f"{plural(report.cases, f'{evidence.split} case')}, {evidence.mode}\n{table(alignment, rows)}"]
    if report.groups:
        groups = [(group, *map(_in_short, summaries.values())) for group, summaries in report.groups.items()]
        blocks.append(section("Right / wrong / unresolved", alignment, ("group", *names), groups, _GROUPS_SHOWN))
    blocks += [_step_text(step, limit) for step in report.steps]
    unknown = {summary.cost_unknown: None for summary in report.strategies.values() if summary.cost_unknown}
    blocks += [paragraph(f"A cost is unknown: {reason}.") for reason in unknown]
    return "\n\n".join(blocks + [paragraph(f"Caution: {limitation}") for limitation in report.limitations])


def _in_short(summary: StrategyFigures) -> str:
    return f"{summary.correct:,} / {summary.wrong:,} / {summary.unresolved:,}"


def _step_text(step: Step, limit: int) -> str:
    title = f"From {step.before} to {step.after}"
    if not step.changed:
        return f"{title}: no case changed."
    title += (
        f": {plural(len(step.changed), 'case')} changed\n"
        f"  Right: {points(step.correct.difference, step.correct.interval95)}\n"
        f"  Wrong: {points(step.wrong.difference, step.wrong.interval95)}"
    )
    if step.newly_failed:
        title += f"\n  Newly failed: {plural(step.newly_failed, 'case')}"
    rows = [
        (change.id, answer(change.expected, None), _decision(change.before), _decision(change.after))
        for change in step.changed
    ]
    return section(title, "<<<<", ("case", "expected", step.before, step.after), rows, limit)


def _decision(decision: Decision) -> str:
    if decision.ending == "failed":
        return answer(None, decision.error)
    if decision.ending in ("review", "correct-review"):
        return "review"
    return f"{answer(decision.actual, None)} {'right' if decision.ending == 'correct-ready' else 'wrong'}"
