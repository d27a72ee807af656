"""A label as a form: its fields, what each may be and means, and the reading of what a person put there."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import reduce
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET

from rehear.archive.records import Row
from rehear.errors import RehearError
from rehear.jsonio import loads
from rehear.models.chat_form import options_in
from rehear.reports.case_list import ListedCase
from rehear.reports.html.text import label
from rehear.reports.labels import Labels
from rehear.review.words import MAX_NAME, plain, title
from rehear.scoring.matchers import Matcher, field_of, items_of
from rehear.scoring.shape import ValueShape

MAX_OPTIONS = 1_000

Place = tuple[str, ...]
"""A labelled path and, where its value is an object, the keys that lead on to one field of it."""


class Field(NamedTuple):
    place: Place
    kind: Literal["one", "many", "text"]
    rule: Matcher
    shape: ValueShape
    options: dict[str, Any]
    """By the text that stands for each on the page."""
    meanings: dict[str, str]
    example: Any
    """A value that it has had, which shows its type where none is declared."""

    def members(self, value: Any) -> list[Any]:
        if value is UNSET or self.kind != "many":
            return [] if value is UNSET else [value]
        return self.rule.accepted(value) if self.rule.is_any else items_of(value)

    def texts(self, value: Any) -> list[str]:
        if self.kind != "text":
            return list(map(label, self.members(value)))
        return ["" if value in (UNSET, None) else value if isinstance(value, str) else label(value)]

    def read(self, texts: list[str]) -> Any:
        if self.kind == "many":
            return list(map(self._value, texts))
        if len(texts) != 1:
            raise RehearError(f"Choose a label for {title('.'.join(self.place))}.")
        return self._value(texts[0])

    def _value(self, text: str) -> Any:
        if text in self.options:
            return self.options[text]
        if not (text := text.strip()):
            return None if self.shape.holds(None) else ""
        if isinstance(self.example, str):
            return text
        try:
            value = loads(text.encode("utf-8", "backslashreplace"))
        except msgspec.DecodeError:
            value = text
        if type(self.example) in (int, float) and type(value) not in (int, float):
            raise RehearError(f"{title('.'.join(self.place))} must be a number, written as in 1234.5.")
        if isinstance(self.example, dict | list) and not isinstance(value, dict | list):
            raise RehearError(f"{title('.'.join(self.place))} must be JSON. Check its brackets, quotes and commas.")
        return value if self.kind == "many" or self.shape.holds(value) else text


class Form:
    def __init__(self, labels: Labels, rows: Iterable[Row]) -> None:
        self._labels = labels
        self._usual: dict[Place, Any] = {}
        self._values: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._uses: Counter[str] = Counter()
        self._lists: set[str] = set()
        self._nested: set[str] = set()
        self._added: dict[str, list[Any]] = {}
        for row in rows:
            flat = self.flat(labels.standing(row))
            self._usual = self._usual or flat
            for place, value in flat.items():
                self._note(_pooled(place), value, self._members(place, value))

    def _note(self, pooled: str, value: Any, members: list[Any]) -> None:
        if any(isinstance(each, dict | list) for each in members):
            self._nested.add(pooled)
        elif isinstance(value, list) and value:
            self._lists.add(pooled)
        if len(values := self._values[pooled]) < MAX_OPTIONS:
            values.update((text, each) for each in members if len(text := label(each)) <= MAX_NAME)
            self._uses[pooled] += sum(each is not None for each in members)

    def offer(self, corrections: Iterable[dict[str, Any]]) -> None:
        """A label that a reviewer has added need not be typed again, and perhaps otherwise."""
        self._added = {}
        for place, value in (leaf for each in corrections for leaf in self.flat(each).items()):
            self._added.setdefault(_pooled(place), []).extend(self._members(place, value))

    def _members(self, place: Place, value: Any) -> list[Any]:
        if self._labels.key.matcher(place[0]).is_set:
            return items_of(value)
        is_list = isinstance(value, list) and not any(isinstance(each, dict | list) for each in value)
        return value if is_list else [value]

    def flat(self, values: dict[str, Any]) -> dict[Place, Any]:
        def leaves(place: Place, value: Any) -> Iterator[tuple[Place, Any]]:
            if isinstance(value, dict) and value and not self._labels.key.matcher(place[0]).is_set:
                for key, part in value.items():
                    yield from leaves((*place, key), part)
            else:
                yield place, value

        return dict(leaf for path, value in values.items() for leaf in leaves((path,), value))

    def names(self, values: dict[str, Any]) -> list[str]:
        """Those by which a filter finds this label."""
        return [
            (f"{title(_pooled(place).replace('.*', ''))}: " if len(self._values) > 1 else "") + plain(member)
            for place, value in self.flat(values).items()
            if not self._is_free(place)
            for member in self._members(place, value)
        ]

    def _is_free(self, place: Place) -> bool:
        """Whether it holds something of each case's own, such as an amount, and not one of a few labels."""
        rule, pooled = self._labels.key.matcher(place[0]), _pooled(place)
        values = self._values.get(pooled, {})
        if rule.outside or rule.tolerance is not None or pooled in self._nested:
            return True
        distinct = len(values) - ("null" in values)
        hardly_repeats = distinct > 0.8 * self._uses[pooled] and (distinct > 10 or len(self._values) > 1)
        return hardly_repeats or not 0 < distinct < MAX_OPTIONS - 1

    def fields(self, entry: ListedCase) -> list[Field]:
        """Those of the label, and any that only the answer has."""
        standing, answer = (self.flat(side(entry.row)) for side in (self._labels.standing, self._labels.answer))
        extra = [new for new in answer if not any(new[: len(old)] == old[: len(new)] for old in standing)]
        requests = [exchange.request for exchange in entry.checkpoint.exchanges]
        tables = [table for table in _tables([*entry.checkpoint.case.input.values(), *requests]) if len(table) > 1]
        return [
            self._field(place, [side[place] for side in (standing, answer) if place in side], tables)
            for place in [*standing, *extra] or self._usual
        ]

    def _field(self, place: Place, present: list[Any], tables: list[dict[str, Any]]) -> Field:
        rule, shape = self._labels.key.matcher(place[0]), self._labels.key.shape_at(place[0])
        shape = reduce(lambda outer, key: outer.field(key) or ValueShape([{}], {}), place[1:], shape)
        is_many = rule.is_set or rule.is_any or _pooled(place) in self._lists
        shape = (shape.item(0) or shape) if is_many and not rule.is_any else shape
        own = [member for value in present for member in self._members(place, value)]
        seen, is_free = list(self._values.get(_pooled(place), {}).values()), self._is_free(place)
        example = next((each for each in own + seen if each is not None), None)

        values = own if is_free else own + sorted(seen + self._added.get(_pooled(place), []), key=label)
        texts = {each for each in values if isinstance(each, str)}
        described = [table for table in tables if not texts.isdisjoint(table)]
        described.sort(key=lambda table: -len(texts.intersection(table)))
        # A recipe's own options, such as `__review__`, are no labels.
        offered = [key for table in described[:1] for key in table if shape.holds(key) and not key.startswith("__")]
        listed = shape.literals() + [True, False] * isinstance(example, bool)
        kind: Any = "many" if is_many else "one" if offered or listed or not is_free else "text"
        values = offered + listed + values + [None] * (not is_many and not shape.is_payload and shape.holds(None))
        options = {label(each): each for each in values} if kind != "text" else {}
        meanings = {
            label(key): plain(meaning) for table in reversed(described) for key, meaning in table.items() if meaning
        }
        return Field(place, kind, rule, shape, options, meanings, example)

    def read(self, entry: ListedCase, given: list[list[str]]) -> dict[str, Any]:
        """The label that the texts of each field spell. A field that was left alone keeps its very value."""
        if len(fields := self.fields(entry)) != len(given):
            raise RehearError("That gives no label for this case.")
        expected = deepcopy(self._labels.standing(entry.row))
        standing, answer = self.flat(expected), self.flat(self._labels.answer(entry.row))
        for field, texts in zip(fields, given, strict=True):
            if texts == field.texts(standing.get(field.place, UNSET)) and standing:
                continue
            *outer, last = field.place
            holder = reduce(lambda inner, key: inner.setdefault(key, {}), outer, expected)
            if outer and field.place not in answer and not any(texts):
                holder.pop(last, None)
            else:
                holder[last] = field.read(texts)
        return expected


def _pooled(place: Place) -> str:
    return ".".join((field_of(place[0]), *place[1:]))


def _tables(values: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """Whatever in an input or a request could be a table of options, with what each means."""
    for value in values:
        if isinstance(value, str):
            yield options_in(value)
        elif isinstance(value, dict):
            yield value
            yield from _tables(value.values())
        elif isinstance(value, list):
            records = (each for each in value if isinstance(each, dict) and isinstance(each.get("id"), str))
            yield {each["id"]: next((part for key, part in each.items() if key != "id"), None) for each in records}
            yield dict.fromkeys(each for each in value if isinstance(each, str))
            yield from _tables(value)
