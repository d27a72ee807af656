"""A case as a page shows it: a line in a list, and the evidence behind that line."""

from typing import Any

from rehear.archive.records import Row
from rehear.jsonio import Record, dumps, same
from rehear.phrasing import plural
from rehear.reports.case_list import ListedCase
from rehear.reports.html.text import answer, block, label, shown
from rehear.reports.mismatches import mismatch_sentence, mismatches, sides
from rehear.scoring.answer_key import AnswerKey

MAX_BLOCK = 20_000
MAX_EXCHANGES = 20
_MAX_GIST = 1_000
_MAX_ANSWER = 200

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


def outcome(row: Row, *, lists: bool) -> ShownOutcome:
    confidence = "" if row.confidence is None else _cut(row.confidence)
    if row.error is not None:
        return ShownOutcome("failed", shown(row.code or "error", _MAX_ANSWER), confidence)
    if lists:
        codes = ", ".join(dict.fromkeys(issue.code for issue in row.issues))
        return ShownOutcome("passed" if row.correct else "broke-checks", shown(codes, _MAX_ANSWER), "")
    kind = f"{'right' if row.correct else 'wrong'}-{'ready' if row.ready else 'review'}"
    return ShownOutcome(kind, shown(answer(row.actual or {}), _MAX_ANSWER), confidence)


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
    gist = " · ".join(value if isinstance(value, str) else dumps(value).decode() for value in values)
    tags = ["contested"] * case.contested + ["adversarial"] * case.adversarial + ["seen before"] * row.seen
    tags += [f"{key}: {answer({key: value})}" for key, value in list(case.metadata.items())[:8]]
    expected = "" if lists else shown(answer(row.expected), _MAX_ANSWER)
    found = outcome(row, lists=lists)
    if differing := mismatches(row, key):
        expected, found.answer = (shown(side, _MAX_ANSWER) for side in sides(differing, label))
    return CaseLine(
        shown(row.id, 200), shown(gist, _MAX_GIST), expected, [found], found.kind, [shown(tag, 60) for tag in tags]
    )


def case_parts(entry: ListedCase) -> list[Part]:
    case = entry.checkpoint.case
    return _blocks({"Expected": case.expected, "Why": case.rationale, "Input": case.input})


def mismatch_parts(entry: ListedCase, key: AnswerKey | None) -> list[Part]:
    return _blocks({"What differs": "\n".join(map(mismatch_sentence, mismatches(entry.row, key))) or None})


def answer_parts(entry: ListedCase) -> list[Part]:
    row, exchanges = entry.row, entry.checkpoint.exchanges
    parts = {
        "Error": row.error,
        "Failed checks": "\n".join(f"{issue.code}: {issue.detail}" for issue in row.issues) or None,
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
    """Never rounded up, or 0.7996 would seem to have reached a threshold of 0.8."""
    return f"{confidence:.10f}"[: -6 if 0.999 < confidence < 1 else -7]


def _blocks(parts: dict[str, Any]) -> list[Part]:
    return [(title, block(value, MAX_BLOCK)) for title, value in parts.items() if value is not None]
