"""A comparison of any number of runs, in the words and tables that every form of it shares."""

import shlex
from collections.abc import Callable, Sequence

from rehear.phrasing import plural, some
from rehear.reports.comparison import Certified, ComparedRun, Comparison, FigureTest, MultiComparison, PairedTest
from rehear.reports.report import GradedTest, Report
from rehear.reports.text.comparison import failure_sentences, named_figures, named_tests, test_cells
from rehear.reports.text.graded import named_grades
from rehear.reports.text.layout import paragraph, table
from rehear.reports.wording import cautions, dollars, percent, policy_phrase

Rows = list[tuple[object, ...]]

CERTIFIED_ALIGNMENT = "<>>>>><<"
TESTS_ALIGNMENT = "<<>>><"


def multi_comparison_text(many: MultiComparison, replay_flags: Sequence[str] = ()) -> str:
    blocks = [heading(many)]
    if many.target_accuracy is not None:
        blocks.append(f"{certified_title(many)}\n{table(CERTIFIED_ALIGNMENT, certified_rows(many))}")
        blocks += map(paragraph, [choice_sentence(many), *gap_sentences(many)])
    differences = [f"{name}\n" + "\n".join(f"  {line}" for line in lines) for name, lines in what_differs(many).items()]
    blocks += [f"{tests_title(many)}\n{table(TESTS_ALIGNMENT, test_rows(many))}", "\n".join(differences)]
    blocks += map(paragraph, test_sentences(many))
    blocks += [paragraph(f"Caution: {caution}") for caution in run_cautions(many.reports)]
    if freeze := freeze_command(many, replay_flags):
        blocks.append(f"To freeze the winner's policy:\n  {freeze}")
    return "\n\n".join(blocks)


def heading(many: MultiComparison) -> str:
    return f"{len(many.runs):,} runs of {plural(many.cases, f'{many.split} case')}"


def target_phrase(many: MultiComparison) -> str:
    return f"{(many.target_accuracy or 0) * 100:g}% accuracy"


def certified_title(many: MultiComparison) -> str:
    return f"Each at its own certified policy, for {target_phrase(many)}"


def certified_rows(many: MultiComparison) -> Rows:
    header = ("run", "automated", "mistakes", "cost of 1,000", "latency", "95th", "policy", "")
    return [header, *((run.name, *certified_cells(run.certified), standing(many, run)) for run in many.runs)]


def certified_cells(found: Certified | None) -> tuple[object, ...]:
    if found is None:
        return ("-",) * 6
    cost, latency = found.cost_per_thousand, found.latency_ms
    return (
        percent(found.automation),
        found.ready - found.ready_correct,
        "unknown" if cost is None else f"${cost:,.2f}" if cost >= 0.1 else dollars(float(f"{cost:.2g}")),
        *((f"{latency.p50:,.1f} ms", f"{latency.p95:,.1f} ms") if latency else ("unknown", "unknown")),
        policy_phrase(found.policy),
    )


def standing(many: MultiComparison, run: ComparedRun) -> str:
    if run.certified is None:
        return "not certified"
    if run.certified.dominated_by:
        return f"dominated by {some(run.certified.dominated_by, 2)}"
    return "winner" if run.name == many.winner else ""


def choice_sentence(many: MultiComparison) -> str:
    runs, target = len(many.runs), target_phrase(many)
    if many.winner is None:
        return f"None of the {runs:,} runs can be certified for {target}."
    return (
        f"The winner is {many.winner}: no run automates more. Whichever certified run you choose, its policy keeps "
        f"{target} with 95% confidence, if production traffic is drawn like these cases. For that, each of the "
        f"{runs:,} was certified at a risk of {5 / runs:.3g}%."
    )


def gap_sentences(many: MultiComparison) -> list[str]:
    """Why the table has no figure in some places."""
    sentences = [
        f"The cost of {run.name} is unknown, so it neither dominates nor is dominated: {run.certified.cost_unknown}."
        for run in many.runs
        if run.certified and run.certified.cost_unknown
    ]
    if missing := [run for run in _replayable(many) if run.certified is None]:
        sentences.append(f"To see why {missing[0].name} is not certified: `{_replay(many, missing[0])}`.")
    return sentences


def freeze_command(many: MultiComparison, flags: Sequence[str] = ()) -> str | None:
    winners = (run for run in _replayable(many) if run.name == many.winner)
    return next((_replay(many, run, *flags, "--out", "chosen") for run in winners), None)


def _replayable(many: MultiComparison) -> list[ComparedRun]:
    return [run for run in many.runs if not many.reports[run.name].evidence.converted]


def _replay(many: MultiComparison, run: ComparedRun, *flags: str) -> str:
    among = ("--target-accuracy", str(many.target_accuracy), "--among", str(len(many.runs)))
    return shlex.join(["rehear", "replay", run.archive, *among, *flags])


def tests_title(many: MultiComparison) -> str:
    return f"As they were run, against {many.runs[0].name}"


def test_rows(many: MultiComparison) -> Rows:
    """For each rate, the baseline's and then each candidate's."""
    tests = {name: all_tests(comparison) for name, comparison in many.candidates.items()}
    rows: Rows = [("", "run", "", "points", "95% interval", "")]
    for title in dict.fromkeys(title for own in tests.values() for title in own):
        having = {name: own[title] for name, own in tests.items() if title in own}
        # A candidate's failures are left out of the baseline's rate too, which may so differ from test to test.
        rates = dict.fromkeys(percent(test.baseline) for test in having.values())
        rows.append((title, many.runs[0].name, " or ".join(rates), "", "", ""))
        rows += [("", name, percent(test.candidate), *test_cells(test)) for name, test in having.items()]
    for title, figure in resources(many).items():
        for at, (name, report) in enumerate(many.reports.items()):
            rows.append(("" if at else title, name, figure(report), "", "", ""))
    return rows


def resources(many: MultiComparison) -> dict[str, Callable[[Report], str]]:
    """With a target, those at the certified policies take their place."""
    if many.target_accuracy is not None:
        return {}
    return {
        "Median latency": lambda report: (
            f"{report.latency_ms.p50:,.1f} ms" if report.latency_ms.total_case_time else "unknown"
        ),
        "Cost": lambda report: dollars(report.cost["estimated"]) if report.cost else "unknown",
    }


def all_tests(comparison: Comparison) -> dict[str, PairedTest | FigureTest | GradedTest]:
    return {**named_tests(comparison), **named_figures(comparison), **named_grades(comparison)}


def what_differs(many: MultiComparison) -> dict[str, list[str]]:
    return {
        name: [
            *(comparison.differences or ["same recipe, model and policy"]),
            f"{plural(len(comparison.changed), 'case')} changed",
        ]
        for name, comparison in many.candidates.items()
    }


def test_sentences(many: MultiComparison) -> list[str]:
    candidates, baseline = many.candidates, many.runs[0].name
    sentences = [
        f"With {name}: {' '.join(said)}" for name, each in candidates.items() if (said := failure_sentences(each))
    ]
    if len(candidates) > 1:
        sentences.append(
            f"The verdicts allow for {len(candidates):,} comparisons. Compare two runs to see their cases."
        )
    if many.margin is not None:
        within = f"worse than {baseline} by more than {many.margin * 100:g} points"
        unproven = ", ".join(name for name, comparison in candidates.items() if not comparison.passed)
        shown = "On these cases," if many.comparisons[0].graded else "Shown:"
        sentences.append(f"Not shown: {unproven} may be {within}." if unproven else f"{shown} no run is {within}.")
    return sentences


def run_cautions(reports: dict[str, Report]) -> list[str]:
    """One that does not hold for every run names those for which it does."""
    runs: dict[str, list[str]] = {}
    fewest = min(report.families for report in reports.values())
    unrelated = "Another run has these cases in fewer families. A certificate that leaves those out promises too much."
    for name, report in reports.items():
        for caution in [*cautions(report), *([unrelated] if report.families > fewest else [])]:
            runs.setdefault(caution, []).append(name)
    return [
        caution if len(names) == len(reports) else f"{', '.join(names)}: {caution}" for caution, names in runs.items()
    ]
