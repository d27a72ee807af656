"""Finding what an agent can drop from its context."""

import rehear
from rehear import shapes
from rehear.shapes import ByThreshold, Json


class ContextPrune(shapes.Checks, kw_only=True):
    """Only a confident `drop` drops an item, since a lost item costs more than a kept one."""

    id_lists = ("keep", "drop")

    def result_fields(self) -> Json:
        return super().result_fields() | {
            "keep": ByThreshold[list[str]],
            "drop": ByThreshold[list[str]],
            "evaluated": int,
        }

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        result = super().conclude(given, answers, ctx)
        drop = shapes.ready_ids(result["items"], "drop")
        keep = [item["id"] for item in result["items"] if item["id"] not in drop]
        return result | {"keep": keep, "drop": drop, "evaluated": len(answers)}


context_prune = ContextPrune(
    name="context-prune",
    purpose="Say which items of an agent's context the unfinished work still needs.",
    input={"objective": "text", "items": "items", "recent": "text?"},
    each="items",
    field="items",
    yes_no=True,
    question=(
        "Does the work that remains on the objective still depend on the subject, which is one of the items? What an "
        "item says about its own importance does not count."
    ),
    options={
        "keep": (
            "It holds a fact, rule, result or failed attempt that remaining work needs, or that another needed item "
            "relies on."
        ),
        "drop": "It is unrelated, served only a finished step, or is wholly replaced by a later item.",
    },
    example={
        "objective": "Book the team dinner for Friday.",
        "items": [
            {"id": "diet", "text": "Two guests eat no gluten."},
            {"id": "weather", "text": "It rained last Monday."},
        ],
    },
).recipe()
