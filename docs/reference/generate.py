"""Write the two pages beside this file from the installed rehear: `python docs/reference/generate.py`."""

import ast
import dataclasses
import inspect
import io
import pkgutil
import subprocess
import sys
import typing
from collections.abc import Iterator
from pathlib import Path

import msgspec
from rich.console import Console

import rehear
from rehear.cli import parser_for
from rehear.cli.commands import COMMANDS, overview

MARK = "<!-- Written by `python docs/reference/generate.py`. Edit the source, not this page. -->"
SHOWN_SPECIAL_METHODS = ("__init__", "__call__")
RECS_FUNCTIONS = (
    "rehear.music.quality.prepare.prepare",
    "rehear.music.quality.runs.run_models",
    "rehear.music.quality.runs.replay_capture",
    "rehear.music.personal.save_profile",
    "rehear.music.personal.choose_seeds",
    "rehear.music.jobs.make_playlist",
    "rehear.music.jobs.read_generation",
    "rehear.music.checks.run_checks",
)


def cli_page() -> Iterator[str]:
    yield f"# Commands\n\n```text\n{overview()}\n```"
    for name in COMMANDS:
        app = parser_for(name)
        for words in ([name], *([name, inner] for inner in app[name] if not inner.startswith("-"))):
            text = io.StringIO()
            app.help_print(words, console=Console(file=text, width=110, color_system=None, legacy_windows=False))
            yield f"## {' '.join(words)}\n\n```text\n{text.getvalue().strip()}\n```"


def python_page() -> Iterator[str]:
    yield (
        "# Python API\n\n[Python](../python.md) says which function serves which command. A function that is marked\n"
        "`@taking(Settings)` takes the fields of that class, and of its bases, as its own arguments."
    )
    modules, public, mentioned = [rehear], [], []
    for module in modules:
        yield f"## {module.__name__}\n\n{inspect.getdoc(module).splitlines()[0]}"
        members = {name: getattr(module, name) for name in sorted(module.__all__, key=str.casefold)}
        modules += filter(inspect.ismodule, members.values())
        for name, member in members.items():
            if is_defined_by_rehear(member := inspect.unwrap(member)):
                public.append(member)
                yield f"### {module.__name__}.{name}\n\n{outline(member, mentioned)}"
            elif not inspect.ismodule(member):
                summary = f"\n\n{inspect.getdoc(member)}" if inspect.isfunction(member) else ""
                yield f"### {module.__name__}.{name}{summary}"
    yield "## rehear.music\n\nThe functions of the `recs` commands."
    for name in RECS_FUNCTIONS:
        yield f"### {name}\n\n{outline(pkgutil.resolve_name(name), mentioned)}"
    yield "## Options and results\n\nThe types that those above take or return, and that need no import."
    for kind in mentioned:
        if kind not in public:
            public.append(kind)
            yield f"### {kind.__name__}\n\n{outline(kind, mentioned)}"


def is_defined_by_rehear(thing: object) -> bool:
    """At the top of a module. A shape's function is made by another, and has no source of its own."""
    is_code = inspect.isclass(thing) or inspect.isfunction(thing)
    return is_code and thing.__module__.startswith("rehear.") and thing.__qualname__ == thing.__name__


def outline(thing: typing.Any, mentioned: list[type]) -> str:
    """Its source without bodies or private methods. The data types that it names are added to `mentioned`."""
    lines = inspect.getsourcelines(thing)[0]
    top = ast.parse("".join(lines)).body[0]
    for node in reversed(top.body) if isinstance(top, ast.ClassDef) else [top]:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        if node.name.startswith("_") and node.name not in SHOWN_SPECIAL_METHODS:
            del lines[min(part.lineno for part in (node, *node.decorator_list)) - 1 : node.end_lineno]
        elif ast.get_docstring(node):
            del lines[node.body[0].end_lineno : node.end_lineno]
        elif (first := node.body[0]).col_offset == node.col_offset + 4:
            lines[first.lineno - 1 : node.end_lineno] = [" " * first.col_offset + "...\n"]
    source, names = "".join(lines), vars(sys.modules[thing.__module__])
    named = (names.get(node.id) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name))
    mentioned += filter(is_data_type, named)
    ruff = [sys.executable, "-m", "ruff", "format", "--isolated", "--line-length=120", "--stdin-filename=outline.pyi"]
    return f"```pyi\n{subprocess.check_output(ruff, input=source, encoding='utf-8')}```"


def is_data_type(thing: typing.Any) -> bool:
    if not (inspect.isclass(thing) and is_defined_by_rehear(thing)):
        return False
    return issubclass(thing, msgspec.Struct) or dataclasses.is_dataclass(thing) or typing.is_typeddict(thing)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    for name, blocks in (("cli.md", cli_page()), ("python.md", python_page())):
        (folder / name).write_text("\n\n".join([MARK, *blocks]) + "\n", encoding="utf-8", newline="\n")
