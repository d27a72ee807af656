"""Listening profiles with what is expected of the recommendations for each."""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from rehear.errors import RehearError
from rehear.jsonio import read_file
from rehear.music.profile import (
    FIXTURE_ID,
    MAX_DESCRIPTION_LENGTH,
    MAX_EXCLUDED_ARTISTS,
    MAX_NAME_LENGTH,
    MAX_NEIGHBORS,
    Cohort,
    StrictRecord,
    TasteProfile,
    check_fixture_bounds,
    fits_fixture,
    trimmed_name,
)
from rehear.scoring.expectations import Expectations

BUNDLED = Path(__file__).with_name("fixtures.json")


class Fixture(StrictRecord, kw_only=True):
    id: Annotated[str, Meta(pattern=FIXTURE_ID)]
    cohort: Cohort
    description: Annotated[str, Meta(min_length=1, max_length=MAX_DESCRIPTION_LENGTH)]
    profile: TasteProfile
    expected_neighbors: Annotated[list[str], Meta(max_length=MAX_NEIGHBORS)]
    """One of them should be recommended. Empty turns that check off."""
    excluded_artists: Annotated[list[str], Meta(max_length=MAX_EXCLUDED_ARTISTS)] = []
    aliases: dict[str, list[str]] = {}
    """A name, and the other names of the same artist."""

    def __post_init__(self) -> None:
        check_fixture_bounds(self.profile)
        self.expected_neighbors = list(map(trimmed_name, self.expected_neighbors))
        self.excluded_artists = list(map(trimmed_name, self.excluded_artists))
        if not all(map(fits_fixture, [*self.expected_neighbors, *self.excluded_artists])):
            raise ValueError(f"A name is longer than {MAX_NAME_LENGTH} characters")
        self.expected()

    def expected(self) -> dict[str, Any]:
        """What the list contract is to check."""
        exclude = [*(artist.name for artist in self.profile.top_artists), *self.excluded_artists]
        return dict(msgspec.to_builtins(Expectations(exclude, self.expected_neighbors, self.aliases)))


def read_fixtures(*paths: str | os.PathLike[str]) -> list[Fixture]:
    """The fixtures of all the files, each a JSON array. Without a file, the bundled ones."""
    one_file = Annotated[list[Fixture], Meta(min_length=1)]
    fixtures = [fixture for path in paths or [BUNDLED] for fixture in read_file(Path(path), one_file, "fixture file")]
    if repeated := [name for name, count in Counter(fixture.id for fixture in fixtures).items() if count > 1]:
        raise RehearError(f"The fixture id {repeated[0]!r} is used more than once.")
    return fixtures
