"""From the rules that a user gave, and their own functions, to the scorer of a run."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from rehear.errors import RehearError, describe_error
from rehear.jsonio import digest, preview
from rehear.recipes.loading import load_object, load_subject
from rehear.recipes.recipe import Recipe
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import Matcher, MatcherError, Matchers
from rehear.scoring.scorer import Scorer

Rule = str | Callable[[Any, Any], bool]
"""exact, text, set, any, near:0.01, several as in set+text, or a function of (expected, actual) or its file.py:name."""

Match = Mapping[str, Rule | None]
"""The rule for each result path. None takes away one that a run or a policy has."""


def read_match(given: Match | None, earlier: Mapping[str, str] | None = None) -> Matchers:
    """The `earlier` rules of a run or a policy, with those that the user gave in their place."""
    if not isinstance(given, Mapping | None):
        raise RehearError("match is a dict from result paths to rules, as in {'tags': 'set'}.")
    matchers = Matchers.restore(earlier)
    for path, rule in (given or {}).items():
        if rule is None:
            matchers.pop(path, None)
        else:
            matchers[path] = _matcher(rule)
    return matchers


def scorer_for(recipe: Recipe[Any, Any], matchers: Matchers | None) -> Scorer:
    if not matchers:
        return recipe.scorer
    if type(recipe.scorer) is not AnswerKey:
        raise RehearError(f"The recipe {recipe.name} has a scorer of its own, so it takes no --match.")
    return recipe.scorer.matching(matchers)


def names_function(rule: str) -> bool:
    where, colon, _ = rule.rpartition(":")
    return bool(colon) and (where.endswith(".py") or "near" not in where.lower().replace(",", "+").split("+"))


def _matcher(rule: Rule) -> Matcher:
    if isinstance(rule, str) and not names_function(rule):
        return Matcher.parse(rule)
    function = _OwnFunction(rule)
    return Matcher(outside=function.identity, function=function)


class _OwnFunction:
    def __init__(self, source: Rule, identity: str | None = None) -> None:
        """A Ray worker loads it again, and holds it to the driver's `identity`."""
        self._source = source
        self._function = function = load_object(source) if isinstance(source, str) else source
        bare = function.func if isinstance(function, partial) else function
        self._name = getattr(bare, "__name__", type(bare).__name__)
        try:
            inspect.signature(function).bind(None, None)
        except (TypeError, ValueError):
            raise RehearError(f"A rule is a name or a function of (expected, actual), but {source!r} is not.") from None
        if isinstance(function, Recipe) or inspect.iscoroutinefunction(function):
            raise RehearError(f"The matcher {self._name} must be a plain function of (expected, actual), not async.")
        subject = load_subject(function, watched=False)
        code = subject.code.identity()
        # Lambdas that share a line have the same fingerprint, and differ only in their columns.
        columns = (column for *_, column in bare.__code__.co_positions()) if self._name == "<lambda>" else ()
        which = max(filter(None, columns), default=0)
        files = sorted([*code.read.values(), *code.named.values()])
        self.identity = f"{self._name}@{digest([subject.fingerprint, code.captured, files, which])[:16]}"
        if identity not in (None, self.identity):
            raise RehearError(f"its copy of the matcher {self._name} is not the driver's")

    def __reduce__(self) -> tuple[Any, ...]:
        return _OwnFunction, (self._source, self.identity if isinstance(self._source, str) else None)

    def __call__(self, label: Any, answer: Any) -> bool:
        try:
            verdict = self._function(deepcopy(label), deepcopy(answer))
        except (Exception, SystemExit) as error:
            outcome = f"raised {describe_error(error)}"
        else:
            if isinstance(plain := verdict.tolist() if hasattr(verdict, "tolist") else verdict, bool):
                return plain
            outcome = f"returned {repr(verdict)[:80]}, not True or False"
        raise MatcherError(f"For the label {preview(label)} and the answer {preview(answer)}, {self._name} {outcome}")
