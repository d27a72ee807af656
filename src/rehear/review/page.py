"""The review page, of labels, of judged answers or of generated lists: what it shows, and what it sends back."""

from fnmatch import fnmatchcase
from typing import Any, Literal

import msgspec

from rehear.archive.judgements import AnswerFinding, AnswerVerdict, Identity, ItemFinding, LabelFinding
from rehear.cases.case import Case
from rehear.errors import RehearError
from rehear.jsonio import Record, loads
from rehear.reports.case_list import ListedCase
from rehear.reports.html import cases
from rehear.reports.html.cases import MAX_BLOCK
from rehear.reports.html.page import render
from rehear.reports.html.text import answer, block, label, shown
from rehear.reports.review_wording import HELD_OUT_LABELS
from rehear.review.session import MAX_NOTE, Review

_MAX_CHOICES = 1_000
_MAX_INTERESTS = 30
_MAX_TEXT = 4_000


class ReviewPage:
    def __init__(self, review: Review) -> None:
        self._review = review
        self._lists = review.identity_field is not None
        self._kind = "lists" if self._lists else "answers" if review.of_answers else "labels"
        if not review.total:
            raise RehearError("No answer of this run was put to the judge. To check its labels, add --labels.")
        self._constant = review.book.constant_inputs()

    def html(self) -> str:
        review, kind = self._review, self._kind
        started = self._started()
        waiting = (position for position, case_id in enumerate(review.book.ids) if case_id not in started)
        first = next(waiting, 0)
        if self._lists:  # The last list that was started may not have been finished.
            first = max(first - 1, 0)
        elif review.of_answers:
            first = _first_waiting(review) or 0
        return render(
            f"review/{kind}.html",
            styles=["review.css"],
            scripts=["review.js", f"review-{kind}.js"],
            connect="self",
            info=review.run.info,
            reviewer=review.reviewer,
            log=review.run.judgement_log.path.name,
            first=str(first),
            max_note=str(MAX_NOTE),
            notice=HELD_OUT_LABELS if review.run.info.split == "held-out" and kind == "labels" else None,
        )

    def case(self, position: int) -> dict[str, Any]:
        entry = self._review.book[self._checked(position)]
        case = entry.checkpoint.case
        given = (self._lists and _profile_of(case)) or cases.varying(case.input, self._constant)
        return {
            "position": position,
            "total": self._review.total,
            "started": len(self._started()),
            "input": [(shown(key, 200), block(value, MAX_BLOCK)) for key, value in given.items()],
            "rationale": shown(case.rationale, MAX_BLOCK),
            **(_answer_view(self._review, entry) if self._review.of_answers else self._open_view(entry)),
        }

    def _open_view(self, entry: ListedCase) -> dict[str, Any]:
        return {
            "line": cases.line(entry, self._constant, self._review.identity_field),
            "evidence": cases.case_parts(entry) + cases.answer_parts(entry),
            **(_list_view if self._lists else _label_view)(self._review, entry),
        }

    def submit(self, position: int, body: bytes) -> dict[str, Any]:
        submit = {"lists": _submit_item, "answers": _submit_answer, "labels": _submit_label}[self._kind]
        submit(self._review, self._review.book[self._checked(position)], body)
        return self.case(position)

    def _checked(self, position: int) -> int:
        if position >= self._review.total:
            raise RehearError(f"The run has only {self._review.total:,} cases.")
        return position

    def _started(self) -> set[str]:
        own = (each for each in self._review.own.values() if each.has_answers)
        return {each.case_id for each in own if isinstance(each.finding, AnswerFinding) == self._review.of_answers}


class AnswerForm(Record, forbid_unknown_fields=True):
    action: Literal[AnswerVerdict, "withdraw", "note"]
    note: str = ""


def _answer_view(review: Review, entry: ListedCase) -> dict[str, Any]:
    """Nothing in it may depend on what the judge said. The confidence would sway a person too."""
    row, judge = entry.row, review.run.info.judge
    own = review.own.get((row.id, "answer"))

    def side(values: dict[str, Any]) -> list[cases.Part]:
        return [(shown(path, 200), block(values[path], MAX_BLOCK)) for path in review.judged.of(row)]

    return {
        "line": {"id": shown(row.id, 200)},
        "evidence": [("Input", block(entry.checkpoint.case.input, MAX_BLOCK))],
        "expected": side(row.expected),
        "answer": side(row.actual or {}),
        "rubric": judge and block(judge.rubric, MAX_BLOCK),
        "verdict": _own_verdict(review, row.id),
        "note": own.note if own else "",
        "waiting": _first_waiting(review),
    }


def _submit_answer(review: Review, entry: ListedCase, body: bytes) -> None:
    form, case_id = loads(body, AnswerForm), entry.row.id
    if form.action == "note":
        review.judge_answer(case_id, _own_verdict(review, case_id), form.note)
    else:
        review.judge_answer(case_id, None if form.action == "withdraw" else form.action, form.note)


def _own_verdict(review: Review, case_id: str) -> AnswerVerdict | None:
    own = review.own.get((case_id, "answer"))
    return own.finding.verdict if own and isinstance(own.finding, AnswerFinding) else None


def _first_waiting(review: Review) -> int | None:
    return next(map(review.position, review.waiting()), None)


class LabelForm(Record, forbid_unknown_fields=True):
    action: Literal["confirm", "accept", "correct", "doubt", "withdraw", "note"]
    values: list[str] = []
    """For a correction, what was typed for each expected path."""
    note: str = ""


def _label_view(review: Review, entry: ListedCase) -> dict[str, Any]:
    row = entry.row
    finding = _own_finding(review, row.id)
    own = review.own.get((row.id, None))
    return {
        "expected": shown(answer(row.expected), MAX_BLOCK),
        "answer": shown(row.error or answer(row.actual or {}), MAX_BLOCK),
        "canAccept": bool(row.actual) and not row.correct,
        "fields": [
            {"path": shown(path, 200), "value": label(value), "choices": _choices(review, entry, path)}
            for path, value in (finding.expected or row.expected).items()
        ],
        "verdict": finding.verdict,
        "correction": finding.expected and shown(answer(finding.expected), MAX_BLOCK),
        "note": own.note if own else "",
    }


def _submit_label(review: Review, entry: ListedCase, body: bytes) -> None:
    form, row = loads(body, LabelForm), entry.row
    match form.action:
        case "confirm":
            review.confirm(row.id, form.note)
        case "doubt":
            review.doubt(row.id, form.note)
        case "accept" if row.actual:
            review.correct(row.id, row.actual, form.note)
        case "correct" if len(form.values) == len(row.expected):
            typed = zip(row.expected.items(), form.values, strict=True)
            review.correct(row.id, {path: read_label(text, old) for (path, old), text in typed}, form.note)
        case "withdraw":
            review.record(row.id, LabelFinding(), form.note)
        case "note":
            review.record(row.id, _own_finding(review, row.id), form.note)
        case _:
            raise RehearError("That gives no label for this case.")


def read_label(text: str, old: Any) -> Any:
    """The reverse of `label`, except that a number typed in place of a string, such as a code, stays a string."""
    if not (text := text.strip()):
        raise RehearError('The label is blank. For no value, type null; for an empty string, "".')
    try:
        value = loads(text.encode("utf-8", "backslashreplace"))
    except msgspec.DecodeError:
        return text
    return text if isinstance(old, str) and type(value) in (int, float) else value


def _own_finding(review: Review, case_id: str) -> LabelFinding:
    own = review.own.get((case_id, None))
    return own.finding if own and isinstance(own.finding, LabelFinding) else LabelFinding()


def _choices(review: Review, entry: ListedCase, path: str) -> list[str]:
    """The options of the input among which the label stands, and the run's labels and answers at this path."""
    current = entry.row.expected[path]
    tables = (value for value in entry.checkpoint.case.input.values() if isinstance(value, dict | list))
    offered = [option for table in tables if current in list(table) for option in table]
    # A report pools the positions of a list as `*`.
    fields = (field for pooled, field in review.run.report.fields.items() if fnmatchcase(path, pooled))
    names = dict.fromkeys(map(label, offered + [row.label for field in fields for row in field.labels[:_MAX_CHOICES]]))
    return [name for name in names if len(name) <= 200][:_MAX_CHOICES]


class ItemForm(Record, forbid_unknown_fields=True):
    item: int
    identity: Identity | None = None
    fits: bool | None = None
    interests: list[bool | None] = []
    """In the order of `_interests_of`."""
    unfamiliar: bool | None = None
    preview: bool | None = None
    exported: bool | None = None
    note: str = ""


def _interests_of(case: Case) -> list[str]:
    """A case's `metadata.interests`, or else the top genres of an eclectic listening profile."""
    named = case.metadata.get("interests")
    if not isinstance(named, list):
        named = _names(case, "topGenres") if case.metadata.get("cohort") == "eclectic" else []
    return list(dict.fromkeys(name for name in named if isinstance(name, str)))[:_MAX_INTERESTS]


def _profile_of(case: Case) -> dict[str, str]:
    """What a listening profile says of its listener's taste. Empty for any other input."""
    lists = {"Top artists": _names(case, "topArtists"), "Top genres": _names(case, "topGenres")}
    return {title: _readable(names) for title, names in lists.items() if names}


def _list_view(review: Review, entry: ListedCase) -> dict[str, Any]:
    interests = _interests_of(entry.checkpoint.case)

    def item_view(position: int, item: dict[str, Any]) -> dict[str, Any]:
        form = ItemForm(position, interests=[None] * len(interests))
        if (own := review.own.get((entry.row.id, position))) and isinstance(found := own.finding, ItemFinding):
            served = [found.interests.get(name) for name in interests]
            form = ItemForm(
                position, found.identity, found.fits, served, found.unfamiliar, found.preview, found.exported, own.note
            )
        facts = [(shown(key, 80), _readable(value)) for key, value in item.items() if key != review.identity_field]
        return {"name": _readable(item.get(review.identity_field or "", "")), "facts": facts, "form": form}

    return {
        "interests": [shown(name, 200) for name in interests],
        "items": [item_view(*numbered) for numbered in enumerate(review.items(entry.row))],
    }


def _submit_item(review: Review, entry: ListedCase, body: bytes) -> None:
    form, interests = loads(body, ItemForm), _interests_of(entry.checkpoint.case)
    if len(form.interests) > len(interests):
        raise RehearError("This case does not have so many interests.")
    review.judge_item(
        entry.row.id,
        form.item,
        form.note,
        identity=form.identity,
        fits=form.fits,
        interests={name: said for name, said in zip(interests, form.interests, strict=False) if said is not None},
        unfamiliar=form.unfamiliar,
        preview=form.preview,
        exported=form.exported,
    )


def _names(case: Case, key: str) -> list[Any]:
    profile = case.input.get("profile")
    entries = profile.get(key) if isinstance(profile, dict) else None
    return [entry.get("name") for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _readable(value: Any) -> str:
    values = value if isinstance(value, list) else [value]
    return shown(", ".join(each if isinstance(each, str) else label(each) for each in values), _MAX_TEXT)
