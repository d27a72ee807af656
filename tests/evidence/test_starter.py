import os
import re
import subprocess
import sys
from pathlib import Path

from support.cases import write
from support.evidence import edit, read_json, snapshot

GUIDE = Path(__file__).parents[2] / "docs" / "ci.md"


def shell(command):
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    variables["GITHUB_STEP_SUMMARY"] = str(write("summary.md", ""))
    return subprocess.run(["sh", "-ec", command], capture_output=True, encoding="utf-8", env=variables)


def test_the_guide_works_in_an_empty_folder():
    def blocks(language):
        return re.findall(f"```{language}\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)

    setup, check, accept, suite, *_ = blocks("sh")
    assert shell(setup).returncode == 0
    assert read_json("evals/triage/dataset.json")["acceptance"]["minimumReadyAccuracyLowerBound"] > 0
    workflow = Path(".github/workflows/rehear.yml").read_text(encoding="utf-8")
    assert [shell(step).returncode for step in re.findall("run: (rehear .*)", workflow)] == [0, 0, 0]

    old, new = (line[1:].strip() for line in blocks("diff")[0].splitlines())
    edit("evals/triage/triage.py", old, new)
    failed = shell(check)
    assert failed.returncode == 1
    named = re.findall(r"^  (\S+) +\"", blocks("text")[0], re.MULTILINE)
    assert named
    assert all(case in failed.stdout for case in named)

    for command in (accept, check, suite, "rehear audit"):
        done = shell(command)
        assert done.returncode == 0, done.stderr
    assert read_json("evidence/results/triage.json")["evidence"]["sourceMode"] == "live"


def test_init_replaces_nothing(rehear_cli):
    write(".gitignore", "build")
    mine = write("evals/triage/cases.jsonl", "mine")
    before = snapshot()
    assert "cases.jsonl already exists" in rehear_cli("init", status=2).stderr
    assert snapshot() == before
    mine.unlink()
    rehear_cli("init")
    assert Path(".gitignore").read_bytes() == b"build\n.env\n.rehear/\n"
    assert "already has a rehear configuration" in rehear_cli("init", status=2).stderr
    assert "cd 'new project'" in rehear_cli("init", "new project").stdout
