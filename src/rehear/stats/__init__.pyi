from .certificate import (
    Certificate as Certificate,
    certify_outcomes as certify_outcomes,
    certify_threshold as certify_threshold,
)
from .corrected import corrected_accuracy as corrected_accuracy
from .curve import ThresholdPoint as ThresholdPoint, threshold_curve as threshold_curve
from .found import Estimate as Estimate, ItemCounts as ItemCounts
from .grid import THRESHOLDS as THRESHOLDS, Outcome as Outcome
from .intervals import accuracy_interval as accuracy_interval, rate_interval as rate_interval
from .outcomes import Sample as Sample, ThresholdOutcomes as ThresholdOutcomes
from .paired import Difference as Difference, paired_difference as paired_difference
from .scores import (
    Calibration as Calibration,
    CalibrationBin as CalibrationBin,
    calibration as calibration,
    precision_recall_f1 as precision_recall_f1,
)
from .sequential import Standing as Standing, monitor as monitor
