import itertools

import pytest
from support.cases import PRICE, case, mixed_cases, system_one
from support.runs import fixture_run, live_run, outcomes
from support.server import Reply, Server, answer_anything, completion

import rehear


def test_only_new_requests_are_paid_for_and_old_ones_keep_their_origin(server):
    first = live_run(mixed_cases(10))
    edited = [item | {"id": f"renamed-{item['id']}"} for item in mixed_cases(12)]

    second = live_run(edited, reuse=rehear.replay(first), prices=PRICE)
    third = live_run(edited, reuse=[second], max_requests=0)

    assert len(server.requests) == 12
    usage = second.report.usage
    assert (usage.requests, usage.reused_requests, usage.attempts) == (12, 10, 2)
    assert (second.report.cost["estimated"], second.report.cost["spent"]) == (0.0000504, 0.0000084)
    assert [(origin.run_id, origin.evaluated_at, origin.requests) for origin in third.report.usage.reused_from] == [
        (first.run_id, first.info.evaluated_at, 10),
        (second.run_id, second.info.created_at, 2),
    ]
    assert third.info.evaluated_at == first.info.evaluated_at


def test_failures_and_unusable_responses_are_asked_again(server):
    faults = {"#1": Reply({}, 400), "#2": {"error": {"code": 400}}, "#3": {"model": "jev-1.13.0", "answers": {}}}
    server.respond = lambda request: faults.get(request.body["state"]["request"][-2:]) or answer_anything(request)
    first = live_run(mixed_cases(5))
    server.respond = answer_anything
    assert (first.report.failed, live_run(mixed_cases(5), reuse=first).report.failed, len(server.requests)) == (3, 0, 8)


def test_another_model_option_endpoint_or_repeat_is_a_new_request(server):
    first = live_run([case(1)])
    with Server() as other:
        changes = [
            {"model": "jev-latest"},
            {"model": rehear.Model("jev-1.13.0", options={"effort": 1})},
            {"model": rehear.Model("jev-1.13.0", base_url=other.url)},
            {"repeats": 3},
            {"min_confidence": 0.1},
        ]
        new = [live_run([case(1)], reuse=first, **change).report.usage.attempts for change in changes]
    assert new == [1, 1, 1, 2, 0]


def test_identical_requests_keep_their_own_responses(server):
    answers = itertools.cycle(["billing", "legal", "shipping", "legal", "legal"])
    server.respond = lambda request: completion(f'{{"answer": "{next(answers)}"}}')
    twins = [case(1) | {"id": name} for name in ("a", "b", "c")]
    model = rehear.Model("openai:m", confidence="votes", samples=3)
    first = live_run(twins, model=model, concurrency=1)
    assert outcomes(live_run(twins, model=model, reuse=first, max_requests=0)) == outcomes(first)
    assert len({row.confidence for row in first.rows()}) > 1


def test_a_stopped_run_can_be_reused(server):
    with pytest.raises(rehear.Stopped):
        live_run(mixed_cases(10), out="stopped", max_requests=6)
    assert live_run(mixed_cases(11), reuse="stopped").report.usage.reused_requests == 6


def test_fixtures_never_feed_a_live_run():
    with pytest.raises(rehear.RehearError, match="fixture responses"):
        rehear.evaluate("route", [case(1)], client=system_one, mode="live", reuse=fixture_run([case(1)]))


def test_an_error_that_a_black_box_reported_is_asked_again():
    answers = [("billing", 0.9), {"error": "Model not loaded"}]
    cases = [case(1) | {"expected": {"label": "billing"}}]

    def classify(request):
        return answers.pop()

    failed = rehear.evaluate(classify, cases)
    assert (failed.report.failed, rehear.evaluate(classify, cases, reuse=failed).report.correct) == (1, 1)


def test_votes_that_were_all_unreadable_are_asked_again(server):
    model = rehear.Model("openai:chat-model", confidence="votes", samples=2)
    server.respond = lambda request: completion("")
    failed = live_run([case(1)], model=model)
    server.respond = answer_anything
    assert (failed.report.failed, live_run([case(1)], model=model, reuse=failed).report.correct) == (1, 1)
