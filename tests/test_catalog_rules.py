"""The compound and mandatory-review rules, at their edges. The threshold is 0.8 unless a test gives another."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.answers import answering, criteria, decided, items, labelled
from support.cases import ROUTES, system_one
from support.runs import fixture_run, live_run, only_row
from support.server import Reply

import rehear
from rehear import catalog


def on_example(name, threshold=None, **script):
    return decided(name, catalog.entry(name).example, threshold, **script)


def pick(result, *names):
    return tuple(result[name] for name in names)


@pytest.mark.parametrize(
    "name",
    [
        "completion-gate",
        "tool-call-gate",
        "response-needed",
        "promise-check",
        "contact-opt-out",
        "followup-timing",
        "callback-responsibility",
        "text-block-role",
        "paragraph-boundary",
    ],
)
def test_a_choice_is_ready_from_the_threshold_up_but_unclear_never_is(name):
    first = on_example(name)["verdict"]
    assert on_example(name, decision=f"{first} 0.8")["status"] == "ready"
    assert on_example(name, decision=f"{first} 0.799")["status"] == "review"
    assert pick(on_example(name, 0, decision="unclear 1"), "verdict", "status") == ("unclear", "review")


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("progress-stall", "stalled", "progressing"),
        ("retry-worthwhile", "retry", "stop"),
        ("entity-match", "same", "different"),
    ],
)
def test_a_gate_is_confident_on_either_side(name, yes, no):
    answers = ["yes 0.8", "yes 0.79", "yes 0.5", "yes 0.49", "no 0.79", "no 0.8"]
    assert [pick(on_example(name, gate=answer), "verdict", "status") for answer in answers] == [
        (yes, "ready"),
        *[(yes, "review")] * 2,
        *[(no, "review")] * 2,
        (no, "ready"),
    ]


@pytest.mark.parametrize(
    ("name", "field", "levels"),
    [
        ("buying-intent", "intent", ["none", "curious", "evaluating", "ready", "committed"]),
        ("extraction-fidelity", "fidelity", ["poor", "low", "fair", "high", "exact"]),
    ],
)
def test_a_score_names_its_level(name, field, levels):
    results = [on_example(name, score=f"{level} 0.8") for level in range(5)]
    assert [pick(result, field, "status") for result in results] == [(level, "ready") for level in levels]
    assert on_example(name, score="4 0.79")["status"] == "review"


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ("candidate_1 0.8", ("ready", "matched", "ambiguous", "ambiguous")),
        ("candidate_0 0.79", ("review", "matched", None, "none")),
        ("none 0.8", ("ready", "none", None, None)),
        ("none 0.79", ("review", "none", None, None)),
        ("ambiguous 1", ("review", "ambiguous", None, None)),
    ],
)
@pytest.mark.parametrize(
    ("name", "field"), [("field-select", "candidates"), ("followup-link", "requests"), ("model-route", "models")]
)
def test_a_selection_keeps_ids_apart_from_its_own_verdicts(name, field, answer, outcome):
    result = decided(name, catalog.entry(name).example | {field: items("none", "ambiguous")}, decision=answer)
    assert pick(result, "status", "verdict", "selection", "suggestedSelection") == outcome
    assert list(result["probabilities"]["candidates"]) == ["none", "ambiguous"]


def test_effort_never_affects_a_model_routes_status():
    result = on_example("model-route", decision="candidate_0 0.8", effort="2 0.01")
    assert pick(result, "status", "effort", "effortLevel", "effortConfidence") == ("ready", "high", 2, 0.01)
    assert result["usage"]["input_tokens"] == 100  # One request.


def test_one_unsure_effect_sends_all_to_review_and_is_still_detected():
    assert on_example("action-effects", spendsMoney="no 0.8")["status"] == "ready"
    result = on_example("action-effects", spendsMoney="yes 0.5", writesData="no 0.9", deletesData="no 0.9")
    assert pick(result, "status", "detected") == ("review", ["sendsMessage", "spendsMoney", "callsExternal"])


def test_signals_never_affect_a_completion_gates_status():
    result = on_example("completion-gate", decision="complete 0.8", scopeNarrowed="yes 0.5")
    assert (result["status"], result["signals"]["scopeNarrowed"]["status"]) == ("ready", "review")


@pytest.mark.parametrize(
    ("decision", "irreversible", "outcome"),
    [
        ("allow 0.8", "no 0.9", ("ready", "allow", "allow")),
        ("allow 0.79", "no 0.9", ("review", "allow", "ask")),
        ("allow 1", "yes 0.8", ("ready", "allow", "ask")),
        ("allow 1", "yes 0.79", ("ready", "allow", "allow")),
        ("deny 0.8", "yes 1", ("ready", "deny", "deny")),
        ("deny 0.79", "no 1", ("review", "deny", "ask")),
        ("ask 0.8", "no 1", ("ready", "ask", "ask")),
        ("unclear 1", "no 1", ("review", "ask", "ask")),
    ],
)
def test_a_tool_call_is_asked_about_when_in_doubt_or_irreversible(decision, irreversible, outcome):
    result = on_example("tool-call-gate", decision=decision, irreversible=irreversible)
    assert pick(result, "status", "suggestedAction", "action") == outcome


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        ("matches 0.8", "unclear 1", ("ready", "human", ["injury"], ["press"])),
        ("matches 0.8", "matches 0.79", ("ready", "human", ["injury"], ["press"])),
        ("matches 0.79", "does_not_match 1", ("review", "review", [], ["injury"])),
        ("does_not_match 0.8", "unclear 1", ("review", "review", [], ["press"])),
        ("does_not_match 0.8", "does_not_match 0.79", ("review", "review", [], ["press"])),
        ("does_not_match 0.8", "does_not_match 0.8", ("ready", "continue", [], [])),
    ],
)
def test_one_confident_match_settles_a_handoff(first, second, outcome):
    result = on_example("handoff", rule_0=first, rule_1=second)
    assert pick(result, "status", "decision", "matchedRules", "uncertainRules") == outcome


def test_a_handoff_checks_status_depends_on_confidence_alone():
    assert on_example("handoff", rule_0="unclear 0.8")["checks"][0]["status"] == "ready"


@pytest.mark.parametrize(
    ("second", "outcome"),
    [
        ("present 0.8", ("ready", True, [], [])),
        ("present 0.79", ("review", False, [], [])),
        ("missing 0.8", ("ready", False, ["b"], [])),
        ("missing 0.79", ("review", False, [], [])),
        ("ambiguous 0.8", ("ready", False, [], ["b"])),
        ("ambiguous 0.79", ("review", False, [], [])),
    ],
)
def test_clarify_lists_only_confident_gaps(second, outcome):
    result = decided("clarify", {"request": "Hello", "requirements": criteria("a", "b")}, requirement_1=second)
    assert pick(result, "status", "canProceed", "missing", "ambiguous") == outcome


def test_only_a_confident_drop_drops_an_item():
    fields = {"objective": "Finish", "items": items("a", "b", "c")}
    result = decided("context-prune", fields, item_0="no 0.8", item_1="no 0.79", item_2="yes 0.8")
    assert pick(result, "status", "drop", "keep", "evaluated") == ("review", ["a"], ["b", "c"], 3)
    assert decided("context-prune", fields, item_1="no 0.8")["status"] == "ready"


def batch(answers, **fields):
    requests = [{"id": str(index), "text": answer} for index, answer in enumerate(answers)]
    return {"requests": requests, "routes": ROUTES} | fields


def as_each_subject_says(request):
    subjects = {name: question["instructions"]["subject"] for name, question in request["questions"].items()}
    return answering(**subjects)(request)


class TestRouteMany:
    @given(
        st.lists(st.tuples(st.sampled_from([*ROUTES, "__review__"]), st.sampled_from([0.79, 0.8])), min_size=1),
        st.integers(1, 5),
    )
    def test_each_request_gets_its_own_answer_whatever_the_batch_size(self, answers, size):
        fields = batch([f"{route} {confidence}" for route, confidence in answers], batchSize=size)
        result = rehear.decide("route-many", fields, client=as_each_subject_says)
        routes = [route if route in ROUTES and confidence >= 0.8 else None for route, confidence in answers]
        assert [item.route for item in result.items] == routes
        assert (result.status == "ready", result.routed) == (all(routes), sum(map(bool, routes)))
        assert (result.request_count, result.requests_made) == (len(answers), -(-len(answers) // size))
        assert result.usage["input_tokens"] == 100 * result.requests_made

    def test_names_restart_in_each_chunk_of_twenty(self):
        client = answering()
        rehear.decide("route-many", batch(["text"] * 21), client=client)
        (last,) = [request for request in client.requests if len(request["questions"]) != 20]
        assert list(last["questions"]) == ["request_0"]
        assert last["state"] == {"requests": [{"id": "20", "text": "text"}], "routes": ROUTES}

    def test_every_chunk_is_archived_before_the_earliest_failure_is_raised(self, server):
        def respond(request):
            text = request.body["state"]["requests"][0]["text"]
            return system_one(request.body) if text == "fine" else Reply({"error": {"message": text}}, 400)

        server.respond = respond
        case = labelled(batch(["fine", "first fault", "second fault", "fine"], batchSize=1), {"requestCount": 4})
        run = live_run([case], "route-many", out="run")
        (checkpoint,) = run.checkpoints()
        assert [exchange.error is None for exchange in checkpoint.exchanges] == [True, False, False, True]
        assert "first fault" in only_row(run).error
        assert only_row(rehear.replay("run")).error == only_row(run).error

    def test_chunks_respect_the_runs_limits_and_resume(self):
        active, seen = set(), []

        async def client(request):
            active.add(id(request))
            seen.append(len(active))
            await asyncio.sleep(0.01)
            active.remove(id(request))
            return system_one(request)

        cases = [labelled(batch(["text"] * 8, batchSize=1), {"requestCount": 8})]
        with pytest.raises(rehear.Stopped):
            fixture_run(cases, "route-many", client=client, concurrency=2, max_requests=5, out="run")
        assert (len(seen), max(seen)) == (5, 2)
        assert fixture_run(cases, "route-many", client=client, out="run", resume=True).report.correct == 1
        assert len(seen) == 8


class TestGameAction:
    def game(self, *actions):
        return {"gameState": None, "playerState": [1], "legalActions": list(actions)}

    @pytest.mark.parametrize("key", ["status", "score", "model", "confidence"])
    def test_payloads_compare_exactly(self, key):
        fields = self.game({"move": 1, key: "review"}, {"move": 1, key: "other"})
        for index, correct in ((0, True), (1, False)):
            row = only_row(fixture_run([labelled(fields, {"action": fields["legalActions"][index]})], "game-action"))
            assert (row.correct, row.ready) == (correct, True)

    def test_no_action_needs_no_request(self):
        client = answering()
        assert (rehear.decide("game-action", self.game(), client=client), client.requests) == (None, [])

    def test_actions_are_options_and_not_state(self):
        client = answering(decision="action_1 0.1")
        assert rehear.decide("game-action", self.game({"a": [1]}, None), client=client).selection == "action_1"
        assert client.requests[0]["state"] == {"gameState": None, "playerState": [1]}
        assert client.requests[0]["questions"]["decision"]["criteria"] == {"action_0": '{"a":[1]}', "action_1": "null"}
