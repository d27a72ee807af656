"""Count plays and totals by artist, so that a file given twice, or two that overlap, count once."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from rehear.music.identity import Artist, Mention, by_artist, is_placeholder, valid_mbid
from rehear.music.listening import Activity, Snapshot, SourceArtist

T = TypeVar("T")

_DAY = 86_400
_TREND_DAYS = 28
"""Whole weeks, so that both periods have as many weekends."""
_EARLIEST, _LATEST = 365 * _DAY, 2**33
"""Last.fm puts imported plays of unknown date in 1970. A number past the latest is not a time in seconds."""
_TRACK_BITS = 32


class Plays:
    """Single plays, at eight bytes each: the minute and a hash of the title, which together tell a repeat."""

    def __init__(self) -> None:
        self._leading: defaultdict[Mention, array[int]] = defaultdict(lambda: array("q"))
        self._guesting: defaultdict[Mention, array[int]] = defaultdict(lambda: array("q"))

    def add(self, artist: Mention, title: str | None, time: float, *, guest: bool = False) -> None:
        """A guest shares a play that is already counted for the artist who is credited first."""
        if not 0 <= time < _LATEST:
            raise ValueError("its time is not in seconds since 1970")
        plays = (self._guesting if guest else self._leading)[artist]
        if time < _EARLIEST:
            plays.append(-1 - len(plays))  # Nothing tells such a play from a repeat, so each one counts.
        else:
            plays.append(int(time) // 60 << _TRACK_BITS | hash(title) % 2**_TRACK_BITS)

    def times(self) -> Iterator[tuple[Mention, list[int]]]:
        """When each mention was played, in seconds. A play of unknown date is before 1970."""
        for artist, plays in (*self._leading.items(), *self._guesting.items()):
            if not is_placeholder(artist[0]):
                yield artist, [(play >> _TRACK_BITS) * 60 for play in plays]

    def before(self, time: float) -> "Plays":
        """Only those that are known to be earlier."""
        earlier, limit = Plays(), int(time) // 60 << _TRACK_BITS
        for kept, whole in ((earlier._leading, self._leading), (earlier._guesting, self._guesting)):
            for artist, plays in whole.items():
                if dated := [play for play in plays if 0 <= play < limit]:
                    kept[artist].extend(dated)
        return earlier

    def snapshot(self, source: str) -> Snapshot:
        artists = []
        by_day: Counter[int] = Counter()
        for identity, mentions in _grouped(dict.fromkeys([*self._leading, *self._guesting])).items():
            led = {play for mention in mentions for play in self._leading.get(mention, ())}
            by_day.update((play >> _TRACK_BITS) * 60 // _DAY for play in led)
            count = len(led.union(*(self._guesting.get(mention, ()) for mention in mentions)))
            name, _ = min(mentions, key=lambda mention: (-len(self._leading.get(mention, ())), mention[0]))
            artists.append(SourceArtist(name, count, identity.mbid))
        return Snapshot(source, artists, _activity(by_day))


class ArtistTotals:
    """Counts that a service has already made, for whole artists or for their albums and tracks."""

    def __init__(self) -> None:
        self._counts: defaultdict[Mention, list[tuple[Hashable, int]]] = defaultdict(list)
        self._genres: defaultdict[Mention, set[str]] = defaultdict(set)

    def add(self, artist: Mention, count: int, item: Hashable = None, genres: Iterable[str] = ()) -> None:
        """An artist's items are added up. The same item seen again keeps its highest count."""
        self._counts[artist].append((item, count))
        self._genres[artist].update(genres)

    def snapshot(self, source: str) -> Snapshot:
        artists = []
        for identity, mentions in _grouped(self._counts).items():
            counts = sorted((pair for mention in mentions for pair in self._counts[mention]), key=lambda pair: pair[1])
            genres = sorted({genre for mention in mentions for genre in self._genres[mention]})
            if (total := sum(dict(counts).values())) > 0:
                artists.append(SourceArtist(min(name for name, _ in mentions), total, identity.mbid, genres))
        return Snapshot(source, artists)


def listed(value: list[T] | T | None) -> list[T]:
    """Several services send a lone item in place of a list of one, and nothing in place of an empty list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _grouped(mentions: Iterable[Mention]) -> dict[Artist, list[Mention]]:
    named = [mention for mention in mentions if not is_placeholder(mention[0])]
    return by_artist(named, lambda mention: (mention[0], valid_mbid(mention[1])))


def _activity(by_day: Counter[int]) -> list[Activity]:
    """Two whole periods that end with the last play, and all before them. A calendar month would be cut short."""
    if not by_day:
        return []
    end = max(by_day) + 1
    first_dated = min((day for day in by_day if day > 0), default=end)
    starts = [end - 2 * _TREND_DAYS, end - _TREND_DAYS] if end - first_dated >= 2 * _TREND_DAYS else []
    return [
        Activity(sum(count for day, count in by_day.items() if start <= day < stop), start * _DAY, stop * _DAY)
        for start, stop in zip([min(by_day), *starts], [*starts, end], strict=True)
    ]


@dataclass
class Gathered:
    spotify_extended: Plays = field(default_factory=Plays)
    spotify_recent: Plays = field(default_factory=Plays)
    spotify_top: defaultdict[str, dict[int, SourceArtist]] = field(default_factory=lambda: defaultdict(dict))
    """Each time range's artists by position."""
    spotify_saved: ArtistTotals = field(default_factory=ArtistTotals)
    spotify_banned: set[str] = field(default_factory=set)
    lastfm_plays: Plays = field(default_factory=Plays)
    lastfm_top: ArtistTotals = field(default_factory=ArtistTotals)
    listenbrainz_plays: Plays = field(default_factory=Plays)
    listenbrainz_top: ArtistTotals = field(default_factory=ArtistTotals)
    listenbrainz_activity: list[Activity] = field(default_factory=list)
    subsonic_albums: ArtistTotals = field(default_factory=ArtistTotals)
    subsonic_starred: ArtistTotals = field(default_factory=ArtistTotals)
    snapshots: list[Snapshot] = field(default_factory=list)
    uncounted: set[str] = field(default_factory=set)
    """Why records that were read gave no play, to be said if none did."""

    def plays(self) -> dict[str, Plays]:
        """The only sources with dates, by the names of their fields."""
        return {name: source for name, source in vars(self).items() if isinstance(source, Plays)}
