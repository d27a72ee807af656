import numpy as np
import pytest
from scipy.stats import binomtest

from rehear.stats.boundary import RISK, binomial_p_value, calibrated_boundary


def walk_case_by_case(boundary, cases, target):
    """The probability of ever passing, by following every count of errors through every case."""
    waiting, passed = np.ones(1), 0.0
    for seen in range(1, cases + 1):
        waiting = np.convolve(waiting, [target, 1 - target])
        errors = np.arange(seen + 1)
        passing = boundary.passes(seen - errors, errors)
        passed += waiting[passing].sum()
        waiting[passing] = 0
    return passed


@pytest.mark.parametrize(("correct", "errors"), [(59, 0), (99, 1), (940, 60), (0, 3)])
def test_p_value_is_the_exact_binomial_test(correct, errors):
    expected = binomtest(correct, correct + errors, 0.95, alternative="greater").pvalue
    assert binomial_p_value(np.array(correct), np.array(errors), 0.95) == pytest.approx(expected)


@pytest.mark.parametrize("target", [0.05, 0.5, 0.9, 0.95, 0.99])
@pytest.mark.parametrize("cases", [5, 59, 100, 400, 2500])
def test_stated_risk_bounds_the_true_one(cases, target):
    boundary = calibrated_boundary(cases, target)
    assert walk_case_by_case(boundary, cases, target) <= boundary.risk + 1e-12
    assert boundary.risk <= RISK


def test_little_of_the_risk_goes_unused():
    assert walk_case_by_case(calibrated_boundary(2500, 0.9), 2500, 0.9) > 0.045


@pytest.mark.parametrize("target", [1e-9, 0.5, 0.8, 0.95, 1 - 1e-9])
def test_a_flawless_sample_passes_exactly_when_a_single_test_would(target):
    for cases in range(1, 130):
        passes = calibrated_boundary(cases, target).passes(np.array(cases), np.array(0))
        assert passes == (target**cases <= RISK)
