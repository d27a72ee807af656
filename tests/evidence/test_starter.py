import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.docs import blocks
from support.files import edit, read_json, snapshot, write


def shell(command):
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    variables["GITHUB_STEP_SUMMARY"] = str(write("summary.md", ""))
    return subprocess.run(["sh", "-ec", command], capture_output=True, encoding="utf-8", env=variables)


def test_the_guide_works_in_an_empty_folder():
    setup, check, accept, suite, *_ = blocks("ci.md", "sh")
    assert shell(setup).returncode == 0
    assert read_json("evals/triage/dataset.json")["acceptance"]["minimumReadyAccuracyLowerBound"] > 0
    workflow = Path(".github/workflows/rehear.yml").read_text(encoding="utf-8")
    assert [shell(step).returncode for step in re.findall("run: (rehear .*)", workflow)] == [0, 0, 0]

    old, new = (line[1:].strip() for line in blocks("ci.md", "diff")[0].splitlines())
    edit("evals/triage/triage.py", old, new)
    failed = shell(check)
    assert failed.returncode == 1
    named = re.findall(r"^  (\S+) +\"", blocks("ci.md", "text")[0], re.MULTILINE)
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


GIT = {"vcs_info": {"vcs": "git", "commit_id": "c0ffee"}}


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "https://me:planted@git.example/r.git"} | GIT, "git+https://git.example/r.git@c0ffee"),
        ({"url": "https://planted@git.example/r.git"} | GIT, "git+https://git.example/r.git@c0ffee"),
        (
            {"url": "ssh://git@git.example/r", "subdirectory": "py"} | GIT,
            "git+ssh://git@git.example/r@c0ffee#subdirectory=py",
        ),
        ({"url": "https://files.example/rehear.whl", "archive_info": {}}, "https://files.example/rehear.whl"),
        ({"url": "https://files.example/rehear.whl?token=planted", "archive_info": {}}, None),
        ({"url": "file:///home/me/rehear", "dir_info": {}}, None),
        ({"url": "file:///home/me/rehear"} | GIT, None),
        (None, None),
    ],
)
def test_the_workflow_installs_rehear_from_where_this_copy_came_or_fails(origin, source):
    write("site/rehear-0.dist-info/METADATA", "Name: rehear\nVersion: 0\n")
    if origin:
        write("site/rehear-0.dist-info/direct_url.json", json.dumps(origin))

    printed = shell("PYTHONPATH=site rehear init").stdout

    workflow = Path(".github/workflows/rehear.yml").read_text(encoding="utf-8")
    step = re.findall("run: (.*)", workflow)[0]
    assert "planted" not in workflow + printed
    assert ("Edit the step" in printed) == (source is None)
    if source:
        assert step == f"pip install 'rehear @ {source}'"
    else:
        failed = shell(step)
        assert (failed.returncode, "replace this line" in failed.stderr) == (1, True)
