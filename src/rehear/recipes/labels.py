"""What a result decides, for a decision that has no answer key to say which paths matter."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rehear.errors import RehearError
from rehear.recipes.outline import outline, role
from rehear.recipes.recipe import Recipe
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.shape import ValueShape


class Labels:
    """A pattern is a path with N for each position in a list, as `rehear describe` writes it."""

    def __init__(self, recipe: Recipe[Any, Any]) -> None:
        self.scorer = recipe.scorer if isinstance(recipe.scorer, AnswerKey) else AnswerKey({})
        """It tells whether a result is ready, and how confident. Any other scorer may need a label for that."""
        self._gated = {field.path for field in outline(recipe.result_schema) if role(recipe, field) == "gated"}

    def checked(self, patterns: Sequence[str]) -> frozenset[str]:
        named = frozenset([patterns] if isinstance(patterns, str) else patterns)
        for pattern in sorted(named):
            path = ".".join("0" if step == "N" else step for step in pattern.split("."))
            if problem := self.scorer.path_problem(path):
                raise RehearError(f"log_labels names the path {pattern!r}, which {problem}.")
        return named

    def of(self, result: Any, is_no_text: Callable[[str, Any], bool] | None = None) -> dict[str, Any]:
        """The value at each path that a case could label.

        With `is_no_text`, only those that it allows, by their pattern and value, and those that the type lists.
        """
        return {
            path: value
            for path, pattern, value, shape in self._leaves(result, self.scorer.shape, "", "")
            if is_no_text is None or _is_listed(value, shape) or is_no_text(pattern, value)
        }

    def _leaves(
        self, value: Any, shape: ValueShape, path: str, pattern: str
    ) -> Iterator[tuple[str, str, Any, ValueShape | None]]:
        """A leaf has no shape if its key is the result's own invention, and so may itself quote the case."""
        for key, part, child in shape.children(value):
            is_item = isinstance(value, list)
            own_path, own_pattern = f"{path}{key}", f"{pattern}{'N' if is_item else key}"
            if own_pattern in self._gated or child is None:
                continue
            inner = child.item(0) if isinstance(part, list) else child
            if not (is_item or key in shape.declared):
                yield own_path, own_pattern, child.strip(part), None
            elif part and isinstance(part, dict | list) and inner and inner.declared:
                yield from self._leaves(part, child, f"{own_path}.", f"{own_pattern}.")
            else:
                yield own_path, own_pattern, child.strip(part), child


def _is_listed(value: Any, shape: ValueShape | None) -> bool:
    if shape is None:
        return False
    if isinstance(value, list):
        return all(_is_listed(part, shape.item(index)) for index, part in enumerate(value))
    return value is None or isinstance(value, bool) or value in shape.literals()
