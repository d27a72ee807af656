import json
import os
import subprocess
import sys
from pathlib import Path

from support.files import read_json, write_json
from support.lists import rows
from support.processes import ISOLATED

from rehear.music.quality.fixtures import BUNDLED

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


def test_promptfoo_and_replay_give_the_same_verdicts(promptfoo, rehear_cli, project):
    template = read_json(BUNDLED)[0]
    fixtures = []
    for name in CASES:  # The stand-in knows a case by its exact prompt, so template syntax must arrive untouched.
        genre = {"name": name + " {{ 6*7 }} {{caseId}} {% raw %} {#x#} {{{ #}", "weight": 1}
        fixtures.append(template | {"id": name, "profile": template["profile"] | {"topGenres": [genre]}})
    write_json(project / "fixtures.json", fixtures)
    write_json(project / "script.json", {name: case[:2] for name, case in CASES.items()})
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
    done = subprocess.run(command, env=variables, capture_output=True, encoding="utf-8", timeout=500)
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
