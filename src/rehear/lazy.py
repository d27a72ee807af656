"""Public names that are imported on first use, so that a production process or `--help` loads only what it needs."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any


def lazy_names(package: dict[str, Any], names: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """The `__getattr__` for a package, given its globals and the names that each of its modules supplies.

    A module that is listed with no names is itself the name.
    """
    homes = {name: module for module, members in names.items() for name in members or [module]}
    package["__all__"] = sorted({*package.get("__all__", ()), *homes})
    package["__dir__"] = lambda: package["__all__"]

    def look_up(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        module = import_module(f"{package['__name__']}.{homes[name]}")
        package[name] = getattr(module, name) if names[homes[name]] else module
        return package[name]

    return look_up
