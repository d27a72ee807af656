"""Finding what an answer key expects that its input cannot produce."""

from collections.abc import Collection, Iterator
from typing import Any

from rehear.phrasing import did_you_mean, plural
from rehear.shapes.records import Json


def ids(items: list[Json]) -> list[str]:
    return [item["id"] for item in items]


def unoffered(expected: Json, pattern: str, offered: Collection[str], source: str) -> str | None:
    """Names a value expected at `pattern` that is not in the input's `source`. A * stands for any list position."""
    wanted = pattern.split(".")
    for path, value in _parts(expected):
        matches = len(path) == len(wanted) and all(step in ("*", key) for step, key in zip(wanted, path, strict=True))
        if matches and value is not None and value not in offered:
            hint = did_you_mean(value, offered)
            return f"the expected {'.'.join(path)} {value!r} is not among the input's {source}{hint}"
    return None


def misaligned(expected: Json, field: str, items: list[Json], source: str) -> str | None:
    """Names a fault in what is expected of `field`, a list with an entry for each of `items`."""
    size = f"the input's {source} has {plural(len(items), 'item')}"
    if field in expected and len(expected[field]) != len(items):
        return f"the expected {field} lists {len(expected[field])}, but {size}"
    for path, value in _parts(expected):
        if path[0] != field or len(path) == 1:
            continue
        if int(path[1]) >= len(items):
            return f"expected path {'.'.join(path)!r} is past the end: {size}, counted from 0"
        if path[2:] == ["id"] and value != (own := items[int(path[1])]["id"]):
            return f"the expected {'.'.join(path)} is {value!r}, but the input has {own!r} there"
    return None


def _parts(expected: Json, prefix: str = "") -> Iterator[tuple[list[str], Any]]:
    """Every path and value, whether the key spells the path out or nests it."""
    for key, value in expected.items():
        yield (prefix + key).split("."), value
        if isinstance(value, dict | list):
            parts = value if isinstance(value, dict) else {str(index): part for index, part in enumerate(value)}
            yield from _parts(parts, f"{prefix}{key}.")
