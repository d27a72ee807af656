"""The simple rules that a model has to beat. They are frozen: a change would move every reported improvement."""

import re

import msgspec

from rehear.recipes.context import Context
from rehear.recipes.recipe import recipe

_SENTENCE_ENDS = (".", "!", "?", ":")
_CODE = re.compile(r"\b(const|let|function|import|require)\b|[{};]", re.ASCII)


class Text(msgspec.Struct):
    text: str


class Fragments(msgspec.Struct):
    left: str
    right: str


class RuleResult(msgspec.Struct):
    verdict: str


@recipe(min_confidence=None, definition={"revision": 1})
async def role_rules(given: Text, ctx: Context) -> RuleResult:
    """Code by a keyword or a brace, a heading if short and unpunctuated, and otherwise body."""
    text = given.text.strip()
    if _CODE.search(text):
        return RuleResult("code")
    return RuleResult("heading" if len(text) < 80 and not text.endswith(_SENTENCE_ENDS) else "body")


@recipe(min_confidence=None, definition={"revision": 1})
async def boundary_rules(given: Fragments, ctx: Context) -> RuleResult:
    """Separate after the end of a sentence, or between a few words and a capital letter."""
    looks_like_heading = len(given.left.split()) <= 8 and re.match("[A-Z]", given.right.lstrip())
    return RuleResult("separate" if given.left.rstrip().endswith(_SENTENCE_ENDS) or looks_like_heading else "continue")
