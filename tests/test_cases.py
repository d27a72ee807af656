import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import ROUTES, case, mixed_cases, system_one, write_cases
from support.files import write
from support.processes import EVALUATE
from support.runs import fixture_run, only_row, unpacked

import rehear


def problems(cases, recipe="route"):
    with pytest.raises(rehear.InvalidCases) as caught:
        rehear.validate(recipe, cases)
    return caught.value.problems


def test_every_problem_of_both_splits_is_named_before_any_call(rehear_cli, server):
    twin = case(9, split="held-out") | {"input": case(0)["input"] | {"minConfidence": 0.5}}
    lines = [
        case(0, family="refunds"),
        case(0),
        case(2, input={"routes": ROUTES}, split="held-out"),
        case(3) | {"expected": {}},
        case(4) | {"expected": {"confidence": 1}},
        case(5) | {"expected": {"suggestedRoot": "billing"}},
        case(6) | {"expected": {"route": "billing"}},
        case(7, family="refunds", split="held-out"),
        twin,
        case(10, spilt="held-out", expected="biling"),
    ]
    write("cases.jsonl", "\n".join([*map(json.dumps, lines), "{not json"]))

    done = rehear_cli(*EVALUATE, status=2)

    assert done.stderr.splitlines()[1:-1] == [
        "  cases.jsonl:2: case 'case-0': the id is already used at line 1",
        "  cases.jsonl:3: case 'case-2': invalid input: Object missing required field `request`",
        "  cases.jsonl:4: case 'case-3': expected is empty; it must give at least one result path and its value",
        "  cases.jsonl:5: case 'case-4': expected path 'confidence' is metadata (confidence);"
        " label the decision instead",
        "  cases.jsonl:6: case 'case-5': expected path 'suggestedRoot' is not in the recipe's result"
        " (did you mean 'suggestedRoute'?)",
        "  cases.jsonl:7: case 'case-6': expected path 'route' depends on the threshold;"
        " label 'suggestedRoute' instead",
        "  cases.jsonl:8: case 'case-7': the family 'refunds' is in both splits (see line 1)",
        "  cases.jsonl:9: case 'case-9': the same input is in both splits (see line 1)",
        "  cases.jsonl:10: case 'case-10': unknown key 'spilt' (did you mean 'split'?)",
        "  cases.jsonl:10: case 'case-10': the expected route 'biling' is not among the input's routes"
        " (did you mean 'billing'?)",
    ]
    assert "cases.jsonl:11: cannot be read" in done.stderr
    assert (done.stdout, server.requests, Path("run").exists()) == ("", [], False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": 7}, "id: Expected `str`, got `int`"),
        ({"id": " "}, "id is blank"),
        ({"rationale": ""}, "rationale is blank"),
        ({"split": "test"}, 'split must be train, development or held-out, not "test"'),
        ({"contested": "yes"}, "contested: Expected `bool`"),
        ({"provenance": {"method": "guess", "source": "x"}}, "author-synthetic, human-reviewed"),
        ({"owner": "sales"}, "put your own keys under metadata"),
        ({"expected": {"suggestedRoute": 3}}, "cannot be 3; the result has string or null there"),
        ({"input": {"request": " ", "routes": ROUTES}}, "request is blank"),
        ({"input": {"request": "x", "routes": {"__review__": "x"}}}, "reserved"),
        ({"input": {"request": "x", "routes": ROUTES, "minConfidence": 80}}, "must be a number from 0 to 1"),
        ({"input": {"request": "x", "routes": ROUTES, "minConfidence": True}}, "must be a number from 0 to 1"),
        ({"metadata": json.loads('{"a":' * 150 + "1" + "}" * 150)}, "nested more than 100 levels"),
    ],
)
def test_a_faulty_field_is_named(change, message):
    (problem,) = problems([case(1) | change])
    assert message in problem


def test_several_faults_of_one_line_are_all_named():
    assert len(problems([{"id": "a", "split": 3, "contested": 1}])) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "There are no cases"),
        (b"\n \r\n", "There are no cases"),
        (json.dumps(case(1)).encode("utf-16-le"), "not UTF-8"),
        (json.dumps(case(1, rationale="caf\xe9"), ensure_ascii=False).encode("cp1252"), "in UTF-8"),
        (b"[" * 100_000, "one JSON object"),
        (b"7", "one JSON object"),
        (b'{"id": "' + b"x" * 17_000_000, "over the limit of 16 MiB"),
    ],
    ids=["empty", "blank", "utf-16", "cp1252", "deep", "number", "long"],
)
def test_an_unreadable_file_is_refused_with_its_cause(content, message):
    Path("cases.jsonl").write_bytes(content)
    with pytest.raises(rehear.RehearError, match=message):
        rehear.validate("route", "cases.jsonl")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n \n" + text.replace("\n", "\n\n"),
        lambda text: text.rstrip(),
        lambda text: "".join(reversed(text.splitlines(keepends=True))),
        lambda text: text.replace('"id"', '"ID"').replace('"development"', '"Development"'),
        lambda text: "".join(json.dumps(json.loads(line), sort_keys=True) + "\n" for line in text.splitlines()),
    ],
    ids=["bom", "crlf", "blank lines", "no last newline", "reordered", "letter case", "sorted keys"],
)
def test_a_file_gives_the_same_run_however_it_was_saved(save):
    clean = write_cases(mixed_cases(5, split="development"))
    Path("saved.jsonl").write_bytes(save(clean.read_text(encoding="utf-8")).encode())
    assert fixture_run("saved.jsonl").info.dataset_fingerprint == fixture_run(clean).info.dataset_fingerprint


def test_each_fingerprint_covers_its_own_part():
    def fingerprints(item):
        info = fixture_run([item]).info
        return info.dataset_fingerprint, info.input_fingerprint, info.answer_key_fingerprint

    def changed(item):
        return [before != after for before, after in zip(fingerprints(case(1)), fingerprints(item), strict=True)]

    assert changed(case(1, rationale="Another.")) == [True, False, False]
    assert changed(case(1, confidence=0.7)) == [True, True, False]
    assert changed(case(1, expected="legal")) == [True, False, True]


def test_defaults_are_filled_in():
    (read,) = rehear.read_cases(write_cases([case(1)]))
    assert (read.split, read.family, read.contested, read.adversarial) == ("development", None, False, False)
    (recorded,) = fixture_run([read]).report.evidence.provenance
    assert (recorded.method, recorded.cases) == ("unspecified", 1)


@rehear.recipe(min_confidence=None)
async def echo(given: dict, ctx: rehear.Context) -> dict:
    return {"value": await ctx.call("echo", lambda value: value, given["value"])}


any_text = st.text(st.characters() | st.sampled_from("\u2028\u2029\u0085\ud800\r\n\0\ufeff"), max_size=8).filter(
    lambda text: json.loads(json.dumps(text)) == text  # JSON itself joins two halves of a surrogate pair.
)
any_json = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**40), 10**40)
    | st.floats(allow_nan=False, allow_infinity=False)
    | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=6,
)


@given(value=any_json, name=any_text)
def test_any_json_survives_the_file_the_archive_and_a_replay(value, name):
    item = {"id": f"id{name}", "input": {"value": [value]}, "expected": {"value": [value]}, "rationale": "r"}
    text = json.dumps(item, ensure_ascii=False).encode("utf-8", "backslashreplace")
    Path("cases.jsonl").write_bytes(text)

    replayed = rehear.replay(fixture_run("cases.jsonl", echo, client=lambda request: request))

    (checkpoint,) = replayed.checkpoints()
    assert (checkpoint.case.id, repr(checkpoint.case.input)) == (item["id"], repr(item["input"]))
    assert only_row(replayed).correct


def test_archived_lines_are_safe_from_tools_that_split_at_unicode_line_breaks():
    run = fixture_run([case(1, rationale="one\u2028two\u0085three")])
    assert len(unpacked(run.path / "cases/checkpoints.jsonl.zst").decode().splitlines()) == 1


def test_a_case_file_edited_during_the_run_does_not_reach_it():
    path = write_cases(mixed_cases(300))

    def editing(request):
        path.write_bytes(b"")
        return system_one(request)

    assert fixture_run(path, client=editing).report.completed == 300
