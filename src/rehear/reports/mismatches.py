"""What differs between a wrong answer and its label, and no more."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import UNSET

from rehear.archive.records import Row
from rehear.jsonio import preview
from rehear.reports.report import Mismatch
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.matchers import Matcher

_VALUE_LENGTH = 2000


def mismatches(row: Row, key: AnswerKey | None) -> list[Mismatch]:
    """Nothing if the case is right, if it failed, or if its one value differs as a whole."""
    if key is None or row.actual is None:
        return []
    found: list[Mismatch] = []
    for path in row.wrong:
        matcher, label, answer = key.matcher(path), row.expected[path], row.actual.get(path, UNSET)
        if matcher.is_set and answer is not UNSET:
            found.append(set_mismatch(path, matcher, key.shape_at(path).strip(label), answer))
        elif matcher.is_any or matcher.outside or not isinstance(label, dict):
            found.append(Mismatch(path, label, answer))
        else:
            found += _within(path, matcher, key.shape_at(path).strip(label), answer)
    is_whole = [each.path for each in found if each.expected is not UNSET] == list(row.expected) and len(found) == 1
    return [] if is_whole else found


def set_mismatch(path: str, matcher: Matcher, label: Any, answer: Any) -> Mismatch:
    wanted, given = matcher.members(label), matcher.members(answer)
    return Mismatch(
        path,
        missing=[item for form, item in wanted.items() if form not in given],
        extra=[item for form, item in given.items() if form not in wanted],
    )


def _within(path: str, matcher: Matcher, label: Any, answer: Any) -> Iterator[Mismatch]:
    if isinstance(label, dict) and isinstance(answer, dict):
        for name in label | answer:
            yield from _within(f"{path}.{name}", matcher, label.get(name, UNSET), answer.get(name, UNSET))
    elif not matcher.equal(label, answer):
        yield Mismatch(path, label, answer)


def sides(found: Sequence[Mismatch], show: Callable[[Any], str]) -> tuple[str, str]:
    """What only the label has, and what only the answer has. One set needs no name."""

    def side(each: Mismatch, value: Any, word: str, members: list[Any]) -> str:
        if not (each.missing or each.extra):
            return f"{each.path}: {'(absent)' if value is UNSET else show(value)}"
        name = f"{each.path}: " if len(found) > 1 else ""
        return f"{name}{word} {', '.join(map(show, members))}" if members else f"{name}nothing {word}"

    return (
        "; ".join(side(each, each.expected, "missing", each.missing) for each in found),
        "; ".join(side(each, each.actual, "extra", each.extra) for each in found),
    )


def mismatch_sentence(each: Mismatch) -> str:
    def show(value: Any) -> str:
        return "nothing" if value is UNSET else preview(value, _VALUE_LENGTH)

    members = [f"{word} {show(items)}" for word, items in (("missing", each.missing), ("extra", each.extra)) if items]
    return f"{each.path}: {', '.join(members) or f'expected {show(each.expected)}, got {show(each.actual)}'}"
