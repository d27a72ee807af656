"""The catalog site, as `rehear docs --site` builds it in a new project."""

import html
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.files import write_json
from support.pages import PHONE, click, fits_its_window

import rehear
from rehear import catalog


@pytest.fixture
def site(project):
    rehear.init(project)
    rehear.docs(site="site")
    return project / "site"


def test_every_recipes_command_and_code_run(site, server, capsys):
    pages = {file.stem: file.read_text(encoding="utf-8") for file in site.glob("*.html") if file.stem != "index"}
    assert pages.keys() == {*catalog.RECIPES, *rehear.docs().evidence}
    own = json.loads(Path("evals/triage/cases.jsonl").read_bytes().splitlines()[0])  # It has no example.
    write_json("input.json", own["input"])
    for name, page in pages.items():
        command, code = (html.unescape(text) for text in re.findall(r"<pre .*?>(.*?)</pre>", page, re.DOTALL))
        shell = f'PATH="{Path(sys.executable).parent}:$PATH"; {command}'
        result = json.loads(subprocess.run(["sh", "-c", shell], capture_output=True, check=True).stdout)
        assert all(f"<code>{field}</code>" in page.partition('id="result"')[2] for field in result), name
        exec(code, made := {})
        assert capsys.readouterr().out == f"{made['result']}\n"


def test_a_recipe_is_found_by_its_purpose_and_back_keeps_the_search(site, each_browser):
    page = each_browser.new_page(viewport=PHONE)
    page.goto((site / "index.html").as_uri())
    expect(page.locator(".recipes li")).to_have_count(len(catalog.RECIPES) + 1)
    assert fits_its_window(page)
    page.fill("#search", "legal actions")
    expect(page.locator("h2:visible, h3:visible")).to_have_text(["Others", "game-action"])
    page.evaluate("addEventListener('unload', () => {})")  # So that the page is loaded again, not thawed.
    click(page, "text=game-action")
    expect(page.locator("#input")).to_contain_text("legalActions")
    assert fits_its_window(page)
    page.go_back()
    expect(page.locator("h3:visible")).to_have_text(["game-action"])
    expect(page.locator("#search")).to_have_value("legal actions")
    page.close()
