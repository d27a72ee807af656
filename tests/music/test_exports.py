import json
import zipfile
from pathlib import Path

import pytest

from rehear import RehearError, arrays
from rehear.jsonio import dumps
from rehear.music.exports import formats, read_exports
from rehear.music.listening import analyze

ONE, TWO = (f"abcdef00-0000-0000-0000-00000000000{digit}" for digit in "12")
PLAYS = [("Zoé", 1), ("Zoé", 2), ("Bo", 3)]
COUNTS = {"Zoé": 2, "Bo": 1}
P = "PRIVATE"


def private(names):
    return dict.fromkeys(names.split(), P)


def extended(artist, day=1, **fields):
    play = {"ts": f"2024-01-0{day}T10:00:00Z", "ms_played": 30_000, "master_metadata_album_artist_name": artist}
    hidden = "platform conn_country ip_addr ip_addr_decrypted user_agent_decrypted username master_metadata_track_name"
    return play | private(hidden) | fields


def scrobble(artist, day):
    return {"artist": {"#text": artist}, "date": {"uts": f"17000{day}0000"}} | private("name url")


def listen(artist, time, **metadata):
    track = {"artist_name": artist, "track_name": P, "additional_info": private("media_player origin_url")} | metadata
    return {"listened_at": time, "user_name": P, "track_metadata": track}


def top_artists(time_range, *names, offset=0):
    items = [{"name": name, "popularity": 50, "genres": [f"{name} wave"], "type": "artist"} for name in names]
    return {"items": items, "href": f"/v1/users/{P}/top/artists?time_range={time_range}", "offset": offset}


def subsonic(**response):
    return {"subsonic-response": {"status": "ok", "serverVersion": P, **response}}


def statistics(**payload):
    return {"payload": {"user_id": P, **payload}}


# Every value that must stay in the export is PRIVATE.
EXPORTS = {
    "spotify-extended": json.dumps([extended(*play) for play in PLAYS], indent=2),
    "spotify-account": [
        {"endTime": f"2024-01-0{d} 10:00", "artistName": a, "trackName": P, "msPlayed": 60000} for a, d in PLAYS
    ],
    "spotify-library": {
        "tracks": [{"artist": "Zoé"} | private("album track uri")],
        "albums": [{"artist": "Zoé", "album": P}],
        "artists": [{"name": "Bo", "uri": P}],
        "shows": [private("name publisher")],
    },
    "spotify-playlists": {
        "playlists": [
            {"name": P, "items": [{"track": {"artistName": a, "trackName": f"{P}{d}"}}, {"track": None}]}
            for a, d in PLAYS * 2
        ]
    },
    "lastfm-headerless": "".join(f'{a},{P},"{P}, too",0{d}\xa0Jan 2024 10:00\r\n' for a, d in PLAYS),
    "lastfm-titled": f"{P}\n\nUTS;Artist;Track#{P}\n"
    + "".join(f"17000{d}0000;{a};{P}\n" for a, d in PLAYS)
    + f";Playing Now;{P}\n",
    "lastfm-written-times": "uts,utc_time,artist,artist_mbid,album,album_mbid,track,track_mbid\n"
    + "".join(f',"0{d} Jan 2024, 10:00",{a},,{P},{ONE},{P},{TWO}\n' for a, d in PLAYS),
    "lastfm-top": {
        "topartists": {
            "artist": [{"name": a, "playcount": str(n), "mbid": "", "url": P} for a, n in COUNTS.items()],
            "@attr": {"user": P},
        }
    },
    "lastfm-pages": [{"recenttracks": {"track": scrobble(*play), "@attr": {"user": P}}} for play in PLAYS],
    "lastfm-bare-pages": [[scrobble(*play)] for play in PLAYS],
    "lastfmstats": {
        "username": P,
        "scrobbles": [{"artist": a, "date": int(f"17000{d}0000000")} | private("track album") for a, d in PLAYS],
    },
    "listenbrainz-lines": "\n".join(json.dumps(listen(a, 1.7e9 + d * 99)) for a, d in PLAYS),
    "listenbrainz-array": [listen(a, 1_700_000_000 + d * 99) for a, d in PLAYS],
    "listenbrainz-api": statistics(listens=[listen("Now", None)] + [listen(a, 1.7e9 + d * 99) for a, d in PLAYS]),
    "listenbrainz-top": statistics(artists=[{"artist_name": a, "listen_count": n} for a, n in COUNTS.items()]),
    "subsonic-xml": '<subsonic-response xmlns="urn:x"><albumList2>'
    + "".join(f'<album id="{P}{d}" name="{P}" artist="{a}" playCount="1"/>' for a, d in PLAYS)
    + "</albumList2></subsonic-response>",
    "subsonic-folders": subsonic(
        albumList={"album": [{"id": str(d), "title": P, "isDir": True, "artist": a, "playCount": 1} for a, d in PLAYS]}
    ),
    "subsonic-json": subsonic(
        albumList2={
            "album": [{"id": d, "name": P, "artist": a, "playCount": 1, "musicBrainzId": ONE} for a, d in PLAYS]
            + [{"id": 9, "artist": "Never Played"}, {"id": 8, "artist": "Various Artists", "playCount": 7}]
        }
    ),
}
UNCOUNTED = {
    "spotify-top": top_artists("short_term", "Zoé", "Bo"),
    "subsonic-stars": subsonic(
        starred2={"artist": {"name": "Zoé"} | private("id starred"), "song": [{"artist": "Bo"} | private("title path")]}
    ),
}


def saved(*exports, encoding="utf-8"):
    paths = [Path(f"export-{n}") for n in range(len(exports))]
    for path, export in zip(paths, exports, strict=True):
        path.write_text(export if isinstance(export, str) else json.dumps(export), encoding, newline="")
    return paths


def rows(*exports):
    return [row for each in read_exports(*saved(*exports)).snapshots for row in each.artists]


def counts(*paths):
    return {row.name: row.play_count for each in read_exports(*paths).snapshots for row in each.artists}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("kind", EXPORTS)
def test_each_format_counts_once(kind, encoding):
    assert counts(*saved(EXPORTS[kind], encoding=encoding) * 2) == COUNTS


@pytest.mark.parametrize("kind", EXPORTS | UNCOUNTED)
def test_a_reader_keeps_nothing_private(kind):
    kept = dumps(read_exports(*saved((EXPORTS | UNCOUNTED)[kind]))).decode()
    assert "Zoé" in kept
    assert not any(text in kept for text in (P, ONE, TWO))


def test_the_commands_show_and_save_nothing_private(rehear_cli, project):
    with zipfile.ZipFile(f"{P}.zip", "w") as archive:
        for path in saved(*(EXPORTS | UNCOUNTED).values(), private("username email birthdate")):
            archive.write(path, f"{P}/{path}.json")
    shown = [rehear_cli("recs", "profile", f"{P}.zip", "--out", "me.json"), rehear_cli("recs", "seeds", f"{P}.zip")]
    for text in [(project / "me.json").read_text("utf-8"), *(done.stdout + done.stderr for done in shown)]:
        assert "Zoé" in text
        assert not any(hidden in text for hidden in (P, "2024", "17000"))


def test_spotify_skips_podcasts_and_private_sessions_do_not_count():
    ignored = [extended(None), extended("Skipped", ms_played=29_999), extended("Secret", incognito_mode=True)]
    assert counts(*saved([*ignored, extended("Bo")])) == {"Bo": 1}
    with pytest.raises(RehearError, match="No artist has a play that counts"):
        rows(ignored)


def test_spotifys_top_lists_score_the_best_rank_over_pages_and_ranges():
    found = rows(
        top_artists("long_term", "C", offset=2), top_artists("long_term", "A", "B"), top_artists("short_term", "B")
    )
    assert {row.name: row.preference_score for row in found} == {"A": 1, "B": 1, "C": 1 / 3}


def test_overlapping_views_are_not_added_but_lend_their_genres():
    history = read_exports(*saved(EXPORTS["spotify-account"], EXPORTS["spotify-extended"], UNCOUNTED["spotify-top"]))
    found = [(each.name, each.play_count, each.genres) for each in analyze(history.snapshots).top_artists]
    assert found == [("Zoé", 2, ["Zoé wave"]), ("Bo", 1, ["Bo wave"])]
    assert history.notes[0] == "Left out Spotify's one-year history, which overlaps Spotify's extended history."


def test_a_joint_credit_is_one_listen_and_a_play_for_each_artist():
    credits = [{"artist_credit_name": "A", "artist_mbid": ONE}, {"artist_credit_name": "B", "artist_mbid": TWO}]
    listens = [
        listen("A & B", 1.7e9, mbid_mapping={"artists": credits}),
        listen("B", 1.7e9 + 99, mbid_mapping=None),
        listen("A with B", 1.7e9 + 999, additional_info={"artist_mbids": [ONE, TWO]}),
        listen("Alias of B", 1.7e9 + 9999, additional_info={"artist_mbids": TWO}),
    ]
    profile = analyze(read_exports(*saved(listens)).snapshots)
    assert {each.mbid: each.play_count for each in profile.top_artists} == {TWO: 3, ONE: 1, None: 1}
    assert profile.listening_patterns.total_listens == 4


def test_listenbrainz_activity_leaves_out_periods_that_have_not_begun():
    buckets = [{"from_ts": n, "to_ts": n + 1, "listen_count": count} for n, count in enumerate([10, 20, 0])]
    exports = saved(EXPORTS["listenbrainz-top"], statistics(listening_activity=buckets, last_updated=1))
    patterns = analyze(read_exports(*exports).snapshots).listening_patterns
    assert (patterns.total_listens, patterns.recent_trend) == (30, "increasing")


@pytest.mark.parametrize(
    ("days", "trend"), [([0, 40, 60, 70], "increasing"), ([0, 20, 21, 70], "decreasing"), ([40, 69, 70], "stable")]
)
def test_the_trend_of_plays_needs_two_whole_periods(days, trend):
    history = read_exports(*saved([listen("A", 1.7e9 + day * 86_400) for day in days]))
    patterns = analyze(history.snapshots).listening_patterns
    assert (patterns.total_listens, patterns.recent_trend) == (len(days), trend)


def test_lastfmstats_and_the_api_tell_of_the_same_plays():
    assert counts(*saved(EXPORTS["lastfmstats"], EXPORTS["lastfm-pages"])) == COUNTS


@pytest.mark.parametrize(
    ("export", "cause"),
    [
        (subsonic(albumList={"album": [{"id": "1", "artist": "Bo", "playCount": 0}]}), "type=frequent"),
        (subsonic(albumList2={"album": [{"id": "1", "artist": "Bo"}]}), "type=frequent"),
        ({"username": P, "scrobbles": []}, "lists no plays"),
        ([extended("Bo", ms_played=5)], "under 30 seconds"),
    ],
)
def test_an_export_without_plays_is_refused_with_its_own_cause(export, cause):
    with pytest.raises(RehearError, match=cause) as refusal:
        read_exports(*saved(export))
    assert ("Spotify" in str(refusal.value)) == isinstance(export, list)


def test_subsonic_stars_weigh_alike_beside_the_albums():
    stars = subsonic(starred2={"artist": [{"name": 311, "musicBrainzId": ONE}], "song": [{"artist": "B"}] * 3})
    album = {"id": 1, "artists": [{"name": "C"}, {"name": "D"}], "genres": [{"name": "dub"}], "playCount": 4}
    profile = analyze(read_exports(*saved(stars, subsonic(albumList2={"album": album}))).snapshots)
    assert [
        (each.name, each.mbid, each.taste_weight, each.preference_basis, each.genres) for each in profile.top_artists
    ] == [
        ("C", None, 0.5, "source-weight", ["dub"]),
        ("D", None, 0.5, "source-weight", ["dub"]),
        ("311", ONE, 0.5, "membership", None),
        ("B", None, 0.5, "membership", None),
    ]


def test_a_folder_is_read_to_any_depth_without_its_hidden_and_foreign_files(project):
    files = {
        "listens/2024/1.jsonl": json.dumps(listen("A", 1.7e9)),
        "user.json": json.dumps(private("username")),
        "listens/._1.jsonl": "\0\5",
        ".trash/1.jsonl": json.dumps(listen("Deleted", 1.7e9)),
        "ReadMe.pdf": "\0",
    }
    for name, text in files.items():
        (project / "me" / name).parent.mkdir(parents=True, exist_ok=True)
        (project / "me" / name).write_text(text, "utf-8")
    with zipfile.ZipFile("me/more.zip", "w") as archive:
        archive.writestr("2.jsonl", json.dumps(listen("B", 1.7e9)))
    assert counts("me") == {"A": 1, "B": 1}


@pytest.mark.parametrize(
    ("export", "message"),
    [
        ("", "is empty"),
        ({"hello": 1}, "Found no listening history"),
        ({"error": 10, "message": P}, "Last.fm's error 10"),
        (subsonic(error={"code": 40, "message": P}), "Subsonic's error 40"),
        ({"href": "", "items": [{"name": P, "type": "track"}]}, "top artists instead"),
        ([listen("A", 1.7e9), listen("A", 1.7e12)], "record 2: its time is not in seconds"),
        ("artist,track,date\nA,B,01/02/2024 10:00\n", "line 2: the time '01/02/2024 10:00'"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a/>', "XML entities"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("a" * 2**20, "a line is over the limit", id="long"),
    ],
)
def test_a_bad_export_is_refused_with_its_name_and_cause(export, message):
    with pytest.raises(RehearError, match=message) as refusal:
        rows(export)
    assert "export-0" in str(refusal.value)
    assert P not in str(refusal.value)


@pytest.mark.parametrize(
    ("limit", "kind"),
    [
        ("MAX_RECORD_BYTES", "listenbrainz-lines"),
        ("MAX_RECORD_BYTES", "spotify-extended"),
        ("MAX_XML_BYTES", "subsonic-xml"),
        ("MAX_UNPACKED_BYTES", "lastfm-top"),
    ],
)
def test_an_export_past_a_size_limit_is_refused(monkeypatch, limit, kind):
    with zipfile.ZipFile("me.zip", "w") as archive:
        archive.write(*saved(EXPORTS[kind]), "export.json")
    monkeypatch.setattr(formats, limit, 100)
    with pytest.raises(RehearError, match="the limit of"):
        counts("me.zip")


@pytest.mark.parametrize("paged", [False, True])
def test_an_array_is_read_in_pieces_and_a_cut_one_is_refused(monkeypatch, paged):
    monkeypatch.setattr(arrays, "_CHUNK", 256)
    monkeypatch.setattr(formats, "MAX_RECORD_BYTES", 4096)
    plays = [scrobble("Bo", 1) | {"name": f'}}, {{"artist": {n}'} for n in range(300)]
    text = json.dumps([plays[n : n + 3] for n in range(0, 300, 3)] if paged else plays)
    assert counts(*saved(text)) == {"Bo": 300}
    with pytest.raises(RehearError, match="truncated"):
        rows(text[:-9])
