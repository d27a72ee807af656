"""What a reviewer is asked about a case: its label, an answer that a judge marked, or the rows of a list."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any, Literal

import msgspec
from msgspec import UNSET
from msgspec.structs import asdict, replace

from rehear.archive.judgements import (
    AnswerFinding,
    AnswerVerdict,
    Finding,
    ItemFinding,
    Judgement,
    LabelFinding,
    not_overruled,
)
from rehear.archive.records import Row
from rehear.cases.case import NO_RATIONALE, Case
from rehear.errors import RehearError
from rehear.jsonio import Record
from rehear.reports.case_list import ListedCase
from rehear.reports.html import cases
from rehear.reports.html.text import label, shown
from rehear.reports.human_review import rulings
from rehear.review.fields import Field, Form
from rehear.review.session import Review
from rehear.review.words import MAX_NAME, name, passage, title

_MAX_INTERESTS = 30
_MAX_TEXT = 4_000
_QUESTIONS = ("identity", "fits", "unfamiliar", "preview", "exported")


class Job:
    page: str
    """The name of its template and its script."""
    finding: type[Finding]
    states: dict[str, str] = {}
    """Those that a filter offers beyond the usual ones, with their names."""

    def __init__(self, review: Review) -> None:
        self.review = review
        inputs = (checkpoint.case.input for checkpoint in review.run.folder.checkpoints(skim=True))
        self._shared = reduce(_alike, inputs)

    def blank(self, case_id: str, item: int | None) -> Finding:
        """A finding that says nothing yet."""
        raise NotImplementedError

    def changed(self, entry: ListedCase, finding: Any, field: str, value: Any) -> Finding:
        raise NotImplementedError

    def view(self, entry: ListedCase, own: dict[int, Any]) -> dict[str, Any]:
        """Given this reviewer's findings by row. Its `values` has each row's fields, as `changed` takes them."""
        raise NotImplementedError

    def describe(self, finding: Any) -> str:
        raise NotImplementedError

    def in_states(self, judgements: list[Judgement]) -> dict[str, set[str]]:
        return {}

    def label_names(self, judgements: list[Judgement]) -> dict[str, tuple[str, ...]]:
        """For each case, those that a filter finds it by."""
        return {}

    def own_input(self, case: Case) -> dict[str, Any]:
        """Without the fields, such as a table of routes, that every case of the run has alike."""
        return cases.varying(case.input, self._shared)

    def input(self, case: Case) -> dict[str, Any]:
        """What the page shows of it."""
        return self.own_input(case)

    def evidence(self, entry: ListedCase) -> list[cases.Part]:
        return cases.case_parts(entry) + cases.answer_parts(entry)


def _alike(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in one.items() if key in other and other[key] == value}


def job_of(review: Review) -> Job:
    if review.total:
        return (ListJob if review.identity_field else AnswerJob if review.of_answers else LabelJob)(review)
    if review.identity_field:
        raise RehearError("No list of this run has a valid row to judge.")
    raise RehearError("No answer of this run was put to the judge. To check its labels, add --labels.")


class LabelChoice(Record, forbid_unknown_fields=True):
    verdict: Literal["confirmed", "accepted", "corrected", "unsure"] | None = None
    texts: list[list[str]] = []
    """For a correction, what was chosen or typed in each field."""
    overrules: list[str] = []


class LabelJob(Job):
    page, finding = "labels", LabelFinding

    def __init__(self, review: Review) -> None:
        super().__init__(review)
        self.states = {"confirmed": "Confirmed", "corrected": "Corrected", "unsure": "Unsure"}
        self.states |= {"disputed": "Reviewers disagree"}
        self.states |= {"differs": "The model differs"} if review.run.info.labelled else {}
        self._form = Form(review.labels, self._rows())
        self._names: dict[str, tuple[str, ...]] = {}
        self._differing: set[str] = set()
        shared: dict[tuple[str, ...], tuple[str, ...]] = {}
        for row in self._rows():
            names = self._names_of(review.labels.standing(row))
            self._names[row.id] = shared.setdefault(names, names)
            if not row.correct:
                self._differing.add(row.id)

    def _rows(self) -> Iterable[Row]:
        return (row for row in self.review.run.folder.rows(skim=self.review.run.info.labelled) if not row.repeat)

    def _names_of(self, values: dict[str, Any]) -> tuple[str, ...]:
        return tuple(shown(each, MAX_NAME) for each in self._form.names(values))

    def label_names(self, judgements: list[Judgement]) -> dict[str, tuple[str, ...]]:
        ruled = rulings(judgements).items()
        return self._names | {case_id: self._names_of(ruling.expected) for case_id, ruling in ruled if ruling.expected}

    def in_states(self, judgements: list[Judgement]) -> dict[str, set[str]]:
        found = defaultdict(set, differs=self._differing)
        for case_id, ruling in rulings(judgements).items():
            found[ruling.verdict].add(case_id)
            if ruling.disputed:
                found["disputed"].add(case_id)
        return found

    def blank(self, case_id: str, item: int | None) -> Finding:
        return LabelFinding()

    def changed(self, entry: ListedCase, finding: LabelFinding, field: str, value: Any) -> Finding:
        choice, changes = msgspec.convert(value, LabelChoice), {}
        if choice.verdict is None or choice.verdict == "unsure":
            return LabelFinding(verdict=choice.verdict)
        if choice.verdict == "corrected":
            changes = self._form.read(entry, choice.texts)
        elif choice.verdict == "accepted" and not (changes := self.review.labels.accepting(entry.row)):
            raise RehearError("The model gave no other label for this case.")
        return replace(self.review.label_finding(entry.row.id, changes), overrules=choice.overrules)

    def describe(self, finding: LabelFinding) -> str:
        if finding.verdict != "corrected":
            return finding.verdict or "no verdict"
        was, now = self._form.flat(finding.was or {}), self._form.flat(finding.expected or {})
        changed = [place for place in was | now if place not in was or place not in now or was[place] != now[place]]
        parts = (
            (f"{title('.'.join(place))}: " if len(now) > 1 else "") + name(now.get(place, UNSET)) for place in changed
        )
        return f"corrected to {'; '.join(parts)}"

    def view(self, entry: ListedCase, own: dict[int, LabelFinding]) -> dict[str, Any]:
        findings = (each.finding for each in self.review.standing if isinstance(each.finding, LabelFinding))
        self._form.offer(each.expected for each in findings if each.was is not None and each.expected)
        row, labels, fields = entry.row, self.review.labels, self._form.fields(entry)
        finding = own.get(0, LabelFinding())
        standing, answer = self._form.flat(labels.standing(row)), self._form.flat(labels.answer(row))
        current = self._form.flat(finding.expected) if finding.expected else standing
        texts = [field.texts(current.get(field.place, UNSET)) for field in fields]
        rationale = entry.checkpoint.case.rationale
        return {
            "fields": [self._field_view(field, row, standing, answer, current) for field in fields],
            "texts": texts,
            "rationale": "" if rationale == NO_RATIONALE else passage(rationale),
            "outcome": _outcome(row),
            "canConfirm": bool(standing),
            "canAccept": bool(labels.accepting(row)),
            "values": [{"verdict": LabelChoice(finding.verdict, texts, finding.overrules)}],
        }

    def _field_view(self, field: Field, row: Row, *sides: dict[Any, Any]) -> dict[str, Any]:
        def option(value: Any) -> dict[str, str]:
            text = "" if value is UNSET else label(value)
            fallback = "None of the labels fits." if value is None and field.kind == "one" else ""
            meaning = shown(field.meanings.get(text, fallback), _MAX_TEXT)
            return {"text": text, "name": passage(value), "meaning": meaning}

        path, values = field.place[0], [side.get(field.place, UNSET) for side in sides]
        was, answer, current = ([*map(option, field.members(value) or [value])] for value in values)
        return {
            "title": title(".".join(field.place)),
            "hint": shown(self.review.labels.decided.note(path), _MAX_TEXT)
            or ("Any one of these is right." if field.rule.is_any else ""),
            "kind": field.kind,
            "isClosed": field.shape.is_closed,
            "options": list(map(option, field.options.values())),
            "was": was,
            "answer": answer,
            "label": current,
            "differs": path in row.wrong and not field.rule.equal(values[0], values[1]),
        }


def _outcome(row: Row) -> str:
    if row.error is not None:
        return f"The model gave no answer: {shown(row.error, _MAX_TEXT)}"
    marked = "" if not row.expected else "It agrees with the label. " if row.correct else "It differs from the label. "
    fate = "go through unchecked" if row.ready else "go to a person"
    if row.confidence is None:
        return f"{marked}The case would {fate}."
    return f"{marked}With a confidence of {int(row.confidence * 1000 + 1e-9) / 10:g} in 100, the case would {fate}."


class AnswerChoice(Record, forbid_unknown_fields=True):
    verdict: AnswerVerdict | None = None
    overrules: list[str] = []


class AnswerJob(Job):
    """Nothing that it shows or filters by may depend on what the judge said. The confidence would sway a person too."""

    page, finding = "answers", AnswerFinding
    states = {"right": "Called right", "wrong": "Called wrong", "unsure": "Unsure", "disputed": "Reviewers disagree"}

    def in_states(self, judgements: list[Judgement]) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {state: set() for state in self.states}
        for each in not_overruled(judgements):
            if isinstance(each.finding, AnswerFinding) and each.finding.verdict:
                found[each.finding.verdict].add(each.case_id)
        found["unsure"] -= found["right"] | found["wrong"]
        return found | {"disputed": found["right"] & found["wrong"]}

    def blank(self, case_id: str, item: int | None) -> Finding:
        return self.review.answer_finding(case_id, None)

    def changed(self, entry: ListedCase, finding: AnswerFinding, field: str, value: Any) -> Finding:
        choice = msgspec.convert(value, AnswerChoice)
        overrules = choice.overrules if choice.verdict in ("right", "wrong") else []
        return replace(self.review.answer_finding(entry.row.id, choice.verdict), overrules=overrules)

    def describe(self, finding: AnswerFinding) -> str:
        return finding.verdict or "no verdict"

    def evidence(self, entry: ListedCase) -> list[cases.Part]:
        return [("Input", passage(entry.checkpoint.case.input))]

    def view(self, entry: ListedCase, own: dict[int, AnswerFinding]) -> dict[str, Any]:
        row, judge, rationale = entry.row, self.review.run.info.judge, entry.checkpoint.case.rationale
        expected, answer = (
            [(title(path), passage(side[path])) for path in self.review.judged.of(row)]
            for side in (row.expected, row.actual or {})
        )
        return {
            "expected": expected,
            "answer": answer,
            "rationale": "" if rationale == NO_RATIONALE else passage(rationale),
            "rubric": judge and passage(judge.rubric),
            "values": [{"verdict": AnswerChoice(own[0].verdict, own[0].overrules) if own else AnswerChoice()}],
        }


class ListJob(Job):
    page, finding = "lists", ItemFinding

    def input(self, case: Case) -> dict[str, Any]:
        """Of a listening profile, what it says of its listener's taste."""
        profile = case.input.get("profile")
        named = {key: _names(case, key) for key in profile} if isinstance(profile, dict) else {}
        return {key: names for key, names in named.items() if names} or super().input(case)

    def blank(self, case_id: str, item: int | None) -> Finding:
        return self.review.item_finding(case_id, item or 0, {})

    def changed(self, entry: ListedCase, finding: ItemFinding, field: str, value: Any) -> Finding:
        answers = {key: said for key, said in asdict(finding).items() if key not in ("item", "name")}
        if interest := _interests(entry.checkpoint.case).get(field):
            served = finding.interests | {interest: value}
            answers["interests"] = {each: said for each, said in served.items() if said is not None}
        elif field in _QUESTIONS:
            answers[field] = value
        else:
            raise RehearError(f"There is no question {field!r}.")
        return self.review.item_finding(entry.row.id, finding.item, answers)

    def describe(self, finding: ItemFinding) -> str:
        return name(finding.name)

    def view(self, entry: ListedCase, own: dict[int, ItemFinding]) -> dict[str, Any]:
        interests, identity = _interests(entry.checkpoint.case), self.review.identity_field
        items = self.review.items(entry.row)
        findings = [own.get(position) or ItemFinding(item=position, name="") for position in range(len(items))]
        return {
            "interests": {field: name(interest) for field, interest in interests.items()},
            "items": [
                {
                    "name": name(item.get(identity)),
                    "facts": [(title(key), name(value, _MAX_TEXT)) for key, value in item.items() if key != identity],
                }
                for item in items
            ],
            "lastRow": next(reversed(own), 0),
            "values": [
                {field: getattr(finding, field) for field in _QUESTIONS}
                | {field: finding.interests.get(interest) for field, interest in interests.items()}
                for finding in findings
            ],
        }


def _interests(case: Case) -> dict[str, str]:
    """By the name of its question: a case's `metadata.interests`, or else the top genres of an eclectic profile."""
    named = case.metadata.get("interests")
    if not isinstance(named, list):
        named = _names(case, "topGenres") if case.metadata.get("cohort") == "eclectic" else []
    interests = list(dict.fromkeys(each for each in named if isinstance(each, str) and each))[:_MAX_INTERESTS]
    return {f"interest{number}": interest for number, interest in enumerate(interests, 1)}


def _names(case: Case, key: str) -> list[Any]:
    profile = case.input.get("profile")
    entries = profile.get(key) if isinstance(profile, dict) else None
    if not isinstance(entries, list):
        return []
    return [found for entry in entries if (found := entry.get("name") if isinstance(entry, dict) else entry)]
