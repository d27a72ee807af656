"""What really ran, beyond the fingerprint of its source: the files that it read, and the code behind its calls.

A run records an `Identity`, and everything that would trust the run's answers asks `CodeUnderTest.changes` first.
"""

import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from rehear.credentials import holds_secrets
from rehear.errors import RehearError
from rehear.jsonio import FrozenRecord, digest
from rehear.project import project_root
from rehear.recipes import reach
from rehear.recipes.fingerprint import as_json, file_digest, own_files, source_file
from rehear.recipes.modules import import_root, is_installed, module_files
from rehear.recipes.watching import READ_AT_IMPORT, Stamp, Watch, stamp_of

_ABSENT = "absent"
_DIGITS = 32
_MAX_TEXT_BYTES = 2**24
_MAX_FILES_IN_A_NAMED_FOLDER = 200
_NOT_OWN = {"__pycache__", "node_modules", "site-packages", "dist-packages"}
# Records of what happened, and databases, change by design.
_NOT_CODE = (".log", ".lock", ".db", ".sqlite", ".sqlite3", "rehear-looks.jsonl")
_SETTINGS = (".json", ".toml", ".yaml", ".yml", ".ini", ".cfg")
_ABOUT_THE_PROJECT = ("pyproject.toml", "package.json", "rehear.toml")
_MAX_SETTINGS_BYTES = 2**16
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".bash", ".rb", ".pl", ".php", ".R", ".lua", ".jl")
_VARIES_BY_MACHINE = re.compile(r"key|token|secret|password|host|port|url|device|[/\\]", re.IGNORECASE)
_REHEAR = Path(__file__).resolve().parents[1]


class Identity(FrozenRecord, frozen=True, omit_defaults=True):
    """Each file is given by its path from `folder`, with a digest."""

    folder: str = "."
    """Of the code under test, from the project's root."""
    code: dict[str, str] = {}
    """A black box's source files. A recipe's are in its fingerprint."""
    read: dict[str, str] = {}
    """What the code was seen to read. A folder stands for the names in it."""
    named: dict[str, str] = {}
    """Other files that the source names. A native library or another process may have read them."""
    captured: str | None = None
    """A digest of the tables and functions that a factory closed over."""
    calls: str | None = None
    """A digest of the code behind `ctx.call`. None where that may be any of the recipe's code."""
    outside: bool = False
    """A black box or a `ctx.call` rests on what no digest covers, such as a service or the environment."""

    @property
    def files(self) -> dict[str, str]:
        return self.code | self.named | self.read

    @property
    def is_unseen(self) -> bool:
        """For a black box: whether no source of it at all could be seen, as behind a URL."""
        return self.outside and not self.code


def changed_files(identity: Identity, folder: Path) -> list[str]:
    """A file that is missing counts only if it was seen to be read: what is merely named need not be deployed."""
    return [
        name.replace("../", "")
        for name, was in identity.files.items()
        if (now := content_digest(located(name, folder))) != was and (now != _ABSENT or name in identity.read)
    ]


def application_changes(identity: Identity | None) -> list[str] | None:
    """For a black box that is known only by its archive, and so is not run. None if its files are not here."""
    folder = project_root() / (identity.folder if identity else "")
    names = identity.files if identity else {}
    paths = (Path(os.path.normpath(folder / name)) for name in names)
    is_inside = all(path.is_relative_to(project_root()) or path.suffix == ".py" for path in paths)
    if not (identity and identity.code and is_inside and all((folder / name).is_file() for name in identity.code)):
        return None
    return changed_files(identity, folder)


def located(name: str, folder: Path) -> Path:
    """Once the code is installed, a file that it reads from the working directory is no longer beside it."""
    beside, in_project = folder / name, project_root() / name.replace("../", "")
    return in_project if is_installed(folder) and not beside.exists() else beside


def content_digest(path: Path) -> str:
    return _content_digest(path, stamp) if (stamp := stamp_of(path)) else _ABSENT


@lru_cache(4096)
def _content_digest(path: Path, stamp: tuple[int, int]) -> str:
    try:
        if path.is_dir():
            return digest(sorted(entry.name for entry in path.iterdir() if not _is_foreign(entry.name)))[:_DIGITS]
        if not path.is_file():
            return _ABSENT
        if stamp[0] <= _MAX_TEXT_BYTES:
            return file_digest(path)[:_DIGITS]
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGITS]
    except (OSError, RehearError):
        return _ABSENT


class CodeUnderTest:
    """The code under test as it is now. This base is code of which nothing is in the project, as behind a URL."""

    captured: str | None = None
    calls: str | None = None

    def __init__(self, watch: Watch, *, is_black_box: bool) -> None:
        self.watch = watch
        self.folder = project_root()
        self.import_path: list[Path] = []
        """Where it imports its own modules from, which may be on nobody else's path."""
        self._roots = [self.folder]
        self._is_black_box = is_black_box
        self._inherited: dict[Path, Stamp] = {}
        self._not_code: set[Path] = set()

    @cached_property
    def sources(self) -> set[Path]:
        return set()

    def namespaces(self) -> Iterator[Mapping[str, Any]]:
        """The globals of its modules."""
        yield from ()

    def files_opened(self) -> set[Path]:
        """So far, and whoever's they are."""
        return {*self.watch.read, *self._read_at_import(), *self._spelt_out}

    def begin(self) -> None:
        """Note how its files stand before it answers anything."""
        self.require_loaded_as_saved()
        self.identity()

    def leave_out(self, paths: Iterable[Any]) -> None:
        """Name the run's own inputs, such as its case file, which a script beside the recipe may spell out."""
        self._not_code |= {Path(path).resolve() for path in paths if isinstance(path, str | os.PathLike)}

    def inherit(self, earlier: Identity | None) -> None:
        """Answers that are taken over rest on the files that their run read, which this run may have no need of."""
        self.watch.went_outside |= bool(earlier and earlier.outside)
        for name, was in earlier.read.items() if earlier else ():
            if content_digest(path := located(name, self.folder)) == was:
                self._inherited.setdefault(path.resolve(), stamp_of(path))

    def identity(self) -> Identity:
        read = self._read()
        # A file that is only named, and changes as the code runs, is its output.
        named = {path for path, stamp in self._named.items() if path not in read and stamp == stamp_of(path)}
        return Identity(
            folder=Path(os.path.relpath(self.folder, project_root())).as_posix(),
            code=self._digests(filter(self._is_own, self._source_stamps)) if self._is_black_box else {},
            read=self._digests(read),
            named=self._digests(named - self.watch.written - self._not_code),
            captured=self.captured,
            calls=None if self._is_black_box else self.calls,
            outside=self._works_outside(),
        )

    def changes(self, earlier: Identity | None) -> list[str]:
        """What is not as it was when `earlier` was taken. Runs of format 1 took none."""
        if earlier is None:
            return []
        self.require_loaded_as_saved()
        made_from = ["what it was made from"] if earlier.captured != self.captured else []
        return made_from + changed_files(earlier, self.folder)

    def edited(self) -> list[str]:
        """The files that have changed under the code since it first read them."""
        stamps = self._read() | (self._source_stamps if self._is_black_box else {})
        return [self._name(path) for path, stamp in stamps.items() if stamp != stamp_of(path) and not path.is_dir()]

    def require_loaded_as_saved(self) -> None:
        """Refuse to vouch for a file's new text while Python still holds the old, as it does in a notebook."""

    def _works_outside(self) -> bool:
        return True

    def _read_at_import(self) -> dict[Path, Stamp]:
        return {}

    @cached_property
    def _spelt_out(self) -> set[Path]:
        return set()

    @cached_property
    def _source_stamps(self) -> dict[Path, Stamp]:
        return {path: stamp_of(path) for path in self.sources}

    @cached_property
    def _named(self) -> dict[Path, Stamp]:
        paths = set(filter(self._is_own, self._spelt_out))
        files = {path for path in paths if not path.is_dir()}
        folders = paths - files
        for file in [file for file in files if file.suffix in _SETTINGS and file.name not in _ABOUT_THE_PROJECT]:
            if file.stat().st_size <= _MAX_SETTINGS_BYTES:
                named = reach.paths_in_text(file.read_text("utf-8", "replace"), (), [file.parent, *self._roots])
                files |= {path for path in named if path.is_file() and self._is_own(path)}
        for folder in folders:  # Unless the code goes on to name something in it, any of it may be read.
            inside = [] if any(folder in path.parents for path in paths) else _files_in(folder)
            if not any(path.suffix == ".py" for path in inside):
                files |= {path for path in inside if path.is_file() and self._is_own(path)}
        return {path: stamp_of(path) for path in files - self.sources}

    def _read(self) -> dict[Path, Stamp]:
        seen = self._inherited | self._read_at_import() | self.watch.read
        others = self.sources | self._not_code | {path.resolve() for path in self.watch.written}
        # A link inside the project is the project's, wherever it leads.
        return {path: stamp for path, stamp in seen.items() if path.resolve() not in others and self._is_own(path)}

    def _is_own(self, path: Path) -> bool:
        root = next((root for root in self._roots if root in path.parents), None)
        if root is None or _REHEAR in path.parents or path.name.endswith(_NOT_CODE) or holds_secrets(path):
            return False
        if path.suffix == ".json" and b'"selectedOn"' in _opening(path):
            return False
        steps = path.relative_to(root).parts
        folders = (root.joinpath(*steps[:depth]) for depth in range(1, len(steps) + 1))
        return not any(map(_is_foreign, steps)) and not any(map(_is_run_or_environment, folders))

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def _digests(self, paths: Iterable[Path]) -> dict[str, str]:
        return dict(sorted((self._name(path), content_digest(path)) for path in paths))


def _files_in(folder: Path) -> list[Path]:
    inside = list(islice(folder.rglob("*"), _MAX_FILES_IN_A_NAMED_FOLDER + 1))
    return inside if len(inside) <= _MAX_FILES_IN_A_NAMED_FOLDER else []


def _opening(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            return opened.read(200)
    except OSError:
        return b""


def _is_foreign(name: str) -> bool:
    return name.startswith(".") or name in _NOT_OWN or name.endswith((".egg-info", ".dist-info"))


def _is_run_or_environment(folder: Path) -> bool:
    is_run = (folder / "manifest.json").exists() and (folder / "cases").is_dir()
    return is_run or (folder / "pyvenv.cfg").exists()


_CAPTURED: WeakKeyDictionary[Any, str | None] = WeakKeyDictionary()
"""As each function was first seen, since what it closed over may also be state, such as a counter."""
_IMPORTED: dict[Path, tuple[object, dict[Path, str]]] = {}
"""For each module, what stands for this one import of it, and the digests of the files that it then read."""


class PythonCode(CodeUnderTest):
    """A recipe or a plain function. `home` is the file and the name under which the user gave it, if they did."""

    def __init__(
        self, function: Callable[..., Any], home: tuple[Path, str] | None, watch: Watch, black_box: Any = None
    ) -> None:
        super().__init__(watch, is_black_box=(is_black_box := black_box is not None))
        self._object = getattr(black_box, "__self__", black_box)
        self._function = inspect.unwrap(function)
        file = source_file(function)
        self._entries = (
            {file: {function.__qualname__.partition(".")[0]}} if file and _REHEAR not in file.parents else {}
        )
        if home and home[0].suffix == ".py":
            self._entries.setdefault(home[0], set()).add(home[1].partition(".")[0])
        if first := next(
            (file for file in self._entries if not is_installed(file)), next(reversed(self._entries), None)
        ):
            self.folder = first.parent
            if not is_installed(first):
                self._roots.append(import_root(first))
            elif home or not is_black_box:  # Its own package, and not the others that are installed beside it.
                self._roots.insert(0, import_root(first) / first.relative_to(import_root(first)).parts[0])
        is_loaded_here = home or (self._entries and not getattr(self._function, "__globals__", {}).get("__spec__"))
        if is_loaded_here:
            self.import_path = [*(import_root(file) for file in self._entries if not is_installed(file)), Path.cwd()]

    @cached_property
    def sources(self) -> set[Path]:
        package = self._roots[0] if is_installed(self._roots[0]) else None
        entries = (file for file in self._entries if not is_installed(file) or package in file.parents)
        return {own for file in entries for own in own_files(file)}

    @cached_property
    def captured(self) -> str | None:  # type: ignore[override]
        if settings := _settings_of(self._object, depth=4):
            return digest(settings)[:_DIGITS]
        if not inspect.isfunction(self._function) or not self._entries:
            return None
        if self._function not in _CAPTURED:
            values = inspect.getclosurevars(self._function).nonlocals
            settings = {name: _setting(value) for name, value in values.items() if _setting(value) is not None}
            _CAPTURED[self._function] = digest(settings)[:_DIGITS] if settings else None
        return _CAPTURED[self._function]

    @cached_property
    def calls(self) -> str | None:  # type: ignore[override]
        found = reach.behind_calls(self.sources) if self.sources else None
        return found and found[:_DIGITS]

    def namespaces(self) -> Iterator[Mapping[str, Any]]:
        if self._entries or not source_file(self._function):
            yield getattr(self._function, "__globals__", {})
        yield from map(vars, self._modules.values())

    def require_loaded_as_saved(self) -> None:
        for file, module in self._modules.items():
            token = module.__spec__ or module  # A reload replaces the spec. A file that rehear runs has none.
            loading = [statement.node for statement in self._statements[file] if reach.reads_at_import(statement)]
            paths = {*reach.paths_in(loading, self._bases(file)), *READ_AT_IMPORT.get(file, ())} - self.sources
            if file not in _IMPORTED or _IMPORTED[file][0] is not token:
                own = (path for path in paths - self.watch.written if path.is_file() and self._is_own(path))
                _IMPORTED[file] = token, {path: content_digest(path) for path in own}
            for path, was in _IMPORTED[file][1].items():
                if content_digest(path) != was and path not in self._not_code:
                    raise RehearError(f"{path} has changed since {file.name} read it. Reload that, or restart Python.")

    def _works_outside(self) -> bool:
        uses = (statement.uses for statements in self._statements.values() for statement in statements)
        return self.watch.went_outside or any(names & {"environ", "getenv"} for names in uses)

    def _read_at_import(self) -> dict[Path, Stamp]:
        return self._loaded

    @cached_property
    def _loaded(self) -> dict[Path, Stamp]:
        return {path: stamp_of(path) for file in self.sources for path in READ_AT_IMPORT.get(file, ())}

    @cached_property
    def _modules(self) -> dict[Path, ModuleType]:
        names = {file.name for file in self.sources}
        found = {}
        for module in list(sys.modules.values()) if names else ():
            text = vars(module).get("__file__") if type(module) is ModuleType else None
            if not text or os.path.basename(text) not in names:  # noqa: PTH119 - no Path for each
                continue
            is_running = vars(module) is getattr(self._function, "__globals__", None)
            if (file := Path(text).resolve()) in self.sources and (is_running or file not in found):
                found[file] = module
        return found

    @cached_property
    def _statements(self) -> dict[Path, list[reach.Statement]]:
        """Only what the code needs, since its files may also train it, or evaluate it."""
        whole = {file: reach.statements(file) for file in self.sources}
        every = [statement for statements in whole.values() for statement in statements]
        needed = {id(statement) for statement in reach.reached(every, set().union(*self._entries.values()))}
        return {file: [each for each in statements if id(each) in needed] for file, statements in whole.items()}

    @cached_property
    def _spelt_out(self) -> set[Path]:
        return {
            path
            for file, statements in self._statements.items()
            for path in reach.paths_in((statement.node for statement in statements), self._bases(file))
        }

    def _bases(self, file: Path) -> list[Path]:
        return list({file.parent, file.parent.parent, Path.cwd(), *self._roots})


def _settings_of(value: Any, depth: int) -> Any:
    """The arguments that an object was made with and the arrays that it has learnt, but not its passing state."""
    if hasattr(value, "tobytes") and getattr(getattr(value, "dtype", None), "kind", "O") in "fiu":
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, list | tuple):
        return [found for part in value[:100] if depth and (found := _settings_of(part, depth - 1))]
    if not depth or inspect.isroutine(value) or isinstance(value, type | ModuleType) or not hasattr(value, "__dict__"):
        return None
    arguments = getattr(getattr(type(value).__init__, "__code__", None), "co_varnames", ())
    found = {}
    for name, part in vars(value).items():
        if name.lstrip("_") in arguments and isinstance(part, str | int | float):
            if not _VARIES_BY_MACHINE.search(f"{name} {part}"):
                found[name] = part
        elif (name.endswith("_") or name.lstrip("_") in arguments) and (inner := _settings_of(part, depth - 1)):
            found[name] = inner
    return found


def _setting(value: Any) -> Any:
    """Text, numbers and tuples are in the fingerprint already."""
    value = getattr(value, "function", value) if type(value).__name__ == "Recipe" else value
    if isinstance(value, partial):
        return [_setting(value.func), as_json(value.args), as_json(value.keywords)]
    if inspect.isfunction(value):
        return [value.__qualname__, value.__code__.co_firstlineno if value.__name__ == "<lambda>" else 0]
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return None if isinstance(value, str | int | float | tuple) else as_json(value) or None


class CommandCode(CodeUnderTest):
    """A program, as far as its source can be followed from the command line."""

    def __init__(self, arguments: Sequence[str], watch: Watch) -> None:
        super().__init__(watch, is_black_box=True)
        self._arguments = arguments
        self._roots.append(Path.cwd().resolve())

    @cached_property
    def sources(self) -> set[Path]:
        return {path for path in self._followed if self._is_script(path)}

    @cached_property
    def _spelt_out(self) -> set[Path]:
        return self._followed

    @cached_property
    def _followed(self) -> set[Path]:
        found: set[Path] = set()
        unread = list(self._in_words(self._arguments))
        while unread:
            if (path := unread.pop()) not in found and self._is_own(path):
                found.add(path)
                if self._is_script(path):
                    unread += self._named_in(path)
                elif path.is_dir():  # It may be on the import path, or hold plug-ins.
                    unread += filter(self._is_script, _files_in(path))
        return found

    def _named_in(self, script: Path) -> set[Path]:
        bases = list({script.parent, Path.cwd(), *self._roots})
        if script.stat().st_size > _MAX_TEXT_BYTES or "\0" in (text := script.read_text("utf-8", "replace")):
            return set()
        if script.suffix == ".py" or re.match(r"#!.*python", text):
            return own_files(script) | reach.paths_in(reach.every_statement(script), bases)
        return {
            *reach.paths_in_text(text, (script.suffix, ".json"), bases),
            *self._in_words(re.findall(r"-m +[\w.]+", text)),
        }

    def _in_words(self, words: Sequence[str]) -> Iterator[Path]:
        """The files and Python modules that a command line names, inside quotes too, as after `sh -c`."""
        words = [part.rpartition("=")[2] for word in words for part in dict.fromkeys([word, *word.split()])]
        for before, word in zip(["", *words], words, strict=False):
            if before == "-m":
                yield from module_files(f"{word}.__main__", [Path.cwd()])
            elif before not in (">", ">>") and stamp_of(Path(word)):
                yield Path(word).resolve()

    @staticmethod
    def _is_script(path: Path) -> bool:
        return path.is_file() and (path.suffix in _SCRIPTS or (not path.suffix and os.access(path, os.X_OK)))
