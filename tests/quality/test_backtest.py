"""A history cut at dates: who is a label, who is excluded, and that nothing later reaches a profile or a baseline."""

from datetime import date
from pathlib import Path
from random import Random

import pytest
from support.files import write_json
from support.listeners import DAY, START, artist, catalogue, export, listening

from rehear import RehearError
from rehear.music.backtest import save_backtest
from rehear.music.quality.suite import PromptSuite

CUT_DAY = date(2025, 2, 1)
CUT = START + 31 * DAY
MBID = "00000000-0000-0000-0000-000000000001"


def cut(plays, *others, out="me.json", **options):
    (fixture,) = save_backtest([export(plays), *others], Path(out), at=[CUT_DAY], **options).fixtures
    return fixture


def twice(name, time=CUT + DAY, *mbid):
    return [(name, time, *mbid), (name, time + DAY, *mbid)]


def test_a_label_was_first_played_after_the_cut_and_returned_to():
    fixture = cut(
        [
            ("Old", START),
            *twice("Old"),
            *twice("On the eve", CUT - 60),
            *twice("At midnight", CUT),
            *twice("Much later", CUT + 300 * DAY),
            ("Once", CUT + DAY),
            *(("One long night", CUT + DAY + hour * 3600) for hour in range(-3, 4)),
            *twice("Various Artists"),
            ("Undated", 0),
            *twice("Undated"),
        ]
    )
    assert fixture.later_artists == ["At midnight", "Much later"]
    assert fixture.expected()["exclude"] == ["Old", "On the eve", "Undated"]
    assert fixture.profile.listening_patterns.total_listens == 2
    assert (fixture.id, fixture.family) == ("personal-2025-02-01", "personal")


@pytest.mark.parametrize(
    ("played", "variant"),
    [
        ("Björk", "Bjork"),
        ("The Beatles", "Beatles"),
        ("The Beatles", "Beatles, The"),
        ("Simon & Garfunkel", "Simon and Garfunkel"),
        ("AC/DC", "AC-DC"),
        ("Low", "Low feat. Somebody"),
        ("Nirvana", "Nirvana (band)"),
        ("MØ", "M\u200bo"),
    ],
)
def test_another_spelling_of_a_played_artist_is_no_label_and_is_known(played, variant):
    fixture = cut([(played, START), *twice(variant), *twice("New")])
    assert fixture.later_artists == ["New"]
    row = {"artistName": variant, "reasoning": "So.", "confidence": 1, "genres": []}
    mark = PromptSuite(["me.json"], rows=1).contract.mark([row], fixture.expected())
    assert [issue.code for issue in mark.issues] == ["leak", "no-neighbor"]


def test_names_that_only_look_alike_stay_apart():
    names = ["!!!", "???", "The The", "Low", "All Time Low", "カン", "ガン", "कम", "काम"]
    plays = [play for number, name in enumerate(names) for play in twice(name, CUT + number * DAY)]
    assert cut([("Old", START), *plays]).later_artists == names


def test_an_artist_is_known_under_a_later_name_and_from_another_service(project):
    spotify = [{"ts": "2025-01-05T10:00:00Z", "ms_played": 60_000, "master_metadata_album_artist_name": "Streamed"}]
    recent = [{"endTime": "2025-01-06 10:00", "msPlayed": 60_000, "artistName": "Only recently"}]
    plays = [("Kanye West", START, MBID), *twice("Ye", CUT, MBID), *twice("Streamed"), *twice("Only recently")]
    others = [write_json(project / "a.json", spotify), write_json(project / "b.json", recent)]
    fixture = cut([*plays, *twice("New")], *others)
    assert fixture.later_artists == ["New"]
    assert sorted(fixture.profile.played()) == ["Kanye West", "Only recently", "Streamed"]
    assert fixture.aliases == {"Kanye West": ["Ye"]}


@pytest.mark.parametrize("seed", range(3))
def test_nothing_after_a_cut_changes_its_profile_its_prompt_or_its_baselines(seed, project):
    random = Random(seed)
    past = [(artist(random.randrange(60)), START + random.randrange(31 * DAY)) for _ in range(200)]
    favourite = past[0][0]
    future = [
        (random.choice([favourite.upper(), artist(random.randrange(99))]), CUT + random.randrange(99 * DAY))
        for _ in range(900)
    ]
    top = {"href": "x", "items": [{"name": name, "genres": ["learnt later"]} for name in (favourite, "New")]}
    undated = [
        write_json(project / "top.json", top),
        write_json(project / "own.json", {"source": "jellyfin", "artists": [{"name": "New", "playCount": 999}]}),
    ]
    listed = [catalogue(artists=300)]
    quiet = cut([*past, *twice("New")], catalogue=listed, out="quiet.json")
    busy = cut([*future, (favourite, CUT, MBID), *past], *undated, catalogue=listed, out="busy.json")
    assert quiet.later_artists != busy.later_artists
    assert (quiet.profile, quiet.baselines) == (busy.profile, busy.baselines)
    assert PromptSuite(["quiet.json"]).prompts == PromptSuite(["busy.json"]).prompts


def test_the_baselines_and_the_collection_that_cannot_be_one(project):
    Path("c.csv").write_text("artist,genre\nHit,pop\nLow,slowcore\nCodeine,Slowcore\nUntagged,\n", encoding="utf-8")
    plays = [("Low", START), ("Al Green", START), *twice("New")]
    baselines = cut(plays, catalogue=[project / "c.csv"]).baselines
    assert baselines["history"] == ["Al Green", "Low"]
    assert (baselines["popular"], baselines["same genres"]) == (["Hit", "Codeine", "Untagged"], ["Codeine"])
    assert sorted(baselines["random"]) == ["Codeine", "Hit", "Untagged"]
    assert "Bill Withers" in baselines["bundled neighbours"][:20]
    assert "Al Green" not in baselines["bundled neighbours"]

    Path("none.csv").write_text("artist,genre\n", encoding="utf-8")
    with pytest.raises(RehearError, match="names no artist"):
        cut(plays, catalogue=[project / "none.csv"], out="other.json")
    Path("mine.csv").write_text("artist,genre\nLow,slowcore\nNew,slowcore\n", encoding="utf-8")
    with pytest.raises(RehearError, match="played 2 of the catalogue's 2 artists"):
        cut(plays, catalogue=[project / "mine.csv"], out="other.json")
    fixture = cut(plays, library=[project / "mine.csv"], out="other.json")
    assert [genre.name for genre in fixture.profile.top_genres] == ["slowcore"]
    assert list(fixture.baselines) == ["history", "bundled neighbours"]


def test_the_dates_follow_the_plays_and_not_a_stray_early_one(rehear_cli):
    export([("Stray", 1_100_000_000), *listening()])
    made = rehear_cli.json("recs", "backtest", "scrobbles.csv", "--out", "me.json")["cuts"]
    assert [round(each["listens"], -2) for each in made] == [2000, 2300, 2600, 2800, 3100, 3400]
    assert {PromptSuite(["me.json"]).case(each["id"]).family for each in made} == {"personal"}
    dated = ("--at", "1999-01-01", "--at", "2026-01-01", "--at", "2030-01-01")
    done = rehear_cli.json("recs", "backtest", "scrobbles.csv", "--out", "other.json", *dated)
    assert [each["id"] for each in done["cuts"]] == ["personal-2026-01-01"]
    assert [note[:19] for note in done["notes"]] == ["Left out 1999-01-01", "Left out 2030-01-01"]


@pytest.mark.parametrize(
    ("plays", "options", "message"),
    [
        ([("Low", 0)], {}, "needs plays with their dates"),
        ([("Low", START), *twice("Low")], {}, "No cut can be tested"),
        ([("Low", START)], {"cuts": 0}, "1 to 50 cuts"),
        ([("Low", START)], {"cuts": 2, "at": [CUT_DAY]}, "not both"),
        ([("Low", START)], {"id": "My Name"}, "lowercase"),
    ],
)
def test_what_cannot_be_back_tested(plays, options, message):
    with pytest.raises(RehearError, match=message):
        save_backtest([export(plays)], Path("me.json"), **options)
    assert not Path("me.json").exists()
