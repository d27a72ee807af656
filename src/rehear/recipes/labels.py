"""What a result decides, for a decision that has no answer key to say which paths matter."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from rehear.errors import RehearError
from rehear.recipes.outline import outline, role
from rehear.recipes.recipe import Recipe
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.shape import ValueShape


class Labels:
    """A pattern is a path with N for each position in a list, as `rehear describe` writes it."""

    def __init__(self, recipe: Recipe[Any, Any], named: Sequence[str] = ()) -> None:
        """`named` are patterns that the user says are labels, which need be neither leaves nor declared."""
        self.scorer = recipe.scorer if isinstance(recipe.scorer, AnswerKey) else AnswerKey({})
        """It tells whether a result is ready, and how confident. Any other scorer may need a label for that."""
        self._gated = {field.path for field in outline(recipe.result_schema) if role(recipe, field) == "gated"}
        self._named = [named] if isinstance(named, str) else list(named)
        for pattern in self._named:
            path = ".".join("0" if step == "N" else step for step in pattern.split("."))
            if problem := self.scorer.path_problem(path):
                raise RehearError(f"log_labels names the path {pattern!r}, which {problem}.")

    def of(self, result: Any) -> dict[str, Any]:
        """The value at each path that a case could label."""
        leaves = self._leaves(result, self.scorer.shape, "", "")
        return {path: value for path, value, _ in leaves} | self._named_in(result)

    def without_text(self, result: Any, names: Collection[str]) -> dict[str, Any]:
        """Only what cannot quote a case: named paths, and values that the result's type lists or that are `names`."""
        leaves = self._leaves(result, self.scorer.shape, "", "")
        listed = {path: value for path, value, shape in leaves if _is_listed(value, shape, names)}
        return listed | self._named_in(result)

    def _named_in(self, result: Any) -> dict[str, Any]:
        return dict(found for pattern in self._named for found in _matching(result, pattern.split(".")))

    def _leaves(
        self, value: Any, shape: ValueShape, path: str, pattern: str
    ) -> Iterator[tuple[str, Any, ValueShape | None]]:
        """A leaf has no shape if its key is the result's own invention, and so may itself quote the case."""
        for key, part, child in shape.children(value):
            is_item = isinstance(value, list)
            own_path, own_pattern = f"{path}{key}", f"{pattern}{'N' if is_item else key}"
            if own_pattern in self._gated or child is None:
                continue
            inner = child.item(0) if isinstance(part, list) else child
            if not (is_item or key in shape.declared or key == "label"):
                yield own_path, child.strip(part), None
            elif part and isinstance(part, dict | list) and inner and inner.declared:
                yield from self._leaves(part, child, f"{own_path}.", f"{own_pattern}.")
            else:
                yield own_path, child.strip(part), child


def _matching(value: Any, steps: Sequence[str], path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if not steps:
        yield ".".join(path), value
        return
    for key, part in enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else ():
        if steps[0] == str(key) or (steps[0] == "N" and isinstance(key, int)):
            yield from _matching(part, steps[1:], (*path, str(key)))


def _is_listed(value: Any, shape: ValueShape | None, names: Collection[str]) -> bool:
    if shape is None:
        return False
    if isinstance(value, list):
        return all(_is_listed(part, shape.item(index), names) for index, part in enumerate(value))
    return isinstance(value, bool | None) or value in shape.literals() or (isinstance(value, str) and value in names)
