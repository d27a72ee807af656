"""Read a person's own Spotify, Last.fm, ListenBrainz or Subsonic export.

Each reader declares the few fields that it needs, so addresses, devices and user names are never kept.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from rehear import RehearError
from rehear.music.exports.formats import read_path
from rehear.music.exports.tallies import Gathered
from rehear.music.listening import Snapshot, membership_snapshot, ranked_snapshot
from rehear.toolkit import name_key, plural

_FEW_ARTISTS = 5


class History(NamedTuple):
    snapshots: list[Snapshot]
    """The one with the most listens first, so that it supplies the profile's total and trend."""
    banned_artists: list[str]
    """Those whom the listener told Spotify never to play."""
    notes: list[str]
    """What the listener should know about how the files were used."""


def read_exports(*paths: str | os.PathLike[str]) -> History:
    """Read files, zips and folders. Within a zip or a folder, files in no known format are passed over."""
    found = gather(*paths)
    history = history_of(found)
    if not any(snapshot.artists for snapshot in history.snapshots):
        why = " ".join(sorted(found.uncounted)) or "It lists no plays, or only placeholders such as Various Artists."
        raise RehearError(f"No artist has a play that counts in {', '.join(map(str, paths))}. {why}")
    return history


def gather(*paths: str | os.PathLike[str]) -> Gathered:
    found = Gathered()
    for path in map(Path, paths):
        if not read_path(path, found):
            if path.is_file() and not path.stat().st_size:
                raise RehearError(f"{path} is empty. If it is from ListenBrainz, your statistics are not computed yet.")
            raise RehearError(
                f"Found no listening history in {path}. Give an export from Spotify (JSON), Last.fm (JSON, or CSV "
                "with artist, track and date columns), ListenBrainz (JSON) or Subsonic (JSON or XML)."
            )
    return found


def history_of(found: Gathered) -> History:
    snapshots, notes = list(found.snapshots), []
    for views in _overlapping_views(found):
        available = [label for label, snapshot in views.items() if snapshot.artists]
        snapshots += [_with_genres(views[label], views.values()) for label in available[:1]]
        notes += [f"Left out {label}, which overlaps {available[0]}." for label in available[1:]]
    largest = max((len(snapshot.artists) for snapshot in snapshots), default=0)
    snapshots.sort(key=lambda snapshot: (-sum(bucket.listen_count for bucket in snapshot.activity), snapshot.source))
    notes += [
        f"{each.source} has only {plural(len(each.artists), 'artist')}, yet weighs as much as any other source."
        for each in snapshots
        if 0 < len(each.artists) < _FEW_ARTISTS <= largest
    ]
    return History(snapshots, sorted(found.spotify_banned), notes)


def _with_genres(snapshot: Snapshot, views: Iterable[Snapshot]) -> Snapshot:
    """A view that is left out still lends its genres: of Spotify's, only the top list has any."""
    genres = {
        name_key(row.name): row.genres for view in views if view is not snapshot for row in view.artists if row.genres
    }
    rows = [replace(row, genres=genres.get(name_key(row.name), row.genres)) for row in snapshot.artists]
    return replace(snapshot, artists=rows)


def _overlapping_views(found: Gathered) -> list[dict[str, Snapshot]]:
    """Groups of snapshots that tell of the same listening, the most detailed first."""
    windows = [[window[position] for position in sorted(window)] for window in found.spotify_top.values()]
    top_listenbrainz = replace(found.listenbrainz_top.snapshot("listenbrainz"), activity=found.listenbrainz_activity)
    return [
        {
            "Spotify's extended history": found.spotify_extended.snapshot("spotify"),
            "Spotify's one-year history": found.spotify_recent.snapshot("spotify"),
            "Spotify's top list": ranked_snapshot("spotify", windows),
            "Spotify's saved music": found.spotify_saved.snapshot("spotify"),
        },
        {
            "Last.fm's history": found.lastfm_plays.snapshot("lastfm"),
            "Last.fm's top list": found.lastfm_top.snapshot("lastfm"),
        },
        {
            "ListenBrainz's history": found.listenbrainz_plays.snapshot("listenbrainz"),
            "ListenBrainz's top list": top_listenbrainz,
        },
        {"Subsonic's album list": found.subsonic_albums.snapshot("subsonic")},
        {"Subsonic's stars": membership_snapshot("subsonic-starred", found.subsonic_starred.snapshot("").artists)},
    ]
