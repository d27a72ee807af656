"""Names and values for a reader who is not a programmer: no JSON, and no camelCase."""

import re
from typing import Any

from msgspec import UNSET

from rehear.reports.html.cases import MAX_BLOCK
from rehear.reports.html.text import block, label, shown

MAX_NAME = 200


def title(path: str) -> str:
    """`items.0.suggestedRoute` is "Items, 1, route"."""
    steps = (str(int(step) + 1) if re.fullmatch("[0-9]{1,9}", step) else step for step in path.split("."))
    words = re.sub(r"(?<=[a-z])[A-Z]", lambda capital: f" {capital[0].lower()}", ", ".join(steps)).replace("_", " ")
    words = re.sub(r"\bsuggested ", "", words)
    return shown(words[:1].upper() + words[1:], MAX_NAME)


def name(value: Any, limit: int = MAX_NAME) -> str:
    return shown(plain(value), limit)


def passage(value: Any) -> str:
    return block(plain(value), MAX_BLOCK)


def plain(value: Any) -> str:
    """An object or a list of them as an indented outline."""
    if value is UNSET:
        return "(missing)"
    if value is None or value in ("", [], {}):
        return "(none)" if value is None else "(empty)"
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, dict):
        return "\n".join(_entry(f"{key}:", plain(part), isinstance(part, dict)) for key, part in value.items())
    if not isinstance(value, list):
        return value if isinstance(value, str) else label(value)
    parts = list(map(plain, value))
    if any(isinstance(each, dict | list) for each in value) or any("," in part or len(part) > 40 for part in parts):
        return "\n".join(f"{number}. " + part.replace("\n", "\n    ") for number, part in enumerate(parts, 1))
    return ", ".join(parts)


def _entry(heading: str, text: str, is_nested: bool) -> str:
    return f"{heading}\n{text}".replace("\n", "\n    ") if is_nested or "\n" in text else f"{heading} {text}"
