"""Writing a file that a user named, without harm to evidence, cases or anything else of theirs."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from rehear.archive.files import replacing
from rehear.archive.folder import Folder
from rehear.credentials import Redactor, environment
from rehear.errors import RehearError


def check_output(path: str | os.PathLike[str], opening: str | None = None) -> Path:
    """The real place of an output file, if it may be written.

    A file that is already there may be replaced only if it is empty, or starts with `opening`, as every earlier
    output of the same kind does. Nothing may be written inside a run.
    """
    real = outside_any_run(path)
    if real.exists() and not real.is_file():
        raise RehearError(f"{path} is {'a folder' if real.is_dir() else 'not a regular file'}. Name a file.")
    if real.exists() and real.stat().st_size and not (opening and _starts_with(real, opening.encode())):
        kind = " and is not an earlier output of this kind" if opening else ""
        raise RehearError(f"{path} already exists{kind}. Name another file, or delete it first.")
    return real


def outside_any_run(path: str | os.PathLike[str]) -> Path:
    real = Path(os.path.realpath(path))
    if run := next(filter(_is_run, real.parents), None):
        raise RehearError(f"{path} is inside the run {run}, which is never changed. Name a place outside it.")
    return real


@contextmanager
def output_file(path: str | os.PathLike[str], opening: str | None = None) -> Iterator[TextIO]:
    """Write UTF-8 text that appears whole or not at all, without secrets, under the rules of `check_output`."""
    real = check_output(path, opening)
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        with replacing(real, public=True) as raw:
            file = _WithoutSecrets(raw)
            try:
                yield file
            finally:
                file.detach()
    except OSError as error:
        raise RehearError(f"Cannot write {path}: {error.strerror}.") from None


class _WithoutSecrets(io.TextIOWrapper):
    """An archive holds none, but a reviewer's note or the error of a recipe that will not load may."""

    def __init__(self, raw: BinaryIO) -> None:
        self._redactor = Redactor(environment())
        super().__init__(raw, encoding="utf-8", errors="backslashreplace", newline="")

    def write(self, text: str, /) -> int:
        return super().write(self._redactor.clear_secrets(text))


def _is_run(path: Path) -> bool:
    folder = Folder(path)
    try:
        folder.manifest()
    except (RehearError, OSError):
        return folder.row_log.sealed.exists()  # A damaged run is still evidence.
    return True


def _starts_with(path: Path, opening: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(opening)) == opening
