"""The command line: parse, call, print."""

import gc
import os
import signal
import sys
from importlib import import_module
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

from rehear.cli.commands import COMMANDS, overview
from rehear.cli.output import complain, configure_streams
from rehear.errors import RehearError
from rehear.phrasing import did_you_mean
from rehear.project import Process
from rehear.version import VERSION

if TYPE_CHECKING:
    from cyclopts import App

INTERRUPTED = 130


def main() -> NoReturn:
    configure_streams()
    signal.signal(signal.SIGTERM, _interrupt)
    # Once loaded with numpy or scipy, OpenBLAS keeps every core spinning for 2**28 cycles in case work should come.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    gc.set_threshold(50_000)  # A run makes many short-lived objects and few cycles.
    RehearError.names_flags = Process.is_rehears = True
    try:
        status = _dispatch(sys.argv[1:] or ["--help"])
        sys.stdout.flush()
    except RehearError as error:
        complain(str(error))
        status = error.exit_status
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except OSError as error:
        complain(f"{error.strerror}{f': {error.filename}' if error.filename else ''}.")
        status = 2
    gc.freeze()  # Or Python would walk every object once more on its way out.
    sys.exit(status)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Stop as for Ctrl-C, which keeps the calls in flight, when a CI job or a container is cancelled."""
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    (on_ctrl_c if callable(on_ctrl_c) else signal.default_int_handler)(number, frame)


def _dispatch(arguments: list[str]) -> int:
    name = arguments[0]
    if name in ("--help", "-h", "help", "--version"):
        print(VERSION if name == "--version" else overview())
        return 0
    if name not in COMMANDS:
        raise RehearError(f"Unknown command {name!r}{did_you_mean(name, COMMANDS)}. See --help.")
    from cyclopts import CycloptsError

    try:
        return int(parser_for(name)(arguments) or 0)
    except CycloptsError as error:
        raise RehearError(f"{error} See `rehear {name} --help`.") from None


def parser_for(name: str) -> "App":
    from cyclopts import App, Parameter

    app = App(
        name="rehear",
        version_flags=(),
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        suppress_keyboard_interrupt=False,
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
    )
    command = COMMANDS[name]
    app.command(getattr(import_module(f"{__name__}.{command.module}"), command.attribute), name=name)
    return app
