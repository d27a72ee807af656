"""From recommended artists to a playlist, with an account of what became of each artist."""

from rehear.music.playlists.jobs import Generation, Job, JobFolder, latest_generation
from rehear.music.playlists.m3u import as_m3u
from rehear.music.playlists.resolution import (
    UNPACED,
    Outcome,
    Pace,
    Playlist,
    Resolution,
    generate_playlist,
    resolve_artists,
)
from rehear.music.playlists.selection import Candidate, PlaylistConfig, read_candidates, select_artists
from rehear.music.playlists.tracks import Hit, Track, TrackProvider

__all__ = [
    "UNPACED",
    "Candidate",
    "Generation",
    "Hit",
    "Job",
    "JobFolder",
    "Outcome",
    "Pace",
    "Playlist",
    "PlaylistConfig",
    "Resolution",
    "Track",
    "TrackProvider",
    "as_m3u",
    "generate_playlist",
    "latest_generation",
    "read_candidates",
    "resolve_artists",
    "select_artists",
]
