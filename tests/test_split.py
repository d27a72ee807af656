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
        (mixed_cases(4, family="one"), ("--out", "out.jsonl"), "split would be empty"),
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


@given(st.lists(st.integers(8, 40), min_size=3, max_size=3), st.sampled_from([0.25, 0.5]))
def test_a_train_split_takes_its_share_of_each_label_and_leaves_the_rest_in_halves(counts, share):
    labels = [label for label, count in zip(ROUTES, counts, strict=True) for _ in range(count)]
    cases = [case(number, expected=label) for number, label in enumerate(labels)]

    result = split(cases, train=share)

    found = Counter((item.split, item.expected["suggestedRoute"]) for item in result.values())
    for label, count in zip(ROUTES, counts, strict=True):
        assert abs(found["train", label] - share * count) <= 2
        assert abs(found["held-out", label] - (1 - share) / 2 * count) <= 1
    assert held(result) == held(split(cases, held_out=(1 - share) / 2))


def test_train_cases_are_kept_apart_and_never_evaluated():
    first = split([case(number, family=f"f{number // 2}") for number in range(40)], "first.jsonl", train=0.5)
    grown = split(
        [case(number, family=f"f{number // 2}") for number in range(80)], train=0.5, keep="first.jsonl", seed=3
    )

    assert all(grown[name].split == item.split for name, item in first.items())
    assert {row.id for row in fixture_run("first.jsonl").rows()} == {
        name for name, item in first.items() if item.split == "development"
    }
    with pytest.raises(rehear.RehearError, match="development or held-out"):
        fixture_run("first.jsonl", split="train")
    with pytest.raises(rehear.InvalidCases, match="in the train split and another"):
        fixture_run([case(1, family="f", split="train"), case(2, family="f")])


def dated(rehear_cli, dates, *flags, status=0):
    rows = [f'ticket {number},billing,"{date}",customer {number}' for number, date in enumerate(dates)]
    write("dated.csv", "\n".join(["text,team,Created,who", *rows]))
    columns = "--input request=text --expected suggestedRoute=team --choices routes --train 0.5 --by created"
    return rehear_cli(
        "split", "route", "--cases", "dated.csv", "--out", "out.jsonl", *columns.split(), *flags, status=status
    )


@pytest.mark.parametrize(
    "dates",
    [
        ["2026-12-31", "2026-02-13T09:00Z", "2027-01-02 08:00", "2026-03-01"],
        ["31/12/2026", "13/2/2026", "02/01/2027", "01/03/2026"],
        ["12/31/26 9:00 PM", "2/13/26", "1/2/27", "3/1/26"],
        ["Dec 31, 2026", "13 February 2026", "2-Jan-2027", "2026/03/01"],
        ["100", "9", "1000.5", "10"],
    ],
)
def test_a_split_by_time_trains_on_the_past_and_holds_out_the_latest(rehear_cli, dates):
    dated(rehear_cli, dates)
    cases = rehear.read_cases("out.jsonl")
    assert [item.split for item in cases] == ["development", "train", "held-out", "train"]
    assert [item.metadata for item in cases] == [{}] * 4


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (["01/02/2026", "03/04/2026", "05/06/2026", "07/08/2026"], "its day or its month first"),
        (["13/02/2026", "03/14/2026", "05/06/2026", "07/08/2026"], "mixes days first"),
        (["2026-01-01", "Monday", "2026-01-03", "2026-01-04"], "not a date with a year"),
        (["2026-01-01", "", "2026-01-03", "2026-01-04"], "needs a time for every case"),
        (["2026-01-01"] * 4, "keeping equal times together"),
    ],
)
def test_unclear_times_are_refused(rehear_cli, dates, cause):
    assert cause in dated(rehear_cli, dates, status=2).stderr
    assert not Path("out.jsonl").exists()


def test_a_family_goes_with_its_latest_case():
    cases = [case(day, family="loyal" if day in (0, 11) else None, metadata={"day": day}) for day in range(12)]
    result = split(cases, train=0.5, by="day")
    assert {item.metadata["day"] for item in result.values() if item.split == "train"} == set(range(1, 7))
    assert {item.split for item in result.values() if item.family} == {"held-out"}


MANY_ROUTES = ROUTES | {f"route {number}": f"Requests of kind {number}" for number in range(60)}


def wide_cases(count):
    return [item | {"input": item["input"] | {"routes": MANY_ROUTES}} for item in map(case, range(count))]


def test_shared_inputs_are_written_and_held_once_and_mean_the_same():
    cases = wide_cases(30)
    cases[7]["input"]["routes"] = dict(reversed(MANY_ROUTES.items()))

    result = list(split(cases).values())

    assert Path("out.jsonl").read_text(encoding="utf-8").count("Requests of kind 59") == 2
    assert [list(item.input["routes"]) for item in result] == [list(item["input"]["routes"]) for item in cases]
    assert len({id(item.input["routes"]) for item in result}) == 2
    spelt_out = write_cases([item | {"split": placed.split} for item, placed in zip(cases, result, strict=True)])
    assert len({id(item.input["routes"]) for item in rehear.read_cases(spelt_out)}) == 3
    short, long = fixture_run("out.jsonl"), fixture_run(spelt_out)
    assert short.info.dataset_fingerprint == long.info.dataset_fingerprint
    assert rehear.audit(short.path).passed
    assert all(checkpoint.case.input["routes"] == MANY_ROUTES for checkpoint in short.checkpoints())


def test_files_with_shared_inputs_can_be_joined_but_not_reordered():
    split(wide_cases(4))
    first, *others = Path("out.jsonl").read_text(encoding="utf-8").splitlines()
    own = Path(write_cases([case(99)])).read_text(encoding="utf-8")

    joined = rehear.read_cases(write("joined.jsonl", "\n".join([first, *others, own])))

    assert [len(item.input["routes"]) for item in joined] == [63, 63, 63, 63, 3]
    with pytest.raises(rehear.InvalidCases, match=r"sorted\.jsonl:4: sharedInputs holds only from here on"):
        rehear.read_cases(write("sorted.jsonl", "\n".join([*others, first])))
