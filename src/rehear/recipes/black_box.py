"""Evaluating an application as it is: a plain function, an HTTP endpoint or a command.

The application takes the model's place, behind one standard recipe. So its answers replay without running it, and
two applications can be compared on the same cases.
"""

import functools
import inspect
import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rehear.credentials import Redactor, public_url
from rehear.errors import ModelError, RehearError
from rehear.jsonio import digest, preview
from rehear.models.endpoints import open_url
from rehear.models.model import check_url
from rehear.models.transport import Transport
from rehear.models.wire import Wire
from rehear.recipes.context import Context
from rehear.recipes.fingerprint import file_digest, fingerprint, source_file
from rehear.recipes.recipe import recipe

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_ALL_WELL = {"ready", "ok", "success", "succeeded", "done", "complete", "completed", "200", "true"}
_FAILED = {"error", "failed", "failure"}
_ASKS_FOR_REVIEW = re.compile(
    r"((needs?|requires?|pending|flag(ged)?_?for)[-_ ]?)?"
    r"((human|manual)[-_ ]?)?(review|human)([-_ ]?(needed|required))?"
    r"|abstain(ed)?|escalated?"
)


@recipe(name="black-box", definition={"revision": 1})
async def gated(given: dict[str, Any], ctx: Context) -> dict[str, Any]:
    """Ready when the application's confidence reaches the threshold, unless it asks for review itself."""
    match await ctx.send(given):
        case dict(fields):
            result = fields
        case [label, int() | float() as confidence]:
            result = {"label": label, "confidence": confidence}
        case label:
            result = {"label": label}
    if result.get("error"):
        raise ModelError(f"The application reported an error: {preview(result['error'], 200)}")
    if str(result.get("status")).lower() in _FAILED and "confidence" not in result:
        raise ModelError(f"The application reported an error: {preview(result, 200)}")
    stated = result.get("confidence")
    if stated is not None and (type(stated) not in (int, float) or not 0 <= stated <= 1):
        raise ModelError(f"The confidence must be a number from 0 to 1, not {preview(stated)}.", "malformed")
    if (own := _own_status(result)) is not None:
        return result | {"status": own}
    return result | {"status": "ready" if stated is not None and ctx.confident(stated) else "review"}


def _own_status(result: dict[str, Any], *, is_nested: bool = False) -> Any:
    """What the application says of its answer, unless that is only that all went well."""
    for key, value in result.items():
        name, said = key.lower(), "" if isinstance(value, dict | list) else str(value).strip().lower()
        if name == "status" and not is_nested and value is not None and said not in _ALL_WELL:
            return value
        if (
            (said in ("true", "1", "yes") and _ASKS_FOR_REVIEW.fullmatch(name))
            or (said == "false" and name in ("success", "ok"))
            or (name.endswith(("status", "state")) and _ASKS_FOR_REVIEW.fullmatch(said))
            or (isinstance(value, dict) and not is_nested and _own_status(value, is_nested=True))
        ):
            return "review"
    return None


class BlackBox(NamedTuple):
    name: str
    """Its name as a model. It changes with the application's code, where that can be seen."""
    open: Callable[[Wire, Mapping[str, str], Redactor, float], Transport] | None = None
    """For a URL or a command."""
    function: Callable[..., Any] | None = None
    arguments: Sequence[str] = ()


def code_of(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function that a partial or a callable object runs."""
    code: Any = function.func if isinstance(function, functools.partial) else function
    return code if inspect.isroutine(inspect.unwrap(code)) else type(code).__call__


def from_function(function: Callable[..., Any], named_in: Path | None = None) -> BlackBox:
    """`named_in` is the file that set it up, which matters when its code is another's, as for `model.predict`."""
    code = code_of(function)
    bound = []
    if isinstance(function, functools.partial):
        bound = [_ADDRESS.sub("", repr(value)) for value in (*function.args, *function.keywords.items())]
    if code.__name__ == "<lambda>":  # Nothing else tells it from another in its file.
        bound.append(str(inspect.unwrap(code).__code__.co_firstlineno))
    if named_in and named_in != source_file(code):
        bound.append(file_digest(named_in))
    name = f"black-box:{code.__qualname__.rpartition('>.')[2]}@{fingerprint(code, (), bound)[:12]}"
    return BlackBox(name, function=function)


def from_url(url: str) -> BlackBox:
    check_url(url, "The endpoint")
    return BlackBox(f"black-box:{public_url(url)}", lambda *settings: open_url(url, *settings))


def from_command(line: str) -> BlackBox:
    from rehear.models.command import CommandTransport

    try:
        arguments = shlex.split(line.replace("\\", "\\\\") if os.sep == "\\" else line)  # There, it parts folders.
    except ValueError as error:
        raise RehearError(f"Cannot read the command: {error}.") from None
    if not arguments or shutil.which(arguments[0]) is None:
        raise RehearError(f"Cannot find the program {next(iter(arguments), '')!r} that the command names.")
    files = [Path(argument) for argument in arguments if _is_file(argument)]
    # Other arguments may be secrets, so only their digest is kept.
    shown = " ".join(dict.fromkeys(path.name for path in [Path(arguments[0]), *files]))
    others = [argument for argument in arguments[1:] if not _is_file(argument)]
    name = f"black-box:{shown}@{digest([others, list(map(file_digest, files))])[:12]}"
    return BlackBox(
        name, lambda wire, variables, redactor, timeout: CommandTransport(arguments, name, timeout), arguments=arguments
    )


def _is_file(argument: str) -> bool:
    try:
        return Path(argument).is_file()
    except OSError:  # Too long to be a file's name.
        return False
