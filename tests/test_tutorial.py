"""The commands of the docs, as they are printed."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.docs import DOCS, blocks, commands
from support.files import write

import rehear


def test_banking77_goes_from_the_raw_file_to_a_fitted_model_and_a_page(rehear_cli, shared):
    shutil.copy(shared / "data/banking77/test.csv", "test.csv")
    text = " ".join((DOCS / "tutorial.md").read_text(encoding="utf-8").split())

    printed = "".join(rehear_cli(*words).stdout for words in commands("tutorial.md"))

    assert all(block in printed for block in blocks("tutorial.md", "text"))
    before, fitted, final = (rehear.read_run(f"runs/{name}").report for name in ("before", "fitted", "held-out"))
    quoted = [int(figure) / 100 for figure in re.findall(r"(?:right on|threshold,|through, and) (\d+)%", text)]
    measured = [before.accuracy, fitted.accuracy, final.ready / final.cases, final.ready_accuracy]
    assert quoted == pytest.approx(measured, abs=0.015)  # Processors round differently.
    assert before.suggested_min_confidence is None
    assert final.min_confidence == fitted.suggested_min_confidence
    assert final.evidence.provenance[0].method == "public-dataset"
    assert Path("report.html").read_text(encoding="utf-8").lower().startswith("<!doctype html>")
    _, decision = (rehear_cli(*shlex.split(line)) for line in re.findall("- `rehear (.*?)`", text))
    assert json.loads(decision.stdout)["route"] == "card_arrival"


def test_the_examples_of_the_spreadsheet_page(rehear_cli):
    (named,) = blocks("spreadsheets.md", "csv")
    assert rehear.validate("route", write("named.csv", named)).development == 1
    write("tickets.csv", "Message,Team\n" + "".join(f"Ticket {n},{'ab'[n % 2]}\n" for n in range(20)))
    for words in commands("spreadsheets.md")[:2]:
        rehear_cli(*words)
    from_command = Path("cases.jsonl").rename("first.jsonl")

    exec(blocks("spreadsheets.md", "python")[0], {"rehear": rehear})
    subprocess.run([sys.executable, write("frames.py", blocks("spreadsheets.md", "python")[1])], check=True)

    assert Path("cases.jsonl").read_bytes() == from_command.read_bytes()
