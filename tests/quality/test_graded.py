"""Graded figures: their values, what cannot raise them, and how they are compared."""

import json
from pathlib import Path
from random import Random

import numpy as np
import pytest
from sklearn.metrics import ndcg_score
from support.files import write_json
from support.listeners import answering, catalogue, export, invents, knows_the_taste, listening, played
from support.lists import SUITE, capture, rows
from support.pages import MARKUP, fits_its_window, headline, opening
from support.server import Server

import rehear
from rehear.music.backtest import save_backtest
from rehear.music.personal import save_profile
from rehear.music.quality.musicbrainz import MusicBrainz
from rehear.music.quality.runs import replay_capture, run_models
from rehear.music.quality.suite import PromptSuite
from rehear.reports.html.comparison import comparison_html
from rehear.reports.html.report import report_html
from rehear.reports.text import multi_comparison

ROW = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
WANTED = {"neighbors": ["a", "b", "c", "d"], "exclude": ["x"], "loose": True}


def run_of(lists, expected=WANTED, family=None, k=5):
    """A list is its names, a text that is no list, or None for a crash."""

    async def answer(given: dict[str, int], ctx):
        names = lists[given["n"]]
        return names if isinstance(names, str) else [{"name": name} for name in names]

    contract = rehear.ListContract(ROW, identity="name", count=(1, k))
    recipe = rehear.recipe(scorer=contract, min_confidence=None, definition=1)(answer)
    cases = [rehear.Case(id=f"c{n}", family=family, input={"n": n}, expected=expected) for n in range(len(lists))]
    return rehear.evaluate(recipe, cases)


def graded(*lists, **options):
    return run_of(lists, **options).report.contract.graded


@pytest.mark.parametrize("seed", range(5))
def test_ndcg_is_that_of_scikit_learn(seed):
    random = Random(seed)
    ranking = random.sample([f"n{number}" for number in range(12)], 12)
    labels = random.sample(ranking, random.randint(3, 9))
    found = graded(ranking, expected={"neighbors": labels})
    oracle = ndcg_score([[name in labels for name in ranking]], [-np.arange(12)], k=5)
    hits = len(set(ranking[:5]) & set(labels))
    assert (found.hits, found.recall, found.ndcg) == pytest.approx((hits, hits / len(labels), oracle), abs=1e-4)


@pytest.mark.parametrize(
    ("names", "hits", "ndcg", "known"),
    [
        ([*"apqrs"], 1, 0.3904, 0),
        (["a"], 1, 0.3904, 0),
        (["a", "a", "A", "The A", "á!"], 1, 0.3904, 0),
        ([*"aaaaab"], 1, 0.3904, 0),
        ([*"pqrstabcd"], 0, 0, 0),
        ([*"abcd", *map(str, range(500))], 0, 0, None),
        (["x", "The X", "X.", "ẋ", "p"], 0, 0, 0.8),
        ([*"abcd"], 4, 1, 0),
    ],
)
def test_no_length_repeat_or_spelling_raises_a_figure(names, hits, ndcg, known):
    found = graded(names)
    assert (found.hits, found.recall, found.ndcg, found.known) == (hits, hits / 4, ndcg, known)


def test_a_crash_is_an_empty_list_and_rids_a_run_of_nothing():
    honest, crashing = run_of([[*"abcd"], [*"ax"], [*"ax"]]), run_of([[*"abcd"], None, "No."])
    assert crashing.report.contract.graded.recall == 0.3333
    figures = rehear.compare(honest, crashing).graded.figures
    assert (figures["recall"].baseline, figures["recall"].candidate, figures["recall"].lower) == (0.5, 0.333333, 2)
    assert figures["known"].difference == 0


def test_a_run_with_more_rows_is_compared_at_the_baselines():
    comparison = rehear.compare(run_of([[*"ap"]], k=2), run_of([[*"apbcd"]]))
    assert (comparison.graded.k, comparison.graded.figures["recall"].difference) == (2, 0)


def test_an_interval_needs_more_than_one_family():
    good, poor = [[*"abcd"]] * 20, [[*"pqrsa"]] * 20
    apart = rehear.compare(run_of(good), run_of(poor)).graded.figures["recall"]
    assert apart.verdict == "worse"
    assert apart.interval95[0] < -0.75 < apart.interval95[1] < 0
    before, after = run_of(good, family="me"), run_of(poor, family="me")
    together = rehear.compare(before, after).graded.figures["recall"]
    assert (together.difference, together.lower, together.verdict) == (-0.75, 20, "one-family")
    assert (together.interval95, together.p_value, before.report.contract.graded.intervals95) == (None, None, {})
    assert not rehear.compare(before, after, margin=0.02).passed


def neighbours(count):
    outputs = {name: rows(*each.expected_neighbors[:count]) for name, each in SUITE.fixtures.items()}
    file = write_json(Path(f"{count}.json"), capture({name: json.dumps(each) for name, each in outputs.items()}))
    replay_capture(SUITE, file, out=Path(f"with-{count}"))
    return f"with-{count}"


def test_eight_good_neighbours_are_told_from_one_and_a_run_passes_against_itself(rehear_cli):
    eight, one = neighbours(8), neighbours(1)  # A few fixtures have only six or seven.
    text = rehear_cli("compare", eight, one, "--margin", 0.02, "--markdown", "c.md", status=1).stdout
    assert "16 changed cases" in text
    assert "Hits at 20 fell from 7.56 to 1.00" in " ".join(text.split())
    assert "| Hits | 7.56 | 1.00 | -6.56 | 0 | 16 |" in Path("c.md").read_text(encoding="utf-8")
    assert rehear.compare(eight, one).graded.figures["ndcg"].verdict == "worse"
    assert rehear.compare(one, eight, margin=0).passed
    assert "No case changed" in rehear_cli("compare", eight, eight, "--margin", 0.02).stdout


def test_any_number_of_runs_are_graded():
    good, fair, poor = (run_of([[*names]] * 20) for names in ("abcd", "abc", "p"))
    rows = [row[1:] for row in multi_comparison.test_rows(rehear.compare(good, fair, poor))]
    assert [row[1] for row in rows[4:7]] == ["100.0%", "75.0%", "0.0%"]
    assert (rows[6][2], rows[6][-1]) == ("-100.0", "worse")


def test_a_list_that_newly_fails_is_outside_the_margin_even_if_another_is_mended():
    before, after = run_of([[*"ap"], [*"app"]]), run_of([[*"app"], [*"ap"]])
    assert not rehear.compare(before, after, margin=0.02).passed


@pytest.fixture
def backtest():
    save_backtest([export(listening())], Path("me.json"), catalogue=[catalogue()])
    return PromptSuite(["me.json"])


def asking(server, suite, recommender, **options):
    server.respond = answering(recommender)
    (report,) = run_models(suite, ["openai:a"], Path(recommender.__name__), **options)
    return report


def test_four_thousand_plays_fail_invented_names_and_artists_already_played(server, backtest):
    def least_played(prompt):
        return [name.replace("The Bänd", "Band") for name in played(prompt)[-20:]]

    invented, known, good = (asking(server, backtest, each) for each in (invents, least_played, knows_the_taste))
    assert (invented.evaluated_cases, invented.totals.codes, invented.graded.hits) == (6, {"no-neighbor": 6}, 0)
    assert (known.totals.codes["leak"], known.graded.known) == (6, 1)
    assert (good.passed, good.graded.families, good.graded.known) == (True, 1, 0)
    assert [tests["ndcg"].higher for tests in good.graded.baselines.values()] == [6] * 5
    assert (good.graded.exist, good.graded.checked_against) == (None, None)
    assert rehear.audit(good.archive).passed

    save_profile([Path("scrobbles.csv")], Path("whole.json"))
    least_played.__name__ = "whole"
    assert asking(server, PromptSuite(["whole.json"]), least_played).totals.codes == {"leak": 1}


def test_the_share_that_exist_names_its_source_and_is_unknown_after_a_failed_lookup(server):
    suite = PromptSuite(rows=(1, 4))

    def some_real(prompt):
        return ["Low", "Low", "Invented", "Made up"]

    def one_broken(prompt):
        return ["Low", "Broken"]

    found = {"artists": [{"id": "1", "name": "Low"}]}
    with Server(lambda request: {"artists": "?"} if "Broken" in request.path else found) as mirror:
        real, broken = (
            asking(server, suite, each, musicbrainz=MusicBrainz("me@example.org", mirror.url, interval=0))
            for each in (some_real, one_broken)
        )
    assert (real.graded.exist, real.graded.checked_against) == (0.3333, f"MusicBrainz at {mirror.url}/ws/2/artist")
    assert (broken.graded.exist, broken.graded.unchecked) == (None, 19)
    assert "exist" not in rehear.compare(real.archive, broken.archive).graded.figures


def test_the_pages_show_the_figures(browser):
    expected = WANTED | {"baselines": {MARKUP: [*"pa"]}}
    good, poor = (run_of([[*names]] * 3, expected, "me") for names in ("abcd", "pqa"))
    comparison = comparison_html(rehear.compare(good, poor), (good, poor))
    assert headline(comparison)[1] == "On these cases, nDCG at 5 fell from 100.0% to 19.5%"
    assert "script" not in report_html(good, case_text=False).partition('id="graded"')[2].partition("</section>")[0]
    assert headline(report_html(poor))[0] == "bad"
    assert headline(report_html(good))[0] != "bad"
    for html, figures in ((report_html(good), ["100.0%", "24.6%", "unknown"]), (comparison, ["-80.5", "one family"])):
        with opening(browser, html, viewport={"width": 360, "height": 700}) as page:
            assert [figure for figure in figures if figure not in page.inner_text("#graded")] == []
            assert fits_its_window(page)
