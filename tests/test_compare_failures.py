"""A failure is never a gain in a comparison, and mending one is never a loss."""

import itertools
import random
from collections import Counter
from pathlib import Path
from typing import TypedDict

import pytest
from support.pages import headline

import rehear

ANSWERS = {"right": ("yes", 0.9), "wrong": ("no", 0.9), "unsure": ("yes", 0.3), "hard": ("no", 0.3)}
RATES = ("accuracy", "ready-accuracy", "review-rate")


def run(count=300, *, out=None, repeats=1, **numbers):
    """Cases are right and ready unless named as wrong, unsure, hard, crash or flaky, which answers only once."""
    kinds = {number: kind for kind, named in numbers.items() for number in named}
    asked = Counter()

    async def application(number):
        kind = kinds.get(number, "right")
        asked[number] += 1
        if kind == "flaky":
            kind = "hard" if asked[number] == 1 else "crash"
        return ANSWERS[kind]

    # Spread out, since a long row of failures stops a run.
    order = sorted(range(count), key=lambda number: number * 37 % count)
    cases = [{"id": f"case-{n}", "input": {"number": n}, "expected": {"label": "yes"}, "rationale": "-"} for n in order]
    return rehear.evaluate(application, cases, out=out, repeats=repeats, max_requests=count * repeats)


def verdicts(comparison):
    tests = comparison.tests
    return [test.verdict for test in (tests.accuracy, tests.ready_accuracy, tests.review_rate)]


def verdict_card(before, after, **options):
    return headline(rehear.comparison_html(rehear.compare(before, after, **options), (before, after)))


@pytest.mark.parametrize("kind", ["hard", "wrong"])
def test_crashing_on_bad_cases_is_no_gain_and_keeps_no_margin(kind):
    before, after = run(**{kind: range(30)}), run(crash=range(30))
    comparison = rehear.compare(before, after)
    assert (verdicts(comparison), comparison.passed) == (["not-distinguishable"] * 3, True)
    assert (comparison.newly_failed, comparison.mended) == (sorted(f"case-{n}" for n in range(30)), [])
    for test, counts in ((comparison.tests.ready_accuracy, (270, 270)), (comparison.tests.review_rate, (0, 270))):
        assert (test.baseline_counts, test.candidate_counts, test.difference) == (counts, counts, 0)
    for on in (None, *([rate] for rate in RATES)):
        assert not rehear.compare(before, after, margin=0.5, on=on).passed


def test_every_format_says_that_the_candidate_fails(rehear_cli):
    run(hard=range(30), out="before"), run(crash=range(30), out="after")
    files = ("--markdown", "summary.md", "--html", "page.html")
    text = rehear_cli("compare", "before", "after", "--margin", 0.03, *files, status=1).stdout
    markdown, page = (Path(name).read_text(encoding="utf-8") for name in files[1::2])
    finding = "The candidate fails on 30 cases that the baseline answered"
    assert headline(page)[:2] == ("bad", finding)
    for shown in (text, markdown, page.partition("<main")[2].partition("</section>")[0]):
        assert finding in shown
        assert "Not shown: no margin allows for a new failure." in shown
        assert "better" not in shown
    printed = rehear_cli.json("compare", "before", "after", "--margin", 0.03, status=1)
    assert (len(printed["newlyFailed"]), printed["delta"]["failed"], printed["passed"]) == (30, 30, False)


@pytest.mark.parametrize("kind", ["hard", "wrong"])
def test_failing_as_often_but_on_the_bad_cases_is_no_gain(kind):
    before, after = run(crash=range(30, 60), **{kind: range(30)}), run(crash=range(30))
    comparison = rehear.compare(before, after, margin=0.05)
    assert (comparison.delta.failed, len(comparison.newly_failed), len(comparison.mended)) == (0, 30, 30)
    assert verdicts(comparison) == ["offset-by-failures", "not-distinguishable", "not-distinguishable"]
    assert not comparison.passed
    assert verdict_card(before, after)[:2] == ("bad", "The candidate fails on 30 cases that the baseline answered")


def test_a_gain_stands_only_if_it_outweighs_the_new_failures():
    before = run(hard=range(100))
    assert verdicts(rehear.compare(before, run(crash=[0], hard=range(1, 50))))[::2] == ["better"] * 2
    assert verdicts(rehear.compare(before, run(crash=range(50))))[::2] == ["offset-by-failures"] * 2


@pytest.mark.parametrize("repeats", [1, 3])
def test_failures_in_later_repeats_count(repeats):
    before, after = run(100, hard=range(20), repeats=repeats), run(100, flaky=range(20), repeats=3)
    comparison = rehear.compare(before, after, margin=0.2)
    assert (len(comparison.newly_failed), comparison.passed) == (20, False)
    assert (verdicts(comparison), comparison.tests.review_rate.difference) == (["not-distinguishable"] * 3, 0)


def test_failures_that_both_runs_have_change_nothing():
    comparison = rehear.compare(run(crash=range(30)), run(crash=range(30), repeats=2), margin=0.05)
    assert (comparison.newly_failed, comparison.mended, comparison.passed) == ([], [], True)


@pytest.mark.parametrize("kind", ["hard", "unsure", "right"])
def test_mending_crashes_is_no_worse(kind):
    before, after = run(crash=range(30)), run(**{kind: range(30)})
    comparison = rehear.compare(before, after, margin=0.03)
    assert ("worse" in verdicts(comparison), comparison.passed, len(comparison.mended)) == (False, True, 30)
    finding = "answers 30 cases on which the baseline failed" if kind == "hard" else "is better on accuracy"
    assert verdict_card(before, after, margin=0.03)[:2] == ("good", f"The candidate {finding}")


def test_mistakes_that_go_through_in_place_of_crashes_must_keep_the_margin():
    before, after = run(crash=range(30)), run(wrong=range(30))
    comparison = rehear.compare(before, after, margin=0.03)
    assert (verdicts(comparison), comparison.passed) == (["not-distinguishable"] * 3, False)
    assert comparison.ready_accuracy_with_mended.candidate_counts == (270, 300)
    assert "ready accuracy with the mended cases may be worse" in verdict_card(before, after, margin=0.03)[2]
    assert rehear.compare(before, after, margin=0.03, on=["review-rate"]).passed
    assert rehear.compare(before, run(wrong=[0]), margin=0.03).passed


def test_a_missed_margin_takes_the_headline_from_a_gain():
    before, after = run(unsure=range(100)), run(wrong=range(3))
    assert verdict_card(before, after)[1] == "The candidate is better on review rate"
    assert verdict_card(before, after, margin=0.01)[:2] == ("bad", "The candidate is not shown to be within the margin")


def test_crashing_on_lists_that_broke_their_contract_keeps_no_margin():
    class Item(TypedDict):
        name: str

    def lists(crash):
        @rehear.recipe(scorer=rehear.ListContract(Item, identity="name", count=(1, 1)), min_confidence=None)
        async def names(given: dict[str, int], ctx: rehear.Context) -> str:
            assert given["number"] % 10 or not crash
            return '[{"name": "A"}]' if given["number"] % 10 else "[]"

        cases = [{"id": f"case-{n}", "input": {"number": n}, "expected": {}, "rationale": "-"} for n in range(100)]
        return rehear.evaluate(names, cases, client=dict)

    broken, crashing = lists(crash=False), lists(crash=True)
    comparison = rehear.compare(broken, crashing, margin=0.1)
    assert (comparison.tests.accuracy.difference, len(comparison.newly_failed), comparison.passed) == (0, 10, False)
    assert rehear.compare(crashing, broken, margin=0.1).passed


def test_whatever_a_run_crashes_on_it_gains_nothing_and_mending_it_loses_nothing():
    chance = random.Random(13)
    for kinds in itertools.combinations(ANSWERS, 2):
        drawn = chance.choices([*ANSWERS, "crash"], [5, 2, 2, 2, 1], k=120)
        numbers = {kind: [n for n, other in enumerate(drawn) if other == kind] for kind in (*ANSWERS, "crash")}
        more = [n for kind in kinds for n in numbers[kind] if chance.random() < 0.6]
        sound, crashing = run(120, **numbers), run(120, **numbers | {"crash": numbers["crash"] + more})
        assert "better" not in verdicts(broke := rehear.compare(sound, crashing, margin=0.9))
        assert not broke.passed
        assert "worse" not in verdicts(rehear.compare(crashing, sound))
