"""A headline agrees with the exit status. The commands exit 1 just when `passed` is false."""

import re
from itertools import count, product

from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import case, system_one
from support.pages import headline
from support.runs import fixture_run
from support.server import Reply

import rehear

CASES = [case(n) for n in range(70)] + [case(n, split="held-out") for n in range(100, 170)]


def model(wrong=0, unsure=0, down=0, name="stand-in"):
    """Of the cases in turn, some fail, the next are wrong and the last are unsure."""

    def client(request):
        number = int(request["state"]["request"].rpartition("#")[2]) % 100
        if number < down:
            raise ValueError("down")
        state = f"{'legal' if number < down + wrong else 'billing'} {0.5 if number >= 70 - unsure else 0.9}"
        return system_one(request | {"state": state}) | {"model": name}

    return client


faults = st.fixed_dictionaries(
    {"wrong": st.sampled_from([0, 1, 12]), "unsure": st.sampled_from([0, 35]), "down": st.sampled_from([0, 0, 3])}
)


def agrees(run):
    for case_text in (True, False):
        tone, heading, _ = headline(rehear.report_html(run, case_text=case_text))
        assert run.report.passed or (tone, heading[:8]) == ("bad", "Not yet:")
        assert "failed" in heading or not run.report.failed or run.report.held_out
        if tone == "good":
            assert run.report.suggested_min_confidence is not None or run.report.held_out.target == "confirmed"


@settings(max_examples=20)
@given(
    faults, st.sampled_from(["live", "fixture"]), st.sampled_from([1, 2]), st.sampled_from([None, "stand-in", "new"])
)
def test_a_run_that_exits_1_is_headed_not_yet(tmp_path_factory, found, mode, repeats, held_out_model):
    options = {"mode": mode, "repeats": repeats}
    if held_out_model:
        policy = rehear.replay(fixture_run(CASES, mode=mode), target_accuracy=0.95).policy
        options |= {"split": "held-out", "policy": policy, "looks": tmp_path_factory.mktemp("looks") / "looks.jsonl"}
    agrees(fixture_run(CASES, client=model(**found, name=held_out_model or "stand-in"), **options))


def test_so_is_one_that_does_not_repeat_or_whose_judge_failed(server):
    calls = count()

    @rehear.recipe
    async def restless(given: dict, ctx: rehear.Context) -> dict:
        return {"suggestedRoute": "billing", "call": next(calls)}

    server.respond = lambda request: Reply({"error": "no"}, status=400)
    cases = [*CASES[:70], case(70, "legal")]
    for mode, (recipe, options) in product(
        ("live", "fixture"),
        [(restless, {}), ("route", {"match": {"suggestedRoute": "judge"}, "judge": rehear.Judge("openai:gpt-4o")})],
    ):
        run = fixture_run(cases, recipe, mode=mode, **options)
        assert not run.report.passed
        agrees(run)


@settings(max_examples=25)
@given(faults, faults, st.sampled_from([None, 0.01, 0.9]), st.sampled_from([None, ["accuracy"], ["review-rate"]]))
def test_a_comparison_speaks_against_the_candidate_just_when_it_misses_its_margin(before, after, margin, on):
    runs = tuple(fixture_run(CASES, client=model(**found), mode="live") for found in (before, after))
    comparison = rehear.compare(*runs, margin=margin, on=on if margin else None)
    tone, heading, text = headline(rehear.comparison_html(comparison, runs, case_text=False))
    if margin:
        assert comparison.passed == (tone != "bad") == (not re.match("The candidate (fails|is not|is worse)", heading))
    else:
        assert (tone == "bad") == ("exits 0" in text)
    if comparison.newly_failed:
        assert (tone, "better" in heading) == ("bad", False)
