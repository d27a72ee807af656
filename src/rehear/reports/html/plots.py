"""Where a report's figures fall in a plot. Positions are shares of its width and of its height from the top."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from rehear.reports.report import Report, ThresholdRow
from rehear.reports.wording import number, percent, span

Point = tuple[float, float]


class Axis(NamedTuple):
    low: float
    high: float

    @classmethod
    def reaching(cls, share: float) -> "Axis":
        """From 0 to a round figure that four steps divide evenly."""
        return cls(0, next((top for top in (0.02, 0.04, 0.08, 0.12, 0.2, 0.4, 0.6, 0.8) if share <= top), 1))

    def across(self, value: float) -> float:
        return round(min(max((value - self.low) / (self.high - self.low), 0), 1), 4)

    def down(self, value: float) -> float:
        return round(1 - self.across(value), 4)

    def ticks(self) -> list[float]:
        return [round(self.low + (self.high - self.low) * step / 4, 6) for step in range(5)]


class RiskCurve(NamedTuple):
    line: str
    band: str
    """SVG paths, broken wherever outcomes are unknown."""


def risk_axis(*reports: Report) -> Axis:
    risks = [
        1 - row.ready_accuracy for report in reports for row in report.thresholds if row.ready_accuracy is not None
    ]
    targets = [1 - report.certification.target_accuracy for report in reports if report.certification]
    return Axis.reaching(max(risks + targets) * 1.03)


def risk_point(row: ThresholdRow, axis: Axis) -> Point | None:
    if row.coverage is None or row.ready_accuracy is None:
        return None
    return row.coverage, axis.down(1 - row.ready_accuracy)


def risk_curve(report: Report, axis: Axis) -> RiskCurve:
    line = band = ""
    for _, stretch in groupby(report.thresholds, lambda row: risk_point(row, axis) is None):
        rows = list(stretch)
        line += _path(filter(None, (risk_point(row, axis) for row in rows)))
        spans = [(row.coverage or 0, bounds) for row in rows if (bounds := row.ready_accuracy_interval95)]
        upper, lower = ([(x, axis.down(1 - bounds[side])) for x, bounds in spans] for side in (0, 1))
        band += _path(upper + lower[::-1])
    return RiskCurve(line, band)


def _path(points: Iterable[Point]) -> str:
    return "".join(f"{'L' if index else 'M'}{x} {y}" for index, (x, y) in enumerate(points))


def slider_stop(report: Report, row: ThresholdRow, axis: Axis) -> dict[str, object]:
    """All that the page shows at one threshold, so that its script has nothing to work out."""
    counts = {
        "ready": row.ready_cases,
        "wrong": row.wrong_ready_cases,
        "review": row.review_cases,
        "failed": row.failed_cases,
        "unknown": row.unknown_cases,
    }
    if row.unknown_cases:
        note = f"Unknown: what was recorded does not show how {row.unknown_cases:,} of the cases would go."
    elif row.min_confidence == report.suggested_min_confidence:
        note = "This is the certified threshold."
    elif report.evidence.policy.labels:
        note = "Measured without the labels' own thresholds, and with no guarantee."
    else:
        note = "Measured on these cases, with no guarantee for new ones."
    return {
        "text": {
            **{name: "?" if row.unknown_cases else f"{count:,}" for name, count in counts.items()},
            "threshold": number(row.min_confidence),
            "coverage": percent(row.coverage),
            "deferred": percent(row.defer_rate),
            "accuracy": percent(row.ready_accuracy),
            "interval": span(row.ready_accuracy_interval95),
            "note": note,
        },
        "bar": counts | {"right": row.ready_cases - row.wrong_ready_cases},
        "point": risk_point(row, axis),
    }
