import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.stats import binom, norm
from statsmodels.stats.contingency_tables import mcnemar

from rehear.stats import Difference, paired_difference

counts = st.tuples(st.integers(0, 12), st.integers(0, 12)).map(sorted)


def compare(better, worse, same, copies=1):
    base = np.repeat([0, copies, copies], [better, worse, same])
    new = np.repeat([copies, 0, copies], [better, worse, same])
    totals = np.full(len(base), copies)
    return paired_difference(base, totals, new, totals)


@pytest.mark.parametrize(("better", "worse", "same"), [(5, 0, 15), (6, 0, 0), (12, 3, 85), (40, 70, 900)])
def test_independent_cases_get_mcnemar(better, worse, same):
    found = compare(better, worse, same)
    assert found.estimate == pytest.approx((better - worse) / (better + worse + same))
    assert found.p_value == pytest.approx(mcnemar([[same, worse], [better, 0]], exact=False, correction=True).pvalue)


def test_bounds_solve_the_score_equation_with_a_numerically_maximised_likelihood():
    found = compare(30, 10, 60)
    for bound in (found.low, found.high):
        worse = minimize_scalar(
            lambda q, d=bound: -(30 * np.log(q + d) + 10 * np.log(q) + 60 * np.log(1 - 2 * q - d)),
            bounds=(0, (1 - bound) / 2),
            options={"xatol": 1e-10},
        ).x
        error = np.sqrt((2 * worse + bound * (1 - bound)) / 100)
        assert (abs(0.2 - bound) - 0.01) / error == pytest.approx(norm.ppf(0.975))


def test_level_holds_for_any_number_of_discordant_pairs():
    for discordant in range(1, 31):
        called = [k for k in range(discordant + 1) if compare(k, discordant - k, 50).p_value < 0.05]
        assert binom.pmf(called, discordant, 0.5).sum() <= 0.05


def test_identical_runs_need_many_cases_to_show_a_small_margin():
    assert compare(0, 0, 20).p_value == 1
    assert compare(0, 0, 20).low < -0.1
    assert compare(0, 0, 20, copies=50).low < -0.1
    assert compare(0, 0, 600).low > -0.01


def test_identical_repeats_add_no_evidence():
    assert dataclasses.astuple(compare(9, 2, 40, copies=5)) == pytest.approx(dataclasses.astuple(compare(9, 2, 40)))


def test_ten_families_that_all_improve_are_enough():
    assert paired_difference([5, 4, 6, 5, 3] * 2, [10] * 10, [8, 8, 9, 7, 7] * 2, [10] * 10).low > 0


def test_a_few_flawless_ready_cases_do_not_beat_many_good_ones():
    everyone = np.arange(500)
    assert paired_difference(everyone < 20, everyone < 20, everyone < 450, everyone < 500).p_value > 0.05


def test_a_single_family_shows_nothing():
    assert paired_difference([0], [100], [100], [100]) == Difference(1.0, -1.0, 1.0, 1.0)


def test_no_total_on_either_side():
    assert paired_difference([0, 0], [0, 0], [1, 1], [1, 1]) is None
    assert paired_difference([1], [1], [0], [0]) is None
    assert paired_difference([], [], [], []) is None


@settings(max_examples=200)
@given(st.lists(st.tuples(counts, counts), max_size=30))
def test_interval_and_p_value_agree_and_are_symmetric(families):
    columns = np.array([*families, ([1, 1], [1, 1])]).reshape(-1, 4).T
    found = paired_difference(*columns)
    assert {type(value) for value in dataclasses.astuple(found)} == {float}
    assert -1 <= found.low <= found.estimate <= found.high <= 1
    assert found.low < found.high
    assert (found.p_value < 0.05) == (not found.low <= 0 <= found.high)
    assert paired_difference(*columns[:, ::-1]) == found
    swapped = dataclasses.astuple(paired_difference(*columns[[2, 3, 0, 1]]))
    assert swapped == pytest.approx((-found.estimate, -found.high, -found.low, found.p_value), abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([1], [1], [1, 1], [1, 1]), "lengths differ"), (([1], [1], [2], [1]), r"new_successes\[0\] is 2")],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        paired_difference(*arguments)
