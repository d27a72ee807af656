"""The command line: parse, call, print."""

import gc
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from rehear.cli import (
    archives,
    decisions,
    demo,
    documents,
    evaluation,
    evidence,
    gates,
    preparation,
    recs,
    review,
    strategies,
)
from rehear.cli.output import complain, configure_streams
from rehear.errors import RehearError
from rehear.version import VERSION

INTERRUPTED = 130

app = App(
    name="rehear",
    help="Evaluate a model's decisions once, keep the evidence, and replay any confidence policy offline.",
    help_epilogue="Exit status: 0 fine, 1 a gate failed, 2 bad input, 3 stopped, 130 interrupted.",
    version=VERSION,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
    print_error=False,
    exit_on_error=False,
)
_COMMANDS: dict[str, Callable[..., int | None]] = {
    "demo": demo.demo,
    "validate": preparation.validate,
    "split": preparation.split,
    "evaluate": evaluation.evaluate,
    "replay": archives.replay,
    "compare": archives.compare,
    "report": archives.report,
    "review": review.review,
    "run": decisions.run,
    "list": decisions.list_recipes,
    "describe": decisions.describe,
    "init": evidence.init,
    "baseline": gates.baseline,
    "check": gates.check,
    "suite": gates.suite,
    "audit": evidence.audit,
    "docs": evidence.docs,
}
for position, (name, command) in enumerate(_COMMANDS.items()):
    app.command(command, name=name, sort_key=position)
app.command(recs.app)
app.command(strategies.app)
app.command(documents.app)


def main() -> NoReturn:
    configure_streams()
    gc.set_threshold(50_000)  # A run makes many short-lived objects and few cycles.
    try:
        status = app() or 0
        sys.stdout.flush()
    except CycloptsError as error:
        complain(f"{error} See --help.")
        status = 2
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
