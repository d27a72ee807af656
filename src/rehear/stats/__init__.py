"""Pure functions on numbers: intervals, certified thresholds, paired comparisons and calibration."""

from typing import TYPE_CHECKING

from rehear.lazy import lazy_names
from rehear.stats.grid import THRESHOLDS, Outcome

if TYPE_CHECKING:
    from rehear.stats.certificate import Certificate, certify_outcomes, certify_threshold
    from rehear.stats.curve import ThresholdPoint, threshold_curve
    from rehear.stats.intervals import accuracy_interval, rate_interval
    from rehear.stats.outcomes import ThresholdOutcomes
    from rehear.stats.paired import Difference, paired_difference
    from rehear.stats.scores import Calibration, CalibrationBin, calibration, precision_recall_f1

__all__ = [
    "THRESHOLDS",
    "Calibration",
    "CalibrationBin",
    "Certificate",
    "Difference",
    "Outcome",
    "ThresholdOutcomes",
    "ThresholdPoint",
    "accuracy_interval",
    "calibration",
    "certify_outcomes",
    "certify_threshold",
    "paired_difference",
    "precision_recall_f1",
    "rate_interval",
    "threshold_curve",
]

if not TYPE_CHECKING:  # Code that needs only the grid does not pay for numpy and scipy.
    _NAMES = {
        "certificate": ("Certificate", "certify_outcomes", "certify_threshold"),
        "curve": ("ThresholdPoint", "threshold_curve"),
        "intervals": ("accuracy_interval", "rate_interval"),
        "outcomes": ("ThresholdOutcomes",),
        "paired": ("Difference", "paired_difference"),
        "scores": ("Calibration", "CalibrationBin", "calibration", "precision_recall_f1"),
    }
    __getattr__ = lazy_names(globals(), _NAMES)
