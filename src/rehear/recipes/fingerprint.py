"""A digest of the code that a recipe runs, which does not depend on where or by which Python it is run."""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import msgspec

from rehear.errors import RehearError
from rehear.jsonio import digest, dumps, loads
from rehear.recipes.modules import import_root, imported_files, is_installed
from rehear.recipes.recipe import Recipe

_IMPORTED: dict[Path, tuple[ModuleSpec, str]] = {}
"""Each module's digest when it was first fingerprinted, with its spec, which a reload replaces."""


def fingerprint(function: Callable[..., Any], declared: Iterable[str | os.PathLike[str]], settings: Any) -> str:
    function = inspect.unwrap(function)
    file = source_file(function)
    folder = file.parent if file else Path.cwd()
    if file:
        digests = {own: file_digest(own) for own in own_files(file)}
        # A file that rehear loaded has no spec, and was run afresh.
        _refuse_stale(digests, fresh=None if getattr(function, "__globals__", {}).get("__spec__") else file)
    code = sorted(digests.values()) if file else _unsaved_code(function, set())
    declared_digests = [file_digest(folder / name) for name in declared]
    return digest([function.__name__, settings, code, declared_digests, _captured_constants(function)])


def source_file(function: Callable[..., Any]) -> Path | None:
    """None for code typed into a notebook or a prompt."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return Path(code.co_filename).resolve() if code and Path(code.co_filename).is_file() else None


def is_rehears(function: Callable[..., Any]) -> bool:
    return str(getattr(function, "__module__", "")).startswith("rehear.")


def file_digest(file: Path) -> str:
    try:
        return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    except OSError as error:
        raise RehearError(f"Cannot fingerprint {file}: {error.strerror}.") from None


def own_files(start: Path) -> set[Path]:
    """`start` and every module of its project that it imports, at any remove."""
    root = import_root(start)
    package = root / start.relative_to(root).parts[0]
    found, unread = {start}, [start]
    while unread:
        try:
            imported = set(imported_files(unread.pop(), [root, Path.cwd()])) - found
        except SyntaxError:  # Only a module that is never really imported can be in this state.
            continue
        # Once deployed, the recipe's own package is installed like any dependency.
        own = {file for file in imported if not is_installed(file) or file.is_relative_to(package)}
        found |= own
        unread += own
    return found


def _refuse_stale(digests: dict[Path, str], fresh: Path | None) -> None:
    """Refuse to vouch for a file's new text while Python still runs the old, as it does in a notebook."""
    names = {file.name for file in digests}
    for module in list(sys.modules.values()):
        spec = vars(module).get("__spec__") if type(module) is ModuleType else None
        if not (spec and spec.origin and os.path.basename(spec.origin) in names):  # noqa: PTH119 - no Path for each
            continue
        if (file := Path(spec.origin).resolve()) not in digests or file == fresh:
            continue
        if file not in _IMPORTED or _IMPORTED[file][0] is not spec:
            _IMPORTED[file] = spec, digests[file]
        elif _IMPORTED[file][1] != digests[file]:
            raise RehearError(f"{file} has changed since Python imported it. Reload it, or restart Python.")


def _captured_constants(function: Callable[..., Any]) -> dict[str, Any]:
    """The settings that a factory closed over. Mutable values are state, such as a counter, not settings."""
    captured = inspect.getclosurevars(function).nonlocals if inspect.isfunction(function) else {}
    return {name: as_json(value) for name, value in captured.items() if isinstance(value, str | int | float | tuple)}


def _unsaved_code(function: Callable[..., Any], seen: set[Any]) -> list[Any]:
    """The text of a function that has no file, with the constants and the like functions that it names."""
    seen.add(function)
    if not inspect.isfunction(function):
        return []
    try:
        parts: list[Any] = [inspect.getsource(function)]
    except OSError:
        parts = [_bytecode(function.__code__)]
    for name in sorted(_names(function.__code__) & function.__globals__.keys()):
        value = function.__globals__[name]
        value = value.function if isinstance(value, Recipe) else value
        if inspect.isfunction(value) and value not in seen and source_file(value) is None:
            parts.append(_unsaved_code(value, seen))
        elif isinstance(value, str | int | float | tuple | list | dict):
            parts.append([name, as_json(value)])
    return parts


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _bytecode(code: CodeType) -> list[Any]:
    constants = [_bytecode(value) if isinstance(value, CodeType) else repr(value) for value in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]


def as_json(value: Any) -> Any:
    try:
        return loads(dumps(value))
    except (TypeError, msgspec.MsgspecError):
        return None
