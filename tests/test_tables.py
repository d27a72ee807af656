"""Cases from CSV, TSV and JSON arrays."""

import csv
import io
import json
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal
from unittest import mock

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.cases import ROUTES, case, mixed_cases, write_cases
from support.files import write
from support.runs import fixture_run

import rehear
from rehear.arrays import array_items

CLEAN = 'text,team\nbilling 0.9,billing\n"shipping 0.7, café",shipping\n"legal 0.6\n""now""",billing\n'
FLAGS = ("--input", "request=text", "--expected", "suggestedRoute=team")


def mapped(content, name="cases.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    mapping = {"input": {"request": "text"}, "expected": {"suggestedRoute": "team"}}
    return rehear.CaseFile(name, **mapping | ({} if "constants" in options else {"choices": "routes"}) | options)


def read(source, recipe="route"):
    return sorted(rehear.read_cases(source, recipe), key=lambda item: item.id)


def saved(separator=",", **options):
    with Path("saved").open("w+", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator, **options).writerows(csv.reader(CLEAN.splitlines(keepends=True)))
        file.seek(0)
        return file.read()


@pytest.mark.parametrize(
    "save",
    [
        lambda: "\ufeff" + CLEAN,
        lambda: CLEAN.replace("\n", "\r\n"),
        lambda: CLEAN.replace("\n", "\r"),
        lambda: "sep=;\n" + saved(";"),
        lambda: saved("\t"),
        lambda: saved("|", quoting=csv.QUOTE_ALL),
        lambda: 'Tickets of "March,\n\n' + CLEAN.replace("team\n", "team\n,\n\n") + " , \n",
        lambda: CLEAN.replace("text,team", " TEXT , Team,,"),
        lambda: CLEAN.replace("billing\n", "billing \n\ufefftext,team\n"),
        lambda: saved(lineterminator=",\n"),
    ],
    ids=["bom", "crlf", "cr", "semicolons", "tabs", "pipes", "title", "header", "joined", "empty column"],
)
def test_a_table_gives_the_same_cases_however_it_was_saved(save):
    clean = read(mapped(CLEAN))
    assert {item.input["request"] for item in clean} == {"billing 0.9", "shipping 0.7, café", 'legal 0.6\n"now"'}
    assert read(mapped(save())) == clean


@pytest.mark.parametrize(("name", "encoding"), [("a.csv", "cp1252"), ("a.txt", "utf-16-be"), ("a.csv", "utf-16-le")])
def test_another_encoding_is_read_only_when_it_is_named(name, encoding):
    with pytest.raises(rehear.RehearError, match="not UTF-8 text"):
        read(mapped(CLEAN.encode(encoding), name))
    assert read(mapped(CLEAN.encode(encoding), name, encoding=encoding)) == read(mapped(CLEAN))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN + "one, two,billing\n", {}, "cases.csv:6: has 3 cells, but the header has 2; put quotes"),
        (CLEAN + "one\n", {}, "cases.csv:6: has 1 cell"),
        (CLEAN + '"one,billing\ntwo,billing\n', {}, "cases.csv:6: the row cannot be read"),
        (CLEAN + "one,\n", {}, "cases.csv:6: the label is empty"),
        (CLEAN + ",billing\n", {}, "cases.csv:6: the input is empty"),
        (CLEAN + "one,Billing.\n", {}, "'Billing.' is also spelt 'billing'"),
        ("one,billing\n" + CLEAN, {}, "cases.csv:1: this line is above the header"),
        ("Title\ntext;teams\na;b\n", {}, "no column 'team' (did you mean 'teams'?). It has 'text', 'teams'."),
        ("text,team,text\na,b,c\n", {}, "two columns are named 'text'"),
        (CLEAN, {"input": {}, "expected": {}}, "input={'request': COLUMN} expected={'suggestedRoute': COLUMN}"),
        ("input.request,expected.x,spilt\n", {"input": {}, "expected": {}}, "'spilt' (did you mean 'split'?)"),
        (CLEAN, {"columns": {"famly": "team"}}, "did you mean 'family'"),
        (CLEAN, {"choices": "rotes"}, "did you mean 'routes'"),
        (CLEAN, {"constants": {"request": "x"}}, "input.request is given both"),
        (CLEAN, {"encoding": "klingon"}, "is not an encoding"),
        (CLEAN, {"name": "cases.xlsx"}, "Cannot read cases.xlsx as a workbook"),
        ("text,team\n" + "x" * 17_000_000, {}, "over the limit of 16 MiB"),
        ("text,team,metadata.x\na,b," + "[" * 500 + "]" * 500, {}, "nested more than 100 levels"),
        ("text,team\n" + "".join(f"a,b{n}\n" for n in range(1001)), {}, "more than 1,000 labels"),
        ('[{"text": "a", "team": "b"} {}]', {"name": "a.json"}, "a comma or a ] must follow item 1"),
        ('[{"text": "a", "team": "b"}, {"te', {"name": "a.json"}, "item 2 is not valid JSON"),
        ("[] []", {"name": "a.json"}, "something follows the array"),
        ('[{"text": "a"}]', {"name": "a.json"}, "a.json: item 1: has no key 'team'"),
        ("[" * 100_000, {"name": "a.json"}, "nested too deeply"),
        ('["' + "x" * 40_000_000, {"name": "a.json"}, "over the limit of 16 MiB"),
        ('{\n"cases": []}', {"name": "a.json"}, "with array=KEY. It has arrays under 'cases'."),
        ('{\n"text": "a"}', {"name": "a.json"}, "spread over several lines"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(content, options, message):
    with pytest.raises(rehear.RehearError) as caught:
        read(mapped(content, **options))
    assert message in str(caught.value)


def test_columns_with_the_formats_own_names_need_no_flags():
    cases = [case(1, split="held-out", contested=True, metadata={"tags": ["a"], "n": "007"}), case(2, expected=None)]
    routes = json.dumps(ROUTES).replace('"', '""')
    table = (
        "ID,Split,input.request,input.routes,Expected.Suggested Route,rationale,contested,metadata.tags,metadata.n\n"
        f'case-1,Held out,billing 0.9 #1,"{routes}",billing,Made up for a test.,TRUE,"[""a""]",007\n'
        f'case-2,,billing 0.9 #2,"{routes}",null,Made up for a test.,,,\n'
    )
    assert read(write("cases.csv", table)) == read(write_cases(cases))


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_of_many_chunks_gives_the_same_run_as_lines(indent):
    cases = [*mixed_cases(900), case(1000, rationale='"],' * 50_000)]
    array = write("cases.json", "\ufeff" + json.dumps(cases, indent=indent))
    assert read(array) == read(write_cases(cases))


def test_flat_json_records_are_mapped_like_rows():
    records = list(csv.DictReader(CLEAN.splitlines(keepends=True)))
    assert read(mapped(json.dumps(records), "a.json")) == read(mapped(CLEAN))
    assert read(mapped("\n".join(map(json.dumps, records)), "a.jsonl")) == read(mapped(CLEAN))


@dataclass
class Order:
    text: str
    amount: float = 0
    count: int | None = 0
    vip: bool = False
    tier: Literal["gold", "None"] = "gold"
    tags: list[str] = field(default_factory=list)


@rehear.recipe
async def typed(given: Order, ctx: rehear.Context) -> dict:
    return {}


def cell(name, text, separator=";", **options):
    table = (
        f"input.text;input.{name};expected.label\nx;{text};007\n"
        if name != "text"
        else f"input.text;expected.label\n{text};007"
    )
    (item,) = read(rehear.CaseFile(write("a.csv", table.replace(";", separator)), **options), typed)
    assert item.expected == {"label": "007"}
    return item.input.get(name, "left out")


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        *[("text", text, text) for text in ("007", "N/A", "None", "null", "true", "[1]", "1e3")],
        ("amount", "12,5", 12.5),
        ("amount", "0.125", 0.125),
        ("amount", "", "left out"),
        ("count", "12345678901234567890123", 12345678901234567890123),
        ("count", "7.0", 7),
        ("count", "null", None),
        ("vip", "Yes", True),
        ("vip", "0", False),
        ("tier", "GOLD", "gold"),
        ("tier", "None", "None"),
        ("tags", '["a"]', ["a"]),
        ("minConfidence", "0.9", 0.9),
    ],
)
def test_a_cell_is_text_unless_the_recipes_type_says_otherwise(name, text, value):
    assert repr(cell(name, text)) == repr(value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("amount", "1,234"),
        ("amount", "1.234"),
        ("amount", "inf"),
        ("count", "1.000"),
        ("count", "1.2E+17"),
        ("tags", "a"),
    ],
)
def test_a_cell_that_could_be_misread_is_refused(name, text):
    with pytest.raises(rehear.InvalidCases, match=f"a.csv:2: the column 'input.{name}' holds"):
        cell(name, text)


def test_options_settle_what_a_cell_means():
    assert cell("amount", "1.234", ",") == 1.234
    assert cell("count", "", null="") is None
    (item,) = read(rehear.CaseFile(write("a.csv", "input.a,expected.b\n1,2\n"), json_columns=["expected.b"]), None)
    assert (item.input, item.expected) == ({"a": "1"}, {"b": 2})


texts = st.text(st.sampled_from('ab,;"\t|\n é=\\'), min_size=1, max_size=6).map(str.strip).filter(bool)


@given(st.lists(st.tuples(texts, st.sampled_from("xy")), min_size=1, max_size=8), st.sampled_from(",;\t"), st.randoms())
def test_any_text_survives_and_ids_depend_on_neither_order_nor_labels(rows, separator, random):
    assume(separator != "\t" or not any({"\t", "\n"} <= set(text) for text, _ in rows))  # It may pass for two rows.

    def cases(rows):
        with Path("rows").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([("text", "team"), *rows])
        return read(mapped(Path("rows").read_bytes()))

    found = cases(rows * 2)
    assert sorted((item.input["request"], item.expected["suggestedRoute"]) for item in found) == sorted(rows * 2)
    assert len({item.id for item in found}) == len(found)
    assert len({item.family for item in found}) == len({text for text, _ in rows})
    assert cases(random.sample(rows * 2, len(found))) == found
    assert [item.id for item in cases([(text, "z") for text, _ in rows * 2])] == [item.id for item in found]


def test_a_sheet_is_evaluated_corrected_and_replayed_from_the_command_line(rehear_cli, server):
    write("routes.json", json.dumps(ROUTES))
    write("cases.csv", CLEAN)
    flags = ("--cases", "cases.csv", *FLAGS, "--constant", "routes=@routes.json", "--rationale", "Why.")
    flags += ("--provenance", "author-synthetic", "--source", "A test.")

    first = rehear_cli.json("evaluate", "route", *flags, "--model", "jev-1.13.0", "--out", "run")["report"]
    write("cases.csv", CLEAN.replace('""",billing', '""",legal'))
    second = rehear_cli.json("replay", "run", *flags)["report"]

    assert (first["correct"], second["correct"], len(server.requests)) == (2, 3, 3)
    assert first["evidence"]["provenance"] == [{"method": "author-synthetic", "source": "A test.", "cases": 3}]
    assert {checkpoint.case.rationale for checkpoint in rehear.read_run("run").checkpoints()} == {"Why."}
    assert "need --cases" in rehear_cli("replay", "run", *FLAGS, status=2).stderr


def test_other_columns_become_metadata_or_are_named_as_unread():
    source = mapped(
        "text,team,Channel,Notes,family\na,b,email,x,y\n", columns={"metadata.via": "channel", "family": ""}
    )
    assert rehear.validate("route", source).unused_columns == ["Notes", "family"]
    assert list(fixture_run(source).report.slices["via"]) == ["email"]


@pytest.mark.parametrize("header", ["Text,TEAM", "text,team,"])
def test_a_header_that_is_repeated_in_another_spelling_is_no_case(header):
    assert read(mapped(f"{CLEAN}{header}\n")) == read(mapped(CLEAN))


def test_stray_quotes_in_unquoted_tsv_join_no_rows():
    with pytest.raises(rehear.RehearError, match=r"cases\.tsv:2: has a quote that runs over whole rows"):
        read(mapped('text\tteam\n"12 inch\tbilling\nlost\tshipping\nit is 3"\tbilling\n', "cases.tsv"))


@pytest.mark.parametrize("totals", ["Total,3", 'GRAND TOTAL:,"1,204"', "Sum,100 %", "Count of tickets,3\n,\n"])
def test_a_row_of_totals_is_never_read_as_a_case(totals):
    with pytest.raises(rehear.RehearError, match=r"cases\.csv:6: this looks like a row of totals"):
        read(mapped(CLEAN + totals))


@pytest.mark.parametrize("rows", ["Total,billing", "Total,3\nhello,billing"])
def test_a_case_may_say_total(rows):
    assert "Total" in [item.input["request"] for item in read(mapped(CLEAN + rows))]


@pytest.mark.parametrize("hosts_limit", [100, 131_072])
def test_a_long_cell_is_read_and_the_hosts_csv_limit_is_left_alone(hosts_limit, request):
    request.addfinalizer(partial(csv.field_size_limit, csv.field_size_limit(hosts_limit)))
    (item,) = read(mapped(f"text,team\n{'x' * 200_000},billing\n"))
    assert (len(item.input["request"]), csv.field_size_limit()) == (200_000, hosts_limit)
    with pytest.raises(csv.Error, match="field limit"):
        next(csv.reader(["x" * 200_000]))


ITEMS = ["12345", "1.0e1", "9" * 5000, r'"\ud800x\\"', '{"a": [1, "],"], "é": {}}', "[]", "null"]


@given(st.lists(st.sampled_from(ITEMS), max_size=5), st.sampled_from(["", " ", "\r\n" * 5]), st.integers(1, 9))
def test_an_arrays_items_come_as_written_wherever_the_chunks_end(items, space, chunk):
    text = space.join(["", "[", f"{space},{space}".join(items), "]", ""])
    with mock.patch("rehear.arrays._CHUNK", chunk):
        assert [item.decode() for item in array_items(io.StringIO(text), 9999)] == items
        for broken in (text.rstrip()[:-1], text + '"x', text.rstrip()[:-1] + ",]"):
            with pytest.raises(ValueError, match=r"truncated|follows the array"):
                list(array_items(io.StringIO(broken), 9999))
