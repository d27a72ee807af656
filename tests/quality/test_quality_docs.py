"""The examples of the two pages, run as they are printed."""

import json
import re
import shlex

from support.docs import blocks, commands
from support.files import REPOSITORY
from support.server import completion


def test_the_books_example(server, rehear_cli, project):
    for name, language in (("books.py", "python"), ("readers.jsonl", "json")):
        (project / name).write_text(blocks("list-contracts.md", language)[0], encoding="utf-8")
    books = [{"title": title, "year": 1965} for title in ("Hyperion", "DUNE", "Emma")]
    server.respond = lambda request: completion(json.dumps({"books": books}))
    report = rehear_cli.json(*commands("list-contracts.md")[0])["report"]
    assert {name: cohort["codes"] for name, cohort in report["contract"]["cohorts"].items()} == {
        "cold-start": {},
        "one-book": {"leak": 1},
    }
    assert rehear_cli.json("replay", "books-1")["report"]["contract"] == report["contract"]


def test_the_fixture_and_the_capture(rehear_cli, project):
    for name, text in zip(("fixtures.json", "capture.json"), blocks("recommendations.md", "json"), strict=True):
        (project / name).write_text(text, encoding="utf-8")
    report = rehear_cli.json("recs", "replay", "capture.json", "--fixtures", "fixtures.json", status=1)
    assert (report["complete"], report["runs"][0]["codes"]) == (True, ["count", "no-neighbor"])


def test_the_commands_of_the_page_and_of_the_workflow(server, rehear_cli, project):
    server.respond = lambda request: completion("[]") | {"content": [{"type": "text", "text": "[]"}]}
    workflow = (REPOSITORY / "examples/recommendation-workflow/recommendation-quality.yml").read_text(encoding="utf-8")
    for command in re.findall(r"rehear (recs .*|compare .*)", blocks("recommendations.md", "sh")[0] + workflow):
        rehear_cli(*shlex.split(command), status=int(command.startswith("recs run")))
    kept = project / re.search(r"path: (.*)", workflow)[1]
    assert (kept / "manifest.json").is_file()
    assert (kept / "run/report.json").is_file()
