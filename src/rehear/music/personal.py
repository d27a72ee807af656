"""From a listener's own files to a fixture that can be evaluated, or to seeds."""

import re
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, get_args

from rehear import RehearError
from rehear.music.exports import read_exports
from rehear.music.files import check_new, write_new
from rehear.music.library import read_library
from rehear.music.listening import analyze
from rehear.music.profile import FIXTURE_ID, MAX_EXCLUDED_ARTISTS, Cohort, ProfileArtist, fits_fixture, fixture_profile
from rehear.music.seeds import select_seeds
from rehear.toolkit import Record, pretty


class PersonalProfile(NamedTuple):
    fixture: dict[str, Any]
    artist_count: int
    """In the exports. The fixture holds only the strongest."""
    notes: list[str]


class Seeds(Record):
    seed_count: int
    seeds: list[ProfileArtist]
    notes: list[str]


def save_profile(
    exports: Sequence[Path], out: Path, *, library: Sequence[Path] = (), id: str = "personal", cohort: str = "personal"
) -> PersonalProfile:
    """Write a new fixture file. Besides the profile, it gets only the names of banned artists."""
    check_new(out)
    check_id(id)
    if cohort not in get_args(Cohort):
        raise RehearError(f"The cohort must be one of {', '.join(get_args(Cohort))}, not {cohort!r}.")
    owned, history = read_library(*library), read_exports(*exports)
    profile = analyze(history.snapshots, library_genres=owned.genres)
    banned = [name for name in history.banned_artists if name.strip() and fits_fixture(name)]
    fixture = {
        "id": id,
        "cohort": cohort,
        "description": "Made from a listener's own exports.",
        "profile": fixture_profile(profile),
        "expectedNeighbors": [],
        "excludedArtists": banned[:MAX_EXCLUDED_ARTISTS],
    }
    write_new(out, pretty([fixture]))
    return PersonalProfile(fixture, len(profile.top_artists), history.notes)


def check_id(id: str) -> None:
    if not re.match(FIXTURE_ID, id):
        raise RehearError(f"The id {id!r} must be lowercase letters and digits, joined by single hyphens.")


def choose_seeds(
    exports: Sequence[Path],
    *,
    limit: int = 30,
    library: Sequence[Path] = (),
    library_ratio: float = 0.3,
    seed: int | None = None,
) -> Seeds:
    history, owned = read_exports(*exports), read_library(*library).artists()
    profile = analyze(history.snapshots)
    chosen = select_seeds(profile, limit=limit, library=owned, library_ratio=library_ratio, random=Random(seed).random)
    return Seeds(len(chosen), chosen, history.notes)
