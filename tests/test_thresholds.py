"""The threshold table comes from one pass, yet must equal a full replay at every threshold."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import ROUTES, case, mixed_cases, write_cases
from support.runs import fixture_run

import rehear
from rehear.stats import THRESHOLDS


async def ask_each(given, ctx):
    return await asyncio.gather(*(ctx.choose("?", ROUTES, state=part) for part in given["parts"]))


def decision(ready, label):
    return {"status": "ready" if ready else "review", "label": label}


@rehear.recipe
async def mandatory_review(given: dict, ctx: rehear.Context) -> dict:
    first, *_ = await ask_each(given, ctx)
    return decision(ctx.confident(first.confidence) and first.choice != "legal", first.choice)


@rehear.recipe
async def all_parts(given: dict, ctx: rehear.Context) -> dict:
    answers = await ask_each(given, ctx)
    return decision(all(ctx.confident(answer.confidence) for answer in answers), answers[0].choice)


@rehear.recipe
async def first_confident(given: dict, ctx: rehear.Context) -> dict:
    """The answer itself changes with the threshold."""
    answers = await ask_each(given, ctx)
    sure = next((answer for answer in answers if ctx.confident(answer.confidence)), None)
    return decision(sure, (sure or answers[0]).choice)


@rehear.recipe
async def perverse(given: dict, ctx: rehear.Context) -> dict:
    """It is ready at scattered thresholds, fails at some, and changes its input."""
    answers = await ask_each(given, ctx)
    given["parts"].clear()
    sure = sum(ctx.confident(answer.confidence) for answer in answers)
    if sure == 2:
        raise ValueError("two")
    return decision(sure % 2 == 0, answers[0].choice)


confidences = st.sampled_from([0, 0.07, 0.5, 0.57, 0.8, 0.995, 0.99995, 1]) | st.floats(0, 1).map(lambda x: round(x, 3))
parts = st.lists(st.builds("{} {}".format, st.sampled_from(list(ROUTES)), confidences), min_size=1, max_size=3)


@pytest.mark.parametrize("recipe", [mandatory_review, all_parts, first_confident, perverse], ids=lambda r: r.name)
@settings(max_examples=5)
@given(inputs=st.lists(parts, min_size=1, max_size=4), first=confidences)
def test_the_table_equals_a_full_replay_at_each_threshold(recipe, inputs, first):
    cases = [case(n, input={"parts": parts}) | {"expected": {"label": "billing"}} for n, parts in enumerate(inputs)]
    run = fixture_run(cases, recipe, min_confidence=first)
    stated = [float(part.split()[1]) for parts in inputs for part in parts]
    assert [row.min_confidence for row in run.report.thresholds] == list(THRESHOLDS)

    replayed = {}
    for index, row in enumerate(run.report.thresholds):
        # Thresholds with no confidence between them are replayed at both ends only, to keep this quick.
        stretch = [
            sum(value < THRESHOLDS[near] for value in stated)
            for near in (index - 1, index, (index + 1) % len(THRESHOLDS))
        ]
        if len(set(stretch)) > 1 or stretch[1] not in replayed:
            replayed[stretch[1]] = rehear.replay(run, min_confidence=row.min_confidence).report
        full = replayed[stretch[1]]
        assert (row.ready_cases, row.review_cases, row.failed_cases) == (full.ready, full.review, full.failed)
        assert (row.ready_accuracy, row.ready_accuracy_interval95) == (
            full.ready_accuracy,
            full.ready_accuracy_interval95,
        )


def test_a_simple_recipe_runs_three_times_for_the_check_and_the_whole_table():
    runs = []

    @rehear.recipe
    async def counted(given: dict, ctx: rehear.Context) -> dict:
        runs.append(1)
        answer = await ctx.choose("?", ROUTES, state=given["request"])
        return {"status": "ready" if ctx.confident(answer.confidence) else "review", "suggestedRoute": answer.choice}

    fixture_run(mixed_cases(50), counted)
    assert len(runs) == 3 * 50 + 5  # Five are tried once more at the end.


@rehear.recipe
async def with_fallback(given: dict, ctx: rehear.Context) -> dict:
    answer = await ctx.choose("?", ROUTES, state=given["request"])
    if not ctx.confident(answer.confidence):
        try:
            answer = await ctx.choose("Think again.", ROUTES, state="billing 1")
        except Exception:  # Not even this may turn a missing recording into a guess.
            return {"status": "review", "suggestedRoute": None}
    return {"status": "ready", "suggestedRoute": answer.choice}


def test_a_threshold_that_needs_an_unrecorded_fallback_is_unknown():
    run = fixture_run([case(1, "shipping", 0.6), case(2, "billing", 0.9)], with_fallback)
    table = {row.min_confidence: row for row in run.report.thresholds}

    assert [(table[at].ready_accuracy, table[at].unknown_cases) for at in (0.6, 0.61, 0.9, 0.91)] == [
        (0.5, 0),
        (1, 0),
        (1, 0),
        (None, 1),
    ]
    assert rehear.replay(run, min_confidence=0.5).report.correct == 1
    with pytest.raises(rehear.RehearError, match="'case-2' made a request that was never recorded"):
        rehear.replay(run, min_confidence=0.95)


def test_a_recipe_without_a_threshold_has_no_table_and_takes_no_policy():
    @rehear.recipe(min_confidence=None)
    async def ungated(given: dict, ctx: rehear.Context) -> dict:
        return {"suggestedRoute": "billing"}

    report = fixture_run([case(1)], ungated).report
    assert (report.threshold_evaluation, report.thresholds, report.ready) == ("not-applicable", [], 1)
    with pytest.raises(rehear.RehearError, match="no threshold"):
        fixture_run([case(1)], ungated, min_confidence=0.5)


def test_replay_picks_the_certified_threshold(rehear_cli):
    run = fixture_run(mixed_cases(500), out="run")
    threshold = run.report.suggested_min_confidence
    assert 0.58 <= threshold <= 0.6

    printed = rehear_cli.json("replay", "run", "--target-accuracy", 0.95, "--out", "chosen")

    assert printed["policy"] == {"minConfidence": threshold}
    assert rehear.Policy.read("chosen").min_confidence == threshold
    assert rehear.replay(run, target_accuracy=0.7).report.ready == 500


def test_too_few_cases_certify_nothing_and_the_observed_threshold_is_exploratory(rehear_cli):
    report = fixture_run(mixed_cases(50), out="run").report
    assert (report.suggested_min_confidence, report.certification.status) == (None, "too-few-cases")
    assert report.certification.observed_min_confidence == 0.58

    done = rehear_cli("replay", "run", "--target-accuracy", 0.95, "--out", "chosen", status=1)

    assert f"About {report.certification.more_cases:,} more" in done.stderr
    assert "Exploratory only: 0.58" in done.stderr
    with pytest.raises(rehear.RehearError, match="no such folder"):
        rehear.read_run("chosen")


def test_a_poor_model_is_called_poor():
    cases = [case(n, "billing" if n % 2 else "shipping") for n in range(200)]
    assert fixture_run(cases).report.certification.status == "not-accurate-enough"


def test_related_cases_and_repeats_are_not_more_evidence():
    alone = fixture_run([case(n) for n in range(200)]).report
    related = fixture_run([case(n, family=f"family-{n % 10}") for n in range(200)]).report
    repeated = fixture_run([case(n) for n in range(10)], repeats=20).report

    assert alone.suggested_min_confidence is not None
    for report in (related, repeated):
        assert (report.families, report.suggested_min_confidence) == (10, None)
        assert report.accuracy_interval95[0] < 0.8
    assert repeated.repeats.accuracy_interval95[0] < 0.8


def test_the_certificate_does_not_depend_on_the_order_in_which_cases_finish():
    cases = [item | {"family": f"family-{n // 3}"} for n, item in enumerate(mixed_cases(900))]
    forward, backward = (fixture_run(write_cases(order)).report for order in (cases, cases[::-1]))
    assert (forward.suggested_min_confidence, forward.thresholds) == (
        backward.suggested_min_confidence,
        backward.thresholds,
    )
