import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulations.alarms import error_of_since, false_alarms, false_holdings, labels_to_alarm

from rehear.stats import monitor


@pytest.mark.parametrize(("target", "labels"), [(0.95, 10_000), (0.5, 1_000), (0.999, 3_000)])
def test_false_alarms_are_rare_at_exactly_the_target(target, labels):
    assert false_alarms(labels=labels, samples=300, target=target) <= 0.05


def test_a_false_holding_is_rare_at_exactly_the_target():
    assert false_holdings(labels=400, samples=200) <= 0.05


def test_a_smaller_risk_asks_for_more_evidence_of_either_kind():
    assert monitor([False] * 9).alarm_at < monitor([False] * 9, risk=0.001).alarm_at
    assert [monitor([True] * 100, risk=risk).status for risk in (0.05, 0.01)] == ["holding", "not-enough-evidence"]


@pytest.mark.parametrize(("accuracy", "within"), [(0.85, 150), (0.9, 425)])
def test_a_fall_after_two_thousand_healthy_labels_is_soon_noticed(accuracy, within):
    assert labels_to_alarm(accuracy, after=2_000, samples=300) <= within


def test_the_time_of_a_fall_is_roughly_found():
    assert error_of_since(0.85, after=2_000, samples=100) <= 25
    assert monitor([True] * 500 + [False] * 50).broken_since == 501


def test_an_alarm_comes_at_the_same_count_however_often_one_looks_and_stays():
    run = np.random.default_rng(1).random(400) < 0.8
    alarm_at = monitor(run).alarm_at
    assert [monitor(run[:count]).alarm_at for count in (alarm_at - 1, alarm_at)] == [None, alarm_at]
    assert monitor([*run, *[True] * 50_000]).alarm_at == alarm_at


def test_holding_needs_evidence_and_does_not_outlast_it():
    assert [monitor([True] * count).status for count in (0, 58, 100)] == [*["not-enough-evidence"] * 2, "holding"]
    long_good = [True] * 20_000
    assert monitor([*long_good, False]).status == "holding"
    assert monitor([*long_good, False, False, False]).status == "not-enough-evidence"
    assert monitor(long_good + ([False] + [True] * 15) * 30 + [True] * 10).status == "not-enough-evidence"
    assert monitor([*long_good, False, False, False, *[True] * 400]).status == "holding"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.floats(0.8, 1), st.floats(0.5, 1), st.floats(0.5, 1))
def test_leaving_out_labels_never_gives_a_verdict_that_all_of_them_would_not(seed, accuracy, of_right, of_wrong):
    rng = np.random.default_rng(seed)
    correct = rng.random(600) < accuracy
    labelled = rng.random(600) < np.where(correct, of_right, of_wrong)
    part, whole = monitor(correct & labelled, 0.9, labelled=labelled), monitor(correct, 0.9)
    assert part.alarm_at is None or whole.alarm_at <= part.alarm_at
    assert part.status != "holding" or whole.status == "holding"


def test_labelling_only_the_easy_cases_does_not_show_that_a_promise_holds():
    correct = np.random.default_rng(0).random(5_000) < 0.9
    assert monitor(correct, labelled=correct).status == "not-enough-evidence"


@pytest.mark.parametrize("bad", [{"target": 95}, {"target": 1}, {"risk": 0}, {"labelled": [True]}])
def test_bad_arguments_are_refused(bad):
    with pytest.raises(ValueError, match=r"between 0 and 1|lengths differ"):
        monitor([True, False], **bad)
