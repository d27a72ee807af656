import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rehear.music.identity import Artist
from rehear.music.library import Library, LibraryEntry, read_library
from rehear.music.listening import Activity, Snapshot, analyze, membership_snapshot, ranked_snapshot, take_snapshots
from rehear.music.listening import SourceArtist as Row
from rehear.music.profile import GenreCoverage

ONE, TWO = (f"abcdef00-0000-0000-0000-00000000000{digit}" for digit in "12")


def analyzed(*sources, **options):
    return analyze([Snapshot(f"source-{n}", rows) for n, rows in enumerate(sources)], **options)


def weights(profile):
    return [(artist.name, round(artist.taste_weight, 14)) for artist in profile.top_artists]


def test_an_artist_keeps_their_highest_share_with_that_rows_raw_count_and_basis():
    history = Snapshot("history", [Row("A", 60), Row("B", 30), Row("C", 10)])
    profile = analyze([history, membership_snapshot("stars", [Row("D", 2), Row("B", 1)])])
    assert weights(profile) == [("A", 0.6), ("B", 0.5), ("D", 0.5), ("C", 0.1)]
    assert [(each.source, each.play_count, each.preference_basis) for each in profile.top_artists] == [
        ("history", 60, "source-weight"),
        ("stars", 1, "membership"),
        ("stars", 2, "membership"),
        ("history", 10, "source-weight"),
    ]


def test_ties_go_by_source_then_name():
    assert [name for name, _ in weights(analyzed([Row("Z", 1), Row("Y", 1)], [Row("B", 1), Row("A", 1)]))] == [*"YZAB"]


@pytest.mark.parametrize("score", [0, -1, math.nan, math.inf])
def test_an_unusable_score_does_not_fall_back_on_plays(score):
    assert weights(analyzed([Row("A", 99, preference_score=score), Row("B", 1)])) == [("B", 1), ("A", 0)]


def test_ranks_take_the_best_window_and_a_repeat_holds_its_place():
    short = [Row("A", 10, genres=["dub"]), Row("a", 10), Row("B", 99)]
    snapshot = ranked_snapshot("spotify", [short, None, [Row("C", 5), Row("A", 40, genres=["Dub", "ska"])]])
    assert [(row.name, row.preference_score, row.play_count, row.genres) for row in snapshot.artists] == [
        ("A", 1, 40, ["dub", "ska"]),
        ("C", 1, 5, []),
        ("B", 1 / 3, 99, []),
    ]
    assert [each.taste_weight for each in analyze([snapshot]).top_artists] == pytest.approx([3 / 7, 3 / 7, 1 / 7])
    assert ranked_snapshot("spotify", [None, None]).artists == []


def test_aliases_merge_and_namesakes_stay_apart_across_sources():
    profile = analyzed([Row("Twin", 3, ONE.upper()), Row("twin", 1, "junk")], [Row("Twin", 1, TWO), Row("Ami", 4, ONE)])
    assert weights(profile) == [("Ami", 0.8), ("twin", 0.25), ("Twin", 0.2)]
    assert [artist.mbid for artist in profile.top_artists] == [ONE, None, TWO]


def test_each_genre_gets_its_artists_whole_weight():
    rows = [
        Row("A", 5, genres=[" Dub ;; 17", "2  Tone", "dub"]),
        Row("B", 3, genres=["DUB", "Fo\u0301ro"]),
        Row("C", 2, genres=["1999"]),
    ]
    profile = analyzed(rows)
    assert [(each.genres, each.genre_source) for each in profile.top_artists] == [
        (["Dub", "2 Tone"], "native"),
        (["DUB", "Fóro"], "native"),
        (None, None),
    ]
    found = [(genre.name, round(genre.weight, 14)) for genre in profile.top_genres]
    assert found == [("dub", 1), ("2 tone", 0.625), ("fóro", 0.375)]
    assert profile.genre_coverage == GenreCoverage(2, 1, 3)


def test_a_weaker_mention_gives_its_genres_and_the_better_genre_source():
    cached = Row("A", 9, genres=["ska"], genre_source="artist-cache")
    (artist,) = analyzed([cached, Row("A", 1, genres=["dub", "Ska"], genre_source="library")]).top_artists
    assert (artist.genres, artist.genre_source) == (["ska", "dub"], "library")


def test_the_library_then_the_cache_tags_only_untagged_artists():
    library = Library(
        [LibraryEntry("a", genre="Pop"), LibraryEntry("b", genre="Dub; 17"), LibraryEntry("C", genre="8")]
    )
    profile = analyzed(
        [Row("A", 4, genres=["ska"]), Row("B", 3), Row("C", 2), Row("D", 1)],
        library_genres=library.genres,
        cached_genres=lambda artist: [] if artist.name == "D" else ["jazz"],
    )
    assert [(each.genres, each.genre_source) for each in profile.top_artists] == [
        (["ska"], "native"),
        (["Dub"], "library"),
        (["jazz"], "artist-cache"),
        (None, None),
    ]
    assert profile.genre_coverage == GenreCoverage(3, 1, 4)


def test_the_library_follows_an_mbid_and_never_mixes_namesakes():
    library = Library(
        [
            LibraryEntry("Twin", "Loud", "1.flac", ONE, "metal"),
            LibraryEntry("Twin", "Soft", "2.flac", TWO, "folk"),
            LibraryEntry("Various Artists", "Mix", "3.flac"),
        ]
    )
    assert library.artists() == [Artist("Twin", ONE), Artist("Twin", TWO)]
    assert library.genres(Artist("Twin")) == []
    assert library.genres(Artist("Твин", TWO)) == ["folk"]
    assert [hit.title for hit in library.search(Artist("Твин", ONE), 5)] == ["Loud"]
    assert library.search(Artist("Twin", "a third"), 5) == []


@pytest.mark.parametrize(
    ("counts", "trend"),
    [
        ([100, 111], "increasing"),
        ([100, 110], "stable"),
        ([100, 90], "stable"),
        ([5, 100, 89], "decreasing"),
        ([0, 50], "stable"),
        ([50], "stable"),
    ],
)
def test_the_first_source_with_activity_gives_the_total_and_trend(counts, trend):
    activity = [Activity(count, n, n + 1) for n, count in enumerate(counts)][::-1]
    sources = [Snapshot("a", [Row("A", 999)]), Snapshot("b", [], activity), Snapshot("c", [], [Activity(7, 0, 1)])]
    patterns = analyze(sources).listening_patterns
    assert (patterns.total_listens, patterns.recent_trend) == (sum(counts), trend)


def test_a_failing_source_is_named_without_its_error_text_and_left_out(caplog):
    def failing():
        raise OSError("key=hush")

    sound = Snapshot("sound", [Row("A", 1)])
    assert take_snapshots({"broken": failing, "sound": lambda: sound}) == [sound]
    assert caplog.messages == ["The source broken failed with OSError."]


ROWS = st.builds(
    Row, st.sampled_from("aAbc"), st.integers(0, 9), st.sampled_from([None, ONE, TWO]), st.lists(st.sampled_from("xXy"))
)


@given(st.lists(st.lists(ROWS, max_size=6), max_size=3))
def test_repeats_and_order_change_nothing(sources):
    snapshots = [Snapshot(f"source-{n}", rows) for n, rows in enumerate(sources)]
    doubled = [Snapshot(each.source, each.artists[::-1] * 2) for each in snapshots[::-1] * 2]
    assert analyze(doubled) == analyze(snapshots)


@pytest.mark.parametrize("table", ['"Play\ncount",Artist\n3,Bo\n', 'Artist,"Play\ncount"\nBo,3\n'])
def test_a_header_that_wraps_is_no_artist(table):
    Path("library.csv").write_text(table, "utf-8")
    assert read_library("library.csv").artists() == [Artist("Bo")]
