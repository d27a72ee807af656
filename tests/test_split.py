"""`split`, and the advice that it shares with `validate`."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import ROUTES, case, mixed_cases, write_cases
from support.files import write
from support.runs import fixture_run

import rehear


def split(cases, out="out.jsonl", **options):
    Path(out).unlink(missing_ok=True)
    rehear.split("route", cases, out=out, **options)
    return {item.id: item for item in rehear.read_cases(out)}


def held(cases):
    return {name for name, item in cases.items() if item.split == "held-out"}


@given(st.lists(st.integers(2, 30), min_size=3, max_size=3), st.sampled_from([0.3, 0.5]), st.randoms())
def test_each_label_is_divided_evenly_whatever_the_order(counts, share, random):
    labels = [label for label, count in zip(ROUTES, counts, strict=True) for _ in range(count)]
    cases = [case(number, expected=label) for number, label in enumerate(labels)]

    result = split(cases, held_out=share)

    taken = Counter(result[name].expected["suggestedRoute"] for name in held(result))
    assert all(abs(taken[label] - share * count) <= 1 for label, count in zip(ROUTES, counts, strict=True))
    assert abs(taken.total() - share * len(cases)) <= 0.51
    assert split(random.sample(cases, len(cases)), held_out=share) == result


def test_families_are_kept_whole_and_still_divided_evenly():
    cases = [case(number, expected=list(ROUTES)[number // 40], family=f"f{number // 4}") for number in range(120)]
    result = split(cases)
    assert Counter(result[name].expected["suggestedRoute"] for name in held(result)) == dict.fromkeys(ROUTES, 20)
    assert set(Counter(result[name].family for name in held(result)).values()) == {4}
    assert held(split(cases, seed=1)) != held(result)


@pytest.mark.parametrize("size", [1, 2])
def test_labels_too_rare_to_divide_still_meet_the_share(size):
    cases = [
        case(
            n,
            expected=f"r{n // size}",
            family=f"f{n // size}",
            input={"request": f"{n}", "routes": {f"r{n // size}": "x"}},
        )
        for n in range(40)
    ]
    assert len(held(split(cases, held_out=0.3))) == 12


@pytest.mark.parametrize("seed", range(5))
def test_the_same_wording_stays_together_even_across_families(seed):
    twins = [case(100, family="a"), case(101, family="a"), case(101, "BILLING ", id="twin", family="b")]
    result = split([*mixed_cases(10), *twins, case(0, "Billing", id="x"), case(0, "BILLING", id="y")], seed=seed)
    assert len({result[name].split for name in ("case-100", "case-101", "twin")}) == 1
    assert result["x"].family == result["y"].family is not None


def test_kept_cases_stay_in_their_split_when_the_sheet_grows_and_its_labels_change():
    def sheet(count, labels):
        rows = "".join(f"ticket {n},{labels[n % len(labels)]}\n" for n in range(count))
        return rehear.CaseFile(write("a.csv", "input.request,expected.suggestedRoute\n" + rows), choices="routes")

    first = split(sheet(40, "ab"), "first.jsonl")
    second = split(sheet(120, "abc"), keep="first.jsonl")

    assert held(second) & first.keys() == held(first)
    assert len(held(second)) == 60


def test_a_corrected_sheet_is_split_again_and_replayed():
    def sheet(label):
        rows = "".join(f"billing 0.9 #{n},{label if n < 10 else 'legal'}\n" for n in range(20))
        path = write("a.csv", "input.request,expected.suggestedRoute\n" + rows)
        return rehear.CaseFile(path, constants={"routes": ROUTES})

    split(sheet("shipping"), "first.jsonl")
    split(sheet("billing"), keep="first.jsonl")

    run = fixture_run("first.jsonl")
    assert (run.report.correct, rehear.replay(run, cases="out.jsonl").report.correct) == (0, 5)


@pytest.mark.parametrize(
    ("cases", "flags", "message"),
    [
        (mixed_cases(4), ("--out", "cases.jsonl"), "already exists"),
        (mixed_cases(4), ("--out", "out.csv"), "must end in .jsonl"),
        (mixed_cases(4), ("--out", "out.jsonl", "--held-out", "30"), "between 0 and 1"),
        (mixed_cases(4, family="one"), ("--out", "out.jsonl"), "one split would be empty"),
        ([case(1), case(2, split="held-out")], ("--out", "out.jsonl"), "already split"),
        ([case(1), case(2, expected="x")], ("--out", "out.jsonl"), "not among the input's routes"),
    ],
)
def test_a_refused_split_writes_nothing(rehear_cli, cases, flags, message):
    before = write_cases(cases).read_bytes()
    assert message in rehear_cli("split", "route", "--cases", "cases.jsonl", *flags, status=2).stderr
    assert [path.read_bytes() for path in Path().iterdir() if path.is_file()] == [before]


def test_validate_advises_without_failing(rehear_cli):
    twins = [case(20, "BILLING", 0.7, id="again"), case(21, "billing", 0.71, "legal", id="other")]
    write_cases(mixed_cases(30) + twins)

    found = rehear_cli.json("validate", "route", "--cases", "cases.jsonl")

    assert {advice["code"]: advice["items"] for advice in found["advice"]} == {
        "conflicting-labels": ["case-21", "other"],
        "duplicate-inputs": ["case-20", "again"],
        "rare-labels": ['"legal"'],
        "too-few-cases": [],
    }
    assert "at least 59 ready" in " ".join(rehear_cli("validate", "route", "--cases", "cases.jsonl").stdout.split())


def test_two_spellings_of_a_label_are_pointed_out():
    table = write("a.csv", "input.text,expected.label\na,Spam\nb,spam\n")
    (similar,) = (
        advice for advice in rehear.validate(lambda text: text, table).advice if advice.code == "similar-labels"
    )
    assert similar.items == ["Spam", "spam"]


@pytest.mark.parametrize("target", [0.9, 0.95])
def test_too_few_cases_is_said_only_where_nothing_could_be_certified(target):
    for count in (28, 29, 58, 59, 120):
        advised = bool(rehear.validate("route", mixed_cases(count), target_accuracy=target).advice)
        certified = rehear.stats.certify_threshold([1] * count, [True] * count, target=target).min_confidence
        assert advised == (certified is None), count
