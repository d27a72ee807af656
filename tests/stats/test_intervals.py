import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from rehear.stats import accuracy_interval, rate_interval
from rehear.stats.intervals import RateSums

family_counts = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).map(sorted), min_size=1, max_size=20)


def wilson(successes, total):
    return pytest.approx(proportion_confint(successes, total, method="wilson"), abs=1e-12)


@pytest.mark.parametrize(("successes", "total"), [(39, 40), (24, 24), (0, 7), (1, 1), (500, 1000), (3, 100_000)])
def test_independent_cases_get_wilson(successes, total):
    correct = np.arange(total) < successes
    for families in (None, range(total), [None] * total):
        assert accuracy_interval(correct, families) == wilson(successes, total)


def test_design_effect_is_the_cluster_robust_variance_over_the_binomial_one():
    successes, size = np.array([5, 4, 0, 5, 2, 5, 3, 1]), 5
    correct = (np.arange(size) < successes[:, None]).ravel().astype(float)
    fit = sm.OLS(correct, np.ones(40)).fit(cov_type="cluster", cov_kwds={"groups": np.arange(40) // size})
    sums = RateSums.of_families(successes, np.full(8, size))
    assert sums.design_effect() == pytest.approx(fit.bse[0] ** 2 / (correct.var() / 40))


@pytest.mark.parametrize("right", [20, 17, 0])
def test_copies_of_a_case_count_once(right):
    assert rate_interval([5] * right + [0] * (20 - right), [5] * 20) == wilson(right, 20)


def test_a_single_family_counts_as_one_case():
    assert rate_interval([90], [100]) == wilson(0.9, 1)


def test_one_pair_among_single_cases_stays_close_to_wilson():
    interval = accuracy_interval([1] * 36 + [0] * 4, ["pair", "pair"] + [None] * 38)
    assert interval == pytest.approx(proportion_confint(36, 40, method="wilson"), abs=0.005)


def test_families_may_be_any_hashables():
    correct = [1, 1, 0, 0, 1, 0]
    assert accuracy_interval(correct, ["a", "a", (1, 2), (1, 2), None, 0]) == rate_interval([2, 0, 1, 0], [2, 2, 1, 1])


def test_nothing_counted_has_no_interval():
    assert rate_interval([], []) is None
    assert rate_interval([0, 0], [0, 0]) is None


@settings(max_examples=100)
@given(family_counts)
def test_interval_holds_the_estimate_and_is_never_narrower_than_wilson(counts):
    successes, totals = np.array([*counts, [1, 1]]).T
    low, high = rate_interval(successes, totals)
    narrowest = proportion_confint(successes.sum(), totals.sum(), method="wilson")
    assert 0 <= low <= successes.sum() / totals.sum() <= high <= 1
    assert low <= narrowest[0] + 1e-12
    assert high >= narrowest[1] - 1e-12
    assert rate_interval([0, *successes[::-1]], [0, *totals[::-1]]) == (low, high)
    assert rate_interval(totals - successes, totals) == pytest.approx((1 - high, 1 - low))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (accuracy_interval, ([],), "at least one case"),
        (accuracy_interval, ([1, 0.5],), r"correct\[1\] is 0.5"),
        (accuracy_interval, ([1, None],), "none missing"),
        (accuracy_interval, (["yes"],), "numbers or booleans"),
        (accuracy_interval, ([1, 0], ["a"]), "lengths differ"),
        (accuracy_interval, ([1, 0], ["a", float("nan")]), "use None"),
        (rate_interval, ([3], [2]), "at most its total"),
        (rate_interval, ([-1], [2]), "0 or more"),
        (rate_interval, ([1], [float("inf")]), "whole number"),
        (rate_interval, ([1], [2, 2]), "lengths differ"),
    ],
)
def test_bad_arguments(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
