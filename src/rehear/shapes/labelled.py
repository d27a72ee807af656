"""The shapes that ask, of each of several labels, whether it applies."""

from typing import Annotated, Any, TypedDict

import msgspec

import rehear
from rehear.scoring.shape import RESERVED
from rehear.shapes.declaration import Questions, Shape, guarded, status
from rehear.shapes.records import Json, Status, check_name, one_of, record, with_field
from rehear.shapes.single import Choice, gate_fields, gated, yes_no


class _Sides(msgspec.Struct, forbid_unknown_fields=True):
    """When a label applies, and when it does not."""

    present: str
    absent: str


LabelSet = Annotated[dict[str, Any], msgspec.Meta(min_length=1)]
"""For each label, a statement that is true when it applies, or a table that describes `present` and `absent`."""

_VERDICTS = ("present", "absent")
_QUESTION = "Is the statement true of the material?"


def _validate(labels: Json) -> None:
    for name, label in labels.items():
        check_name(name)
        if name in RESERVED or name == "decision":
            raise ValueError(f"a label cannot be named {name!r}, which has another meaning")
        try:
            msgspec.convert(label, str | _Sides)
        except msgspec.ValidationError:
            raise ValueError(f"labels.{name} must be a statement, or a table with present and absent") from None


def _questions(question: str, labels: Json) -> Questions:
    questions: Questions = {}
    for name, label in labels.items():
        sides = {"present": label, "absent": "The statement is not true."} if isinstance(label, str) else label
        instructions = {"question": guarded(question), "statement": sides["present"]}
        questions[name] = yes_no(instructions, {verdict: sides[verdict] for verdict in _VERDICTS})
    return questions


def _with_labels(fields: Json, field: str, labels: Json) -> Json:
    judged = record("Label", gate_fields(_VERDICTS))
    by_name = TypedDict("Labels", dict.fromkeys(labels, judged))  # type: ignore[misc]
    detected = list[one_of(labels)]  # type: ignore[misc,valid-type]
    return with_field(fields | {"detected": detected}, field, by_name)


def _judged(field: str, labels: Json, answers: Json, ctx: rehear.Context) -> Json:
    return {
        field: {name: gated(answers[name], _VERDICTS, ctx) for name in labels},
        "detected": [name for name in labels if answers[name].yes],
    }


class Labels(Shape, kw_only=True):
    """Judge each label by itself. One unsure label sends the whole result to review."""

    labels: LabelSet
    question: str = _QUESTION
    field: str = "labels"

    def validate(self) -> None:
        super().validate()
        _validate(self.labels)

    def questions(self, given: Json) -> Questions:
        return _questions(self.question, self.labels)

    def result_fields(self) -> Json:
        return _with_labels({"status": Status}, self.field, self.labels)

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        result = _judged(self.field, self.labels, answers, ctx)
        return result | {"status": status(all(label["status"] == "ready" for label in result[self.field].values()))}


class ChoiceWithLabels(Choice, kw_only=True):
    """Make a choice and judge labels in one request. The choice alone decides the status."""

    labels: LabelSet
    field: str = "labels"

    def validate(self) -> None:
        super().validate()
        _validate(self.labels)

    def questions(self, given: Json) -> Questions:
        return super().questions(given) | _questions(_QUESTION, self.labels)

    def result_fields(self) -> Json:
        return _with_labels(super().result_fields(), self.field, self.labels)

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        return super().conclude(given, answers, ctx) | _judged(self.field, self.labels, answers, ctx)
