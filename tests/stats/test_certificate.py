import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rehear.stats import (
    THRESHOLDS,
    Certificate,
    Outcome,
    Sample,
    ThresholdOutcomes,
    certify_outcomes,
    certify_threshold,
    rate_interval,
    threshold_curve,
)
from rehear.stats.outcomes import gate_outcomes

GRID = np.array(THRESHOLDS)


def on_the_grid(table, family_of_case, keys):
    case, column = np.nonzero(np.diff(table, axis=1, prepend=len(Outcome)))
    return ThresholdOutcomes(Sample(family_of_case, keys.astype("u8")), GRID[column], table[case, column], on_grid=True)


def independent(*groups):
    """Outcomes from (number of cases, pattern) pairs."""
    patterns = np.array([np.broadcast_to(pattern, len(GRID)) for _, pattern in groups], np.uint8)
    table = np.repeat(patterns, [cases for cases, _ in groups], axis=0)
    return on_the_grid(table, np.arange(len(table)), np.arange(len(table)))


def irregular(rng):
    """Outcomes with no order to them, in families of mixed sizes."""
    patterns = rng.choice(len(Outcome), (12, len(GRID)), p=[0.7, 0.1, 0.05, 0.05, 0.05, 0.05]).astype(np.uint8)
    family_of_case = np.unique(rng.integers(150, size=200), return_inverse=True)[1]
    return patterns[rng.integers(11, size=200)], family_of_case, rng.permutation(200)


def test_59_flawless_cases_are_the_least_that_certify():
    assert certify_threshold([0.97] * 59, [True] * 59) == Certificate(0.97, 0.95, 59, 59, 59, 0.0, "certified", None)
    short = certify_threshold([0.97] * 58, [True] * 58)
    assert (short.min_confidence, short.ready, short.reason) == (None, 0, "too-few-cases")


@pytest.mark.parametrize(("cases", "errors"), [(100, 0), (100, 1), (200, 3), (400, 9)])
@pytest.mark.parametrize("span", [(0.95, 1), (0.1, 0.4)])
def test_nearly_flawless_samples_certify_even_with_their_errors_at_the_top(cases, errors, span):
    assert certify_threshold(np.linspace(*span, cases), np.arange(cases) < cases - errors).ready == cases


def test_of_thresholds_with_the_same_ready_cases_the_highest_is_returned():
    found = certify_threshold([1.0] * 200 + [0.8] * 100 + [0.6] * 100, [1] * 300 + [0] * 100)
    assert (found.min_confidence, found.observed_min_confidence, found.ready) == (0.8, 0.61, 300)


def test_copies_of_a_case_are_not_evidence():
    assert certify_threshold([0.9] * 580, [1] * 580, families=np.arange(580) % 58).reason == "too-few-cases"
    for families in (59, 60, 61, 100):
        cases = families * 10
        assert certify_threshold([0.9] * cases, [1] * cases, families=np.arange(cases) % families).ready == cases


def test_a_large_wrong_family_is_weighed_by_its_cases():
    correct = [1] * 1000 + [0] * 40
    assert certify_threshold([0.9] * 1040, correct, families=[None] * 1000 + ["large"] * 40).min_confidence is None


def test_representatives_do_not_favour_the_first_or_the_correct_case():
    outcomes = gate_outcomes([0.9] * 4000, [1, 1, 1, 0] * 1000, np.arange(4000) // 4)
    right = outcomes.sample.representatives.reshape(-1, 4)[:, :3].sum()
    assert right == pytest.approx(750, abs=45)


def test_a_threshold_with_an_unknown_case_is_never_returned():
    right = np.where(GRID <= 0.9, Outcome.READY_CORRECT, Outcome.REVIEW_CORRECT)
    found = certify_outcomes(independent((500, right), (1, np.where(GRID < 0.6, Outcome.UNKNOWN, Outcome.FAILED))))
    assert (found.min_confidence, found.observed_min_confidence) == (0.9, 0.6)
    assert certify_outcomes(independent((500, right), (1, Outcome.UNKNOWN))).min_confidence is None


def test_unrecorded_fallbacks_above_a_threshold_do_not_count_against_it():
    recorded_below = np.where(GRID <= 0.7, Outcome.READY_CORRECT, Outcome.UNKNOWN)
    assert certify_outcomes(independent((100, recorded_below))).min_confidence == 0.7


def test_a_recipe_that_is_right_only_in_a_band_of_thresholds():
    band = np.where((GRID >= 0.4) & (GRID <= 0.5), Outcome.READY_CORRECT, Outcome.READY_WRONG)
    assert certify_outcomes(independent((300, band))).min_confidence == 0.5


@pytest.mark.parametrize(("lucky", "accuracy"), [(2, 0.6), (5, 0.6), (10, 0.85)])
def test_lucky_cases_at_the_top_of_a_poor_model_are_no_reason_to_add_more(lucky, accuracy):
    found = certify_threshold([0.99] * lucky + [0.7] * 200, [1] * lucky + list(np.arange(200) < 200 * accuracy))
    assert (found.reason, found.more_cases, found.observed_min_confidence) == ("not-accurate-enough", None, 0.71)


def test_no_cases_and_no_ready_cases():
    assert certify_threshold([], []) == Certificate(None, 0.95, 0, 0, 0, None, "too-few-cases", 59)
    assert certify_outcomes(independent((100, Outcome.FAILED))).reason == "not-accurate-enough"


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_curve_agrees_with_counting_each_threshold_afresh(seed):
    table, families, keys = irregular(np.random.default_rng(seed))
    for point, column in zip(threshold_curve(on_the_grid(table, families, keys)), table.T, strict=True):
        right, wrong, *review, failed, unknown = np.bincount(column, minlength=len(Outcome))
        per_family = (np.bincount(families, flags) for flags in (column == 0, column <= 1))
        expected = (right + wrong, right, sum(review), failed, unknown, rate_interval(*per_family))
        assert dataclasses.astuple(point)[1:] == expected


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([0.5, 0.8, 0.95]))
def test_order_and_numbering_change_nothing(seed, target):
    rng = np.random.default_rng(seed)
    table, families, keys = irregular(rng)
    order, names = rng.permutation(200), rng.permutation(families.max() + 1)
    outcomes = on_the_grid(table, families, keys)
    shuffled = on_the_grid(table[order], names[families[order]], keys[order])
    found, curve = certify_outcomes(outcomes, target=target), threshold_curve(outcomes)
    assert certify_outcomes(shuffled, target=target) == found
    assert threshold_curve(shuffled) == curve
    if found.min_confidence is not None:
        point = curve[THRESHOLDS.index(found.min_confidence)]
        assert (point.ready, point.ready_correct, point.unknown) == (found.ready, found.ready_correct, 0)
        assert found.ready_correct >= target * found.ready

    confidence = rng.integers(11, size=200) / 10
    correct = rng.random(200) < confidence**0.2
    assert certify_threshold(confidence, correct, target=target, families=families) == certify_threshold(
        confidence[order], correct[order], target=target, families=[f"f{name}" for name in names[families[order]]]
    )


def test_results_are_plain_python_values():
    outcomes = gate_outcomes(np.full(200, 0.9), np.ones(200), np.arange(200) // 2)
    *counts, interval = dataclasses.astuple(threshold_curve(outcomes)[0])
    certificates = (certify_outcomes(outcomes, target=np.float64(target)) for target in (0.9, 0.99))
    values = [*counts, *interval, *(value for found in certificates for value in dataclasses.astuple(found))]
    assert {type(value) for value in values} == {int, float, str, type(None)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"confidence": [0.5, float("nan")]}, r"confidence\[1\] is nan"),
        ({"confidence": [0.5, 95]}, "between 0 and 1"),
        ({"risk": 0.5}, "risk must be"),
        ({"correct": [1]}, "confidence has 2, correct has 1"),
        ({"families": ["a"]}, "families has 1"),
        *(({"target": target}, "target must be") for target in (0, 1, 95, float("nan"))),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        certify_threshold(**{"confidence": [0.5, 0.6], "correct": [1, 0], **change})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": np.full(3, 6, np.uint8)}, "outcome must hold"),
        ({"start": np.array([0, 0.5, 0])}, "a 0 for each of the 3 cases"),
        ({"start": np.zeros(2)}, "lengths differ"),
    ],
)
def test_bad_outcomes(change, message):
    with pytest.raises(ValueError, match=message):
        dataclasses.replace(independent((3, Outcome.FAILED)), **change)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([(0.9999, 1), (0.5, 0.500001), (0, 1e-9)]), st.booleans())
def test_the_same_ranking_certifies_the_same_cases_at_any_scale(seed, span, related):
    rng = np.random.default_rng(seed)
    confidence = rng.permutation(1500) / 1500
    correct, families = rng.random(1500) < confidence**0.05, rng.integers(1200, size=1500) if related else None
    squeezed = np.interp(confidence, (0, 1), span)
    plain, found = (certify_threshold(each, correct, families=families) for each in (confidence, squeezed))
    assert (found.ready, found.ready_correct) == (plain.ready, plain.ready_correct)
    assert np.sum(squeezed >= (2 if found.min_confidence is None else found.min_confidence)) == found.ready
    assert np.diff([point.ready for point in threshold_curve(gate_outcomes(squeezed, correct))]).min() > -100


def test_a_threshold_between_two_of_the_table_has_the_fewest_digits_that_part_the_cases():
    found = certify_threshold([0.999_996_37] * 200 + [0.999_991] * 100, [1] * 200 + [0] * 100)
    assert (found.min_confidence, found.ready) == (0.999_996, 200)
