"""Everything that the command line prints goes through here, where secrets and control characters are removed."""

import contextlib
import io
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from typing import Any


def configure_streams() -> None:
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
    with contextlib.redirect_stdout(sys.stderr):
        yield


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
