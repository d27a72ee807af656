"""Making a playlist from files: the M3U file, the record of each attempt, and what its owner may see of it."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from rehear import RehearError
from rehear.music import playlists
from rehear.music.files import aware, check_new, write_new
from rehear.music.library import read_library
from rehear.music.playlists import Playlist, PlaylistConfig, Resolution, Track
from rehear.toolkit import Record, dumps, loads, pretty, read_file, replacing

JobStatus = Literal["running", "completed", "failed"]


class Job(Record):
    id: int
    playlist_id: str
    user_id: str
    status: JobStatus
    started_at: datetime
    completed_at: datetime | None = None
    resolution: Any = None
    """As it was stored, which may be by an older program."""
    tracks: list[Track] = []
    error: str | None = None


class Generation(Record):
    job_id: int
    status: JobStatus
    started_at: datetime
    completed_at: datetime | None
    resolution: Resolution | None


def latest_generation(jobs: Iterable[Job], playlist_id: str, user_id: str) -> Generation | None:
    """This user's newest job for this playlist, or None. An older job never stands in for its missing summary."""
    owned = (job for job in jobs if (job.playlist_id, job.user_id) == (playlist_id, user_id))
    if not (job := max(owned, key=lambda job: (aware(job.started_at), job.id), default=None)):
        return None
    try:
        resolution = loads(dumps(job.resolution), Resolution)
    except msgspec.ValidationError:
        resolution = None
    return Generation(job.id, job.status, job.started_at, job.completed_at, resolution)


class JobFolder:
    """Jobs on disk, one private file each."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)

    def __iter__(self) -> Iterator[Job]:
        return (read_file(file, Job, "playlist job") for file in self._files())

    @contextlib.contextmanager
    def running(self, playlist_id: str, user_id: str) -> Iterator[Job]:
        """Record a job from its start to its end, whether it completes or fails."""
        job = self._start(playlist_id, user_id)
        try:
            yield job
            job.status = "completed"
        except BaseException as error:
            job.status, job.error = "failed", type(error).__name__
            raise
        finally:
            job.completed_at = datetime.now(UTC)
            self._write(job)

    def save(self, job: Job, playlist: Playlist) -> None:
        """Call this before exporting, so that a failed export leaves the tracks and their summary."""
        job.tracks, job.resolution = playlist.tracks, playlist.resolution
        self._write(job)

    def _start(self, playlist_id: str, user_id: str) -> Job:
        self._path.mkdir(0o700, parents=True, exist_ok=True)
        last = max((int(file.stem) for file in self._files()), default=0)
        job = Job(last + 1, playlist_id, user_id, "running", datetime.now(UTC))
        while True:
            try:
                write_new(self._file(job), pretty(job))
            except FileExistsError:  # Another process took this number.
                job.id += 1
            else:
                return job

    def _write(self, job: Job) -> None:
        with replacing(self._file(job)) as file:
            file.write(pretty(job))

    def _file(self, job: Job) -> Path:
        return self._path / f"{job.id}.json"

    def _files(self) -> list[Path]:
        return [file for file in self._path.glob("*.json") if file.stem.isdecimal()]


def make_playlist(
    artists: Path,
    library: Sequence[Path],
    config: PlaylistConfig,
    *,
    out: Path | None = None,
    jobs: Path | None = None,
    name: str = "default",
    user: str = "me",
) -> Playlist:
    """Find the artists' tracks in the library. `out` is a new M3U file, and `jobs` a folder that records the job."""
    playlists.check_config(config := msgspec.structs.replace(config, track_source_priority=("local",)))
    if out:
        check_new(out)
    candidates, owned = playlists.read_candidates(artists), read_library(*library)
    if not owned.has_tracks:
        raise RehearError("The library has no track with an artist, a title and a path. Check its column names.")
    folder = JobFolder(jobs) if jobs else None
    with folder.running(name, user) if folder else contextlib.nullcontext() as job:
        made = playlists.generate_playlist(candidates, config, {"local": owned.search}, pace=playlists.UNPACED)
        if folder and job:
            folder.save(job, made)
        if out:
            write_new(out, as_m3u(made.tracks))
    return made


def read_generation(jobs: Path, *, name: str = "default", user: str = "me") -> Generation | None:
    if not jobs.is_dir():
        raise RehearError(f"Cannot find the folder {jobs}.")
    return latest_generation(JobFolder(jobs), name, user)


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
