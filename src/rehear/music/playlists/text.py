"""Playlist results for a terminal."""

from rehear.music.playlists.jobs import Generation
from rehear.music.playlists.resolution import Resolution
from rehear.phrasing import plural
from rehear.reports.text.layout import table


def resolution_text(resolution: Resolution) -> str:
    if not resolution.outcomes:
        return "No recommendation fits this strategy. Audition takes pending ones, and the others approved ones."
    rows = [
        (each.artist_name, each.status, each.resolved_track_count, each.included_track_count)
        for each in resolution.outcomes
    ]
    return (
        f"{plural(resolution.track_count, 'track')}. Artists: {resolution.requested_artist_count} selected, "
        f"{resolution.resolved_artist_count} with tracks, {resolution.included_artist_count} included.\n\n"
    ) + table("<<>>", [("Artist", "Outcome", "Found", "Included"), *rows])


def generation_text(generation: Generation | None) -> str:
    if generation is None:
        return "This user has never generated this playlist."
    summary = resolution_text(generation.resolution) if generation.resolution else "It has no summary."
    return f"Job {generation.job_id}: {generation.status}.\n{summary}"
