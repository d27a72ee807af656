"""A playlist as a file that music players open."""

from collections.abc import Iterable

from rehear.errors import RehearError
from rehear.music.playlists.tracks import Track


def as_m3u(tracks: Iterable[Track]) -> bytes:
    """Extended M3U in UTF-8. A MusicBrainz recording has nothing to play, and is left out."""
    lines = ["#EXTM3U"]
    for track in tracks:
        deezer_url = track.deezer_id and f"https://www.deezer.com/track/{track.deezer_id}"
        if not (location := track.local_path or track.spotify_uri or deezer_url):
            continue
        if location.splitlines() != [location]:
            raise RehearError(f"M3U cannot hold the line break in the path of {track.track_name!r}.")
        lines.append(" ".join(f"#EXTINF:-1,{track.artist_name} - {track.track_name}".split()))
        lines.append(f"./{location}" if location.lstrip().startswith("#") else location)  # Or it would be a comment.
    return "\n".join([*lines, ""]).encode("utf-8", "replace")
