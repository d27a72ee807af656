"""The errors that are meant for users, and the exit status of each."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from rehear.phrasing import in_python, plural

_FEW = 5
_VALUE = re.compile(
    r"(?P<name>\b(?:column|key|path) '[^']*')"
    r"""|(?<=holds ).*?(?=, (?:but|which) )|(?<=cannot be ).*(?=; the result)|"(?:[^"\\]|\\.)*"|'[^']*'|\d[\d.,]*"""
)
"""The values that a problem quotes, and the names, which are to be kept."""


class RehearError(Exception):
    """Something that the user can fix. The message names the cause and the next step."""

    exit_status = 2
    names_flags: ClassVar[bool] = False
    """Messages are written with the command line's flags. Anywhere else they are shown with Python's arguments."""

    @property
    def message(self) -> str:
        """As it was written."""
        return str(self.args[0]) if self.args else ""

    def __str__(self) -> str:
        return self.message if self.names_flags else in_python(self.message)


class InvalidCases(RehearError):
    """A case file has problems. `problems` holds every one, and `faults` says each once, with how often it occurs."""

    _SHOWN = 200

    def __init__(self, problems: Sequence[tuple[str, str]]) -> None:
        """Each problem comes after its place."""
        self.problems = [f"{place}: {problem}" for place, problem in problems]
        self.faults = list(_each_once(problems))
        lines = [f"The cases have {plural(len(problems), 'problem')}:", *self.faults[: self._SHOWN]]
        if len(self.faults) > self._SHOWN:
            lines.append(f"... and {len(self.faults) - self._SHOWN:,} more; `rehear validate` lists them all.")
        super().__init__("\n  ".join(lines))


def _each_once(problems: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Problems that differ only in the value at fault are one, unless there are so few values that all can be shown."""
    kinds: dict[str, dict[str, list[str]]] = {}
    for place, problem in problems:
        kinds.setdefault(_VALUE.sub(r"\g<name>", problem), {}).setdefault(problem, []).append(place)
    for kind in kinds.values():
        if len(kind) > _FEW:
            problem, places = next(iter(kind.items()))
            yield f"{places[0]}: {problem} (and {sum(map(len, kind.values())) - 1:,} more like it)"
            continue
        for problem, (first, *others) in kind.items():
            yield f"{first}: {problem}" + (f" (and {len(others):,} more, up to {others[-1]})" if others else "")


class DamagedArchive(RehearError):
    """An archive no longer matches its own manifest."""

    exit_status = 1


class ModelError(RehearError):
    """A call failed, or its response was unusable. It fails the case unless the recipe handles it."""

    exit_status = 1

    def __init__(self, message: str, code: str = "provider-error") -> None:
        super().__init__(message)
        self.code = code


class NotCertified(RehearError):
    """No threshold can be certified for the accuracy that was asked for."""

    exit_status = 1


class Stopped(RehearError):
    """A limit or a fault stopped the run. What was paid for is in `archive`, ready to be resumed."""

    exit_status = 3

    def __init__(self, message: str, archive: Path | None = None) -> None:
        super().__init__(message)
        self.archive = archive


def describe_error(error: BaseException) -> str:
    """One line for an exception, with its type unless the message was written for users."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error.message if isinstance(error, RehearError) else f"{type(error).__name__}: {error}"
