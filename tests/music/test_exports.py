import json
import zipfile

import pytest

from rehear import RehearError
from rehear.music.exports import read_exports

PLAYS = [("Zoé", 1), ("Zoé", 2), ("Bo", 3)]
COUNTS = [("Zoé", 2), ("Bo", 1)]
EXTENDED = [
    {"ts": f"2024-01-0{d}T10:00:00Z", "ms_played": 60000, "master_metadata_album_artist_name": a, "ip_addr": "PRIVATE"}
    for a, d in PLAYS
]
EXPORTS = {
    "extended": json.dumps(EXTENDED, indent=2),
    "account": json.dumps([{"endTime": f"2024-01-0{d} 10:00", "artistName": a, "msPlayed": 60000} for a, d in PLAYS]),
    "headerless": "".join(f"{a},Album,Song,0{d} Jan 2024 10:00\r\n" for a, d in PLAYS),
    "titled": "My plays\n\nUTS;Artist;Track\n" + "".join(f"17000{d}0000;{a};Song\n" for a, d in PLAYS) + ";Now;Song\n",
    "top": json.dumps({"topartists": {"artist": [{"name": a, "playcount": str(n), "mbid": ""} for a, n in COUNTS]}}),
    "pages": json.dumps(
        [{"recenttracks": {"track": {"artist": {"#text": a}, "date": {"uts": f"17000{d}0000"}}}} for a, d in PLAYS]
    ),
    "listens": "\n".join(
        json.dumps({"listened_at": 1.7e9 + d * 99, "track_metadata": {"artist_name": a}}) for a, d in PLAYS
    ),
    "albums": '<subsonic-response xmlns="urn:x"><albumList2>'
    + "".join(f'<album id="{d}" artist="{a}" playCount="1"/>' for a, d in PLAYS)
    + "</albumList2></subsonic-response>",
}


def counts(*paths):
    return {row.name: row.play_count for each in read_exports(*paths).snapshots for row in each.artists}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("kind", EXPORTS)
def test_each_format_counts_once(project, kind, encoding):
    (project / "export").write_text(EXPORTS[kind], encoding)
    assert counts("export", "export") == dict(COUNTS)


def test_a_long_array_is_read_whole_and_a_cut_one_is_refused(project):
    text = json.dumps([{"listened_at": 1e9 + n * 60, "track_metadata": {"artist_name": "Bo"}} for n in range(50_000)])
    (project / "a.json").write_text(text, "utf-8")
    assert counts("a.json") == {"Bo": 50_000}
    (project / "a.json").write_text(text[:-9], "utf-8")
    with pytest.raises(RehearError, match="truncated"):
        counts("a.json")


def test_from_a_zip_to_a_playlist(rehear_cli, project):
    with zipfile.ZipFile("me.zip", "w") as archive:
        for kind in ("extended", "account"):
            archive.writestr(f"{kind}.json", EXPORTS[kind])
    made = rehear_cli.json("recs", "profile", "me.zip", "--out", "me.json")
    assert made["fixture"]["profile"]["listeningPatterns"]["totalListens"] == 3
    assert b"PRIVATE" not in (project / "me.json").read_bytes()
    rehear_cli("recs", "profile", "me.zip", "--out", "me.json", status=2)
    assert rehear_cli.json("recs", "seeds", "me.zip", "--limit", 1)["seeds"][0]["name"] == "Zoé"
    (project / "library.csv").write_text("Artist,Title,Path\nbo,Song,a.flac\n", "utf-8")
    (project / "recs.json").write_text('[{"artistName": "Bo"}, {"artistName": "Cy"}]', "utf-8")
    rehear_cli("recs", "playlist", "recs.json", "--library", "library.csv", "--out", "a.m3u8", "--jobs", "jobs")
    assert (project / "a.m3u8").read_bytes().endswith(b"Bo - Song\na.flac\n")
    outcomes = rehear_cli.json("recs", "generation", "jobs")["generation"]["resolution"]["outcomes"]
    assert [each["status"] for each in outcomes] == ["resolved", "unmatched"]
    assert rehear_cli.json("recs", "generation", "jobs", "--user", "other") == {"generation": None}
