"""The parts of a report that are about confidence: the threshold table, the certificate and calibration."""

from itertools import pairwise
from typing import NamedTuple

from rehear import stats
from rehear.archive.records import RunInfo
from rehear.errors import RehearError
from rehear.policy import Policy
from rehear.recipes.context import UNNAMED
from rehear.reports.branches import BranchArrays
from rehear.reports.columns import CORRECT, CaseArrays
from rehear.reports.numbers import rate, rounded, rounded_interval
from rehear.reports.report import Band, Certification, Reliability, ReliabilityBin, Report, ThresholdRow
from rehear.stats.grid import MOST_GATES, RISK

_BAND_EDGES = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


class Search(NamedTuple):
    table: list[ThresholdRow]
    certified: Policy | None = None
    certification: Certification | None = None

    @classmethod
    def of(cls, report: Report) -> "Search | None":
        """The reason why there is no certificate rests on more than the outcomes, and so is not taken over."""
        certified = report.certified_policy
        return cls(report.thresholds, certified, report.certification) if certified else None


def search(columns: CaseArrays, arrays: BranchArrays, info: RunInfo) -> Search:
    if not columns.is_swept:
        raise RehearError("This run is a sample of logged decisions. `rehear monitor` says whether their policy holds.")
    if not info.labelled:
        from rehear.reports.pool import PoolOfRun

        return Search([], *PoolOfRun(info, columns, arrays).certify(columns.verdicts)[:2])
    outcomes, goal = columns.threshold_outcomes(), info.goal
    gates = arrays.gates(outcomes)
    gates = gates if 1 < len(gates) <= MOST_GATES and not outcomes.on_grid else [UNNAMED]
    if gates == [UNNAMED] and not goal.labels and goal.max_review_rate is None:
        return search_one_threshold(columns, info.target_accuracy, goal.among)
    if outcomes.on_grid:
        raise RehearError(
            f"A case of this run has over {len(stats.THRESHOLDS)} confidences, so only one threshold can be certified "
            "for one target."
        )
    from rehear.reports import policies  # It loads scipy, which a run that searches nothing does without.

    policy, certification = policies.certify(arrays.branches(outcomes, gates), columns.learnt, gates, info)
    return Search(_table(outcomes, policy.only_threshold if policy else None), policy, certification)


def search_one_threshold(columns: CaseArrays, target: float, among: int = 1) -> Search:
    outcomes = columns.threshold_outcomes()
    found = stats.certify_outcomes(columns.without_learnt(outcomes), target=target, risk=RISK / among)
    table, threshold = _table(outcomes, found.min_confidence), found.min_confidence
    certification = Certification(
        target_accuracy=target,
        status=found.reason,
        more_cases=found.more_cases,
        observed_min_confidence=found.observed_min_confidence,
        among=among,
    )
    for row in (row for row in table if row.min_confidence == threshold):
        certification.ready, certification.wrong = row.ready_cases, row.wrong_ready_cases
    return Search(table, None if threshold is None else Policy(threshold), certification)


def _table(outcomes: stats.ThresholdOutcomes, certified: float | None) -> list[ThresholdRow]:
    curve = stats.threshold_curve(outcomes, *filter(None, [certified]))
    return [_row(point, outcomes.sample.cases) for point in curve]


def _row(point: stats.ThresholdPoint, cases: int) -> ThresholdRow:
    known = not point.unknown
    return ThresholdRow(
        min_confidence=point.min_confidence,
        ready_cases=point.ready,
        wrong_ready_cases=point.ready - point.ready_correct,
        review_cases=point.review,
        failed_cases=point.failed,
        unknown_cases=point.unknown,
        coverage=rate(point.ready, cases) if known else None,
        defer_rate=rate(point.review, point.ready + point.review) if known else None,
        ready_accuracy=rate(point.ready_correct, point.ready) if known else None,
        ready_accuracy_interval95=rounded_interval(point.interval) if known else None,
    )


def bands(columns: CaseArrays) -> list[Band]:
    confidence, correct = columns.confidence, columns.having(CORRECT)
    found = []
    for low, high in pairwise(_BAND_EDGES):
        inside = (confidence >= low) & (confidence <= high if high == 1 else confidence < high)
        found.append(Band(f"{low}-{high}", int(inside.sum()), rate(int(correct[inside].sum()), int(inside.sum()))))
    return found


def reliability(columns: CaseArrays) -> Reliability | None:
    stated = (columns.confidence >= 0) & (columns.confidence <= 1)
    if not stated.any():
        return None
    found = stats.calibration(columns.confidence[stated], columns.having(CORRECT, stated))
    bins = [
        ReliabilityBin(part.low, part.high, part.cases, rounded(part.mean_confidence), rounded(part.accuracy))
        for part in found.bins
    ]
    return Reliability(bins, rounded(found.ece, 4), rounded(found.brier, 4))
