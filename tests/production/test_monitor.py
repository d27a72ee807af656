"""`sample` and `monitor`, on the log of an application whose answers are written in its inputs."""

import asyncio
import json
import random
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from scipy.stats import chisquare
from support.audits import fill_in, read_table, write_table
from support.docs import blocks, commands
from support.files import write
from support.pages import MARKUP, PHONE

import rehear
from rehear.review import Review

APPLICATION = "def classify(text):\n    said, sure, _ = text.split('|', 2)\n    return said, float(sure)\n"
COLUMNS = {"label": "team", "prediction": "predicted", "confidence": "score"}


def certified(out="runs/first", score=0.8):
    rows = [{"team": "billing", "predicted": "billing", "score": score}] * 200
    return rehear.certify(rows, **COLUMNS, application="app.py:classify", out=out).policy


class Service:
    """`truth` is the right answer of each decision that it has made."""

    def __init__(self):
        write("app.py", APPLICATION)
        self.policy, self.truth = certified(), {}

    def serve(self, count, *, wrong_every=0, said="billing", sure=0.9, ids=None, note="", **options):
        first, other = len(self.truth), "billing" if said == "shipping" else "shipping"
        ids = ids or [f"d{first + number}" for number in range(count)]
        for number, key in enumerate(ids, 1):
            self.truth[key] = other if wrong_every and number % wrong_every == 0 else said

        async def decide():
            settings = {"policy": self.policy, "log": "decisions"} | options
            async with rehear.Decider("app.py:classify", **settings) as decider:
                for number, key in enumerate(ids, first):
                    await decider({"text": f"{said}|{sure}|{note}{number}"}, id=key)

        asyncio.run(decide())
        return ids

    def audit(self, size, out="audit.csv", only=lambda truth: True, **options):
        drawn = rehear.sample("decisions", size=size, out=out, **options)
        fill_in(out, lambda row: {"expected.label": self.truth[row["id"]]} if only(self.truth[row["id"]]) else {})
        return drawn


@pytest.fixture
def service():
    return Service()


def counts(found):
    return found.status, found.promises[0].sampled, found.promises[0].wrong, found.promises[0].unlabelled


def test_a_promise_goes_from_unknown_to_holding_to_broken_and_back_when_labels_are_corrected(service, rehear_cli):
    service.serve(300)
    service.serve(100, sure=0.5)
    assert counts(rehear.monitor("decisions")) == ("not-enough-evidence", 0, 0, 0)
    service.audit(150)
    assert rehear_cli("monitor", "decisions", "--policy", "runs/first/policy.json").stdout.startswith("Holding, as of")

    service.serve(60, wrong_every=2)
    assert rehear.monitor("decisions").ready_since_sample == 60
    service.audit(60, "later.csv")
    found = rehear_cli.json("monitor", "decisions", "--markdown", "out.md", status=1)
    (promise,) = found["promises"]
    assert (found["decisions"], found["ready"], promise["sampled"], promise["wrong"]) == (460, 360, 210, 30)
    assert promise["alarmAt"] == rehear.stats.monitor([True] * 150 + [True, False] * 30).alarm_at
    assert found["since"] == read_table("later.csv")[1]["time"]
    assert sum(period["labelled"] for period in found["periods"]) == 210
    assert f"## Broken since about {found['since']}" in Path("out.md").read_text(encoding="utf-8")

    write_table("second.csv", [{"id": row["id"], "correct": "yes"} for row in read_table("later.csv")])
    assert counts(rehear.monitor("decisions", labels="second.csv")) == ("holding", 210, 0, 0)


def test_a_sample_is_uniform_over_what_went_through(service):
    through = service.serve(10)
    service.serve(10, sure=0.1)
    through += service.serve(10)
    drawn = Counter()
    for number in range(150):
        random.seed(0)
        drawn.update(rehear.sample("decisions", size=4, out=f"{number}.csv").ids)
        Path("decisions/samples.jsonl").unlink()
    assert drawn.keys() == set(through)
    assert chisquare(list(drawn.values())).pvalue > 1e-6


def test_new_decisions_come_first_and_none_is_drawn_twice(service):
    old = service.serve(50)
    first = rehear.sample("decisions", size=20, out="1.csv")
    new = service.serve(15)
    second, third, last = (rehear.sample("decisions", size=n, out=f"{n}.csv") for n in (10, 5, 99))
    assert sorted(second.ids + third.ids) == sorted(new)
    assert (second.earlier, second.left, third.earlier, last.left) == (0, 35, 5, 0)
    assert sorted(first.ids + second.ids + third.ids + last.ids) == sorted(old + new)
    assert first.ids == sorted(first.ids, key=old.index)
    with pytest.raises(rehear.RehearError, match="has not been drawn"):
        rehear.sample("decisions", size=1, out="none.csv")


def test_a_sample_can_start_from_a_time(service):
    service.serve(10)
    since = datetime.now(timezone(timedelta(hours=-7)))
    later = service.serve(5)
    assert rehear.sample("decisions", size=9, out="1.csv", since=since.isoformat()).ids == later
    assert len(rehear.sample("decisions", size=20, out="2.csv", since="2020-01-01 09:30:00 UTC").ids) == 10
    with pytest.raises(rehear.RehearError, match="a date or a time"):
        rehear.sample("decisions", size=1, out="3.csv", since="1/2/2026")


def test_a_late_sample_of_old_decisions_does_not_vouch_for_recent_ones(service):
    service.serve(500)
    service.audit(100)
    service.serve(8, wrong_every=2)
    service.audit(8, "recent.csv")
    service.audit(400, "old.csv")
    assert counts(rehear.monitor("decisions")) == ("not-enough-evidence", 508, 4, 0)
    assert rehear.stats.monitor([True] * 100 + [True, False] * 4 + [True] * 400).status == "holding"


def test_commands_that_run_at_once_draw_different_decisions(service, rehear_cli):
    ids = service.serve(90)
    running = [rehear_cli.start("sample", "decisions", "--size", 30, "--out", f"{n}.csv") for n in range(3)]
    assert [process.communicate()[1] for process in running] == [""] * 3
    assert sorted(row["id"] for n in range(3) for row in read_table(f"{n}.csv")) == sorted(ids)


def test_a_sample_that_cannot_be_written_draws_nothing_and_a_torn_draw_is_passed_over(service):
    service.serve(10)
    for size, out in ((5, "app.py"), (5, write("taken.csv", "x")), (5, "runs"), (5, "app.py/a.csv"), (0, "a.csv")):
        with pytest.raises(rehear.RehearError):
            rehear.sample("decisions", size=size, out=out)
    Path("decisions/samples.jsonl").write_bytes(b'{"format":"rehear-samples/1","at":"20')
    service.audit(10)
    assert counts(rehear.monitor("decisions"))[1:] == (10, 0, 0)


def test_an_id_that_was_used_twice_is_drawn_once_with_its_own_answer(service):
    service.serve(0, ids=["same"], said="first")
    service.serve(0, ids=["same"], said="second")
    rehear.sample("decisions", size=5, out="audit.csv")
    (row,) = read_table(fill_in("audit.csv", lambda row: {"correct": "yes"}))
    assert rehear.monitor("decisions", export="new.jsonl").exported == 1
    (case,) = rehear.read_cases("new.jsonl")
    assert (case.input["text"], case.expected) == (row["input.text"], {"label": row["input.text"].split("|")[0]})


def test_labelling_only_the_easy_cases_or_only_the_mistakes_gives_no_verdict(service):
    service.serve(600, wrong_every=8)
    service.audit(600, only=lambda truth: truth == "billing")
    found = rehear.monitor("decisions")
    assert counts(found) == ("not-enough-evidence", 600, 0, 75)
    assert found.unlabelled == [key for key, truth in service.truth.items() if truth == "shipping"]

    shutil.rmtree("decisions")
    service.serve(600, wrong_every=30)
    service.audit(600, "mistakes.csv", only=lambda truth: truth == "shipping")
    assert counts(rehear.monitor("decisions")) == ("not-enough-evidence", 600, 20, 580)


def test_labels_that_were_not_drawn_are_kept_apart(service, rehear_cli):
    service.serve(120)
    service.audit(120)
    complaints, reviewed = service.serve(50, wrong_every=1), service.serve(5, sure=0.2)
    write_table("desk.csv", [{"Ticket": key, "Queue": "shipping"} for key in [*complaints, *reviewed, "stranger"]])
    found = rehear_cli.json("monitor", "decisions", "--labels", "desk.csv", "--id", "ticket", "--label", "queue")
    assert (found["status"], found["promises"][0]["sampled"]) == ("holding", 120)
    assert found["unsampled"] == {"ready": 50, "readyWrong": 50, "review": 5, "unmatched": 1}
    assert "stranger" in found["cautions"][0]


def test_a_verdict_outlives_old_parts_and_a_moved_sample(service, rehear_cli):
    service.serve(40, wrong_every=2)
    service.audit(40)
    old = list(Path("decisions").glob("*/part.json"))
    shutil.rmtree(old[0].parent)
    service.serve(1)
    assert counts(rehear.monitor("decisions")) == ("broken", 40, 20, 0)
    Path("audit.csv").rename("moved.csv")
    assert "--labels PATH" in rehear_cli("monitor", "decisions", status=2).stderr
    service.audit(1)  # The next sample takes its name.
    with pytest.raises(rehear.RehearError, match="No file lists 39 decisions"):
        rehear.monitor("decisions", labels=[{"id": "d0", "correct": "yes"}])
    assert counts(rehear.monitor("decisions", labels=["moved.csv"])) == ("broken", 41, 20, 0)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ""])
def test_a_moved_sample_need_not_be_labelled_and_is_no_concern_of_the_next_policy(service, suffix):
    service.serve(3)
    rehear.sample("decisions", size=3, out=f"audit{suffix}")
    moved = Path(f"audit{suffix}").rename(f"moved{suffix}")
    with pytest.raises(rehear.RehearError, match="no longer there"):
        rehear.monitor("decisions")
    if not suffix:
        with pytest.raises(rehear.RehearError, match=r"audit\.review\.jsonl"):
            rehear.monitor("decisions", labels=[moved])
        Path("audit.review.jsonl").rename("moved.review.jsonl")
    assert counts(rehear.monitor("decisions", labels=[moved]))[1:] == (3, 0, 3)
    service.serve(1, policy=certified("runs/second", 0.7))
    assert counts(rehear.monitor("decisions"))[1:] == (0, 0, 0)


def test_each_policy_has_its_own_decisions_and_evidence(service):
    service.serve(40, wrong_every=2)
    newer = service.serve(110, policy=certified("runs/second", 0.7))
    assert service.audit(200).ids == newer
    assert len(service.audit(200, "old.csv", policy="runs/first").ids) == 40
    assert counts(rehear.monitor("decisions")) == ("holding", 110, 0, 0)
    assert counts(rehear.monitor("decisions", policy=service.policy)) == ("broken", 40, 20, 0)
    with pytest.raises(rehear.RehearError, match="under that policy"):
        rehear.monitor("decisions", policy=certified("runs/unused"))


def test_a_policy_without_a_certificate_needs_a_target(service):
    service.serve(30, wrong_every=3, policy=None, min_confidence=0.5)
    service.audit(30)
    with pytest.raises(rehear.RehearError, match="promises nothing"):
        rehear.monitor("decisions")
    assert rehear.monitor("decisions", policy=rehear.Policy(0.5), target_accuracy=0.99).status == "broken"
    assert rehear.monitor("decisions", target_accuracy=0.6).status == "not-enough-evidence"


def two_teams():
    """Shipping is right only when it is very sure."""
    rows = [{"team": team, "predicted": team, "score": 0.99} for team in ("billing", "shipping") for _ in range(900)]
    rows += [{"team": "billing", "predicted": "billing", "score": 0.7}] * 900
    rows += [
        {"team": "billing" if n % 10 == 0 else "shipping", "predicted": "shipping", "score": 0.7} for n in range(300)
    ]
    return rehear.certify(rows, **COLUMNS, application="app.py:classify")


def test_a_stricter_promise_is_checked_on_its_own_label_and_shares_the_risk(service):
    policy = rehear.replay(two_teams(), target_accuracy={"*": 0.9, "shipping": 0.99}, out="runs/strict").policy
    service.serve(100, policy=policy)
    service.serve(200, said="shipping", sure=0.99, wrong_every=20, policy=policy)
    service.audit(300)
    overall, shipping = (found := rehear.monitor("decisions")).promises
    assert (found.status, overall.status, overall.sampled) == ("broken", "holding", 300)
    assert (shipping.label, shipping.sampled, shipping.wrong) == ("shipping", 200, 10)
    alone, shared = (rehear.stats.monitor(([True] * 19 + [False]) * 10, 0.99, risk=risk) for risk in (0.05, 0.025))
    assert alone.alarm_at < shipping.alarm_at == shared.alarm_at

    rows = [
        {"team": team, "predicted": team, "score": score} for team in ("billing", "shipping") for score in (0.7, 0.99)
    ]
    assert [each.sampled for each in rehear.monitor(rows, policy=policy, **COLUMNS).promises] == [3, 1]


def test_a_review_rate_over_the_certified_one_is_a_reason_to_look(service):
    policy = rehear.replay(two_teams(), max_review_rate=0.45).policy
    rows = [{"team": "", "predicted": "billing", "score": score} for score in (0.1, 0.1, 0.99) * 100]
    assert "certified to be at most 45.0%" in rehear.monitor(rows, policy=policy, **COLUMNS).signals[0].detail


def as_workbook(rows):
    book = openpyxl.Workbook()
    for row in [["Audit of week 3"], [], list(rows[0]), *(list(row.values()) for row in rows)]:
        book.active.append(row)
    book.save("saved.xlsx")
    return "saved.xlsx"


@pytest.mark.parametrize(
    "saved",
    [
        as_workbook,
        lambda rows: write_table("saved.csv", rows[::-1], "utf-8-sig", delimiter=";"),
        lambda rows: pd.DataFrame(rows),
        lambda rows: [{"id": row["id"], "label": row["expected.label"]} for row in rows],
        lambda rows: write_table(
            "saved.csv", [{"ID": r["id"], "Correct": r["expected.label"] == "café"} for r in rows]
        ),
        lambda rows: write(
            "saved.jsonl",
            "".join(json.dumps({"id": r["id"], "expected": {"label": r["expected.label"]}}) + "\n" for r in rows),
        ),
    ],
)
def test_labels_are_read_as_people_save_them(service, saved):
    service.serve(0, ids=["007", "=1+1", "'quoted", "12345678901234567890", "42", "é"], said="café", wrong_every=3)
    rehear.sample("decisions", size=6, out="audit.csv")
    rows = read_table("audit.csv")
    assert [row["id"] for row in rows] == ["'007", "'=1+1", "''quoted", "'12345678901234567890", "42", "é"]
    rows = [row | {"expected.label": truth} for row, truth in zip(rows, service.truth.values(), strict=True)]
    assert counts(rehear.monitor("decisions", labels=saved(rows)))[1:] == (6, 2, 0)


def test_a_sample_saved_in_a_legacy_encoding_is_read_beside_one_that_was_not(service, rehear_cli):
    service.serve(8, said="café")
    service.audit(4)
    write_table("audit.csv", read_table("audit.csv"), "cp1252")
    service.audit(4, "other.csv")
    write_table("other.csv", read_table("other.csv"), "utf-8-sig")
    assert "--encoding" in rehear_cli("monitor", "decisions", status=2).stderr
    (promise,) = rehear_cli.json("monitor", "decisions", "--encoding", "cp1252")["promises"]
    assert (promise["wrong"], promise["unlabelled"]) == (0, 0)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": "d0", "correct": "maybe"}, "must be yes, no or unsure"),
        ({"id": "d0", "correct": "yes", "label": "shipping"}, "also marked correct"),
        ({"id": "d0", "label": "Billing"}, "spell them alike"),
        ({"id": "d0", "expected.team": "billing"}, "does not hold what was decided"),
        ({"id": "d0", "expected.confidence": "1"}, "is metadata"),
        ({"id": "d0", "team": "billing"}, "there is no column 'label'"),
        ({"id": "", "label": "billing"}, "no id"),
    ],
)
def test_a_label_that_is_unclear_is_refused_with_its_line(service, row, message):
    service.serve(1)
    rehear.sample("decisions", size=1, out="audit.csv")
    with pytest.raises(rehear.RehearError, match=f"labels.csv:2: .*{message}"):
        rehear.monitor("decisions", labels=write_table("labels.csv", [row]))


def test_labels_are_marked_by_the_rules_of_the_policy_and_all_of_a_row_must_be_filled():
    write("app.py", "def tag(text):\n    return {'tags': ['a', 'b'], 'urgent': True, 'confidence': 0.9}\n")
    cases = [
        rehear.Case(id=f"c{n}", input={"text": f"t{n}"}, expected={"tags": ["b", "a"], "urgent": True})
        for n in range(80)
    ]
    run = rehear.replay(rehear.evaluate("app.py:tag", cases, match={"tags": "set"}), target_accuracy=0.95)
    for key in "wxyz":
        rehear.decide("app.py:tag", {"text": key}, id=key, policy=run.policy, log="decisions")
    rehear.sample("decisions", size=4, out="audit.csv")
    typed = {"w": ("b; a", "TRUE"), "x": ("a", ""), "y": ("a, b", ""), "z": ("a, b", "false")}
    fill_in("audit.csv", lambda row: dict(zip(("expected.tags", "expected.urgent"), typed[row["id"]], strict=True)))
    found = rehear.monitor("decisions")
    assert (counts(found)[1:], found.unlabelled) == ((4, 2, 1), ["y"])


@pytest.mark.parametrize("column", ["Team", "EXPECTED.TEAM"])
def test_a_column_names_its_path_in_any_case_beside_an_explanation(column):
    write("app.py", "def route(text):\n    return {'why': f'It says {text}.', 'team': 'billing', 'confidence': 0.9}\n")
    for key in "xy":
        rehear.decide("app.py:route", {"text": key}, id=key, min_confidence=0.5, log="decisions")
    rehear.sample("decisions", size=2, out="audit.csv")
    write_table("desk.csv", [{"id": "x", column: "billing"}, {"id": "y", column: "shipping"}])
    assert counts(rehear.monitor("decisions", labels="desk.csv", label="team", target_accuracy=0.9))[1:] == (2, 1, 0)


def test_a_log_without_text_is_sampled_by_id_and_labelled_with_verdicts(service):
    service.serve(3, note="secret", log_text=False)
    rehear.sample("decisions", size=3, out="audit.jsonl")
    rows = [json.loads(line) for line in Path("audit.jsonl").read_text(encoding="utf-8").splitlines()]
    assert "secret" not in f"{rows}{Path('decisions/samples.jsonl').read_bytes()}"
    write(
        "audit.jsonl",
        "".join(
            json.dumps(row | {"correct": said}) + "\n" for row, said in zip(rows, (True, False, None), strict=True)
        ),
    )
    assert counts(rehear.monitor("decisions"))[1:] == (3, 1, 1)
    with pytest.raises(rehear.RehearError, match="there is no case"):
        rehear.monitor("decisions", export="new.jsonl")


def test_a_sample_is_labelled_in_review(service):
    ids = service.serve(5)
    rehear.sample("decisions", size=5, out="audit")
    assert rehear.audit("audit").passed
    with Review("audit", "first") as first, Review("audit", "second") as second:
        first.confirm(ids[0])
        first.correct(ids[1], {"label": "shipping"})
        first.doubt(ids[2])
        first.confirm(ids[3])
        second.correct(ids[3], {"label": "shipping"})
    found = rehear.monitor("decisions")
    assert (counts(found)[1:], found.unlabelled) == ((5, 1, 3), ids[2:])
    rehear.monitor("decisions", export="new.jsonl")
    assert {case.id: case.expected for case in rehear.read_cases("new.jsonl")} == {
        ids[0]: {"label": "billing"},
        ids[1]: {"label": "shipping"},
    }


def test_only_a_sample_of_all_the_traffic_is_exported_for_a_certificate(service):
    service.serve(10, wrong_every=5)
    service.audit(10)
    found = rehear.monitor("decisions", export="through.jsonl")
    assert (found.exported, "--with-review" in found.cautions[-1]) == (10, True)
    assert {case.split for case in rehear.read_cases("through.jsonl")} == {"train"}
    with pytest.raises(rehear.RehearError, match="development"):
        rehear.evaluate("app.py:classify", "through.jsonl")

    whole = service.serve(3) + service.serve(3, sure=0.1)
    service.audit(6, "whole.csv", with_review=True)
    earlier = [
        rehear.Case(id=name, split=split, input={"text": text}, expected={"label": "billing"})
        for name, split, text in (
            ("old", "development", "a"),
            ("kept", "held-out", "b"),
            ("copy", "train", "BILLING|0.9|10"),
        )
    ]
    assert counts(rehear.monitor("decisions", export="split.jsonl", cases=earlier))[1] == 13
    splits = {case.id: case.split for case in rehear.read_cases("split.jsonl")}
    assert splits == dict.fromkeys(["old", *service.truth], "train") | dict.fromkeys(whole, "development")


@pytest.mark.parametrize("verdict", ["no", "unsure", ""])
def test_a_sample_whose_mistakes_have_no_right_answer_certifies_nothing(service, verdict):
    service.serve(10, wrong_every=5)
    rehear.sample("decisions", size=10, out="whole.csv", with_review=True)
    fill_in("whole.csv", lambda row: {"correct": "yes" if service.truth[row["id"]] == "billing" else verdict})
    assert "lacks the right answer of 2 decisions" in rehear.monitor("decisions", export="some.jsonl").cautions[-2]
    assert [case.split for case in rehear.read_cases("some.jsonl")] == ["train"] * 8

    fill_in("whole.csv", lambda row: {"expected.label": service.truth[row["id"]]})
    assert not rehear.monitor("decisions", export="all.jsonl").cautions
    assert rehear.evaluate("app.py:classify", "all.jsonl").report.accuracy == 0.8


@pytest.mark.parametrize("setting", ["false", 0, None])
def test_whether_to_log_text_is_not_guessed(service, setting):
    with pytest.raises(rehear.RehearError, match="log_text is True or False"):
        service.serve(1, log_text=setting)
    assert not Path("decisions").exists()


def signals(*stretches):
    """Each stretch is a number of rows, the share of them that are sure, and the share that are billing."""
    chance = random.Random(0)
    rows = [
        {"team": "", "score": 0.9 if chance.random() < sure else 0.3, "predicted": "ab"[chance.random() < share]}
        for count, sure, share in stretches
        for _ in range(count)
    ]
    found = rehear.monitor(rows, policy=rehear.Policy(0.8), target_accuracy=0.95, **COLUMNS)
    assert found.status == "not-enough-evidence"
    return [signal.kind for signal in found.signals]


def test_a_shift_is_a_reason_to_look_unless_it_is_slight_or_chance():
    assert signals((1000, 0.9, 0.5), (1000, 0.7, 0.5)) == ["review-rate", "confidence"]
    assert signals((1000, 0.9, 0.5), (1000, 0.9, 0.7)) == ["label-mix"]
    assert signals((30_000, 0.999, 0.5), (30_000, 0.97, 0.52)) == []
    assert signals((10, 0.9, 0.5), (10, 0.6, 0.8)) == signals((1, 1, 1)) == []


def test_traffic_is_compared_with_the_development_run(service):
    service.serve(100, said="shipping", sure=0.8)
    assert rehear.monitor("decisions").signals == []
    (signal,) = rehear.monitor("decisions", policy="runs/first").signals
    assert (signal.kind, "development run" in signal.detail) == ("label-mix", True)


def test_a_new_model_is_a_reason_to_look():
    def answering(model):
        answer = {"type": "choice", "choice": "a", "confidence": 0.9, "probabilities": {"a": 0.9, "__review__": 0.1}}
        return lambda request: {"model": model, "answers": {"route": answer}}

    for model in ("v1", "v1", "v2"):
        rehear.decide("route", {"request": "Hello", "routes": {"a": "A"}}, client=answering(model), log="decisions")
    (signal,) = rehear.monitor("decisions", target_accuracy=0.9).signals
    assert signal.detail.startswith("A new model, v2,")


def test_a_file_of_predictions_is_monitored_by_the_command_of_the_docs(rehear_cli):
    def rows(count, team, score=0.9):
        return [{"team": team, "predicted": "billing", "score": score, "user": "same"}] * count

    rehear.certify(rows(200, "billing", 0.8), **COLUMNS, out="runs/log")
    healthy = rows(150, "billing") + rows(30, "shipping", 0.79) + rows(20, "")
    write_table("log.csv", healthy)
    found = rehear_cli.json(*commands("production.md")[-1])
    assert (found["status"], found["ready"], found["promises"][0]["sampled"]) == ("holding", 170, 150)
    assert "20 rows" in found["cautions"][0]
    write_table("log.csv", healthy + rows(10, "shipping"))
    assert rehear_cli(*commands("production.md")[-1], status=1).stdout.startswith("Broken since about row 201.")
    assert counts(rehear.monitor("log.csv", policy="runs/log", **COLUMNS, family="user"))[:2] == (
        "not-enough-evidence",
        1,
    )
    assert "--prediction" in rehear_cli("monitor", "log.csv", "--policy", "runs/log", status=2).stderr


def test_the_python_example_of_the_method_holds():
    exec(blocks("production.md", "python")[-1])


def test_the_page_fits_a_phone_and_keeps_text_as_text(service, browser):
    page = browser.new_page(viewport=PHONE)

    def serve():
        service.serve(100, sure=0.8)
        service.serve(100, said=MARKUP, wrong_every=2)
        service.audit(200)

    with ThreadPoolExecutor() as pool:  # The browser holds this thread's event loop.
        pool.submit(serve).result()
    rehear.monitor("decisions", labels=[{"id": MARKUP, "label": "x"}], html="page.html")
    page.goto(Path("page.html").resolve().as_uri())
    assert page.inner_text("h1").startswith("Broken since about")
    assert MARKUP in page.inner_text(".verdict")
    assert page.locator("figure h3").all_inner_texts() == ["Accuracy", "Decisions", "Review rate"]
    assert page.locator(".point").count() >= 1
    assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, PHONE["width"]]
