"""Passing a case's input to a function that was written with no thought of rehear."""

import contextlib
import inspect
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from rehear.jsonio import dumps, loads


def adapt(function: Callable[..., Any]) -> Callable[[dict[str, Any]], Any]:
    """Call a function as it was written: with the input's fields as arguments, or with the whole input."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some compiled functions have none.
        return function
    with contextlib.suppress(Exception):  # An annotation may name what is imported only for a type checker.
        signature = inspect.signature(function, eval_str=True)
    named = {name: p for name, p in signature.parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    required = [name for name, parameter in named.items() if parameter.default is parameter.empty]
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())

    def typed(name: str, value: Any) -> Any:
        kind = named[name].annotation if name in named else Any
        return value if kind in (Any, inspect.Parameter.empty) or isinstance(kind, str) else loads(dumps(value), kind)

    def arguments(given: dict[str, Any]) -> dict[str, Any]:
        wanted = required or ([] if takes_any or named.keys() & given.keys() else list(named)[:1])
        if len(wanted) == 1:
            name, kind = wanted[0], named[wanted[0]].annotation
            if name not in given and _holds_text(kind) and len(given) == 1:
                return {name: next(iter(given.values()))}
            if name not in given or (isinstance(given[name], str) and _is_record(kind, given[name])):
                return {name: typed(name, given)}
        return {name: typed(name, value) for name, value in given.items() if name in named or takes_any}

    def call(given: dict[str, Any]) -> Any:
        if signature.parameters and not (named or takes_any):  # Only `*args`.
            return function(given)
        by_name = arguments(given)
        by_position = [
            by_name.pop(name) for name, p in named.items() if p.kind is p.POSITIONAL_ONLY and name in by_name
        ]
        return function(*by_position, **by_name)

    async def call_async(given: dict[str, Any]) -> Any:
        return await call(given)

    return call_async if inspect.iscoroutinefunction(function) else call


def _holds_text(kind: Any) -> bool:
    """Whether a type is `str`, or is made of it, as `str | None` is."""
    return kind is str or (get_origin(kind) in (Annotated, Union, UnionType) and any(map(_holds_text, get_args(kind))))


def _is_record(kind: Any, text: str) -> bool:
    """Whether a parameter that is named like a text field cannot mean that field, and so means the whole input."""
    if kind is inspect.Parameter.empty or isinstance(kind, str):
        return False
    try:
        loads(dumps(text), kind)
    except (msgspec.ValidationError, NotImplementedError, TypeError):
        return True
    return False
