"""A small project on the stand-in server, and ways to tamper with its evidence."""

import json
from pathlib import Path

from rehear.archive.folder import Folder
from rehear.jsonio import pretty
from rehear.reports.build import build_report
from support.cases import case, mixed_cases, write_cases, write_price
from support.files import read_json, write
from support.runs import unpacked, zstd
from support.triage import TRIAGE

ACCEPTANCE = {
    "minConfidence": 0.7,
    "minimumHeldOutReadyCases": 20,
    "minimumReadyAccuracy": 0.95,
    "minimumReadyAccuracyLowerBound": 0.85,
    "maximumProviderFailures": 0,
}


def held_out_cases(right=25, wrong=0, start=1000):
    answers = ["billing"] * right + ["shipping"] * wrong
    return [case(number, answer, split="held-out") for number, answer in enumerate(answers, start)]


def add_dataset(name="triage", cases=None, **card):
    """At 0.7, 30 of the 50 development cases are ready, and the 10 that are wrong are not."""
    write_cases(cases or mixed_cases(50) + held_out_cases(), f"evals/{name}/cases.jsonl")
    card = {"recipe": "triage.py:triage", "acceptance": ACCEPTANCE} | card
    write(f"evals/{name}/dataset.json", json.dumps(card))


def start(configuration="", **dataset):
    write("triage.py", TRIAGE)
    write_price()
    write("rehear.toml", f'model = "jev-1.13.0"\nprices = "price.json"\n{configuration}')
    add_dataset(**dataset)


def publish(rehear_cli, *arguments, out=".rehear/suite", **options):
    flags = ("--split", "both", "--budget", 1, "--out", out, "--write-evidence")
    return rehear_cli.json("suite", *arguments, *flags, **options)


def edit_json(path, change):
    """Change a JSON file in place, or the first line of a compressed log."""
    path = Path(path)
    if path.suffix == ".zst":
        first, rest = unpacked(path).split(b"\n", 1)
        change(value := json.loads(first))
        path.write_bytes(zstd.compress(json.dumps(value).encode() + b"\n" + rest))
    else:
        change(value := read_json(path))
        path.write_bytes(pretty(value))


def reseal(archive, *, report=False):
    """What a careful forger does after an edit."""
    folder = Folder(archive)
    if report:
        (folder.path / "report.json").write_bytes(pretty(build_report(folder.info(), folder.rows())))
    edit_json(folder.path / "manifest.json", lambda manifest: manifest.update(files=folder.hashes()))
