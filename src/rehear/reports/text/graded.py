"""Graded figures in words and tables, for a terminal, a pull request and a page alike."""

from typing import NamedTuple

from rehear.phrasing import plural
from rehear.reports.comparison import CaseOutcome, Comparison, GradedComparison, newly_broken
from rehear.reports.report import Graded, GradedTest, Report
from rehear.reports.text.layout import inert, paragraph, table
from rehear.reports.wording import percent

TITLES = {"hits": "Hits", "recall": "Recall", "ndcg": "nDCG", "known": "Already known", "exist": "Exist"}
_ONE_FAMILY = (
    "These cases are one family, as one listener's cuts are, so there is no interval: "
    "the figures describe this family, and say nothing of another."
)


class GradedTable(NamedTuple):
    title: str
    alignment: str
    rows: list[list[str]]
    """The header first."""
    notes: list[str]


def graded_text(tables: list[GradedTable]) -> list[str]:
    return [
        block
        for each in tables
        for block in (f"{each.title}\n{table(each.alignment, each.rows)}", paragraph(inert(" ".join(each.notes))))
        if block
    ]


def graded_of(report: Report) -> Graded | None:
    return report.contract.graded if report.contract else None


def run_tables(graded: Graded | None) -> list[GradedTable]:
    if graded is None:
        return []
    values = {name: getattr(graded, name) for name in TITLES if graded.lists or name in ("known", "exist")}
    rows = [["", *map(TITLES.__getitem__, values)], ["This run", *(_shown(*each) for each in values.items())]]
    if intervals := graded.intervals95:
        spans = (" to ".join(_shown(name, bound) for bound in intervals.get(name, ())) for name in values)
        rows.append(["95% interval", *spans])
    baselines = {
        name[:40] + (f" ({plural(cases, 'list')})" if (cases := tests["ndcg"].cases) < graded.lists else ""): tests
        for name, tests in graded.baselines.items()
    }
    for baseline, tests in baselines.items():
        figures = (figure(name, tests[name].baseline, graded.k) if name in tests else "-" for name in values)
        rows.append([baseline, *figures])
    notes = [f"Hits, recall and nDCG are means over {plural(graded.lists, 'list')}."] if graded.lists else []
    tables = [GradedTable(f"Graded at {graded.k}", "<" + ">" * len(values), rows, [*notes, _existence(graded)])]
    if against := {name: ("ndcg", tests["ndcg"]) for name, tests in baselines.items()}:
        title, sides = "nDCG against baselines that need no model", ("baseline", "this run")
        tables.append(_paired(title, sides, against, graded.k, baselines_sentence(graded)))
    return tables


def comparison_tables(comparison: Comparison) -> list[GradedTable]:
    if not (graded := comparison.graded) or not graded.figures:
        return []
    notes = (
        [] if "exist" in graded.figures else ["The share that exist is unknown unless both runs look names up alike."]
    )
    if own := graded_of(comparison.candidate.report):
        notes = [*baselines_sentence(own, "The candidate"), *(notes or [_existence(own)])]
    tests = {TITLES[name]: (name, test) for name, test in graded.figures.items()}
    return [_paired(f"Graded at {graded.k}", ("baseline", "candidate"), tests, graded.k, notes)]


def named_grades(comparison: Comparison) -> dict[str, GradedTest]:
    """Those that are shares, for a table of rates."""
    if not (graded := comparison.graded):
        return {}
    return {f"{TITLES[name]} at {graded.k}": test for name, test in graded.figures.items() if name != "hits"}


def unbeaten(graded: Graded) -> list[str]:
    return [name for name, tests in graded.baselines.items() if tests["ndcg"].difference <= 0]


def baselines_sentence(graded: Graded, subject: str = "This run") -> list[str]:
    if names := unbeaten(graded):
        return [f"{subject} does not beat what needs no model: {', '.join(names)}."]
    return [f"{subject} beats every baseline that needs no model, on these cases."] if graded.baselines else []


def list_phrase(outcome: CaseOutcome) -> str:
    found = outcome.actual or {}
    phrases = [", ".join(found.get("codes", ())) or "passed"]
    if "hits" in found:
        phrases.append(f"{plural(found['hits'], 'hit')}, nDCG {percent(outcome.ndcg)}")
    if "known" in found:
        phrases.append(f"{found['known']:,} known")
    return "; ".join(phrases)


def change_phrase(graded: GradedComparison, name: str) -> str:
    test = graded.figures[name]
    what = {"known": "The share already known", "exist": "The share that exist"}.get(name)
    was, now = (figure(name, value, graded.k) for value in (test.baseline, test.candidate))
    return f"{what or f'{TITLES[name]} at {graded.k}'} {'rose' if test.difference > 0 else 'fell'} from {was} to {now}"


def lists_margin_sentence(comparison: Comparison) -> str:
    margin, graded, passing = comparison.margin or 0, comparison.graded, comparison.tests.accuracy
    within = f"by more than {margin * 100:g} points"
    if comparison.passed:
        rate = f"The pass rate is shown not to be worse {within}" if passing.no_worse else "No list newly fails"
        return f"Passed. {rate}, and on these cases no graded figure is worse {within}."
    reasons = [f"{change_phrase(graded, name)}." for name in graded.lost(margin)] if graded else []
    if comparison.newly_failed:
        reasons.append("No margin allows for a new failure.")
    if not passing.no_worse and (newly_broken(comparison) or (passing.difference or 0) < 0):
        reasons.append(f"Lists newly fail, and the pass rate may be worse {within}.")
    return " ".join([f"Not within {margin * 100:g} points.", *reasons])


def figure(name: str, share: float, k: int) -> str:
    return _shown(name, share * k if name == "hits" else share)


def _shown(name: str, value: float | None) -> str:
    return "unknown" if value is None else f"{value:.2f}" if name == "hits" else percent(value)


def _existence(graded: Graded) -> str:
    if graded.checked_against is None:
        return "No name was looked up, so the share that exist is unknown."
    if graded.unchecked:
        names = plural(graded.unchecked, "name")
        return f"The share that exist is unknown: there is no answer for {names} from {graded.checked_against}."
    return f"Existence was checked against {graded.checked_against}."


def _paired(
    title: str, sides: tuple[str, str], tests: dict[str, tuple[str, GradedTest]], k: int, notes: list[str]
) -> GradedTable:
    def signed(name: str, change: float) -> str:
        return f"{change * k:+.2f}" if name == "hits" else f"{change * 100:+.1f}"

    rows = [["", *sides, "change", "lists up", "down", "95% interval", "verdict"]]
    for label, (name, test) in tests.items():
        values = [figure(name, test.baseline, k), figure(name, test.candidate, k), signed(name, test.difference)]
        interval = " to ".join(signed(name, bound) for bound in test.interval95 or ()) or "-"
        rows.append([label, *values, f"{test.higher:,}", f"{test.lower:,}", interval, test.verdict.replace("-", " ")])
    if all(test.verdict == "one-family" for _, test in tests.values()):
        return GradedTable(title, "<>>>>>", [row[:-2] for row in rows], [*notes, _ONE_FAMILY])
    return GradedTable(title, "<>>>>>><", rows, notes)
