"""Checks on `generate_playlist` and `latest_generation`."""

import io
import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from rehear.music.checks.probe import MBID_1, MBID_2, SECRET, Probe, expect
from rehear.music.identity import Artist
from rehear.music.jobs import Generation, Job
from rehear.music.playlists import Candidate, Hit, Playlist, PlaylistConfig
from rehear.toolkit import dumps

_NOW = datetime(2026, 1, 1, tzinfo=UTC)
_SUMMARY = {
    "requestedArtistCount": 0,
    "resolvedArtistCount": 0,
    "includedArtistCount": 0,
    "trackCount": 0,
    "outcomes": [],
}


def _found(artist: Artist, limit: int) -> list[Hit]:
    return [Hit([artist.name], f"song {n}", f"id-{n}", n) for n in range(3)]


def _empty(artist: Artist, limit: int) -> list[Hit]:
    return []


def _unrelated(artist: Artist, limit: int) -> list[Hit]:
    return [Hit([f"{artist.name} Tribute"], "cover", "id", 99)]


def _failing(artist: Artist, limit: int) -> list[Hit]:
    raise OSError(SECRET)


def _made(probe: Probe, size: int = 3, mbids: Sequence[str] = (MBID_1,), **providers: Any) -> Playlist:
    candidates = [Candidate("A", mbid, 1 - n / 10, status="approved", approved_at=_NOW) for n, mbid in enumerate(mbids)]
    config = PlaylistConfig("weekly_digest", size, ("spotify", "deezer"))
    playlist: Playlist = probe.call(Playlist, candidates, config, probe.services(providers), now=_NOW)
    return playlist


def _result(probe: Probe, **providers: Any) -> tuple[list[str], list[str]]:
    made = _made(probe, **providers)
    return [each.status for each in made.resolution.outcomes], sorted({track.source for track in made.tracks})


def no_provider(probe: Probe) -> None:
    expect("outcome and sources", _result(probe), (["unavailable"], []))


def empty_lookup(probe: Probe) -> None:
    expect("outcome and sources", _result(probe, spotify=_empty), (["unmatched"], []))


def upstream_error(probe: Probe) -> None:
    expect("outcome and sources", _result(probe, spotify=_failing, deezer=_empty), (["error"], []))


def fallback(probe: Probe) -> None:
    expect("after an error", _result(probe, spotify=_failing, deezer=_found), (["resolved"], ["deezer"]))
    expect("with two providers", _result(probe, deezer=_found, spotify=_found), (["resolved"], ["spotify"]))


def unrelated_results(probe: Probe) -> None:
    expect("alone", _result(probe, spotify=_unrelated), (["unmatched"], []))
    expect(
        "before MusicBrainz", _result(probe, spotify=_unrelated, musicbrainz=_found), (["resolved"], ["musicbrainz"])
    )


def crowded_results(probe: Probe) -> None:
    made = _made(probe, spotify=lambda artist, n: _unrelated(artist, n) * 3 + _found(artist, n))
    expect(
        "tracks behind more popular ones", [track.track_name for track in made.tracks], ["song 2", "song 1", "song 0"]
    )


def secrets_in_logs(probe: Probe) -> None:
    log = logging.StreamHandler(io.StringIO())
    logging.root.addHandler(log)
    try:
        _made(probe, spotify=_failing)
    finally:
        logging.root.removeHandler(log)
    expect("a provider's error text was logged", SECRET in log.stream.getvalue(), False)


def size_cap(probe: Probe) -> None:
    made = _made(probe, 5, (MBID_1, MBID_2), spotify=_found)
    summary = made.resolution
    expect("tracks", [track.track_name[-1] for track in made.tracks], list("21021"))
    found = [(each.status, each.resolved_track_count, each.included_track_count) for each in summary.outcomes]
    expect("outcomes of two namesakes", found, [("resolved", 3, 3), ("resolved", 3, 2)])


def counters(probe: Probe) -> None:
    summary = _made(
        probe, 5, (MBID_1, MBID_2), spotify=lambda artist, n: _found(artist, n) if artist.mbid == MBID_1 else []
    ).resolution
    found = (
        summary.requested_artist_count,
        summary.resolved_artist_count,
        summary.included_artist_count,
        summary.track_count,
    )
    expect("selected, resolved, included and tracks", found, (2, 1, 1, 3))


def limited(probe: Probe) -> None:
    artists = [Artist("A", MBID_1), Artist("A", MBID_2)]
    summary = probe.call(Playlist, artists, PlaylistConfig(size=1), probe.services({"spotify": _found})).resolution
    expect("outcomes", [each.status for each in summary.outcomes], ["resolved", "limited"])
    expect("resolved and included", (summary.resolved_artist_count, summary.included_artist_count), (2, 1))


def _job(number: int, user: str = "me", resolution: Any = _SUMMARY) -> Job:
    return Job(number, "mix", user, "failed", _NOW, resolution=resolution, error=SECRET)


def owned_detail(probe: Probe) -> None:
    older = Job(4, "mix", "me", "completed", _NOW - timedelta(days=1))
    elsewhere = Job(5, "another mix", "me", "completed", _NOW)
    found = probe.call(Any, [_job(1), _job(2), _job(3, "other"), older, elsewhere], "mix", "me")
    expect("the job", found["jobId"], 2)
    expect("the job's error was exposed", SECRET.encode() in dumps(found), False)


def no_history(probe: Probe) -> None:
    expect("generation", [probe.call(Any, jobs, "mix", "me") for jobs in ([], [_job(1, "other")])], [None, None])


def unusable_summary(probe: Probe) -> None:
    outcome = {"artistName": "A", "status": "lost", "resolvedTrackCount": 0, "includedTrackCount": 0}
    faults: list[dict[str, Any]] = [{"trackCount": -1}, {"trackCount": 0.5}, {"outcomes": [outcome]}]
    for summary in (None, "text", *(_SUMMARY | fault for fault in faults)):
        expect("resolution", probe.call(Generation, [_job(1), _job(2, "me", summary)], "mix", "me").resolution, None)


_LOOKUPS = [no_provider, empty_lookup, upstream_error, fallback, unrelated_results, crowded_results, secrets_in_logs]
BY_FUNCTION = {
    "generate_playlist": [*_LOOKUPS, size_cap, counters],
    "resolve_artists": [limited],
    "latest_generation": [owned_detail, no_history, unusable_summary],
}
