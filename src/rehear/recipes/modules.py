"""Finding Python source without running any of it."""

import ast
import importlib.util
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path


def is_installed(file: Path) -> bool:
    return bool({"site-packages", "dist-packages"}.intersection(file.parts))


_BORROWERS: Counter[str] = Counter()
_BORROWING = threading.Lock()


@contextmanager
def importable(folders: Sequence[Path]) -> Iterator[None]:
    """Let the user's code import from its own folders while it runs, and leave `sys.path` as it was."""
    with _BORROWING:
        names = [name for name in map(os.fspath, reversed(folders)) if name in _BORROWERS or name not in sys.path]
        for name in names:
            if not _BORROWERS[name]:
                sys.path.insert(0, name)
            _BORROWERS[name] += 1
    try:
        yield
    finally:
        with _BORROWING:
            for name in names:
                _BORROWERS[name] -= 1
                if not _BORROWERS[name]:
                    del _BORROWERS[name]
                    with suppress(ValueError):
                        sys.path.remove(name)


def import_root(file: Path) -> Path:
    """The folder from which a file's outermost package is imported."""
    folder = file.parent
    while (folder / "__init__.py").exists() and folder != folder.parent:
        folder = folder.parent
    return folder


def module_files(name: str, first: Sequence[Path] = ()) -> list[Path]:
    """The source files that importing `name` would run, outermost package first. It looks in `first` first."""
    top, *rest = name.split(".")
    spec = PathFinder.find_spec(top, list(map(str, first)))
    if spec is None or spec.origin is None:
        try:
            spec = importlib.util.find_spec(top) or spec
        except (ImportError, ValueError):
            return []
    files = []
    while spec is not None:
        if spec.origin and spec.origin.endswith(".py"):
            files.append(Path(spec.origin).resolve())
        if not (rest and spec.submodule_search_locations):
            break
        spec = PathFinder.find_spec(rest.pop(0), list(spec.submodule_search_locations))
    return files


def imported_files(file: Path, roots: Sequence[Path], part: ast.AST | None = None) -> Iterator[Path]:
    """The files behind each import in `file`, or in a part of it, the standard library's and rehear's aside."""
    for node in ast.walk(part or ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names, first = [alias.name for alias in node.names], roots
        elif isinstance(node, ast.ImportFrom):
            prefix, first = [node.module] if node.module else [], roots
            if node.level and node.level < len(file.parents):
                package = file.parents[node.level - 1]
                prefix, first = [package.name, *prefix], [package.parent]
            names = [".".join([*prefix, alias.name]) for alias in node.names]
        else:
            continue
        for name in names:
            top = name.partition(".")[0]
            if top != "rehear" and (first is not roots or top not in sys.stdlib_module_names):
                yield from module_files(name, first)
