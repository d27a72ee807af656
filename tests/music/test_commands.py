import json
import shlex
from pathlib import Path

import pytest
from support.docs import blocks
from support.lists import rows
from support.server import completion

from rehear.music.jobs import make_playlist, read_generation
from rehear.music.personal import choose_seeds, save_profile
from rehear.music.playlists import PlaylistConfig


@pytest.fixture(autouse=True)
def _files():
    plays = "".join(f"Artist {n},Album,Song {m},01 Jan 2024 10:00\n" for n in range(25) for m in range(n + 1))
    files = {
        "plays.csv": plays,
        "saved.json": json.dumps({"tracks": [], "albums": [], "bannedArtists": [{"name": "Banned"}]}),
        "library.csv": "Artist,Title,Path,Genre\nbo,Song,a.flac,\nArtist 24,Other,b.flac,Dub\n",
        "answer.json": json.dumps({"recommendations": [{"artistName": "Bo"}, {"artistName": "Cy"}]}),
    }
    for name, text in files.items():
        Path(name).write_text(text, "utf-8")


def test_a_profile_fits_a_fixture_and_is_never_overwritten(rehear_cli):
    made = rehear_cli.json("recs", "profile", "plays.csv", "saved.json", "--library", "library.csv", "--out", "me.json")
    assert "already exists" in rehear_cli("recs", "profile", "plays.csv", "--out", "me.json", status=2).stderr
    (fixture,) = json.loads(Path("me.json").read_bytes())
    assert fixture == made["fixture"]
    assert fixture["excludedArtists"] == ["Banned"]
    profile = fixture["profile"]
    assert [each["name"] for each in profile["topArtists"]] == [f"Artist {n}" for n in range(24, 4, -1)]
    assert profile["topGenres"] == [{"name": "dub", "weight": 1}]
    assert profile["listeningPatterns"]["totalListens"] == 325


def test_seeds_come_from_both_pools(rehear_cli):
    Path("owned.json").write_text('[{"artist": "Bo"}]', "utf-8")
    chosen = rehear_cli.json("recs", "seeds", "plays.csv", "--library", "owned.json", "--limit", 3)
    assert [each["name"] for each in chosen["seeds"]] == ["Artist 24", "Artist 23", "Bo"]


def test_a_playlist_is_saved_and_only_its_owner_sees_the_job(rehear_cli):
    rehear_cli("recs", "playlist", "answer.json", "--library", "library.csv", "--out", "a.m3u8", "--jobs", "jobs")
    assert Path("a.m3u8").read_bytes() == b"#EXTM3U\n#EXTINF:-1,Bo - Song\na.flac\n"
    outcomes = rehear_cli.json("recs", "generation", "jobs")["generation"]["resolution"]["outcomes"]
    assert [each["status"] for each in outcomes] == ["resolved", "unmatched"]
    assert rehear_cli.json("recs", "generation", "jobs", "--user", "other") == {"generation": None}


def test_a_library_without_tracks_is_refused_before_anything_is_written(rehear_cli):
    Path("library.csv").write_text("Artist,Name\nBo,Song\n", "utf-8")
    done = rehear_cli("recs", "playlist", "answer.json", "--library", "library.csv", "--jobs", "jobs", status=2)
    assert "column names" in done.stderr
    assert not Path("jobs").exists()


def test_the_example_in_the_docs_runs():
    names = {}
    exec(blocks("listening.md", "python")[0], names)
    assert len(names["seeds"]) == 10
    assert [track.local_path for track in names["playlist"].tracks] == ["a.flac"]


def test_a_profile_is_evaluated_by_the_command_that_it_suggests(server, rehear_cli):
    made = rehear_cli("recs", "profile", "plays.csv", "saved.json", "--library", "library.csv", "--out", "me.json")
    suggested = shlex.split(made.stdout.partition("Next: rehear")[2])
    server.respond = lambda request: completion(json.dumps(rows("Newcomer")))
    assert rehear_cli.json(*suggested)["cohorts"]["personal"]["passed"] == 1
    prompt = server.requests[0].body["messages"][0]["content"]
    assert [word in prompt for word in ("Artist 24", "dub", "Song 1", "flac")] == [True, True, False, False]

    server.respond = lambda request: completion(json.dumps(rows("ARTIST 24", "banned")))
    report = rehear_cli.json(*suggested, "--out", "leaky", status=1)
    assert (report["totals"]["codes"], report["totals"]["metrics"]["seedLeakCount"]) == ({"leak": 1}, 2)
    assert rehear_cli.json("replay", report["archive"])["report"]["contract"]["totals"] == report["totals"]


def test_each_command_is_a_function():
    plays, library = [Path("plays.csv")], [Path("library.csv")]
    assert save_profile(plays, Path("me.json"), id="me").artist_count == 25
    assert json.loads(Path("me.json").read_bytes())[0]["id"] == "me"
    assert [each.name for each in choose_seeds(plays, limit=2).seeds] == ["Artist 24", "Artist 23"]
    made = make_playlist(Path("answer.json"), library, PlaylistConfig(), jobs=Path("jobs"))
    assert [track.local_path for track in made.tracks] == ["a.flac"]
    assert read_generation(Path("jobs")).resolution == made.resolution
