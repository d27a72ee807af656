"""Telling from a file's text, without running it, whether it declares a recipe."""

import ast
import re
from pathlib import Path

from rehear.errors import RehearError, describe

SHAPES = "rehear.shapes"


def declares_recipe(file: Path, name: str) -> bool:
    """Whether `name` is a function under `@recipe`, or is assigned a shape's recipe, at the top of a Python file."""
    try:
        statements = ast.parse(file.read_bytes()).body
    except SyntaxError as error:
        raise RehearError(f"Cannot load {file}: {describe(error)}") from None
    imported = _imported(statements)
    return any(_is_decorated(node, name) or _is_shaped(node, name, imported) for node in statements)


def _is_decorated(node: ast.stmt, name: str) -> bool:
    return (
        isinstance(node, ast.AsyncFunctionDef)
        and node.name == name
        and any(re.match(r"(\w+\.)?recipe\b", ast.unparse(decorator)) for decorator in node.decorator_list)
    )


def _is_shaped(node: ast.stmt, name: str, imported: dict[str, str]) -> bool:
    if not (isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Call)):
        return False
    if name not in map(ast.unparse, node.targets if isinstance(node, ast.Assign) else [node.target]):
        return False
    called = node.value.func
    if isinstance(called, ast.Attribute) and called.attr == "recipe":  # Of a subclass, which may have any name.
        return any(origin == "rehear" or origin.startswith(SHAPES) for origin in imported.values())
    first, dot, rest = ast.unparse(called).partition(".")
    return (imported.get(first, "") + dot + rest).rpartition(".")[0] == SHAPES


def _imported(statements: list[ast.stmt]) -> dict[str, str]:
    """The full name behind each name that an import binds."""
    names: dict[str, str] = {}
    for node in statements:
        if isinstance(node, ast.ImportFrom) and not node.level:
            names |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                names[alias.asname or top] = alias.name if alias.asname else top
    return names
