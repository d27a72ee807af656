"""The parts of a report that are about confidence: the threshold table, the certificate and calibration."""

from itertools import pairwise
from typing import NamedTuple

from rehear import stats
from rehear.reports.columns import CORRECT, CaseArrays
from rehear.reports.numbers import rate, rounded, rounded_interval
from rehear.reports.report import Band, Certification, Reliability, ReliabilityBin, Report, ThresholdRow

_BAND_EDGES = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


class Search(NamedTuple):
    table: list[ThresholdRow]
    certified: float | None = None
    certification: Certification | None = None

    @classmethod
    def of(cls, report: Report) -> "Search | None":
        """The reason why there is no certificate rests on more than the outcomes, and so is not taken over."""
        if report.suggested_min_confidence is None:
            return None
        return cls(report.thresholds, report.suggested_min_confidence, report.certification)


def search(columns: CaseArrays, target: float) -> Search:
    outcomes = columns.threshold_outcomes()
    certificate = stats.certify_outcomes(columns.without_learnt(outcomes), target=target)
    certification = Certification(
        target_accuracy=target,
        status=certificate.reason,
        more_cases=certificate.more_cases,
        observed_min_confidence=certificate.observed_min_confidence,
    )
    table = [_row(point, outcomes.cases) for point in stats.threshold_curve(outcomes)]
    return Search(table, certificate.min_confidence, certification)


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
