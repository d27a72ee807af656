"""Checks on `analyze`."""

import math
import sys

from rehear.music.checks.probe import MBID_1, MBID_2, Probe, expect
from rehear.music.listening import Activity, Snapshot
from rehear.music.listening import SourceArtist as Row
from rehear.music.profile import TasteProfile

_SHAPES = ((60, 30, 10), (5, 5, 5), (0, 9, 0), (1, 8, 1))


def _analyzed(probe: Probe, *sources: list[Row]) -> TasteProfile:
    profile: TasteProfile = probe.call(TasteProfile, [Snapshot(f"source-{n}", rows) for n, rows in enumerate(sources)])
    return profile


def _weights(probe: Probe, *sources: list[Row]) -> list[tuple[str, float]]:
    return [(each.name, round(each.taste_weight or 0, 12)) for each in _analyzed(probe, *sources).top_artists]


def _rows(*scores: float) -> list[Row]:
    return [Row(name, 7, preference_score=score) for name, score in zip("ABCD", scores, strict=False)]


def shares(probe: Probe) -> None:
    sources = [Row("A", 60), Row("B", 30), Row("C", 10)], [Row("B", 2), Row("D", 2)]
    expect(
        "the highest share in any source", _weights(probe, *sources), [("A", 0.6), ("B", 0.5), ("D", 0.5), ("C", 0.1)]
    )
    expect("raw counts", [each.play_count for each in _analyzed(probe, *sources).top_artists], [60, 2, 2, 10])


def rescaling(probe: Probe) -> None:
    for shape in _SHAPES:
        for unit in (1e300, 1e-200):
            expect(
                f"weights in units of {unit}",
                _weights(probe, _rows(*(n * unit for n in shape))),
                _weights(probe, _rows(*shape)),
            )


def repeats(probe: Probe) -> None:
    for shape in _SHAPES:
        rows = _rows(*shape)
        expect("weights with a repeated row", _weights(probe, rows + rows[:1]), _weights(probe, rows))
        expect("weights with a repeated source", _weights(probe, rows, rows), _weights(probe, rows))


def order(probe: Probe) -> None:
    for shape in _SHAPES:
        rows, other = _rows(*shape), _rows(1, 2)
        expect("weights in reverse", dict(_weights(probe, other, rows[::-1])), dict(_weights(probe, rows, other)))


def extreme_scores(probe: Probe) -> None:
    expect(
        "the largest floats", _weights(probe, _rows(sys.float_info.max, sys.float_info.max)), [("A", 0.5), ("B", 0.5)]
    )
    expect("invalid scores", dict(_weights(probe, _rows(0, -1, math.nan, math.inf))), dict.fromkeys("ABCD", 0))


def identities(probe: Probe) -> None:
    for what, rows, count in (
        ("namesakes", [Row("A", 3, MBID_1), Row("A", 2, MBID_2), Row("A", 1)], 3),
        ("aliases", [Row("A", 3, MBID_1), Row("B", 2, MBID_1)], 1),
        ("malformed MBIDs", [Row("A", 3, "none"), Row("B", 2, "none")], 2),
    ):
        expect(f"artists among {what}", [len(_weights(probe, given)) for given in (rows, rows[::-1])], [count, count])


def genres(probe: Probe) -> None:
    rows = [Row("A", 4), Row("B", 4, genres=["Dub; 17", "dub"]), Row("C", 2), Row("C", 1, genres=["2 tone"])]
    found = [(each.name, round(each.weight, 12)) for each in _analyzed(probe, rows).top_genres]
    expect("genre weights", found, [("dub", 1), ("2 tone", 0.5)])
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
