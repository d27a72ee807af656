import json
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated, Literal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Meta
from support.lists import row, rows

import rehear
from rehear.jsonio import dumps, loads
from rehear.music.quality.prompt import EXAMPLE_ARTIST, recommendation_contract
from rehear.scoring.stored import restore_scorer

CONTRACT = recommendation_contract()
EXPECTED = {"exclude": ["Seed", "Кино"], "neighbors": ["Neighbour", "Other"], "aliases": {"Кино": ["Kino"]}}
GOOD = json.dumps(rows("Neighbour"))
WRAPPED = f'{{"recommendations": {GOOD}}}'


def mark(output, expected=EXPECTED):
    return CONTRACT.mark(output if isinstance(output, str) else json.dumps(output), expected)


def codes(output, expected=EXPECTED):
    return [issue.code for issue in mark(output, expected).issues]


def saying(reasoning):
    return json.dumps([row("Neighbour", reasoning=reasoning), *rows(count=14)])


ACCEPTED = {
    "bare array": GOOD,
    "wrapper": WRAPPED,
    "fenced array": f"```json\n{GOOD}\n```",
    "fenced wrapper": f"```\n{WRAPPED}\n```\n",
    "fence on one line": f"```json{GOOD}```",
    "fence tagged JSON, with CRLF": f"```JSON\r\n{GOOD}\r\n```",
    "byte order mark": f"\ufeff{GOOD}",
    "think block with brackets": f"<think>[1, {{ maybe\n</think>\n{GOOD}",
    "think block with attributes, in capitals": f'<THINK effort="high">x</Think>{GOOD}',
    "thinking and reasoning blocks": f"<thinking>a</thinking> <reasoning>b</reasoning>```json\n{GOOD}\n```",
    "think block afterwards": f"{GOOD}\n<think>done</think>",
    "draft inside a think block": f"<think>```json\n{json.dumps(rows('Seed'))}\n```</think>{GOOD}",
    "decoy array in the wrapper": f'{{"notes": [1], "recommendations": {GOOD}}}',
    "two runs of backticks inside strings": saying("a ``` b ``` c"),
    "backticks inside strings, fenced": f"```json\n{saying('a ``` b')}\n```",
    "one neighbour and 14 invented names": GOOD,
}
REJECTED = {
    "prose before a fence": (f"Here you go:\n```json\n{GOOD}\n```", "prose"),
    "prose after a fence": (f"```json\n{GOOD}\n```\nEnjoy!", "prose"),
    "prose before": (f"Sure! {GOOD}", "prose"),
    "prose after": (f"{GOOD}\nI hope this helps.", "prose"),
    "prose that opens with a bracket": (f"[Note] see {GOOD}", "prose"),
    "only prose": ("Here are some artists:", "prose"),
    "several fences": (f"```json\n{GOOD}\n```\n```json\n{GOOD}\n```", "prose"),
    "fence tagged jsonc": (f"```jsonc\n{GOOD}\n```", "bad-fence"),
    "fence tagged js": (f"```js\n{GOOD}\n```", "bad-fence"),
    "unclosed fence": (f"```json\n{GOOD}", "bad-fence"),
    "tilde fence": (f"~~~json\n{GOOD}\n~~~", "bad-fence"),
    "unclosed think": (f"<think>hmm {GOOD}", "reasoning-only"),
    "only reasoning": ("<think>hmm</think>\n", "reasoning-only"),
    "lead-in after reasoning": ("<think>hmm</think>Here is the list", "prose"),
    "lone closing tag": (f"</think>{GOOD}", "stray-tag"),
    "reasoning with no opening tag": (f"Let me see.</think>\n```json\n{GOOD}\n```", "stray-tag"),
    "empty": ("", "empty"),
    "only spaces": (" \n", "empty"),
    "other wrapper key": (f'{{"artists": {GOOD}}}', "unknown-wrapper"),
    "one bare row": (json.dumps(row("Neighbour")), "unknown-wrapper"),
    "null": ("null", "unknown-wrapper"),
    "empty object": ("{}", "unknown-wrapper"),
    "cut after a nested array": (GOOD[: GOOD.index("]") + 1], "truncated"),
    "cut inside a fence": (f"```json\n{GOOD[:300]}", "truncated"),
    "looping to the limit": ("[" + (json.dumps(row("Loop")) + ",") * 400, "truncated"),
    "trailing comma": (GOOD[:-1] + ",]", "invalid-json"),
    "comment": ("[ /* best first */" + GOOD[1:], "invalid-json"),
    "NaN": (GOOD.replace("0.5", "NaN", 1), "invalid-json"),
    "stray quote": (GOOD.replace("plays.", 'cut a 12" single.', 1), "invalid-json"),
    "nested too deeply": ("[" * 2000 + "]" * 2000, "invalid-json"),
    "oversize": (GOOD + " " * 150_000, "too-large"),
}


@pytest.mark.parametrize("output", ACCEPTED.values(), ids=ACCEPTED)
def test_accepted_forms(output):
    marked = mark(output)
    assert marked.issues == []
    assert marked.metrics == {
        "returnedCount": 15,
        "validCount": 15,
        "duplicateCount": 0,
        "seedLeakCount": 0,
        "neighborHitCount": 1,
        "neighborCheck": "passed",
    }


@pytest.mark.parametrize(("output", "code"), REJECTED.values(), ids=REJECTED)
def test_rejected_forms_have_one_code_and_no_rows(output, code):
    assert codes(output) == [code]
    assert (mark(output).metrics["returnedCount"], mark(output).metrics["neighborCheck"]) == (0, "failed")


def test_every_cut_is_called_truncated():
    text = json.dumps([row('A "q" \\ é 😀', confidence=1.5e-7, x=[True, None, -1.5]), row("B")])
    assert {tuple(codes(text[:end])) for end in range(1, len(text))} == {("truncated",)}


def test_tags_inside_strings_survive():
    assert mark(saying("<think>x</think> y")).actual["items"][0]["reasoning"] == "<think>x</think> y"


def test_an_empty_list_fails_the_count_and_any_neighbours():
    assert codes("[]") == ["count", "no-neighbor"]
    assert codes("[]", {}) == ["count"]
    assert mark("[]", {}).metrics["neighborCheck"] == "not_applicable"


@pytest.mark.parametrize(("count", "found"), [(14, ["count"]), (15, []), (20, []), (21, ["count"]), (51, ["count"])])
def test_count(count, found):
    assert codes(rows("Neighbour", count=count)) == found
    metrics = mark(rows("Neighbour", count=count)).metrics
    assert (metrics["returnedCount"], metrics["validCount"]) == (count, count if count <= 50 else 0)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("artistName", ""),
        ("artistName", "x" * 201),
        ("reasoning", "x" * 2001),
        ("confidence", 1.01),
        ("confidence", "0.5"),
        ("confidence", True),
        ("genres", "soul"),
        ("genres", ["soul", ""]),
        ("genres", ["x"] * 26),
        ("suggestedAlbum", None),
        ("suggestedAlbum", ""),
    ],
)
def test_an_invalid_row_is_counted_and_names_its_field(field, value):
    marked = mark([*rows("Neighbour"), row("Seed") | {field: value}])
    assert [(issue.code, issue.field) for issue in marked.issues] == [("invalid-row", field)]
    assert marked.issues[0].detail.startswith(f"Row 16, {field}")
    assert [marked.metrics[name] for name in ("returnedCount", "validCount", "seedLeakCount")] == [16, 15, 0]


def test_missing_fields_and_rows_that_are_not_objects():
    issues = mark([*rows("Neighbour"), {"artistName": "X", "reasoning": "r", "genres": []}, "Y"]).issues
    assert [(issue.code, issue.field) for issue in issues] == [("invalid-row", "confidence"), ("invalid-row", None)]


def test_bounds_count_code_points_and_extra_keys_are_dropped():
    marked = mark([row("😀" * 200, confidence=1, mood="up"), *rows("Neighbour")])
    assert marked.correct
    assert marked.actual["items"][0] == row("😀" * 200, confidence=1)


@pytest.mark.parametrize("pair", [("ABBA", "\uff21\uff22\uff22\uff21"), ("A B", " a\tb"), ("Straße", "STRASSE")])
def test_duplicates(pair):
    assert codes(rows("Neighbour", *pair)) == ["duplicate"]
    assert mark(rows("Neighbour", *pair, pair[0])).metrics["duplicateCount"] == 2


def test_similar_names_stay_distinct_unless_they_are_aliases():
    names = ("Neighbour", "Björk", "Bjork", "The Seed", "Seed!", "A & B", "A and B")
    assert codes(rows(*names)) == []
    assert codes(rows(*names), EXPECTED | {"aliases": {"Björk": ["Bjork"]}}) == ["duplicate"]
    assert codes(rows("Nbr"), {"neighbors": ["Neighbour"], "aliases": {"Neighbour": ["Nbr"]}}) == []


def test_leaks_count_each_time_and_a_romanised_seed_is_one():
    marked = mark(rows("Neighbour", "seed", "SEED", "Kino"))
    assert [issue.code for issue in marked.issues] == ["duplicate", "leak"]
    assert (marked.metrics["seedLeakCount"], marked.metrics["duplicateCount"]) == (3, 1)


def test_neighbours_come_from_the_name_alone_and_count_once():
    assert codes([row("Unrelated", reasoning="Like Neighbour."), *rows(count=14)]) == ["no-neighbor"]
    assert mark(rows("Neighbour", "neighbour", "Other")).metrics["neighborHitCount"] == 2


def test_an_echo_of_the_example_is_never_a_neighbour():
    assert codes(rows(EXAMPLE_ARTIST), {"neighbors": [EXAMPLE_ARTIST]}) == ["example-echo", "no-neighbor"]


def test_a_blank_name_fails_though_its_row_is_valid():
    assert codes(rows("Neighbour", " ")) == ["blank-name"]
    assert mark(rows("Neighbour", " ")).metrics["validCount"] == 15


def test_a_wrong_description_passes_but_is_kept_for_a_person_to_judge():
    marked = mark(saying("Neighbor, the metal band, is loud."))
    assert marked.correct
    assert marked.actual["items"][0]["reasoning"] == "Neighbor, the metal band, is loud."


def test_answers_that_are_already_parsed():
    assert CONTRACT.mark(json.loads(WRAPPED), EXPECTED).correct
    assert [issue.code for issue in CONTRACT.mark(None, EXPECTED).issues] == ["empty"]


PIECES = ["<think>", "</think>", "```", "json", "[", "]", "{", "}", '"', "\\", ",", " ", "\ud800", "İ", GOOD]
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["a", "\ud800", ""]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from([*row("x"), "\ud800"]), inner),
)


@given(st.lists(st.sampled_from(PIECES)).map("".join) | st.lists(JSON | st.builds(row, JSON)).map(json.dumps))
def test_any_output_gets_a_mark_that_can_be_archived_and_made_again(output):
    restored = restore_scorer(loads(dumps(CONTRACT.spec())))
    assert dumps(restored.mark(output, EXPECTED)) == dumps(mark(output))


def test_hostile_output_is_checked_in_linear_time():
    """At these sizes a linear pass takes a moment and a quadratic one takes hours, so the limit is no race."""
    script = """
from rehear.scoring import list_text
list_text.MAX_CHARACTERS = list_text.MAX_DEPTH = 10**9
for unit in ["<think>", "<think ", "</think", "</think ", "<think></think>", "</reasoning>", "[", "{", '["', '"\\\\',
             "`", "``` ", " ", "[]"]:
    for before in ["", "<think>", "<think", "[", "[]", "```", "x"]:
        try:
            list_text.read_rows(before + unit * (600_000 // len(unit)), None)
        except list_text.Unreadable:
            pass
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=240).returncode == 0


@dataclass
class Book:
    title: str
    year: Annotated[int, Meta(ge=1450)]
    form: Literal["novel", "poetry"] = "novel"


class PydanticBook(pydantic.BaseModel):
    title: str
    year: int = pydantic.Field(ge=1450)


@pytest.mark.parametrize("kind", [Book, PydanticBook])
def test_any_row_type(kind):
    contract = rehear.ListContract(kind, identity="title", count=(1, 2))
    marked = contract.mark('[{"title": "A", "year": 1999}, {"title": "B", "year": 12}]', {})
    assert [issue.field for issue in marked.issues] == ["year"]
    assert marked.actual == {"items": [{"title": "A", "year": 1999}]}
    assert contract.spec()["identity"] == "title"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"identity": "titel"}, "did you mean 'title'"),
        ({"identity": "year"}, "must be a string"),
        ({"count": (3, 2)}, "fewest and the most"),
        ({"count": 3}, "fewest and the most"),
        ({"examples": "Dune"}, "list of names"),
    ],
)
def test_a_faulty_contract_is_refused(options, message):
    with pytest.raises(rehear.RehearError, match=message):
        rehear.ListContract(Book, **{"identity": "title", "count": (1, 2)} | options)


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ({"neighbours": []}, "did you mean 'neighbors'"),
        ({"exclude": "Seed"}, "Expected `array`"),
        ({"exclude": [" "]}, "blank"),
        ({"aliases": {"A": ["X"], "B": ["x"]}}, "two groups"),
    ],
)
def test_faulty_expectations_are_named(expected, message):
    (problem,) = CONTRACT.problems(expected)
    assert message in problem
