"""Private files that survive a crash: whole documents, and logs of lines that are compressed when sealed."""

import hashlib
import io
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_LINE_BYTES = 512 * 2**20
"""Far above any real case, and far below what a small compressed file can be made to unpack to."""

_BUFFER_BYTES = 2**18
_COMPRESSED_AT_ONCE = 2**22

DRAFTS = f".{'?' * 32}.draft"
"""The pattern of the names that `replacing` uses, and that a crash may leave behind."""
READ_ERRORS = (OSError, EOFError, zstd.ZstdError)


def private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextmanager
def replacing(path: Path, *, public: bool = False) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all. Unless it is `public`, only its owner can read it."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with open(draft, "xb", opener=None if public else private) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def add_line(path: Path, line: bytes, *, public: bool = False) -> None:
    """Returns once the line is on disk. A last line that a crash or an editor left open is ended first."""
    with open(path, "a+b", opener=None if public else private) as file:
        file.seek(max(file.tell() - 1, 0))
        is_open = file.read(1) not in (b"", b"\n")
        file.write((b"\n" if is_open else b"") + line + b"\n")
        file.flush()
        os.fsync(file.fileno())


def add_frame(path: Path, lines: Iterable[bytes]) -> int:
    """Append lines as a zstd frame of their own, and give the file's size once they are on disk."""
    with open(path, "ab", opener=private) as file:
        file.write(zstd.compress(b"\n".join([*lines, b""]), options={zstd.CompressionParameter.checksum_flag: 1}))
        file.flush()
        os.fsync(file.fileno())
        return file.tell()


def whole_lines(path: Path) -> Iterator[bytes]:
    """Of a file of zstd frames, whose last may be torn, or still being written."""
    with zstd.ZstdFile(path) as file, suppress(EOFError):
        begun: list[bytes] = []
        while chunk := file.read1(_BUFFER_BYTES):
            *lines, rest = chunk.split(b"\n")
            if lines:
                lines[0], begun = b"".join([*begun, lines[0]]), []
                yield from lines
            begun.append(rest)
            if sum(map(len, begun)) > MAX_LINE_BYTES:
                raise OSError(f"it has a line over the limit of {MAX_LINE_BYTES >> 20} MiB")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Log:
    """A file of JSON lines."""

    def __init__(self, path: Path) -> None:
        self.plain = path
        self.sealed = path.with_name(path.name + ".zst")
        self._file: IO[bytes] | None = None
        self._fault: OSError | None = None

    def exists(self) -> bool:
        return self.sealed.exists() or self.plain.exists()

    def append(self, line: bytes) -> None:
        """The line may wait in memory until `flush`."""
        if self._fault:  # A line written after a torn one would be joined to it.
            raise self._fault
        try:
            self._file = self._file or open(self.plain, "ab", _BUFFER_BYTES, opener=private)  # noqa: SIM115
            self._file.write(line + b"\n")
        except OSError as fault:
            self._fault = fault
            raise

    def flush(self) -> None:
        """Hand every line to the operating system, where it outlives a kill."""
        if self._file:
            self._file.flush()

    def lines(self) -> Iterator[bytes]:
        """Every whole line. A crash may have left a torn one at the end."""
        self.flush()
        raw = zstd.ZstdFile(self.sealed) if self.sealed.exists() else io.FileIO(self.plain)
        with io.BufferedReader(raw, _BUFFER_BYTES) as file:
            while (line := file.readline(MAX_LINE_BYTES)).endswith(b"\n"):
                yield line
            if len(line) == MAX_LINE_BYTES:
                raise OSError(f"{self.plain.name} has a line over the limit of {MAX_LINE_BYTES >> 20} MiB")

    def keep_only(self, lines: Iterable[bytes]) -> None:
        """Replace an unsealed log, whole or not at all. `lines` may be read from it meanwhile."""
        if self.exists():
            with replacing(self.plain) as file:
                file.writelines(lines)
            self.close()
            self.sealed.unlink(missing_ok=True)

    def close(self) -> None:
        if file := self._file:
            self._file = None
            file.close()

    def compress(self) -> None:
        """Write the sealed form. The plain one stays for whoever is reading it."""
        self.flush()
        if not self.sealed.exists():
            with self.plain.open("rb") as plain, replacing(self.sealed) as file, zstd.open(file, "wb") as packed:
                shutil.copyfileobj(plain, packed, _COMPRESSED_AT_ONCE)

    @contextmanager
    def packing(self) -> Iterator[Callable[[bytes], object]]:
        """Write lines straight to the sealed form, for a log that has nothing to save from a crash."""
        workers = zstd.CompressionParameter.nb_workers
        beside: dict[int, int] = {workers: min(1, workers.bounds()[1])}  # A thread, if the library has any.
        with replacing(self.sealed) as file, zstd.ZstdFile(file, "wb", options=beside) as packed:
            yield packed.write

    def seal(self) -> None:
        self.close()
        self.compress()
        self.plain.unlink(missing_ok=True)

    def copy_from(self, other: "Log") -> None:
        with other.sealed.open("rb") as source, replacing(self.sealed) as file:
            shutil.copyfileobj(source, file)
