from random import Random

from hypothesis import given
from hypothesis import strategies as st

from rehear.music.identity import Artist
from rehear.music.listening import Snapshot, SourceArtist, analyze
from rehear.music.seeds import select_seeds

NAMES = st.lists(st.sampled_from("aAbBcdef"))


@given(NAMES, NAMES, st.integers(1, 8), st.floats(0.01, 1))
def test_seeds_fall_short_only_when_artists_run_out(heard, owned, limit, ratio):
    profile = analyze([Snapshot("test", [SourceArtist(name, 1) for name in heard])])
    seeds = select_seeds(profile, limit=limit, library=map(Artist, owned), library_ratio=ratio, random=Random(0).random)
    distinct = {name.lower() for name in heard + owned}
    assert len(seeds) == len({seed.name.lower() for seed in seeds}) == min(limit, len(distinct))


def test_ties_are_shuffled_from_the_end_and_a_name_inherits_its_only_mbid():
    profile = analyze([Snapshot("test", [SourceArtist(name, 9 if name == "A" else 1) for name in "ABCD"])])
    library = [Artist("a", "id"), Artist("B", "one"), Artist("B", "two")]
    seeds = select_seeds(profile, library=library, library_ratio=0, random=iter([0.0, 0.99]).__next__)
    assert [(seed.name, seed.mbid) for seed in seeds] == [("A", "id"), ("D", None), ("C", None), ("B", None)]
