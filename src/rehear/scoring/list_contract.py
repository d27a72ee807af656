"""Scoring a generated list against a contract, where no single answer is the right one."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, Self, get_args

import msgspec

from rehear.errors import RehearError
from rehear.jsonio import preview, schema_of
from rehear.phrasing import did_you_mean, plural
from rehear.scoring.expectations import Expectations
from rehear.scoring.list_text import Unreadable, read_rows
from rehear.scoring.row_schema import RowSchema
from rehear.scoring.scorer import Issue, Mark, Scorer

KIND = "list-contract"

Lookup = Literal["found", "alias", "ambiguous", "not-found", "lookup-error"]
"""What a catalogue said of a name."""

_LOOKUP_METRICS = dict(
    zip(get_args(Lookup), ("found", "alias", "ambiguous", "notFound", "lookupError"), strict=True),
)
_FAILED_LOOKUPS = {"not-found": "Not in the catalogue", "lookup-error": "Could not be looked up"}


class ListContract(Scorer):
    """The scorer of a recipe that returns a model's list, as text or as parsed JSON.

    `row` is a type or a JSON Schema, and `identity` the JSON name of its field that says which thing a row is.
    `wrapper` is the one key under which the list may stand in an object. `examples` are the names that the prompt
    shows. A case's `expected` may hold `exclude`, `neighbors`, `aliases`, `loose` and `baselines`.

    A recipe that looks names up returns `{"output": answer, "lookups": {name: Lookup}}`, and `catalogue` says where.
    """

    def __init__(
        self,
        row: Any,
        *,
        identity: str,
        count: tuple[int, int],
        wrapper: str | None = None,
        examples: Sequence[str] = (),
        catalogue: str | None = None,
    ) -> None:
        self._catalogue = catalogue
        try:
            self._row = RowSchema(row if isinstance(row, dict) else schema_of(row))
        except (NameError, TypeError, ValueError) as error:
            raise RehearError(f"The row type of a list contract must be JSON: {error}") from None
        self.identity, self._count, self._wrapper, self._examples = identity, count, wrapper, list(examples)
        declared = self._row.shape.declared
        if identity not in declared:
            raise RehearError(f"The row type has no field {identity!r}{did_you_mean(identity, declared)}.")
        if not (field := self._row.shape.field(identity)) or not field.can_be("string"):
            raise RehearError(f"The identity field {identity!r} must be a string.")
        match count:
            case [int(least), int(most)] if 0 <= least <= most:
                self._max_rows = max(50, 2 * most)
            case _:
                raise RehearError(f"count is the fewest and the most rows, as in (5, 10), not {count!r}.")
        if isinstance(examples, str):
            raise RehearError(f"examples is a list of names, as in [{examples!r}].")
        self._row.validator  # noqa: B018 - a faulty schema is refused before any call

    def spec(self) -> dict[str, Any]:
        return {
            "kind": KIND,
            "row": self._row.schema,
            "identity": self.identity,
            "count": list(self._count),
            "wrapper": self._wrapper,
            "examples": self._examples,
            **({"catalogue": self._catalogue} if self._catalogue else {}),
        }

    @classmethod
    def restore(cls, spec: dict[str, Any]) -> Self:
        return cls(**{name: value for name, value in spec.items() if name != "kind"})

    def problems(self, expected: dict[str, Any]) -> list[str]:
        known = Expectations.__struct_fields__
        if unknown := [key for key in expected if key not in known]:
            advice = f"; a list contract takes {', '.join(known)}"
            return [f"expected has the unknown key {key!r}{did_you_mean(key, known) or advice}" for key in unknown]
        try:
            msgspec.convert(expected, Expectations)
        except msgspec.ValidationError as error:
            return [f"expected: {error}"]
        return []

    def names(self, output: Any) -> list[str]:
        """The names in an answer's valid rows, each once, for a recipe to look up."""
        items = self.mark(output, {}).actual["items"]
        return list(dict.fromkeys(name for name in map(self._name, items) if name.strip()))

    def mark(self, result: Any, expected: dict[str, Any]) -> Mark:
        looked_up = isinstance(result, dict) and result.keys() == {"output", "lookups"}
        output, lookups = (result["output"], result["lookups"]) if looked_up else (result, None)
        wanted = msgspec.convert(expected, Expectations)
        mark = Mark(ready=True, actual={"items": []}, wrong=[], metrics=unread_metrics(expected))
        try:
            rows = read_rows(output, self._wrapper)
        except Unreadable as unreadable:
            mark.issues.append(unreadable.issue)
            return mark
        mark.metrics["returnedCount"] = len(rows)
        least, most = self._count
        if not least <= len(rows) <= most:
            mark.issues.append(Issue("count", f"The list has {plural(len(rows), 'row')}, not {least} to {most}."))
        if len(rows) <= self._max_rows:
            self._check_names(self._valid_names(rows, mark), wanted, mark)
        if isinstance(lookups, dict):
            _check_lookups(lookups, mark)
        return mark

    def _name(self, row: dict[str, Any]) -> str:
        name = row.get(self.identity)
        return name if isinstance(name, str) else ""

    def _valid_names(self, rows: list[Any], mark: Mark) -> list[str]:
        items = mark.actual["items"]
        for number, row in enumerate(rows, 1):
            if not isinstance(row, dict):
                mark.issues.append(Issue("invalid-row", f"Row {number} is not an object."))
            elif issue := self._row.issue(number, row):
                mark.issues.append(issue)
            else:
                items.append(self._row.declared_part(row))
        mark.metrics["validCount"] = len(items)
        return list(map(self._name, items))

    def _check_names(self, names: list[str], wanted: Expectations, mark: Mark) -> None:
        keys = list(map(wanted.key, names))
        first = {key: position for position, key in reversed(list(enumerate(keys)))}
        excluded, examples = wanted.keys(wanted.exclude), wanted.keys(self._examples)
        repeats = [name for position, name in enumerate(names) if first[keys[position]] != position]
        leaks = [name for name, key in zip(names, keys, strict=True) if key in excluded]
        echoes = [name for name, key in zip(names, keys, strict=True) if key in examples]
        hits = len((first.keys() - examples) & wanted.keys(wanted.neighbors))
        mark.metrics |= {"duplicateCount": len(repeats), "seedLeakCount": len(leaks), "neighborHitCount": hits}
        for code, what, found in (
            ("duplicate", "Named again", repeats),
            ("leak", "Excluded, yet named", leaks),
            ("example-echo", "Copied from the prompt's example", echoes),
        ):
            if found:
                mark.issues.append(_naming(code, what, found))
        if "" in first:
            mark.issues.append(Issue("blank-name", f"A row has a blank {self.identity}.", self.identity))
        if hits:
            mark.metrics["neighborCheck"] = "passed"
        elif wanted.neighbors:
            mark.issues.append(Issue("no-neighbor", "No expected neighbour is named."))


def unread_metrics(expected: dict[str, Any]) -> dict[str, Any]:
    """The metrics of a case that has no readable list."""
    counts = ("returnedCount", "validCount", "duplicateCount", "seedLeakCount", "neighborHitCount")
    return {**dict.fromkeys(counts, 0), "neighborCheck": "failed" if expected.get("neighbors") else "not_applicable"}


def _check_lookups(lookups: dict[str, Any], mark: Mark) -> None:
    statuses = {name: str(said) if str(said) in _LOOKUP_METRICS else "lookup-error" for name, said in lookups.items()}
    counts = Counter(statuses.values())
    mark.metrics |= {f"{metric}Count": counts[status] for status, metric in _LOOKUP_METRICS.items()}
    for code, what in _FAILED_LOOKUPS.items():
        if counts[code]:
            mark.issues.append(_naming(code, what, [name for name, status in statuses.items() if status == code]))


def _naming(code: str, what: str, names: list[str]) -> Issue:
    return Issue(code, f"{what}: {preview(list(dict.fromkeys(names)), 300)}.")
