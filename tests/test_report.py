import itertools

import pytest
from support.cases import case, mixed_cases, system_one
from support.runs import fixture_run

import rehear

CASES = [
    case(0, "billing", 0.9, metadata={"channel": "email", "tags": ["vip", "eu"]}),
    case(1, "billing", 0.7, metadata={"channel": "email", "tags": ["eu"]}),
    case(2, "shipping", 0.9, metadata={"channel": "chat"}),
    case(3, "shipping", 0.5, "shipping", metadata={"channel": "chat"}),
    case(4, "billing", 1, "legal"),
]


def test_each_label_has_precision_recall_f1_and_review_rate():
    report = fixture_run(CASES).report
    field = report.fields["suggestedRoute"]
    assert [(row.label, row.precision, row.recall, row.f1, row.review_rate) for row in field.labels] == [
        ("billing", 0.667, 0.667, 0.667, 0.333),
        ("legal", None, 0, 0, 0),
        ("shipping", 0.5, 1, 0.667, 1),
    ]
    assert field.macro_f1 == 0.444
    assert (report.majority_baseline.expected, report.majority_baseline.accuracy) == (
        {"suggestedRoute": "billing"},
        0.6,
    )


def test_calibration():
    reliability = fixture_run(CASES).report.reliability
    assert reliability.brier == pytest.approx((0.1**2 + 0.3**2 + 0.9**2 + 0.5**2 + 1) / 5)
    assert reliability.ece == pytest.approx((0.5 + 0.3 + (2.8 - 1)) / 5)
    assert [part.cases for part in reliability.bins] == [0, 0, 0, 0, 0, 1, 0, 1, 0, 3]


def test_slices_by_each_metadata_key():
    slices = fixture_run(CASES).report.slices
    assert {
        key: {name: (group.correct, group.cases) for name, group in groups.items()} for key, groups in slices.items()
    } == {
        "channel": {"chat": (1, 2), "email": (2, 2)},
        "tags": {"eu": (2, 2), "vip": (1, 1)},
    }


def test_an_identifier_is_not_sliced_by():
    report = fixture_run([case(n, metadata={"url": n}) for n in range(1001)], max_cases=1001, max_requests=1001).report
    assert (report.slices, report.omitted) == ({}, {"slices": 1})


def test_confident_mistakes_come_first():
    assert [failure.id for failure in fixture_run([*CASES, case(5, "legal", 0.6)]).report.failures] == [
        "case-4",
        "case-2",
        "case-5",
    ]


def test_repeats_show_unstable_cases():
    flipping = itertools.cycle(["billing 0.9", "billing 0.9", "shipping 0.6"])

    def client(request):
        return system_one(request | {"state": next(flipping)} if "#0" in str(request) else request)

    report = fixture_run([case(n) for n in range(4)], client=client, repeats=3, concurrency=1).report

    repeats = report.repeats
    assert (report.cases, report.accuracy, report.usage.requests) == (4, 1, 12)
    assert (repeats.flip_rate, repeats.ready_flip_rate, repeats.accuracy_by_repeat) == (0.25, 0.25, [1, 1, 0.75])
    ((name, answers, ready),) = [(item.id, list(item.answers.values()), item.ready) for item in repeats.unstable_cases]
    assert (name, answers, ready) == ("case-0", [2, 1], 2)


def test_what_a_person_sees(rehear_cli):
    fixture_run(mixed_cases(500), out="run")
    lines = rehear_cli("report", "run").stdout.splitlines()
    assert lines[0] == "route: 500 development cases, threshold 0.8"
    assert lines[3:8] == [
        "  Correct      400  of  500   80.0%  95% interval 76.3% to 83.3%; always the commonest answer: 100.0%",
        "  Ready        200  of  500   40.0%  go through without review",
        "    and right  200  of  200  100.0%  95% interval 98.1% to 100.0%",
        "  Review       300  of  500   60.0%",
        "  Failed         0  of  500    0.0%",
    ]
    text = " ".join(lines)
    assert "if production traffic is drawn like these cases" in text
    assert "Caution: These responses are fixtures." in text


@pytest.mark.parametrize("name", ["rows.jsonl.zst", "cases/checkpoints.jsonl.zst", "report.json", "run.json"])
def test_a_damaged_archive_is_refused_by_name(name):
    run = fixture_run([case(1)], out="run")
    (run.path / name).write_bytes((run.path / name).read_bytes()[:-2])
    with pytest.raises(rehear.RehearError, match=f"{name} has changed"):
        rehear.read_run("run")
