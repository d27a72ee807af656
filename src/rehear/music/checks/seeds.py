"""Checks on `select_seeds` and `find_similar`."""

from collections.abc import Sequence
from copy import deepcopy
from random import Random
from typing import Any

from rehear.music.checks.probe import MBID_1, MBID_2, SECRET, Probe, expect
from rehear.music.identity import Artist
from rehear.music.profile import ListeningPatterns, ProfileArtist, TasteProfile
from rehear.music.seeds import Discovery
from rehear.toolkit import dumps

_LIBRARY = [Artist(f"owned {n}") for n in range(40)]


def _profile(names: Sequence[str], weights: Sequence[float | None] = ()) -> TasteProfile:
    pairs = zip(names, weights or [None] * len(names), strict=True)
    artists = [ProfileArtist(name=name, play_count=1, taste_weight=weight, source="test") for name, weight in pairs]
    return TasteProfile(top_artists=artists, top_genres=[], listening_patterns=ListeningPatterns(0, "stable"))


def _seeds(probe: Probe, profile: TasteProfile, limit: int, **options: Any) -> list[str]:
    options = {"library": [], "library_ratio": 0.3, "random": probe.random.random} | options
    return [seed["name"] for seed in probe.call(list[dict[str, Any]], profile, limit=limit, **options)]


def cap(probe: Probe) -> None:
    expect("seeds", [_seeds(probe, _profile(names), 2) for names in ("ABC", "D", "")], [["A", "B"], ["D"], []])


def changed_profile(probe: Probe) -> None:
    found = [_seeds(probe, _profile(names, [0.9, 0.1]), 1) for names in ("AB", "BA")]
    expect("the seed before and after a change of taste", found, [["A"], ["B"]])


def rotation(probe: Probe) -> None:
    found = {"".join(_seeds(probe, _profile("ABCDE", [0.3, 0.2, 0.2, 0.2, 0.1]), 2)) for _ in range(100)}
    expect("pairs in 100 draws", sorted(found), ["AB", "AC", "AD"])


def controlled_randomness(probe: Probe) -> None:
    first, second = (
        _seeds(probe, _profile("ABCDEFGHIJKL", [0.05] * 12), 12, random=Random(1).random) for _ in range(2)
    )
    expect("seeds from the same numbers", second, first)


def unweighted(probe: Probe) -> None:
    before = probe.random.getstate()
    expect("order", _seeds(probe, _profile("DCBA", [None, None, 0, 0]), 4), list("DCBA"))
    expect("random numbers were drawn", probe.random.getstate() != before, False)


def inputs_unchanged(probe: Probe) -> None:
    profile, library = _profile("ABCDEF", [0.1] * 6), list(_LIBRARY)
    before = deepcopy((profile, library))
    _seeds(probe, profile, 5, library=library)
    expect("the inputs", (profile, library), before)


def duplicates(probe: Probe) -> None:
    profile = _profile(["Zoé Ana", "ZOE\u0301  ANA", "The Zoé Ana"])
    library = [Artist("zoé ana"), Artist("Twin", MBID_1), Artist("Twin", MBID_2)]
    expect("distinct artists", len(_seeds(probe, profile, 9, library=library)), 4)


def library_slots(probe: Probe) -> None:
    profile = _profile([f"heard {n}" for n in range(40)])
    for limit, slots in ((1, 1), (15, 5), (35, 11)):
        seeds = _seeds(probe, profile, limit, library=list(_LIBRARY))
        expect(f"library seeds among {limit}", sum(name.startswith("owned") for name in seeds), slots)


def underfilled(probe: Probe) -> None:
    expect(
        "seeds with a small library", len(_seeds(probe, _profile("ABCD"), 4, library=_LIBRARY[:1], library_ratio=1)), 4
    )
    expect("seeds with a short history", len(_seeds(probe, _profile("A"), 4, library=list(_LIBRARY))), 4)


def failing_source(probe: Probe) -> None:
    def failing(artist: Artist) -> list[str]:
        if artist.name == "A":
            return ["Y"]
        raise OSError(SECRET)

    sources = probe.services({"bad": failing, "none": None, "good": lambda _: ["X"]})
    found = probe.call(Discovery, _profile("ABC").top_artists, sources)
    expect("the sound source's suggestions", sum(each.source == "good" for each in found.suggestions), 3)
    expect("failures", list(found.failures), ["bad"])
    expect("a secret was reported", SECRET.encode() in dumps(found), False)


_CHOICE = [cap, changed_profile, rotation, controlled_randomness, unweighted, inputs_unchanged, duplicates]
BY_FUNCTION = {"select_seeds": [*_CHOICE, library_slots, underfilled], "find_similar": [failing_source]}
