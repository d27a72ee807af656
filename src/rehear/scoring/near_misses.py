"""Telling a wrong answer from one that is only written otherwise than its label. It changes no score."""

import re
import unicodedata
from collections.abc import Container
from dataclasses import replace
from typing import Any, Literal

from rehear.jsonio import canonical, same
from rehear.scoring.matchers import Matcher, items_of
from rehear.scoring.names import name_key

NearMiss = Literal["type", "spacing", "letter-case", "order", "wrapping", "accepted-answers", "joined", "assertion"]

_ASSERTION = re.compile(
    r"\s*((?:not-)?(?:equals|i?contains(?:-a(?:ll|ny))?|starts-with|regex|similar|levenshtein|llm-rubric|grade"
    r"|factuality|javascript|python|fn)(?:\([\d.]+\))?):\s*(.*)",
    re.DOTALL,
)
"""As Promptfoo reads a cell of its column `__expected`."""
_SEPARATOR = re.compile(r"[,;|]")
_WRAPPERS = "\"'`*[]\u2018\u2019\u201c\u201d \t\r\n"
_WORDS = {"true": 1, "false": 0, "null": None, "none": None, "nan": None, "": None}


def near_miss(label: Any, answer: Any) -> NearMiss | None:
    """How an answer that does not equal its label differs from it, unless it is really another answer."""
    match label, answer:
        case str(), str():
            return _between_texts(label, answer)
        case dict(), dict():
            return _among([(label[key], answer[key]) for key in label]) if label.keys() == answer.keys() else None
        case list(), list():
            return _between_lists(label, answer)
        case (str(text), list(items)) | (list(items), str(text)) if _is_joined(text, items):
            return "joined"
        case list(), _:
            return "accepted-answers" if any(_is_close(accepted, answer) for accepted in label) else None
        case _, list() | dict() if len(answer) == 1:
            while isinstance(answer, list | dict) and len(answer) == 1 and type(answer) is not type(label):
                (answer,) = answer.values() if isinstance(answer, dict) else answer
            return "wrapping" if _is_close(label, answer) else None
    return "type" if type(label) is not type(answer) and _meaning(label) == _meaning(answer) else None


def near_miss_under(matcher: Matcher, label: Any, answer: Any) -> NearMiss | None:
    """For an answer that a rule did not accept. What the rule allows for already is no cause."""
    if matcher.outside:
        return None
    if not (matcher.is_set or matcher.is_any):
        return near_miss(label, answer)
    if replace(matcher, is_text=True).accepts(label, answer):
        is_spaced_alike = matcher.accepts(_respaced(label), _respaced(answer))
        return "spacing" if is_spaced_alike else "letter-case"
    is_unread = matcher.is_any and isinstance(label, str) and matcher.accepts(items_of(label), answer)
    return "accepted-answers" if is_unread else None


def mending_rule(matcher: Matcher, code: str, label: Any, answer: Any) -> str | None:
    """The least that a path's rule must allow for, so as to accept a near miss."""
    if code == "accepted-answers" or matcher.is_any:
        rules = [replace(matcher, is_any=True), replace(matcher, is_any=True, is_text=True)]
    elif code in ("spacing", "letter-case", "order", "joined", "wrapping"):
        rules = [replace(matcher, is_text=True), Matcher(is_set=True), Matcher(is_set=True, is_text=True)]
    else:
        return None
    return next((str(rule) for rule in rules if rule.accepts(label, answer)), None)


def _respaced(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_respaced, value))
    return " ".join(_spaced(value)) if isinstance(value, str) else value


def joins(label: str, others: Container[Any]) -> bool:
    """Whether a label is several of the others, as `billing,shipping` is."""
    return len(parts := _parts(label)) > 1 and all(part in others for part in parts)


def _is_close(label: Any, answer: Any) -> bool:
    return same(label, answer) or near_miss(label, answer) is not None


def _between_texts(label: str, answer: str) -> NearMiss | None:
    if (wanted := name_key(label)) == (given := name_key(answer)):
        return "spacing" if _spaced(label) == _spaced(answer) else "letter-case"
    if assertion := _ASSERTION.fullmatch(label):
        kind, value = assertion[1], name_key(assertion[2])
        is_broken = value != given if kind == "equals" else kind in ("contains", "icontains") and value not in given
        return None if is_broken else "assertion"
    if (bare := _unwrapped(wanted)) and bare == _unwrapped(given):
        return "wrapping"
    if _SEPARATOR.search(wanted) and sorted(ours := _parts(wanted)) == sorted(theirs := _parts(given)):
        return "spacing" if ours == theirs else "order"
    return None


def _between_lists(label: list[Any], answer: list[Any]) -> NearMiss | None:
    if len(label) != len(answer):
        return None
    in_order = zip(sorted(label, key=_sort_key), sorted(answer, key=_sort_key), strict=True)
    return _among(list(zip(label, answer, strict=True))) or (
        "order" if all(_is_close(*pair) for pair in in_order) else None
    )


def _among(pairs: list[tuple[Any, Any]]) -> NearMiss | None:
    """The first difference, if none of them is a real one."""
    found = [near_miss(*pair) for pair in pairs if not same(*pair)]
    return found[0] if found and all(found) else None


def _is_joined(text: str, items: list[Any]) -> bool:
    """Whether a text spells out a list, as `a,b` and `['a', 'b']` do."""
    is_spelt_out = len(items) != 1 or text.lstrip().startswith("[")
    return is_spelt_out and sorted(_parts(name_key(text))) == sorted(name_key(str(item)) for item in items)


def _parts(text: str) -> list[str]:
    return [bare for part in _SEPARATOR.split(text) if (bare := part.strip(_WRAPPERS))]


def _unwrapped(text: str) -> str:
    return text.lstrip(_WRAPPERS).rstrip(_WRAPPERS + ".")


def _spaced(text: str) -> list[str]:
    return unicodedata.normalize("NFKC", text).replace("\ufeff", " ").split()


def _sort_key(value: Any) -> str:
    return name_key(value if isinstance(value, str) else canonical(value).decode())


def _meaning(value: Any) -> Any:
    """The number or the nothing that a text spells. To Python, true is 1."""
    if not isinstance(value, str):
        return value
    try:
        return _WORDS[word] if (word := value.strip().lower()) in _WORDS else float(word)
    except ValueError:
        return value
