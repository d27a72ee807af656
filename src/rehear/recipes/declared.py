"""Telling from a file's text, without running it, whether it declares a recipe."""

import ast
import re
from pathlib import Path

from rehear.errors import RehearError, describe_error
from rehear.recipes import reach
from rehear.recipes.fingerprint import own_files


def declares_recipe(file: Path, name: str) -> bool:
    """Whether `name`, at the top of a Python file, is a function under `@recipe` or is assigned what makes a recipe."""
    try:
        statements = ast.parse(file.read_bytes()).body
    except SyntaxError as error:
        raise RehearError(f"Cannot load {file}: {describe_error(error)}") from None
    imported = _imported(statements)
    if any(_is_decorated(node, name) for node in statements):
        return True
    calls = [call for node in statements if (call := _assigned_call(node, name))]
    return any(_is_shaped(call, imported) or _is_factory(call, file, imported) for call in calls)


def _is_decorated(node: ast.stmt, name: str) -> bool:
    return (
        isinstance(node, ast.AsyncFunctionDef)
        and node.name == name
        and any(re.match(r"(\w+\.)?recipe\b", ast.unparse(decorator)) for decorator in node.decorator_list)
    )


def _assigned_call(node: ast.stmt, name: str) -> ast.Call | None:
    if not (isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Call)):
        return None
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return node.value if name in map(ast.unparse, targets) else None


def _is_factory(call: ast.Call, file: Path, imported: dict[str, str]) -> bool:
    """Whether it calls `recipe`, or a function of the project that does."""
    makes = re.compile(r"(@|\brehear\.)recipe\b|\brecipe\(|\bshapes\.")
    called = _full_name(call.func.func if isinstance(call.func, ast.Call) else call.func, imported)
    return called == "rehear.recipe" or any(
        makes.search(statement.text)
        for own in own_files(file)
        for statement in reach.statements(own)
        if getattr(statement.node, "name", None) == called.rpartition(".")[2]
    )


def _is_shaped(call: ast.Call, imported: dict[str, str]) -> bool:
    called = call.func
    if isinstance(called, ast.Attribute) and called.attr == "recipe":  # Of a subclass, which may have any name.
        return any(origin.partition(".")[0] == "rehear" for origin in imported.values())
    package, _, name = _full_name(called, imported).rpartition(".")
    return package.startswith("rehear.") and name.islower()


def _full_name(name: ast.expr, imported: dict[str, str]) -> str:
    first, dot, rest = ast.unparse(name).partition(".")
    return imported.get(first, first) + dot + rest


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
