"""Scoring against an answer key: result paths mapped to the values that they should hold."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from rehear.errors import RehearError
from rehear.jsonio import dumps, preview, same
from rehear.phrasing import did_you_mean
from rehear.scoring.matchers import EXACT, Matcher, Matchers, number_in
from rehear.scoring.scorer import Issue, Mark, Scorer
from rehear.scoring.shape import RESERVED, Schema, ValueShape
from rehear.scoring.spellings import as_labelled

Role = Literal["label", "metadata", "gated"]
"""What a path of the result is to a case: one to label, metadata, or one that depends on the threshold."""

_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")
_ABSENT = object()
_UNLABELLED = Issue("unlabelled", "The case has no label, so its result is not known to be right.")


class _Path(NamedTuple):
    steps: tuple[tuple[str, int | None], ...]
    """Each segment, with the list position that it spells, if any."""
    shape: ValueShape
    problem: str | None
    role: Role = "label"
    matcher: Matcher = EXACT


class AnswerKey(Scorer):
    def __init__(
        self,
        schema: Schema,
        *,
        spellings: bool = True,
        only_own_confidence: bool = False,
        matchers: Matchers | None = None,
    ) -> None:
        """With `spellings`, where no type says how to read a label, the text "1" is a right label for the answer 1.

        `only_own_confidence` is for a gate that is known to look at no other.
        """
        self._schema = schema
        self.matchers = matchers or Matchers()
        self._only_own_confidence = only_own_confidence
        self.shape = ValueShape([schema], {})
        self._spellings = spellings and not self.shape.declared
        if not self.shape.declared and self.shape.can_be("object"):
            # An untyped result declares nothing, yet its own "status": "review" must not pass for ready.
            reserved: Schema = {name: {} for name in sorted(RESERVED)}
            self.shape = ValueShape([{"type": "object", "properties": reserved, "additionalProperties": True}], {})
        self._sound: set[bytes] = set()
        self._path = lru_cache(maxsize=10_000)(
            lambda name: self._read_path(name)._replace(matcher=self.matchers.at(name))
        )

    def matching(self, matchers: Matchers) -> "AnswerKey":
        """The same key under other rules."""
        for pattern in matchers:
            if "*" not in pattern and (problem := self._path(pattern).problem):
                raise RehearError(f"--match names the path {pattern!r}, which {problem}.")
        own_only = self._only_own_confidence
        return AnswerKey(self._schema, spellings=self._spellings, only_own_confidence=own_only, matchers=matchers)

    def spec(self) -> dict[str, Any]:
        rules = {
            "spellings": self._spellings,
            "onlyOwnConfidence": self._only_own_confidence,
            "match": self.matchers.rules(),
        }
        return {"kind": "answer-key", "schema": self._schema} | {name: rule for name, rule in rules.items() if rule}

    def matcher(self, path: str) -> Matcher:
        return self._path(path).matcher

    def shape_at(self, path: str) -> ValueShape:
        return self._path(path).shape

    def readings(self, expected: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Answer keys in the result's own form, which between them hold every accepted answer."""
        accepted = {name: self.matcher(name).accepted(label) for name, label in expected.items()}
        for turn in range(max(map(len, accepted.values()), default=1)):
            yield {name: answers[min(turn, len(answers) - 1)] for name, answers in accepted.items()}

    def role(self, path: str) -> Role:
        return self._path(path).role

    def path_problem(self, path: str) -> str | None:
        return self._path(path).problem

    def problems(self, expected: dict[str, Any]) -> list[str]:
        if (encoded := dumps(expected)) in self._sound:
            return []
        if not (problems := self._problems(expected)) and len(self._sound) < 1000:
            self._sound.add(encoded)  # Most files repeat a few answer keys.
        return problems

    def _problems(self, expected: dict[str, Any]) -> list[str]:
        if not expected:
            return ["expected is empty; it must give at least one result path and its value"]
        problems = []
        for name, value in expected.items():
            _, shape, problem, _, matcher = self._path(name)
            if problem := problem or _label_problem(value, shape, matcher):
                problems.append(f"expected path {name!r} {problem}")
        if not problems and all(_says_nothing(value, self.shape_at(name)) for name, value in expected.items()):
            problems.append("expected holds nothing once metadata is removed")
        return problems

    def mark(self, result: Any, expected: dict[str, Any], verdicts: Mapping[str, bool] | None = None) -> Mark:
        """Its confidence is the result's own; else the lowest next to an expected path; else the lowest anywhere.

        `verdicts` are for the paths whose matcher is `outside`. Such a path is wrong if it has none, and no function.
        """
        actual, wrong, closest = {}, [], []
        confidence = _own_confidence(result)
        for name, wanted in expected.items():
            steps, shape, _, _, matcher = self._path(name)
            value, nearest = result, None
            for key, index in steps:
                value = _step(value, key, index)
                if confidence is None and type(value) is dict and (here := _own_confidence(value)) is not None:
                    nearest = here
            if nearest is not None:
                closest.append(nearest)
            if value is _ABSENT:
                wrong.append(name)
                continue
            if self._spellings and isinstance(value, str) != isinstance(wanted, str):
                value = as_labelled(value, wanted)
            if isinstance(value, dict | list):
                value = shape.strip(value)
                wanted = [*map(shape.strip, matcher.accepted(wanted))] if matcher.is_any else shape.strip(wanted)
            actual[name] = value
            if matcher is EXACT:
                is_right = same(value, wanted)
            elif matcher.outside and verdicts and name in verdicts:
                is_right = verdicts[name]
            else:
                is_right = matcher.accepts(wanted, value, spellings=self._spellings)
            if not is_right:
                wrong.append(name)
        if confidence is None and not self._only_own_confidence:
            confidence = min(closest or self._confidences_anywhere(result), default=None)
        return Mark(self._is_ready(result), actual, wrong, confidence, [] if expected else [_UNLABELLED])

    def _is_ready(self, result: Any) -> bool:
        if not isinstance(result, dict):
            return False
        if "status" in result and "status" in self.shape.metadata:
            return bool(result["status"] == "ready")
        return "review" not in _metadata_values("status", result, self.shape)

    def _confidences_anywhere(self, result: Any) -> Iterator[float]:
        return (float(value) for value in _metadata_values("confidence", result, self.shape) if _is_number(value))

    def _read_path(self, name: str) -> _Path:
        steps = tuple((key, int(key) if _INDEX.fullmatch(key) else None) for key in name.split("."))
        shape = self.shape
        for key, index in steps:
            if key in shape.metadata:
                return _Path(steps, shape, f"is metadata ({key}); label the decision instead", "metadata")
            child = (shape.item(index) if index is not None else None) or shape.field(key)
            if child is None:
                known = [field for field in shape.declared if field not in shape.metadata]
                return _Path(steps, shape, f"is not in the recipe's result{did_you_mean(key, known)}")
            parent, shape = shape, child
        for ungated in (f"suggested{key[:1].upper()}{key[1:]}", f"suggested_{key}"):
            if ungated in parent.declared:
                return _Path(steps, shape, f"depends on the threshold; label {ungated!r} instead", "gated")
        return _Path(steps, shape, None)


def _label_problem(label: Any, shape: ValueShape, matcher: Matcher) -> str | None:
    """Why no result could match a label. What is decided outside may have any label, such as a pattern."""
    if matcher.outside:
        return None
    if not (values := matcher.accepted(label)):
        return "lists no accepted answer"
    if matcher.is_set:
        values, shape = values[0], shape.item(0) or shape
    for value in values:
        if not (shape.holds(value) or any(matcher.equal(value, literal) for literal in shape.literals())):
            labels = [literal for literal in shape.literals() if isinstance(literal, str)]
            hint = did_you_mean(value, labels) if isinstance(value, str) else ""
            return f"cannot be {preview(value)}{hint}; the result has {shape.describe()} there"
        needs_number = matcher.tolerance is not None and not matcher.is_text and isinstance(value, str)
        if needs_number and number_in(value) is None:
            return f"holds {preview(value)}, but its rule {matcher} needs a number, written as in 1234.5"
    return None


def value_at(value: Any, path: str, absent: Any = None) -> Any:
    for key in path.split("."):
        value = _step(value, key, int(key) if _INDEX.fullmatch(key) else None)
    return absent if value is _ABSENT else value


def is_ready(scorer: Scorer, result: Any) -> bool:
    """Without a label, which any other scorer may need."""
    return (scorer if isinstance(scorer, AnswerKey) else _UNTYPED).mark(result, {}).ready


def _step(value: Any, key: str, index: int | None) -> Any:
    if isinstance(value, dict):
        return value.get(key, _ABSENT)
    if isinstance(value, list) and index is not None and index < len(value):
        return value[index]
    return _ABSENT


def _metadata_values(name: str, value: Any, shape: ValueShape) -> Iterator[Any]:
    if isinstance(value, dict) and name in value and name in shape.metadata:
        yield value[name]
    for _, part, child in shape.children(value):
        if child is not None and (child.declared or not child.is_payload):
            yield from _metadata_values(name, part, child)


def _own_confidence(value: Any) -> float | None:
    confidence = value.get("confidence") if isinstance(value, dict) else None
    return confidence if _is_number(confidence) else None


def _is_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and value.bit_length() < 64)  # A row holds it as a float.


def _says_nothing(label: Any, shape: ValueShape) -> bool:
    """Where no fields are declared, an empty object is a real answer: there was nothing to extract."""
    return bool(shape.declared) and _is_nothing(shape.strip(label))


def _is_nothing(value: Any) -> bool:
    """An empty object says nothing, but an empty list is a real answer."""
    return isinstance(value, dict) and all(map(_is_nothing, value.values()))


_UNTYPED = AnswerKey({})
