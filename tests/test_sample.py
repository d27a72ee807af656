import random
from collections import Counter

import pytest
from support.cases import case, write_cases
from support.runs import fixture_run, live_run

import rehear


def cases(count, family=lambda n: None):
    return [case(n) | {"family": family(n)} for n in range(count)]


def ids(run):
    return {row.id for row in run.rows()}


def test_a_sample_says_so_and_the_full_run_pays_only_for_the_rest(rehear_cli, server):
    evaluate = ("evaluate", "route", "--cases", write_cases(cases(60)), "--model", "jev-1.13.0")
    assert "20 cases would make 20 new requests" in rehear_cli(*evaluate, "--sample", 20, "--dry-run").stdout
    printed = rehear_cli(*evaluate, "--sample", 20, "--max-cases", 20, "--out", "first").stdout
    assert "This is a sample: 20 of 60 development cases" in printed
    assert len(server.requests) == 20

    report = rehear_cli.json(*evaluate, "--reuse", "first", "--out", "full")["report"]
    assert (report["cases"], report["sampledFrom"], len(server.requests)) == (60, None, 60)
    assert [found.status for found in rehear.audit(".").archives] == ["current"] * 2
    with pytest.raises(rehear.RehearError, match="cases"):
        rehear.compare("full", "first")


@pytest.mark.parametrize("seed", range(3))
def test_it_holds_whole_families_whatever_the_files_order(seed):
    draw = random.Random(seed)
    labelled = cases(80, lambda n: f"family {draw.randrange(25)}" if n % 4 else None)
    labelled += [each | {"id": f"copy of {each['id']}", "family": None} for each in labelled[:30]]
    sizes = Counter(row.family for row in fixture_run(labelled).rows())

    sample = fixture_run(labelled, sample=30, out="sample")
    taken = Counter(row.family for row in sample.rows())
    assert sample.report.cases == 30
    assert all(taken[family] == sizes[family] for family in taken if family)
    assert ids(fixture_run(draw.sample(labelled, len(labelled)), sample=30)) == ids(sample)
    assert rehear.audit("sample").archives[0].status == "current"


def test_it_is_drawn_from_the_whole_file():
    numbers = [int(name.rpartition("-")[2]) for name in ids(fixture_run(cases(400), sample=100))]
    assert all(15 <= count <= 35 for count in Counter(number // 100 for number in numbers).values())


def test_a_sample_of_everything_is_the_whole_split():
    assert fixture_run(cases(5), sample=5).report.sampled_from is None


def test_its_labels_are_corrected_from_the_whole_file():
    sample = fixture_run(cases(30), sample=10)
    replayed = rehear.replay(sample, cases=cases(30, lambda n: "one"))
    assert (ids(replayed), replayed.report.families, replayed.report.sampled_from) == (ids(sample), 1, 30)


def test_a_sample_is_not_resumed_as_the_whole():
    fixture_run(cases(30), sample=10, out="run")
    with pytest.raises(rehear.RehearError, match="`sample` is another"):
        fixture_run(cases(30), out="run", resume=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": 0}, "at least 1"),
        ({"sample": 4}, "the smallest needs sample=5"),
        ({"sample": 5, "split": "held-out"}, "is for development cases"),
    ],
)
def test_a_sample_that_cannot_be_had_is_refused(options, message):
    with pytest.raises(rehear.RehearError, match=message):
        fixture_run(cases(20, lambda n: f"family {n % 4}"), **options)


def test_development_cases_that_a_sample_left_out_do_not_pass_for_held_out(server):
    labelled = cases(30) + [case(n) | {"split": "held-out"} for n in range(30, 35)]
    sample = live_run(labelled, sample=10, out="sample")
    left_out = [each | {"split": "held-out"} for each in labelled[:30] if each["id"] not in ids(sample)]
    with pytest.raises(rehear.RehearError, match="chosen on a sample"):
        live_run(left_out, split="held-out", policy=sample.policy)
    report = live_run(labelled, split="held-out", policy=sample.policy).report
    assert (report.cases, report.held_out.look, report.sampled_from) == (5, 1, None)
