import json

import pytest
from support.files import read_json, write_json
from support.lists import SOUL, SUITE, capture, case_of, good_answer
from support.server import Reply, completion, message

import rehear
from rehear.music.quality.runs import run_models
from rehear.music.quality.suite import BUNDLED, PromptSuite
from rehear.review import Review

CASES = len(SUITE.fixtures)
BOTH = ("--model", "openai:a", "--model", "anthropic:b", "--out", "out")


def answer_well(request):
    return (message if request.path.endswith("/messages") else completion)(good_answer(case_of(request)))


def test_several_models_with_the_failures_of_their_calls(server, rehear_cli, project):
    faults = {
        SOUL: completion("[{", finish="length"),
        "thrash-metal": completion(""),
        "roots-reggae": completion(None, reasoning_content="Hmm."),
        "hard-bop": Reply({"error": {"message": "Too long."}}, 400),
        "jazz-rap": completion("Try these!"),
    }
    server.respond = lambda request: ("chat" in request.path and faults.get(case_of(request))) or answer_well(request)
    done = rehear_cli("recs", "run", *BOTH, status=1)
    first, second = read_json(project / "out/report.json")["reports"]
    assert {run["caseId"]: run["codes"] for run in first["runs"] if not run["pass"]} == {
        SOUL: ["truncated"],
        "thrash-metal": ["empty"],
        "roots-reggae": ["reasoning-only"],
        "hard-bop": ["provider-error"],
        "jazz-rap": ["prose"],
    }
    assert (first["runs"][0]["output"], first["runs"][0]["usage"]["inputTokens"]) == ("[{", 100)
    assert (second["model"], second["passedCases"]) == ("b", CASES)
    assert "rehear compare out/openai-a out/anthropic-b" in done.stdout
    assert len(rehear.compare("out/openai-a", "out/anthropic-b").changed) == 5


def test_nothing_is_written_into_an_archive(server, rehear_cli, project):
    server.respond = answer_well
    (report,) = run_models(SUITE, ["openai:a"], project / "out")
    write_json(project / "capture.json", capture())
    write_json(project / "top.json", {"source": "other", "artists": [{"name": "Low", "playCount": 9}]})
    for command in (("replay", "capture.json"), ("profile", "top.json", "--out")):
        assert "inside the run" in rehear_cli("recs", *command, f"{report.archive}/new.json", status=2).stderr


def test_resuming_asks_nothing_twice(server, rehear_cli, project):
    server.respond = answer_well
    command = ("recs", "run", *BOTH, "--repeats", 2)
    assert "--resume" in rehear_cli(*command, "--max-requests", 7, status=3).stderr
    assert "already exists" in rehear_cli(*command, status=2).stderr
    first, _ = rehear_cli.json(*command, "--resume")["reports"]
    assert len(server.requests) == 4 * CASES
    assert (first["passedCases"], len(first["runs"])) == (CASES, 2 * CASES)


def test_resuming_a_finished_run_rewrites_its_report_with_the_judgements(server, rehear_cli, project):
    server.respond = answer_well
    command = ("recs", "run", *BOTH, "--repeats", 2)
    assert rehear_cli(*command).stdout.count("fit is unjudged") == 2
    with Review("out/openai-a", reviewer="tester") as review:
        review.judge_item(SOUL, 0, fits=True, preview=False)
        review.judge_item(SOUL, 1, fits=False)
        review.judge_item("hard-bop", 0, exported=True)
    reviewed, other = rehear_cli(*command, "--resume").stdout.split("anthropic:b: ")
    assert len(server.requests) == 4 * CASES
    for text in (reviewed, rehear_cli("report", "out/openai-a").stdout):
        assert "fit: 1 of 2" in text
        assert "fit is unjudged" not in text
    assert "fit is unjudged" in other
    first, second = read_json(project / "out/report.json")["reports"]
    judged = {(run["caseId"], run.get("repeat", 0)): [*run["judgments"].values()] for run in first["runs"]}
    assert judged.pop((SOUL, 0)) == [{"yes": 1, "judged": 2}, {"yes": 0, "judged": 1}, "unmeasured"]
    assert judged.pop(("hard-bop", 0)) == ["unjudged", "unmeasured", {"yes": 1, "judged": 1}]
    assert set(map(tuple, judged.values())) == {("unjudged", "unmeasured", "unmeasured")}
    assert (first["humanReview"]["cases"], "humanReview" in second) == (2, False)


def test_repeats_show_unstable_checks_and_not_changing_artists(server, project):
    def respond(request):
        answer = good_answer(case_of(request)).replace("Invented", f"Take {len(server.requests)}")
        return completion("No." if len(server.requests) == 2 else answer)

    server.respond = respond
    (report,) = run_models(SUITE, ["openai:a"], project / "out", repeats=2, concurrency=1)
    assert (report.passed, report.passed_cases) == (False, CASES - 1)
    assert [case.id for case in rehear.read_run(report.archive).report.repeats.unstable_cases] == [SOUL]


@pytest.mark.parametrize("resumed", [False, True])
def test_one_budget_covers_all_the_models(server, project, resumed):
    server.respond = lambda request: answer_well(request) | {"usage": {"prompt_tokens": 1, "completion_tokens": 1000}}
    price = {"currency": "USD", "inputPerMillion": 0, "outputPerMillion": 1000, "source": "test", "date": "2026-10-01"}
    options = {"prices": write_json(project / "prices.json", price | {"model": "chat-model"}), "concurrency": 1}
    models = [rehear.Model("openai:chat-model", options={"max_tokens": 1000})] * 2
    options["budget"] = CASES + 3.5
    if resumed:  # Stopped before the second model has begun, and continued without naming the budget again.
        with pytest.raises(rehear.Stopped):
            run_models(SUITE, models, project / "out", max_requests=2, **options)
        options = {"resume": True, "concurrency": 1}
    with pytest.raises(rehear.Stopped):
        run_models(SUITE, models, project / "out", **options)
    assert len(server.requests) == CASES + 3  # Each answer costs a dollar.


@pytest.mark.parametrize(("model", "complaint"), [("openrouter:x", "OPENROUTER_API_KEY"), ("local", "not a chat")])
def test_a_fault_in_the_last_model_is_found_first(server, project, model, complaint):
    with pytest.raises(rehear.RehearError, match=complaint):
        run_models(SUITE, ["openai:a", model], project / "out")
    assert not server.requests
    assert not (project / "out").exists()


def test_two_prompts_compare_and_replay_without_their_builder(server, rehear_cli, project):
    server.respond = lambda request: completion("[]" if "JSON" in request.body["messages"][0]["content"] else "Hi.")
    builder = project / "prompts.py"
    command = ("recs", "run", "--model", "openai:a", "--prompt", "prompts.py:build", "--out")
    for out, wording in (("old", "Artists for"), ("new", "JSON for")):
        builder.write_text(
            f"def build(profile):\n    return f'{wording} {{profile[\"topGenres\"]}}'\n", encoding="utf-8"
        )
        rehear_cli(*command, out, status=1)
    assert "recipe has changed" in rehear_cli(*command, "old", "--resume", status=2).stderr
    builder.unlink()
    assert rehear.replay("old/openai-a").report.contract.totals.codes == {"prose": CASES}
    assert len(rehear.compare("old/openai-a", "new/openai-a").changed) == CASES
    assert len(server.requests) == 2 * CASES


def test_a_real_small_model_fails_under_the_right_codes(llama_server, project):
    suite = PromptSuite([write_json(project / "one.json", read_json(BUNDLED)[:1])], lambda profile: "Name a singer.")
    asked = {
        "truncated": {"max_tokens": 2},
        "prose": {"stop": ["."], "max_tokens": 100},
        "unknown-wrapper": {"grammar": f"root ::= {json.dumps('{}')}"},
    }
    models = [rehear.Model("openai:small", llama_server, options={"temperature": 0} | one) for one in asked.values()]
    reports = run_models(suite, models, project / "out", timeout=280)
    assert [report.runs[0].codes for report in reports] == [[code] for code in asked]
    assert all(report.runs[0].output and report.runs[0].usage.output_tokens for report in reports)
