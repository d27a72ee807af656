"""Checks on `analyze`."""

import math
import sys

from rehear.music.checks.probe import MBID_1, MBID_2, Probe, expect
from rehear.music.listening import Activity, Snapshot
from rehear.music.listening import SourceArtist as Row
from rehear.music.profile import TasteProfile

_DECIMALS = 14
_SHAPES = ((60, 30, 10), (5, 5, 5), (0, 9, 0), (1, 8, 1))


def _analyzed(probe: Probe, *sources: list[Row]) -> TasteProfile:
    profile: TasteProfile = probe.call(TasteProfile, [Snapshot(f"source-{n}", rows) for n, rows in enumerate(sources)])
    return profile


def _rounded(weight: float | None) -> float | None:
    return weight and round(weight, _DECIMALS)  # None stays, since it is what JSON makes of NaN.


def _weights(probe: Probe, *sources: list[Row]) -> list[tuple[str, float | None]]:
    return [(each.name, _rounded(each.taste_weight)) for each in _analyzed(probe, *sources).top_artists]


def _genre_weights(probe: Probe, *sources: list[Row]) -> list[tuple[str, float | None]]:
    return [(each.name, _rounded(each.weight)) for each in _analyzed(probe, *sources).top_genres]


def _expect_same(probe: Probe, what: str, changed: list[list[Row]], original: list[list[Row]]) -> None:
    for kind, weights in (("artist", _weights), ("genre", _genre_weights)):
        expect(f"{kind} weights {what}", dict(weights(probe, *changed)), dict(weights(probe, *original)))


def _rows(*scores: float) -> list[Row]:
    pairs = zip("ABCD", scores, strict=False)
    return [Row(name, 7, genres=[f"genre {name}"], preference_score=score) for name, score in pairs]


def shares(probe: Probe) -> None:
    sources = [Row("A", 60), Row("B", 30), Row("C", 10)], [Row("B", 2), Row("D", 2)]
    expect(
        "the highest share in any source", _weights(probe, *sources), [("A", 0.6), ("B", 0.5), ("D", 0.5), ("C", 0.1)]
    )
    expect("raw counts", [each.play_count for each in _analyzed(probe, *sources).top_artists], [60, 2, 2, 10])


def rescaling(probe: Probe) -> None:
    for shape in _SHAPES:
        for unit in (1e300, 1e-200):
            _expect_same(probe, f"in units of {unit}", [_rows(*(n * unit for n in shape))], [_rows(*shape)])


def repeats(probe: Probe) -> None:
    for shape in _SHAPES:
        rows = _rows(*shape)
        _expect_same(probe, "with a repeated row", [rows + rows[:1]], [rows])
        _expect_same(probe, "with a repeated source", [rows, rows], [rows])


def order(probe: Probe) -> None:
    for shape in _SHAPES:
        rows, other = _rows(*shape), _rows(1, 2)
        _expect_same(probe, "in reverse", [other, rows[::-1]], [rows, other])
        weights = [weight or 0 for _, weight in _weights(probe, other, rows[::-1])]
        expect("weights, strongest first", weights, sorted(weights, reverse=True))


def extreme_scores(probe: Probe) -> None:
    expect(
        "the largest floats", _weights(probe, _rows(sys.float_info.max, sys.float_info.max)), [("A", 0.5), ("B", 0.5)]
    )
    invalid = _rows(0, -1, math.nan, math.inf)
    expect("invalid scores", dict(_weights(probe, invalid)), dict.fromkeys("ABCD", 0))
    expect("genres without evidence", _genre_weights(probe, invalid), [])


def identities(probe: Probe) -> None:
    for what, rows, count in (
        ("namesakes", [Row("A", 3, MBID_1), Row("A", 2, MBID_2), Row("A", 1)], 3),
        ("aliases", [Row("A", 3, MBID_1), Row("B", 2, MBID_1)], 1),
        ("malformed MBIDs", [Row("A", 3, "none"), Row("B", 2, "none")], 2),
    ):
        expect(f"artists among {what}", [len(_weights(probe, given)) for given in (rows, rows[::-1])], [count, count])
    apart = [Row("A", 1, MBID_1), Row("A", 1)], [Row("A", 1, MBID_2)]
    expect("namesakes from two sources", len(_weights(probe, *apart)), 3)


def genres(probe: Probe) -> None:
    rows = [Row("A", 4), Row("B", 4, genres=["Dub; 17", "dub"]), Row("C", 2), Row("C", 1, genres=["2 tone"])]
    expect("genre weights", _genre_weights(probe, rows), [("dub", 1), ("2 tone", 0.5)])
    expect("an untagged artist's weight", dict(_weights(probe, rows)).get("A"), 0.4)


def new_snapshot(probe: Probe) -> None:
    _analyzed(probe, [Row("A", 9)])
    expect("a changed snapshot", _weights(probe, [Row("B", 1)]), [("B", 1)])
    expect("no sources", _weights(probe), [])


def trends(probe: Probe) -> None:
    for last, trend in ((120, "increasing"), (105, "stable"), (80, "decreasing")):
        found = probe.call(
            TasteProfile, [Snapshot("a", [], [Activity(last, 1, 2), Activity(100, 0, 1)])]
        ).listening_patterns
        expect("total and trend", (found.total_listens, found.recent_trend), (100 + last, trend))


def ranks(probe: Probe) -> None:
    found = probe.call(Snapshot, "spotify", [[Row("A", 1), Row("B", 99)], None, [Row("A", 1)]])
    expect("scores", {row.name: row.preference_score for row in found.artists}, {"A": 1, "B": 0.5})


BY_FUNCTION = {
    "analyze": [shares, rescaling, repeats, order, extreme_scores, identities, genres, new_snapshot, trends],
    "ranked_snapshot": [ranks],
}
