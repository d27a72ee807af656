"""Reading a TOML file that a user wrote."""

import tomllib
from pathlib import Path
from typing import Any

from rehear.errors import RehearError

MAX_BYTES = 2**20


def read_table(file: Path, what: str) -> dict[str, Any]:
    """`what` says in an error which file that is."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise RehearError(f"{file} is over the limit of {MAX_BYTES >> 20} MiB for a {what}.")
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise RehearError(f"Cannot read the {what} {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise RehearError(f"{file} is not TOML in UTF-8: {error}.") from None
