"""The samples that have been drawn from a log of decisions: a file in its folder, to which lines are only ever added.

It fixes the order in which labels count. It holds a copy of each decision, so deleting old parts changes no verdict.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock

from rehear.archive.decisions import Decision, Deployment
from rehear.archive.files import add_line
from rehear.errors import RehearError
from rehear.jsonio import Record, dumps, loads

FORMAT = "rehear-samples/1"
SAMPLES = "samples.jsonl"


class Draw(Record, kw_only=True):
    format: str = FORMAT
    at: str
    out: str
    """Where it was written to be labelled, from the log's folder."""
    deployment: Deployment
    """The latest under the policy whose decisions were drawn."""
    up_to: float
    """The time of the last decision that could have been drawn."""
    with_review: bool
    """Decisions that went to review could be drawn too."""
    decisions: list[Decision]
    """From the oldest."""


def read_draws(log: Path) -> list[Draw]:
    """From the first. A line that a crash tore was never a sample."""
    draws = []
    for line in (log / SAMPLES).read_bytes().splitlines() if (log / SAMPLES).exists() else ():
        try:
            written = loads(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue
        if not isinstance(written, dict) or written.get("format") != FORMAT:
            raise RehearError(f"{log / SAMPLES} has a line of an unknown format. Upgrade rehear to read it.")
        draws.append(loads(line, Draw))
    return draws


@contextmanager
def drawing(log: Path) -> Iterator[list[Draw]]:
    """The draws so far, which no other process adds to meanwhile. Whatever is appended to them is kept."""
    try:
        with FileLock(log / ".samples.lock", mode=0o600):
            earlier = len(draws := read_draws(log))
            yield draws
            for draw in draws[earlier:]:
                add_line(log / SAMPLES, dumps(draw))
    except OSError as error:
        raise RehearError(f"Cannot record a sample in {log}: {error.strerror}.") from None
