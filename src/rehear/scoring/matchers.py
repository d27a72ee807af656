"""When an answer counts as its label: the rule for each result path."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Self

from rehear.errors import RehearError
from rehear.jsonio import canonical, same
from rehear.phrasing import did_you_mean, some
from rehear.scoring.names import name_key
from rehear.scoring.spellings import as_labelled, spelt

MATCHER_ERROR = "matcher-error"
"""The code of a case on which the user's own function failed."""

JUDGE = "model-judge"
"""A judge's rule is stored as this and a digest, as a function's is under its name, which this cannot be."""
_WORDS = ("exact", "text", "set", "any", "near", "judge")
_JOINT = re.compile(r"\s*[+,]\s*(?=[a-z])")
_NEAR = re.compile(r"near:\s*((?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:e[+-]?\d{1,2})?)(%?)")
_FUNCTION = re.compile(r".+@[0-9a-f]{16}")
_LIST_POSITION = re.compile(r"(?<=\.)\d+(?=\.|$)")
_STRONG_SEPARATOR = re.compile(r"[;|\n]")


class MatcherError(RehearError):
    """The user's own function gave no verdict."""


@dataclass(frozen=True)
class Matcher:
    """One rule. Its `str` is the one spelling in which it is stored and shown."""

    is_set: bool = False
    is_any: bool = False
    is_text: bool = False
    tolerance: Decimal | None = None
    is_relative: bool = False
    """The tolerance is a percentage of the label."""
    outside: str | None = None
    """What gives the verdict, if rehear cannot work it out from the rule: for a function, `name@fingerprint`."""
    function: Callable[[Any, Any], bool] | None = field(default=None, compare=False)
    """Only if the user gave it. An archive has just its name."""

    @classmethod
    def parse(cls, rule: str) -> Self:
        if _FUNCTION.fullmatch(rule):
            return cls(outside=rule)
        if rule.strip().lower() == "judge":
            return cls(outside=JUDGE)
        words = _JOINT.split(rule.strip().lower())
        near = next(filter(None, map(_NEAR.fullmatch, words)), None)
        for word in words:
            if word.startswith("near") and not (near and word == near[0]):
                raise RehearError(f"near takes one tolerance, as in near:0.01 or near:2%, not {rule!r}.")
            if word not in _WORDS and not word.startswith("near"):
                raise RehearError(
                    f"Unknown rule {word!r}{did_you_mean(word, _WORDS)}. A rule is exact, text, set, any, near:0.01, "
                    "several of those as in set+text, judge, or a function of your own as file.py:name."
                )
        if ("set" in words and ("any" in words or near)) or ({"exact", "judge"} & {*words} and len(words) > 1):
            raise RehearError(f"The rules in {rule!r} do not combine. set goes with text, and any with text or near.")
        tolerance = Decimal(near[1]).normalize() if near else None
        return cls("set" in words, "any" in words, "text" in words, tolerance, bool(near and near[2]))

    def __str__(self) -> str:
        words = [word for word, on in (("set", self.is_set), ("any", self.is_any), ("text", self.is_text)) if on]
        if self.tolerance is not None:
            words.append(f"near:{self.tolerance:f}{'%' if self.is_relative else ''}")
        return self.outside or "+".join(words) or "exact"

    @property
    def is_function(self) -> bool:
        return bool(self.outside) and not self.is_judge

    @property
    def is_judge(self) -> bool:
        return (self.outside or "").partition("@")[0] == JUDGE

    def accepts(self, label: Any, answer: Any, *, spellings: bool = False) -> bool:
        """What is to be decided outside, and was not, is never right."""
        if self.outside:
            return self.function is not None and self.function(label, answer)
        if self.is_set:
            return same(label, answer) or self.members(label).keys() == self.members(answer).keys()
        return any(self.equal(accepted, answer, spellings=spellings) for accepted in self.accepted(label))

    def accepted(self, label: Any) -> list[Any]:
        """Each answer that a label stands for."""
        if self.is_set:
            return [items_of(label)]
        return label if self.is_any and isinstance(label, list) else [label]

    def members(self, value: Any) -> dict[str | bytes, Any]:
        """The members of a set, by the form in which they are compared."""
        return {self._key(item): item for item in items_of(value)}

    def equal(self, label: Any, answer: Any, *, spellings: bool = False) -> bool:
        """For one value. Text and tolerance apply at any depth of it."""
        if spellings and isinstance(answer, str) != isinstance(label, str):
            answer = as_labelled(answer, label)
        if same(label, answer):
            return True
        if isinstance(label, dict) and isinstance(answer, dict):
            return label.keys() == answer.keys() and all(self.equal(label[key], answer[key]) for key in label)
        if isinstance(label, list) and isinstance(answer, list):
            return len(label) == len(answer) and all(map(self.equal, label, answer))
        if self.tolerance is not None and (wanted := number_in(label)) is not None:
            allowed = abs(wanted) * self.tolerance / 100 if self.is_relative else self.tolerance
            return (given := number_in(answer)) is not None and abs(given - wanted) <= allowed
        return self.is_text and type(label) is type(answer) is str and name_key(label) == name_key(answer)

    def _key(self, item: Any) -> str | bytes:
        """A number is the text that spells it, since a cell such as `1,2` does not say which it holds."""
        if isinstance(item, str):
            return name_key(item) if self.is_text else item
        encoded = canonical(self._plain(item))
        return encoded.decode() if isinstance(item, int | float) else encoded

    def _plain(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._plain(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(self._plain, value))
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return name_key(value) if self.is_text and isinstance(value, str) else value


EXACT = Matcher()


class Matchers(dict[str, Matcher]):
    """By result path, in which a * stands for any one step, such as a position in a list."""

    @classmethod
    def restore(cls, rules: Mapping[str, str] | None) -> Self:
        return cls({path: Matcher.parse(rule) for path, rule in (rules or {}).items()})

    def rules(self) -> dict[str, str]:
        """As they are stored. `exact` goes without saying, unless it is an exception to a wider rule."""
        others = [path for path, matcher in self.items() if matcher != EXACT]
        return {
            path: str(matcher)
            for path, matcher in sorted(self.items())
            if matcher != EXACT or any(_overlap(other, path) for other in others)
        }

    def at(self, path: str) -> Matcher:
        """Of several that cover a path, the one that spells most of it out."""
        covering = (pattern for pattern in self if covers(pattern, path))
        closest = min(covering, key=lambda pattern: (pattern.count("*"), -pattern.find("*"), pattern), default=None)
        return EXACT if closest is None else self[closest]

    @property
    def judged(self) -> list[str]:
        return [path for path, matcher in self.items() if matcher.is_judge]

    def judged_by(self, rule: str) -> None:
        self.update(dict.fromkeys(self.judged, Matcher(outside=rule)))

    def require_functions(self) -> None:
        for path, matcher in self.items():
            if matcher.is_function and matcher.function is None:
                raise RehearError(
                    f"{path!r} is scored by your own function {matcher}, and nothing that is stored is ever run. "
                    f"Name it again, with --match {path}=FILE.py:{str(matcher).rpartition('@')[0]}."
                )


def require_labelled(patterns: Iterable[str], paths: Collection[str]) -> None:
    """Or a misspelt path would leave the real one to be scored exactly."""
    for pattern in patterns:
        if not any(covers(pattern, path) for path in paths):
            known = sorted({field_of(path) for path in paths})
            hint = did_you_mean(pattern, known) or f". They label {some([*map(repr, known)], 10)}"
            raise RehearError(f"--match names the path {pattern!r}, which no case labels{hint}.")


def field_of(path: str) -> str:
    """The positions of a list are pooled."""
    return _LIST_POSITION.sub("*", path)


def covers(pattern: str, path: str) -> bool:
    wanted, steps = pattern.split("."), path.split(".")
    return len(wanted) == len(steps) and all(own in ("*", step) for own, step in zip(wanted, steps, strict=True))


def _overlap(one: str, other: str) -> bool:
    first, second = one.split("."), other.split(".")
    return len(first) == len(second) and all(a == b or "*" in (a, b) for a, b in zip(first, second, strict=True))


def rules_phrase(rules: Mapping[str, str] | None) -> str:
    return ", ".join(f"{path}={rule}" for path, rule in (rules or {}).items()) or "exact equality"


def items_of(value: Any) -> list[Any]:
    """A list, however it is written. Where text has a semicolon, a bar or a line break, its commas are only text."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [] if value is None else [value]
    if (text := value.strip())[:1] + text[-1:] in ("[]", "{}", "()"):
        if isinstance(listed := spelt(f"[{text[1:-1]}]"), list):
            return listed
        text = text[1:-1] if text[0] == "[" else text
    parts = _STRONG_SEPARATOR.split(text) if _STRONG_SEPARATOR.search(text) else text.split(",")
    return [bare for part in parts if (bare := part.strip())]


def number_in(value: Any) -> Decimal | None:
    """As it is written, so that 1.01 is within 0.01 of 1."""
    number = spelt(value.strip()) if isinstance(value, str) else value
    return Decimal(repr(number)) if type(number) in (int, float) else None
