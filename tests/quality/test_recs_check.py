"""Recommendations under `baseline` and `check`, and what a user may set about what is asked."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.docs import blocks, commands
from support.files import read_json, write_json
from support.listeners import answering, catalogue, export, knows_the_taste, listening, played, repeats_the_history
from support.server import Reply, completion

import rehear
from rehear.music.backtest import save_backtest
from rehear.music.quality.dataset import add_dataset
from rehear.music.quality.prepare import prepare
from rehear.music.quality.runs import run_models
from rehear.music.quality.suite import PromptSuite

BUILDER = """\
import json

def build(profile):
    text = json.dumps(profile, ensure_ascii=False)
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]

if __name__ == "__main__":
    print(json.dumps(build(json.loads(input()))))
"""


def test_the_page_from_an_export_to_a_failed_check(server, rehear_cli):
    export(listening())
    catalogue()
    server.respond = answering(knows_the_taste)
    said = [rehear_cli(*command).stdout for command in commands("backtests.md")]
    assert "The candidate beats every baseline" in said[-1]
    assert blocks("backtests.md", "text")[0] in said[1]
    server.respond = answering(repeats_the_history)
    text = rehear_cli("check", "--junit", "check.xml", status=1).stdout
    assert "The share already known rose from 0.0% to 100.0%" in text
    assert "is now leak, no-neighbor; 20 known" in Path("check.xml").read_text(encoding="utf-8")
    assert "no list has a single hit" in rehear_cli("baseline", "--model", "openai:a", status=1).stderr
    assert rehear.check(offline=True).passed
    assert rehear.audit().passed


@pytest.fixture
def checking(server):
    save_backtest([export(listening(plays=1000))], Path("me.json"), cuts=3, catalogue=[catalogue()])
    Path("prompt.py").write_text(BUILDER, encoding="utf-8")
    add_dataset("music", [Path("me.json")], "prompt.py:build")

    def check(recommender, tolerance="", baseline=knows_the_taste):
        Path("rehear.toml").write_text(f"[tolerance]\n{tolerance}", encoding="utf-8")
        server.respond = answering(baseline)
        assert rehear.baseline(model="openai:a").passed
        server.respond = answering(recommender)
        (checked,) = rehear.check().checks
        assert checked.passed == (not checked.problems)
        return [problem.split(" fell")[0].split(":")[0] for problem in checked.problems]

    return check


def keeping(count):
    return lambda prompt: [*knows_the_taste(prompt)[:count], *(f"Other {number}" for number in range(20 - count))]


def on_the_last_cut(reply, otherwise=knows_the_taste):
    last = read_json(Path("me.json"))[-1]["profile"]["listeningPatterns"]["totalListens"]
    return lambda prompt: (reply if f'"totalListens": {last},' in prompt else otherwise)(prompt)


def test_the_tolerance_is_a_share_of_the_figure(checking):
    assert checking(knows_the_taste, "graded = 0") == []
    assert checking(keeping(18)) == []
    assert checking(keeping(18), "graded = 0.01") == ["Hits at 20", "Recall at 20", "nDCG at 20"]
    assert checking(keeping(10)) == ["Hits at 20", "Recall at 20", "nDCG at 20"]
    assert checking(keeping(10), "graded = 0.6") == []


def test_a_list_that_newly_fails_is_not_averaged_away(checking):
    leaking = on_the_last_cut(lambda prompt: [*knows_the_taste(prompt)[:19], played(prompt)[0]])
    assert checking(leaking) == ["Newly failed"]
    assert checking(leaking, "failures = 1") == []
    assert checking(leaking, "failures = 1\naccuracy = 0.1") == ["The pass rate"]
    assert checking(leaking, baseline=leaking) == []
    for reply in (completion("No."), Reply({"error": {"message": "Too hard."}}, 400)):
        giving_up = on_the_last_cut(lambda prompt, reply=reply: reply)
        assert checking(giving_up, "graded = 1", baseline=leaking) == ["Newly failed"]


def test_falling_behind_a_baseline_that_needs_no_model(checking):
    assert checking(lambda prompt: keeping(1)(prompt)[::-1], "graded = 1") == ["It no longer beats what needs no model"]


def test_an_edited_prompt_needs_new_responses_from_any_folder(checking, monkeypatch):
    checking(knows_the_taste)
    monkeypatch.chdir("evals")
    assert rehear.check(offline=True).passed
    Path("../prompt.py").write_text(BUILDER.replace("brief", "bold"), encoding="utf-8")
    assert rehear.check(offline=True).checks[0].status == "needs-responses"
    with pytest.raises(rehear.RehearError, match="already exists"):
        add_dataset("music")


def test_the_row_count_is_asked_for_held_to_and_replayed(server, rehear_cli):
    server.respond = answering(lambda prompt: [*"abcde"])
    report = rehear_cli.json("recs", "run", "--model", "openai:a", "--rows", 5, "--out", "five", status=1)
    assert "choose exactly 5 real artists" in server.requests[0].body["messages"][0]["content"]
    assert (report["graded"]["k"], report["totals"]["codes"]) == (5, {"no-neighbor": 16})
    assert rehear.replay("five/openai-a").report.contract.totals.codes == {"no-neighbor": 16}
    assert "--rows 6-9" in rehear_cli("recs", "prepare", "--rows", "6-9").stdout
    assert "--rows is a number" in rehear_cli("recs", "prepare", "--rows", "ten", status=2).stderr
    for wrong in (0, 101, (9, 6), "5"):
        with pytest.raises(rehear.RehearError, match="is a number from 1 to 100"):
            PromptSuite(rows=wrong)


@pytest.mark.parametrize("builder", ["prompt.py:build", f"cmd:{sys.executable} -X utf8 prompt.py"])
def test_a_builder_may_return_system_and_user_messages(builder, server, project):
    Path("prompt.py").write_text(BUILDER, encoding="utf-8")
    fixtures = write_json(project / "f.json", json.loads(blocks("recommendations.md", "json")[0]))
    server.respond = lambda request: completion("[]") | {"content": [{"type": "text", "text": "[]"}]}
    first, _ = run_models(PromptSuite([fixtures], builder), ["openai:a", "anthropic:b"], Path("out"))
    openai, anthropic = (request.body for request in server.requests)
    assert [message["role"] for message in openai["messages"]] == ["system", "user"]
    assert (openai["messages"][0]["content"], anthropic["messages"]) == ("Be brief.", openai["messages"][1:])
    assert "Be brief." in json.dumps(anthropic["system"])
    assert rehear.replay(first.archive).report.failed == 0
    with pytest.raises(rehear.RehearError, match="may also return two messages"):
        PromptSuite([fixtures], lambda profile: openai["messages"][::-1])


def test_what_is_prepared_stays_out_of_git_and_the_users_files_do_not(server, rehear_cli, project):
    def untracked():
        command = ["git", "ls-files", "--others", "--exclude-standard"]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout.split()

    subprocess.run(["git", "init", "--quiet"], check=True)
    server.respond = lambda request: completion("[]")
    rehear_cli("recs", "run", "--model", "openai:a", status=1)
    assert untracked() == []
    rehear_cli("recs", "prepare")
    for folder in ("new", "new", "."):
        prepare(PromptSuite(), Path(folder))
    write_json(project / "new/capture.json", {})
    write_json(project / "mine.json", {})
    assert untracked() == ["mine.json"]


def test_the_runs_of_a_new_dataset_stay_out_of_git(checking, server):
    subprocess.run(["git", "init", "--quiet"], check=True)
    server.respond = answering(repeats_the_history)
    with pytest.raises(rehear.RehearError, match="no list has a single hit"):
        rehear.baseline(model="openai:a")
    assert list(Path(".rehear/runs").iterdir())
    assert b".rehear" not in subprocess.check_output(["git", "status", "--porcelain"])
