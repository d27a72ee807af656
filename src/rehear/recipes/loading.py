"""From what a user typed, or what an archive names, to a recipe."""

import importlib
import os
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from rehear.errors import RehearError, describe
from rehear.phrasing import did_you_mean
from rehear.project import project_root
from rehear.recipes import black_box
from rehear.recipes.black_box import BlackBox
from rehear.recipes.declared import SHAPES, declares_recipe
from rehear.recipes.fingerprint import source_file
from rehear.recipes.modules import import_root, is_installed, module_files
from rehear.recipes.recipe import Recipe

RecipeSource = str | os.PathLike[str] | Recipe[Any, Any] | Callable[..., Any]
"""A catalog name, `file.toml`, `package.module:name`, `file.py:name`, a URL, `cmd:COMMAND`, a recipe or a function."""

_CATALOG = "rehear.catalog"
_MADE_FROM_SETTINGS = {"music-recommendations": "rehear.music.quality.recipe"}
"""For each such recipe, the module whose `restore` makes it."""
_MODULE = re.compile(r"\w+(\.\w+)*")
_LOADED_FROM: WeakKeyDictionary[Recipe[Any, Any], tuple[Path, str]] = WeakKeyDictionary()


class NotInProject(RehearError):
    def __init__(self, finding: str) -> None:
        super().__init__(f"{finding}. Replay from the project that holds the recipe, or name it with --recipe.")
        self.finding = finding


class Subject(NamedTuple):
    """What a run evaluates."""

    recipe: Recipe[Any, Any]
    black_box: BlackBox | None = None

    @property
    def identity(self) -> str:
        """It changes with the code under test."""
        return self.black_box.name if self.black_box else self.recipe.fingerprint


def load_subject(source: RecipeSource) -> Subject:
    named_in: list[Path] = []
    if isinstance(source, str | os.PathLike):
        source = os.fspath(source)
        if source.lower().startswith(("http://", "https://")):
            return Subject(black_box.gated, black_box.from_url(source))
        if source.startswith("cmd:"):
            return Subject(black_box.gated, black_box.from_command(source.removeprefix("cmd:")))
        where, source = source.rpartition(":")[0], load_object(source)
        if not isinstance(source, Recipe):
            named_in = [Path(where).resolve()] if where.endswith(".py") else module_files(where)[-1:]
    if isinstance(source, Recipe):
        return Subject(source)
    if not callable(source) or isinstance(source, type):
        raise RehearError(f"A recipe or a function is needed, not a {type(source).__name__}.")
    return Subject(black_box.gated, black_box.from_function(source, named_in))


def locate(recipe: Recipe[Any, Any]) -> str | None:
    """How an archive names a recipe: by its name if it is rehear's own, else by its place in the project."""
    if recipe is black_box.gated or catalog().get(recipe.name) is recipe:
        return recipe.name
    if recipe.name in _MADE_FROM_SETTINGS and recipe.settings is not None:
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
    return (project_root() / (text if _is_toml(text) else text.rpartition(":")[0])).resolve()


def load_located(location: str | None, archive: Path, settings: Any = None) -> Recipe[Any, Any]:
    """The recipe that an archive names. An archive is not trusted, so nothing runs unless it is a project's recipe."""
    if location == black_box.gated.name:
        return black_box.gated
    if location is not None and location in catalog():
        return catalog()[location]
    if location in _MADE_FROM_SETTINGS:
        made: Recipe[Any, Any] = importlib.import_module(_MADE_FROM_SETTINGS[location]).restore(settings)
        return made
    text = location or ""
    root, file, attribute = project_root(), located_file(location), text.rpartition(":")[2]
    is_source = _is_toml(text) or file.suffix == ".py"
    if not (is_source and file.is_relative_to(root) and file.is_file()) or is_installed(file):
        raise NotInProject(f"This run's recipe{f' ({location})' if location else ''} is not in this project")
    brought = file.is_relative_to(archive.resolve()) or any(map(_is_archive, file.parents))
    if _is_toml(text) and not brought:
        return _load_toml(file)
    if (
        brought
        or not declares_recipe(file, attribute)
        or not isinstance(found := load_object(f"{file}:{attribute}"), Recipe)
    ):
        raise NotInProject(f"{location} is not a recipe of this project")
    return found


def catalog() -> Mapping[str, Recipe[Any, Any]]:
    # The catalog is built on the core, so the core knows it only by name, as it would a plug-in.
    recipes: Mapping[str, Recipe[Any, Any]] = importlib.import_module(_CATALOG).RECIPES
    return recipes


def _is_archive(folder: Path) -> bool:
    return (folder / "manifest.json").exists() and (folder / "run.json").exists()


def _home(recipe: Recipe[Any, Any]) -> tuple[Path, str] | None:
    """The file that declares a recipe, and the recipe's name there, which is empty for TOML."""
    if _is_shaped(recipe):  # Its function is the shape's, not its author's.
        return _LOADED_FROM.get(recipe) or next(_assignments(recipe), None)
    file = source_file(recipe.function)
    return (file, recipe.function.__name__) if file else None


def _is_shaped(found: Any) -> bool:
    return isinstance(found, Recipe) and str(found.function.__module__).startswith(SHAPES)


def _assignments(recipe: Recipe[Any, Any]) -> Iterator[tuple[Path, str]]:
    for module in list(sys.modules.values()):
        variables = vars(module) if type(module) is types.ModuleType else {}
        for name in [name for name, value in variables.copy().items() if value is recipe]:
            file = Path(variables.get("__file__") or "")
            if file.suffix == ".py" and file.is_file() and declares_recipe(file, name):
                yield file.resolve(), name


def _is_toml(text: str) -> bool:
    return text.lower().endswith(".toml")


def _load_toml(file: Path) -> Recipe[Any, Any]:
    recipe: Recipe[Any, Any] = importlib.import_module(SHAPES).read_toml(file)
    _LOADED_FROM[recipe] = file.resolve(), ""
    return recipe


def load_object(text: str) -> Any:
    if _is_toml(text):
        return _load_toml(Path(text))
    where, _, attribute = text.rpartition(":")  # From the right, since a Windows path has a colon of its own.
    if not where:
        if text in catalog():
            return catalog()[text]
        raise RehearError(
            f"Unknown recipe {text!r}{did_you_mean(text, catalog())}. Give a name from `rehear list`, "
            "file.toml, file.py:name, package.module:name, a URL, or a command as 'cmd:PROGRAM ARGUMENTS'."
        )
    found: Any = load_module(where)
    for name in attribute.split("."):
        if not hasattr(found, name):
            raise RehearError(f"{where} has no {attribute!r}{did_you_mean(name, dir(found))}.")
        found = getattr(found, name)
    if _is_shaped(found) and (home := _home(found)):
        _LOADED_FROM[found] = home  # Loading the file again would replace the module that holds it.
    return found


def load_module(where: str) -> types.ModuleType:
    """The module at `file.py` or `package.module`."""
    _add_to_path(Path.cwd())
    try:
        return _import_file(Path(where)) if where.endswith(".py") else _import_module(where)
    except RehearError:
        raise
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if isinstance(error, SyntaxError) else f" ({Path(frame.filename).name}, line {frame.lineno})"
        raise RehearError(f"Cannot load {where}: {describe(error)}{place}") from None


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
    _add_to_path(root)
    *packages, stem = file.relative_to(root).with_suffix("").parts
    # Dataclasses and type hints look their module up by name; the suffix keeps it from hiding another.
    module = types.ModuleType(".".join([*packages, f"{stem}__rehear"]))
    module.__file__, module.__package__ = str(file), ".".join(packages or _namespace(root))
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def _namespace(folder: Path) -> tuple[str, ...]:
    """The package that a folder with no `__init__.py` is, seen from the nearest place on the import path."""
    importable = {Path(entry).resolve() for entry in sys.path}
    return next((folder.relative_to(above).parts for above in folder.parents if above in importable), ())


def _add_to_path(folder: Path) -> None:
    if os.fspath(folder) not in sys.path:
        sys.path.insert(0, os.fspath(folder))
