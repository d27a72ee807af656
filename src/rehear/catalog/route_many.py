"""Routing many requests with few calls."""

from typing import Any, ClassVar

import rehear
from rehear import shapes
from rehear.catalog.route import NO_ROUTE, REVIEW, Routes, check_routes, routing
from rehear.shapes import ByThreshold, Json


class RouteMany(shapes.Batched, kw_only=True):
    topical: ClassVar[bool] = True
    no_route: str

    def input_fields(self) -> Json:
        fields = super().input_fields()
        return {"requests": fields["requests"], "routes": Routes} | fields

    def validate_input(self, given: Json) -> None:
        super().validate_input(given)
        check_routes(given["routes"])

    def item_question(self, given: Json, item: Json) -> rehear.Choose:
        return rehear.Choose(shapes.about(self.question, item), given["routes"] | {REVIEW: self.no_route})

    def entry_fields(self) -> Json:
        return {
            "status": shapes.Status,
            "route": str | None,
            "suggestedRoute": str | None,
            "confidence": float,
            "probabilities": dict[str, float],
        }

    def entry(self, given: Json, answer: Any, ctx: rehear.Context) -> Json:
        return routing(answer, ctx)

    def result_fields(self) -> Json:
        return super().result_fields() | {"routed": ByThreshold[int]}

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        result = super().conclude(given, answers, ctx)
        return result | {"routed": sum(item["route"] is not None for item in result["items"])}

    def misfit(self, given: Json, expected: Json) -> str | None:
        unknown = shapes.unoffered(expected, "items.*.suggestedRoute", given["routes"], "routes")
        return super().misfit(given, expected) or unknown


route_many = RouteMany(
    name="route-many",
    purpose="Route up to 500 requests, a batch of them to each call.",
    input={"requests": "items"},
    each="requests",
    field="items",
    prefix="request",
    question=(
        "Which route should handle the subject, which is one of the requests? "
        "Go by what its writer needs done, and by no other request."
    ),
    no_route=NO_ROUTE,
    example={
        "requests": [{"id": "a", "text": "I was billed twice."}, {"id": "b", "text": "My parcel has not come."}],
        "routes": {"billing": "Charges, invoices and refunds", "shipping": "Parcels and deliveries"},
    },
).recipe()
