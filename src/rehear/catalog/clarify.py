"""Finding what must be asked before a request can be acted on."""

import rehear
from rehear import shapes
from rehear.shapes import ByThreshold, Json


class Clarify(shapes.Checks, kw_only=True):
    """Lists only confident gaps, so that nobody is asked for what they may have said already."""

    id_lists = ("missing", "ambiguous")

    def result_fields(self) -> Json:
        return super().result_fields() | {
            "canProceed": ByThreshold[bool],
            "missing": ByThreshold[list[str]],
            "ambiguous": ByThreshold[list[str]],
        }

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        result = super().conclude(given, answers, ctx)
        checks = result["checks"]
        return result | {
            "canProceed": len(shapes.ready_ids(checks, "present")) == len(checks),
            "missing": shapes.ready_ids(checks, "missing"),
            "ambiguous": shapes.ready_ids(checks, "ambiguous"),
        }


clarify = Clarify(
    name="clarify",
    purpose="Say which required details a request gives, lacks or leaves ambiguous.",
    input={"request": "text", "context": "text?", "requirements": "criteria"},
    each="requirements",
    prefix="requirement",
    question="The criterion is a detail that is needed before acting. Do the request and its context supply it?",
    options={
        "present": "The detail is given, plainly enough to act on.",
        "missing": "The detail is not given at all.",
        "ambiguous": "The detail is touched on, but vaguely or in conflicting ways.",
    },
    example={
        "request": "Please move my delivery to 14 March.",
        "requirements": [
            {"id": "order", "description": "The order number"},
            {"id": "date", "description": "The new delivery date"},
        ],
    },
).recipe()
