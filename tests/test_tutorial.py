"""The commands of the docs, as they are printed."""

import shutil
import subprocess
import sys
from pathlib import Path

from support.docs import blocks, commands
from support.files import write

import rehear


def test_banking77_goes_from_the_raw_file_to_a_page_in_five_commands(rehear_cli, shared):
    shutil.copy(shared / "data/banking77/test.csv", "test.csv")
    *steps, page = commands("tutorial.md")
    assert len(steps) < 5

    printed = "".join(rehear_cli(*words).stdout for words in steps)

    assert all(block in printed for block in blocks("tutorial.md", "text"))
    development, final = (rehear.read_run(f"runs/{name}").report for name in ("development", "held-out"))
    assert round(development.accuracy, 2) == 0.61
    assert final.min_confidence == development.suggested_min_confidence
    assert final.ready_accuracy >= 0.95
    assert 0.15 < final.ready / final.cases < 0.3
    assert final.evidence.provenance[0].method == "public-dataset"
    assert Path(rehear_cli(*page).args[-1]).read_text(encoding="utf-8").lower().startswith("<!doctype html>")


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
