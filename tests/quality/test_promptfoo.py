import json
import os
import subprocess
import sys
from pathlib import Path

from support.files import read_json, write_json
from support.lists import rows
from support.processes import ISOLATED

from rehear.music.quality.suite import BUNDLED

GOOD = json.dumps(rows("Bill Withers"))
TESTS_FAILED = 100
# For each case: the reply, whether the server says that it cut it off, and the codes that it earns.
CASES = {
    "bare": (GOOD, False, []),
    "fenced": (f"<think>[</think>```json\n{GOOD}\n```", False, []),
    "prose": (f"Here: {GOOD}", False, ["prose"]),
    "cut": (GOOD, True, ["truncated"]),
    "leaky": (json.dumps(rows("AL GREEN", "al green")), False, ["duplicate", "leak", "no-neighbor"]),
    "empty": ("", False, ["empty"]),
    "refused": (None, False, ["provider-error"]),
}


def run_both(promptfoo, project, cases, models):
    """Has Promptfoo, and then rehear, ask each model about each case. `models` maps names to options."""
    template = read_json(BUNDLED)[0]
    fixtures = []
    for name in cases:  # The stand-in knows a case by its exact prompt, so template syntax must arrive untouched.
        genre = {"name": name + " {{ 6*7 }} {{caseId}} {% raw %} {#x#} {{{ #}", "weight": 1}
        fixtures.append(template | {"id": name, "profile": template["profile"] | {"topGenres": [genre]}})
    write_json(project / "fixtures.json", fixtures)
    write_json(project / "script.json", {name: case[:2] for name, case in cases.items()})
    write_json(project / "models.json", models)
    here = Path(__file__).parent
    variables = os.environ | {
        "PYTHONPATH": str(here.parent),
        "PYTHONWARNINGS": "",
        "PROMPTFOO_PYTHON": sys.executable,
        "PROMPTFOO_CONFIG_DIR": str(project / "promptfoo-home"),
        "PROMPTFOO_DISABLE_TELEMETRY": "1",
        "PROMPTFOO_DISABLE_UPDATE": "1",
    }
    command = [*ISOLATED, sys.executable, here / "promptfoo_session.py", promptfoo]
    return subprocess.run(command, env=variables, capture_output=True, encoding="utf-8", timeout=500)


def test_promptfoo_sends_the_request_that_recs_run_sends(promptfoo, project):
    models = {
        "openai:plain": {},
        "openai:tuned": {"top_k": 20, "temperature": 0.4, "max_tokens": 900},
        "openai:gpt-6-luna": {},
        "openai:gpt-5.4-mini": {"max_tokens": 8000, "reasoning_effort": "low"},
        "openrouter:meta/llama": {"provider": {"order": ["a"]}},
        "openrouter:openai/gpt-5.5": {},
        "anthropic:claude-haiku-4-5": {},
        "anthropic:claude-sonnet-5-5": {"output_config": {"effort": "low"}},
        "anthropic:claude-sonnet-4-6": {"thinking": {"type": "adaptive"}},
        "anthropic:claude-opus-4-6": {"top_p": 0.9},
    }
    done = run_both(promptfoo, project, {"bare": CASES["bare"]}, models)
    assert done.returncode == 0, done.stdout + done.stderr

    theirs, ours = (read_json(project / f"sent-by-{tool}.json") for tool in ("promptfoo", "rehear"))
    assert len(ours) == len(models)
    # Promptfoo spells out Anthropic's defaults, and uses OpenRouter's other name for one limit.
    for name, body in ours.items():
        if name.startswith("claude"):
            body["stream"] = False
            body["messages"][0]["content"] = [{"type": "text", "text": body["messages"][0]["content"]}]
    ours["claude-haiku-4-5"]["temperature"] = 1
    ours["openai/gpt-5.5"]["max_completion_tokens"] = ours["openai/gpt-5.5"].pop("max_tokens")
    assert theirs == ours


def test_promptfoo_and_replay_give_the_same_verdicts(promptfoo, rehear_cli, project):
    done = run_both(promptfoo, project, CASES, {"openai:a": {}, "anthropic:b": {}})
    assert done.returncode == TESTS_FAILED, done.stdout + done.stderr

    theirs = {
        (row["promptIdx"], row["vars"]["caseId"]): row
        for row in read_json(project / "export.json")["results"]["results"]
    }
    reports = rehear_cli.json("recs", "replay", "export.json", "--fixtures", "fixtures.json", status=1)["reports"]
    assert [(one["provider"], one["model"], one["provenance"]) for one in reports] == [
        ("openai", "a", "matched"),
        ("anthropic", "b", "matched"),
    ]
    for column, report in enumerate(reports):
        assert {run["caseId"]: run["codes"] for run in report["runs"]} == {
            name: case[2] for name, case in CASES.items()
        }
        for run in report["runs"]:
            row = theirs[column, run["caseId"]]
            assert row["success"] == run["pass"]
            if run["caseId"] != "refused":
                assert all(f"{code}: " in row["gradingResult"]["reason"] for code in run["codes"])


def test_promptfoo_sends_a_system_message_and_replay_sees_it_change(promptfoo, rehear_cli, project):
    system = 'Be "brief" {{ 6*7 }}.\n\nVery.'
    builder = f"build = lambda p: [dict(role='system', content={system!r}), dict(role='user', content=str(p))]"
    (project / "prompt.py").write_text(builder, encoding="utf-8")
    done = run_both(promptfoo, project, {"bare": CASES["bare"]}, {"openai:a": {}, "anthropic:b": {}})
    assert done.returncode == 0, done.stdout + done.stderr
    theirs, ours = (read_json(project / f"sent-by-{tool}.json") for tool in ("promptfoo", "rehear"))
    assert (theirs["a"], theirs["b"]["system"]) == (ours["a"], [{"type": "text", "text": system}])

    replay = ("recs", "replay", "export.json", "--fixtures", "fixtures.json", "--prompt", "prompt.py:build")
    assert [one["provenance"] for one in rehear_cli.json(*replay)["reports"]] == ["matched"] * 2
    (project / "prompt.py").write_text(builder.replace("Very", "Not"), encoding="utf-8")
    assert rehear_cli.json(*replay)["reports"][0]["changedPrompts"] == ["bare"]
