"""A Markdown document as the blocks of plain text that a reader sees, each with the role that its markup gives it."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from markdown_it import MarkdownIt
from markdown_it.token import Token

Role = Literal["heading", "body", "list_item", "code", "table", "caption", "formula", "other"]
ROLES: tuple[Role, ...] = get_args(Role)

# CommonMark would read a page's settings as a rule and a heading.
_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)[ \t]*\r?\n(?=\S).*?^\1[ \t]*\r?$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    text: str
    """Without its markup, which would give the role away. Empty for raw HTML, a rule or a picture."""
    role: Role | None
    """None where the markup does not settle it, as for a quotation or a line in bold."""
    line: int


def read_blocks(markdown: str) -> list[Block]:
    markdown = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), markdown)
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    return list(_blocks(tokens))


def _blocks(tokens: list[Token]) -> Iterator[Block]:
    for at, token in enumerate(tokens):
        line = token.map[0] + 1 if token.map else 0
        match token.type:
            case "heading_open":
                yield Block(_text(tokens[at + 1]), "heading", line)
            case "paragraph_open":
                yield Block(_text(tokens[at + 1]), _paragraph_role(tokens, at), line)
            case "fence" | "code_block":
                yield Block(token.content.strip("\n").rstrip(), "formula" if token.info == "math" else "code", line)
            case "table_open":
                yield Block(_table_text(tokens, at), "table", line)
            # A comment parts nothing, since nobody sees it.
            case "hr" | "html_block" if not token.content.lstrip().startswith("<!--"):
                yield Block("", None, line)


def _paragraph_role(tokens: list[Token], at: int) -> Role | None:
    if tokens[at].level:
        return "list_item" if tokens[at - 1].type == "list_item_open" else None
    parts = tokens[at + 1].children or ()
    return "body" if any(part.type == "text" and not part.level and part.content.strip() for part in parts) else None


def _table_text(tokens: list[Token], at: int) -> str:
    rows: list[list[str]] = []
    while (token := tokens[at]).type != "table_close":
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            rows[-1].append(_text(token))
        at += 1
    return "\n".join(map("\t".join, rows)).strip()


def _text(inline: Token) -> str:
    pieces = (
        " " if part.type.endswith("break") else part.content
        for part in inline.children or ()
        if part.type not in ("html_inline", "image")
    )
    return " ".join("".join(pieces).split())
