"""Two runs' precision, recall and F1, compared family by family."""

from array import array
from collections.abc import Sequence

from rehear import stats
from rehear.reports.columns import Families
from rehear.reports.comparison import FigureTest
from rehear.reports.figures import figures_of
from rehear.reports.found import FoundItems
from rehear.reports.numbers import rounded, rounded_interval
from rehear.reports.pairing import Aligned
from rehear.scoring.matchers import field_of
from rehear.scoring.stored import answer_key_of

SIGNIFICANCE = 0.05


def holm_adjusted(p_value: float, ascending: Sequence[float]) -> float:
    """One of several p-values, allowing for the others."""
    return min(max((len(ascending) - rank) * p for rank, p in enumerate(ascending) if p <= p_value), 1.0)


def compare_found(before: Aligned, after: Aligned) -> dict[str, dict[str, FigureTest]]:
    later = after.renamed(after.run.report.fields)
    figures = {
        path: applying
        for path, field in before.run.report.fields.items()
        if (applying := figures_of(field) or figures_of(later.get(path, field)))
    }
    families, family_of_case = Families(), dict[str, int]()

    def counts_of(side: Aligned) -> dict[str, stats.ItemCounts]:
        if not (figures and (key := answer_key_of(side.run.info.scorer))):
            return {}
        fields = {path: FoundItems(key) for path in figures}
        for row in side.rows():
            if row.id not in family_of_case:
                family_of_case[row.id] = families.number(row.family)
            for path in row.expected:
                if field := fields.get(field_of(side.paths.get(path, path))):
                    field.add(row, path, array("i", [family_of_case[row.id]]))
        return {path: field.counts for path, field in fields.items()}

    was, now = counts_of(before), counts_of(after)
    tests: dict[str, dict[str, FigureTest]] = {path: {} for path in was if path in now}
    measured = []
    for path, by_name in tests.items():
        for name, figure in figures[path].items():
            first, second = (
                rounded(found.value) if (found := run[path].estimate(*figure)) else None for run in (was, now)
            )
            by_name[name] = FigureTest(baseline=first, candidate=second)
            if difference := was[path].change_to(now[path], *figure):
                measured.append((by_name[name], difference))
    p_values = sorted(difference.p_value for _, difference in measured)
    for test, difference in measured:
        adjusted = holm_adjusted(difference.p_value, p_values)
        test.difference = rounded(difference.estimate, 6)
        test.interval95 = rounded_interval((difference.low, difference.high))
        test.p_value, test.adjusted_p_value = rounded(difference.p_value, 6), rounded(adjusted, 6)
        if adjusted < SIGNIFICANCE:
            test.verdict = "better" if difference.estimate > 0 else "worse"
    return tests
