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
from rehear.errors import RehearError
from rehear.jsonio import digest
from rehear.models.endpoints import open_url
from rehear.models.model import check_url
from rehear.models.transport import Transport
from rehear.models.wire import Wire
from rehear.recipes.fingerprint import file_digest, fingerprint, source_file

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class BlackBox(NamedTuple):
    name: str
    """Its name as a model. It changes with the application's code, where that can be seen."""
    open: Callable[[Wire, Mapping[str, str], Redactor, float], Transport] | None = None
    """For a URL."""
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
    return BlackBox(name, arguments=arguments)


def _is_file(argument: str) -> bool:
    try:
        return Path(argument).is_file()
    except OSError:  # Too long to be a file's name.
        return False
