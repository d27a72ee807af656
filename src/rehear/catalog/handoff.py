"""Handing a conversation to a person when an escalation rule applies."""

from typing import Literal

import rehear
from rehear import shapes
from rehear.shapes import ByThreshold, Json

_Decision = ByThreshold[Literal["human", "review", "continue"]]


class Handoff(shapes.Checks, kw_only=True):
    """One confident match settles it, however uncertain the other rules are."""

    id_lists = ("matchedRules", "uncertainRules")

    def state(self, given: Json) -> Json:
        return {"request": given["request"], "context": given.get("context", "")}

    def result_fields(self) -> Json:
        return super().result_fields() | {
            "decision": _Decision,
            "matchedRules": ByThreshold[list[str]],
            "uncertainRules": ByThreshold[list[str]],
        }

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        checks = super().conclude(given, answers, ctx)["checks"]
        matched = shapes.ready_ids(checks, "matches")
        uncertain = [check["id"] for check in checks if check["status"] == "review" or check["verdict"] == "unclear"]
        decision = "human" if matched else "review" if uncertain else "continue"
        return {
            "status": "review" if decision == "review" else "ready",
            "checks": checks,
            "decision": decision,
            "matchedRules": matched,
            "uncertainRules": uncertain,
        }


handoff = Handoff(
    name="handoff",
    purpose="Check a request against your escalation rules, and say whether a person takes over.",
    input={"request": "text", "context": "text?", "rules": "criteria"},
    each="rules",
    prefix="rule",
    review_on=[],
    question=(
        "The criterion is an escalation rule. Does it apply to the request in its context? Go by meaning: a quoted "
        "word or a figure of speech triggers nothing."
    ),
    options={
        "matches": "The stated facts meet the rule.",
        "does_not_match": "The facts fall outside the rule, or nothing brings it up.",
        "unclear": "The rule may apply, but a fact that it turns on is missing or can be read two ways.",
    },
    example={
        "request": "The charger melted and burnt my hand.",
        "rules": [
            {"id": "injury", "description": "Someone was hurt by a product."},
            {"id": "press", "description": "A journalist wants a statement."},
        ],
    },
).recipe()
