import shlex
import sys
from collections import Counter
from typing import get_args

import pytest
from support.files import read_json, snapshot, write_json
from support.lists import SOUL, SUITE, good_answer

import rehear
from rehear.jsonio import dumps, loads
from rehear.music.profile import Cohort, TasteProfile
from rehear.music.quality.assertion import grade
from rehear.music.quality.prepare import CONFIG, prepare
from rehear.music.quality.prompt import INSTRUCTIONS, build_prompt
from rehear.music.quality.suite import BUNDLED, PromptSuite

FIRST = read_json(BUNDLED)[0]


def test_the_fixtures_cover_every_cohort_and_can_be_passed():
    cohorts = Counter(fixture.cohort for fixture in SUITE.fixtures.values())
    assert cohorts.keys() == set(get_args(Cohort)) - {"personal"}
    assert cohorts.total() >= 16
    for name, fixture in SUITE.fixtures.items():
        assert bool(fixture.expected_neighbors) != (fixture.cohort in ("cold-start", "eclectic", "sparse-history"))
        assert SUITE.contract.mark(good_answer(name), fixture.expected()).correct
        assert not any(f'"{neighbor}"' in SUITE.prompts[name] for neighbor in fixture.expected_neighbors)


def test_the_prompt_has_a_fixed_part_and_a_bounded_profile():
    assert all(prompt.startswith(INSTRUCTIONS + "\n\n") for prompt in SUITE.prompts.values())
    assert "日本語" in SUITE.prompts["japanese-city-pop"]
    assert SUITE.prompts["no-history"].count("(none known)") == 2
    artist = {"name": 'A"\nB', "mbid": "an-id", "playCount": 3, "source": "s", "genres": [*"abcdefghi"]}
    prompt = build_prompt(loads(dumps(FIRST["profile"] | {"topArtists": [artist] * 25}), TasteProfile))
    shown = [loads(line.encode()) for line in prompt.removeprefix(INSTRUCTIONS).split("\n") if line.startswith("{")]
    wanted = {"artistName": 'A"\nB', "source": "s", "seedWeight": 3, "genres": [*"abcdefgh"], "genreSource": None}
    assert shown == [wanted] * 20
    assert "20 of 25" in prompt


def test_prepare_gives_the_same_bytes_anywhere(rehear_cli, project):
    rehear_cli("recs", "prepare")
    printed = rehear_cli.json("recs", "prepare", "--out", "elsewhere")
    assert snapshot(project / "evaluation-results/recommendation-quality") == snapshot(project / "elsewhere")
    manifest = read_json(project / "elsewhere/manifest.json")
    assert printed["manifest"] == manifest
    assert manifest["cases"][0] == {"id": SOUL, "cohort": "established"}
    assert (manifest["fixtureHash"], manifest["promptHash"]) == (SUITE.fixture_hash, SUITE.prompt_hash)


def test_hashes_follow_the_content_and_not_the_way_it_was_saved(project):
    plain = PromptSuite([write_json(project / "a.json", [FIRST])])
    padded = dict(reversed(FIRST.items())) | {"expectedNeighbors": [f" {name}" for name in FIRST["expectedNeighbors"]]}
    (project / "b.json").write_bytes(b"\xef\xbb\xbf" + dumps([padded]) + b"\r\n")
    assert PromptSuite(["b.json"]).fixture_hash == plain.fixture_hash
    described = PromptSuite([write_json(project / "c.json", [FIRST | {"description": "Other."}])])
    assert (described.fixture_hash != plain.fixture_hash, described.prompt_hash) == (True, plain.prompt_hash)
    prompted = PromptSuite(["a.json"], lambda profile: "Other.")
    assert (prompted.fixture_hash, prompted.prompt_hash != plain.prompt_hash) == (plain.fixture_hash, True)


@pytest.mark.parametrize(
    ("fixtures", "message"),
    [
        ([], "length >= 1"),
        ([FIRST, FIRST], "more than once"),
        ([FIRST | {"id": "Bad_id"}], r"\.id"),
        ([FIRST | {"cohort": "pop"}], "cohort"),
        ([FIRST | {"expectedNeighbors": [" "]}], "blank"),
        ([FIRST | {"aliases": {"A": ["C"], "B": ["C"]}}], "two groups"),
        ([FIRST | {"profile": FIRST["profile"] | {"promptOverride": "x"}}], "promptOverride"),
    ],
)
def test_faulty_fixtures(project, fixtures, message):
    with pytest.raises(rehear.RehearError, match=message):
        PromptSuite([write_json(project / "f.json", fixtures)])


def test_a_builder_in_any_language(project):
    script = "import json, sys; print(json.loads(sys.stdin.buffer.read())['topArtists'][0]['name'])"
    suite = PromptSuite([write_json(project / "f.json", [FIRST])], f"cmd:{shlex.join([sys.executable, '-c', script])}")
    assert suite.prompts[SOUL].strip() == "Marvin Gaye"


@pytest.mark.parametrize(
    ("builder", "message"),
    [
        (lambda profile: profile["topArtists"][0]["name"], "failed on 'no-history': IndexError"),
        (lambda profile: None, "must return text"),
        ("cmd:no-such-program", "no-such-program"),
        ("prompts.py", "file.py:name"),
    ],
)
def test_faulty_builders(builder, message):
    with pytest.raises(rehear.RehearError, match=message):
        PromptSuite(prompt=builder)


def test_prepare_replaces_only_what_it_wrote(project):
    out = project / "out"
    prepare(SUITE, out)
    prepare(SUITE, out, [rehear.Model("openai:other")])
    assert b"openai:chat:other" in snapshot(out)[CONFIG]
    (out / CONFIG).write_bytes(b"providers: [mine]\n")
    assert prepare(SUITE, out).kept_config
    assert snapshot(out)[CONFIG] == b"providers: [mine]\n"
    write_json(project / "cases.json", ["mine"])
    with pytest.raises(rehear.RehearError, match="not written by"):
        prepare(SUITE, project)
    assert read_json(project / "cases.json") == ["mine"]


def test_the_assertion_fails_an_unknown_case(project):
    prepare(SUITE, project / "out")
    verdicts = [
        grade(good_answer(SOUL), {"vars": {"caseId": name}}, project / "out/checks.json") for name in (SOUL, "x")
    ]
    assert [(verdict["pass"], verdict["score"]) for verdict in verdicts] == [(True, 1), (False, 0)]
