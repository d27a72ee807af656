"""The shapes that ask one question with fixed answers."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any

import msgspec

import rehear
from rehear.models.questions import MAX_LEVELS, MAX_OPTIONS
from rehear.phrasing import did_you_mean
from rehear.shapes.declaration import Questions, Shape, guarded, status
from rehear.shapes.records import Json, Status, one_of, with_field

Options = Annotated[dict[str, str], msgspec.Meta(min_length=2, max_length=MAX_OPTIONS)]
"""Each verdict, and a description of when it is right."""

_COMPARISONS = {
    "first": "The first is better.",
    "second": "The second is better.",
    "tie": "Both are acceptable, and neither is better.",
    "neither": "Neither is acceptable.",
    "unclear": "What is given is not enough to compare them.",
}


def check_review_on(review_on: Sequence[str] | None, options: Collection[str]) -> None:
    for verdict in review_on or ():
        if verdict not in options:
            raise ValueError(f"review_on names {verdict!r}, which is not an option{did_you_mean(verdict, options)}")


def choice_fields(options: Collection[str]) -> Json:
    return {"status": Status, "verdict": one_of(options), "confidence": float, "probabilities": dict[str, float]}


def chosen(answer: Any, review_on: Sequence[str] | None, ctx: rehear.Context) -> Json:
    reviewed = answer.choice in (("unclear",) if review_on is None else review_on)
    return {
        "status": status(not reviewed and ctx.confident(answer.confidence)),
        "verdict": answer.choice,
        "confidence": answer.confidence,
        "probabilities": answer.probabilities,
    }


def yes_no(instructions: str | Json, options: dict[str, str]) -> rehear.YesNo:
    return rehear.YesNo(instructions, dict(zip(("true", "false"), options.values(), strict=True)))


def gate_fields(options: Collection[str]) -> Json:
    return {"status": Status, "verdict": one_of(options), "probability": float, "confidence": float}


def gated(answer: Any, options: Collection[str], ctx: rehear.Context, review_on: Sequence[str] | None = None) -> Json:
    yes, no = options
    verdict = yes if answer.yes else no
    return {
        "status": status(verdict not in (review_on or ()) and ctx.confident(answer.confidence)),
        "verdict": verdict,
        "probability": answer.probability,
        "confidence": answer.confidence,
    }


class Choice(Shape, kw_only=True):
    """Pick one of several described verdicts."""

    question: str
    options: Options
    review_on: list[str] | None = None
    """The verdicts that go to review however confident: by default `unclear`, if it is an option."""

    def validate(self) -> None:
        super().validate()
        check_review_on(self.review_on, self.options)

    def questions(self, given: Json) -> Questions:
        return {"decision": rehear.Choose(guarded(self.question), self.options)}

    def result_fields(self) -> Json:
        return choice_fields(self.options)

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        return chosen(answers["decision"], self.review_on, ctx)


class Comparison(Choice, kw_only=True):
    """Say which of two things is better: first, second, tie, neither or unclear."""

    options: Options = msgspec.field(default_factory=_COMPARISONS.copy)

    def validate(self) -> None:
        if self.options.keys() != _COMPARISONS.keys():
            raise ValueError(f"a comparison's options must be {', '.join(_COMPARISONS)}")
        super().validate()


class Gate(Shape, kw_only=True):
    """Answer yes or no. The first option is the verdict for yes."""

    question: str
    options: Options
    review_on: list[str] | None = None

    def validate(self) -> None:
        super().validate()
        if len(self.options) != 2:
            raise ValueError("a gate takes two options: the verdict for yes, then the one for no")
        check_review_on(self.review_on, self.options)

    def questions(self, given: Json) -> Questions:
        return {"gate": yes_no(guarded(self.question), self.options)}

    def result_fields(self) -> Json:
        return gate_fields(self.options)

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        return gated(answers["gate"], self.options, ctx, self.review_on)


class Score(Shape, kw_only=True):
    """Place the input on a scale of named levels."""

    question: str
    levels: Annotated[dict[str, str], msgspec.Meta(min_length=2, max_length=MAX_LEVELS)]
    """Each level's name and description, lowest first."""
    field: str = "verdict"
    """The result's field for the name of the most probable level."""

    def questions(self, given: Json) -> Questions:
        return {"score": rehear.Score(guarded(self.question), list(self.levels.values()))}

    def result_fields(self) -> Json:
        fields = {"status": Status, "score": float, "level": int, "confidence": float, "probabilities": list[float]}
        return with_field(fields, self.field, one_of(self.levels))

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        rating = answers["score"]
        return {
            "status": status(ctx.confident(rating.confidence)),
            self.field: list(self.levels)[rating.level],
            **msgspec.structs.asdict(rating),
        }

    def misfit(self, given: Json, expected: Json) -> str | None:
        if expected.get("level", 0) not in range(len(self.levels)):
            return f"the expected level must be from 0 to {len(self.levels) - 1}"
        return None
