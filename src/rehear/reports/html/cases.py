"""A case as a page shows it: a line in a list, and the evidence behind that line."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from rehear.archive.records import Row, RunInfo
from rehear.jsonio import Record, dumps, same
from rehear.phrasing import plural
from rehear.reports.case_list import ListedCase
from rehear.reports.html.text import answer, block, label, shown
from rehear.reports.mismatches import mismatch_sentence, mismatches, sides
from rehear.scoring.answer_key import AnswerKey

MAX_BLOCK = 20_000
MAX_EXCHANGES = 20
_MAX_GIST = 400
_MAX_ANSWER = 300

Part = tuple[str, str]
"""A title and its text."""


class ShownOutcome(Record):
    kind: str
    answer: str
    confidence: str


class CaseLine(Record, omit_defaults=True):
    id: str
    gist: str
    expected: str
    outcomes: list[ShownOutcome]
    """One for each run on the page."""
    kind: str
    """What the list is filtered by."""
    tags: list[str] = []
    groups: list[int] = []
    sweep: int = 0
    """It and the groups are positions among a listing's names."""


def kind_of(row: Row, *, lists: bool) -> str:
    if row.error is not None:
        return "failed"
    if lists:
        return "passed" if row.correct else "broke-checks"
    return f"{'right' if row.correct else 'wrong'}-{row.status}" if row.expected else row.status


def answer_alone(row: Row, key: AnswerKey | None) -> dict[str, Any]:
    """What a label would be held against. Where a case has none, that is the result without its metadata."""
    if row.expected:
        return row.actual or {}
    if not (key and isinstance(row.result, dict)):
        return {"result": row.result}
    return {name: value for name, value in key.shape.strip(row.result).items() if key.role(name) == "label"}


def outcome(row: Row, key: AnswerKey | None = None, *, lists: bool) -> ShownOutcome:
    if row.error is not None:
        text = row.code or "error"
    else:
        text = ", ".join(dict.fromkeys(issue.code for issue in row.issues)) if lists else answer(answer_alone(row, key))
        if lists and (hits := row.metrics.get("neighborHitCount")):
            text = "; ".join(filter(None, [text, plural(hits, "hit")]))
    confidence = "" if row.confidence is None or lists else _cut(row.confidence)
    return ShownOutcome(kind_of(row, lists=lists), shown(text, _MAX_ANSWER), confidence)


def varying(given: dict[str, Any], constant: dict[str, Any]) -> dict[str, Any]:
    """The fields that set this input apart from the others."""
    return {key: value for key, value in given.items() if not (key in constant and same(value, constant[key]))} or given


def line(entry: ListedCase, constant: dict[str, Any], identity: str | None, key: AnswerKey | None = None) -> CaseLine:
    """`identity` is the field that names a list's rows. A list is known by those names, and a decision by its input.

    With the run's `key`, a mistake shows only what differs.
    """
    lists = identity is not None
    row, case = entry.row, entry.checkpoint.case
    names = [item.get(identity) for item in row.actual["items"]] if lists and row.actual else []
    values = names or ([case.rationale] if lists else varying(case.input, constant).values())
    gist = " · ".join(_texts(list(values)))
    tags = ["contested"] * case.contested + ["adversarial"] * case.adversarial + ["seen before"] * row.seen
    tags += [f"{key}: {answer({key: value})}" for key, value in list(case.metadata.items())[:8]]
    expected = "" if lists or not row.expected else shown(answer(row.expected), _MAX_ANSWER)
    found = outcome(row, key, lists=lists)
    if differing := mismatches(row, key):
        expected, found.answer = (shown(side, _MAX_ANSWER) for side in sides(differing, label))
    return CaseLine(
        shown(row.id, 200), shown(gist, _MAX_GIST), expected, [found], found.kind, [shown(tag, 60) for tag in tags]
    )


def shared_tables(info: RunInfo) -> list[str]:
    """Input fields such as a table of routes. They are the same in every case, so any word of theirs would find all."""
    return [name for name, value in info.shared_inputs.items() if isinstance(value, dict | list)]


def searched_text(entries: Sequence[ListedCase], left_out: list[str], key: AnswerKey | None) -> str:
    """Of one case, in each run on the page."""
    case = entries[0].checkpoint.case
    given = [value for name, value in case.input.items() if name not in left_out]
    answers = [
        (row.code, row.error, list(answer_alone(row, key).values()), [each.code for each in row.issues])
        for row, _ in entries
    ]
    marks = [name for name, is_set in (("contested", case.contested), ("adversarial", case.adversarial)) if is_set]
    values = [list(case.expected.values()), case.metadata, case.family, case.rationale, marks, given, answers]
    return " · ".join(_texts(values)).encode("utf-8", "backslashreplace").decode()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (f"{name}: {' · '.join(_texts([part]))}" for name, part in value.items())
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _texts(part)
    elif value is not None:
        yield value if isinstance(value, str) else dumps(value).decode()


def case_parts(entry: ListedCase) -> list[Part]:
    case = entry.checkpoint.case
    parts = {"Expected": case.expected or None, "Why": case.rationale or None, "Input": case.input}
    return _blocks(parts | {"Metadata": case.metadata or None})


def mismatch_parts(entry: ListedCase, key: AnswerKey | None) -> list[Part]:
    return _blocks({"What differs": "\n".join(map(mismatch_sentence, mismatches(entry.row, key))) or None})


def answer_parts(entry: ListedCase) -> list[Part]:
    row, exchanges = entry.row, entry.checkpoint.exchanges
    parts = {
        "Error": row.error,
        "Failed checks": "\n".join(
            f"{issue.code}: {issue.detail}" for issue in row.issues if issue.code != "unlabelled"
        )
        or None,
        "Measures": row.metrics or None,
        "Result": row.result,
    }
    for number, exchange in enumerate(exchanges[:MAX_EXCHANGES], 1):
        suffix = f" {number}" if len(exchanges) > 1 else ""
        parts[f"Request{suffix}"] = exchange.request
        parts[f"Response{suffix}"] = exchange.response
        parts[f"Fault{suffix}"] = "\n\n".join(filter(None, (exchange.error, exchange.error_body))) or None
    if (more := len(exchanges) - MAX_EXCHANGES) > 0:
        parts["Left out"] = f"{plural(more, 'more request')}. The archive has them all."
    return _blocks(parts)


def paired_parts(before: ListedCase, after: ListedCase) -> list[Part]:
    """What is the same in both runs is shown once, and the rest side by side."""
    first, second = dict(answer_parts(before)), dict(answer_parts(after))
    alike = {title: text for title, text in first.items() if second.get(title) == text}
    return [(f"{title}, in both runs", text) for title, text in alike.items()] + [
        (f"{title}, {run}", parts.get(title, "None."))
        for title in first | second
        if title not in alike
        for run, parts in (("baseline", first), ("candidate", second))
    ]


def _cut(confidence: float) -> str:
    """Never rounded up, or 0.7996 would seem to have reached a threshold of 0.8. Near 0 and 1 it has more places."""
    whole, _, places = f"{Decimal(repr(confidence)):f}".partition(".")
    alike = len(places) - len(places.lstrip(places[0])) if places.startswith(("9", "0")) else 0
    return f"{whole}.{places[: max(3, alike + 1)]:0<3}"


def _blocks(parts: dict[str, Any]) -> list[Part]:
    return [(title, block(value, MAX_BLOCK)) for title, value in parts.items() if value is not None]
