"""The values that text spells, as spreadsheets, JSON, Python, pandas and numpy write them."""

import ast
import json
import math
import re
from typing import Any

from msgspec import DecodeError

from rehear.jsonio import loads, same

_PAIRS = [("true", "false"), ("yes", "no"), ("y", "n"), ("1", "0"), ("1.0", "0.0")]
TRUTHS = {text: text == yes for yes, no in _PAIRS for text in (yes, no)}
_OPPOSITES = {
    style(one): style(other)
    for pair in _PAIRS
    for one, other in (pair, pair[::-1])
    for style in (str.lower, str.upper, str.title)
}
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,299})(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|<NA>|[\w.+-]+|\S""")
_LONGEST_LITERAL = 2**20
"""Python's parser takes hundreds of bytes for each one that it reads."""


def spelt(text: str) -> Any:
    """The number, boolean, list or object, or None if it is only text. Digits with a leading zero are text."""
    if number := _NUMBER.fullmatch(text):
        if not (number[2] or number[3]):
            return int(text)
        return value if math.isfinite(value := float(text)) else None
    if text[:1] in ("[", "{"):
        try:
            return loads(text.encode())
        except (DecodeError, UnicodeError):
            return python_literal(text)
    return {"true": True, "false": False}.get(text.lower())


def python_literal(text: str) -> Any:
    """A list or a dict as `str` writes it, or None. numpy leaves out the commas, where Python would join two texts."""
    if len(text) > _LONGEST_LITERAL:
        return None
    tokens = ["("]
    for token in _TOKEN.findall(text):
        if token in ("'", '"'):
            return None
        if not token.startswith("np."):  # np.int64(1) is (1).
            tokens += [","] if tokens[-1] not in "[({,:" and token not in "])},:" else []
            tokens.append("None" if token in ("nan", "<NA>") else token)
    try:
        value = ast.literal_eval(" ".join(tokens[1:]))
        return json.loads(json.dumps(value, allow_nan=False)) if isinstance(value, list | dict) else None
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def as_labelled(answer: Any, label: Any) -> Any:
    """An answer in the form of its label, where one of the two is text that spells a value of the other's kind.

    A wrong answer takes that form too, so that a report has one name for each class.
    """
    if isinstance(answer, str):
        return answer if (meant := _of_kind(answer, label)) is None else meant
    if (meant := _of_kind(label, answer)) is None:
        return answer
    if same(meant, answer):
        return label
    if isinstance(answer, list | dict):
        return answer
    if answer in (0, 1) and label in _OPPOSITES:
        return _OPPOSITES[label]
    whole = str(answer).removesuffix(".0")
    return f"{whole}.0" if label.endswith(".0") and whole.lstrip("-").isdecimal() else whole


def _of_kind(text: str, example: Any) -> Any:
    if isinstance(example, bool):
        return TRUTHS.get(text.lower())
    value = spelt(text)
    if isinstance(example, int | float):
        if isinstance(value, bool):
            return int(value) if example in (0, 1) else None
        return value if isinstance(value, int | float) else None
    return value if type(value) is type(example) else None
