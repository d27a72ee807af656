"""Which case comes next: the order, the filter, the search, and where a reviewer stopped."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, Literal

from rehear.archive.judgements import Judgement
from rehear.jsonio import FrozenRecord, Record
from rehear.review.export import by_case
from rehear.review.jobs import Job
from rehear.review.words import plain
from rehear.texts import folded_text

STATES = {"waiting": "Not reviewed by you", "open": "Not reviewed by anyone", "reviewed": "Reviewed by you"}


class Filter(FrozenRecord, frozen=True, forbid_unknown_fields=True):
    state: str = ""
    label: str = ""
    words: str = ""


class Wish(Record, forbid_unknown_fields=True):
    """From `case`, go `to` a place, and then `step` cases on. Without a case, it starts where the reviewer stopped."""

    case: str | None = None
    to: Literal["here", "first", "onward", "waiting", "skipped"] = "here"
    step: int = 0


class Search:
    """Every word, or phrase in quotes, must start a word of the case. A whole id finds that case alone."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._in_cases = lru_cache(maxsize=16)(self._scan)

    def find(self, words: str, notes: dict[str, str]) -> set[str]:
        if words in self._job.review.book.ids:
            return {words}
        terms = tuple(quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|([^\s"]+)', folded_text(words)))
        patterns = tuple(_pattern(term) for term in terms if term.strip())
        noted = (case_id for case_id, note in notes.items() if _has_all(note, patterns))
        return self._in_cases(patterns).union(noted)

    def _scan(self, patterns: tuple[re.Pattern[str], ...]) -> set[str]:
        review, found = self._job.review, set()
        rows = review.run.folder.rows(skim=review.run.info.labelled)
        for row, checkpoint in zip(rows, review.run.folder.checkpoints(skim=True), strict=True):
            case = checkpoint.case
            parts = [row.id, self._job.own_input(case), case.expected, review.labels.answer(row), case.metadata]
            if not row.repeat and _has_all("\n".join(_texts(parts)), patterns):
                found.add(row.id)
        return found


def _pattern(term: str) -> re.Pattern[str]:
    """Scripts that set no spaces between words are found anywhere."""
    start = "(?<![a-z0-9])" if re.match("[a-z0-9]", term) else ""
    return re.compile(start + r"\s+".join(map(re.escape, term.split())))


def _has_all(text: str, patterns: tuple[re.Pattern[str], ...]) -> bool:
    folded = folded_text(text)
    return all(pattern.search(folded) for pattern in patterns)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
    else:
        yield plain(value)


class Progress:
    """The review as it stands at one length of the log."""

    def __init__(self, job: Job, search: Search) -> None:
        self._job, self._search, review = job, search, job.review
        self.standing = review.standing
        ids = review.book.ids[: review.total]
        known = set(ids)
        self._judgements = [it for it in self.standing if isinstance(it.finding, job.finding) and it.case_id in known]
        self._own = [each for each in self._judgements if each.reviewer == review.reviewer]
        self.said = by_case(self._judgements)
        judged = dict.fromkeys(each.case_id for each in self._judgements if each.has_answers)
        reviewed = {each.case_id for each in self._own if each.has_answers}
        self.states = job.in_states(self._judgements) | {
            "reviewed": reviewed,
            "waiting": known - reviewed,
            "open": known.difference(judged),
            "noted": {each.case_id for each in self._judgements if each.note},
        }
        self.advice = review.advice()
        advised = dict.fromkeys(each for each in self.advice.cases if each in known)
        self._wanted = self.states["open" if review.guide else "waiting"].intersection(advised)
        # What a guide has not asked for stays within reach.
        self._order = list(dict.fromkeys([*(each for each in judged if each not in advised), *advised, *ids]))
        self._places = {case_id: place for place, case_id in enumerate(self._order)}

    @cached_property
    def label_names(self) -> dict[str, tuple[str, ...]]:
        return self._job.label_names(self._judgements)

    def own(self, case_id: str) -> dict[int, Judgement]:
        """This reviewer's judgements of a case by row, the latest last. Only a list has a row other than 0."""
        own = (each for each in self.said.get(case_id, ()) if each.reviewer == self._job.review.reviewer)
        return {getattr(each.finding, "item", 0): each for each in sorted(own, key=lambda each: each.at)}

    def matching(self, wanted: Filter) -> list[str]:
        found = self._order
        if wanted.state:
            found = [each for each in found if each in self.states.get(wanted.state, ())]
        if wanted.label:
            found = [each for each in found if wanted.label in self.label_names.get(each, ())]
        if words := wanted.words.strip():
            notes = {case_id: "\n".join(each.note for each in said) for case_id, said in self.said.items()}
            hits = self._search.find(words, notes)
            found = [each for each in found if each in hits]
        return found

    def skipped(self, case_id: str | None) -> list[str]:
        """The cases without anyone's verdict that come before this one, or before one that has a verdict."""
        unjudged = self.states["open"]
        end = max((self._places[each] for each in self.said if each not in unjudged), default=0)
        return [each for each in self._order[: max(end, self._places.get(case_id or "", 0))] if each in unjudged]

    def destination(self, wish: Wish, wanted: Filter, matching: list[str]) -> str | None:
        """None if there is no such case."""
        if wish.to == "first" or (wish.case is None and wanted != Filter()):
            return matching[max(0, min(wish.step, len(matching) - 1))] if matching else None
        if (case_id := wish.case) not in self._places:
            return self._resumed()
        before = [each for each in matching if self._places[each] < self._places[case_id]]
        after = [each for each in matching[len(before) :] if each != case_id]
        if wish.to == "skipped":
            return next(iter(self.skipped(case_id)), None)
        if wish.to == "onward" and wanted.state:
            return next(iter(after), None)
        if wish.to != "here":
            turns_round = wish.to == "waiting" or self._job.review.guide
            return next((each for each in (after + before if turns_round else after) if each in self._wanted), None)
        return [case_id, *(after if wish.step > 0 else reversed(before))][: abs(wish.step) + 1][-1]

    def _resumed(self) -> str:
        review = self._job.review
        last = max(self._own, key=lambda each: each.at).case_id if self._own else None
        if review.of_answers or review.guide or (review.is_random and not last):
            gaps = (each for each in self._order if each in self.states["open"] and each in self._wanted)
            return next(gaps, last or self._order[0])
        if not last or review.identity_field:  # The list may not have been finished.
            return last or self._order[0]
        return next((each for each in self._order[self._places[last] :] if each in self._wanted), last)
