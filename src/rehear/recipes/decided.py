"""What a result decides, where no answer key says which paths matter."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from rehear.recipes.outline import outline
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import EXACT, covers, field_of
from rehear.scoring.scorer import Scorer
from rehear.scoring.shape import ValueShape


class DecidedPaths:
    """A pattern is a path in which * stands for any one step."""

    def __init__(self, scorer: Scorer | None, named: Sequence[str] = (), *, only: Sequence[str] = ()) -> None:
        """`named` are patterns that the user says are labels, which need be neither leaves nor declared.

        With `only`, those are all that count besides.
        """
        self.key = scorer if isinstance(scorer, AnswerKey) else AnswerKey({})
        """It tells whether a result is ready, and how confident. Any other scorer may need a label for that."""
        self._notes = {field.path.replace(".N", ".*"): field.note for field in outline(self.key.spec()["schema"])}
        self._is_named, self._is_listed = (lru_cache(10_000)(partial(_is_covered, each)) for each in (named, only))
        self._takes_others = not only
        self._is_decision = lru_cache(10_000)(self._may_be_labelled)

    def note(self, path: str) -> str:
        """What the result's type says of a path."""
        return self._notes.get(field_of(path), "")

    def of(self, result: Any) -> dict[str, Any]:
        """The value at each path that a case could label."""
        return {path: value for path, value, _ in self._leaves(result, "", is_declared=True)}

    def without_text(self, result: Any, names: Collection[str]) -> dict[str, Any]:
        """Only what cannot quote a case: named paths, and values that the result's type lists or that are `names`."""
        return {
            path: value
            for path, value, is_declared in self._leaves(result, "", is_declared=True)
            if self._is_named(path) or (is_declared and _is_one_of(value, self.key.shape_at(path), names))
        }

    def _leaves(self, value: Any, parent: str, *, is_declared: bool) -> Iterator[tuple[str, Any, bool]]:
        """A key that is not declared is the result's own invention, and so may itself quote the case."""
        steps = value if isinstance(value, dict) else dict(enumerate(value)) if isinstance(value, list) else {}
        known = (self.key.shape_at(parent) if parent else self.key.shape).declared
        for step, part in steps.items():
            path = f"{parent}.{step}" if parent else str(step)
            is_own = is_declared and (isinstance(step, int) or step in known or step == "label")
            if self._is_named(path) or self._is_listed(path):
                yield path, self.key.shape_at(path).strip(part), is_own
            elif not self._is_decision(path, step) or any(twin in steps for twin in _ungated(step)):
                continue
            elif self._has_parts(path, part):
                yield from self._leaves(part, path, is_declared=is_own)
            elif self._takes_others:
                yield path, self.key.shape_at(path).strip(part), is_own

    def _may_be_labelled(self, path: str, step: str | int) -> bool:
        """Not what depends on the threshold, says how sure the model was, or repeats an item's id."""
        return self.key.role(path) == "label" and not (
            "." in str(step)
            or "depends on the threshold" in self.note(path).lower()
            or step in ("confidence", "probabilities")
            or field_of(path).endswith("*.id")
        )

    def _has_parts(self, path: str, value: Any) -> bool:
        """A list of plain values is one answer, as is whatever has a rule of its own."""
        parts = value if isinstance(value, list) else [value]
        return bool(value) and all(isinstance(each, dict) for each in parts) and self.key.matcher(path) == EXACT


@lru_cache(1000)
def _ungated(step: str | int) -> tuple[str, ...]:
    return () if isinstance(step, int) else (f"suggested{step[:1].upper()}{step[1:]}", f"suggested_{step}")


def _is_covered(patterns: Sequence[str], path: str) -> bool:
    return any(covers(pattern, path) for pattern in patterns)


def _is_one_of(value: Any, shape: ValueShape | None, names: Collection[str]) -> bool:
    if shape is None:
        return False
    if isinstance(value, list):
        return all(_is_one_of(part, shape.item(index), names) for index, part in enumerate(value))
    return isinstance(value, bool | None) or value in shape.literals() or (isinstance(value, str) and value in names)
