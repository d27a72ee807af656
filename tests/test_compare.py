import random

import pytest
from support.cases import PRICE, case, mixed_cases, system_one
from support.runs import fixture_run

import rehear


def answering(answers, count=None, *, families=None, **options):
    """A run of the same cases, all labelled billing, in which case n gets `answers[n]` or else is right."""

    async def client(request):
        number = int(request["state"]["request"].partition("#")[2])
        return system_one(request | {"state": answers.get(number, "billing 0.9")})

    cases = [case(n, family=families and f"family-{n % families}") for n in range(count or len(answers))]
    return fixture_run(cases, client=client, **options)


def test_every_changed_case_is_listed(rehear_cli):
    answering({0: "legal 0.9", 1: "legal 0.9", 2: "billing 0.9"}, 4, out="before")
    answering({0: "billing 0.9", 1: "shipping 0.9", 2: "billing 0.5"}, 4, out="after", min_confidence=0.7)

    printed = rehear_cli.json("compare", "before", "after")

    assert [change["id"] for change in printed["changed"]] == ["case-0", "case-1", "case-2"]
    assert printed["changed"][1]["after"] == {"correct": False, "ready": True, "actual": {"suggestedRoute": "shipping"}}
    assert [printed["delta"][key] for key in ("accuracy", "readyAccuracy", "review", "failed")] == [0.25, 0.167, 1, 0]
    assert printed["differences"] == ["threshold: 0.8 -> 0.7"]
    assert printed["candidate"]["report"]["cases"] == printed["cases"] == 4
    assert "3 changed cases" in rehear_cli("compare", "before", "after").stdout


def test_a_real_change_is_told_from_noise():
    good, slightly_worse, worse = (answering(dict.fromkeys(range(wrong), "legal 0.5"), 200) for wrong in (0, 2, 30))

    def verdicts(before, after):
        tests = rehear.compare(before, after).tests
        return tests.accuracy.verdict, tests.ready_accuracy.verdict, tests.review_rate.verdict

    assert verdicts(good, slightly_worse) == ("not-distinguishable",) * 3
    assert verdicts(good, worse) == ("worse", "not-distinguishable", "worse")
    assert verdicts(worse, good) == ("better", "not-distinguishable", "better")


def test_a_change_in_one_family_or_repeated_is_one_change():
    one_family = dict.fromkeys(range(0, 200, 10), "legal 0.9")
    related = rehear.compare(answering({}, 200, families=10), answering(one_family, 200, families=10))
    repeated = rehear.compare(answering({}, 10, repeats=20), answering({0: "legal 0.9"}, 10, repeats=20))
    independent = rehear.compare(answering({}, 200), answering(one_family, 200))
    assert [found.tests.accuracy.difference for found in (related, repeated, independent)] == [-0.1] * 3
    assert [found.tests.accuracy.verdict for found in (related, repeated, independent)] == [
        "not-distinguishable"
    ] * 2 + ["worse"]


def test_equal_systems_are_seldom_called_different_on_any_rate():
    chance = random.Random(7)
    options = ["billing 0.9"] * 4 + ["billing 0.5", "legal 0.9", "legal 0.5"]
    runs = [answering({n: chance.choice(options) for n in range(100)}) for _ in range(100)]
    found = [rehear.compare(*pair).tests for pair in zip(runs[::2], runs[1::2], strict=True)]
    different = [
        {t.accuracy.verdict, t.ready_accuracy.verdict, t.review_rate.verdict} != {"not-distinguishable"} for t in found
    ]
    assert sum(different) <= 3


def test_not_distinguishable_is_not_no_worse(rehear_cli):
    for name, count in (("few", 20), ("many", 600)):
        answering({}, count, out=name)
    assert "Not shown: accuracy" in rehear_cli("compare", "few", "few", "--margin", 0.02, status=1).stdout
    assert "Shown: the candidate is not worse" in rehear_cli("compare", "many", "many", "--margin", 0.02).stdout


def test_the_margin_covers_all_three_rates_unless_one_is_named(rehear_cli):
    rehear.replay(fixture_run(mixed_cases(600), out="before"), min_confidence=0.9, out="after")
    assert "review rate may be worse" in rehear_cli("compare", "before", "after", "--margin", 0.05, status=1).stdout
    rehear_cli("compare", "before", "after", "--margin", 0.05, "--on", "accuracy", "--on", "ready-accuracy")


def test_a_candidate_that_lets_nothing_through_is_not_shown_to_be_no_worse():
    before = answering({}, 300)
    assert not rehear.compare(before, rehear.replay(before, min_confidence=1), margin=0.5, on=["ready-accuracy"]).passed


def test_cost_is_compared_when_both_are_known():
    cheap, dear = (answering({}, 10, model="jev-1.13.0", prices=PRICE | {"inputPerMillion": rate}) for rate in (1, 3))
    assert rehear.compare(cheap, dear).delta.cost == 0.002
    assert rehear.compare(cheap, answering({}, 10)).delta.cost is None


def test_runs_that_differ_in_what_was_asked_are_refused_with_the_difference():
    cases = [case(1), case(2), case(3, split="held-out")]
    base = fixture_run(cases)
    for other, message in [
        (fixture_run(cases, split="held-out", policy=base.policy), "different splits"),
        (
            fixture_run([case(1), case(4)]),
            r"only in the baseline \('case-2'\); 1 case only in the candidate \('case-4'\)",
        ),
        (fixture_run([case(1), case(2, confidence=0.5)]), r"1 case with another input \('case-2'\)"),
        (fixture_run([case(1), case(2, expected="legal")]), r"another answer key \('case-2'\).*cases=FILE"),
    ]:
        with pytest.raises(rehear.RehearError, match=message):
            rehear.compare(base, other)
