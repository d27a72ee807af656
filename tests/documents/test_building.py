import gzip
import hashlib
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import snapshot, write

import rehear
from rehear.documents import build_cases
from rehear.documents.blocks import read_blocks

PAGE = """\
---
title: Not a heading
---
Caring for the pump
===================
<!-- A comment
# that hides a heading -->

Unplug the **pump** before you open its [housing](x.md), and let it
cool for at least `ten` minutes &amp; no less.

Then lift the lid straight up.

~~~sh
# not a heading either
pump --drain
~~~

- Rinse the filter
- Dry the impeller

  A second paragraph of an item.

| Part | Interval |
|------|----------|
| Seal | *1 year* |

> A quotation has no role.

**Only bold words**

```math
v = q / (a t)
```

    indented_code()
"""
ROLE, BOUNDARY = "text-block-role", "paragraph-boundary"


def built(recipe, folder="out"):
    return rehear.read_cases(Path(folder, f"{recipe}.jsonl"))


def test_roles_come_from_the_markup_and_the_text_keeps_none_of_it():
    write("docs/pump.md", PAGE)
    build_cases("docs", "out")
    assert [(case.id.split(":")[1], case.expected["verdict"], case.input["text"]) for case in built(ROLE)] == [
        ("4", "heading", "Caring for the pump"),
        (
            "9",
            "body",
            "Unplug the pump before you open its housing, and let it cool for at least ten minutes & no less.",
        ),
        ("12", "body", "Then lift the lid straight up."),
        ("14", "code", "# not a heading either\npump --drain"),
        ("19", "list_item", "Rinse the filter"),
        ("20", "list_item", "Dry the impeller"),
        ("24", "table", "Part\tInterval\nSeal\t1 year"),
        ("32", "formula", "v = q / (a t)"),
        ("36", "code", "indented_code()"),
    ]
    boundaries = {case.metadata["kind"]: case for case in built(BOUNDARY)}
    assert {kind: case.expected["verdict"] for kind, case in boundaries.items()} == {
        "wrap": "continue",
        "after_heading": "separate",
        "after_body": "separate",
        "after_list_item": "separate",
    }
    assert boundaries["wrap"].input == {
        "left": "Unplug the pump before you open its housing, and let",
        "right": "it cool for at least ten minutes & no less.",
        "before": "Caring for the pump",
        "after": "Then lift the lid straight up.",
    }


def test_blocks_that_something_visible_parts_are_no_boundary_case():
    write("docs/a.md", "The first paragraph.\n\n<table></table>\n\nThe second paragraph.\n\n***\n\nThe third one.\n")
    build_cases("docs", "out")
    assert (len(built(ROLE)), built(BOUNDARY)) == (3, [])


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("pump.md", PAGE.replace("\n", "\r\n").encode("utf-8-sig")),
        ("pump.MD", PAGE.encode()),
        ("pump.markdown.gz", gzip.compress(PAGE.encode())),
    ],
)
def test_the_way_a_file_is_saved_changes_no_case(name, data):
    write("clean/pump.md", PAGE)
    write(f"saved/{name}", "").write_bytes(data)
    outcomes = []
    for folder in ("clean", "saved"):
        build_cases(folder, f"{folder}-out", name="manual")
        outcomes.append([(c.id, c.split, c.input) for r in (ROLE, BOUNDARY) for c in built(r, f"{folder}-out")])
    assert outcomes[0] == outcomes[1]


def test_hashes_licence_and_credit_are_kept_and_a_rebuild_is_identical(rehear_cli):
    write("docs/guide/pump.md", PAGE)
    write("docs/LICENSE.md", "Use these words freely, with credit.")
    write("docs/node_modules/other.md", "# Somebody else's page")
    for out in ("out", "again"):
        rehear_cli("documents", "cases", "docs", "--out", out, "--name", "Pumps 2", "--url", "https://pumps.example")
    assert snapshot("out") == snapshot("again")
    assert snapshot("out")["LICENSE"] == b"Use these words freely, with credit."
    (document,) = json.loads(snapshot("out")["sources.json"])["documents"]
    assert (document["path"], document["sha256"]) == ("guide/pump.md", hashlib.sha256(PAGE.encode()).hexdigest())
    provenance = built(ROLE)[0].provenance
    assert (provenance.method, provenance.source[:31]) == ("public-dataset", "Pumps 2 (https://pumps.example)")
    assert "already exists" in rehear_cli("documents", "cases", "docs", "--out", "out", status=2).stderr


def test_no_document_and_no_text_is_in_both_splits():
    for number in range(12):
        write(f"docs/page{number}.md", f"# Shared heading\n\nShared paragraph.\n\nWords of page {number}.\n")
        write(f"docs/same{number}.md", f"# Shared heading\r\n\r\nShared paragraph.\r\n\r\nWords of page {number}.")
    corpus = build_cases("docs", "out")
    assert sum(document.same_as is not None for document in corpus.documents) == 12
    texts = [case.input["text"] for case in built(ROLE)]
    assert len(texts) == len(set(texts)) == 14
    assert built(ROLE)[0].provenance.method == "unspecified"
    for recipe in (ROLE, BOUNDARY):
        found = rehear.validate(recipe, f"out/{recipe}.jsonl")
        assert min(found.development, found.held_out) > 0


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("notes.txt", b"# Not Markdown", "holds no .md"),
        ("a.md", "# Café au lait".encode("utf-16"), "not UTF-8"),
        ("a.md.gz", b"# Not packed", "Cannot read"),
        ("a.md.gz", gzip.compress(PAGE.encode())[:40], "Cannot read"),
        ("a.md.gz", gzip.compress(b"a" * 2**24), "over the limit"),
        ("a.md", b"", "No document"),
    ],
    ids=range(6),
)
def test_bad_input_is_named_and_leaves_no_folder(name, data, message):
    write(f"docs/{name}", "").write_bytes(data)
    with pytest.raises(rehear.RehearError, match=message):
        build_cases("docs", "out")
    assert not Path("out").exists()


def test_deep_nesting_is_read():
    blocks = read_blocks("> " * 3000 + "deep\n\n" + "*a " * 3000 + "b" + " a*" * 3000)
    assert blocks[-1].text.startswith("a a a")


PIECES = [
    "# ",
    "- ",
    "1. ",
    "> ",
    "```",
    "|",
    "|-|",
    "\n",
    "\n\n",
    "    ",
    "---",
    "<!--",
    "-->",
    "![",
    "](x)",
    "*",
    "word",
]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_markdown_gives_blocks_in_the_order_of_their_lines(markdown):
    lines = [block.line for block in read_blocks(markdown)]
    assert lines == sorted(lines)
    assert all(1 <= line <= markdown.count("\n") + 1 for line in lines)


def test_the_node_documents_give_valid_cases_of_five_roles(shared):
    corpus = build_cases(shared / "data/node-docs", "out")
    assert set(corpus.cases[ROLE]["held-out"]) == {"heading", "body", "code", "list_item", "table"}
    for recipe in (ROLE, BOUNDARY):
        assert rehear.validate(recipe, f"out/{recipe}.jsonl").held_out == sum(corpus.cases[recipe]["held-out"].values())
