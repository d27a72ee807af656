"""The flags that say how to read a spreadsheet, or any other file that was not written for rehear."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import rehear
from rehear.cli.flags import flag_value
from rehear.errors import RehearError

_Repeated = Annotated[list[str] | None, Parameter(json_list=False)]


@Parameter(name="*", group="Reading a spreadsheet")
@dataclass(kw_only=True)
class TableFlags:
    input: _Repeated = None
    """FIELD=COLUMN for each input, as in request=text."""
    expected: _Repeated = None
    """PATH=COLUMN for each label, as in suggestedRoute=category."""
    column: _Repeated = None
    """PART=COLUMN for id, family, split, rationale, contested, adversarial or metadata.NAME."""
    constant: _Repeated = None
    """FIELD=VALUE for an input that every case shares. VALUE is text, JSON, or @FILE for a JSON file."""
    choices: str | None = None
    """An input, such as routes, to fill with every label in the file."""
    rationale: str | None = None
    """Why the labels are right, for cases that do not say."""
    provenance: Literal["author-synthetic", "human-reviewed", "public-dataset", "unspecified"] | None = None
    """How the cases were labelled. It needs --source."""
    source: str | None = None
    """Who or what labelled the cases."""
    null: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The text of a cell that means null, such as '' or none. By default, null."""
    json_column: _Repeated = None
    """A column whose cells are JSON, whatever the recipe's types say."""
    encoding: str = "utf-8"
    """The file's encoding, such as cp1252 or utf-16."""


def case_source(path: Path, flags: TableFlags | None) -> "rehear.CaseFile":
    flags = flags or TableFlags()
    if flags.provenance and not flags.source:
        raise RehearError("--provenance needs --source, which says who or what labelled the cases.")
    return rehear.CaseFile(
        path,
        input=_pairs("--input", flags.input),
        expected=_pairs("--expected", flags.expected),
        columns=_pairs("--column", flags.column),
        constants={name: _constant(name, text) for name, text in _pairs("--constant", flags.constant).items()},
        choices=flags.choices,
        rationale=flags.rationale,
        provenance=rehear.Provenance(flags.provenance or "unspecified", flags.source) if flags.source else None,
        null=flags.null,
        json_columns=tuple(flags.json_column or ()),
        encoding=flags.encoding,
    )


def _pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise RehearError(f"{flag} takes FIELD={'VALUE' if flag == '--constant' else 'COLUMN'}, not {text!r}.")
        if name in pairs:
            raise RehearError(f"{flag} gives {name} twice.")
        pairs[name] = value
    return pairs


def _constant(name: str, text: str) -> Any:
    from rehear.jsonio import read_file

    if text.startswith("@"):
        return read_file(Path(text[1:]), Any, f"file for --constant {name}")
    return flag_value(f"--constant {name}", text)
