"""Everything that the readers have found so far."""

from collections import defaultdict
from dataclasses import dataclass, field

from rehear.music.exports.tallies import Plays, Totals
from rehear.music.listening import Activity, Snapshot, SourceArtist


@dataclass
class Gathered:
    spotify_extended: Plays = field(default_factory=Plays)
    spotify_recent: Plays = field(default_factory=Plays)
    spotify_top: defaultdict[str, dict[int, SourceArtist]] = field(default_factory=lambda: defaultdict(dict))
    """Each time range's artists by position."""
    spotify_saved: Totals = field(default_factory=Totals)
    spotify_banned: set[str] = field(default_factory=set)
    lastfm_plays: Plays = field(default_factory=Plays)
    lastfm_top: Totals = field(default_factory=Totals)
    listenbrainz_plays: Plays = field(default_factory=Plays)
    listenbrainz_top: Totals = field(default_factory=Totals)
    listenbrainz_activity: list[Activity] = field(default_factory=list)
    subsonic_albums: Totals = field(default_factory=Totals)
    subsonic_starred: Totals = field(default_factory=Totals)
    snapshots: list[Snapshot] = field(default_factory=list)
    uncounted: set[str] = field(default_factory=set)
    """Why records that were read gave no play, to be said if none did."""
