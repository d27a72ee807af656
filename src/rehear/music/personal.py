"""A listener's own profile as a fixture that can be evaluated."""

import re
from typing import Any, get_args

from rehear.errors import RehearError
from rehear.music.exports import History
from rehear.music.profile import FIXTURE_ID, MAX_EXCLUDED_ARTISTS, Cohort, TasteProfile, fits_fixture, fixture_profile


def check_labels(fixture_id: str, cohort: str) -> None:
    if not re.match(FIXTURE_ID, fixture_id):
        raise RehearError(f"The id {fixture_id!r} must be lowercase letters and digits, joined by single hyphens.")
    if cohort not in get_args(Cohort):
        raise RehearError(f"The cohort must be one of {', '.join(get_args(Cohort))}, not {cohort!r}.")


def personal_fixture(
    profile: TasteProfile, history: History, fixture_id: str = "personal", cohort: str = "personal"
) -> dict[str, Any]:
    """One entry for a fixture file. Of the history, only the names of banned artists are copied."""
    check_labels(fixture_id, cohort)
    banned = [name for name in history.banned_artists if name.strip() and fits_fixture(name)]
    return {
        "id": fixture_id,
        "cohort": cohort,
        "description": "Made from a listener's own exports.",
        "profile": fixture_profile(profile),
        "expectedNeighbors": [],
        "excludedArtists": banned[:MAX_EXCLUDED_ARTISTS],
    }
