"""Policies with named gates, stricter labels or a review rate: chosen, frozen, tested and used."""

import json
import random
from collections import Counter

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import PRICE, ROUTES, case, system_one
from support.files import write
from support.runs import fixture_run

import rehear
from rehear.reports.wording import cautions

LARGE = {"max_cases": 20_000, "max_requests": 50_000}


def answers(count, start=0, seed=0, **fields):
    """Right more often the more confident. Four in ten are answered `legal`, and far fewer `shipping`."""
    chance = random.Random(seed)
    for number in range(start, start + count):
        (answer,) = chance.choices(list(ROUTES), [58, 2, 40])
        confidence = round(1 - chance.random() ** 2 * 0.7, 4)
        is_right = chance.random() > (1 - confidence) ** 3
        yield case(number, answer, confidence, answer if is_right else None, **fields)


@pytest.fixture(scope="module")
def routed():
    return fixture_run(list(answers(3000)), **LARGE)


def test_a_stricter_label_gets_its_own_threshold_and_a_rare_one_goes_to_review(routed, rehear_cli):
    targets = [f"--target-accuracy={each}" for each in ("0.95", "legal=0.99", "shipping=0.99")]
    said = " ".join(rehear_cli("replay", routed.path, *targets, "--out", "chosen").stdout.split())
    chosen = rehear.read_run("chosen")
    policy, (legal, shipping) = chosen.policy, chosen.report.certification.labels
    assert policy.min_confidence < policy.labels["legal"]
    assert policy.labels["shipping"] is None
    assert [promise[:2] for promise in policy.promises] == [(0.95, None), (0.99, "legal")]
    assert (shipping.status, shipping.ready) == ("too-few-cases", 0)
    assert f"it needs about {shipping.more_cases:,} more cases" in said

    # The real code, under the policy, lets through what the certificate counted.
    through = Counter(row.actual["suggestedRoute"] for row in chosen.rows() if row.ready)
    assert (through["legal"], through["shipping"]) == (legal.ready, 0)
    assert through.total() == chosen.report.certification.ready
    assert all(row.result["route"] is None for row in chosen.rows() if not row.ready)
    rehear_cli("audit", "chosen")

    between = (policy.min_confidence + policy.labels["legal"]) / 2
    decided = [
        rehear.decide("route", {"request": request}, policy="chosen", client=system_one).status
        for request in (f"billing {between}", f"legal {between}", "legal 1", "shipping 1")
    ]
    assert decided == ["ready", "review", "ready", "review"]

    edited = json.loads(write("edited.json", msgspec.json.encode(policy).decode()).read_text())
    write("edited.json", json.dumps(edited | {"labels": {"legal": 0.5}}))
    with pytest.raises(rehear.RehearError, match="edited after it was frozen"):
        rehear.Policy.read("edited.json")


def test_held_out_cases_can_contradict_the_promise_for_one_label(routed):
    policy = rehear.replay(routed, target_accuracy={"legal": 0.99}, out="chosen").policy
    worse = [case(9000 + n, "legal", 1, "billing" if n < 6 else "legal", split="held-out") for n in range(100)]
    cases = worse + [case(5000 + n, "billing", 1, split="held-out") for n in range(400)]
    report = fixture_run(cases, split="held-out", policy=policy).report
    assert report.ready_accuracy > 0.95
    assert (report.held_out.target, report.held_out.missed_labels) == ("missed", ["legal"])


def test_when_only_named_labels_are_certified_the_rest_go_to_review():
    cases = [case(n, "legal", 0.9, "legal") for n in range(300)] + [case(n, expected="legal") for n in range(300, 400)]
    chosen = rehear.replay(fixture_run(cases), target_accuracy={"*": 0.9, "Legal": 0.97})
    assert chosen.policy.labels == {"*": None, "Legal": 0.9}
    assert (chosen.report.ready, chosen.report.ready_correct) == (300, 300)


class Hidden(msgspec.Struct):
    status: str
    team: str | None


def test_a_recipe_that_hides_its_answer_in_review_is_certified_by_what_it_would_say():
    @rehear.recipe
    async def hiding(given: dict, ctx: rehear.Context) -> Hidden:
        answer = await ctx.choose("?", ROUTES, state=given["request"])
        return Hidden("ready", answer.choice) if ctx.confident(answer.confidence) else Hidden("review", None)

    cases = [each | {"expected": {"team": each["expected"]["suggestedRoute"]}} for each in answers(2000)]
    runs = [fixture_run(cases, hiding, min_confidence=first, **LARGE) for first in (0, 0.99)]
    policies = [rehear.replay(run, target_accuracy={"legal": 0.98}).policy for run in runs]
    assert policies[0].labels == policies[1].labels
    assert policies[0].labels["legal"]
    assert all(len(policy.promises) == 2 for policy in policies)


def test_an_answer_that_cannot_be_held_back_fails_rather_than_going_through():
    @rehear.recipe
    async def heedless(given: dict, ctx: rehear.Context) -> dict:
        return {"status": "ready", "team": "legal"}

    policy = rehear.Policy(0.5, labels={"legal": None}, label_path="team")
    with pytest.raises(rehear.ModelError, match="holds this answer back"):
        rehear.decide(heedless, {}, policy=policy, client=system_one)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target-accuracy", "legl=0.99"], "did you mean 'legal'"),
        (["--target-accuracy", "legal=0.9"], "cannot be under the overall 0.95"),
        (["--target-accuracy", "legal=99"], "between 0 and 1"),
        (["--target-accuracy", "legal"], "takes a number"),
        (["--target-accuracy", "legal=0.99", "--target-accuracy", "LEGAL=0.98"], "one label twice"),
        (["--max-review-rate", "10"], "between 0 and 1"),
        (["--max-review-rate", "0.1", "--target-accuracy", "0.9"], "not both"),
        (["--min-confidence", "small=0.9"], "reached a gate named 'small'"),
        (["--among", "3"], "goes with --target-accuracy"),
    ],
)
def test_a_goal_that_cannot_be_meant_is_refused(routed, rehear_cli, flags, message):
    assert message in " ".join(rehear_cli("replay", routed.path, *flags, status=2).stderr.split())


def test_the_report_points_out_a_label_that_is_shown_to_be_under_the_target(rehear_cli):
    cases = [case(n) for n in range(900)]
    cases += [case(900 + n, "legal", expected="legal" if n < 30 else "billing") for n in range(40)]
    cases += [case(950 + n, "shipping", expected="shipping" if n else "billing") for n in range(4)]
    run = fixture_run(cases, out="run")
    labels = {each.label: each for each in run.report.fields["suggestedRoute"].labels}
    figures = {name: (each.ready, each.ready_accuracy, each.under_target) for name, each in labels.items()}
    assert figures == {"billing": (900, 1, False), "legal": (40, 0.75, True), "shipping": (4, 0.75, False)}
    assert "under the target for 1 label: legal (75.0% of 40)" in " ".join(rehear_cli("report", "run").stdout.split())


def test_more_reviewers_buy_a_better_promise(routed):
    few, many = (rehear.replay(routed, max_review_rate=rate) for rate in (0.05, 0.3))
    assert 0.03 < few.report.review_rate < 0.05
    assert 0.27 < many.report.review_rate < 0.3
    assert few.policy.selected_on.certified_accuracy < many.policy.selected_on.certified_accuracy
    for run in (few, many):
        assert 0 < run.report.ready_accuracy - run.policy.selected_on.certified_accuracy < 0.015
    assert many.policy.selected_on.certified_review_rate == 0.3


def test_cases_that_always_need_a_person_count_against_the_review_rate():
    cases = [case(n, "__review__" if n % 5 == 0 else "billing") for n in range(500)]
    with pytest.raises(rehear.NotCertified, match="keep the review rate within 10%"):
        rehear.replay(fixture_run(cases), max_review_rate=0.1)


def test_confidences_that_crowd_against_one_certify_the_same_cases(rehear_cli):
    def ready(scale):
        rows = [
            {"label": each["expected"]["suggestedRoute"] or "none", "answer": answer, "p": scale(float(confidence))}
            for each in answers(1500)
            for answer, confidence, _ in [each["input"]["request"].split()]
        ]
        return rehear.certify(rows, label="label", prediction="answer", confidence="p", out=f"run-{scale(0)}").report

    plain, crowded = ready(lambda p: p), ready(lambda p: 0.9999 + p / 10_000)
    assert crowded.ready == plain.ready > 1000
    said = rehear_cli("replay", "run-0.9999", "--target-accuracy", 0.95).stdout
    assert f"Certified threshold: {crowded.suggested_min_confidence!r}." in said


@rehear.recipe
async def cascade(given: dict, ctx: rehear.Context) -> dict:
    answer = await ctx.choose("?", ROUTES, state=given["small"], model="jev-small")
    if ctx.confident(answer.confidence, gate="small"):
        return {"status": "ready", "team": answer.choice}
    answer = await ctx.choose("?", ROUTES, state=given["large"])
    return {"status": "ready" if ctx.confident(answer.confidence, gate="large") else "review", "team": answer.choice}


def by_two_models(count):
    """The small model's confidences are on another scale, so that no one threshold suits both."""
    chance = random.Random(0)
    for number in range(count):
        ease, label = chance.random(), chance.choice(["billing", "legal"])
        small = label if chance.random() < 0.5 + ease else "shipping"
        large = label if chance.random() < 0.6 + 2 * ease else "shipping"
        given = {"small": f"{small} {0.9 + ease / 10:.5f} #{number}", "large": f"{large} {ease:.4f} #{number}"}
        yield {"id": f"case-{number}", "input": given, "expected": {"team": label}}


def priced(request):
    return system_one(request) | {"model": request["model"]}


@pytest.fixture(scope="module")
def cascaded():
    prices = [PRICE | {"inputPerMillion": 20}, PRICE | {"model": "jev-small", "inputPerMillion": 1}]
    return fixture_run(list(by_two_models(2500)), cascade, client=priced, model="jev-1.13.0", prices=prices, **LARGE)


def test_gates_are_searched_for_the_most_automation_at_the_least_cost(cascaded):
    assert cascaded.report.usage.requests == 5000  # Both models answered every case, though the small one was sure.
    assert max(row.ready_cases for row in cascaded.report.thresholds if (row.ready_accuracy or 0) >= 0.95) < 1900
    chosen = rehear.replay(cascaded, target_accuracy=0.95)
    report, gates = chosen.report, chosen.policy.gates
    assert gates["large"] < 0.2 < 0.9 < gates["small"]
    assert chosen.policy.unfrozen == cascaded.report.suggested_policy
    assert chosen.policy.selected_on.certified_accuracy == 0.95
    assert report.ready == report.certification.ready > 2250
    assert report.cost["estimated"] < report.cost["recorded"] / 2

    asked = []
    options = {"policy": chosen.policy, "client": lambda request: asked.append(request["model"]) or priced(request)}
    assert rehear.decide(cascade, {"small": "legal 0.999", "large": ""}, **options)["status"] == "ready"
    assert rehear.decide(cascade, {"small": "legal 0.9", "large": "legal 0.3"}, **options)["status"] == "ready"
    assert asked == ["jev-small", "jev-small", "jev-1.13.0"]


def test_gates_go_with_a_stricter_label_and_with_a_review_rate(cascaded):
    strict = rehear.replay(cascaded, target_accuracy={"*": 0.9, "legal": 0.97})
    assert strict.policy.labels["legal"] is not None
    assert len(strict.policy.promises) == 2
    assert strict.report.ready == strict.report.certification.ready
    within = rehear.replay(cascaded, max_review_rate=0.15)
    assert within.report.review_rate < 0.15
    assert within.policy.selected_on.certified_accuracy > 0.95


@rehear.recipe
async def tangled(given: dict, ctx: rehear.Context) -> dict:
    """Gates are asked in several orders, some more than once, and the answer depends on them all."""
    passed = 0
    for gate, confidence in given["gates"]:
        passed += ctx.confident(confidence, gate="c" if passed == 1 and gate == "a" else gate)
    return {"status": "ready" if passed % 3 else "review", "team": "billing" if passed < 2 else "legal"}


shares = st.sampled_from([0, 0.3, 0.5, 0.99995, 1]) | st.floats(0, 1)


@settings(max_examples=15)
@given(
    st.lists(st.lists(st.tuples(st.sampled_from(["a", "b", ""]), shares), max_size=5), min_size=1, max_size=4),
    st.lists(st.tuples(shares, st.dictionaries(st.sampled_from("abc"), shares)), min_size=3, max_size=3),
)
def test_a_rows_branches_give_what_the_real_code_does_under_any_policy(inputs, policies):
    cases = [{"id": str(n), "input": {"gates": each}, "expected": {"team": "billing"}} for n, each in enumerate(inputs)]
    swept = {row.id: row for row in fixture_run(cases, tangled).rows()}
    for shared, gates in policies:
        policy = rehear.Policy(shared, gates=gates)
        for row in fixture_run(cases, tangled, policy=policy).rows():
            assert swept[row.id].outcome_under(policy, 0) == row.outcome


def test_a_case_with_very_many_confidences_is_followed_on_the_fixed_thresholds_only():
    runs = []

    @rehear.recipe
    async def many(given: dict, ctx: rehear.Context) -> dict:
        runs.append(given)
        sure = [ctx.confident(0.5 + number / 2000) for number in range(1000)]
        return {"status": "ready" if all(sure) else "review", "team": "billing"}

    run = fixture_run([{"id": "1", "input": {}, "expected": {"team": "billing"}}], many)
    assert len(runs) < 119
    assert [row.ready_cases for row in run.report.thresholds] == [1] * 51 + [0] * 68
    with pytest.raises(rehear.RehearError, match="only one threshold can be certified"):
        rehear.replay(run, max_review_rate=0.5)


@pytest.mark.parametrize(("label", "answer"), [("1", 1.0), ("1", True), ("yes", True), ("Lost card", " LOST CARD")])
def test_no_spelling_of_a_label_gets_past_its_threshold(label, answer):
    policy = rehear.Policy(0.5, labels={label: 0.95}, label_path="label")
    decided = [rehear.decide(lambda text, said=said: (said, 0.9), {"text": ""}, policy=policy) for said in (answer, 2)]
    assert [result["status"] for result in decided] == ["review", "ready"]


def test_a_result_without_the_labels_path_goes_to_review(caplog):
    policy = rehear.Policy(0.5, labels={"legal": 0.95}, label_path="label")
    result = rehear.decide(lambda text: {"team": "legal", "confidence": 0.9}, {"text": ""}, policy=policy)
    assert result["status"] == "review"
    assert "nothing at label" in caplog.text


def test_held_out_cases_can_contradict_the_review_rate(routed):
    policy = rehear.replay(routed, max_review_rate=0.1, out="chosen").policy
    cases = [case(5000 + n, confidence=n % 2 or 0.1, split="held-out") for n in range(400)]
    held_out = fixture_run(cases, split="held-out", policy=policy).report.held_out
    assert (held_out.fresh.ready_accuracy, held_out.target, held_out.missed_review_rate) == (1, "missed", True)


def test_gates_are_found_when_every_label_is_named_and_moving_one_keeps_the_labels(cascaded):
    strict = rehear.replay(cascaded, target_accuracy={"*": 0.8, "legal": 0.9, "billing": 0.9})
    assert strict.policy.labels["*"] is None  # The only other answer is always wrong.
    assert strict.report.ready > 1500
    moved = rehear.replay(strict, min_confidence={"small": 0.99}).policy
    assert (moved.gates["small"], moved.labels, moved.promises) == (0.99, strict.policy.labels, [])


def test_calls_that_fail_behind_a_gate_are_reported():
    def small_only(request):
        if request["model"] != "jev-small":
            raise OSError("down")
        return priced(request)

    report = fixture_run(list(by_two_models(5)), cascade, client=small_only, model="jev-1.13.0", retries=0).report
    assert report.failed == 0
    assert any("5 requests failed, some of them behind a gate" in caution for caution in cautions(report))


def test_a_rare_label_whose_confident_answers_are_right_is_told_how_many_cases_it_lacks():
    rare = [case(500 + n, "legal", 0.99 - n / 100, "legal" if n < 10 or n % 8 else "billing") for n in range(45)]
    chosen = rehear.replay(fixture_run([*map(case, range(200)), *rare]), target_accuracy={"legal": 0.99})
    (legal,) = chosen.report.certification.labels
    assert legal.status == "too-few-cases"
    assert legal.more_cases >= 368 - 45
