"""What the readers and writers of a listener's own files share."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from rehear.archive.files import private
from rehear.archive.outputs import check_output
from rehear.errors import RehearError


@contextlib.contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn whatever is wrong with a file into one message that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise RehearError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise RehearError(f"Cannot read {name}: {error.strerror or error}.") from None
    except RecursionError:
        raise RehearError(f"Cannot read {name}: it is nested too deeply.") from None
    except (ValueError, OverflowError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise RehearError(f"Cannot read {name}: {error}.") from None


def check_new(path: Path) -> None:
    if path.exists():
        raise RehearError(f"{path} already exists. Choose another name, or remove it.")
    check_output(path)


def write_new(path: Path, data: bytes) -> None:
    """Create a file that only its owner can read. Raises `FileExistsError` rather than replace one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "xb", opener=private) as file:
        try:
            file.write(data)
            file.flush()
        except OSError:
            path.unlink()
            raise
