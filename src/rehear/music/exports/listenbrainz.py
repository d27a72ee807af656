"""ListenBrainz's export, and its API's listens and statistics."""

from msgspec import Struct

from rehear.music.exports.tallies import Gathered, listed
from rehear.music.identity import Mention
from rehear.music.listening import Activity
from rehear.music.profile import Count
from rehear.toolkit import loads


class _Credit(Struct):
    artist_credit_name: str
    artist_mbid: str | None = None


class _Identified(Struct):
    artist_mbids: list[str | None] | str | None = None


class _Mapping(_Identified):
    artists: list[_Credit] | None = None


class _Metadata(Struct):
    artist_name: str
    track_name: str | None = None
    mbid_mapping: _Mapping | None = None
    additional_info: _Identified | None = None


class _Listen(Struct):
    track_metadata: _Metadata
    listened_at: float | None = None


class _TopArtist(Struct):
    artist_name: str
    listen_count: int
    artist_mbid: str | None = None


class _Bucket(Struct):
    listen_count: Count
    from_ts: int
    to_ts: int


class _Payload(Struct):
    listens: list[_Listen] = []
    artists: list[_TopArtist] = []
    listening_activity: list[_Bucket] = []
    last_updated: int | None = None


class _ListenBrainzResponse(Struct):
    payload: _Payload


def read_listen(document: bytes, into: Gathered) -> None:
    _add(loads(document, _Listen), into)


def read_response(document: bytes, into: Gathered) -> None:
    payload = loads(document, _ListenBrainzResponse).payload
    for listen in payload.listens:
        _add(listen, into)
    for artist in payload.artists:
        into.listenbrainz_top.add((artist.artist_name, artist.artist_mbid), artist.listen_count)
    # Buckets that had not begun yet are zero, and would read as a fall. Ranges overlap, so only the fullest is kept.
    begun = [each for each in payload.listening_activity if each.from_ts <= (payload.last_updated or each.from_ts)]
    activity = [Activity(each.listen_count, each.from_ts, each.to_ts) for each in begun]
    into.listenbrainz_activity = max(
        activity, into.listenbrainz_activity, key=lambda buckets: sum(each.listen_count for each in buckets)
    )


def _add(listen: _Listen, into: Gathered) -> None:
    if listen.listened_at is None:  # It is playing now.
        return
    for position, artist in enumerate(_credited(listen.track_metadata)):
        into.listenbrainz_plays.add(artist, listen.track_metadata.track_name, listen.listened_at, guest=position > 0)


def _credited(track: _Metadata) -> list[Mention]:
    if track.mbid_mapping and track.mbid_mapping.artists:
        return [(credit.artist_credit_name, credit.artist_mbid) for credit in track.mbid_mapping.artists]
    given = (each.artist_mbids for each in (track.mbid_mapping, track.additional_info) if each)
    mbids: list[str | None] = listed(next(filter(None, given), None))
    # Several ids belong to a joint credit, which is none of those artists.
    return [(track.artist_name, mbids[0] if len(mbids) == 1 else None)]
