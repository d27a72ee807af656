import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulations.verdicts import measure_correction

from rehear.stats import accuracy_interval, corrected_accuracy


def lenient(cases=20_000, checked=2_000):
    rng = np.random.default_rng(0)
    right = rng.random(cases) < 0.7
    judge = np.where(right, rng.random(cases) < 0.95, rng.random(cases) < 0.3)
    return judge, right[:checked], [*right[:checked], *[None] * (cases - checked)]


def test_a_large_sample_gives_the_tuned_estimate_and_the_normal_interval():
    judge, right, people = lenient()
    seen, rest = judge[: len(right)], judge[len(right) :]
    weight = np.cov(right, seen)[0, 1] / seen.var(ddof=1) / (1 + len(seen) / len(rest))
    errors = right - weight * seen
    estimate = weight * rest.mean() + errors.mean()
    spread = 1.96 * np.sqrt(errors.var() / len(seen) + weight**2 * rest.var() / len(rest))

    found = corrected_accuracy(judge, people)

    assert found.value == pytest.approx(estimate, abs=1e-12)
    assert (found.low, found.high) == pytest.approx((estimate - spread, estimate + spread), abs=1e-3)
    assert found == pytest.approx((0.69704, 0.68181, 0.71227), abs=5e-4)  # From ppi-python 0.2.3.


def test_thirty_agreements_do_not_prove_a_judge():
    found = corrected_accuracy([True] * 5000, [True] * 30 + [None] * 4970)
    assert found == pytest.approx((1, 30 / (30 + 1.96**2), 1), abs=1e-4)


def test_what_the_judge_rejected_may_be_anything_until_someone_looks():
    found = corrected_accuracy([True] * 500 + [False] * 500, [True] * 100 + [None] * 900)
    assert (found.value, found.low < 0.5, found.high) == (0.5, True, 1)


def test_families_that_agree_count_once_and_a_whole_sample_needs_no_judge():
    families = [n // 10 for n in range(1000)]
    assert corrected_accuracy([True] * 1000, [True] * 50 + [None] * 950, families).low == pytest.approx(
        accuracy_interval([True] * 5)[0], abs=1e-4
    )
    people = [n % 3 > 0 for n in range(1000)]
    assert corrected_accuracy([True] * 1000, people, families)[1:] == accuracy_interval(people, families)


@given(st.lists(st.tuples(st.booleans(), st.none() | st.booleans(), st.none() | st.integers(0, 4)), max_size=40))
def test_it_is_ordered_and_the_same_for_wrong_as_for_right(cases):
    judge, people, families = zip((True, True, None), *cases, strict=True)
    found = corrected_accuracy(judge, people, families)
    mirrored = corrected_accuracy([not x for x in judge], [x if x is None else not x for x in people], families)
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.low < found.high
    assert (1 - mirrored.value, 1 - mirrored.high, 1 - mirrored.low) == pytest.approx(found, abs=1e-4)


@pytest.mark.parametrize(
    ("people", "cause"), [([None, None], "no verdict"), ([True], "lengths differ"), ([float("nan"), 1], "people.0.")]
)
def test_bad_verdicts_are_refused(people, cause):
    with pytest.raises(ValueError, match=cause):
        corrected_accuracy([True, False], people)


@pytest.mark.parametrize("judge", ["lenient on 15% of all cases", "harsh on 15% of all cases"])
@pytest.mark.parametrize(("verdicts", "sizes"), [(30, "1"), (100, "1"), (100, "5")])
def test_it_covers_and_is_narrower_than_people_alone(judge, verdicts, sizes):
    found = measure_correction(judge, 0.6, verdicts, sizes, samples=400)
    assert found.coverage >= 0.93
    assert found.width < 0.95


def test_it_holds_where_the_normal_interval_collapses_and_a_useless_judge_costs_little():
    found = measure_correction("accepts 15% of wrong answers", 0.9, 30, samples=300)
    assert found.coverage >= 0.93 > found.normal_coverage
    assert measure_correction("useless", 0.8, 30, samples=300).width < 1.1
