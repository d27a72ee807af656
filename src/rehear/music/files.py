"""What the readers and writers of a listener's own files share. A time without a zone is in UTC."""

import contextlib
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from rehear import RehearError
from rehear.toolkit import Sheet, add_line, check_output

_MAX_LINE_LENGTH = 2**20


@contextlib.contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn whatever is wrong with a file into one message that names it."""
    try:
        yield
    except UnicodeError:
        raise RehearError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise RehearError(f"Cannot read {name}: {error.strerror or error}.") from None
    except RecursionError:
        raise RehearError(f"Cannot read {name}: it is nested too deeply.") from None
    except (ValueError, OverflowError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise RehearError(f"Cannot read {name}: {error}.") from None


def named_rows(
    text: TextIO,
    headings: Mapping[str, Sequence[str]],
    required: set[str],
    headerless: Callable[[list[str]], dict[str, int]] = lambda _: {},
) -> Iterator[tuple[int, list[str]]] | None:
    """Each row's line, and its cell or "" for each of the `headings`. None if no header has those `required`.

    `headings` gives each column's spellings, best first. `headerless` may recognise the columns from a row of data.
    """

    def named(cells: list[str]) -> dict[str, int]:
        # One Last.fm exporter puts the user's name after a # in its last heading.
        found = [re.sub(r"[\s_-]|#.*", "", cell).casefold() for cell in cells]
        columns = {name: found.index(each) for name in headings for each in reversed(headings[name]) if each in found}
        return columns if columns.keys() >= required else {}

    def rows(first: list[str]) -> Iterator[tuple[int, list[str]]]:
        positions = list(map((named(first) or headerless(first)).get, headings))
        for number, cells, problem in sheet.rows(pad=True, headerless=not named(first)):
            if problem:
                raise ValueError(f"line {number} {problem}")
            yield number, ["" if at is None else cells[at] for at in positions]

    sheet = Sheet(text, lambda cells: named(cells) or headerless(cells), _MAX_LINE_LENGTH)
    return rows(sheet.header.cells) if sheet.header else None


def check_new(path: Path) -> None:
    if path.exists():
        raise RehearError(f"{path} already exists. Choose another name, or remove it.")
    check_output(path)


def write_new(path: Path, data: bytes) -> None:
    """Create a file that only its owner can read. Raises `FileExistsError` rather than replace one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        try:
            file.write(data)
            file.flush()
        except OSError:
            path.unlink()
            raise


def keep_out_of_git(folder: Path, names: Sequence[str] | None = None) -> None:
    """Make the folder, and have git ignore all of it, or only the named files where it may hold the user's too."""
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / ".gitignore"
    present = file.read_bytes().splitlines() if file.exists() else []
    names = names if names is None or present else [file.name, *names]
    wanted = [b"*"] if names is None else [f"/{name}".encode() for name in dict.fromkeys(names)]
    for line in wanted if b"*" not in present else ():
        if line not in present:
            add_line(file, line, public=True)


def aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def unix_time(iso: str) -> float:
    return aware(datetime.fromisoformat(iso)).timestamp()
