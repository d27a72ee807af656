"""Getting the user's code to a worker."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from rehear.errors import RehearError, describe
from rehear.recipes.loading import Subject, load_subject, locate
from rehear.recipes.recipe import Recipe


class Parcel(NamedTuple):
    """Code is loaded by name where it has one, and checked against the driver's. Only nameless code is pickled."""

    code: str | bytes
    identity: str
    search_path: list[str]


def pack(code: Recipe[Any, Any] | Callable[..., Any]) -> Parcel:
    from ray import cloudpickle

    try:
        return Parcel(_name_of(code) or cloudpickle.dumps(code), load_subject(code).identity, sys.path)
    except TypeError as error:
        raise RehearError(
            f"Cannot send the recipe to Ray ({describe(error)}). Put it in a module of its own."
        ) from None


def unpack(parcel: Parcel) -> Subject:
    from ray import cloudpickle

    sys.path += [folder for folder in parcel.search_path if folder not in sys.path]
    if isinstance(parcel.code, bytes):
        return load_subject(cloudpickle.loads(parcel.code))
    subject = load_subject(parcel.code)
    if subject.identity != parcel.identity:
        raise RehearError(f"its copy of {parcel.code} is not the driver's")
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
