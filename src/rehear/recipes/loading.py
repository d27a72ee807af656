"""From what a user typed, or what an archive names, to a recipe."""

import importlib
import inspect
import os
import re
import sys
import traceback
import types
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

from msgspec import UnsetType

from rehear.credentials import Redactor
from rehear.errors import RehearError, describe_error
from rehear.extensions import CATALOGS, MAKERS
from rehear.models.model import Model
from rehear.phrasing import did_you_mean
from rehear.project import project_root
from rehear.recipes import black_box, watching
from rehear.recipes.black_box import BlackBox
from rehear.recipes.calling import Signature, signature_of
from rehear.recipes.declared import declares_recipe
from rehear.recipes.fingerprint import is_rehears, source_file
from rehear.recipes.gating import gated
from rehear.recipes.identity import CodeUnderTest, CommandCode, Identity, PythonCode
from rehear.recipes.modules import import_root, importable, is_installed, module_files
from rehear.recipes.recipe import Recipe
from rehear.recipes.watching import Watch

RecipeSource = str | os.PathLike[str] | Recipe[Any, Any] | Callable[..., Any]
"""A catalog name, `file.toml`, `package.module:name`, `file.py:name`, a URL, `cmd:COMMAND`, a recipe or a function."""

_MODULE = re.compile(r"\w+(\.\w+)*")
_WRAPS = re.compile(rb"\brehear\b.*\bwrap\b")
_LOADED_FROM: WeakKeyDictionary[Recipe[Any, Any], tuple[Path, str]] = WeakKeyDictionary()


class NotInProject(RehearError):
    def __init__(self, finding: str) -> None:
        super().__init__(f"{finding}. Replay from the project that holds the recipe, or name it with --recipe.")
        self.finding = finding


class Subject(NamedTuple):
    """What a run evaluates."""

    recipe: Recipe[Any, Any]
    code: CodeUnderTest
    black_box: BlackBox | None = None

    @property
    def fingerprint(self) -> str:
        """It changes with the source of the code under test."""
        return self.black_box.name if self.black_box else self.recipe.fingerprint

    @property
    def signature(self) -> Signature | None:
        """The types that a black box's function declares."""
        return signature_of(self.black_box.function) if self.black_box and self.black_box.function else None

    @property
    def is_built_in(self) -> bool:
        """Whether the recipe is rehear's own, and so is known to depend on nothing but its context."""
        return self.recipe is gated or (is_rehears(self.recipe.function) and in_catalog(self.recipe))

    @property
    def may_relay(self) -> bool:
        """Whether it is a black box whose calls to models rehear may get to see."""
        if not self.black_box or not self.black_box.function:
            return bool(self.black_box and self.black_box.arguments)
        held = (value for namespace in self.code.namespaces() for value in list(namespace.values()))
        return any("_rehear_wrapped" in getattr(value, "__dict__", ()) for value in held) or any(
            _WRAPS.search(file.read_bytes()) for file in self.code.sources
        )

    def share_secrets(self, redactor: Redactor) -> None:
        """Let a redactor know the keys that the code has loaded, and those that it loads from now on."""
        folders = {project_root(), self.code.folder}
        for file in (*(folder / ".env" for folder in folders), *self.code.files_opened()):
            redactor.add_file(file)
        self.code.watch.on_read = redactor.add_file
        redactor.follow(self.code.namespaces())

    def changes(self, recorded: "Recorded") -> list[str]:
        """Why what was recorded is not this, in words. Nothing if it is."""
        if recorded.recipe_fingerprint != self.recipe.fingerprint or (
            self.black_box and self.black_box.name != recorded.model_settings.name
        ):
            return ["its code"]
        return self.code.changes(recorded.identity or None)

    def call_changes(self, recorded: "Recorded") -> list[str]:
        """Why the recorded answers of its own code, which are a black box's or `ctx.call`'s, may no longer be its."""
        earlier = recorded.identity or None
        if not self.black_box and earlier and earlier.calls and earlier.calls == self.code.calls:
            return self.code.changes(earlier)
        return self.changes(recorded)


class Recorded(Protocol):
    """A run, or the record that a policy keeps of one."""

    @property
    def recipe_fingerprint(self) -> str: ...
    @property
    def model_settings(self) -> Model: ...
    @property
    def identity(self) -> Identity | UnsetType | None: ...


def load_subject(source: RecipeSource | Subject, *, watched: bool = True) -> Subject:
    """Production has no need to be `watched`: it holds the files to what a run saw."""
    if isinstance(source, Subject):
        return source
    watch, home = Watch(), None
    if isinstance(source, str | os.PathLike):
        source = os.fspath(source)
        if source.lower().startswith(("http://", "https://")):
            return Subject(gated, CodeUnderTest(watch, is_black_box=True), black_box.from_url(source))
        if source.startswith("cmd:"):
            command = black_box.from_command(source.removeprefix("cmd:"))
            return Subject(gated, CommandCode(command.arguments, watch), command)
        where, _, attribute = source.rpartition(":")
        with watching.watched(watch) if watched else nullcontext():
            source = load_object(source)
        watch.went_outside = False  # What was fetched to load it has no part in any answer.
        files = [Path(where).resolve()] if where.endswith(".py") else module_files(where, [Path.cwd()]) if where else []
        home = (files[-1], attribute) if files else None
    if isinstance(source, Recipe):
        return Subject(source, PythonCode(source.function, _home(source), watch))
    if not callable(source) or isinstance(source, type):
        raise RehearError(f"A recipe or a function is needed, not a {type(source).__name__}.")
    code = PythonCode(black_box.code_of(source), home, watch, source)
    return Subject(gated, code, black_box.from_function(source, home[0] if home else None))


def locate(recipe: Recipe[Any, Any]) -> str | None:
    """How an archive names a recipe: by its name if a package supplies it, else by its place in the project."""
    if recipe is gated or in_catalog(recipe):
        return recipe.name
    if recipe.settings is not None and recipe.name in MAKERS:
        return recipe.name
    if (home := _home(recipe)) is None:
        return None
    file, attribute = home
    if not file.is_relative_to(project_root()) or is_installed(file):
        return None
    return file.relative_to(project_root()).as_posix() + (attribute and f":{attribute}")


def located_file(location: str | None) -> Path:
    """The file that an archive names as its recipe's."""
    text = location or ""
    return (project_root() / (text if _maker_of(text) else text.rpartition(":")[0])).resolve()


def load_located(location: str | None, archive: Path, settings: Any = None) -> Recipe[Any, Any]:
    """The recipe that an archive names. An archive is not trusted, so nothing runs unless it is a project's recipe."""
    if location == gated.name:
        return gated
    if location is not None and location in installed_recipes():
        return installed_recipes()[location]
    if location and location in MAKERS and isinstance(settings, dict):
        made: Recipe[Any, Any] = MAKERS[location](settings)
        return made
    text = location or ""
    root, file, attribute = project_root(), located_file(location), text.rpartition(":")[2]
    is_source = (maker := _maker_of(text)) or file.suffix == ".py"
    if not (is_source and file.is_relative_to(root) and file.is_file()) or is_installed(file):
        raise NotInProject(f"This run's recipe{f' ({location})' if location else ''} is not in this project")
    brought = file.is_relative_to(archive.resolve()) or any(map(_is_archive, file.parents))
    if maker and not brought:
        return _load_declaration(file, maker)
    if brought or not declares_recipe(file, attribute) or (found := load_subject(f"{file}:{attribute}")).black_box:
        raise NotInProject(f"{location} is not a recipe of this project")
    return found.recipe


def installed_recipes() -> Mapping[str, Recipe[Any, Any]]:
    """Every installed catalog's recipes. No package can take a name that rehear's own has."""
    names = sorted(CATALOGS, key=lambda name: (name != "rehear", name))
    return ChainMap(*(CATALOGS[name] for name in names))


def in_catalog(recipe: Recipe[Any, Any]) -> bool:
    return recipe.name in (recipes := installed_recipes()) and recipes[recipe.name] is recipe


def _is_archive(folder: Path) -> bool:
    return (folder / "manifest.json").exists() and (folder / "run.json").exists()


def _home(recipe: Recipe[Any, Any]) -> tuple[Path, str] | None:
    """The file that declares a recipe, and the recipe's name there, which is empty for TOML."""
    function = inspect.unwrap(recipe.function)
    file = None if is_rehears(function) else source_file(function)  # A shape's function is not its author's.
    if file and function.__globals__.get(function.__name__) is recipe:
        return file, function.__name__
    if recipe not in _LOADED_FROM and (found := next(_assignments(recipe), None)):
        _LOADED_FROM[recipe] = found  # Loading the file again would replace the module that holds it.
    return _LOADED_FROM.get(recipe) or ((file, function.__name__) if file else None)


def _assignments(recipe: Recipe[Any, Any]) -> Iterator[tuple[Path, str]]:
    for module in list(sys.modules.values()):
        variables = vars(module) if type(module) is types.ModuleType else {}
        if "site-packages" in str(variables.get("__file__", "site-packages")):
            continue
        for name in [name for name, value in variables.copy().items() if value is recipe]:
            file = Path(variables.get("__file__") or "")
            if file.suffix == ".py" and file.is_file() and declares_recipe(file, name):
                yield file.resolve(), name


def _maker_of(file: str) -> str | None:
    """The suffix of a file that declares a recipe as data, as TOML does."""
    suffix = Path(file).suffix.lower().removeprefix(".")
    return suffix if suffix.isalnum() and suffix != "py" and suffix in MAKERS else None


def _load_declaration(file: Path, maker: str) -> Recipe[Any, Any]:
    recipe: Recipe[Any, Any] = MAKERS[maker](file)
    _LOADED_FROM[recipe] = file.resolve(), ""
    return recipe


def load_object(text: str) -> Any:
    if maker := _maker_of(text):
        return _load_declaration(Path(text), maker)
    where, _, attribute = text.rpartition(":")  # From the right, since a Windows path has a colon of its own.
    if not where:
        if text in installed_recipes():
            return installed_recipes()[text]
        raise RehearError(
            f"Unknown recipe {text!r}{did_you_mean(text, installed_recipes())}. Give a name from `rehear list`, "
            "file.toml, file.py:name, package.module:name, a URL, or a command as 'cmd:PROGRAM ARGUMENTS'."
        )
    found: Any = load_module(where)
    for name in attribute.split("."):
        if not hasattr(found, name):
            raise RehearError(f"{where} has no {attribute!r}{did_you_mean(name, dir(found))}.")
        found = getattr(found, name)
    if isinstance(found, Recipe):
        _home(found)
    return found


def load_module(where: str) -> types.ModuleType:
    """The module at `file.py` or `package.module`."""
    is_file = where.endswith(".py")
    try:
        with importable([import_root(Path(where).resolve()), Path.cwd()] if is_file else [Path.cwd()]):
            return _import_file(Path(where)) if is_file else _import_module(where)
    except RehearError:
        raise
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if isinstance(error, SyntaxError) else f" ({Path(frame.filename).name}, line {frame.lineno})"
        raise RehearError(f"Cannot load {where}: {describe_error(error)}{place}") from None


def _import_module(name: str) -> types.ModuleType:
    if not _MODULE.fullmatch(name) or not module_files(name):
        raise RehearError(f"Cannot find the module {name!r}. For a file, write file.py:name.")
    return importlib.import_module(name)


def _import_file(given: Path) -> types.ModuleType:
    """Run the file afresh, so that the code which runs is the code which is fingerprinted."""
    if not given.is_file():
        raise RehearError(f"Cannot find the file {given}.")
    file = given.resolve()
    root = import_root(file)
    *packages, stem = file.relative_to(root).with_suffix("").parts
    # Dataclasses and type hints look their module up by name; the suffix keeps it from hiding another.
    module = types.ModuleType(".".join([*packages, f"{stem}__rehear"]))
    module.__file__, module.__package__ = str(file), ".".join(packages or _namespace(root))
    sys.modules[module.__name__] = module
    watching.READ_AT_IMPORT.pop(file, None)
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def _namespace(folder: Path) -> tuple[str, ...]:
    """The package that a folder with no `__init__.py` is, seen from the nearest place on the import path."""
    on_path = {Path(entry).resolve() for entry in sys.path}
    return next((folder.relative_to(above).parts for above in folder.parents if above in on_path), ())
