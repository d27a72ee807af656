"""TypeSafe's System One protocol, which the embedded model speaks too."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from rehear.errors import ModelError
from rehear.models.exchange import Usage
from rehear.models.faults import raise_embedded_error
from rehear.models.model import CLIENT_DEFAULT, Model
from rehear.models.questions import Answer, Choice, Choose, Content, Question, Rating, Score, Verdict, YesNo
from rehear.models.wire import Recorder, Wire, decode, returned_model, token_count

TOKEN_ALLOWANCE = 65_536
"""The most tokens that one request may use."""

_Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]


class ChoiceAnswer(msgspec.Struct, tag_field="type", tag="choice"):
    choice: str
    confidence: _Probability
    probabilities: dict[str, _Probability]


class ScoreAnswer(msgspec.Struct, tag_field="type", tag="score"):
    score: float
    confidence: _Probability
    probabilities: dict[str, _Probability]


class NoulAnswer(msgspec.Struct, tag_field="type", tag="noul"):
    noul: _Probability


WireAnswer = ChoiceAnswer | ScoreAnswer | NoulAnswer


class _SystemOneResponse(msgspec.Struct):
    model: Annotated[str, msgspec.Meta(min_length=1)]
    answers: dict[str, WireAnswer]


class SystemOne(Wire):
    path = "/v1/systemone"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._named = {} if model.name == CLIENT_DEFAULT else {"model": model.wire_name}

    async def ask(self, recorder: Recorder, state: Content, questions: Mapping[str, Question]) -> dict[str, Answer]:
        def read(response: bytes) -> dict[str, Answer]:
            answers = decode(response, _SystemOneResponse).answers
            return {name: _checked(name, question, answers.get(name)) for name, question in questions.items()}

        return await recorder.send(
            self, self.with_options({**self._named, "state": state, "questions": questions}), read
        )

    def inspect(self, request: bytes, response: Any) -> Usage:
        raise_embedded_error(response)
        return Usage(
            model=returned_model(response),
            input_tokens=token_count(response, "usage", "input_tokens"),
            output_tokens=token_count(response, "usage", "output_tokens"),
            learnt=response.get("learnt") is True,
        )

    def worst_case(self, request: bytes) -> Usage:
        # Output is free at TypeSafe; the allowance bounds it for a server that charges for it.
        return Usage(input_tokens=TOKEN_ALLOWANCE, output_tokens=TOKEN_ALLOWANCE)


def _checked(name: str, question: Question, answer: WireAnswer | None) -> Answer:
    if isinstance(question, Choose) and isinstance(answer, ChoiceAnswer):
        probabilities = answer.probabilities
        _check_distribution(name, probabilities, question.options)
        if probabilities.get(answer.choice, -1) < max(probabilities.values()) - 1e-9:
            raise _malformed(name, f"chooses {answer.choice!r}, which is not the most probable option")
        return Choice(answer.choice, answer.confidence, probabilities)
    if isinstance(question, Score) and isinstance(answer, ScoreAnswer):
        levels = question.described()
        _check_distribution(name, answer.probabilities, levels)
        if not 0 <= answer.score <= len(levels) - 1:
            raise _malformed(name, f"has the score {answer.score}, which is off the scale")
        by_level = [answer.probabilities[level] for level in levels]
        return Rating(by_level.index(max(by_level)), answer.score, answer.confidence, by_level)
    if isinstance(question, YesNo) and isinstance(answer, NoulAnswer):
        return Verdict(answer.noul)
    raise _malformed(name, "is missing" if answer is None else "is of the wrong type")


def _check_distribution(name: str, probabilities: dict[str, float], offered: Mapping[str, Any]) -> None:
    if probabilities.keys() != offered.keys():
        raise _malformed(name, "does not give one probability for each option offered")
    total = sum(probabilities.values())
    # Each figure is rounded to two decimals on its own.
    if abs(total - 1) > 0.005 * len(probabilities) + 1e-9:
        raise _malformed(name, f"has probabilities that total {total:.3f}")


def _malformed(name: str, problem: str) -> ModelError:
    return ModelError(f"The answer to {name!r} {problem}.", "malformed")
