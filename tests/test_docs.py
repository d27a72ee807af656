import json
import re
import subprocess
import sys

import pytest
from support.cases import write_cases
from support.docs import DOCS, blocks, commands
from support.files import REPOSITORY, write

import rehear
from rehear.catalog.demo import demo_cases
from rehear.cli import parser_for
from rehear.cli.commands import COMMANDS
from rehear.jsonio import dumps

PAGES = [REPOSITORY / "README.md", *sorted(DOCS.rglob("*.md"))]


@pytest.mark.parametrize("page", ["python.md", "statistics.md", "recipes.md"])
def test_the_python_examples_run(page):
    assert blocks(page, "python")
    for block in blocks(page, "python"):
        subprocess.run([sys.executable, write("example.py", block)], check=True, capture_output=True)


def test_the_readmes_recipe_goes_from_cases_to_production(rehear_cli):
    write("triage.py", blocks("../README.md", "python")[0])
    cases = [case for case in demo_cases() if case.expected["suggestedRoute"] in ("billing", "shipping")]
    write_cases(
        {"id": case.id, "split": case.split, "rationale": case.rationale, "input": {"text": case.input["request"]}}
        | {"expected": {"suggested_queue": case.expected["suggestedRoute"]}}
        for case in cases
    )
    *_, decision = (rehear_cli(*words) for words in commands("../README.md"))
    assert json.loads(decision.stdout)["suggested_queue"] == "billing"


def test_the_black_box_and_the_case_of_the_docs_are_valid():
    write("app.py", blocks("recipes.md", "python")[-1])
    assert rehear.evaluate("app.py:classify", write("own.jsonl", blocks("recipes.md", "json")[0])).report.ready == 1
    assert rehear.validate("route", write("route.jsonl", blocks("cases.md", "json")[0])).development == 1


def test_the_commands_for_choosing_a_threshold_run(rehear_cli):
    write_cases(json.loads(dumps(list(demo_cases()))), "tickets.jsonl")
    *_, final = (rehear_cli(*words) for words in commands("thresholds.md"))
    assert "certified for 75% accuracy" in final.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for words in commands(page):
        parser_for(words[0]).parse_args(words)
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in DOCS.glob("*.md") if f"docs/{page.name}" not in readme] == []


def test_every_command_is_listed_and_has_help(rehear_cli, capsys):
    overview = rehear_cli("--help").stdout
    for name in COMMANDS:
        parser_for(name)([name, "--help"])
        assert f"Usage: rehear {name}" in capsys.readouterr().out
        assert f"  {name} " in overview
    assert "did you mean 'evaluate'" in rehear_cli("evalute", status=2).stderr
