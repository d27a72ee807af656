"""A comparison of two runs, and one of any number, as data."""

from typing import Any, Literal

from rehear.cases.case import Split
from rehear.jsonio import Record
from rehear.policy import Policy
from rehear.reports.numbers import Interval
from rehear.reports.report import GradedTest, Latency, Report

Metric = Literal["accuracy", "ready-accuracy", "review-rate"]

CHANGE_KINDS = (
    "newly-wrong-ready",
    "newly-failed",
    "newly-wrong",
    "newly-review",
    "newly-right",
    "newly-ready",
    "other",
)
"""The worst first."""


class Side(Record, kw_only=True):
    run_id: str
    package_version: str
    recipe_fingerprint: str
    requested_model: str
    models: list[str]
    policy: Policy
    mode: str
    scoring_revision: int
    report: Report


class Delta(Record, kw_only=True):
    """Candidate minus baseline, from the two reports."""

    accuracy: float | None
    ready_accuracy: float | None
    review: int
    failed: int
    cost: float | None
    latency_p50_ms: float
    latency_p95_ms: float


class PairedTest(Record, kw_only=True):
    """One rate in both runs, over all repeats. Its figures are None if either run has no case to measure it on.

    Ready accuracy and review rate leave the newly failed and the mended cases out of both runs.
    """

    baseline: float | None
    candidate: float | None
    baseline_counts: tuple[int, int]
    candidate_counts: tuple[int, int]
    """The rate's numerator and denominator."""
    difference: float | None = None
    interval95: Interval | None = None
    p_value: float | None = None
    adjusted_p_value: float | None = None
    """Allows for the three rates being tested together (Holm's method). The verdict rests on it."""
    verdict: Literal["better", "worse", "not-distinguishable", "offset-by-failures"] = "not-distinguishable"
    """The last is a gain that is not shown to be of more cases than have newly failed."""
    no_worse: bool | None = None
    """With a margin: whether the interval shows that the candidate is no worse by more than that."""


class Tests(Record):
    accuracy: PairedTest
    ready_accuracy: PairedTest
    review_rate: PairedTest


class FigureTest(Record, kw_only=True):
    """A precision, a recall or an F1 in both runs, over all repeats."""

    baseline: float | None
    candidate: float | None
    difference: float | None = None
    interval95: Interval | None = None
    p_value: float | None = None
    adjusted_p_value: float | None = None
    """Allows for all the figures of all the fields being tested together (Holm's method)."""
    verdict: Literal["better", "worse", "not-distinguishable"] = "not-distinguishable"


class GradedComparison(Record):
    k: int
    figures: dict[str, GradedTest]
    """Those of `hits`, `recall`, `ndcg`, `known` and `exist` that both runs have, over all repeats."""

    def lost(self, allowed: float) -> list[str]:
        """The figures that are worse on these cases by more than is allowed."""
        changes = {name: test.difference for name, test in self.figures.items()}
        return [name for name, change in changes.items() if (change if name == "known" else -change) > allowed]


class CaseOutcome(Record, omit_defaults=True, gc=False):
    correct: bool
    ready: bool
    actual: dict[str, Any] | None = None
    error: str | None = None
    ndcg: float = 0
    """Of a list."""


class Change(Record, omit_defaults=True, gc=False):
    id: str
    before: CaseOutcome
    after: CaseOutcome
    candidate_id: str | None = None
    """Set if the candidate knows the case by another id."""

    @property
    def rank(self) -> int:
        """Its position in `CHANGE_KINDS`."""
        before, after = self.before, self.after
        happened = (
            after.ready and not after.correct and (before.correct or not before.ready),
            after.error is not None and before.error is None,
            before.correct and not after.correct,
            before.ready and not after.ready and before.correct == after.correct,
            after.correct and not before.correct,
            after.ready and not before.ready,
            True,
        )
        return happened.index(True)

    @property
    def is_worse(self) -> bool:
        """A mistake that now goes to review is no worse, but a right answer that does is."""
        kind = CHANGE_KINDS[self.rank]
        ranks_lower = self.after.ndcg < self.before.ndcg
        return ranks_lower or kind in CHANGE_KINDS[:3] or (kind == "newly-review" and self.before.correct)

    @property
    def worst_first(self) -> tuple[bool, int, str]:
        """A sort key."""
        return not self.is_worse, self.rank, self.id


class Comparison(Record, kw_only=True):
    recipe: str
    cases: int
    split: Split
    differences: list[str]
    """How the runs' conditions differ: version, recipe, inputs, model, policy, mode."""
    delta: Delta
    tests: Tests
    newly_failed: list[str]
    """The cases that fail in the candidate and did not in the baseline, or fail in a greater share of their repeats."""
    mended: list[str]
    """Those of which the reverse is true."""
    ready_accuracy_with_mended: PairedTest | None
    """Set when a mended case lets a mistake through. It gets no verdict, but a margin or a tolerance applies to it."""
    margin: float | None
    passed: bool
    """False only when a margin was given, and a case newly failed, "no worse" was not shown or an F1 was lost."""
    changed: list[Change]
    """Every case whose answer, readiness or error differs in the first repeat."""
    baseline: Side
    candidate: Side
    fields: dict[str, dict[str, FigureTest]] = {}
    """For sets and extracted values: by path, then by the JSON name of the figure, such as `microF1`."""
    graded: GradedComparison | None = None
    """For lists."""

    def lost_f1(self, allowed: float) -> list[str]:
        """The fields whose F1 is shown to be worse, and fell by more than is allowed. Accuracy can hide that."""
        tests = {path: figures["microF1"] for path, figures in self.fields.items()}
        return [path for path, test in tests.items() if test.verdict == "worse" and -(test.difference or 0) > allowed]


class Certified(Record, kw_only=True):
    """What a run's cases come to under the policy that is certified for it."""

    policy: Policy
    automation: float
    """The share of the cases that go through."""
    ready: int
    ready_correct: int
    cost_per_thousand: float | None
    """Dollars for 1,000 decisions, those that go to review included."""
    cost_unknown: str | None
    latency_ms: Latency | None
    """None if no time was recorded, as in a log."""
    dominated_by: list[str] = []
    """The runs that are as good in automation, cost and latency, and better in one."""


class ComparedRun(Record, kw_only=True):
    name: str
    """Its folder's name, with as much of the path as tells it from the others."""
    archive: str
    run_id: str
    certified: Certified | None = None
    """None without a target, or if nothing can be certified for it."""


class MultiComparison(Record, kw_only=True):
    cases: int
    split: Split
    runs: list[ComparedRun]
    """The first is the baseline."""
    comparisons: list[Comparison]
    """Each of the others against it, as they were run. The verdicts allow for how many there are."""
    target_accuracy: float | None
    winner: str | None
    """The run that automates most under its certified policy. Of equals, the cheapest that is not dominated."""
    margin: float | None
    passed: bool
    """False if a run is not shown to be within the margin, or if there is a target and no winner."""

    @property
    def reports(self) -> dict[str, Report]:
        """By the name of the run."""
        sides = [self.comparisons[0].baseline, *(comparison.candidate for comparison in self.comparisons)]
        return {run.name: side.report for run, side in zip(self.runs, sides, strict=True)}

    @property
    def candidates(self) -> dict[str, Comparison]:
        """By the name of the run."""
        return {run.name: comparison for run, comparison in zip(self.runs[1:], self.comparisons, strict=True)}


def newly_broken(comparison: Comparison) -> list[str]:
    """The cases that fail a check which they passed. An empty list was put to few, so any other counts as mended."""
    outcomes = ((change.id, change.before.actual or {}, change.after.actual or {}) for change in comparison.changed)
    return [
        case
        for case, was, now in outcomes
        if set(now["codes"]) - set(was["codes"]) and not (was["codes"] and was.get("empty"))
    ]
