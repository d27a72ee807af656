"""What an archive holds. Every later release must read these, so a new field needs a default."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from msgspec import field

from rehear.cases.case import Case, Method, Provenance, Split
from rehear.jsonio import Record
from rehear.models.exchange import Exchange, Usage
from rehear.models.model import Model
from rehear.models.prices import Price, Prices
from rehear.policy import Policy, SourceMode
from rehear.recipes.calling import Signature
from rehear.recipes.identity import Identity
from rehear.recipes.judge import SettledJudge
from rehear.scoring.scorer import Issue, Mark
from rehear.stats.grid import THRESHOLDS, Outcome, outcome_of

if TYPE_CHECKING:
    Undecoded = Any
else:
    from msgspec import Raw as Undecoded

FIRST_FORMAT = "rehear/1"
FORMAT = "rehear/2"
SCORING_REVISION = 1

CaseKey = tuple[str, int]
"""A case's id and which repeat of it."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Checkpoint(Record, omit_defaults=True, gc=False):
    """A line of `cases/`: a labelled case and the raw exchanges of one evaluation of it."""

    case: Case
    exchanges: list[Exchange]
    duration_ms: float
    repeat: int = 0


class Unfinished(Record):
    """A line of the journal: an exchange whose case had no checkpoint yet."""

    id: str
    repeat: int
    exchange: Exchange


class Branch(Record, omit_defaults=True, gc=False):
    """One way through the recipe that a case can take."""

    gates: dict[str, tuple[float, float]]
    """For each gate on the way, the lowest and the highest threshold under which it is taken."""
    outcome: int
    calls: list[int] = []
    """Positions in the row's `calls`."""
    answer: dict[str, Any] = {}
    """If it is ready: what the result holds at each labelled path."""


class Row(Record, omit_defaults=True, kw_only=True, gc=False):
    """A line of `rows.jsonl`: one case's outcome under the run's policy."""

    id: str
    repeat: int = 0
    family: str | None = None
    """The case's own, joined with those of the copies of its input."""
    input_hash: str
    expected: dict[str, Any]
    contested: bool = False
    adversarial: bool = False
    metadata: dict[str, Any] = {}
    correct: bool
    ready: bool
    actual: dict[str, Any] | None = None
    wrong: list[str] = []
    """The expected paths that a completed case got wrong."""
    issues: list[Issue] = []
    """The checks that it failed, when it is scored by a contract."""
    metrics: dict[str, Any] = {}
    confidence: float | None = None
    result: Any = None
    error: str | None = None
    code: str | None = None
    """The kind of failure, such as `timeout`, `truncated` or `recipe-error`."""
    duration_ms: float
    calls: list[Usage] = []
    unused: list[int] = []
    """In a replay, the positions in `calls` of those that the recipe no longer made, such as a fallback."""
    outcomes: tuple[tuple[float, int], ...] = ()
    """Each threshold at which the `stats.Outcome` changes, with the outcome from there up. Development runs only."""
    branches: list[Branch] = []
    """Set if `outcomes` do not say all: there are named gates, or the answer or the calls change with the threshold."""
    if_ready: dict[str, Any] = {}
    """For a case without a label that went to review: the fields of its result that a low threshold would change."""
    on_grid: bool = False
    """It has too many confidences to follow each, so its `outcomes` are known only at `stats.THRESHOLDS`."""
    seen: bool = False
    """A held-out case that had been evaluated before under another policy, recipe or model."""
    learnt: bool = False
    """A fitted model that answered it had learnt from it, or from its family."""
    unjudged: list[str] = []
    """The paths on which the judge failed. They count as wrong."""
    swallowed: list[str] = []
    """Why each call failed that the recipe went on without."""
    unrepeatable: str | None = None
    """How the recipe, run again on the recording, departed from what it did."""

    @classmethod
    def unscored(
        cls, case: Case, repeat: int, input_hash: str, exchanges: Iterable[Exchange], duration_ms: float
    ) -> "Row":
        return cls(
            id=case.id,
            repeat=repeat,
            family=case.family,
            input_hash=input_hash,
            expected=case.expected,
            contested=case.contested,
            adversarial=case.adversarial,
            metadata=case.metadata,
            correct=False,
            ready=False,
            duration_ms=duration_ms,
            calls=[exchange.usage for exchange in exchanges],
        )

    def score(self, result: Any, mark: Mark) -> None:
        self.result, self.confidence = result, mark.confidence
        self.correct, self.ready, self.actual, self.wrong = mark.correct, mark.ready, mark.actual, mark.wrong
        self.issues, self.metrics = mark.issues, mark.metrics

    @property
    def outcome(self) -> Outcome:
        return Outcome.FAILED if self.error is not None else outcome_of(self.ready, self.correct)

    @property
    def ready_result(self) -> Any:
        """A recipe may keep its answer to itself when it sends a case to review."""
        return self.result | self.if_ready if self.if_ready else self.result

    def outcome_at(self, threshold: float) -> int | None:
        """What the sweep found, with every gate at this threshold."""
        for start, outcome in reversed(self.outcomes):
            if start <= threshold:
                return outcome
        return None

    def branch_under(self, policy: Policy, default: float) -> Branch | None:
        """None if it stores no branches. `default` is the threshold if the policy has none."""
        shared = default if policy.min_confidence is None else policy.min_confidence
        for branch in self.branches:
            if all(low <= policy.gates.get(gate, shared) <= high for gate, (low, high) in branch.gates.items()):
                return branch
        return None

    def outcome_under(self, policy: Policy, default: float) -> int | None:
        """What the sweep found for a policy's gates, before any label is held back."""
        branch = self.branch_under(policy, default)
        return (
            branch.outcome
            if branch
            else self.outcome_at(default if policy.min_confidence is None else policy.min_confidence)
        )

    def agrees_with_sweep(self, policy: Policy, default: float, *, on_grid: bool = False) -> bool:
        """Whether it was decided as the sweep says for this policy, where the sweep can tell."""
        shared = default if policy.min_confidence is None else policy.min_confidence
        if (on_grid or self.on_grid) and (shared not in THRESHOLDS or policy.gates):
            return True
        swept = self.outcome_under(policy, shared)
        may_be_held_back = bool(policy.labels) and swept in (Outcome.READY_CORRECT, Outcome.READY_WRONG)
        return self.outcome == swept or (may_be_held_back and not self.ready)

    @property
    def status(self) -> Literal["ready", "review", "failed"]:
        return "failed" if self.error is not None else "ready" if self.ready else "review"


class ProvenanceCount(Record):
    method: Method
    source: str
    cases: int

    @classmethod
    def each(cls, counts: Mapping[Provenance, int]) -> "list[ProvenanceCount]":
        return [cls(provenance.method, provenance.source, cases) for provenance, cases in counts.items()]


class RecordedUnder(Record):
    """The conditions under which the exchanges were recorded, kept through any chain of replays."""

    run_id: str
    created_at: str
    recipe_fingerprint: str
    min_confidence: float | None


class Amendment(Record):
    """A change made in a replay of development cases, or one that a black box had undergone by then."""

    kind: Literal["recipe", "labels", "application", "match"]
    source_run: str
    before: str
    after: str
    """The recipe's fingerprint, the data set's, or the rules."""


class BudgetUse(Record, omit_defaults=True):
    dollars: float
    committed: float
    """The ledger's total when the run ended: known costs, and the worst case of every other attempt."""
    unpriced_calls: int = 0
    """Calls whose cost is unknown, such as those of `ctx.call`. With any, `committed` is not the total."""


class SampledFrom(Record):
    """The whole split of which a run holds a sample."""

    cases: int
    input_fingerprint: str


class LogFindings(Record, omit_defaults=True):
    """What a report must say of the logged predictions from which its run was made. The counts are of rows."""

    unlabelled: int = 0
    """They were left out."""
    without_prediction: int = 0
    without_family: int = 0
    """Only where a column gives the families."""
    probability_of: str | None = None
    """Of two classes, the one whose probability the confidence seems to be."""


class Converted(Record, omit_defaults=True, kw_only=True):
    """What a report must say of the jev-recipes archive from which its run was made."""

    version: str
    format: int
    scoring_revision: int
    source_unknown: bool = False
    """A replay of format 1 does not say where its responses came from, so they count as fixtures."""
    ungated_cases: int = 0
    """Those whose stored decisions do not follow from their confidences."""
    disagreements: list[str] = []
    """Where its stored report is not what its rows give."""

    @property
    def name(self) -> str:
        return f"jev-recipes {self.version}, archive format {self.format}, scoring revision {self.scoring_revision}"

    def responses(self, source_mode: SourceMode) -> str:
        return "live or fixture" if self.source_unknown else source_mode


class Goal(Record, omit_defaults=True):
    """What a certificate is to show, beyond the run's target accuracy."""

    labels: dict[str, float] = {}
    """A stricter target for each of these labels."""
    label_path: str = ""
    max_review_rate: float | None = None
    """In place of the target: the best accuracy within this rate."""
    among: int = 1
    """The run was chosen as the best of this many, so it gets only its share of the risk."""
    verdicts: dict[str, bool] | None = None
    """For a run without labels: whether each case that a reviewer has judged was answered rightly."""


class RunInfo(Record, kw_only=True):
    """`run.json`: what was run, on what, and when."""

    format: str = FORMAT
    scoring_revision: int = SCORING_REVISION
    run_id: str
    created_at: str
    evaluated_at: str
    """When the oldest of the responses was obtained."""
    mode: Literal["live", "fixture", "replay"]
    source_mode: SourceMode
    source_run: str | None = None
    package_version: str
    recipe: str
    recipe_location: str | None
    recipe_fingerprint: str
    dataset_fingerprint: str
    input_fingerprint: str
    answer_key_fingerprint: str
    split: Split
    cases: int
    repeats: int = 1
    provenance: list[ProvenanceCount]
    requested_model: str
    model_settings: Model
    endpoint: str
    policy: Policy
    default_min_confidence: float | None
    """The recipe's own threshold, or None if it has none."""
    target_accuracy: float
    goal: Goal = field(default_factory=Goal)
    prices: list[Price] = []
    listed_prices: dict[str, Price | str] = {}
    """For each other model that answered: its price in the price table at the time, or why it had none."""
    budget: BudgetUse | None = None
    recording: RecordedUnder
    amendments: list[Amendment] = []
    look: int | None = None
    """For a live held-out run, which look at these cases it is, from 1."""
    acceptance: dict[str, Any] | None = None
    """The criteria that a held-out run was to meet, as they were declared before its first call."""
    scorer: dict[str, Any]
    recipe_settings: Any = None
    """For a recipe of rehear's own that is made from data, such as prompts: that data."""
    signature: Signature | None = None
    """The types of a black box's function, by which a file of corrected labels is read without it."""
    identity: Identity | None = None
    """None in format 1."""
    shared_inputs: dict[str, Any] = {}
    """The input fields that were alike in every case of both splits."""
    judge: SettledJudge | None = None
    labelled: bool = True
    relays: bool = False
    """The user's own code called models through a wrapped client, or through the recorder."""
    timeout: float = 60
    unrepeatable: str | None = None
    """Why the run as a whole cannot be had again, as when a prompt was edited while it ran."""
    sampled_from: SampledFrom | None = None
    log: LogFindings | None = None
    """Set if the answers were read from a log, and not asked for."""
    converted: Converted | None = None
    """Set if another evaluator made and scored the run."""

    @property
    def all_prices(self) -> Prices:
        return Prices(self.prices, self.listed_prices)

    @property
    def match(self) -> dict[str, str]:
        """The rule for each path that is not scored by exact equality."""
        return self.scorer.get("match", {}) if self.scorer.get("kind") == "answer-key" else {}

    @property
    def min_confidence(self) -> float | None:
        """The policy's threshold, or else the recipe's default."""
        threshold = self.policy.min_confidence
        threshold = self.default_min_confidence if threshold is None else threshold
        return None if threshold is None else float(threshold)


class BudgetLimit(Record):
    """A budget, which holds on resuming unless another is given."""

    dollars: float
    ledger: str | None = None


class Manifest(Record, omit_defaults=True, kw_only=True):
    format: str
    status: Literal["running", "stopped", "complete"]
    run_id: str
    files: dict[str, str] = {}
    """Once complete: the SHA-256 of every other file."""
    reason: str | None = None
    """Why it stopped."""
    run: RunInfo | None = None
    """Until complete: what `run.json` will hold."""
    budget: BudgetLimit | None = None


class RawExchange(Exchange, kw_only=True):
    """It and the next two leave their bulk as JSON text, for readers that only pass it on or pass over it."""

    request: Undecoded
    response: Undecoded = None


class RawCheckpoint(Checkpoint):
    exchanges: list[RawExchange]  # type: ignore[assignment]


class RawRow(Row, kw_only=True):
    result: Undecoded = None


class EarlierRow(Record, gc=False):
    """The parts of a row that a replay keeps, or holds its own to."""

    input_hash: str
    family: str | None = None
    correct: bool = False
    ready: bool = False
    error: str | None = None
    code: str | None = None
    unused: list[int] = []
    unrepeatable: str | None = None
    outcomes: tuple[tuple[float, int], ...] = ()
    branches: list[Branch] = []
    on_grid: bool = False
    seen: bool = False
    learnt: bool = False
