"""A history cut at several dates. What came before a cut is the profile, and the artists found after it the labels."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, NamedTuple

from rehear import RehearError
from rehear.music.baselines import Baselines
from rehear.music.exports import gather, history_of
from rehear.music.exports.tallies import Gathered
from rehear.music.files import check_new, write_new
from rehear.music.identity import by_artist, valid_mbid
from rehear.music.library import Library, read_library
from rehear.music.listening import analyze
from rehear.music.personal import check_id
from rehear.music.profile import Fixture, TasteProfile, fits_fixture, fixture_profile
from rehear.toolkit import loose_key, pretty

MAX_CUTS = 50
_DAY = 86_400
_FIRST_CUT, _LAST_CUT = 0.5, 0.85
"""As shares of the plays: enough before for a profile, and enough after for the listener to return."""
_OWN_COLLECTION = 0.8
"""A catalogue of which the listener has played a greater share was chosen by them, and partly after the cuts."""


class Backtest(NamedTuple):
    fixtures: list[Fixture]
    notes: list[str]


class _Mention(NamedTuple):
    name: str
    mbid: str | None
    first: int
    last: int


class _Heard(NamedTuple):
    """One artist over the whole history, under every spelling."""

    names: list[str]
    first: int
    last: int


def save_backtest(
    exports: Sequence[Path],
    out: Path,
    *,
    cuts: int | None = None,
    at: Sequence[date] = (),
    catalogue: Sequence[Path] = (),
    library: Sequence[Path] = (),
    id: str = "personal",
) -> Backtest:
    """Write a new fixture file, with a fixture for each date in `at`, or else for 6 `cuts` at dates that it chooses."""
    check_new(out)
    check_id(id)
    if at and cuts is not None:
        raise RehearError("Give --cuts or --at, not both.")
    if not 1 <= (count := len(at) or (6 if cuts is None else cuts)) <= MAX_CUTS:
        raise RehearError(f"A back-test has 1 to {MAX_CUTS} cuts, not {count}.")
    found, listed, owned = gather(*exports), read_library(*catalogue), read_library(*library)
    mentions = [
        _Mention(name.strip(), valid_mbid(mbid), min(times), max(times))
        for plays in found.plays().values()
        for (name, mbid), times in plays.times()
        if fits_fixture(name)
    ]
    heard = _heard(mentions)
    if all(artist.last < 0 for artist in heard):
        raise RehearError("A back-test needs plays with their dates, which top lists, stars and libraries do not have.")
    if catalogue and not listed.artists():
        raise RehearError(f"The catalogue {catalogue[0]} names no artist.")
    _refuse_own_collection(listed, heard)
    baselines, fixtures, notes = Baselines(listed), [], []
    aliases = {artist.names[0]: artist.names[1:] for artist in heard if len(set(map(loose_key, artist.names))) > 1}
    for day in sorted(set(at)) or _spread(found, count):
        cut = datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
        later = [artist.names[0] for artist in heard if cut <= artist.first <= artist.last - _DAY]
        profile = _profile_before(cut, found, mentions, owned, listed)
        if not profile.top_artists:
            notes.append(f"Left out {day}: nothing was played before it.")
        elif not later:
            notes.append(f"Left out {day}: no artist was first played after it, and again a day or more later.")
        else:
            fixtures.append(
                Fixture(
                    id=f"{id}-{day}",
                    family=id,
                    cohort="personal",
                    description=f"A listener's own history, cut at {day}.",
                    profile=profile,
                    expected_neighbors=[],
                    later_artists=later,
                    aliases=aliases,
                    baselines=baselines.of(profile),
                )
            )
    if not fixtures:
        raise RehearError(f"No cut can be tested. {notes[0]}")
    write_new(out, pretty(fixtures))
    return Backtest(fixtures, notes)


def _heard(mentions: list[_Mention]) -> list[_Heard]:
    """In the order of their first plays. A list names artists without MBIDs, so namesakes are one artist here."""
    by_key: dict[str, _Heard] = {}
    for group in by_artist(mentions, lambda mention: mention[:2]).values():
        parts = [_Heard([name], first, last) for name, _, first, last in group]
        parts += [by_key[key] for name, *_ in group if (key := loose_key(name)) in by_key]
        parts.sort(key=lambda part: (part.first, part.names))
        names = list(dict.fromkeys(name for part in parts for name in part.names))
        by_key |= dict.fromkeys(map(loose_key, names), _Heard(names, parts[0].first, max(part.last for part in parts)))
    distinct = {artist.names[0]: artist for artist in by_key.values()}
    return sorted(distinct.values(), key=lambda artist: (artist.first, artist.names))


def _spread(found: Gathered, count: int) -> list[date]:
    """Evenly by plays and not by time, since a history may have long gaps."""
    times = sorted({time for plays in found.plays().values() for _, own in plays.times() for time in own})
    dated = times[bisect_left(times, 0) :]
    shares = (_FIRST_CUT + (_LAST_CUT - _FIRST_CUT) * number / max(count - 1, 1) for number in range(count))
    return sorted({datetime.fromtimestamp(dated[int(share * len(dated))], UTC).date() for share in shares})


def _profile_before(
    cut: float, found: Gathered, mentions: list[_Mention], owned: Library, catalogue: Library
) -> TasteProfile:
    """Top lists, stars and bans tell of the day of the export, so they have no part in it, and lend it no genres."""
    earlier: dict[str, Any] = {name: plays.before(cut) for name, plays in found.plays().items()}
    snapshots = history_of(Gathered(**earlier)).snapshots
    profile = fixture_profile(analyze(snapshots, library_genres=owned.genres, cached_genres=catalogue.genres))
    # Weights leave out undated plays, a second spelling and a source that overlaps a better one. All were played.
    named = set(map(loose_key, profile.played()))
    for name in sorted(mention.name for mention in mentions if mention.first < cut):
        if loose_key(name) not in named:
            named.add(loose_key(name))
            profile.other_artists.append(name)
    return profile


def _refuse_own_collection(catalogue: Library, heard: list[_Heard]) -> None:
    played = {loose_key(name) for artist in heard for name in artist.names}
    listed = {loose_key(artist.name) for artist in catalogue.artists()}
    if len(listed & played) > _OWN_COLLECTION * len(listed):
        raise RehearError(
            f"The listener has played {len(listed & played):,} of the catalogue's {len(listed):,} artists, so it would "
            "tell the baselines what came after a cut. Give a catalogue that owes nothing to this listener. "
            "Their own collection can supply genres as --library."
        )
