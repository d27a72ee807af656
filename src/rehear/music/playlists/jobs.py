"""The record of each attempt to make a playlist, and what its owner may see of it."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from rehear.archive.files import replacing
from rehear.jsonio import Record, dumps, loads, pretty, read_file
from rehear.music.files import write_new
from rehear.music.playlists.resolution import Playlist, Resolution
from rehear.music.playlists.tracks import Track
from rehear.music.times import aware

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
