"""The shapes that put one question about each item of a list."""

from typing import Annotated, Any, ClassVar

import msgspec

import rehear
from rehear.models.settling import all_settled
from rehear.shapes.answer_keys import ids, misaligned, unoffered
from rehear.shapes.declaration import Questions, Shape, guarded, status
from rehear.shapes.records import MAX_ITEMS, Item, Json, Status, list_of, record, with_field
from rehear.shapes.single import Options, check_review_on, choice_fields, chosen, gate_fields, gated, yes_no

MAX_BATCHED_ITEMS = 500

_BatchSize = Annotated[int, msgspec.Meta(ge=1, le=MAX_ITEMS)]


def about(question: str, item: Json) -> Json:
    """Instructions that carry their subject, so that a model need not count its way down a list."""
    return {"question": guarded(question), "subject": item["text"]}


def ready_ids(entries: list[Json], verdict: str) -> list[str]:
    """The ids of the entries that have this verdict and are ready."""
    return [entry["id"] for entry in entries if (entry["status"], entry["verdict"]) == ("ready", verdict)]


class PerItem(Shape, kw_only=True):
    """A question and a result entry for each item. One entry in review sends the whole result there."""

    id_lists: ClassVar[tuple[str, ...]] = ()
    """The result fields of a subclass that list items by id, so that an answer key can name no other."""

    question: str
    each: str
    """The input field that holds the list."""
    field: str = "checks"
    """The result's field for the entries."""
    prefix: str = "item"
    """The questions are named `item_0`, `item_1` and so on."""

    def validate(self) -> None:
        super().validate()
        self.require_list("each", self.each, "items", "criteria")

    def item_question(self, given: Json, item: Json) -> rehear.Choose | rehear.YesNo:
        raise NotImplementedError

    def entry_fields(self) -> Json:
        raise NotImplementedError

    def entry(self, given: Json, answer: Any, ctx: rehear.Context) -> Json:
        raise NotImplementedError

    def questions(self, given: Json) -> Questions:
        return {f"{self.prefix}_{i}": self.item_question(given, item) for i, item in enumerate(given[self.each])}

    def result_fields(self) -> Json:
        entry = record("Entry", {"id": str} | self.entry_fields())
        return with_field({"status": Status}, self.field, list[entry])  # type: ignore[valid-type]

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        entries = [
            {"id": item["id"]} | self.entry(given, answers[f"{self.prefix}_{index}"], ctx)
            for index, item in enumerate(given[self.each])
        ]
        return {"status": status(all(entry["status"] == "ready" for entry in entries)), self.field: entries}

    def misfit(self, given: Json, expected: Json) -> str | None:
        items = given[self.each]
        strangers = (unoffered(expected, f"{name}.*", ids(items), self.each) for name in self.id_lists)
        return misaligned(expected, self.field, items, self.each) or next(filter(None, strangers), None)


class Checks(PerItem, kw_only=True):
    """Give each item a verdict, or test the rest of the input against each criterion.

    With criteria, the first option is the one which says that the criterion is met.
    """

    options: Options
    review_on: list[str] | None = None
    yes_no: bool = False
    """Ask as a gate does, with two options and a probability."""

    def validate(self) -> None:
        super().validate()
        check_review_on(self.review_on, self.options)
        if self.yes_no and len(self.options) != 2:
            raise ValueError("yes_no takes two options: the verdict for yes, then the one for no")

    def state(self, given: Json) -> Json:
        # Criteria are what is asked, not what is judged, and each travels in its own question.
        is_asked = self.input[self.each] == "criteria"
        return {name: value for name, value in given.items() if not (is_asked and name == self.each)}

    def item_question(self, given: Json, item: Json) -> rehear.Choose | rehear.YesNo:
        options = self.options
        if "text" in item:
            instructions = about(self.question, item)
        else:
            instructions = {"question": guarded(self.question), "criterion": item["description"]}
            met = next(iter(options))
            options = options | {met: f"{options[met]} ({item['description']})"}
        return yes_no(instructions, options) if self.yes_no else rehear.Choose(instructions, options)

    def entry_fields(self) -> Json:
        return (gate_fields if self.yes_no else choice_fields)(self.options)

    def entry(self, given: Json, answer: Any, ctx: rehear.Context) -> Json:
        return gated(answer, self.options, ctx, self.review_on) if self.yes_no else chosen(answer, self.review_on, ctx)


class Batched(PerItem, kw_only=True):
    """Up to 500 items, asked about in chunks. An input's `batchSize` overrides `batch_size`."""

    batch_size: _BatchSize = 20

    def validate(self) -> None:
        super().validate()
        self.require_list("each", self.each, "items")
        if "batchSize" in self.input:
            raise ValueError("input.batchSize is added by the shape; set its default with batch_size")

    def input_fields(self) -> Json:
        own = {self.each: list_of(Item, MAX_BATCHED_ITEMS), "batchSize": (_BatchSize, self.batch_size)}
        return super().input_fields() | own

    def state(self, given: Json) -> Json:
        return {name: value for name, value in given.items() if name != "batchSize"}

    async def ask(self, given: Json, ctx: rehear.Context) -> Json:
        items, size = given[self.each], given["batchSize"]
        chunks = [given | {self.each: items[start : start + size]} for start in range(0, len(items), size)]
        replies = await all_settled(Shape.ask(self, chunk, ctx) for chunk in chunks)
        answers = (answer for reply in replies for answer in reply.values())
        return {f"{self.prefix}_{index}": answer for index, answer in enumerate(answers)}

    def result_fields(self) -> Json:
        return super().result_fields() | {"requestCount": int, "requestsMade": int}

    def conclude(self, given: Json, answers: Json, ctx: rehear.Context) -> Json:
        counts = {"requestCount": len(answers), "requestsMade": len(range(0, len(answers), given["batchSize"]))}
        return super().conclude(given, answers, ctx) | counts


class Batching(Batched, kw_only=True):
    """Give each of up to 500 items a verdict, a chunk of them to a request."""

    options: Options
    review_on: list[str] | None = None
    field: str = "items"

    def validate(self) -> None:
        super().validate()
        check_review_on(self.review_on, self.options)

    def item_question(self, given: Json, item: Json) -> rehear.Choose:
        return rehear.Choose(about(self.question, item), self.options)

    def entry_fields(self) -> Json:
        return choice_fields(self.options)

    def entry(self, given: Json, answer: Any, ctx: rehear.Context) -> Json:
        return chosen(answer, self.review_on, ctx)
