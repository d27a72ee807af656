"""Markdown, JUnit and flat rows."""

import csv
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.cases import case, mixed_cases, system_one, write_cases
from support.files import snapshot, write
from support.runs import fixture_run

import rehear
from rehear.archive.outputs import output_file
from rehear.reports.exports.markdown import Code, prose, report_markdown, table
from rehear.review import Review
from rehear.scoring.scorer import Issue, Mark

MARKUP = "<img src=x> [a](//b) | `` ` \\| @team #1 **b** www.example.com :tada: ]]> &amp;\n# h\x1b[31m\0\uffff"
parse = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse


def inline(markdown):
    return [child for token in parse(markdown) for child in token.children or ()]


def csv_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def failing_on_last(request):
    if "#99" in request["state"]["request"]:
        raise ValueError(MARKUP)
    return system_one(request) | {"model": MARKUP}


def test_every_format_holds_the_run_and_keeps_its_text_inert(rehear_cli):
    cases = [*mixed_cases(50), case(98, "legal", id=MARKUP), case(99)]
    fixture_run(cases, client=failing_on_last, retries=0, out="run")

    done = rehear_cli("report", "run", "--markdown", "out/r.md", "--junit", "out/r.xml", "--csv", "out/r.csv")

    assert done.stdout == "Wrote out/r.md, out/r.xml, out/r.csv.\n"
    text = Path("out/r.md").read_text(encoding="utf-8")
    assert "| Correct | 40 of 52 | 76.9% |" in text
    assert "12 mistakes" in text
    assert {token.type for token in inline(text)} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not re.search(r"[<@#\[]|www|tada", "".join(token.content for token in inline(text) if token.type == "text"))
    (suite,) = ElementTree.parse("out/r.xml").getroot()
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["52", "11", "1"]
    (ready,) = suite.findall("testcase/failure[@type='wrong-ready']/..")
    assert ready.get("name").startswith(MARKUP.partition("\x1b")[0])
    assert ready.find("failure").get("message") == 'suggestedRoute: expected "billing", got "legal"'
    rows = {row["id"]: row for row in csv_rows("out/r.csv")}
    assert [rows["case-3"][name] for name in ("input.request", "actual.suggestedRoute", "correct", "status")] == [
        "shipping 0.53 #3",
        "shipping",
        "false",
        "review",
    ]
    assert (len(rows), rows["case-99"]["status"], "input.routes" in rows["case-3"]) == (52, "failed", False)
    assert not any(b"\x1b" in path.read_bytes() for path in Path("out").iterdir())


@given(st.text(st.sampled_from("`\\|<>[]()!*_~&@#$: \nab"), max_size=12))
def test_no_text_escapes_its_markdown_cell(text):
    markdown = table("<<<", [("a", "b", "c"), (Code(text), text, "end")]) + f"\n\nSo {prose(text)}"
    assert {token.type for token in inline(markdown)} <= {"text", "code_inline"}
    cells = [token for token in parse(markdown) if token.type == "inline"]
    assert cells[5].content == "end"
    assert "".join(child.content for child in cells[3].children).strip() == text.replace("\n", "\\n").strip()


def test_a_comparison_puts_regressions_first_and_is_written_even_when_it_fails(rehear_cli):
    def other(request):
        number = int(request["state"]["request"].rpartition("#")[2])
        return system_one(request | {"state": "legal 0.9" if number == 49 else "billing 0.1"})

    fixture_run(mixed_cases(50), out="before")
    fixture_run(mixed_cases(50), client=other, out="after")

    rehear_cli("compare", "before", "after", "--margin", "0.01", "--markdown", "c.md", status=1)

    text = Path("c.md").read_text(encoding="utf-8")
    assert "**Not shown:" in text
    assert re.findall(r"`(case-\d+)`", text)[0] == "case-49"
    assert "And 10 more." in text


class Contract:
    def problems(self, expected):
        return []

    def mark(self, result, expected):
        issues = [Issue("too-short", "1 of <2> items")] * (len(result["items"]) < expected["count"])
        return Mark(True, expected, [], issues=issues, metrics={"items": len(result["items"])})

    def spec(self):
        return {"kind": "test"}


@rehear.recipe(min_confidence=None, scorer=Contract())
async def listing(given: dict, ctx: rehear.Context) -> dict:
    return given


def list_run(lists, **options):
    cases = [
        {"id": f"c{number}", "input": fields, "expected": {"count": 2}, "rationale": "r"}
        for number, fields in enumerate(lists)
    ]
    return fixture_run(cases, listing, **options)


def test_a_contracts_issues_and_metrics_are_in_every_format(rehear_cli):
    run = list_run([{"items": ["a"]}, {"items": ["a", "b"]}], out="run")

    rehear_cli("report", "run", "--junit", "r.xml", "--csv", "r.csv")

    assert all(part in report_markdown(run) for part in ("| `too-short` | 1 |", "| `items` | 2 | 1.500 |", "1 of <2>"))
    first = ElementTree.parse("r.xml").find(".//testcase")
    assert first.find("failure").attrib == {"type": "too-short", "message": "too-short: 1 of <2> items"}
    assert first.find(".//property[@name='metrics.items']").get("value") == "1"
    assert [(row["issues"], row["metrics.items"]) for row in csv_rows("r.csv")] == [("too-short", "1"), ("", "2")]


def test_formulas_stay_text_and_large_integers_exact(rehear_cli):
    values = ["=1+1", " @SUM(A1)", "-2+3", "007", "'quoted", 2**63 + 1, -5, "plain"]
    run = list_run([{"items": [], "value": value, "n": 2**53 + 1} for value in values], out="run")

    rehear_cli("report", "run", "--csv", "r.csv")

    assert [row["input.value"] for row in csv_rows("r.csv")] == [*(f"'{value}" for value in values[:6]), "-5", "plain"]
    assert [(row["input.value"], row["input.n"]) for row in run.flat_rows()] == [
        (str(value), "9007199254740993") for value in values
    ]


def test_flat_rows_have_the_same_keys_and_one_type_to_a_column():
    first, second = list_run([{"items": [1], "x": 1}, {"items": [], "x": 0.5, "late": True}]).flat_rows()
    assert list(first) == list(second)
    assert repr([first["input.x"], first["input.late"], first["input.items"]]) == "[1.0, None, '[1]']"


@pytest.mark.parametrize("name", ["run/report.json", "run/new.csv", "link/x.csv", "cases.jsonl", "cases.csv", "run"])
def test_an_output_never_replaces_evidence_or_cases(rehear_cli, name):
    fixture_run(write_cases(mixed_cases(3)), out="run")
    write("cases.csv", "id,input.request,expected.suggestedRoute\n")
    Path("link").symlink_to("run/cases")

    before = snapshot()
    assert name in rehear_cli("report", "run", "--markdown", "fine.md", "--csv", name, status=2).stderr
    assert snapshot() == before


def test_an_earlier_output_is_replaced_whole_or_not_at_all():
    def interrupted():
        with output_file("r.md", "ours") as file:
            file.write("ours, half")
            raise KeyboardInterrupt

    path = write("r.md", "ours, old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (path.read_bytes(), list(Path().glob(".*.draft"))) == (b"ours, old", [])
    with output_file("r.md", "ours") as file:
        file.write("ours, new")
    assert path.read_bytes() == b"ours, new"


def test_the_markdown_holds_human_judgements_as_inert_text():
    run = fixture_run(mixed_cases(3), out="run")
    assert "Human review" not in report_markdown(run)
    with Review(run, MARKUP) as review:
        review.confirm("case-1")
        review.correct("case-2", {"suggestedRoute": "legal"}, note=MARKUP)

    text = report_markdown(run)

    assert "Review has corrected 1 label." in text
    assert "- Labels: confirmed: 1; corrected: 1;" in text
    assert 'should be "legal"' in text
    assert {token.type for token in inline(text)} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not re.search(r"[<@#\[]|www|tada", "".join(token.content for token in inline(text) if token.type == "text"))
