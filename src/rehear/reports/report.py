"""`report.json`. A rate is None when its denominator is 0, and every interval treats the family as the unit."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from rehear.archive.records import Amendment, BudgetUse, Converted, LogFindings, ProvenanceCount
from rehear.cases.case import Split
from rehear.jsonio import Record
from rehear.policy import Policy, SourceMode
from rehear.reports.human_review import HumanReview
from rehear.reports.numbers import Interval
from rehear.scoring.near_misses import NearMiss
from rehear.scoring.scorer import Issue

ASSUMPTION = "The cases are drawn like production traffic, and related cases share a family."


class Basis(Record, kw_only=True):
    """What any report rests on."""

    mode: Literal["live", "fixture", "replay"]
    source_mode: SourceMode
    split: Split
    evaluated_at: str
    dataset_fingerprint: str


class Evidence(Basis, kw_only=True):
    run_id: str
    created_at: str
    scoring_revision: int
    package_version: str
    recipe_fingerprint: str
    policy: Policy
    provenance: list[ProvenanceCount]
    requested_model: str
    confidence_source: str | None
    amendments: list[Amendment]
    match: dict[str, str] = {}
    """The rule for each path that was not scored by exact equality."""
    log: LogFindings | None = None
    """Set if the run was made from logged predictions."""
    converted: Converted | None = None
    """Set if it was made from an archive of jev-recipes."""

    @property
    def imported(self) -> bool:
        return self.requested_model.startswith("capture:")

    @property
    def origin(self) -> str:
        """Of the responses, in a word."""
        if self.converted:
            return f"jev-recipes' {self.converted.responses(self.source_mode)}"
        return "logged" if self.log else "imported" if self.imported else self.source_mode


class Group(Record, kw_only=True):
    """The headline figures for some of the cases, with which every report starts."""

    cases: int
    correct: int
    ready: int
    ready_correct: int
    failed: int
    accuracy: float | None
    """Over all cases, failed ones included."""
    accuracy_interval95: Interval | None
    ready_accuracy: float | None
    ready_accuracy_interval95: Interval | None
    review_rate: float | None
    """Over completed cases."""

    def figures(self) -> dict[str, Any]:
        """To build a report on them."""
        return {name: getattr(self, name) for name in Group.__struct_fields__}


class ThresholdRow(Record, kw_only=True):
    """A point of the risk-coverage curve. Its rates are None if any case's outcome is unknown there."""

    min_confidence: float
    ready_cases: int
    wrong_ready_cases: int
    review_cases: int
    failed_cases: int
    unknown_cases: int
    """Cases that would need a response which was never recorded."""
    coverage: float | None
    defer_rate: float | None
    ready_accuracy: float | None
    ready_accuracy_interval95: Interval | None


CauseCode = Literal[
    "failed",
    "swallowed",
    "no-confidence",
    "never-ready",
    "missing-path",
    "missing-family",
    "large-family",
    "learnt",
    "unjudged",
    "seldom-found",
    NearMiss,
]


class CauseExample(Record, omit_defaults=True):
    """All of it is the text of a case or a model. The label and the answer are JSON, cut short."""

    case: str | None = None
    label: str | None = None
    answer: str | None = None
    found: str | None = None
    """The error, the family's name, or the path at which the answer seems to hold what was missed."""


class Cause(Record, kw_only=True):
    """Something other than the model's mistakes that lowers the figures, or keeps the run from a certificate."""

    code: CauseCode
    cases: int
    path: str | None = None
    """The expected path that it concerns."""
    example: CauseExample | None = None
    rule: str | None = None
    """For `--match`: one under which the example would be right."""


class LabelPromise(Record):
    """A label with a stricter target. Unless it is certified, every answer that gives it goes to review."""

    label: str
    target_accuracy: float
    status: Literal["certified", "too-few-cases", "not-accurate-enough"]
    more_cases: int | None
    """Of those to which the model gives this label."""
    ready: int
    wrong: int


class PoolProgress(Record):
    """How far the labelling of an unlabelled run has come."""

    labels: int
    wrong: int
    advice: Literal["label", "little-to-gain", "not-accurate-enough", "pool-used-up"]


class Certification(Record, kw_only=True):
    target_accuracy: float
    status: Literal["certified", "too-few-cases", "not-accurate-enough", "over-capacity", CauseCode]
    """If one of the report's `causes` is why there is no certificate, its code."""
    more_cases: int | None
    observed_min_confidence: float | None
    """The lowest threshold that met the target on these very cases. Exploratory: it often misses on new ones."""
    assumption: str = ASSUMPTION
    ready: int = 0
    """How many of these cases go through under the certified policy, and next how many of them are wrong."""
    wrong: int = 0
    gates: list[str] = []
    """Those that were searched, each for a threshold of its own."""
    labels: list[LabelPromise] = []
    max_review_rate: float | None = None
    """If set, it is promised too, and the target is the best that could be certified within it."""
    among: int = 1
    """The number of runs that share the risk."""
    pool: PoolProgress | None = None

    @property
    def is_about_one_target(self) -> bool:
        """On labelled cases."""
        return not (self.labels or self.max_review_rate or self.pool)


class Band(Record):
    confidence: str
    cases: int
    accuracy: float | None


class ReliabilityBin(Record):
    low: float
    high: float
    cases: int
    mean_confidence: float | None
    accuracy: float | None


class Reliability(Record):
    bins: list[ReliabilityBin]
    ece: float
    brier: float


class LabelFigures(Record, kw_only=True):
    label: Any
    cases: int
    predicted: int
    correct: int
    precision: float | None
    recall: float | None
    f1: float | None
    review_rate: float | None
    ready: int = 0
    """Answers that gave this label and went through."""
    ready_accuracy: float | None = None
    under_target: bool = False
    """Whether those are shown to be right less often than the label's target, or else the run's."""


class Found(Record):
    """Tags, or values other than null. A wrong value is both given and labelled, but not correct."""

    correct: int
    given: int
    labelled: int
    both_empty: int
    """Answers that are right only in holding nothing. They count towards accuracy, and not here."""


class FieldFigures(Record, kw_only=True):
    """One expected path. The positions of a list are pooled, as in `items.*.verdict`."""

    items: int
    correct: int
    accuracy: float | None
    absent: int
    """Completed items whose result had nothing at this path."""
    macro_f1: float | None
    labels: list[LabelFigures]
    """A row for each class, each tag of a set, or each key of an extracted object."""
    kind: Literal["classes", "set", "extracted"] = "classes"
    found: Found | None = None
    """It and the rest are set for sets, for extracted values, and for classes that are mostly null."""
    micro_precision: float | None = None
    micro_recall: float | None = None
    micro_f1: float | None = None
    macro_precision: float | None = None
    macro_recall: float | None = None
    intervals95: dict[str, Interval] = {}
    """By the JSON name of the figure, such as `microF1`."""

    @property
    def is_never_there(self) -> bool:
        """To leave out a field now and then is a mistake like any other."""
        return bool(self.absent) and not self.correct and not any(label.predicted for label in self.labels)


class Majority(Record):
    """What always giving the commonest answer would score."""

    expected: dict[str, Any]
    accuracy: float | None


class Confusion(Record):
    total: int = 0
    correct: int = 0
    misses: dict[str, int] = {}


class Mismatch(Record, omit_defaults=True):
    """One place at which an answer is not its label. A side that has nothing there is unset."""

    path: str
    expected: Any = UNSET
    actual: Any = UNSET
    missing: list[Any] = []
    """For a set, it and the next stand in place of the two sides."""
    extra: list[Any] = []


class Failure(Record, omit_defaults=True):
    id: str
    expected: dict[str, Any]
    actual: dict[str, Any] | None = None
    error: str | None = None
    confidence: float | None = None
    ready: bool = False
    contested: bool = False
    adversarial: bool = False
    issues: list[Issue] = []
    mismatches: list[Mismatch] = []
    """Only what differs, if that is less than the whole answer."""


class ContractTotals(Record, kw_only=True):
    cases: int
    passed: int
    codes: dict[str, int]
    """How many cases had each failure, those of the model's call included."""
    metrics: dict[str, int]
    """Each count, summed over the cases."""
    neighbor_checks: dict[str, int]


class GradedTest(Record, kw_only=True):
    """One graded figure of two sets of lists, on the cases where both have it. `hits` is a share of the k places."""

    baseline: float
    candidate: float
    difference: float
    cases: int
    higher: int
    lower: int
    """In how many cases the candidate's is."""
    interval95: Interval | None = None
    p_value: float | None = None
    adjusted_p_value: float | None = None
    """Allows for the figures being tested together (Holm's method)."""
    verdict: Literal["better", "worse", "not-distinguishable", "one-family"] = "one-family"
    """One family shows nothing of how families differ, so it gets no interval and no test."""


class Graded(Record, kw_only=True):
    """A failed call and an unreadable reply count as an empty list."""

    k: int
    lists: int
    """Those whose case has neighbours. `hits`, `recall` and `ndcg` are means over them."""
    families: int
    hits: float | None
    recall: float | None
    ndcg: float | None
    known: float | None
    """The share of names that their case excludes."""
    exist: float | None
    """The share of names that were found. None unless every name was looked up."""
    checked_against: str | None
    unchecked: int
    intervals95: dict[str, Interval]
    baselines: dict[str, dict[str, GradedTest]]
    """The run as the candidate against each list that needs no model, by its name and then by figure."""


class ContractFigures(Record, kw_only=True):
    totals: ContractTotals
    cohorts: dict[str, ContractTotals]
    """By `metadata.cohort`."""
    invalid_fields: dict[str, int]
    """Invalid rows, by the first field at fault."""
    graded: Graded | None = None


class Latency(Record):
    p50: float
    p95: float
    total_case_time: float


class ReusedFrom(Record):
    run_id: str
    evaluated_at: str
    requests: int


class UsageTotals(Record, kw_only=True):
    requests: int = 0
    """Logical calls, reused ones included."""
    attempts: int = 0
    """Transport attempts that were made for this run, retries included."""
    input_tokens: int = msgspec.field(default=0, name="input_tokens")
    output_tokens: int = msgspec.field(default=0, name="output_tokens")
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    unknown_responses: int = 0
    unknown_attempts: int = 0
    failed_requests: int = 0
    reused_requests: int = 0
    reused_from: list[ReusedFrom] = []
    models: list[str] = []


class UnstableCase(Record):
    id: str
    answers: dict[str, int]
    ready: int
    """In how many repeats."""


class Repeats(Record, kw_only=True):
    """The headline figures are the first repeat's. These use them all, and still count each case once."""

    repeats: int
    accuracy: float | None
    accuracy_interval95: Interval | None
    accuracy_by_repeat: list[float | None]
    failed: int
    flip_rate: float | None
    """The share of cases whose answer was not the same every time."""
    ready_flip_rate: float | None
    """The share of cases that were ready in some repeats only."""
    unstable_cases: list[UnstableCase]


class HeldOut(Record, kw_only=True):
    look: int | None
    """Which live look at these cases this is. None for a fixture."""
    seen_cases: int
    """Evaluated before under another policy, recipe or model, or learnt from, and so no longer fresh evidence."""
    fresh: Group
    development_models: list[str]
    model_changed: bool
    target_accuracy: float | None
    """What the policy was certified for, if it was."""
    target: Literal["confirmed", "consistent", "missed"] | None
    """Whether the interval of ready accuracy on the fresh cases lies above that target, around it or below it."""
    missed_labels: list[str] = []
    """Those that are shown to be under their own stricter targets. With any, the target is missed."""
    missed_review_rate: bool = False
    """Whether more cases are shown to need a person than the policy promised. Then the target is missed too."""


class Swallowed(Record):
    """Calls that failed in cases which did not, because the recipe went on without them."""

    calls: int
    cases: int
    case: str
    error: str
    """Of the first such case."""


class Unrepeatable(Record):
    """The recording does not give the run's results, so it says nothing of any other threshold."""

    cases: int
    """0 when the fault is the whole run's."""
    case: str | None
    finding: str


class JudgeFigures(Record, kw_only=True):
    """What the judge took. None of it is in the report's own usage and cost, since production has no judge."""

    model: str
    rubric: str
    usage: UsageTotals
    cost: dict[str, Any] | None
    cost_unknown: str | None
    unjudged: int
    """Cases on which it failed. They count as wrong."""


class Report(Group, kw_only=True):
    evidence: Evidence
    recipe: str
    model: str
    """The model that answered, or `mixed` or `unknown`."""
    models: list[str]
    min_confidence: float | None
    """The policy's threshold, or else the recipe's default."""
    families: int
    completed: int
    wrong: int
    review: int
    completed_accuracy: float | None
    review_rate_interval95: Interval | None
    items: int | UnsetType = UNSET
    """Expected paths. It and the next two are set only if there are more paths than cases."""
    correct_items: int | UnsetType = UNSET
    item_accuracy: float | UnsetType | None = UNSET
    contested_accuracy: float | None
    adversarial_accuracy: float | None
    majority_baseline: Majority
    threshold_evaluation: Literal["recipe-replay", "frozen-policy", "not-applicable"]
    suggested_min_confidence: float | None
    """The certified threshold. None if there is none, or if it takes more than one threshold."""
    suggested_policy: Policy | None = None
    """The certified policy, if it has thresholds for gates or labels."""
    certification: Certification | None
    held_out: HeldOut | None
    human_review: HumanReview | UnsetType = UNSET
    """Never in the archive: `Run.reviewed_report` adds it."""
    repeats: Repeats | None
    latency_ms: Latency
    usage: UsageTotals
    cost: dict[str, Any] | None
    """The price, with `estimated` for all the responses and `spent` for those that were not reused, in dollars.

    In a replay, `estimated` is for the calls that its own policy makes, and `recorded` for the whole recording.
    """
    cost_unknown: str | None
    """Why `cost` is None."""
    cost_at_least: float | None
    """When `cost` is None, the part of it that is known."""
    budget: BudgetUse | None
    errors: dict[str, int]
    """Failed cases by code."""
    calibration: list[Band]
    reliability: Reliability | None
    fields: dict[str, FieldFigures]
    slices: dict[str, dict[str, Group]]
    """By metadata key, then by value."""
    thresholds: list[ThresholdRow]
    confusion: dict[str, Confusion]
    failures: list[Failure]
    """Incorrect cases: ready ones first, then by falling confidence."""
    omitted: dict[str, int]
    """How many entries were left out of each list that has a limit. `rows.jsonl` has them all."""
    contract: ContractFigures | None = None
    """Set when a list contract scored the run. Then correct means passed, and there are no labels or thresholds."""
    swallowed: Swallowed | None = None
    unrepeatable: Unrepeatable | None = None
    causes: list[Cause] = []
    """The commonest first."""
    sampled_from: int | None = None
    """If the cases are a sample, how many the whole split has."""
    judge: JudgeFigures | None = None
    """Set if a model said which answers are right."""
    labelled: bool = True
    """Otherwise nothing is known to be right or wrong, and the counts of either are 0."""

    @property
    def certified_policy(self) -> Policy | None:
        threshold = self.suggested_min_confidence
        return self.suggested_policy if threshold is None else Policy(threshold)

    @property
    def passed(self) -> bool:
        """False if a case or its judge failed, the run does not repeat or the model changed between splits.

        A wrong answer is only a measurement.
        """
        failed = (self.repeats.failed if self.repeats else self.failed) or (self.judge and self.judge.unjudged)
        return not (failed or self.unrepeatable) and not (self.held_out and self.held_out.model_changed)
