"""Values as the text that a page shows. Browsers get only strings, since JavaScript rounds large integers."""

from typing import Any

import msgspec

from rehear.jsonio import dumps, loads, pretty
from rehear.reports.text.layout import inert


def shown(text: str, limit: int) -> str:
    """At most `limit` characters, with control characters and lone surrogates spelt out."""
    whole = inert(text[: limit + 1]).encode("utf-8", "backslashreplace").decode()
    return whole if len(whole) <= limit else f"{whole[:limit]}…"


def label(value: Any) -> str:
    """A string as it is, unless it could be taken for another value, as "null" or "12" could. Anything else as JSON."""
    if isinstance(value, str) and value and value == value.strip() and value.isprintable():
        try:
            loads(value.encode())
        except msgspec.DecodeError:
            return value
    return dumps(value).decode()


def answer(values: dict[str, Any]) -> str:
    """An answer key or an answer: the value alone when there is only one."""
    if len(values) == 1:
        return label(*values.values())
    return ", ".join(f"{path}: {label(value)}" for path, value in values.items()) or "(absent)"


def block(value: Any, limit: int) -> str:
    """A string as it is, and anything else as indented JSON."""
    text = value if isinstance(value, str) else pretty(value).decode().rstrip()
    return shown(text, limit) + (
        f"\n\nCut at {limit:,} characters. The archive has it all." if len(text) > limit else ""
    )
