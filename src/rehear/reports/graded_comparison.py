"""Two runs' lists, compared by their graded figures."""

from typing import Any

from rehear.archive.records import Row
from rehear.reports.comparison import CaseOutcome, Comparison, GradedComparison, newly_broken
from rehear.reports.contract import codes_of, has_contract
from rehear.reports.graded import Cases, GradedLists, names_in
from rehear.reports.numbers import rounded
from rehear.reports.pairing import Aligned
from rehear.scoring.list_grades import Grader


def list_outcome(row: Row, contract: dict[str, Any]) -> CaseOutcome:
    """Generated lists differ every time, so only a change in their failure codes or their grade is a change."""
    grade = Grader(row.expected, contract["examples"], contract["count"][1]).grade(names_in(row, contract))
    figures = {"hits": grade.hits, "known": grade.known, "empty": not grade.listed}
    actual = {"codes": codes_of(row), **{name: value for name, value in figures.items() if value}}
    return CaseOutcome(row.correct, True, actual, ndcg=rounded(grade.ndcg))


def compare_graded(first: Aligned, second: Aligned) -> GradedComparison | None:
    """Both are graded at the baseline's k, so that a longer list gains nothing by its length."""
    if not has_contract(first.run.info):
        return None
    cases, k = Cases(), first.run.info.scorer["count"][1]
    was, now = (GradedLists(side.run.info.scorer, cases, k) for side in (first, second))
    for lists, side in ((was, first), (now, second)):
        for row in side.rows():
            lists.add(row)
    before, after = was.counts(), now.counts()
    if was.checked_against != now.checked_against:
        after["exist"][:] = 0
    return GradedComparison(k, cases.tests(before, after))


def lists_keep_margin(comparison: Comparison) -> bool:
    """Few lists, or one listener's, give no interval that a margin could hold. So what got no worse on them passes."""
    passing, margin = comparison.tests.accuracy, comparison.margin
    if margin is None:
        return True
    none_broke = not newly_broken(comparison) and (passing.difference or 0) >= 0
    lost = comparison.graded and comparison.graded.lost(margin)
    return bool(passing.no_worse or none_broke) and not (lost or comparison.newly_failed)
