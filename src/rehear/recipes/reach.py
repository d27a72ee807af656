"""What a piece of source can reach, told from its text: other statements, other modules, and files that it names."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rehear.jsonio import digest
from rehear.recipes.fingerprint import file_digest, own_files
from rehear.recipes.modules import import_root, imported_files, is_installed

_MAX_NAME_LENGTH = 255
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_READS = re.compile(r"open|read|load|from_|parse")
_WRITES = re.compile(r"write|save|dump$|to_|mkdir|makedirs|touch|.*Handler|basicConfig")
_TAKES_A_PATH = re.compile(r"path|^join|open|load|from_|glob|dir|walk|^stat$|^insert$|transformer|model", re.IGNORECASE)
_NAMES_A_PATH = re.compile(r"path|dir|folder|file", re.IGNORECASE)
_INERT_DECORATOR = re.compile(r"(\w+\.)?(recipe|dataclass|cache|lru_cache)\b")
_WORD = re.compile(r"(>\s*)?(['\"`]?)([\w./@-]+)")


class Statement(NamedTuple):
    """One at the top level of a module."""

    node: ast.stmt
    text: str
    sets: frozenset[str]
    """The names that it binds, or whose values it may change."""
    uses: frozenset[str]


def every_statement(file: Path) -> list[ast.stmt]:
    try:
        return ast.parse(file.read_bytes()).body
    except SyntaxError:  # Only a module that is never really imported can be in this state.
        return []


def statements(file: Path) -> list[Statement]:
    """All but the block that runs only when the file is a script."""
    nodes, lines = every_statement(file), file.read_text("utf-8", "replace").split("\n")
    imported = {name for node in nodes if isinstance(node, ast.Import | ast.ImportFrom) for name in _bound(node)}
    found = []
    for node in nodes:
        if not (isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            text = "\n".join(lines[first - 1 : node.end_lineno])
            found.append(Statement(node, text, frozenset(_sets(node, imported)), frozenset(_mentioned(node))))
    return found


def reached(among: Sequence[Statement], names: Iterable[str]) -> list[Statement]:
    """The statements on which the values of some names may depend."""
    wanted, count = {*names, "*"}, 0
    while count < len(found := [statement for statement in among if statement.sets & wanted]):
        count = len(found)
        wanted.update(*(statement.uses for statement in found))
    return found


def behind_calls(files: Iterable[Path]) -> str | None:
    """A digest of the code that is handed to `ctx.call`, by each call's name. None if that may be any of the code."""
    by_name: dict[str, str] = {}
    for file in files:
        module = statements(file) if b".call" in file.read_bytes() else []
        for statement in module:
            for arguments in _calls(statement.node):
                match arguments:
                    case [ast.Constant(str(name)), function] if not isinstance(function, ast.Starred):
                        found = _code_behind(function, module, file)
                        if (
                            _free_names(function) & _local_names(statement.node)
                            or by_name.setdefault(name, found) != found
                        ):
                            return None
                    case _:
                        return None
    return digest(by_name)


def _code_behind(function: ast.expr, module: Sequence[Statement], file: Path) -> str:
    used = {name for statement in module for name in _used(statement.node)}
    module = [each._replace(sets=each.sets | {"*"}) if _acts(each, used) else each for each in module]
    needed, roots = reached(module, _used(function)), [import_root(file), Path.cwd()]
    imports = {found for statement in needed for found in imported_files(file, roots, statement.node)}
    modules = {own for found in imports if not is_installed(found) for own in own_files(found)}
    return digest([_plain(function), [statement.text for statement in needed], sorted(map(file_digest, modules))])


def _acts(statement: Statement, used: set[str]) -> bool:
    """Whether it is there for its effect, as a call that configures or a decorator that registers may be."""
    node = statement.node
    if isinstance(node, _DEFINITIONS):
        return any(not _INERT_DECORATOR.match(ast.unparse(decorator)) for decorator in node.decorator_list)
    if isinstance(node, ast.Import | ast.ImportFrom):
        return not statement.sets <= used
    return any(isinstance(part, ast.Expr) and isinstance(part.value, ast.Call) for part in ast.walk(node))


def paths_in(nodes: Iterable[ast.AST], folders: Iterable[Path]) -> set[Path]:
    """The files and folders that Python code spells out, whole or a step at a time, other than to write to them."""
    return _paths_among({name for node in nodes for name in _path_like(node)}, folders)


def _paths_among(names: set[str], folders: Iterable[Path]) -> set[Path]:
    names = {name for name in names if 0 < len(name) <= _MAX_NAME_LENGTH}
    found: set[Path] = set()
    unsearched = list(folders)
    while unsearched:
        folder = unsearched.pop()
        new = {path for name in names if (path := _existing(folder / name))} - found
        found |= new
        unsearched += [path for path in new if path.is_dir() and folder in path.parents]
    return found


def reads_at_import(statement: Statement) -> bool:
    return not isinstance(statement.node, _DEFINITIONS) and any(
        _READS.match(_callee(node)) for node in ast.walk(statement.node) if isinstance(node, ast.Call)
    )


def paths_in_text(text: str, suffixes: Sequence[str], folders: Sequence[Path]) -> set[Path]:
    """The paths that a script in another language or a file of settings spells out, perhaps without a suffix."""
    words = {
        word for redirected, quote, word in _WORD.findall(text) if not redirected and (quote or re.search("[./]", word))
    }
    words |= {word.partition("/")[2] for word in words}  # As in `$HERE/rules.sh`.
    endings = ["", *suffixes, *(f"/index{suffix}" for suffix in suffixes)]
    return _paths_among({word + ending for word in words if word for ending in endings}, folders)


def _existing(path: Path) -> Path | None:
    try:
        return path.resolve(strict=True)
    except (OSError, ValueError, RuntimeError):
        return None


def _path_like(node: ast.AST) -> Iterator[str]:
    """Text that is used as a path could be. A key, a label or a word in a comparison is none."""
    if isinstance(node, ast.Call) and _is_output(node):
        reads = (part for part in ast.walk(node) if isinstance(part, ast.Call) and _READS.match(_callee(part)))
        yield from (name for read in reads if read is not node for name in _path_like(read))
        return
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.Constant) and isinstance(child.value, str)):
            yield from _path_like(child)
        elif (
            "." in child.value
            or "/" in child.value
            or (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div))
            or (isinstance(node, ast.Assign | ast.AnnAssign) and _NAMES_A_PATH.search(" ".join(_used(node))))
            or (isinstance(node, ast.Call) and _TAKES_A_PATH.search(_callee(node)))
        ):
            yield child.value.strip("/") if isinstance(node, ast.JoinedStr | ast.BinOp) else child.value


def _is_output(call: ast.Call) -> bool:
    modes = [*call.args[isinstance(call.func, ast.Name) :][:1], *(k.value for k in call.keywords if k.arg == "mode")]
    writes = any(isinstance(mode, ast.Constant) and re.fullmatch(r"[wax][bt+]*", str(mode.value)) for mode in modes)
    return bool(_WRITES.match(_callee(call))) or (_callee(call) == "open" and writes)


def _callee(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _calls(statement: ast.stmt) -> Iterator[list[ast.expr]]:
    """The first two arguments of each `.call(...)`, or none where the method itself is passed on."""
    calls = {node.func: node for node in ast.walk(statement) if isinstance(node, ast.Call)}
    for node in ast.walk(statement):
        if isinstance(node, ast.Attribute) and node.attr == "call" and _root(node) != "subprocess":
            yield calls[node].args[:2] if node in calls else []


def _plain(node: ast.AST) -> list[str]:
    """An expression as its parts, which unlike `ast.dump` or `ast.unparse` are the same in every Python."""
    fields = ("id", "attr", "arg", "value")
    return [
        f"{type(part).__name__}{[v for f in fields if not isinstance(v := getattr(part, f, None), ast.AST | None)]}"
        for part in ast.walk(node)
    ]


def _used(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _mentioned(node: ast.AST) -> set[str]:
    """With the names that it takes from other modules."""
    attributes = {part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute)}
    return (
        _used(node) | attributes | {part.name for part in ast.walk(node) if isinstance(part, ast.alias) and part.asname}
    )


def _free_names(node: ast.expr) -> set[str]:
    return _used(node) - {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield from ((alias.asname or alias.name).partition(".")[0] for alias in node.names)
    elif isinstance(node, _DEFINITIONS):
        yield node.name
    elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.arg):
        yield node.arg


def _local_names(statement: ast.stmt) -> set[str]:
    if not isinstance(statement, _DEFINITIONS):
        return set()
    return {name for node in ast.walk(statement) if node is not statement for name in _bound(node)}


def _sets(statement: ast.stmt, imported: Collection[str]) -> set[str]:
    names: set[str] = set()
    declared_global: set[str] = set()
    for node in ast.walk(statement):
        names.update(_bound(node))
        if isinstance(node, ast.Global):
            declared_global.update(node.names)
        elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            names.add(_root(node))
        # A method that is called for its effect, or as a decorator, may change its object.
        effects = [node.value] if isinstance(node, ast.Expr) else getattr(node, "decorator_list", [])
        names.update(_root(effect) for effect in effects if _root(effect) not in imported)
    return (names - _local_names(statement)) | declared_global


def _root(node: ast.AST) -> str:
    """The name at the start of `name.a[b].c()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
