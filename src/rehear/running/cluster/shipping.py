"""Getting the user's code to a worker."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from rehear.errors import RehearError, describe_error
from rehear.recipes.loading import Subject, load_subject, locate
from rehear.recipes.recipe import Recipe


class ShippedCode(NamedTuple):
    """Code is loaded by name where it has one, and checked against the driver's. Only nameless code is pickled."""

    code: str | bytes
    fingerprint: str
    search_path: list[str]


def pack(code: Recipe[Any, Any] | Callable[..., Any]) -> ShippedCode:
    from ray import cloudpickle

    try:
        subject = load_subject(code)
        search_path = [*map(str, subject.code.import_path), *sys.path]
        return ShippedCode(_name_of(code) or cloudpickle.dumps(code), subject.fingerprint, search_path)
    except TypeError as error:
        raise RehearError(
            f"Cannot send the recipe to Ray ({describe_error(error)}). Put it in a module of its own."
        ) from None


def unpack(shipped: ShippedCode) -> Subject:
    from ray import cloudpickle

    sys.path += [folder for folder in shipped.search_path if folder not in sys.path]
    if isinstance(shipped.code, bytes):
        return load_subject(cloudpickle.loads(shipped.code))
    subject = load_subject(shipped.code)
    if subject.fingerprint != shipped.fingerprint:
        raise RehearError(f"its copy of {shipped.code} is not the driver's")
    return subject


def _name_of(code: Recipe[Any, Any] | Callable[..., Any]) -> str | None:
    function = code.function if isinstance(code, Recipe) else code
    home = getattr(function, "__module__", "")
    if home.startswith("rehear.") and isinstance(code, Recipe):  # From the catalog, or made by a shape.
        return locate(code)
    module, name = sys.modules.get(home), getattr(function, "__name__", "")
    # Loading the main script by name would run it again.
    importable = home != "__main__" and getattr(module, name, None) is code and getattr(module, "__file__", None)
    return f"{importable}:{name}" if importable else None
