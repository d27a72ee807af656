import enum
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import msgspec
import pydantic
import pytest
from support.runs import fixture_run, only_row

import rehear

Status = Literal["ready", "review"]


@dataclass
class Item:
    verdict: Literal["keep", "drop"]
    status: Status
    confidence: float


@dataclass
class Nested:
    items: list[Item]
    action: Any = None
    counts: dict[str, int] | None = None


def returning(result, kind):
    async def constant(given, ctx):
        return result

    constant.__annotations__["return"] = kind
    return rehear.recipe(constant)


def labelled(expected):
    return [{"id": "one", "input": {}, "expected": expected, "rationale": "r"}]


def judged(result, expected, kind=Nested):
    return only_row(fixture_run(labelled(expected), returning(result, kind)))


KEEP = Item("keep", "ready", 0.9)
UNSURE = Item("drop", "review", 0.6)


@pytest.mark.parametrize(
    ("actual", "expected", "correct"),
    [
        (1, 1.0, True),
        (True, 1, False),
        (0, False, False),
        ([{"a": True}], [{"a": 1}], False),
        (2**70, 2**70 + 1, False),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        ({"a": 1, "b": 2}, {"a": 1}, False),
        ([1, 2], [2, 1], False),
        ((1, 2), [1, 2], True),
        ({"status": "review", "score": 1}, {"status": "review", "score": 2}, False),
        ({"status": "review", "model": "x"}, {"status": "review", "model": "x"}, True),
    ],
)
def test_caller_payloads_compare_exactly_and_never_decide_readiness(actual, expected, correct):
    row = judged(Nested([], action=actual), {"action": expected})
    assert (row.correct, row.ready) == (correct, True)


def test_reserved_names_inside_a_payload_or_a_map_can_be_labelled():
    result = Nested([], action={"steps": [{"score": 3}]}, counts={"model": 2})
    assert judged(result, {"action.steps.0.score": 3, "counts.model": 2}).correct


def test_metadata_is_stripped_from_both_sides():
    row = judged(Nested([KEEP]), {"items": [{"verdict": "keep", "confidence": 0.1}]})
    assert (row.correct, row.actual) == (True, {"items": [{"verdict": "keep"}]})


def test_an_absent_value_equals_nothing_not_even_null():
    row = judged(Nested([], action={}), {"action.missing": None, "items": []})
    assert (row.correct, row.actual, row.wrong) == (False, {"items": []}, ["action.missing"])


def test_without_a_top_level_status_any_nested_review_counts():
    assert judged(Nested([KEEP]), {"items.0.verdict": "keep"}).ready
    assert not judged(Nested([KEEP, UNSURE]), {"items.0.verdict": "keep"}).ready


def test_a_top_level_status_overrides_nested_ones():
    @dataclass
    class Compound:
        status: Status
        items: list[Item]

    assert judged(Compound("ready", [UNSURE]), {"items.0.verdict": "drop"}, Compound).ready


def test_an_untyped_result_that_asks_for_review_gets_it():
    assert not judged({"label": "a", "status": "review"}, {"label": "a"}, dict).ready


def test_a_null_result_is_not_ready():
    row = judged(None, {"items": []}, Nested | None)
    assert (row.ready, row.correct, row.error) == (False, False, None)


def test_case_confidence_is_that_of_the_labelled_parts_or_else_the_lowest():
    assert judged(Nested([KEEP, UNSURE]), {"items.0.verdict": "keep"}).confidence == 0.9
    assert judged(Nested([KEEP, UNSURE]), {"action": None}).confidence == 0.6
    assert judged(Nested([]), {"action": None}).confidence is None


def test_a_compound_case_is_correct_only_if_every_path_is():
    run = fixture_run(
        labelled({"items.0.verdict": "keep", "items.1.verdict": "keep"}), returning(Nested([KEEP, UNSURE]), Nested)
    )
    report = run.report
    assert (report.correct, report.items, report.correct_items, report.item_accuracy) == (0, 2, 1, 0.5)
    assert report.fields["items.*.verdict"].accuracy == 0.5


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ({"items.0.status": "ready"}, "is metadata"),
        ({"items.01.verdict": "keep"}, "not in the recipe's result"),
        ({"items.0.verdict": "Keep"}, "did you mean 'keep'"),
        ({"items": [{"verdikt": "keep"}]}, "cannot be"),
        ({"counts.a": True}, "cannot be true"),
        ({"items.0": {"confidence": 1}}, "nothing once metadata is removed"),
    ],
)
def test_an_answer_key_that_no_result_could_meet_is_refused(expected, message):
    with pytest.raises(rehear.InvalidCases, match=message):
        rehear.validate(returning(None, Nested), labelled(expected))


class Queue(enum.Enum):
    BILLING = "billing"


class AsTypedDict(TypedDict):
    suggested_queue: Queue
    queue: Queue | None
    status: Status


class AsStruct(msgspec.Struct):
    suggested_queue: Queue
    queue: Queue | None
    status: Status


class AsPydantic(pydantic.BaseModel):
    suggested_queue: Queue
    queue: Queue | None
    status: Status


@dataclass
class AsDataclass:
    suggested_queue: Queue
    queue: Queue | None
    status: Status


@pytest.mark.parametrize("kind", [AsDataclass, AsTypedDict, AsStruct, AsPydantic])
def test_every_kind_of_type_serves_as_input_and_as_result(kind):
    @rehear.recipe
    async def same(given: kind, ctx: rehear.Context) -> kind:
        return given

    given = {"suggested_queue": "billing", "queue": None, "status": "review"}
    item = {"id": "one", "input": given, "expected": {"suggested_queue": "billing"}, "rationale": "r"}
    row = only_row(fixture_run([item], same))
    assert (row.correct, row.ready) == (True, False)
    for change, message in [
        ({"input": given | {"status": "maybe"}}, "invalid input"),
        ({"expected": {"queue": "billing"}}, "depends on the threshold"),
        ({"expected": {"suggested_queue": "legal"}}, "cannot be"),
    ]:
        with pytest.raises(rehear.InvalidCases, match=message):
            rehear.validate(same, [item | change])


@dataclass
class Tree:
    label: str
    confidence: float
    children: "list[Tree]"


def test_a_result_type_may_be_recursive():
    row = judged(Tree("a", 1, [Tree("b", 0.5, [])]), {"children.0": {"label": "b", "children": []}}, Tree)
    assert row.correct


def test_a_confidence_beyond_a_float_is_no_confidence():
    @rehear.recipe
    async def boastful(given, ctx):
        return {"label": "a", "confidence": 10**400}

    row = only_row(fixture_run([{"id": "a", "input": {}, "expected": {"label": "a"}, "rationale": "r"}], boastful))
    assert (row.correct, row.confidence) == (True, None)
