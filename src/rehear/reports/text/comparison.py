"""A comparison in words and a table."""

from rehear.errors import plural
from rehear.reports.comparison import CaseOutcome, Comparison, PairedTest
from rehear.reports.text.layout import answer, paragraph, section, table
from rehear.reports.wording import (
    cautions,
    dollars,
    percent,
)


def comparison_text(comparison: Comparison, limit: int = 10) -> str:
    tests, before, after = comparison.tests, comparison.baseline.report, comparison.candidate.report
    conditions = (
        "\n".join(f"  {difference}" for difference in comparison.differences) or "  same recipe, model and policy"
    )
    named = {"Accuracy": tests.accuracy, "Ready accuracy": tests.ready_accuracy, "Review rate": tests.review_rate}
    rows = [
        ("", "baseline", "candidate", "points", "95% interval", ""),
        *(_test_line(name, test) for name, test in named.items()),
        ("Failed", before.failed, after.failed, "", "", ""),
        ("Median latency", *(f"{report.latency_ms.p50:,.1f} ms" for report in (before, after)), "", "", ""),
        (
            "Cost",
            *(dollars(report.cost["estimated"]) if report.cost else "unknown" for report in (before, after)),
            "",
            "",
            "",
        ),
    ]
    blocks = [
        f"{comparison.recipe}: {plural(comparison.cases, f'{comparison.split} case')}\n{conditions}",
        table("<>>>><", rows),
    ]
    if changed := [(change.id, _outcome(change.before), _outcome(change.after)) for change in comparison.changed]:
        blocks.append(section(plural(len(changed), "changed case"), "<<<", ("case", "before", "after"), changed, limit))
    else:
        blocks.append("No case changed.")
    if comparison.margin is not None:
        unproven = [name.lower() for name, test in named.items() if test.no_worse is False]
        within = f"by more than {comparison.margin * 100:g} points"
        verdict = (
            f"Not shown: {' and '.join(unproven)} may be worse {within}."
            if unproven
            else f"Shown: the candidate is not worse {within}."
        )
        blocks.append(verdict)
    blocks += [paragraph(f"Caution: {caution}") for caution in dict.fromkeys(cautions(before) + cautions(after))]
    return "\n\n".join(blocks)


def _test_line(name: str, test: PairedTest) -> tuple[str, ...]:
    change = "-" if test.difference is None else f"{test.difference * 100:+.1f}"
    interval = "-" if test.interval95 is None else " to ".join(f"{bound * 100:+.1f}" for bound in test.interval95)
    return name, percent(test.baseline), percent(test.candidate), change, interval, test.verdict.replace("-", " ")


def _outcome(outcome: CaseOutcome) -> str:
    if outcome.error is not None:
        return answer(None, outcome.error)
    verdict = "right" if outcome.correct else "wrong"
    return f"{answer(outcome.actual, None)} {verdict}, {'ready' if outcome.ready else 'review'}"
