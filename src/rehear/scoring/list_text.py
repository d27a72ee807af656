"""From a model's text to the rows of its list, in one pass, or to the reason why it holds none.

The text may be: reasoning blocks, then one JSON value, fenced or not, then more reasoning blocks. It is read from
left to right and never searched, so a draft inside reasoning or a list inside a cut-off row is never taken for the
answer, and a tag or a fence inside a string is only text.
"""

import re
from typing import Any

import msgspec

from rehear.jsonio import loads, preview
from rehear.scoring.scorer import Issue

MAX_CHARACTERS = 150_000
MAX_DEPTH = 50

_TAGS = "think|thinking|reasoning"
_OPENING_TAG = re.compile(rf"\s*+<({_TAGS})(?:\s[^<>]*+)?>", re.IGNORECASE | re.ASCII)
_CLOSING_TAG = re.compile(rf"</({_TAGS})\s*+>", re.IGNORECASE | re.ASCII)
_OPENING_FENCE = re.compile(r"(`{3,}+|~{3,}+)[ \t]*+([\w+-]*+)\s*+")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)


class Unreadable(Exception):
    def __init__(self, code: str, detail: str) -> None:
        self.issue = Issue(code, detail)


def read_rows(output: Any, wrapper: str | None) -> list[Any]:
    """The rows of an answer, which may be text or JSON that the provider has already parsed."""
    if output is None:
        raise Unreadable("empty", "There is no answer.")
    value = _parse(output) if isinstance(output, str) else output
    if isinstance(value, dict) and isinstance(value.get(wrapper), list):
        value = value[wrapper]
    if isinstance(value, list):
        return value
    found = f"an object with the keys {preview(list(value))}" if isinstance(value, dict) else preview(value)
    wanted = "an array" if wrapper is None else f"an array, alone or under the key {wrapper!r}"
    raise Unreadable("unknown-wrapper", f"The answer must be {wanted}, but it is {found}.")


def _parse(text: str) -> Any:
    text = text.removeprefix("\ufeff")
    answer = _without_leading_reasoning(text)
    if answer is None or (answer != text and not answer.strip()):
        raise Unreadable("reasoning-only", "The reply holds reasoning and no answer.")
    if len(answer) > MAX_CHARACTERS:
        raise Unreadable("too-large", f"The answer is longer than {MAX_CHARACTERS:,} characters.")
    if not (answer := answer.strip()):
        raise Unreadable("empty", "The reply is empty.")
    fence = _OPENING_FENCE.match(answer)
    body = answer[fence.end() :] if fence else answer
    if not body.startswith(("[", "{")):
        try:
            return _decode(body)
        except msgspec.DecodeError:
            raise _surplus(body, "The reply does not begin with JSON") from None
    end = _end_of_value(body)
    rest = body[end:].lstrip()
    if fence:
        rest = _after_fence(rest, *fence.groups())
    after = _without_leading_reasoning(rest)
    if after is None or after.strip():
        raise _surplus(after or rest, "Text follows the JSON")
    try:
        return _decode(body[:end])
    except msgspec.DecodeError as error:
        raise Unreadable("invalid-json", f"{error}.") from None


def _decode(text: str) -> Any:
    return loads(text.encode("utf-8", "backslashreplace"))  # For a lone surrogate, Python's escape is also JSON's.


def _without_leading_reasoning(text: str) -> str | None:
    """None if a block is never closed."""
    position = 0
    while opening := _OPENING_TAG.match(text, position):
        closings = _CLOSING_TAG.finditer(text, opening.end())
        if not (closing := next((tag for tag in closings if tag[1].lower() == opening[1].lower()), None)):
            return None
        position = closing.end()
    return text[position:]


def _end_of_value(text: str) -> int:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth == 0:
            return token.end()
        if depth > MAX_DEPTH:
            raise Unreadable("invalid-json", f"The JSON is nested more than {MAX_DEPTH} levels deep.")
    # A stray quote unbalances the brackets too. Only the parser can tell that from a clean cut.
    try:
        _decode(text.rstrip("`").rstrip().rstrip(".eE+-"))
    except msgspec.DecodeError as error:
        if "truncated" not in str(error):
            raise Unreadable("invalid-json", f"{error}.") from None
    raise Unreadable("truncated", "The reply ends before its JSON does.")


def _after_fence(rest: str, fence: str, language: str) -> str:
    if not fence.startswith("`") or language.lower() not in ("", "json"):
        raise Unreadable("bad-fence", f"A fence must open with ``` or ```json, not {preview(fence + language, 30)}.")
    if not rest:
        raise Unreadable("bad-fence", "The fence is never closed.")
    return rest.removeprefix(fence)


def _surplus(text: str, what: str) -> Unreadable:
    closing, opening = _CLOSING_TAG.search(text), re.search(rf"<({_TAGS})\b", text, re.IGNORECASE)
    if closing and not (opening and opening.start() < closing.start()):
        return Unreadable("stray-tag", f"The reply closes reasoning with </{closing[1]}> but never opens it.")
    return Unreadable("prose", f"{what}: {preview(text.strip()[:80], 60)}")
