"""A result goes back from a web server as it is, and a run shows itself in a notebook."""

import json
from dataclasses import dataclass
from html.parser import HTMLParser

import fastapi
import pytest
from fastapi.testclient import TestClient

import rehear
from rehear.catalog import RECIPES
from rehear.jsonio import dumps
from rehear.models.questions import Choice
from rehear.recipes.loading import load_subject
from rehear.reports.text.summary import summary


@pytest.mark.parametrize("name", sorted(RECIPES))
def test_fastapi_returns_a_catalog_result_as_the_command_prints_it(name, server):
    recipe = load_subject(name).recipe
    result = rehear.decide(recipe, recipe.example, model="jev-1.13.0")
    app = fastapi.FastAPI()
    app.get("/bare")(lambda: result)
    app.get("/typed", response_model=type(result))(lambda: result)
    client, printed = TestClient(app), json.loads(dumps(result))

    assert client.get("/bare").json() == client.get("/typed").json() == printed
    described = client.get("/openapi.json").json()["paths"]["/typed"]["get"]["responses"]["200"]
    assert described["content"]["application/json"]["schema"]["properties"].keys() >= printed.keys()


@dataclass
class Triage:
    answer: Choice


@rehear.recipe
async def triage(given: dict, ctx: rehear.Context) -> Triage:
    return Triage(await ctx.choose("Which team?", ["billing", "shipping"], state=given))


def test_fastapi_returns_a_result_that_holds_an_answer(server):
    app, decider = fastapi.FastAPI(), rehear.Decider(triage, model="jev-1.13.0")

    @app.post("/bare")
    async def bare(given: dict):
        return await decider(given)

    @app.post("/typed")
    async def typed(given: dict) -> Triage:
        return await decider(given)

    with TestClient(app) as client:
        for path in ("/bare", "/typed"):
            assert client.post(path, json={"text": "shipping 0.9"}).json()["answer"]["choice"] == "shipping"
        client.portal.call(decider.close)


def test_a_run_shows_its_summary_in_a_notebook_and_text_stays_text():
    def failing(text):
        raise ValueError(text)

    run = rehear.evaluate(failing, [{"id": "<b>", "input": {"text": "<script>&amp;"}, "expected": {"label": 1}}])
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(run._repr_html_())

    assert tags == ["pre"]
    assert "".join(texts) == f"{summary(run.report)}\n\nIn {run.path}"
    assert "<script>&amp;" in "".join(texts)
