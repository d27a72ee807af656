"""Choosing a model for a request, and rating the reasoning that it needs."""

from typing import Literal

import rehear
from rehear import shapes
from rehear.shapes import Json


class ModelRoute(shapes.Selection, kw_only=True):
    """Rates the effort in the same request. The effort never affects the status."""

    effort_question: str
    efforts: dict[str, str]

    def questions(self, given: Json) -> shapes.Questions:
        effort = rehear.Score(shapes.guarded(self.effort_question), list(self.efforts.values()))
        return super().questions(given) | {"effort": effort}

    def result_fields(self) -> Json:
        return super().result_fields() | {
            "effort": Literal["low", "medium", "high"],
            "effortLevel": Literal[0, 1, 2],
            "effortScore": float,
            "effortConfidence": float,
            "effortProbabilities": list[float],
        }

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        effort = answers["effort"]
        return super().conclude(given, answers, ctx) | {
            "effort": list(self.efforts)[effort.level],
            "effortLevel": effort.level,
            "effortScore": effort.score,
            "effortConfidence": effort.confidence,
            "effortProbabilities": effort.probabilities,
        }


model_route = ModelRoute(
    name="model-route",
    purpose="Pick the cheapest model that can handle a request, and rate the effort it needs.",
    input={"request": "text", "models": "items", "context": "text?"},
    among="models",
    question=(
        "Which model is the cheapest of those able to do this request well? Go by what the task really needs, not by "
        "how hard it is made to sound, and respect every stated limit, such as on input type, size, location or "
        "price."
    ),
    none="No listed model can do the task within the stated limits.",
    ambiguous="The task is too vague to judge, or the best models tie on both ability and price.",
    effort_question="How much reasoning does the request need, whichever model takes it?",
    efforts={
        "low": "A lookup, a simple label or a mechanical change.",
        "medium": "A few connected steps, as in everyday coding or analysis.",
        "high": "Long or subtle reasoning, as in a proof or a hard design problem.",
    },
    example={
        "request": "Put these twelve city names in alphabetical order.",
        "models": [
            {"id": "small", "text": "Cheap. Sorting, formatting and short answers."},
            {"id": "large", "text": "Costly. Research and long proofs."},
        ],
    },
).recipe()
