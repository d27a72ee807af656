"""Quick versions of benchmarks/simulations. With so few samples, limits allow for the simulation's own noise."""

import numpy as np
import pytest
from scipy.stats import binom
from simulations import policies
from simulations.found import Tagger, measure_found
from simulations.populations import synthetic
from simulations.rates import Design, measure_comparisons, measure_intervals
from simulations.thresholds import measure_advice, measure_resampled, measure_thresholds
from simulations.winners import measure_winners

MODELS = synthetic()


def at_most(rate, samples):
    return binom.ppf(0.999, samples, rate) / samples


@pytest.mark.parametrize("cases", [300, 3000])
@pytest.mark.parametrize("model", MODELS)
def test_certified_thresholds_rarely_miss(model, cases):
    assert measure_thresholds(MODELS[model], cases=cases, samples=100).miss_rate <= at_most(0.05, 100)


def test_the_hardest_model_fools_the_naive_rule_but_not_the_certificate():
    found = measure_thresholds(MODELS["flat, just under the target"], cases=500, samples=1500)
    assert found.miss_rate <= 0.05
    assert found.naive_miss_rate > 0.8


def test_the_winner_among_several_rarely_misses_only_if_the_choice_is_allowed_for():
    allowed_for, not_allowed_for = measure_winners(MODELS["families of 5, just under"], runs=10, cases=500, samples=80)
    assert allowed_for.miss_rate <= 0.05 < not_allowed_for.miss_rate


def test_certified_thresholds_are_not_timid():
    rng = np.random.default_rng(0)
    confidence = rng.random(20_000)
    found = measure_resampled(confidence, rng.random(20_000) < confidence**0.4, cases=3000, target=0.9, samples=100)
    assert found.miss_rate <= 0.05
    assert found.share_of_best >= 0.75


@pytest.mark.parametrize("model", ["accuracy rises with confidence", "flat, well over the target", "ties: votes of 5"])
def test_adding_the_advised_cases_usually_gives_a_certificate(model):
    assert 0.55 <= measure_advice(MODELS[model], cases=50, samples=150).success_rate <= 0.95


@pytest.mark.parametrize("families", [10, 100])
@pytest.mark.parametrize(("sizes", "informative"), [("5", False), ("geometric, mean 5", True), ("1, a fifth 20", True)])
@pytest.mark.parametrize(("correlation", "accuracy"), [(0.1, 0.5), (0.7, 0.95)])
def test_intervals_cover(families, sizes, informative, correlation, accuracy):
    found = measure_intervals(Design(families, sizes, correlation, accuracy, informative), samples=1500)
    assert found["rehear"].coverage >= 0.93


@pytest.mark.parametrize("families", [10, 100])
@pytest.mark.parametrize("sizes", ["1", "5", "1, a fifth 20"])
@pytest.mark.parametrize("ready_shares", [(1, 1), (0.4, 0.9)])
def test_equal_systems_are_rarely_called_different(families, sizes, ready_shares):
    found = measure_comparisons(Design(families, sizes, 0.7, 0.6), redrawn=1, ready_shares=ready_shares, samples=600)
    assert found.called_different <= at_most(0.05, 600)


def test_comparisons_have_the_power_of_mcnemar():
    found = measure_comparisons(Design(100, "1", 0, 0.7), redrawn=0.3, gain=0.1, samples=600)
    assert found.called_different >= found.mcnemar_called_different - 0.02
    assert found.coverage >= 0.95


@pytest.mark.parametrize("tagger", [Tagger(30, "5", 5, 0.95, 0.7), Tagger(100, "1", 40, 0.6, 0)], ids=str)
def test_intervals_of_precision_recall_and_f1_cover_and_their_comparisons_seldom_cry_wolf(tagger):
    for coverage, called_different in measure_found(tagger, samples=120).values():
        assert max(1 - coverage, called_different) <= at_most(0.05, 120)


@pytest.mark.parametrize(("model", "sizes"), [("flat", "1"), ("rising", "1 to 8")])
@pytest.mark.parametrize("name", policies.TRIALS)
def test_policies_rarely_break_a_promise(name, model, sizes):
    traffic = policies.synthetic(model, sizes, labels="stricter" in name, cases=30_000)
    assert policies.measure(policies.TRIALS[name], traffic, cases=1500, samples=30).miss_rate <= at_most(0.05, 30)


@pytest.mark.parametrize("name", policies.TRIALS)
def test_policies_are_not_timid(name):
    traffic = policies.synthetic("rising", "1", labels="stricter" in name, cases=30_000)
    assert policies.measure(policies.TRIALS[name], traffic, cases=3000, samples=10).automated > 0.35
