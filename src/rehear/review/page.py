"""The review page. It sends small changes that name their case, and is sent the case to show."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from rehear.archive.judgements import Judgement, UnwritableLog
from rehear.errors import RehearError
from rehear.jsonio import Record, digest, dumps
from rehear.phrasing import plural
from rehear.reports.html.page import render
from rehear.reports.html.text import shown
from rehear.reports.review_wording import HELD_OUT_LABELS
from rehear.review.browsing import STATES, Filter, Progress, Search, Wish
from rehear.review.export import export_cases
from rehear.review.fields import MAX_OPTIONS
from rehear.review.jobs import job_of
from rehear.review.session import MAX_NOTE, Review
from rehear.review.words import MAX_NAME, name, passage, title


class Change(Record, forbid_unknown_fields=True):
    """A new value for one field of this reviewer's judgement of a case, or of a row of its list."""

    id: str
    """A change that is sent again, as after a reload or a restart, is applied once."""
    case: str
    field: str
    value: Any
    item: int = 0
    was: str = ""
    """For a note, the text that its writer began from."""


class Visit(Record, forbid_unknown_fields=True):
    changes: list[Change] = []
    wish: Wish = msgspec.field(default_factory=Wish)
    filter: Filter = Filter()


class ReviewPage:
    def __init__(self, review: Review) -> None:
        self._review, self._job = review, job_of(review)
        self._search = Search(self._job)
        self._latest = Progress(self._job, self._search)
        self._applied = {each.change: "Saved." for each in review.run.judgement_log.history()[0] if each.change}

    @property
    def _progress(self) -> Progress:
        if self._latest.standing is not self._review.standing:
            self._latest = Progress(self._job, self._search)
        return self._latest

    def html(self) -> str:
        review, page, info = self._review, self._job.page, self._review.run.info
        names = Counter(each for names in self._progress.label_names.values() for each in names)
        scripts = {"labels": ["verdicts", "labels", "editor"], "answers": ["verdicts", "answers"], "lists": ["lists"]}
        return render(
            f"review/{page}.html",
            styles=["review.css"],
            scripts=["review-sync.js", "review.js", *(f"review-{script}.js" for script in scripts[page])],
            connect="self",
            info=info,
            reviewer=review.reviewer,
            log=review.run.judgement_log.path.name,
            key=digest([info.run_id, review.reviewer, page]),
            states=STATES | self._job.states | {"noted": "With a note"},
            labels=sorted((each for each, _ in names.most_common(MAX_OPTIONS)), key=str.casefold),
            max_note=str(MAX_NOTE),
            notice=HELD_OUT_LABELS if info.split == "held-out" and page == "labels" else None,
        )

    def export(self, suffix: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            export_cases(self._review.run, file := Path(folder, f"reviewed.{suffix}"))
            return file.read_bytes()

    def visit(self, visit: Visit) -> dict[str, Any]:
        """Apply the changes, and only then move. If one is refused, its case is shown instead."""
        wish, saved, refused = visit.wish, {}, {}
        for change in visit.changes:
            try:
                saved[change.id] = self._applied[change.id] = self._applied.get(change.id) or self._apply(change)
            except UnwritableLog:
                raise
            except (RehearError, msgspec.ValidationError) as error:
                typed = f" It read: {name(change.value, MAX_NOTE)}" if change.field == "note" else ""
                refused[change.id], wish = f"Not saved: {name(change.case)}. {error}{typed}", Wish(change.case)
        progress = self._progress
        matching = progress.matching(visit.filter)
        found = progress.destination(wish, visit.filter, matching)
        case_id = found or (None if wish.to == "first" else wish.case)
        is_sample = self._review.is_random or not self._review.run.info.labelled
        skipped = len(progress.skipped(case_id)) if is_sample else 0
        return {
            "saved": saved,
            "refused": refused,
            "view": self._view(case_id, progress) if case_id else None,
            "isEnd": found is None,
            "place": matching.index(case_id) + 1 if case_id in matching else None,
            "matching": len(matching),
            "total": self._review.total,
            "counts": {state: len(ids) for state, ids in progress.states.items()} | {"skipped": skipped},
            "advice": shown(progress.advice.status, MAX_NOTE),
            "caution": _caution(progress, skipped, matching) if is_sample else "",
        }

    def _apply(self, change: Change) -> str:
        """Gives what was saved, in words."""
        entry, own = self._review.entry(change.case), self._progress.own(change.case).get(change.item)
        before = (own.finding, own.note) if own else (self._job.blank(change.case, change.item), "")
        finding, note = before
        if change.field == "note":
            note = _merged(note, change.was.strip(), msgspec.convert(change.value, str).strip())
        else:
            finding = self._job.changed(entry, finding, change.field, change.value)
        if dumps((finding, note)) != dumps(before):
            self._review.record(change.case, finding, note, change.id)
        what = "your note" if change.field == "note" else self._job.describe(finding)
        return f"Saved {name(change.case, 40)}: {what}."

    def _view(self, case_id: str, progress: Progress) -> dict[str, Any]:
        entry, own = self._review.entry(case_id), progress.own(case_id)
        case = entry.checkpoint.case
        view = self._job.view(entry, {item: judgement.finding for item, judgement in own.items()})
        for item, values in enumerate(view["values"]):
            values["note"] = own[item].note if item in own else ""
        others = [each for each in progress.said.get(case_id, ()) if each.reviewer != self._review.reviewer]
        disputed = case_id in progress.states.get("disputed", ())
        details = (f"{title(key)}: {name(value, 60)}" for key, value in list(case.metadata.items())[:8])
        return view | {
            "id": case_id,
            "about": " · ".join([shown(case_id, MAX_NAME), *(() if self._review.of_answers else details)]),
            "input": [(title(key), passage(value)) for key, value in self._job.input(case).items()],
            "evidence": self._job.evidence(entry),
            "others": [self._remark(each) for each in others if each.has_answers or each.note],
            "overrules": [each.fingerprint for each in others if each.has_answers] if disputed else None,
        }

    def _remark(self, judgement: Judgement) -> tuple[str, str]:
        said = self._job.describe(judgement.finding) + (", to settle it" if judgement.overrules else "")
        return name(judgement.reviewer), f"{said}. {shown(judgement.note, MAX_NOTE)}".strip()


def _merged(saved: str, was: str, typed: str) -> str:
    """What another tab has written meanwhile is kept, in front."""
    theirs = saved.removesuffix(was).removesuffix(" / ")
    return " / ".join(filter(None, ("" if theirs in typed else theirs, typed)))


def _caution(progress: Progress, skipped: int, matching: list[str]) -> str:
    if hidden := len(progress.states["open"].difference(matching)):
        return f"The filter hides {plural(hidden, 'case')} without a verdict. A sample is fair only with them."
    if skipped:
        return f"{plural(skipped, 'case')} skipped. Gaps bias a sample: if a case is hard, say Unsure."
    return ""
