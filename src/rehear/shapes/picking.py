"""The shapes whose options are items of the input."""

from typing import Any

import rehear
from rehear.shapes.answer_keys import ids, unoffered
from rehear.shapes.declaration import Questions, Shape, guarded, status
from rehear.shapes.per_item import PerItem, about
from rehear.shapes.records import Json, Status, one_of, record


class _Picker:
    """A choice among items, none of them, or `ambiguous`. The model sees positions, so no id can clash with those."""

    def __init__(self, noun: str, nothing: str, field: str) -> None:
        self._noun, self._nothing, self._field = noun, nothing, field
        self.suggested = f"suggested{field.capitalize()}"

    def options(self, items: list[Json], nothing: str, ambiguous: str) -> dict[str, str]:
        described = {f"{self._noun}_{index}": item["text"] for index, item in enumerate(items)}
        return described | {self._nothing: nothing, "ambiguous": ambiguous}

    def fields(self) -> Json:
        shares = {f"{self._noun}s": dict[str, float], self._nothing: float, "ambiguous": float}
        return {
            "status": Status,
            "verdict": one_of(["matched", self._nothing, "ambiguous"]),
            self._field: str | None,
            self.suggested: str | None,
            "confidence": float,
            "probabilities": record("Probabilities", shares),
        }

    def picked(self, items: list[Json], answer: Any, ctx: rehear.Context) -> Json:
        by_label = {f"{self._noun}_{index}": item["id"] for index, item in enumerate(items)}
        suggested = by_label.get(answer.choice)
        ready = answer.choice != "ambiguous" and ctx.confident(answer.confidence)
        return {
            "status": status(ready),
            "verdict": answer.choice if suggested is None else "matched",
            self._field: suggested if ready else None,
            self.suggested: suggested,
            "confidence": answer.confidence,
            "probabilities": {
                f"{self._noun}s": {item_id: answer.probabilities[label] for label, item_id in by_label.items()},
                self._nothing: answer.probabilities[self._nothing],
                "ambiguous": answer.probabilities["ambiguous"],
            },
        }


_CANDIDATES = _Picker("candidate", "none", "selection")
_OPTIONS = _Picker("option", "rest", "action")


class Selection(Shape, kw_only=True):
    """Pick one of the input's items. A confident `none` is ready; `ambiguous` never is."""

    question: str
    among: str
    """The input field that holds the candidates."""
    none: str = "No candidate fits."
    ambiguous: str = "Several candidates fit equally well, or too little is given to tell."

    def validate(self) -> None:
        super().validate()
        self.require_list("among", self.among, "items")

    def questions(self, given: Json) -> Questions:
        options = _CANDIDATES.options(given[self.among], self.none, self.ambiguous)
        return {"decision": rehear.Choose(guarded(self.question), options)}

    def result_fields(self) -> Json:
        return _CANDIDATES.fields()

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        return _CANDIDATES.picked(given[self.among], answers["decision"], ctx)

    def misfit(self, given: Json, expected: Json) -> str | None:
        labels_both = expected.keys() >= {"verdict", "suggestedSelection"}
        if labels_both and (expected["verdict"] == "matched") == (expected["suggestedSelection"] is None):
            return "suggestedSelection is an id when the verdict is 'matched', and null otherwise"
        return unoffered(expected, "suggestedSelection", ids(given[self.among]), self.among)


class Assignments(PerItem, kw_only=True):
    """Give each slot one of the input's options, or let it rest. Slots are judged apart, so two may get one option."""

    among: str
    """The input field that holds the options."""
    rest: str = "No option suits the subject, so it is best left without one."
    ambiguous: str = "Several options suit it equally well, or too little is given to tell."
    field: str = "assignments"
    prefix: str = "slot"

    def validate(self) -> None:
        super().validate()
        self.require_list("each", self.each, "items")
        self.require_list("among", self.among, "items")

    def item_question(self, given: Json, item: Json) -> rehear.Choose:
        return rehear.Choose(about(self.question, item), _OPTIONS.options(given[self.among], self.rest, self.ambiguous))

    def entry_fields(self) -> Json:
        return _OPTIONS.fields()

    def entry(self, given: Json, answer: Any, ctx: rehear.Context) -> Json:
        return _OPTIONS.picked(given[self.among], answer, ctx)

    def misfit(self, given: Json, expected: Json) -> str | None:
        pattern = f"{self.field}.*.{_OPTIONS.suggested}"
        return super().misfit(given, expected) or unoffered(expected, pattern, ids(given[self.among]), self.among)
