import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from rehear import RehearError
from rehear.music import playlists
from rehear.music.identity import Artist
from rehear.music.jobs import JobFolder, as_m3u, latest_generation
from rehear.music.playlists import (
    UNPACED,
    Candidate,
    Hit,
    Pace,
    PlaylistConfig,
    generate_playlist,
    resolve_artists,
    select_artists,
)

NOW = datetime(2026, 1, 1, tzinfo=UTC)
CANDIDATES = [
    Candidate("Pending"),
    Candidate("New", genres=["Dark Ambient"], status="approved", approved_at=NOW - timedelta(days=2)),
    Candidate("Old", genres=["Dub"], status="approved", approved_at=NOW - timedelta(days=40)),
]


@pytest.mark.parametrize(
    ("config", "name"),
    [
        (PlaylistConfig(), "Pending"),
        (PlaylistConfig("weekly_digest"), "New"),
        (PlaylistConfig("rediscover"), "Old"),
        (PlaylistConfig("genre_focus", genre="dub"), "Old"),
        (PlaylistConfig("mood_mix", mood="chill"), "New"),
    ],
)
def test_each_strategy_has_its_pool(config, name):
    assert [artist.name for artist in select_artists(CANDIDATES, config, NOW)] == [name]


def found(artist, limit):
    return [Hit(["Guest", artist.name], f"song {n}", f"id-{n}", n) for n in range(4)]


def resolved(providers, *artists, strategy="weekly_digest", pace=UNPACED):
    config = PlaylistConfig(strategy, track_source_priority=("local", "deezer"))
    return resolve_artists(list(artists or [Artist("A", "mbid")]), config, providers, pace=pace)


def test_the_best_distinct_artists_fill_the_size():
    names = {"A": 0.1, "B": 0.9, "b": 0.8, "C": 0.5}
    pool = [Candidate(name, score=score, status="approved", approved_at=NOW) for name, score in names.items()]
    assert select_artists(pool, PlaylistConfig("weekly_digest", 4), NOW) == [Artist("B"), Artist("C")]


@pytest.mark.parametrize(
    ("source", "field", "order"),
    [("local", "local_path", "012"), ("deezer", "deezer_id", "321"), ("musicbrainz", "mbid", "012")],
)
def test_only_shops_rank_by_popularity_and_only_musicbrainz_is_title_only(source, field, order):
    made = resolved({source: found})
    assert [getattr(track, field) for track in made.tracks] == [f"id-{n}" for n in order]
    assert made.resolution.outcomes[0].title_only == (as_m3u(made.tracks) == b"#EXTM3U\n") == (source == "musicbrainz")


def test_musicbrainz_is_not_asked_without_an_mbid():
    assert resolved({"musicbrainz": found}, Artist("A")).resolution.outcomes[0].status == "unavailable"


def test_dashes_are_alike_but_accents_namesakes_and_blanks_do_not_match():
    hits = [
        Hit(["Jo\u2010Zoé"], "right", "1"),
        Hit(["Jo-Zoe"], "unaccented", "2"),
        Hit(["Jo-Zoé"], "namesake", "3", artist_mbids=["other"]),
        Hit(["Jo-Zoé"], " ", "4"),
        Hit(["Jo-Zoé"], "no path", ""),
    ]
    assert [track.track_name for track in resolved({"local": lambda *_: hits}, Artist("jo-zoé", "mbid")).tracks] == [
        "right"
    ]


@pytest.mark.parametrize(
    ("config", "provider"),
    [
        (PlaylistConfig(size=0), "spotify"),
        (PlaylistConfig("genre_focus"), "spotify"),
        (PlaylistConfig(track_source_priority=("tape",)), "spotify"),
        (PlaylistConfig(), "Spotify"),
    ],
)
def test_bad_settings_fail_before_any_lookup(config, provider):
    with pytest.raises(RehearError):
        generate_playlist(CANDIDATES, config, {provider: lambda *_: pytest.fail("There was a lookup.")})


def test_lookups_start_half_a_second_apart(monkeypatch):
    waits = []
    monkeypatch.setattr(playlists, "time", SimpleNamespace(monotonic=lambda: 100 + sum(waits), sleep=waits.append))
    resolve_artists([*map(Artist, "ABCD")], PlaylistConfig(), {"spotify": found})
    assert waits == [0, 0.5, 0.5, 0.5]


def test_two_lookups_run_at_once_and_keep_their_order():
    threads, last_began = set(), threading.Event()

    def first_is_slowest(artist, limit):
        threads.add(threading.get_ident())
        if artist.name == "D":
            last_began.set()
        return found(artist, limit) if artist.name != "A" or last_began.wait(30) else []

    made = resolved({"local": first_is_slowest}, *map(Artist, "ABCD"), strategy="audition", pace=Pace(interval=0))
    assert [track.artist_name for track in made.tracks] == [*"ABCD"]
    assert len(threads) == 2


def test_a_failed_export_leaves_the_summary_and_not_the_errors_text(project):
    folder, made = JobFolder("jobs"), resolved({"local": found})

    def export():
        with folder.running("mix", "me") as job:
            assert latest_generation(folder, "mix", "me").resolution is None
            folder.save(job, made)
            raise OSError("key=hush")

    with pytest.raises(OSError, match="hush"):
        export()
    generation = latest_generation(folder, "mix", "me")
    assert (generation.status, generation.resolution) == ("failed", made.resolution)
    assert b"hush" not in (project / "jobs/1.json").read_bytes()
