"""A comparison in words and a table."""

from rehear.phrasing import plural
from rehear.reports.comparison import CaseOutcome, Change, Comparison, FigureTest, PairedTest
from rehear.reports.figures import FIGURES
from rehear.reports.report import GradedTest, Report
from rehear.reports.text.graded import comparison_tables, graded_text, list_phrase, lists_margin_sentence
from rehear.reports.text.layout import answer, inert, paragraph, section, table
from rehear.reports.text.summary import rules_sentence
from rehear.reports.wording import (
    cautions,
    dollars,
    percent,
)

_FIELDS = 8


def comparison_text(comparison: Comparison, limit: int = 10) -> str:
    before, after = comparison.baseline.report, comparison.candidate.report
    conditions = (
        "\n".join(f"  {difference}" for difference in comparison.differences) or "  same recipe, model and policy"
    )
    conditions += f"\n  {inert(rules)}" if (rules := rules_sentence(before)) else ""
    blocks = [
        f"{comparison.recipe}: {plural(comparison.cases, f'{comparison.split} case')}\n{conditions}",
        table("<>>>><", comparison_rows(comparison)),
        *graded_text(comparison_tables(comparison)),
    ]
    if sentences := failure_sentences(comparison):
        blocks.append(paragraph(" ".join(sentences)))
    changes = sorted(comparison.changed, key=lambda change: change.worst_first)
    if changed := changed_cases(changes, contract=before.contract is not None):
        blocks.append(section(plural(len(changed), "changed case"), "<<<", ("case", "before", "after"), changed, limit))
    elif not (comparison.newly_failed or comparison.mended):
        blocks.append("No case changed.")
    if sentence := margin_sentence(comparison):
        blocks.append(paragraph(sentence))
    blocks += [paragraph(f"Caution: {caution}") for caution in dict.fromkeys(cautions(before) + cautions(after))]
    return "\n\n".join(blocks)


def comparison_rows(comparison: Comparison) -> list[tuple[object, ...]]:
    before, after = comparison.baseline.report, comparison.candidate.report
    return [
        ("", "baseline", "candidate", "points", "95% interval", ""),
        *(_test_line(name, test) for name, test in (named_tests(comparison) | named_figures(comparison)).items()),
        *((*counts, "", "", "") for counts in _failures(before, after)),
        ("Median latency", *(f"{report.latency_ms.p50:,.1f} ms" for report in (before, after)), "", "", ""),
        (
            "Cost",
            *(dollars(report.cost["estimated"]) if report.cost else "unknown" for report in (before, after)),
            "",
            "",
            "",
        ),
    ]


def changed_cases(changes: list[Change], *, contract: bool = False) -> list[tuple[str, str, str]]:
    words = list_phrase if contract else _outcome
    return [(change.id, words(change.before), words(change.after)) for change in changes]


def failure_sentences(comparison: Comparison) -> list[str]:
    """What changed about failures, in any repeat, and what that means for the rates. It names no case."""
    newly_failed, mended = len(comparison.newly_failed), len(comparison.mended)
    sentences = []
    if newly_failed:
        sentences.append(f"{new_failures(comparison)}.")
    if mended:
        sentences.append(f"{mended_failures(comparison)}.")
    if sentences and not comparison.baseline.report.contract:
        others = plural(comparison.cases - newly_failed - mended, "case")
        sentences.append(f"Ready accuracy and review rate are compared on the other {others}.")
    if test := comparison.ready_accuracy_with_mended:
        sentences.append(f"Some mended cases go through wrong: with them, ready accuracy is {percent(test.candidate)}.")
    return sentences


def new_failures(comparison: Comparison) -> str:
    return f"The candidate fails on {plural(len(comparison.newly_failed), 'case')} that the baseline answered"


def mended_failures(comparison: Comparison) -> str:
    return f"The candidate answers {plural(len(comparison.mended), 'case')} on which the baseline failed"


def margin_sentence(comparison: Comparison) -> str | None:
    if comparison.margin is None:
        return None
    if comparison.graded:
        return lists_margin_sentence(comparison)
    within = f"by more than {comparison.margin * 100:g} points"
    if comparison.passed:
        return f"Shown: the candidate is not worse {within}."
    unproven = [name.lower() for name, test in named_tests(comparison).items() if test.no_worse is False]
    with_mended = comparison.ready_accuracy_with_mended
    if with_mended and with_mended.no_worse is False and "ready accuracy" not in unproven:
        unproven.append("ready accuracy with the mended cases")
    reasons = [f"{' and '.join(unproven)} may be worse {within}"] if unproven else []
    reasons += [f"F1 at {path!r} is worse {within}" for path in comparison.lost_f1(comparison.margin)]
    if comparison.newly_failed:
        reasons.append("no margin allows for a new failure")
    return f"Not shown: {', and '.join(reasons)}."


def named_tests(comparison: Comparison) -> dict[str, PairedTest]:
    tests = comparison.tests
    if comparison.baseline.report.contract:
        return {"Pass rate": tests.accuracy}
    return {"Accuracy": tests.accuracy, "Ready accuracy": tests.ready_accuracy, "Review rate": tests.review_rate}


def named_figures(comparison: Comparison) -> dict[str, FigureTest]:
    """Of a few fields, and first of those that have changed."""
    fields = sorted(comparison.fields.items(), key=lambda item: item[1]["microF1"].verdict == "not-distinguishable")
    return {
        f"{path[:40]}: {FIGURES[name].title(comparison.baseline.report.fields[path])}": test
        for path, tests in fields[:_FIELDS]
        for name, test in tests.items()
    }


def _failures(before: Report, after: Report) -> list[tuple[str, int, int]]:
    if not (before.contract and after.contract):
        return [("Failed", before.failed, after.failed)]
    first, second = before.contract.totals.codes, after.contract.totals.codes
    return [(f"  {code}", first.get(code, 0), second.get(code, 0)) for code in first | second]


def _test_line(name: str, test: PairedTest | FigureTest) -> tuple[str, ...]:
    return name, percent(test.baseline), percent(test.candidate), *test_cells(test)


def test_cells(test: PairedTest | FigureTest | GradedTest) -> tuple[str, str, str]:
    change = "-" if test.difference is None else f"{test.difference * 100:+.1f}"
    interval = "-" if test.interval95 is None else " to ".join(f"{bound * 100:+.1f}" for bound in test.interval95)
    return change, interval, test.verdict.replace("-", " ")


def _outcome(outcome: CaseOutcome) -> str:
    if outcome.error is not None:
        return answer(None, outcome.error)
    verdict = "right" if outcome.correct else "wrong"
    return f"{answer(outcome.actual, None)} {verdict}, {'ready' if outcome.ready else 'review'}"
