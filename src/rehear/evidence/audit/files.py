"""An archive's files against its manifest."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from rehear.archive.files import sha256
from rehear.archive.folder import MANIFEST, SEALED_FILES, Folder
from rehear.archive.records import Manifest
from rehear.jsonio import pretty

_LEFT_BY_FILE_BROWSERS = (".DS_Store", "Thumbs.db", "desktop.ini")
_CONVERTED = " Its line ends were converted, as git does without a `-text` line in .gitattributes."


def _entries(archive: Path) -> dict[str, Path]:
    """Every file and link, hidden ones included. No link is followed."""
    found = {}
    for parent, folders, files in os.walk(archive):
        for path in (Path(parent, name) for name in (*files, *folders)):
            if (path.is_symlink() or not path.is_dir()) and path.name not in _LEFT_BY_FILE_BROWSERS:
                found[path.relative_to(archive).as_posix()] = path
    return found


def file_faults(folder: Folder, manifest: Manifest) -> Iterator[tuple[str, str]]:
    """Each file that is not as it was sealed, with what is wrong."""
    found = _entries(folder.path)
    # No hash covers the manifest, but there is only one way to write it.
    if (written := (folder.path / MANIFEST).read_bytes()) != pretty(manifest):
        yield MANIFEST, "It is not as rehear wrote it." + _CONVERTED * (b"\r\n" in written)
    for name in sorted({*found, *manifest.files, *SEALED_FILES} - {MANIFEST}):
        path, listed = found.get(name), manifest.files.get(name)
        if path is None:
            yield name, f"It is missing, though {MANIFEST} lists it." if listed else "It is missing."
        elif name not in SEALED_FILES:
            yield name, "It is an extra file, which rehear did not write."
        elif path.is_symlink() or not path.is_file():
            yield name, "It is a link or a device, not a file."
        elif sha256(path) != listed:
            yield name, f"It does not match its hash in {MANIFEST}." + _CONVERTED * _was_converted(path, listed)


def _was_converted(file: Path, listed: str | None) -> bool:
    return file.suffix == ".json" and hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest() == listed
