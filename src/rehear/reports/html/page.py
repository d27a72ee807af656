"""Filling a template, with its style and scripts inline under a policy that allows nothing else."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import jinja2
from markupsafe import Markup
from msgspec import Meta

from rehear.jsonio import Record, dumps, loads
from rehear.phrasing import plural
from rehear.reports import wording
from rehear.reports.comparison import Metric
from rehear.reports.html import text
from rehear.reports.numbers import rate
from rehear.version import VERSION

OPENING = "<!doctype html><!-- rehear -->"
"""How every page starts, so that an earlier one may be replaced."""

_MAX_TEXT = 600
_MAX_SENTENCE = 3_000


class Stamp(Record):
    """In a page's head: all that `rehear audit --page` needs to write the same page again from the archives."""

    runs: Annotated[list[str], Meta(min_length=1, max_length=2)]
    case_text: bool
    label_names: bool = False
    reviewed: str | None = None
    """When the last verdict was given."""
    margin: float | None = None
    on: list[Metric] = []
    version: str = VERSION

    @classmethod
    def of(cls, page: str) -> "Stamp":
        found = re.search(r'<script id="stamp" type="application/json">(.*?)</script>', page)
        return loads(found[1].encode() if found else b"", cls)


def script_json(value: Any) -> Markup:
    """JSON for a data block. Without a `<`, nothing in it can end the block."""
    return Markup(dumps(value).decode().replace("<", "\\u003c"))


def render(
    template: str, *, styles: Sequence[str], scripts: Sequence[str], connect: str = "none", **values: Any
) -> str:
    """`connect` is `self` for a page that talks to the server that it came from."""
    style, script = _joined("base.css", *styles), _joined("base.js", *scripts)
    policy = (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; img-src data:; "
        f"connect-src '{connect}'; base-uri 'none'; form-action 'none'"
    )
    return OPENING + _environment().get_template(template).render(style=style, script=script, policy=policy, **values)


def _joined(*names: str) -> Markup:
    environment = _environment()
    assert environment.loader
    return Markup("\n".join(environment.loader.get_source(environment, name)[0] for name in names))


def _source(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


def _finalize(value: Any) -> Any:
    """Every value in a template passes here before it is escaped."""
    if isinstance(value, Markup):
        return value
    return f"{value:,}" if type(value) is int else text.shown(str(value), _MAX_TEXT)


def _with_code(sentence: str) -> Markup:
    """What a sentence has in backticks is set as code."""
    pieces = enumerate(text.shown(sentence, _MAX_SENTENCE).split("`"))
    return Markup().join(Markup("<code>{}</code>").format(piece) if odd % 2 else piece for odd, piece in pieces)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(__package__, name) for name in ("templates", "assets")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": wording.percent,
        "span": wording.span,
        "dollars": wording.dollars,
        "plural": plural,
        "name": lambda value, limit=80: text.shown(value, limit),
        "with_code": _with_code,
        "label": text.label,
        "json": script_json,
        "at": lambda share: f"{share * 100:.2f}%",
    }
    environment.globals |= {"wording": wording, "rate": rate, "version": VERSION}
    return environment
