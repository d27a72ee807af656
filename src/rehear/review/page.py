"""The review page, and the data that it asks for."""

from typing import Any

from rehear.errors import RehearError
from rehear.reports.html import cases
from rehear.reports.html.page import render
from rehear.reports.html.text import block, shown
from rehear.reports.review_wording import HELD_OUT_LABELS
from rehear.review.labels import label_view, submit_label
from rehear.review.lists import list_view, profile_of, submit_item
from rehear.review.session import MAX_NOTE, Review


class ReviewPage:
    def __init__(self, review: Review) -> None:
        self._review = review
        self._lists = review.identity_field is not None
        self._constant = review.book.constant_inputs()

    def html(self) -> str:
        review, kind = self._review, "lists" if self._lists else "labels"
        started = self._started()
        waiting = (position for position, case_id in enumerate(review.book.ids) if case_id not in started)
        first = next(waiting, 0)
        if self._lists:  # The last list that was started may not have been finished.
            first = max(first - 1, 0)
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
            notice=HELD_OUT_LABELS if review.run.info.split == "held-out" and not self._lists else None,
        )

    def case(self, position: int) -> dict[str, Any]:
        entry = self._review.book[self._checked(position)]
        case = entry.checkpoint.case
        given = (self._lists and profile_of(case)) or cases.varying(case.input, self._constant)
        return {
            "position": position,
            "total": len(self._review.book),
            "started": len(self._started()),
            "line": cases.line(entry, self._constant, self._review.identity_field),
            "input": [(shown(key, 200), block(value, cases.MAX_BLOCK)) for key, value in given.items()],
            "rationale": shown(case.rationale, cases.MAX_BLOCK),
            "evidence": cases.case_parts(entry) + cases.answer_parts(entry),
            **(list_view if self._lists else label_view)(self._review, entry),
        }

    def submit(self, position: int, body: bytes) -> dict[str, Any]:
        (submit_item if self._lists else submit_label)(self._review, self._review.book[self._checked(position)], body)
        return self.case(position)

    def _checked(self, position: int) -> int:
        if position >= len(self._review.book):
            raise RehearError(f"The run has only {len(self._review.book):,} cases.")
        return position

    def _started(self) -> set[str]:
        return {judgement.case_id for judgement in self._review.own.values() if judgement.has_answers}
