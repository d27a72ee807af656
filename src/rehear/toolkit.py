"""What a package built on rehear needs besides `rehear` itself. `toolkit.pyi` lists the names; each loads when used."""

import lazy_loader

import rehear

_load, __dir__, __all__ = lazy_loader.attach_stub(rehear.__name__, __file__)


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = _load(name)
    vars(rehear).pop(name, None)  # The loader leaves each name on the package that it imports from.
    return globals()[name]
