"""The starred items and album lists of a Subsonic or OpenSubsonic server."""

from msgspec import Struct, field

from rehear.music.exports.tallies import Gathered, listed
from rehear.music.identity import Mention
from rehear.toolkit import Record, loads

_Text = str | int
"""Some servers write a name such as 311 as a number, and XML writes every number as text."""
_UNPLAYED = (
    "Subsonic's albums count by their playCount, which here is 0 or absent: "
    "fetch getAlbumList2 with type=frequent, or getStarred2."
)


class _Named(Record):
    name: _Text = ""
    music_brainz_id: str | None = None


class _Release(Record):
    """An album or a song. Its own musicBrainzId is not the artist's, so it is not read."""

    id: _Text | None = None
    name: _Text | None = None
    artist: _Text | None = None
    artists: list[_Named] | _Named | None = None
    genre: _Text | None = None
    genres: list[_Named] | _Named | None = None
    play_count: _Text | None = None

    def credited(self) -> list[Mention]:
        return [_mention(artist) for artist in listed(self.artists)] or [(str(self.artist or ""), None)]

    def tags(self) -> list[str]:
        return [str(genre.name) for genre in listed(self.genres)] or [str(self.genre or "")]


class _Items(Record):
    artist: list[_Named] | _Named | None = None
    album: list[_Release] | _Release | None = None
    song: list[_Release] | _Release | None = None


class _Error(Record):
    code: _Text = 0


class _SubsonicResponse(Record):
    starred: list[_Items] | _Items | None = None
    starred2: list[_Items] | _Items | None = None
    album_list: list[_Items] | _Items | None = None
    album_list2: list[_Items] | _Items | None = None
    error: list[_Error] | _Error | None = None


class _Envelope(Struct):
    response: _SubsonicResponse = field(name="subsonic-response")


def read_response(document: bytes, into: Gathered) -> None:
    response = loads(document, _Envelope).response
    if errors := listed(response.error):
        raise ValueError(f"it holds Subsonic's error {errors[0].code} in place of data; fetch it again")
    for starred in listed(response.starred2 or response.starred):
        for artist in listed(starred.artist):
            into.subsonic_starred.add(_mention(artist), 1)
        for release in listed(starred.album) + listed(starred.song):
            for mention in release.credited():
                into.subsonic_starred.add(mention, 1, genres=release.tags())
    for page in listed(response.album_list2 or response.album_list):
        for album in listed(page.album):
            item = str(album.name if album.id is None else album.id)
            if not (plays := int(album.play_count or 0)):
                into.uncounted.add(_UNPLAYED)
            for mention in album.credited():
                into.subsonic_albums.add(mention, plays, item, album.tags())


def _mention(artist: _Named) -> Mention:
    return str(artist.name), artist.music_brainz_id
