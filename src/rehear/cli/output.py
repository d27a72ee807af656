"""Everything that the command line prints goes through here, where secrets and control characters are removed."""

import contextlib
import io
import os
import shlex
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rehear.cli.progress import Bar


def configure_streams() -> None:
    # Under PYTHONUNBUFFERED, Python drops the rest of a write that a signal cuts short. A buffer writes it all.
    if isinstance(getattr(sys.stdout, "buffer", None), io.FileIO):
        raw = io.FileIO(sys.stdout.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), sys.stdout.encoding, line_buffering=True)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A legacy code page must not turn a result into a crash.


def _safe(text: str) -> str:
    from rehear.credentials import Redactor
    from rehear.reports.text.layout import inert

    return inert(Redactor(os.environ).clear_secrets(text))


def say(*blocks: str) -> None:
    print(_safe("\n\n".join(blocks)), flush=True)


def complain(message: str) -> None:
    print(f"rehear: {_safe(message)}", file=sys.stderr)


def say_json(value: Any) -> None:
    from rehear.jsonio import pretty

    # ASCII reads the same in any code page, and no control character survives in it.
    print(_safe(pretty(value, ascii_only=True).decode()), end="")


def command(*words: object) -> str:
    """A command that can be pasted into a shell."""
    return shlex.join(["rehear", *map(str, words)])


@contextlib.contextmanager
def running_user_code() -> Iterator[None]:
    """Give the user's own code the variables of `.env`, and keep what it prints out of our standard output."""
    from rehear.credentials import environment

    for name, value in environment().items():
        os.environ.setdefault(name, value)
    sys.stdout.flush()
    ours = os.dup(1)
    os.dup2(2, 1)  # Child processes and compiled libraries write to the descriptor.
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(ours, 1)
        os.close(ours)


@contextlib.contextmanager
def in_project() -> Iterator[None]:
    """Work from the project's root, so that a command does the same in any folder of it."""
    from rehear.project import project_root

    with contextlib.chdir(project_root()), running_user_code():
        yield


@contextlib.contextmanager
def progress_bar() -> "Iterator[Bar | None]":
    """A bar on standard error, if that is a terminal which can redraw a line."""
    if not sys.stderr.isatty() or os.environ.get("TERM") in ("dumb", "unknown"):
        yield None
        return
    from rich.console import Console

    from rehear.cli.progress import Bar

    bar = Bar(Console(stderr=True, color_system=None if os.environ.get("NO_COLOR") else "auto"))
    with bar.display:
        yield bar
