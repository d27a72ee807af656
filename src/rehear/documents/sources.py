"""Finding and reading the Markdown files of a folder."""

import gzip
import hashlib
import os
import re
import unicodedata
import zlib
from pathlib import Path
from typing import NamedTuple

from rehear.cases.case import Split
from rehear.errors import RehearError

MAX_DOCUMENT_BYTES = 8 * 2**20

_SUFFIX = re.compile(r"\.(md|markdown)(\.gz)?$", re.IGNORECASE)
_LICENCE = re.compile(r"(licen[cs]e|copying)(\.(md|txt))?", re.IGNORECASE)


class DocumentFile(NamedTuple):
    file: Path
    path: str
    """Within the folder, spelt alike on every system."""

    @property
    def name(self) -> str:
        return _SUFFIX.sub("", self.path)

    @property
    def split(self) -> Split:
        """By name alone, so that no edit, and no document added later, moves one to the other split."""
        drawn = int(hashlib.sha256(self.name.encode("utf-8", "replace")).hexdigest()[:8], 16)
        return "held-out" if drawn % 3 else "development"

    def read(self) -> tuple[str, str]:
        """The text, and the SHA-256 of its bytes once unpacked."""
        try:
            with (gzip.open if self.path.lower().endswith(".gz") else open)(self.file, "rb") as file:
                data = file.read(MAX_DOCUMENT_BYTES + 1)
            if len(data) > MAX_DOCUMENT_BYTES:
                raise RehearError(f"{self.file} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for a document.")
            return data.decode("utf-8-sig"), hashlib.sha256(data).hexdigest()
        except UnicodeDecodeError:
            raise RehearError(f"{self.file} is not UTF-8 text. Save it as UTF-8.") from None
        except (OSError, EOFError, zlib.error) as error:
            raise RehearError(f"Cannot read {self.file}: {getattr(error, 'strerror', None) or error}.") from None


def find_sources(folder: Path) -> list[DocumentFile]:
    if not folder.is_dir():
        raise RehearError(f"{folder} is not a folder. Give the folder that holds the Markdown files.")
    sources = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
        for name in files:
            if _SUFFIX.search(name) and not name.startswith(".") and not _LICENCE.fullmatch(name):
                file = Path(parent, name)
                sources.append(DocumentFile(file, unicodedata.normalize("NFC", file.relative_to(folder).as_posix())))
    if not sources:
        raise RehearError(f"{folder} holds no .md, .markdown or .md.gz file.")
    return sorted(sources, key=lambda source: source.path)


def find_licence(folder: Path) -> Path | None:
    return min((file for file in folder.iterdir() if _LICENCE.fullmatch(file.name) and file.is_file()), default=None)
