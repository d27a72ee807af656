"""Spotify's account data, its extended history, and its API's top artists."""

from urllib.parse import parse_qs, urlsplit

from msgspec import Struct

from rehear.music.exports.tallies import Gathered
from rehear.music.files import unix_time
from rehear.music.listening import SourceArtist
from rehear.toolkit import Record, loads

_SHORTEST_PLAY_MS = 30_000
_UNCOUNTED = "Podcasts, private sessions and Spotify plays under 30 seconds do not count."


class _ExtendedPlay(Struct):
    ts: str
    ms_played: float | None = None
    master_metadata_album_artist_name: str | None = None
    master_metadata_track_name: str | None = None
    incognito_mode: bool | None = None


class _RecentPlay(Record):
    end_time: str
    ms_played: float | None = None
    artist_name: str | None = None
    track_name: str | None = None


class _Saved(Record):
    artist: str | None = None
    album: str | None = None
    track: str | None = None


class _SpotifyArtist(Record):
    name: str
    popularity: int = 0
    genres: list[str] = []


class _Library(Record):
    tracks: list[_Saved] = []
    albums: list[_Saved] = []
    artists: list[_SpotifyArtist] = []
    banned_artists: list[_SpotifyArtist] = []


class _PlaylistTrack(Record):
    artist_name: str | None = None
    album_name: str | None = None
    track_name: str | None = None


class _PlaylistItem(Record):
    track: _PlaylistTrack | None = None


class _Playlist(Record):
    items: list[_PlaylistItem] = []


class _Playlists(Record):
    playlists: list[_Playlist]


class _TopItem(_SpotifyArtist):
    type: str = "artist"


class _TopPage(Record):
    items: list[_TopItem]
    href: str
    offset: int = 0


def read_extended_play(document: bytes, into: Gathered) -> None:
    play = loads(document, _ExtendedPlay)
    artist = play.master_metadata_album_artist_name  # None for podcasts and audiobooks.
    if artist and (play.ms_played or 0) >= _SHORTEST_PLAY_MS and not play.incognito_mode:
        into.spotify_extended.add((artist, None), play.master_metadata_track_name, unix_time(play.ts))
    else:
        into.uncounted.add(_UNCOUNTED)


def read_recent_play(document: bytes, into: Gathered) -> None:
    play = loads(document, _RecentPlay)
    if play.artist_name and (play.ms_played or 0) >= _SHORTEST_PLAY_MS:
        into.spotify_recent.add((play.artist_name, None), play.track_name, unix_time(play.end_time))
    else:
        into.uncounted.add(_UNCOUNTED)


def read_library(document: bytes, into: Gathered) -> None:
    library = loads(document, _Library)
    for saved in library.tracks + library.albums:
        into.spotify_saved.add((saved.artist or "", None), 1, (saved.album, saved.track))
    for followed in library.artists:
        into.spotify_saved.add((followed.name, None), 1)
    into.spotify_banned.update(banned.name for banned in library.banned_artists)


def read_playlists(document: bytes, into: Gathered) -> None:
    for playlist in loads(document, _Playlists).playlists:
        for track in filter(None, (item.track for item in playlist.items)):
            into.spotify_saved.add((track.artist_name or "", None), 1, (track.album_name, track.track_name))


def read_top_artists(document: bytes, into: Gathered) -> None:
    page = loads(document, _TopPage)
    time_range = parse_qs(urlsplit(page.href).query).get("time_range", ["medium_term"])[0]
    for position, item in enumerate(page.items, page.offset):
        if item.type != "artist":
            raise ValueError("it lists tracks or albums; save the top artists instead")
        into.spotify_top[time_range][position] = SourceArtist(item.name, item.popularity, genres=item.genres)
