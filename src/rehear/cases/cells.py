"""From the text of a cell to a value. It stays text unless the recipe's type says otherwise."""

import math
import re
from typing import Any

from msgspec import UNSET, DecodeError

from rehear.jsonio import loads, preview
from rehear.scoring.shape import Shape

_TRUTHS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_WHOLE = re.compile(r"([+-]?[0-9]{1,4000})(?:[.,]00?)?")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


class CellType:
    """How to read the cells of one column."""

    def __init__(
        self, shape: Shape, *, null: str | None, required: bool, as_json: bool = False, decimal_comma: bool = False
    ) -> None:
        """An empty cell is a value only if one is `required`. Otherwise the field is left out."""
        self._shape, self._as_json, self._decimal_comma = shape, as_json, decimal_comma
        self._literals = {literal: literal for literal in shape.literals() if isinstance(literal, str)}
        folded = [literal.casefold() for literal in self._literals]
        self._literals |= {text.casefold(): text for text in self._literals if folded.count(text.casefold()) == 1}
        self._takes_text = shape.holds("\0")  # Which no literal spells.
        self._takes_nested = shape.can_be("object") or shape.can_be("array")
        nullable = shape.holds(None) and not (shape.is_payload and null is None)
        self._null = ("null" if null is None else null) if nullable else None
        self._empty = UNSET if not required else "" if self._takes_text else None if nullable else UNSET

    def read(self, text: str) -> Any:
        """The value, or `UNSET`. Raises `ValueError`, with words that can follow the column's name."""
        if text == self._null and text not in self._literals:
            return None
        if not text:
            return self._empty
        if self._as_json or (self._takes_nested and text[0] in "[{"):
            try:
                return loads(text.encode())
            except DecodeError as error:
                if self._as_json or not self._takes_text:
                    raise ValueError(f"holds {preview(text, 40)}, which is not valid JSON ({error})") from None
        if self._takes_text:
            return text
        if literal := self._literals.get(text) or self._literals.get(text.casefold()):
            return literal
        for value in (self._number(text), _TRUTHS.get(text.casefold())):
            if value is not None and self._shape.holds(value):
                return value
        if self._literals:
            return text  # Validation suggests the closest label.
        written = ", written as JSON" if self._takes_nested else ""
        raise ValueError(f"holds {preview(text, 40)}, but must be {self._shape.describe()}{written}")

    def _number(self, text: str) -> float | None:
        if whole := _WHOLE.fullmatch(text):
            return int(whole[1])
        if (grouped := _MAYBE_THOUSANDS.fullmatch(text)) and (
            grouped[1] == "," or self._decimal_comma or not self._shape.holds(0.5)
        ):
            raise ValueError(
                f"holds {text}, which could be a fraction or thousands; "
                f"write {text.replace(',', '.')}0 or {text.replace(grouped[1], '')}"
            )
        if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text.replace(",", "."))):
            return None
        # A spreadsheet that writes 1.23457E+17 has already lost the digits of a long integer.
        return number if self._shape.holds(0.5) else None
