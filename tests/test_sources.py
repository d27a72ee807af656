"""Cases from workbooks, Parquet, data frames, dicts, and text or JSON in other layouts."""

import datetime
import io
import json
import sys
from unittest import mock

import numpy
import openpyxl
import pandas
import polars
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import case
from support.files import write

import rehear
from rehear.arrays import array_items
from rehear.cases.tables import open_columns

ROWS = [
    {"text": "Why this charge, café?", "amount": 20.0, "member": True, "label": 1, "thread": 7},
    {"text": '"Pending" is all it says', "amount": 12.5, "member": False, "label": 0, "thread": None},
    {"text": "2024", "amount": None, "member": False, "label": 1, "thread": None},
]
COLUMNS = {
    "input": {name: name for name in ("text", "amount", "member")},
    "expected": {"label": "label"},
    "columns": {"family": "thread"},
}
TEXT = {"input": {"text": "text"}, "expected": {"label": "label"}}


def refund(text: str, amount: float | None, member: bool) -> tuple[int, float]:
    return int(member), 0.9


def untyped(text):
    return text, 0.9


def saved(name, save):
    save(name)
    return name


def read(source, function=untyped, **options):
    cases = rehear.read_cases(rehear.CaseFile(source, **options), function)
    return [(item.input, item.expected, item.family) for item in cases]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


SOURCES = {
    "csv": lambda frame: saved("a.csv", frame.to_csv),
    "csv with nan": lambda frame: saved("a.csv", lambda name: frame.to_csv(name, na_rep="nan")),
    "csv with <NA>": lambda frame: saved("a.csv", lambda name: frame.convert_dtypes().to_csv(name, na_rep="<NA>")),
    "utf-16": lambda frame: saved("a.txt", lambda name: frame.to_csv(name, sep="\t", encoding="utf-16")),
    "xlsx": lambda frame: saved("a.xlsx", lambda name: frame.to_excel(name, startrow=2, startcol=1)),
    "ods": lambda frame: saved("a.ods", lambda name: frame.to_excel(name, startrow=2, startcol=1)),
    "parquet": lambda frame: saved("a.parquet", frame.set_axis([5, 3, 9]).to_parquet),
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "objects": lambda frame: frame.astype(object),
    "categories": lambda frame: frame.astype("category"),
    "index": lambda frame: frame.set_index("thread"),
    "polars": lambda frame: polars.DataFrame(ROWS),
    "polars with NaN": lambda frame: polars.from_pandas(frame, nan_to_null=False).lazy(),
    "arrow": lambda frame: pyarrow.Table.from_pylist(ROWS),
    "dicts": lambda frame: frame.to_dict("records"),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_the_same_cases(source):
    cases = rehear.read_cases(rehear.CaseFile(source(pandas.DataFrame(ROWS)), **COLUMNS), refund)
    assert [(item.input, repr(item.expected), item.family and item.family[0]) for item in cases] == [
        ({"text": "Why this charge, café?", "amount": 20, "member": True}, "{'label': 1}", "7"),
        ({"text": '"Pending" is all it says', "amount": 12.5, "member": False}, "{'label': 0}", None),
        ({"text": "2024", "amount": None, "member": False}, "{'label': 1}", None),
    ]


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_few_columns_of_any_source_are_had_without_cases(source):
    with open_columns(rehear.CaseFile(source(pandas.DataFrame(ROWS))), ["Label", "text"]) as found:
        assert [(int(label), text) for _, (label, text), _ in found.rows] == [(r["label"], r["text"]) for r in ROWS]


def test_a_bare_frame_is_evaluated_replayed_and_split():
    frame = pandas.DataFrame({"input.text": list("abcd"), "expected.label": list("abcx"), "family": pandas.NA})
    run = rehear.evaluate(untyped, frame, out="run")
    assert (run.report.correct, run.report.families) == (3, 4)
    assert rehear.replay("run", cases=polars.from_pandas(frame.replace("x", "d"))).report.correct == 4
    assert rehear.split(untyped, frame, out="cases.jsonl").held_out == 2
    with pytest.raises(rehear.RehearError, match=r"with rehear\.CaseFile, as in input=\{'text': COLUMN\}"):
        rehear.validate(untyped, pandas.DataFrame(ROWS))


@pytest.mark.parametrize("missing", [None, numpy.nan, pandas.NA, pandas.NaT, "nan", "<NA>"])
def test_a_missing_label_is_refused_or_null_and_a_missing_family_is_none(missing):
    frame = pandas.DataFrame({"text": ["a", "b"], "label": ["x", missing], "thread": missing}, dtype=object)
    with pytest.raises(
        rehear.InvalidCases, match="row 2: the label is empty; if an empty cell means null, add null=''"
    ):
        read(frame, **TEXT)
    assert read(frame, **TEXT, columns={"family": "thread"}, null="") == [
        ({"text": "a"}, {"label": "x"}, None),
        ({"text": "b"}, {"label": None}, None),
    ]


def test_an_untyped_function_gets_a_frames_own_values():
    frame = pandas.DataFrame(
        {
            "n": [2.0, numpy.nan],
            "code": ["12", "[1]"],
            "when": pandas.to_datetime(["2027-01-04", None]),
            "tags": [numpy.array(["a"]), [pandas.NA]],
            "label": [1.0, 0.0],
            "image": [object(), object()],
        }
    )
    found = read(frame, input={name: name for name in ("n", "code", "when", "tags")}, expected={"label": "label"})
    assert repr(found) == repr(
        [
            ({"n": 2.0, "code": "12", "when": "2027-01-04T00:00:00", "tags": ["a"]}, {"label": 1}, None),
            ({"n": None, "code": "[1]", "when": None, "tags": [None]}, {"label": 0}, None),
        ]
    )
    with pytest.raises(rehear.InvalidCases, match="row 1: the column 'image' holds a value of type object"):
        read(frame, input={"text": "image"}, expected={"label": "label"})


def test_cases_from_python_need_no_rationale_and_may_hold_what_pandas_lacks():
    cases = [
        {"id": "a", "input": {"text": "a", "n": pandas.NA}, "expected": {"label": "a", "b": numpy.nan}},
        {"id": "b", "input": {"text": "b"}, "expected": {"label": "b"}, "family": numpy.nan},
        rehear.Case(id="c", input={"text": "c"}, expected={"label": "c"}, family=pandas.NA),
    ]
    report = rehear.evaluate(untyped, cases, out="run").report
    assert (report.correct, report.families) == (3, 3)
    with pytest.raises(rehear.InvalidCases, match="rationale is missing"):
        rehear.validate(untyped, write("a.jsonl", json.dumps({"id": "a", "input": {}, "expected": {"label": 1}})))


def test_a_workbook_is_read_as_it_is_kept():
    rows = [
        ["Tickets"],
        [],
        ["Text", "Label", "Thread"],
        ["a", 1, "t"],
        [datetime.date(2027, 1, 4), True],
        [2**53 - 1, 0.1 + 0.2],
    ]
    book = workbook(Notes=[["Read me"]], Cases=rows, Old=rows, Empty=[])
    book["Old"].sheet_state = "hidden"
    book["Cases"]["F4"] = book["Cases"]["F9"] = "a note in the margin"
    book["Cases"].merge_cells("C4:C5")
    book["Cases"].merge_cells("A1:C1")
    assert read(saved("a.xlsx", book.save), **TEXT, columns={"family": "thread"}, text_columns=["text"]) == [
        ({"text": "a"}, {"label": "1"}, "t"),
        ({"text": "2027-01-04"}, {"label": "True"}, "t"),
        ({"text": "9007199254740991"}, {"label": "0.3"}, None),
    ]


def test_a_sheet_is_named_when_several_fit():
    book = workbook(Train=[["text", "label"], ["a", "x"]], Test=[["text", "label"], ["b", "y"], ["c", "#N/A"]])
    book.save("a.xlsx")
    assert read("a.xlsx", **TEXT, sheet="train") == [({"text": "a"}, {"label": "x"}, None)]
    for sheet, message in [
        (None, "'Train', 'Test'. Choose one"),
        ("Tset", "no sheet 'Tset'"),
        ("Test", ":3: the label is"),
    ]:
        with pytest.raises(rehear.RehearError, match=message):
            read("a.xlsx", **TEXT, sheet=sheet)


def test_parquet_names_the_extra_that_it_needs():
    pandas.DataFrame(ROWS).to_parquet("a.parquet")
    with mock.patch.dict(sys.modules, {"pyarrow.parquet": None}), pytest.raises(rehear.RehearError) as caught:
        read("a.parquet", **TEXT)
    assert "rehear[parquet]" in str(caught.value)
    with pytest.raises(rehear.RehearError, match=r"Cannot read b\.parquet as Parquet"):
        read(write("b.parquet", "text,label\na,b\n"), **TEXT)


SAID = '"Pending"; what now'
NESTED = [{"data": {"text": SAID}, "votes": [{"choice": "x"}]}]


@pytest.mark.parametrize(
    ("name", "content", "text", "label", "flags", "advice"),
    [
        ("a.tsv", 'x\t"""Pending""; what now"\n', "2", "1", ["--no-header"], "add --no-header"),
        ("a.csv", 'x|"""Pending""; what now"\n', "2", "1", ["--no-header", "--separator", "|"], "add --no-header"),
        ("a.tsv", f"label\ttext\nx\t{SAID}\n", "text", "label", ["--quote", "none"], "add --quote none"),
        ("a.csv", f"label;text\nx;'{SAID}'\n", "text", "label", ["--quote", "'"], "takes another mark"),
        ("a.json", json.dumps({"v": 1, "test": [[SAID, "x"]]}), "0", "1", ["--array", "test"], "arrays under 'test'"),
        ("a.json", json.dumps({"a": NESTED}, indent=1), "data.text", "votes.0.choice", ["--array", "a"], "--array KEY"),
    ],
    ids=["headerless", "separator", "bare quotes", "single quotes", "pairs", "nested"],
)
def test_what_a_file_cannot_say_is_asked_for_and_then_read(rehear_cli, name, content, text, label, flags, advice):
    write("app.py", f"def app(text):\n    return 'x' if text == {SAID!r} else 'y', 0.9\n")
    words = ["app.py:app", "--cases", write(name, content), "--input", f"text={text}", "--expected", f"label={label}"]
    assert advice in rehear_cli("validate", *words, status=2).stderr
    assert rehear_cli.json("evaluate", *words, *flags, "--out", "run")["report"]["correct"] == 1


@pytest.mark.parametrize(
    "source",
    [
        lambda: write("a.jsonl", json.dumps(NESTED[0])),
        lambda: saved("a.csv", pandas.DataFrame(NESTED).to_csv),
        lambda: saved("a.parquet", pandas.DataFrame(NESTED).to_parquet),
        lambda: pandas.read_parquet(saved("a.parquet", pandas.DataFrame(NESTED).to_parquet)),
        lambda: polars.DataFrame(NESTED),
    ],
    ids=["json", "csv", "parquet", "pandas", "polars"],
)
def test_a_path_leads_into_a_column(source):
    options = {"input": {"text": "data.text"}, "expected": {"label": "votes.0.choice"}}
    assert read(source(), **options) == [({"text": SAID}, {"label": "x"}, None)]
    with pytest.raises(rehear.InvalidCases, match=r"has no key 'votes\.1\.choice'"):
        read(source(), **options, columns={"family": "votes.1.choice"})


values = st.recursive(
    st.none() | st.integers() | st.text('a"\\]},:', max_size=3),
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(st.sampled_from("abc"), parts, max_size=3),
    max_leaves=6,
)


@given(values, st.lists(values, max_size=3), values, st.sampled_from([None, 1]), st.integers(1, 9))
def test_an_array_under_keys_is_found_wherever_the_chunks_end(before, items, after, indent, chunk):
    text = json.dumps({"a": before, "b": {"b": before, "c": items}, "c": after}, indent=indent)
    with mock.patch("rehear.arrays._CHUNK", chunk):
        assert list(map(json.loads, array_items(io.StringIO(text), 9999, ["b", "c"]))) == items
        for broken, keys in [(text[:-1], ["b", "c"]), (text + text, ["b", "c"]), (text, ["b", "d"]), (text, ["b"])]:
            with pytest.raises(ValueError, match=r"truncated|follows|no key 'd'|'b' is not a JSON array"):
                list(array_items(io.StringIO(broken), 9999, keys))


def test_an_option_that_does_not_fit_the_file_is_refused():
    with pytest.raises(rehear.RehearError, match="has no meaning"):
        read(write("a.csv", "text,label\na,b\n"), **TEXT, sheet="Test")


def test_a_file_with_shared_inputs_takes_flags_too():
    first, second = case(1), case(2)
    routes = first["input"].pop("routes")
    del second["input"]["routes"]
    write("a.jsonl", f"{json.dumps(first | {'sharedInputs': {'routes': routes}})}\n{json.dumps(second)}\n")
    assert rehear.read_cases(rehear.CaseFile("a.jsonl", rationale="Why."), "route") == rehear.read_cases("a.jsonl")


def test_one_fault_is_printed_once_with_its_count(rehear_cli):
    write("app.py", "def app(text: str, n: int):\n    return 1\n")
    rows = [*(f"t{n},about {n},x" for n in range(3000)), "a,1,", "b,2,", "c,3,x,x"]
    write("a.csv", "\n".join(["input.text,input.n,expected.label", *rows]))
    done = rehear_cli("validate", "app.py:app", "--cases", "a.csv", "--json", status=2)
    assert [line.strip() for line in done.stderr.splitlines()[1:]] == [
        """a.csv:2: the column 'input.n' holds "about 0", but must be integer (and 2,999 more like it)""",
        "a.csv:3002: the label is empty; if an empty cell means null, add --null '' (and 1 more, up to a.csv:3003)",
        "a.csv:3004: has 4 cells, but the header has 3; put quotes round a cell that holds ','",
    ]
    assert len(json.loads(done.stdout)["problems"]) == 3003
