import numpy as np
import pytest
from scipy.stats import binned_statistic, hmean

from rehear.stats import CalibrationBin, calibration, precision_recall_f1


def test_calibration_agrees_with_scipy_in_any_order():
    rng = np.random.default_rng(0)
    confidence = rng.random(1000)
    correct = rng.random(1000) < confidence**2
    found = calibration(confidence, correct)
    means, accuracies = binned_statistic(confidence, [confidence, correct], bins=10, range=(0, 1)).statistic
    cases = np.histogram(confidence, bins=10, range=(0, 1))[0]
    assert [row.cases for row in found.bins] == cases.tolist()
    assert [row.mean_confidence for row in found.bins] == pytest.approx(means)
    assert [row.accuracy for row in found.bins] == pytest.approx(accuracies)
    assert found.ece == pytest.approx(np.average(abs(means - accuracies), weights=cases))
    assert found.brier == pytest.approx(np.mean((confidence - correct) ** 2))
    assert calibration(confidence[::-1], correct[::-1]) == found


def test_bins_include_their_lower_bound_and_the_last_includes_one():
    bins = calibration([0, 0.3, 0.6, 0.7, 0.9, 1], [0, 0, 1, 1, 0, 1]).bins
    assert [row.cases for row in bins] == [1, 0, 0, 1, 0, 0, 1, 1, 0, 2]
    assert bins[1] == CalibrationBin(0.1, 0.2, 0, None, None)
    assert bins[9] == CalibrationBin(0.9, 1.0, 2, 0.95, 0.5)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((6, 8, 12), (0.75, 0.5, pytest.approx(hmean([0.75, 0.5])))),
        ((0, 0, 3), (None, 0.0, 0.0)),
        ((0, 3, 0), (0.0, None, 0.0)),
        ((0, 0, 0), (None, None, None)),
    ],
)
def test_precision_recall_f1(counts, expected):
    assert precision_recall_f1(*counts) == expected


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (calibration, ([], []), "at least one case"),
        (calibration, ([-0.1], [1]), "between 0 and 1"),
        (calibration, ([0.5], [1, 0]), "lengths differ"),
        (precision_recall_f1, (3, 2, 5), "cannot exceed"),
        (precision_recall_f1, (0, -1, 5), "0 or more"),
    ],
)
def test_bad_arguments(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
