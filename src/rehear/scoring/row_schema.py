"""Checking a list's rows against the JSON Schema of their type."""

from functools import cached_property
from typing import Any

from rehear.errors import RehearError
from rehear.scoring.scorer import Issue
from rehear.scoring.shape import Schema, ValueShape


class RowSchema:
    """The schema judges, not the type itself, so that an archive can be scored again without the user's code."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.shape = ValueShape([schema], {})

    @cached_property
    def validator(self) -> Any:
        import jsonschema_rs

        try:
            return jsonschema_rs.validator_for(self.schema, validate_formats=True, mask="the value", offline=True)
        except ValueError as error:
            raise RehearError(f"The row type has no valid JSON Schema: {str(error).splitlines()[0]}.") from None

    def issue(self, number: int, row: Any) -> Issue | None:
        """The first thing that is wrong with a row."""
        try:
            if self.validator.is_valid(row):
                return None
            error = next(self.validator.iter_errors(row))
        except ValueError as unreadable:  # Such as a key that holds a lone surrogate.
            return Issue("invalid-row", f"Row {number} cannot be read ({type(unreadable).__name__}).")
        path = [*map(str, error.instance_path)]
        field = path[0] if path else getattr(error.kind, "property", None)
        place = f", {'.'.join(path)}" if path else ""
        return Issue("invalid-row", f"Row {number}{place}: {error.message[:200]}.", field)

    def declared_part(self, row: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in row.items() if name in self.shape.declared}
