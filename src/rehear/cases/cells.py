"""What value a cell stands for, given the type that the recipe or the function declares for its column."""

import datetime
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal

from msgspec import UNSET, DecodeError

from rehear.cases.tables import is_missing
from rehear.jsonio import dumps, loads, preview
from rehear.scoring.matchers import Matcher, items_of
from rehear.scoring.shape import ValueShape
from rehear.scoring.spellings import TRUTHS, python_literal, spelt

Part = Literal["input", "expected", "other"]

_MISSING = frozenset({"nan", "NaN", "<NA>", "NaT", "#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?"})
"""What pandas and Excel write in a cell that has no value."""
_WHOLE = re.compile(r"([+-]?[0-9]{1,4000})(?:[.,]00?)?")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


class CellType:
    """How to read the cells of one column. Each reader gives a value, or `UNSET` to leave the field out.

    They raise `ValueError`, with words that can follow the column's name.
    """

    def __init__(
        self,
        shape: ValueShape,
        part: Part,
        *,
        null: str | None,
        required: bool,
        stated: Literal["json", "text"] | None = None,
        decimal_comma: bool = False,
    ) -> None:
        """An empty cell is a value only if one is `required`. `stated` is what the user says that the cells are."""
        self._shape, self._part, self._stated, self._decimal_comma = shape, part, stated, decimal_comma
        self._literals = {literal: literal for literal in shape.literals() if isinstance(literal, str)}
        folded = [literal.casefold() for literal in self._literals]
        self._literals |= {text.casefold(): text for text in self._literals if folded.count(text.casefold()) == 1}
        self._takes_text = stated == "text" or (not stated and shape.holds("\0"))  # Which no literal spells.
        self._takes_nested = stated != "text" and (shape.can_be("object") or shape.can_be("array"))
        self._takes_fractions = stated == "json" or shape.holds(0.5)
        self._is_untyped = shape.is_payload and not stated
        nullable = shape.holds(None)
        nulls = {"null"} if self._takes_text or self._literals else {"null", "None"}
        nulls = {null} if null is not None else set() if shape.is_payload and self._takes_text else nulls
        self._nulls = nulls - self._literals.keys() if nullable else set()
        missing = {"<NA>"} if part == "input" and self._takes_text else _MISSING  # A person may well write "nan".
        self._missing = set() if stated == "text" else {*missing} - self._literals.keys()
        if part == "other" and not shape.is_payload and not stated:  # No family is called None.
            self._missing |= {"None", "null", null or ""}
        self._markers = (self._nulls & {null}) | (self._missing if part == "other" else set())
        """What is no text even in JSON, which has a null of its own."""
        self._empty = UNSET if not required else "" if self._takes_text else None if nullable else UNSET
        self._absent: Any = None if required and nullable else self._empty
        if "" in self._nulls:
            self._empty = self._absent = None
        self._unclear, self._balance = "", 0

    @property
    def unclear(self) -> str | None:
        """One of its cells, if it is an untyped input, most of whose text so far spells something other than text."""
        return self._unclear if self._balance > 0 else None

    def from_text(self, text: str) -> Any:
        """A cell of a CSV file or a workbook."""
        if text in self._nulls:
            return None
        if not text or text in self._missing:
            return self._empty
        if self._stated == "json":
            return self._any_value(text)
        if self._takes_nested and text[0] in "[{" and (nested := self._nested(text)) is not None:
            return nested
        if self._takes_text:
            if self._is_untyped and self._part == "input" and text not in _MISSING:
                self._count(text)
            return text
        if literal := self._literals.get(text) or self._literals.get(text.casefold()):
            return literal
        word = text.casefold()
        for value in (
            self._number(text),
            TRUTHS.get(word),
            {"true": 1, "false": 0}.get(word) if self._part == "expected" else None,
        ):
            if value is not None and self._shape.holds(value):
                return value
        if self._literals:
            return text  # Validation suggests the closest label.
        written = ", written as JSON" if self._takes_nested else ""
        raise ValueError(f"holds {preview(text, 40)}, but must be {self._shape.describe()}{written}")

    def from_json(self, value: Any) -> Any:
        """A value keeps its type, unless another is declared and it spells one of those."""
        if type(value) is str:
            return value if self._takes_text and value not in self._markers else self.from_text(value.strip())
        if value is None and self._part == "input" and not self._shape.holds(None):
            raise ValueError(f"is null, but must be {self._shape.describe()}")
        if value is None or isinstance(value, dict | list):
            return value
        is_fit = self._shape.holds(value) and (type(value) is not float or self._takes_fractions)
        return value if is_fit and self._stated != "text" else self.from_text(str(_whole(value)))

    def from_python(self, value: Any) -> Any:
        """A value of a dict, in which None is null, and NaN an empty cell."""
        return self._absent if value is not None and is_missing(value) else self.from_json(plain(value))

    def from_frame(self, value: Any) -> Any:
        """A cell of a data frame or a Parquet file, in which None is an empty cell."""
        if type(value) is str and self._part != "input":
            return self.from_text(value.strip())
        if value is None:
            return self._absent
        # One missing cell turns a column of integers into floats.
        return self.from_python(value if self._is_untyped and self._part == "input" else _whole(value))

    def _count(self, text: str) -> None:
        value = python_literal(text) if text[0] in "[{" else None if " " in text else spelt(text.replace(",", "."))
        if value is None:
            self._balance -= 1
        else:
            self._unclear, self._balance = self._unclear or text, self._balance + 1

    def _nested(self, text: str) -> Any:
        try:
            return loads(text.encode())
        except DecodeError as error:
            if self._takes_text and self._part != "expected":
                return None
            if (value := python_literal(text)) is None and not self._takes_text:
                raise ValueError(f"holds {preview(text, 40)}, which is not valid JSON ({error})") from None
            return value

    def _any_value(self, text: str) -> Any:
        if _MAYBE_THOUSANDS.fullmatch(text) or (self._decimal_comma and _NUMBER.fullmatch(text)):
            return self._number(text)
        try:
            return loads(text.encode())
        except DecodeError as error:
            if (value := spelt(text)) is None:
                raise ValueError(f"holds {preview(text, 40)}, which is not valid JSON ({error})") from None
            return value

    def _number(self, text: str) -> float | None:
        if whole := _WHOLE.fullmatch(text):
            return int(whole[1])
        if (grouped := _MAYBE_THOUSANDS.fullmatch(text)) and (
            grouped[1] == "," or self._decimal_comma or not self._takes_fractions
        ):
            raise ValueError(
                f"holds {text}, which could be a fraction or thousands; "
                f"write {text.replace(',', '.')}0 or {text.replace(grouped[1], '')}"
            )
        if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text.replace(",", "."))):
            return None
        # A spreadsheet that writes 1.23457E+17 has already lost the digits of a long integer.
        return number if self._takes_fractions else None


class LabelCells(CellType):
    """A column of labels whose rule says what they are: lists, or whatever a function makes of them."""

    def __init__(self, matcher: Matcher, shape: ValueShape, part: Part, **options: Any) -> None:
        super().__init__(shape, part, **options)
        self._matcher = matcher
        self._item = CellType((matcher.is_set and shape.item(0)) or shape, part, **options)
        if matcher.is_set:
            self._absent = []

    def from_text(self, text: str) -> Any:
        if self._matcher.outside:
            try:
                return super().from_text(text)
            except ValueError:
                return text
        if not text or text in self._missing or text in self._nulls:
            return [] if self._matcher.is_set else super().from_text(text)
        items = [text] if self._item._shape.literals().count(text) else items_of(text)
        return [value for item in items if (value := self._item.from_json(item)) is not UNSET]

    def from_json(self, value: Any) -> Any:
        """JSON has lists of its own, so there a text is one accepted answer, commas and all."""
        if self._matcher.is_set:
            return (
                self.from_text(value.strip()) if type(value) is str else [*map(self._item.from_json, items_of(value))]
            )
        if self._matcher.is_any:
            return [*map(self._item.from_json, value)] if isinstance(value, list) else self._item.from_json(value)
        return value


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def plain(value: Any) -> Any:
    """A value of Python, numpy or pandas as JSON, with null for what is missing. Raises `ValueError`."""
    if type(value) in (str, int, bool):
        return value
    if is_missing(value):
        return None
    if isinstance(value, float | Decimal):
        if math.isinf(value):
            raise ValueError(f"holds {value}, which JSON has no number for")
        return int(value) if isinstance(value, Decimal) and value == int(value) else float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    try:
        if isinstance(value, Mapping):
            return {str(key): plain(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [plain(part) for part in value]
        return plain(value.tolist()) if hasattr(value, "tolist") else loads(dumps(value))
    except (TypeError, RecursionError):
        raise ValueError(f"holds a value of type {type(value).__name__}, which is not JSON") from None
