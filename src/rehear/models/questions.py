"""The typed questions that a recipe asks, and their answers. Questions encode as System One expects them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from rehear.returnable import Returnable

Content = str | Mapping[str, Any] | Sequence[Any]
"""Text, or JSON structure that holds text."""

MAX_OPTIONS = 255
MAX_LEVELS = 10


class Choice(Returnable, msgspec.Struct, frozen=True):
    choice: str
    confidence: float
    """0 when every option is equally likely, 1 when one is certain."""
    probabilities: dict[str, float]


class Rating(Returnable, msgspec.Struct, frozen=True):
    level: int
    """The most probable level, counted from 0; the lowest on a tie."""
    score: float
    """The mean level."""
    confidence: float
    probabilities: list[float]


class Verdict(Returnable, msgspec.Struct, frozen=True):
    probability: float
    """The probability of yes."""

    @property
    def yes(self) -> bool:
        return self.probability >= 0.5

    @property
    def confidence(self) -> float:
        """The probability of the answer given. It runs from 0.5 to 1, unlike a choice's."""
        return round(max(self.probability, 1 - self.probability), 12)  # 1 - 0.07 is not quite 0.93.


class _Question(msgspec.Struct, tag_field="type", omit_defaults=True):
    instructions: Content


class Choose(_Question, tag="choice"):
    """Pick one option. `options` maps each label to its description, or to None if the label says it all."""

    options: Mapping[str, Content | None] = msgspec.field(name="criteria")

    def __post_init__(self) -> None:
        if not 1 <= len(self.options) <= MAX_OPTIONS:
            raise ValueError(f"a choice takes 1 to {MAX_OPTIONS} options, not {len(self.options)}")
        if not all(issubclass(kind, str) for kind in set(map(type, self.options))):
            raise TypeError("the labels of a choice must be text")

    def described(self) -> Mapping[str, Content | None]:
        return self.options

    def answer(self, probabilities: Sequence[float], proven: Sequence[float] | None = None) -> Choice:
        """The answer for one probability per option, with confidence on System One's scale."""
        by_label = dict(zip(self.options, probabilities, strict=True))
        best = max(by_label, key=by_label.__getitem__)
        chance = 1 / len(by_label)
        confidence = (by_label[best] - chance) / (1 - chance) if chance < 1 else 1.0
        return Choice(best, _unit(confidence, proven), by_label)


class Score(_Question, tag="score"):
    """Place the state on a scale. `levels` describes each level, lowest first."""

    levels: Sequence[Content] = msgspec.field(name="criteria")

    def __post_init__(self) -> None:
        if not 2 <= len(self.levels) <= MAX_LEVELS:
            raise ValueError(f"a score takes 2 to {MAX_LEVELS} levels, not {len(self.levels)}")

    def described(self) -> Mapping[str, Content | None]:
        return {str(level): description for level, description in enumerate(self.levels)}

    def answer(self, probabilities: Sequence[float], proven: Sequence[float] | None = None) -> Rating:
        """Confidence, as in System One, falls with the mean distance from the most probable level.

        If only part of each probability is `proven`, the confidence takes the rest to lie at the farthest level.
        """
        levels = range(len(probabilities))
        best = max(levels, key=probabilities.__getitem__)
        spread = sum((proven or probabilities)[level] * abs(level - best) for level in levels)
        if proven:
            spread += (1 - sum(proven)) * max(best, levels[-1] - best)
        spread_by_chance = sum(abs(level - levels[-1] / 2) for level in levels) / len(levels)
        mean = min(sum(probabilities[level] * level for level in levels), levels[-1])
        return Rating(best, round(mean, 6), _unit(1 - spread / spread_by_chance, proven), list(probabilities))


class YesNo(_Question, tag="noul"):
    """Answer yes or no. `criteria` may describe each, under the keys "true" and "false"."""

    criteria: Mapping[str, Content | None] | None = None

    def described(self) -> Mapping[str, Content | None]:
        criteria = self.criteria or {}
        return {"yes": criteria.get("true"), "no": criteria.get("false")}

    def answer(self, probabilities: Sequence[float], proven: Sequence[float] | None = None) -> Verdict:
        yes, no = probabilities
        stated = _unit(yes, proven)
        return Verdict(min(stated, 0.499999) if yes < no else stated)  # Rounding must not turn no into yes.


Question = Choose | Score | YesNo
Answer = Choice | Rating | Verdict


def question_from(fields: Mapping[str, Any]) -> Question:
    """From its JSON. Raises `KeyError`, `TypeError` or `ValueError`."""
    kind: Callable[..., Question] = {"choice": Choose, "score": Score, "noul": YesNo}[fields["type"]]
    return kind(fields.get("instructions", ""), fields.get("criteria"))


def _unit(value: float, proven: Sequence[float] | None) -> float:
    """What logprobs have `proven` crowds against 0 and 1, and there its last digits are all that ranks it."""
    value = min(max(value, 0.0), 1.0)
    return round(value, 12 if proven and min(value, 1 - value) < 0.001 else 6)
