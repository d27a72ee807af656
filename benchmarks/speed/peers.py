"""Installing the peers, and giving each the same work in its own format."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from speed.measure import job
from speed.workload import QUESTION, ROUTES, labelled, write_lines

HOME = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "rehear-peers")
PYTHON_PEERS = ("jev-eval==1.2.0", "jevassert==0.2.1", "pydantic-evals==2.85.0", "openai")
PROMPTFOO = "promptfoo@0.126.0"
BIN = HOME / "python/bin"


def install():
    subprocess.run(
        ["uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable, HOME / "python"], check=True
    )
    subprocess.run(
        ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", BIN / "python", *PYTHON_PEERS], check=True
    )
    if not (HOME / "node").exists() and shutil.which("micromamba"):  # Promptfoo needs Node 22.
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", HOME / "node", "-c", "conda-forge", "nodejs=22"], check=True
        )
    os.environ["PATH"] = os.pathsep.join(map(str, [HOME / "node/bin", HOME / "node_modules/.bin", os.environ["PATH"]]))
    if not shutil.which("promptfoo") and shutil.which("npm"):
        subprocess.run(["npm", "install", "--silent", "--prefix", HOME, PROMPTFOO], check=True)


def jev_eval_run(count):
    data, cache = f"jev-eval-{count}.jsonl", f"jev-eval-{count}.cache"
    write_lines(data, ({"state": {"request": text}, "labels": {"route": label}} for _, text, label in labelled(count)))
    write_lines(
        "jev-eval.json", [{"questions": {"route": {"type": "choice", "instructions": QUESTION, "criteria": ROUTES}}}]
    )
    command = (BIN / "jev-eval", "run", "--data", data, "--config", "jev-eval.json", "--cache", cache)
    return job(*command, fresh=[cache]), cache


def jevassert_record(count):
    pack, predictions = f"pack-{count}", f"jevassert-{count}.jsonl"
    question = {"type": "choice", "instructions": QUESTION, "options": ROUTES | {"unknown": "None of these"}}
    about = {"spec": 0, "id": pack, "version": "1.0.0", "license": "MIT", "tested": "jev-1.13.0", "description": "-"}
    state = {"description": "A ticket", "fields": ["request"]}
    write_lines(f"{pack}/pack.yaml", [about | {"state": state, "questions": {"route": question}}])
    cases = (
        {"id": name, "state": {"request": text}, "expect": {"route": label}} for name, text, label in labelled(count)
    )
    write_lines(f"{pack}/cases.jsonl", cases)
    command = (BIN / "jevassert", "record", pack, "-o", predictions, "--concurrency", 32)
    return job(*command, fresh=[predictions]), pack, predictions


def pydantic_evals(count):
    """A live run, and scoring its saved outputs again."""
    write_lines("pydantic.jsonl", labelled(count))
    script = Path(__file__).with_name("pydantic_evals_task.py")
    return [job(BIN / "python", script, step) for step in ("live", "rescore")]


def promptfoo(count):
    tests = [
        {"vars": {"text": text}, "assert": [{"type": "equals", "value": label}]} for _, text, label in labelled(count)
    ]
    config = {"prompts": ["{{text}}"], "providers": ["openai:chat:gpt-4o-mini"], "tests": tests}
    Path("promptfoo.json").write_text(json.dumps(config), encoding="utf-8")
    os.environ.update(
        PROMPTFOO_CONFIG_DIR="promptfoo",
        PROMPTFOO_DISABLE_TELEMETRY="1",
        PROMPTFOO_DISABLE_UPDATE="1",
        PROMPTFOO_DISABLE_DEBUG_LOG="1",
    )
    quiet = ("--no-table", "--no-progress-bar", "--no-share", "--no-cache")
    return job("promptfoo", "eval", "-c", "promptfoo.json", "-j", 32, *quiet, statuses=(0, 100))
